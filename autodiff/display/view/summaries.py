"""Numbers as the stepper's JSON holds them: finished text, and a heat map for a large array."""

import base64
import weakref
from typing import Any

import numpy as np

from autodiff.analysis.arrays import is_parallel, norm, replicas
from autodiff.core.tensor import Array
from autodiff.display.text import number, shape_text

MOST_ELEMENTS = 100
SCALAR_DIGITS, ELEMENT_DIGITS = 5, 4

_HEAT_MAP = (24, 32)  # The most rows and columns.
_NOT_FINITE = -128


class Summaries:
    """`refer(x)` gives the text of a scalar, `[i]` for `arrays[i]`, or lanes of those."""

    def __init__(self) -> None:
        self.arrays: list[dict[str, Any]] = []
        self.elements_read = 0
        # A running sum is made just to be summarised, so no array is kept alive here.
        self._indices: dict[int, tuple[int, weakref.ref[np.ndarray]]] = {}
        self._by_content: dict[str, int] = {}

    def refer(self, x: Array | None) -> Any:
        if x is None:
            return None
        references = [self._refer(array) for array in replicas(x)]
        return {"lanes": references} if is_parallel(x) else references[0]

    def _refer(self, array: np.ndarray) -> Any:
        if array.ndim == 0:
            return number(array.item(), SCALAR_DIGITS)
        known = self._indices.get(id(array))
        if known is None or known[1]() is not array:
            summary = _summary(array)
            index = self._by_content.setdefault(repr(summary), len(self.arrays))
            if index == len(self.arrays):
                self.arrays.append(summary)
            known = self._indices[id(array)] = (index, weakref.ref(array))
            self.elements_read += array.size
        return [known[0]]


def cells_of(array: np.ndarray) -> dict[str, Any]:
    """The text of each element, with its level on a colour scale."""
    return {"cells": [number(x, ELEMENT_DIGITS) for x in array.ravel().tolist()], **_shading(array)}


def _shading(array: np.ndarray) -> dict[str, Any]:
    """Levels from -127 to 127, and the numbers at the ends of that scale."""
    is_complex = array.dtype.kind == "c"
    values = np.abs(array) if is_complex else array.astype(float)
    is_finite = np.isfinite(values)
    largest = np.abs(values[is_finite]).max(initial=0)
    levels = np.where(is_finite, np.round(values / (largest or 1) * 127), _NOT_FINITE)
    encoded = base64.b64encode(levels.astype(np.int8).tobytes()).decode()
    shading: dict[str, Any] = {"levels": encoded}
    if largest and array.dtype.kind != "b":
        top = number(largest, 3)
        shading["scale"] = ["0", f"{top} in magnitude"] if is_complex else [f"−{top}", top]
    return shading


def _summary(array: np.ndarray) -> dict[str, Any]:
    summary = {
        "shape": array.shape,
        "shapeText": shape_text(array.shape),
        "brief": f"norm {number(norm(array))}",
    }
    if array.size <= MOST_ELEMENTS:
        return summary | cells_of(array)
    is_complex = array.dtype.kind == "c"
    matrix = (np.abs(array) if is_complex else array).reshape(-1, array.shape[-1])
    low, high = _pool(np.minimum, matrix), _pool(np.maximum, matrix)
    if low.min() == high.max() and not is_complex:
        return summary | {"notes": [f"all {number(array.flat[0])}"]}
    cells = np.where(high >= -low, high, low)  # Each cell shows its element furthest from zero.
    with np.errstate(all="ignore"):
        least, most, mean = (number(x) for x in (low.min(), high.max(), matrix.mean(dtype=float)))
    notes = [f"{'magnitude ' * is_complex}{least} to {most}", f"mean {mean}"]
    notes += ["largest value per cell"] * (cells.size < array.size)
    shading = _shading(cells.astype(complex) if is_complex else cells)
    return summary | shading | {"columns": cells.shape[1], "notes": notes}


def _pool(combine: np.ufunc, matrix: np.ndarray) -> np.ndarray:
    for axis in (1, 0):
        size, most = matrix.shape[axis], _HEAT_MAP[axis]
        if size > most:
            matrix = combine.reduceat(matrix, np.arange(most) * size // most, axis)
    return matrix.astype(float)
