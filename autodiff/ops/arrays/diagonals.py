"""The diagonals and triangles of matrices."""

from typing import Any

import numpy as np

from autodiff.core.tensor import Array
from autodiff.interop.protocols import implements
from autodiff.interop.views import view
from autodiff.ops.arguments import outline, refuse
from autodiff.ops.arrays.indexing import At


def _positions(length: int, offset: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of a diagonal."""
    steps = np.arange(length)
    return steps + max(-offset, 0), steps + max(offset, 0)


@implements(np.diagonal)
def diagonal(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    return view(_diagonal, a, is_writable=False, offset=offset, axis1=axis1, axis2=axis2)


def _diagonal(a: Array, offset: int, axis1: int, axis2: int) -> Array:
    length = outline(a.shape).diagonal(offset, axis1, axis2).shape[-1]
    if (axis1 % a.ndim, axis2 % a.ndim) != (a.ndim - 2, a.ndim - 1):
        a = np.moveaxis(a, (axis1, axis2), (-2, -1))
    return a[..., *_positions(length, offset)]


@implements(np.trace)
def trace(
    a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Any = None
) -> Array:
    refuse(out=out)
    return np.sum(diagonal(a, offset, axis1, axis2), axis=-1, dtype=dtype)


class _Linalg:
    """`np.linalg` has functions of the same names, which work on the last two axes."""

    @staticmethod
    @implements(np.linalg.diagonal)
    def diagonal(x: Array, /, *, offset: int = 0) -> Array:
        return diagonal(x, offset, -2, -1)

    @staticmethod
    @implements(np.linalg.trace)
    def trace(x: Array, /, *, offset: int = 0, dtype: Any = None) -> Array:
        return trace(x, offset, -2, -1, dtype)


@implements(np.diag)
def diag(v: Array, k: int = 0) -> Array:
    if v.ndim == 2:
        return diagonal(v, k)
    if v.ndim != 1:
        raise ValueError(f"np.diag takes a vector or a matrix, not an array of shape {v.shape}.")
    size = len(v) + abs(k)
    return At(np.zeros((size, size), v.dtype), _positions(len(v), k)).add(v)


@implements(np.diagflat)
def diagflat(v: Array, k: int = 0) -> Array:
    return diag(v.ravel(), k)


def _on_or_below(m: Array, k: int) -> np.ndarray:
    rows = m.shape[-2] if m.ndim > 1 else len(m)  # A vector stands for each row of a square.
    return np.tri(rows, m.shape[-1], k, dtype=bool)


@implements(np.tril)
def tril(m: Array, k: int = 0) -> Array:
    return np.where(_on_or_below(m, k), m, m.dtype.type(0))


@implements(np.triu)
def triu(m: Array, k: int = 0) -> Array:
    return np.where(_on_or_below(m, k - 1), m.dtype.type(0), m)
