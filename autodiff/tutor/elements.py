"""Picking out elements of an array, by index or by mask."""

from collections.abc import Callable

import numpy as np

from autodiff.core.tensor import Array

Index = tuple[int, ...]


def largest(array: Array) -> float:
    """The size of a gradient: its largest magnitude."""
    if isinstance(array, float):
        return abs(float(array))
    return float(np.abs(array).max(initial=0))


def anywhere(mask: Array) -> bool:
    """`mask.any()`, which on a NumPy scalar is many times slower than this."""
    return bool(mask.any() if mask.ndim else mask)


def first_true(mask: Array) -> Index:
    return peak_of(np.asarray(mask, float))


def peak_of(array: Array) -> Index:
    """The index of the largest magnitude, or of the first NaN."""
    return tuple(int(i) for i in np.unravel_index(np.argmax(np.abs(array)), np.shape(array)))


def only(index: Index, shape: tuple[int, ...]) -> np.ndarray:
    """A mask that picks one element."""
    mask = np.zeros(shape, bool)
    mask[index] = True
    return mask


def halve(suspects: Array, holds_one: Callable[[Array], bool]) -> Index:
    """Narrow a mask down to one element, given a test of whether a mask holds a guilty one."""
    while len(places := np.flatnonzero(suspects)) > 1:
        half = np.zeros(suspects.shape, bool)
        half.flat[places[: len(places) // 2]] = True
        suspects = half if holds_one(half) else suspects & ~half
    return first_true(suspects)


def subscript(index: Index) -> str:
    return f"[{', '.join(map(str, index))}]" if index else ""
