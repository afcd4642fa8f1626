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


@implements(np.roots)
def roots(p: Array) -> Array:
    """The roots are the eigenvalues of the companion matrix."""
    p = np.atleast_1d(as_array(p))
    if p.ndim != 1 or len(p) < 2:
        return np.roots(np.ones(p.shape))
    if p[0] == 0:
        raise Unsupported("a leading coefficient of 0")
    below = np.eye(len(p) - 2, len(p) - 1, dtype=p.dtype)
    found = np.linalg.eigvals(np.vstack([-p[1:] / p[0], below]))
    numpys = np.roots(p._read("np.roots"))
    found = found if np.iscomplexobj(numpys) else np.real(found)
    # NumPy sets the roots at 0 aside, which changes the order of the others.
    return found if p[-1] != 0 else found[np.argmin(abs(numpys[:, None] - found), axis=1)]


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
