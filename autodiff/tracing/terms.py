"""Python expressions with holes for variables. Every value enters the source through `term`."""

import base64
import builtins
import keyword
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from autodiff.tracing.graph import Variable

# How tightly an expression binds. It needs brackets in a place that asks for more.
COMPARISON, UNARY, POWER, ATOM = 1, 7, 8, 9
_BINDING = {"|": 2, "^": 3, "&": 4, "+": 5, "-": 5, "**": POWER}
_BINDING |= dict.fromkeys(["*", "/", "//", "%", "@"], 6)

RESERVED = frozenset({"np", "scipy", "math", "base64", *keyword.kwlist, *dir(builtins)})

MAX_LISTED = 256
"""An array with more elements than this is written as bytes."""


class Unwritable(Exception):
    """There is no expression for this."""


class Hole(NamedTuple):
    variable: Variable
    needs: int


class Term(NamedTuple):
    parts: tuple[str | Hole, ...]
    binding: int = ATOM
    is_fresh: bool = False  # Its value is certainly a new array, and no view of another.
    ufunc: np.ufunc | None = None  # If its last step is a ufunc, that and its operands.
    operands: tuple["Term", ...] = ()

    @property
    def variables(self) -> list[Variable]:
        return [part.variable for part in self.parts if isinstance(part, Hole)]

    @property
    def variable(self) -> Variable | None:
        """The variable that is the whole of this term, if one is."""
        only = self.parts[0]
        return only.variable if len(self.parts) == 1 and isinstance(only, Hole) else None

    def within(self, needs: int) -> tuple[str | Hole, ...]:
        if self.variable is not None:
            return (Hole(self.variable, needs),)
        return self.parts if self.binding >= needs else ("(", *self.parts, ")")

    def renamed(self, new: Mapping[Any, Any]) -> "Term":
        """With other variables in place of all its own."""
        if (only := self.variable) is not None:
            return Term((Hole(new[only], 0),))
        parts = [p if isinstance(p, str) else Hole(new[p.variable], p.needs) for p in self.parts]
        operands = [operand.renamed(new) for operand in self.operands]
        return Term(tuple(parts), self.binding, self.is_fresh, self.ufunc, tuple(operands))

    def filled(self, terms: Mapping[Variable, "Term"]) -> "Term":
        """With these terms in place of their variables."""
        if (only := self.variable) is not None:
            return terms.get(only, self)
        parts: list[str | Hole] = []
        for part in self.parts:
            if isinstance(part, Hole) and part.variable in terms:
                parts += terms[part.variable].within(part.needs)
            else:
                parts.append(part)
        operands = tuple([operand.filled(terms) for operand in self.operands])
        return Term(tuple(parts), self.binding, self.is_fresh, self.ufunc, operands)

    def text(self, name_of: Callable[[Variable], str] = str) -> str:
        return "".join([p if isinstance(p, str) else name_of(p.variable) for p in self.parts])


def term(value: Any) -> Term:
    """An expression for a value. Text is always quoted, so that it cannot become code."""
    kind = type(value)
    if isinstance(value, Variable):
        return Term((Hole(value, 0),))
    if kind is Term:
        return value  # type: ignore[no-any-return]
    if hasattr(kind, "as_term"):
        return value.as_term()  # type: ignore[no-any-return]
    if kind is float or kind is int:
        text = repr(value)
        if kind is float and not math.isfinite(value):
            text = text.replace("inf", "np.inf").replace("nan", "np.nan")
        return Term((text,), UNARY if text[0] == "-" else ATOM)
    if kind in (bool, str, type(None), type(...)):
        return Term(("..." if value is ... else repr(value),))
    if kind is tuple:
        return Term(("(", *commas(map(term, value)), ",)" if len(value) == 1 else ")"))
    if kind is list:
        return Term(("[", *commas(map(term, value)), "]"))
    if kind is slice:
        return call("slice", value.start, value.stop, value.step)
    is_scalar_type = kind is type and issubclass(value, (np.generic, float, int))
    if is_scalar_type or isinstance(value, np.dtype):
        return Term((f"np.{_scalar_name(np.dtype(value))}",))
    if isinstance(value, np.generic) and type(value.item()) in (float, int, bool):
        return call(f"np.{_scalar_name(value.dtype)}", value.item())
    raise Unwritable


def array_term(array: Any, fill: Any = None) -> Term:
    """An expression that makes this array anew. `fill` is the value of all its elements."""
    dtype = {} if array.dtype == np.float64 else {"dtype": array.dtype}
    if array.dtype.itemsize > 8 or (fill is None and array.size > MAX_LISTED):
        data = call("base64.b64decode", base64.b64encode(array.tobytes()).decode())
        return method(call("np.frombuffer", data, array.dtype.str), "reshape", array.shape)
    if array.ndim == 0:
        return term(array[()])
    if array.size == 0 or (fill is not None and fill == 0 and not np.signbit(fill)):
        return call("np.zeros", array.shape, **dtype)
    if array.dtype == np.int64 and np.array_equal(array, np.arange(array.size)):
        return call("np.arange", array.size)
    if fill is not None:
        return call("np.full", array.shape, fill.item(), **dtype)
    return call("np.array", array.tolist(), **dtype)


def operator(symbol: str, *operands: Term) -> Term:
    if len(operands) == 1:
        return Term((symbol, *operands[0].within(UNARY)), UNARY)
    binding = _BINDING.get(symbol, COMPARISON)
    left = binding + (binding in (COMPARISON, POWER))
    right = UNARY if binding == POWER else binding + 1
    return Term((*operands[0].within(left), f" {symbol} ", *operands[1].within(right)), binding)


def call(function: str, /, *args: Any, **kwargs: Any) -> Term:
    keywords = [Term((f"{name}=", *term(value).parts)) for name, value in kwargs.items()]
    return Term((function, "(", *commas([*map(term, args), *keywords]), ")"))


def method(owner: Term, name: str, /, *args: Any, **kwargs: Any) -> Term:
    return Term((*owner.within(ATOM), *call(f".{name}", *args, **kwargs).parts))


def subscript(owner: Term, index: Any) -> Term:
    parts = index if type(index) is tuple and index else (index,)
    return Term((*owner.within(ATOM), "[", *commas(map(_index_term, parts)), "]"))


def commas(terms: Iterable[Term]) -> list[str | Hole]:
    return [part for item in terms for part in (", ", *item.parts)][1:]


def identifier(name: str) -> str:
    """The nearest thing to a name that Python reads as one plain variable."""
    word = re.sub(r"\W+", "_", unicodedata.normalize("NFKC", name)).strip("_")
    if not word.isidentifier():
        word = "x" + re.sub(r"\W", "", word, flags=re.ASCII)
    return f"{word}_" if word in RESERVED else word


def comment(text: str) -> str:
    return "# " + "".join([character if character.isprintable() else " " for character in text])


def _index_term(part: Any) -> Term:
    if type(part) is not slice:
        return term(part)
    bounds = [part.start, part.stop] + ([] if part.step is None else [part.step])
    return Term((":".join("" if bound is None else term(bound).text() for bound in bounds),))


def _scalar_name(dtype: np.dtype) -> str:
    return "longdouble" if dtype.itemsize > 8 else dtype.name
