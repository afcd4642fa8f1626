"""Numbers, shapes, attributes and lists as short pieces of text."""

import enum
from collections.abc import Collection, Iterable, Mapping
from itertools import islice
from typing import Any

import numpy as np

from autodiff.analysis import words
from autodiff.analysis.arrays import norm, replicas
from autodiff.core.errors import InputError, suggest
from autodiff.core.op import OpDef
from autodiff.core.tensor import Array
from autodiff.provenance.names import as_typed

SIGNS = {"*": "×", "-": "−", "<=": "≤", ">=": "≥", "!=": "≠"}

_MOST_ELEMENTS = 6
_MOST_NAMES = 4
_LONGEST_LIST = 34
_ASCII = str.maketrans(
    {"−": "-", "–": "-", "·": "*", "⊙": "*", "×": "x", "∞": "inf", "…": "...", "∇": "grad_"}
    | {"≤": "<=", "≥": ">=", "≠": "!="}
)


def number(x: Any, digits: int = 5) -> str:
    """So many significant digits, with a true minus sign."""
    if isinstance(x, (complex, np.complexfloating)):
        imaginary = number(x.imag, min(digits, 4))
        sign = "" if imaginary.startswith("−") else "+"
        return f"{number(x.real, min(digits, 4))}{sign}{imaginary}j"
    if isinstance(x, (bool, np.bool_, int, np.integer)):
        return str(x).replace("-", "−")
    return words.number(x, digits).replace("-", "−").replace("inf", "∞")


def as_ascii(text: str) -> str:
    """Our signs in characters that every terminal and pipe takes."""
    return as_typed(text).translate(_ASCII)


def shape_text(shape: tuple[int, ...]) -> str:
    return str(tuple(shape))


def _elements(array: np.ndarray) -> str:
    if array.ndim == 0:
        return number(array[()])
    return f"[{', '.join(_elements(np.asarray(row)) for row in array)}]"


def brief(x: Array, lane: int | None = None) -> str:
    """A few numbers in full, and many by their length. Replicas are parted by bars."""
    parts = replicas(x)
    if lane is not None and len(parts) > 1:
        parts = [parts[lane]]
    return " | ".join(map(_brief, parts))


def _brief(array: np.ndarray) -> str:
    if 0 < array.size <= _MOST_ELEMENTS:
        text = _elements(array)
        if len(text) <= _LONGEST_LIST:
            return text
    return f"norm {number(norm(array))}"


def shorten(text: str, most: int) -> str:
    """One line of at most this length, without the characters that XML cannot hold."""
    if not text.isprintable():
        text = "".join(c if c.isprintable() else " " for c in text[: most + 1])
    return text if len(text) <= most else text[: most - 1] + "…"


def abridged(texts: Iterable[str], most: int) -> list[str]:
    """The first few texts, with an ellipsis in place of any others."""
    first = list(islice(texts, most + 1))
    return first if len(first) <= most else [*first[:most], "…"]


def listed(names: list[str], conjunction: str = "and") -> str:
    """Names as part of a sentence, as in "a, b and c"."""
    if len(names) > _MOST_NAMES:
        names = [*names[: _MOST_NAMES - 1], f"{len(names) - _MOST_NAMES + 1:,} more"]
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} {conjunction} {names[-1]}"


def check_choice(option: str, given: Any, choices: Collection[str | None]) -> None:
    if not isinstance(given, str | None) or given not in choices:
        words = [choice for choice in choices if choice]
        allowed = listed([f'"{word}"' for word in words], "or")
        raise InputError(f"{option} must be {allowed}, not {given!r}.{suggest(given, words)}")


def attr_text(value: Any) -> str:
    if isinstance(value, slice):
        bounds = [value.start, value.stop] + [value.step] * (value.step is not None)
        return ":".join("" if bound is None else str(bound) for bound in bounds)
    if isinstance(value, (tuple, list)):
        return f"({', '.join(map(attr_text, value))}{',' if len(value) == 1 else ''})"
    if isinstance(value, enum.Enum):
        return "·"
    if isinstance(value, float):
        return number(value)
    if getattr(value, "ndim", 0):
        return f"array {shape_text(value.shape)}"
    if callable(value):
        return str(getattr(value, "__name__", "function"))
    return "…" if value is Ellipsis else str(value)


def chosen_attrs(op: OpDef, attrs: Mapping[str, Any]) -> dict[str, str]:
    """The attributes that are not at their defaults."""
    texts = {name: attr_text(value) for name, value in attrs.items()}
    return {
        name: text
        for name, text in texts.items()
        if name not in op.defaults or text != attr_text(op.defaults[name])
    }
