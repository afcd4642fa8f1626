"""Polynomials as arrays of coefficients, highest power first."""

from functools import reduce
from typing import Any

import numpy as np

from autodiff.core.tensor import Array
from autodiff.interop.protocols import Unsupported, implements
from autodiff.ops.arguments import as_array, refuse


def _padded(a: Array, b: Array) -> list[Array]:
    pair = [np.atleast_1d(as_array(p)) for p in (a, b)]
    return [np.pad(p, (max(map(len, pair)) - len(p), 0)) for p in pair]


@implements(np.polyadd)
def polyadd(a1: Array, a2: Array) -> Array:
    return np.add(*_padded(a1, a2))


@implements(np.polysub)
def polysub(a1: Array, a2: Array) -> Array:
    return np.subtract(*_padded(a1, a2))


@implements(np.polyder)
def polyder(p: Array, m: int = 1) -> Array:
    p = as_array(p)
    for _ in range(m):
        p = p[:-1] * np.arange(len(p) - 1, 0, -1)
    return p


@implements(np.polyint)
def polyint(p: Array, m: int = 1, k: Array = None) -> Array:
    p = as_array(p)
    for constant in np.broadcast_to(as_array(0.0 if k is None else k), m):
        p = np.append(p / np.arange(len(p), 0, -1), constant)
    return p


@implements(np.poly)
def poly(seq_of_zeros: Array) -> Array:
    """Complex zeros give complex coefficients, even in conjugate pairs, which a change may part."""
    zeros = as_array(seq_of_zeros)
    if zeros.ndim != 1:
        raise Unsupported("a matrix")
    one = np.ones(1, zeros.dtype)
    return reduce(lambda p, zero: np.convolve(p, np.append(one, -zero)), zeros, one)


@implements(np.polyfit)
def polyfit(
    x: Array,
    y: Array,
    deg: int,
    rcond: Any = None,
    full: bool = False,
    w: Array = None,
    cov: Any = False,
) -> Array:
    refuse(rcond=rcond, full=full or None, cov=cov or None)
    powers, y = np.vander(as_array(x) + 0.0, deg + 1), as_array(y) + 0.0
    if w is not None:
        powers, y = (powers.T * w).T, (y.T * w).T
    # As NumPy does, scale the columns to improve the condition number.
    scale = np.sqrt(np.sum(powers * powers, axis=0))
    return ((np.linalg.pinv(powers / scale, len(powers) * np.finfo(float).eps) @ y).T / scale).T
