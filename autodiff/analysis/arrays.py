"""The plain numbers behind a tensor, a gradient or a tangent, one array for each replica."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from autodiff.core.placeholders import Placeholder
from autodiff.core.tensor import Array, Tensor, version_of
from autodiff.transforms.parallel import Parallel

_PIECE = 65_536


def is_parallel(x: Array) -> bool:
    return isinstance(version_of(x), Parallel)


def replicas(x: Array) -> list[np.ndarray]:
    """The value on each replica. Anything but a parallel tensor has just one."""
    if is_parallel(x):
        return [stacked(part) for part in version_of(x).components]
    return [value_of(x)]


def stacked(x: Array) -> np.ndarray:
    """The value as one array. A parallel tensor's replicas lie along a new first axis."""
    return np.stack(replicas(x)) if is_parallel(x) else value_of(x)


def value_of(x: Array) -> np.ndarray:
    x = version_of(x)
    if isinstance(x, Placeholder):
        x._read("a picture")  # It has no one value, and knows best how to say why.
    return np.asarray(x._value if isinstance(x, Tensor) else x)


def twin(tensor: Tensor, value: Array) -> Tensor:
    """Another value in the same place of the graph."""
    other = Tensor.wrap(np.asarray(value)[()])
    other.serial = tensor.serial
    return other


def is_number(x: Array) -> bool:
    """Whether an operand is a bare number, which pictures write into its op and give no node."""
    return not isinstance(x, (Tensor, np.ndarray))


def norm(x: Array) -> float:
    """The Euclidean length, scaled first so that a tiny or huge gradient survives squaring."""
    lengths = [_length(piece) for part in replicas(x) for piece in _pieces(part)]
    return lengths[0] if len(lengths) == 1 else _length(np.array(lengths))


def _pieces(array: np.ndarray) -> Iterable[Any]:
    """A model's weights are read a piece at a time, since a float64 copy might not fit."""
    if array.size <= _PIECE:
        return [array]
    return np.nditer(array, ["external_loop", "buffered"], buffersize=_PIECE)


def _length(piece: np.ndarray) -> float:
    sizes = np.abs(piece, dtype=float).ravel()
    largest = float(sizes.max(initial=0))
    if largest == 0 or sizes.size == 1 or not math.isfinite(largest):
        return largest
    return largest * float(np.linalg.norm(sizes / largest))
