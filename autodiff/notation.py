"""Expressions, and the one printer that writes them for pictures, reports and traced source.

An op's `notation` says how it is written, in Python's own operators:

    notation=lambda x: x**2

Applied to the expression `a + b` it gives a tree, which the printer writes as `(a + b) ** 2`.
A subclass of the printer writes the same tree as mathematics.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from autodiff.core.op import OpDef


def _operator(symbol: str, reflected: bool = False) -> Callable[..., Expression]:
    return lambda *operands: Expression("operator", symbol, operands[:: -1 if reflected else 1])


@dataclass(eq=False, slots=True)
class Expression:
    """A node of a syntax tree. An operand is another expression, or a plain Python value."""

    form: Literal["leaf", "operator", "call", "keyword", "attribute", "subscript"]
    head: Any  # What a leaf stands for, an operator's symbol, a function, or a name.
    operands: tuple[Any, ...] = ()

    __add__, __radd__ = _operator("+"), _operator("+", reflected=True)
    __sub__, __rsub__ = _operator("-"), _operator("-", reflected=True)
    __mul__, __rmul__ = _operator("*"), _operator("*", reflected=True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", reflected=True)
    __pow__, __rpow__ = _operator("**"), _operator("**", reflected=True)
    __matmul__, __neg__ = _operator("@"), _operator("-")
    __iter__ = None  # Python would otherwise iterate by index, without end.

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any) -> Expression:
        return call(ufunc.__name__, *operands)

    def __abs__(self) -> Expression:
        return call("abs", self)

    def __getitem__(self, index: Any) -> Expression:
        parts = index if type(index) is tuple and index else (index,)
        return Expression("subscript", None, (self, *parts))

    def attribute(self, name: str) -> Expression:
        return Expression("attribute", name, (self,))

    @property
    def T(self) -> Expression:
        return self.attribute("T")


def leaf(meaning: Any) -> Expression:
    return Expression("leaf", meaning)


def call(function: str | Expression, /, *args: Any, **kwargs: Any) -> Expression:
    keywords = [Expression("keyword", name, (value,)) for name, value in kwargs.items()]
    return Expression("call", function, (*args, *keywords))


def expression_of(
    op: OpDef, operands: Sequence[Expression], attrs: Mapping[str, Any]
) -> Expression:
    """Apply the op's notation, or else its operator, or else its label as a function."""
    written = op.notation and op.notation(*operands, **attrs)
    if isinstance(written, Expression):
        return written
    if op.symbol and len(operands) in (1, 2):
        return Expression("operator", op.symbol, tuple(operands))
    chosen = {
        name: value
        for name, value in attrs.items()
        if name not in op.defaults or repr(value) != repr(op.defaults[name])
    }
    return call(op.label, *operands, **chosen)


class Binds(IntEnum):
    """How tightly a piece of text holds together. It gets brackets where more is needed."""

    ANYHOW = auto()
    COMPARISON = auto()
    OR = auto()
    XOR = auto()
    AND = auto()
    SUM = auto()
    NEGATION = auto()  # A minus sign in mathematics, where a · −b needs brackets.
    PRODUCT = auto()
    UNARY = auto()  # A minus sign in Python, where a * -b does not.
    POWER = auto()
    ATOM = auto()


Piece = tuple[str, Binds]

_BINDS = {"|": Binds.OR, "^": Binds.XOR, "&": Binds.AND, "+": Binds.SUM, "-": Binds.SUM}
_BINDS |= dict.fromkeys(["*", "/", "//", "%", "@"], Binds.PRODUCT)


class Markup:
    """Joins pieces as plain text. Parameters named `text` have not been escaped yet."""

    def word(self, text: str) -> str:
        return text

    def sign(self, text: str) -> str:
        return text

    def infix(self, left: str, text: str, right: str) -> str:
        return f"{left} {self.sign(text)} {right}"

    def row(self, *pieces: str) -> str:
        return "".join(pieces)

    def listing(self, pieces: list[str]) -> str:
        return ", ".join(pieces)

    def brackets(self, inside: str, pair: str = "()") -> str:
        return pair[0] + inside + pair[1]


