"""The plain numbers behind a tensor, a gradient or a tangent, one array for each replica."""

import math

import numpy as np

from autodiff.core.standin import StandIn
from autodiff.core.tensor import Array, Tensor


def is_parallel(x: Array) -> bool:
    return isinstance(x, Tensor) and hasattr(x, "components")


def replicas(x: Array) -> list[np.ndarray]:
    """The value on each replica. Anything but a parallel tensor has just one."""
    if is_parallel(x):
        return [_whole(part) for part in x.components]
    return [plain(x)]


def _whole(x: Array) -> np.ndarray:
    """A replica that is itself on a second device shows its own replicas along a first axis."""
    return np.stack(replicas(x)) if is_parallel(x) else plain(x)


def plain(x: Array) -> np.ndarray:
    if isinstance(x, StandIn):
        x._read("a picture")  # It has no one value, and knows best how to say why.
    return np.asarray(x._value if isinstance(x, Tensor) else x)


def is_number(x: Array) -> bool:
    """Whether an operand is a bare number, which pictures write into its op and give no node."""
    return not isinstance(x, (Tensor, np.ndarray))


def norm(x: Array) -> float:
    """The Euclidean length, scaled first so that a tiny or huge gradient survives squaring."""
    sizes = [np.abs(part, dtype=float).ravel() for part in replicas(x)]
    elements = sizes[0] if len(sizes) == 1 else np.concatenate(sizes)
    largest = float(elements.max(initial=0))
    if largest == 0 or elements.size == 1 or not math.isfinite(largest):
        return largest
    return largest * float(np.linalg.norm(elements / largest))
