"""A formula as mathematics: the expression printer, with fractions, powers and roots."""

from collections.abc import Callable
from typing import Any

import numpy as np

from autodiff.analysis.formulas import Apply, Constant, Formula, Symbol
from autodiff.display.notations import Text
from autodiff.display.text import SIGNS, attr_text, brief, number, shape_text
from autodiff.notation import Binds, Expression, Piece, Printer, call, expression_of, leaf
from autodiff.ops.arrays.indexing import add_at_op


class Typesetter(Printer):
    """`symbol` writes a name, and is told whether a negative number would need brackets there."""

    markup: Text

    def __init__(
        self, markup: Text, symbol: Callable[[Symbol, bool], str], on_arrays: bool = False
    ) -> None:
        self.markup, self.symbol, self.on_arrays = markup, symbol, on_arrays

    def write(self, x: Any, needs: Binds = Binds.ANYHOW) -> str:
        is_formula = isinstance(x, (Symbol, Constant, Apply))
        return super().write(_expression(x, {}) if is_formula else x, needs)

    def leaf(self, meaning: Symbol | Constant, needs: Binds) -> Piece:
        if isinstance(meaning, Symbol):
            return self.symbol(meaning, needs > Binds.SUM), Binds.ATOM
        array = np.asarray(meaning.value)
        if _is_uniform(array):
            return self._number(array.flat[0])
        text = brief(array)
        text = text if text.startswith("[") else f"array{shape_text(array.shape)}"
        return self.markup.word(text), Binds.ATOM

    def literal(self, value: Any) -> Piece:
        if type(value) in (int, float):
            return self._number(value)
        return self.markup.word(attr_text(value)), Binds.ATOM

    def operator(self, symbol: str, *operands: Any) -> Piece:
        write, markup = self.write, self.markup
        stacks = markup.groups_fractions
        match symbol, operands:
            case "-", (a,):
                return markup.row(markup.sign("−"), write(a, Binds.PRODUCT)), Binds.NEGATION
            case "+", (a, Expression("operator", "-", (b,))):
                return self.operator("-", a, b)
            case "+" | "-", (_, _):
                sign = SIGNS.get(symbol, symbol)
                return self.infix(sign, operands, Binds.SUM, Binds.PRODUCT), Binds.SUM
            case "*", (a, b) if a is b:
                return self.operator("**", a, 2)
            case "*", (a, b):
                sign = "⊙" if self.on_arrays and not any(map(_is_number, operands)) else "·"
                left = Binds.POWER if _is_operator(a, "@") else Binds.NEGATION
                right = Binds.POWER if _is_operator(b, "@") else Binds.PRODUCT
                return self.infix(sign, operands, left, right), _binding_of_product(a)
            case "/", (a, b) if stacks:
                return markup.fraction(write(a), write(b)), Binds.POWER
            case "/", (a, b):
                top, bottom = write(a, Binds.NEGATION), write(b, Binds.POWER)
                return markup.fraction(top, bottom), _binding_of_product(a)
            case "**", (a, b):
                exponent = write(b, Binds.ANYHOW if stacks else Binds.ATOM)
                return markup.power(write(a, Binds.ATOM), exponent), Binds.POWER
            case _, (_, _):
                text = self.infix(SIGNS.get(symbol, symbol), operands, Binds.POWER, Binds.POWER)
                return text, Binds.PRODUCT if symbol == "@" else Binds.ANYHOW
        return super().operator(symbol, *operands)

    def call(self, function: str | Expression, *arguments: Any) -> Piece:
        match function, arguments:
            case "sqrt", (a,):
                return self.markup.root(self.write(a)), Binds.POWER
            case "abs", (a,):
                return self.markup.brackets(self.write(a), "||"), Binds.ATOM
        return super().call(function, *arguments)

    def keyword(self, name: str, value: Any) -> Piece:
        return self.markup.word(f"{name}={attr_text(value)}"), Binds.ANYHOW

    def attribute(self, name: str, owner: Any) -> Piece:
        if name != "T":
            return super().attribute(name, owner)
        return self.markup.power(self.write(owner, Binds.ATOM), self.markup.word("T")), Binds.POWER

    def _number(self, value: Any) -> Piece:
        text = number(value)
        return self.markup.number(text), Binds.NEGATION if "−" in text else Binds.ATOM


def _expression(formula: Formula, known: dict[Formula, Expression]) -> Expression:
    """A part that occurs twice becomes one object, by which a square is told from a product."""
    if formula in known:
        return known[formula]
    if not isinstance(formula, Apply):
        return known.setdefault(formula, leaf(formula))
    operands = [_expression(operand, known) for operand in formula.operands]
    written = expression_of(formula.op, operands, formula.attrs)
    base = formula.operands[0] if formula.op is add_at_op else None
    if isinstance(base, Constant) and not np.any(base.value):  # This is the gradient of a look-up.
        _, *index = written.head.operands[0].operands
        written = call("scatter", operands[1], Expression("subscript", None, ("", *index)))
    return known.setdefault(formula, written if formula.output is None else written[formula.output])


def _is_operator(x: Any, *symbols: str) -> bool:
    return isinstance(x, Expression) and x.form == "operator" and x.head in symbols


def _is_uniform(array: np.ndarray) -> bool:
    return bool(array.size and (array == array.flat[0]).all())


def _value_of(x: Any) -> np.ndarray | None:
    if not isinstance(x, Expression):
        return np.asarray(x)
    return np.asarray(x.head.value) if isinstance(x.head, Constant) else None


def _is_number(x: Any) -> bool:
    """Whether it is written as a number, which an array of equal elements is too."""
    value = _value_of(x)
    return value is not None and _is_uniform(value)


def _binding_of_product(first: Any) -> Binds:
    """A product that starts with a minus sign needs brackets wherever a negation would."""
    while _is_operator(first, "*", "/"):
        first = first.operands[0]
    value = _value_of(first)
    is_negated = _is_operator(first, "-") and len(first.operands) == 1
    is_negative = value is not None and np.any(value < 0)
    return Binds.NEGATION if is_negated or is_negative else Binds.PRODUCT