class Printer:
    """Writes an expression in Python's syntax. It has one method for each form of expression."""

    markup = Markup()

    def write(self, x: Any, needs: Binds = Binds.ANYHOW) -> str:
        text, binds = self.piece(x, needs)
        return text if binds >= needs else self.markup.brackets(text)

    def piece(self, x: Any, needs: Binds = Binds.ANYHOW) -> Piece:
        if type(x) is not Expression:
            return self.literal(x)
        if x.form == "leaf":
            return self.leaf(x.head, needs)
        return getattr(self, x.form)(x.head, *x.operands)  # type: ignore[no-any-return]

    def leaf(self, meaning: Any, needs: Binds) -> Piece:
        """Here a leaf is finished text: a name, a number, or a quote of the learner's code."""
        outside_brackets, removed = meaning, 1
        while removed:  # The innermost brackets go first, so that `f(a) - f(b)` keeps its minus.
            inner = r"\([^()]*\)|\[[^\[\]]*\]|(?<=\de)[-+−]"
            outside_brackets, removed = re.subn(inner, "", outside_brackets)
        return meaning, Binds.ANYHOW if re.search(r"[-−+*/@%<> ]", outside_brackets) else Binds.ATOM

    def literal(self, value: Any) -> Piece:
        if type(value) is tuple:
            return f"({self._listing(value)}{',' * (len(value) == 1)})", Binds.ATOM
        if type(value) is list:
            return f"[{self._listing(value)}]", Binds.ATOM
        text = "..." if value is ... else repr(value) if type(value) is str else str(value)
        return text, Binds.UNARY if text.startswith("-") else Binds.ATOM

    def operator(self, symbol: str, *operands: Any) -> Piece:
        if len(operands) == 1:
            operand = self.write(operands[0], Binds.UNARY)
            return self.markup.row(self.markup.sign(symbol), operand), Binds.UNARY
        if symbol == "**":
            return self.infix(symbol, operands, Binds.ATOM, Binds.UNARY), Binds.POWER
        binds = _BINDS.get(symbol, Binds.COMPARISON)
        tighter = Binds(binds + 1)  # An operator groups from the left, and a comparison not at all.
        return self.infix(symbol, operands, binds if symbol in _BINDS else tighter, tighter), binds

    def infix(self, sign: str, operands: Sequence[Any], left: Binds, right: Binds) -> str:
        a, b = operands
        return self.markup.infix(self.write(a, left), sign, self.write(b, right))

    def call(self, function: str | Expression, *arguments: Any) -> Piece:
        name = self.markup.word(function) if isinstance(function, str) else self.write(function)
        return self.markup.row(name, self.markup.brackets(self._listing(arguments))), Binds.ATOM

    def keyword(self, name: str, value: Any) -> Piece:
        return self.markup.row(self.markup.word(f"{name}="), self.write(value)), Binds.ANYHOW

    def attribute(self, name: str, owner: Any) -> Piece:
        written = self.write(owner, Binds.ATOM)
        return self.markup.row(written, self.markup.word(f".{name}")), Binds.ATOM

    def subscript(self, _: None, owner: Any, *index: Any) -> Piece:
        written, markup = self.write(owner, Binds.ATOM), self.markup
        parts = [markup.word(_range(i)) if type(i) is slice else self.write(i) for i in index]
        return markup.row(written, markup.brackets(markup.listing(parts), "[]")), Binds.ATOM

    def _listing(self, items: Sequence[Any]) -> str:
        return self.markup.listing([self.write(item) for item in items])


def _range(part: slice) -> str:
    bounds = [part.start, part.stop] + ([] if part.step is None else [part.step])
    return ":".join("" if bound is None else str(int(bound)) for bound in bounds)


def write_op(
    op: OpDef, operands: Sequence[str], attrs: Mapping[str, Any], printer: Printer | None = None
) -> str:
    """Write an op on operands that are text already, as in `(a + b) * x[0]` or `log(-1)`."""
    return (printer or Printer()).write(expression_of(op, list(map(leaf, operands)), attrs))
