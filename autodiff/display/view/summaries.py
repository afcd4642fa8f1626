"""Numbers as the stepper's JSON holds them: small arrays whole, and large ones as a heat map."""

import base64
import math
from typing import Any

import numpy as np

from autodiff.analysis.arrays import is_parallel, norm, replicas
from autodiff.core.tensor import Array
from autodiff.display.text import number

_MOST_ELEMENTS = 100
_HEAT_MAP = (24, 32)  # The most rows and columns.
_NOT_FINITE = -128


class Summaries:
    """`refer(x)` gives a number, a text such as "NaN", `[i]` for `arrays[i]`, or lanes of those."""

    def __init__(self) -> None:
        self.arrays: list[dict[str, Any]] = []
        self._indices: dict[int, tuple[int, np.ndarray]] = {}  # The array keeps its id in use.

    def refer(self, x: Array | None) -> Any:
        if x is None:
            return None
        references = [self._refer(array) for array in replicas(x)]
        return {"lanes": references} if is_parallel(x) else references[0]

    def _refer(self, array: np.ndarray) -> Any:
        if array.ndim == 0:
            return scalar(array.item())
        if id(array) not in self._indices:
            self._indices[id(array)] = (len(self.arrays), array)
            self.arrays.append(_summary(array))
        return [self._indices[id(array)][0]]


def scalar(x: Any, digits: int = 8) -> float | str:
    """JSON has no NaN, and JavaScript would round a large integer, so those go as text."""
    if isinstance(x, int) or not math.isfinite(x):
        return number(x)
    return float(f"{x:.{digits}g}")


def _summary(array: np.ndarray) -> dict[str, Any]:
    summary: dict[str, Any] = {"shape": array.shape, "norm": scalar(norm(array))}
    if array.size <= _MOST_ELEMENTS:
        return summary | {"data": [scalar(x, 7) for x in array.ravel().tolist()]}
    matrix = array.reshape(-1, array.shape[-1])
    low, high = _pool(np.minimum, matrix), _pool(np.maximum, matrix)
    cells = np.where(high >= -low, high, low)  # Each block shows its element furthest from zero.
    is_finite = np.isfinite(cells)
    largest = np.abs(cells[is_finite]).max(initial=0) or 1
    levels = np.where(is_finite, np.round(cells / largest * 127), _NOT_FINITE).astype(np.int8)
    with np.errstate(all="ignore"):
        statistics = {"min": low.min(), "mean": matrix.mean(dtype=float), "max": high.max()}
    return summary | {
        "heat": base64.b64encode(levels.tobytes()).decode(),
        "columns": levels.shape[1],
        "statistics": {name: scalar(x) for name, x in statistics.items()},
    }


def _pool(combine: np.ufunc, matrix: np.ndarray) -> np.ndarray:
    for axis in (1, 0):
        size, most = matrix.shape[axis], _HEAT_MAP[axis]
        if size > most:
            matrix = combine.reduceat(matrix, np.arange(most) * size // most, axis)
    return matrix.astype(float)
