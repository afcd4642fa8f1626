"""Picking out elements of an array, and writing a few of them down."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from autodiff.analysis.arrays import value_of
from autodiff.analysis.words import number
from autodiff.core.record import Record
from autodiff.core.tensor import Array

Index = tuple[int, ...]


def is_inexact(x: Array) -> bool:
    """Whether a value is real or complex, and so can have a gradient."""
    return np.result_type(getattr(x, "dtype", x)).kind in "fc"


def is_finite(x: Array) -> bool:
    return bool(np.isfinite(value_of(x)).all())


def precision(values: Iterable[Array]) -> float:
    """The rounding error of the coarsest float type among these values."""
    dtypes: set[Any] = {x.dtype for x in values if x is not None and is_inexact(x)}
    return max(float(np.finfo(dtype).eps) for dtype in [float, *dtypes])


def largest(array: Array) -> float:
    """The size of a gradient: its largest magnitude."""
    if isinstance(array, float):
        return abs(float(array))
    return float(np.abs(array).max(initial=0))


def largest_finite(x: Array) -> float:
    value = value_of(x)
    return largest(value[np.isfinite(value)])


def peak_of(array: Array) -> Index:
    """The index of the largest magnitude, of the first NaN, or of a mask's first true element."""
    return tuple(int(i) for i in np.unravel_index(np.argmax(np.abs(array)), np.shape(array)))


def only(index: Any, shape: tuple[int, ...]) -> np.ndarray:
    """A mask that picks one element."""
    mask = np.zeros(shape, bool)
    mask[index] = True
    return mask


def operand_index(index: Index, shape: tuple[int, ...]) -> Index:
    """The element of an operand that was broadcast to this element of the result."""
    trailing = index[len(index) - len(shape) :]
    return tuple(i if size > 1 else 0 for i, size in zip(trailing, shape, strict=True))


def operands_at(record: Record, index: Index) -> list[Any]:
    """The numbers from which an elementwise op made one element of its result."""
    return [value[operand_index(index, value.shape)] for value in map(value_of, record.inputs)]


def bisect(suspects: Array, is_in: Callable[[Array, Array], bool]) -> Index:
    """Narrow a mask down to one element. `is_in(half, rest)` says whether it lies in `half`."""
    while len(places := np.flatnonzero(suspects)) > 1:
        half = np.zeros(suspects.shape, bool)
        half.flat[places[: len(places) // 2]] = True
        suspects = half if is_in(half, suspects & ~half) else suspects & ~half
    return peak_of(suspects)


def subscript(index: Index) -> str:
    return f"[{', '.join(map(str, index))}]" if index else ""


def brief(x: Array, most: int = 4) -> str:
    """A value in a few characters."""
    array = value_of(x)
    if array.ndim == 0:
        return number(array)
    shown = ", ".join(map(number, array.flat[: most if array.size <= most else most - 1]))
    shown += ", ..." if array.size > most else ""
    is_whole = array.ndim == 1 and array.size <= most
    return f"[{shown}]" if is_whole else f"[{shown}] of shape {array.shape}"


def distinguish(a: Array, b: Array) -> tuple[str, str]:
    """Two numbers, with enough digits to differ."""
    digits = next((d for d in range(4, 17) if number(a, d) != number(b, d)), 4)
    return number(a, digits), number(b, digits)
