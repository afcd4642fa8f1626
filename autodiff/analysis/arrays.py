"""The plain numbers behind a tensor, a gradient or a tangent, one array for each replica."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from autodiff.core.contexts import unobserved
from autodiff.core.tensor import Array, Tensor, as_version, version_of
from autodiff.interop.buffers import Buffered
from autodiff.interop.placeholders import Placeholder, in_form_of
from autodiff.transforms.parallel import Parallel

_PIECE = 65_536


@contextmanager
def quietly() -> Iterator[None]:
    """Hide our own arithmetic from any open tape, and let it give NaN without a warning."""
    with unobserved(), np.errstate(all="ignore"):
        yield


def is_parallel(x: Array) -> bool:
    return isinstance(x, Tensor) and isinstance(version_of(x), Parallel)


def replicas(x: Array) -> list[np.ndarray]:
    """The value on each replica. Anything but a parallel tensor has just one."""
    if not isinstance(x, Tensor):
        return [np.asarray(x)]
    x = version_of(x)
    return list(map(stacked, x.components)) if isinstance(x, Parallel) else [value_of(x)]


def stacked(x: Array) -> np.ndarray:
    """The value as one array. A parallel tensor's replicas lie along a new first axis."""
    return np.stack(replicas(x)) if is_parallel(x) else replicas(x)[0]


def value_of(x: Array) -> np.ndarray:
    x = version_of(x)
    if type(x) is Buffered:  # Reading `_value` would make each version keep a copy of its own.
        return x.copy_of_value()
    if isinstance(x, Placeholder):
        x._read("a picture")  # It has no one value, and knows best how to say why.
    return np.asarray(x._value if isinstance(x, Tensor) else x)


def plain(x: Array) -> Array:
    """Unlike `value_of`, this leaves a Python number as it is, so it cannot widen a dtype."""
    return value_of(x) if type(x) is Buffered else x._value if isinstance(x, Tensor) else x


def as_shown(gradient: Array) -> Array:
    """A gradient of the backward pass, or None, as `tape.gradient` would give it.

    A user's gradient of a complex value is dL/dRe + j dL/dIm, the direction of steepest ascent.
    The backward pass works with its conjugate, so that the rules are those of real numbers.
    """
    if gradient is None or gradient.dtype.kind != "c":
        return gradient
    with unobserved():
        return np.conjugate(gradient if is_parallel(gradient) else stacked(gradient))


def separate(x: Array) -> Tensor:
    """The same value as a tensor of its own. In x * x, that gives each edge its own derivative."""
    with unobserved():
        return as_version(+x if is_parallel(x) else stacked(x)[()])


def ones_like(x: Tensor) -> Array:
    """A gradient or tangent for `x` in which every element is 1."""
    with unobserved():
        return in_form_of(x, None) + 1 if is_parallel(x) else np.ones(x.shape, x.dtype)[()]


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
    lengths = list(map(_length, replicas(x)))
    return lengths[0] if len(lengths) == 1 else _length(np.array(lengths))


def _length(array: np.ndarray) -> float:
    if array.size == 1:
        return math.hypot(array.real.item(), array.imag.item())
    if array.size > _PIECE:  # A float64 copy of all of a model's weights might not fit.
        pieces: Any = np.nditer(array, ["external_loop", "buffered"], buffersize=_PIECE)
        return _length(np.array([_length(piece) for piece in pieces]))
    sizes = np.abs(array, dtype=float).ravel()
    largest = float(sizes.max(initial=0))
    if largest == 0 or not math.isfinite(largest):
        return largest
    sizes /= largest
    return largest * math.sqrt(sizes.dot(sizes))
