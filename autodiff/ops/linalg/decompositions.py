"""The Cholesky, QR, eigenvalue and singular value decompositions."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from autodiff import kernels
from autodiff.builder.attributes import Attr
from autodiff.core.op import Kink, OpDef
from autodiff.core.tensor import Array
from autodiff.interop.protocols import Unsupported, implements
from autodiff.ops.linalg.matrices import (
    lower_half,
    matrix_op,
    matrix_shape,
    mirrored,
    per_column,
    unmirrored,
)

Parts = Sequence[Array]


class QRResult(NamedTuple):
    Q: Array
    R: Array


class EighResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


def _diagonal(m: Array) -> Array:
    return np.einsum("...ii->...i", m)


lower_inverse = matrix_op(
    "LowerInverse",
    kernels.lower_inverse,
    lambda g, y, a: -np.tril(y.mT @ g @ y.mT),
    tangent=lambda op, tangents, y, a: -(y @ np.tril(tangents[0]) @ y),
    label="lower_inverse",
)


def _cholesky_rule(g: Array, y: Array, a: Array) -> Array:
    inverse = lower_inverse(y)
    return unmirrored(inverse.mT @ lower_half(y.mT @ g) @ inverse)


def _cholesky_tangent(op: OpDef, tangents: Parts, y: Array, a: Array) -> Array:
    inverse = lower_inverse(y)
    return y @ lower_half(inverse @ mirrored(tangents[0]) @ inverse.mT)


cholesky_op = matrix_op(
    "Cholesky",
    np.linalg.cholesky,
    _cholesky_rule,
    tangent=_cholesky_tangent,
    doc="The lower triangular L with L @ L.T = a. It reads only the lower triangle of a.",
)


@implements(np.linalg.cholesky)
def cholesky(a: Array, /, *, upper: bool = False) -> Array:
    return cholesky_op(a.mT).mT if upper else cholesky_op(a)


def _qr_rule(g: Parts, y: Parts, a: Array) -> Array:
    q, r = y
    g_q, g_r = _or_zeros(g[0], q), _or_zeros(g[1], r)
    return np.linalg.solve(r, (g_q + q @ mirrored(r @ g_r.mT - g_q.mT @ q)).mT).mT


def _or_zeros(g: Array, y: Array) -> Array:
    return np.zeros(y.shape, y.dtype) if g is None else g


qr_op = matrix_op("Qr", kernels.qr, _qr_rule, outputs=2)


@implements(np.linalg.qr)
def qr(a: Array, mode: str = "reduced") -> Array:
    rows, columns = matrix_shape(a)
    if mode not in ("reduced", "r") and (mode != "complete" or rows > columns):
        raise Unsupported(f"mode={mode!r}")
    q, r = qr_op(a if rows >= columns else a[..., :rows])
    if rows < columns:
        r = np.concatenate([r, q.mT @ a[..., rows:]], axis=-1)
    return r if mode == "r" else QRResult(q, r)


def _gaps(values: Array) -> Array:
    """values[j] - values[i] at [i, j]. The diagonal is infinite, so that dividing by it gives 0."""
    itself = np.eye(values.shape[-1], dtype=bool)
    return np.where(itself, np.inf, values[..., None, :] - values[..., None])


def _ties(values: Array) -> Array:
    """Which pairs of values differ by no more than their rounding errors."""
    size = np.abs(values)
    ends = np.maximum(size[..., :1], size[..., -1:])  # The values are sorted.
    return np.abs(_gaps(values)) <= 8 * np.finfo(values.dtype).eps * ends[..., None]


def _over_gaps(m: Array, values: Array) -> Array:
    """m / gaps. Dividing by a mere rounding error would give a plausible but wrong number."""
    gaps = _gaps(values)
    undefined = (gaps == 0) | (_ties(values) & (m != 0))
    return m / np.where(undefined, np.nan, gaps)


def _eigh_rule(g: Parts, y: Parts, a: Array, UPLO: str) -> Array:
    (g_w, g_v), (w, v) = g, y
    left = 0 if g_w is None else v * per_column(g_w)
    if g_v is not None:
        left = left + v @ _over_gaps(v.mT @ g_v, w)
    lower = unmirrored(left @ v.mT)
    return lower if UPLO == "L" else lower.mT


def _eigh_tangent(op: OpDef, tangents: Parts, y: Parts, a: Array, UPLO: str) -> Parts:
    w, v = y
    change = v.mT @ mirrored(tangents[0] if UPLO == "L" else tangents[0].mT) @ v
    return _diagonal(change), v @ _over_gaps(change, w)


eigh_op = matrix_op(
    "Eigh",
    np.linalg.eigh,
    _eigh_rule,
    attrs={"UPLO": Attr("string", "L", allowed=("L", "U"))},
    outputs=2,
    tangent=_eigh_tangent,
    kink=Kink(
        lambda y, a, UPLO: _ties(y[0]).any(axis=-1),
        "equal eigenvalues follow the eigenvectors that NumPy chose, whose own gradient is NaN",
    ),
    doc="The eigenvalues and eigenvectors of a symmetric matrix, of which it reads one triangle.",
)


@implements(np.linalg.eigh)
def eigh(a: Array, UPLO: str = "L") -> EighResult:
    return EighResult(*eigh_op(a, UPLO=UPLO.upper()))


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Array, UPLO: str = "L") -> Array:
    return eigh(a, UPLO).eigenvalues


def _transposed(parts: Parts) -> Parts:
    """From the parts of a matrix's SVD to those of its transpose's."""
    u, s, vh = parts
    return None if vh is None else vh.mT, s, None if u is None else u.mT


def _over_sums(m: Array, s: Array) -> Array:
    """m[i, j] / (s[i] + s[j]), and 0 on the diagonal."""
    sums = np.where(np.eye(s.shape[-1], dtype=bool), np.inf, s[..., None, :] + s[..., None])
    return m / np.where(sums == 0, np.nan, sums)


def _svd_rule(g: Parts, y: Parts, a: Array, full_matrices: bool) -> Array:
    rows, columns = a.shape[-2:]
    if rows < columns:
        return _tall_svd_rule(_transposed(g), _transposed(y)).mT
    return _tall_svd_rule(g, y)


def _tall_svd_rule(g: Parts, y: Parts) -> Array:
    (g_full, g_s, g_vh), (full, s, vh) = g, y
    count = s.shape[-1]
    u = full[..., :count]
    # A singular value is a length, so at 0 it has the kink of abs.
    left = 0 if g_s is None else u * per_column(g_s * np.sign(s))
    if g_full is None and g_vh is None:
        return left @ vh
    g_u = _or_zeros(g_full, full)[..., :count]
    j, k = u.mT @ g_u, vh @ _or_zeros(g_vh, vh).mT
    # u and v can turn together, or against each other.
    together, against = _over_gaps(j + k, s), _over_sums(j - k, s)
    left = left + u @ (together + together.mT + against - against.mT) / 2
    if g_full is not None and full.shape[-2] > count:
        left = left + (g_u - u @ j) / per_column(s)
        extra, g_extra = full[..., count:], g_full[..., count:]
        if extra.shape[-1] == 1:
            left = left - extra @ (g_extra.mT @ u) / per_column(s)
        elif extra.shape[-1] > 1:  # Any rotation of these columns would do, so none has a slope.
            used = (g_extra != 0).sum(axis=(-2, -1), keepdims=True) > 0
            left = np.where(used, np.nan, 0).astype(s.dtype) + left
    return left @ vh


def _svd_tangent(op: OpDef, tangents: Parts, y: Parts, a: Array, full_matrices: bool) -> Parts:
    rows, columns = a.shape[-2:]
    if rows < columns:
        return _transposed(_tall_svd_tangent(tangents[0].mT, _transposed(y)))
    return _tall_svd_tangent(tangents[0], y)


def _tall_svd_tangent(tangent: Array, y: Parts) -> Parts:
    full, s, vh = y
    count = s.shape[-1]
    u, extra = full[..., :count], full[..., count:]
    moved = tangent @ vh.mT
    change = u.mT @ moved
    together, against = _over_gaps(change + change.mT, s) / 2, _over_sums(change - change.mT, s) / 2
    d_u = u @ (together + against)
    if full.shape[-2] > count:
        divisors = per_column(np.where(s == 0, np.nan, s))
        d_u = d_u + (moved - u @ change) / divisors
        if extra.shape[-1] == 1:
            d_u = np.concatenate([d_u, -u @ ((moved / divisors).mT @ extra)], axis=-1)
        elif extra.shape[-1] > 1:
            d_u = np.concatenate([d_u, np.full(extra.shape, np.nan, s.dtype)], axis=-1)
    return d_u, _diagonal(change) * np.sign(s), (together - against).mT @ vh


svd_op = matrix_op(
    "Svd",
    np.linalg.svd,
    _svd_rule,
    attrs={"full_matrices": Attr("bool", True)},
    outputs=3,
    tangent=_svd_tangent,
    kink=Kink(
        lambda y, a, full_matrices: _ties(y[1]).any(axis=-1) | (y[1] == 0),
        "a singular value of 0 has slope 0, and equal ones follow the vectors that NumPy chose, "
        "whose own gradient is NaN",
    ),
    doc="Orthonormal U and Vh, and the singular values S, with U @ diag(S) @ Vh = a.",
)


@implements(np.linalg.svd)
def svd(
    a: Array, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    if hermitian:
        raise Unsupported("hermitian=")
    return SVDResult(*svd_op(a, full_matrices=bool(full_matrices))) if compute_uv else svdvals(a)


@implements(np.linalg.svdvals)
def svdvals(x: Array, /) -> Array:
    return svd_op(x, full_matrices=False)[1]
