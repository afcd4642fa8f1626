"""Numbers as a report writes them."""

from typing import Any

from autodiff.analysis.arrays import value_of
from autodiff.analysis.words import number
from autodiff.core.tensor import Array


def pair(a: Any, b: Any) -> tuple[str, str]:
    """Two numbers, with enough digits to tell them apart."""
    digits = next((d for d in range(4, 17) if number(a, d) != number(b, d)), 4)
    return number(a, digits), number(b, digits)


def brief(array: Array) -> str:
    """A value in a few characters."""
    array = value_of(array)
    if array.ndim == 0:
        return number(array)
    shown = ", ".join(number(element) for element in array.flat[: 4 if array.size <= 4 else 3])
    shown += ", …" if array.size > 4 else ""
    is_whole = array.ndim == 1 and array.size <= 4
    return f"[{shown}]" if is_whole else f"[{shown}] of shape {array.shape}"


def size_text(count: float) -> str:
    for unit, size in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= 0.9995 * size:
            return f"{count / size:.3g} {unit}"
    return f"{count:.0f} B"
