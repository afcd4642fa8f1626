"""A formula written out. An op needs no notation here: its symbol or its label serves."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from autodiff.analysis.formulas import Apply, Constant, Formula, Symbol
from autodiff.display.notations import Text
from autodiff.display.text import SIGNS, attr_text, brief, chosen_attrs, number, shape_text
from autodiff.interop.indices import Slot


class Binds(IntEnum):
    """How tightly a piece holds together. It gets brackets where more is needed."""

    ANYHOW = 0
    SUM = 1
    NEGATION = 2
    PRODUCT = 3
    POWER = 4
    ATOM = 5


Piece = tuple[str, Binds]


@dataclass
class Typesetter:
    notation: Text
    symbol: Callable[[Symbol, bool], str]  # Told whether a negative number would need brackets.
    on_arrays: bool = False

    def write(self, formula: Formula, needs: Binds = Binds.ANYHOW) -> str:
        if isinstance(formula, Symbol):
            return self.symbol(formula, needs > Binds.SUM)
        text, binds = (
            self._constant(formula) if isinstance(formula, Constant) else self._apply(formula)
        )
        return text if binds >= needs else self.notation.brackets(text)

    def _constant(self, constant: Constant) -> Piece:
        array = np.asarray(constant.value)
        if _is_one_number(constant):
            text = number(array.flat[0])
            return self.notation.number(text), Binds.NEGATION if "−" in text else Binds.ATOM
        text = brief(array)
        text = text if text.startswith("[") else f"array{shape_text(array.shape)}"
        return self.notation.word(text), Binds.ATOM

    def _apply(self, formula: Apply) -> Piece:
        write, n = self.write, self.notation
        match formula.op.name, formula.operands:
            case "Add", (a, Apply(op=op, operands=(b,))) if op.name == "Neg":
                return n.infix(write(a, Binds.SUM), "−", write(b, Binds.PRODUCT)), Binds.SUM
            case "Add", (a, b):
                return n.infix(write(a, Binds.SUM), "+", write(b, Binds.PRODUCT)), Binds.SUM
            case "Sub", (a, b):
                return n.infix(write(a, Binds.SUM), "−", write(b, Binds.PRODUCT)), Binds.SUM
            case "Neg", (a,):
                return n.row(n.sign("−"), write(a, Binds.PRODUCT)), Binds.NEGATION
            case "Mul", (a, b) if a == b:
                return self._power(a, n.number("2"))
            case "Mul", (a, b):
                by_number = _is_one_number(a) or _is_one_number(b)
                sign = "⊙" if self.on_arrays and not by_number else "·"
                left = write(a, Binds.POWER if _is(a, "MatMul") else Binds.NEGATION)
                right = write(b, Binds.POWER if _is(b, "MatMul") else Binds.PRODUCT)
                return n.infix(left, sign, right), _as_product(formula)
            case "Div", (a, b) if n.groups_fractions:
                return n.fraction(write(a), write(b)), Binds.POWER
            case "Div", (a, b):
                top, bottom = write(a, Binds.NEGATION), write(b, Binds.POWER)
                return n.fraction(top, bottom), _as_product(formula)
            case "Pow", (a, b):
                return self._power(a, write(b, Binds.ANYHOW if n.groups_fractions else Binds.ATOM))
            case "Square", (a,):
                return self._power(a, n.number("2"))
            case "Sqrt", (a,):
                return n.root(write(a)), Binds.POWER
            case "Abs", (a,):
                return n.brackets(write(a), "||"), Binds.ATOM
            case "Transpose", (a,) if formula.attrs["axes"] == (1, 0):
                return self._power(a, n.word("T"))
            case "MatMul", (a, b):
                left = self._factor(a, formula.attrs["transpose_a"])
                right = self._factor(b, formula.attrs["transpose_b"])
                return n.infix(left, "@", right), Binds.PRODUCT
            case "GetItem", (a, *arrays):
                return n.row(write(a, Binds.ATOM), self._index(formula, arrays)), Binds.ATOM
            case "AddAt", (Constant(value=zeros), a, *arrays) if not np.any(zeros):
                inside = n.listing([write(a), self._index(formula, arrays)])
                return n.row(n.word("scatter"), n.brackets(inside)), Binds.ATOM
            case _, (a, b) if formula.op.symbol:
                sign = SIGNS.get(formula.op.symbol, formula.op.symbol)
                return n.infix(write(a, Binds.POWER), sign, write(b, Binds.POWER)), Binds.ANYHOW
        return self._call(formula), Binds.ATOM

    def _power(self, base: Formula, exponent: str) -> Piece:
        return self.notation.power(self.write(base, Binds.ATOM), exponent), Binds.POWER

    def _factor(self, factor: Formula, is_transposed: bool) -> str:
        if is_transposed:
            return self._power(factor, self.notation.word("T"))[0]
        return self.write(factor, Binds.POWER)

    def _index(self, formula: Apply, arrays: list[Formula]) -> str:
        n, remaining = self.notation, iter(arrays)
        parts = [
            self.write(next(remaining)) if part is Slot.ARRAY else n.word(attr_text(part))
            for part in formula.attrs["index"]
        ]
        return n.brackets(n.listing(parts), "[]")

    def _call(self, formula: Apply) -> str:
        n = self.notation
        attrs = chosen_attrs(formula.op, formula.attrs)
        arguments = [self.write(operand) for operand in formula.operands]
        arguments += [n.word(f"{name}={text}") for name, text in attrs.items()]
        call = n.row(n.word(formula.op.label), n.brackets(n.listing(arguments)))
        if formula.output is None:
            return call
        return n.row(call, n.brackets(n.number(str(formula.output)), "[]"))


def _is(formula: Formula, op_name: str) -> bool:
    return isinstance(formula, Apply) and formula.op.name == op_name


def _is_one_number(formula: Formula) -> bool:
    """Whether it is written as a number, which an array of equal elements is too."""
    if not isinstance(formula, Constant):
        return False
    array = np.asarray(formula.value)
    return bool(array.size and (array == array.flat[0]).all())


def _as_product(formula: Formula) -> Binds:
    """A product that starts with a minus sign needs brackets wherever a negation would."""
    while isinstance(formula, Apply) and formula.op.name in ("Mul", "Div"):
        formula = formula.operands[0]
    is_negative = isinstance(formula, Constant) and np.any(np.less(formula.value, 0))
    return Binds.NEGATION if is_negative or _is(formula, "Neg") else Binds.PRODUCT
