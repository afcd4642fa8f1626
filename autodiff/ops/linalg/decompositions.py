"""The Cholesky, QR and singular value decompositions."""

from typing import Any, NamedTuple

import numpy as np

from autodiff import kernels
from autodiff.builder.attributes import Attr
from autodiff.core.errors import NoGradientError
from autodiff.core.op import Kink, OpDef
from autodiff.core.tensor import Array
from autodiff.interop.operands import conjugate
from autodiff.interop.protocols import Unsupported, implements
from autodiff.ops.elementwise.cones import abs_slope
from autodiff.ops.linalg.matrices import (
    Parts,
    adjoint,
    diagonal,
    lower_half,
    matrix_op,
    matrix_shape,
    mirrored,
    over_gaps,
    per_column,
    ties,
    unmirrored,
    unused_columns,
)


class QRResult(NamedTuple):
    Q: Array
    R: Array


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


lower_inverse = matrix_op(
    "LowerInverse",
    kernels.lower_inverse,
    lambda g, y, a: -np.tril(y.mT @ g @ y.mT),
    tangent=lambda op, tangents, y, a: -(y @ np.tril(tangents[0]) @ y),
    label="lower_inverse",
)


_WHOLE = 64  # Up to this size, a product is too quick for its zero blocks to matter.


def _cholesky_rule(g: Array, y: Array, a: Array) -> Array:
    return _through_factor(g, y, lower_inverse(y))


def _through_factor(g: Array, y: Array, inverse: Array) -> Array:
    """A large factor is [[A, 0], [B, C]], where A comes first, B from A, and C from B.

    Going back through those three steps avoids multiplying by the blocks of zeros.
    """
    if y.shape[-1] <= _WHOLE:
        return unmirrored(inverse.mT @ lower_half(y.mT @ g) @ conjugate(inverse))
    half = y.shape[-1] // 2
    a, b, c = np.s_[..., :half, :half], np.s_[..., half:, :half], np.s_[..., half:, half:]
    g_c = _through_factor(g[c], y[c], inverse[c])
    g_b = (g[b] - (g_c + adjoint(g_c)) @ conjugate(y[b])) @ conjugate(inverse[a])
    g_a = _through_factor(g[a] - conjugate(g_b.mT @ y[b]), y[a], inverse[a])
    upper = np.concatenate([g_a, np.zeros(g_b.mT.shape, g_b.dtype)], axis=-1)
    return np.concatenate([upper, np.concatenate([g_b, g_c], axis=-1)], axis=-2)


def _cholesky_tangent(op: OpDef, tangents: Parts, y: Array, a: Array) -> Array:
    inverse = lower_inverse(y)
    return y @ lower_half(inverse @ mirrored(tangents[0]) @ adjoint(inverse))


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
    turn = conjugate(q @ mirrored(r @ g_r.mT - g_q.mT @ q))
    return np.linalg.solve(r, (g_q + turn).mT).mT


def _or_zeros(g: Array, y: Array) -> Array:
    return np.zeros(y.shape, y.dtype) if g is None else g


qr_op = matrix_op("Qr", kernels.qr, _qr_rule, outputs=2)


@implements(np.linalg.qr)
def qr(a: Array, mode: str = "reduced") -> Array:
    rows, columns = matrix_shape("qr", a)
    if mode not in ("reduced", "r") and (mode != "complete" or rows > columns):
        raise Unsupported(f"mode={mode!r}")
    q, r = qr_op(a if rows >= columns else a[..., :rows])
    if rows < columns:
        r = np.concatenate([r, adjoint(q) @ a[..., rows:]], axis=-1)
    return r if mode == "r" else QRResult(q, r)


def _transposed(parts: Parts) -> Parts:
    """From the parts of a matrix's SVD to those of its transpose's."""
    u, s, vh = parts
    u, vh = [part if part is None or isinstance(part, Exception) else part.mT for part in (u, vh)]
    return vh, s, u


def _over_sums(m: Array, s: Array, is_unused: Array = False) -> Array:
    """m[i, j] / (s[i] + s[j]). It is 0 on the diagonal, and for vectors that are never selected."""
    is_skipped = is_unused | np.eye(s.shape[-1], dtype=bool)
    sums = np.where(is_skipped, np.inf, s[..., None, :] + s[..., None])
    return m / np.where(sums == 0, np.nan, sums)


def _complex_vectors() -> NoGradientError:
    return NoGradientError(
        "The singular vectors of a complex matrix have arbitrary phases, so they cannot be "
        "differentiated, and its singular values have only a first derivative. Use "
        "np.linalg.eigh(a.conj().T @ a)."
    )


def _svd_rule(
    g: Parts, y: Parts, a: Array, full_matrices: bool, selected: Parts = (None, None, None)
) -> Array:
    if a.dtype.kind == "c" and (g[0] is not None or g[2] is not None):
        raise _complex_vectors()
    rows, columns = a.shape[-2:]
    left, _, right = [mask if np.ndim(mask) or mask is None else None for mask in selected]
    unused: list[Array] = [
        np.True_ if part is None else unused_columns(mask)
        for part, mask in [(g[0], left), (g[2], None if right is None else right.mT)]
    ]
    unused = [marks[..., : min(rows, columns)] if marks.ndim else marks for marks in unused]
    if rows < columns:
        return _tall_svd_rule(_transposed(g), _transposed(y), *unused[::-1]).mT
    return _tall_svd_rule(g, y, *unused)


def _tall_svd_rule(g: Parts, y: Parts, unused_u: Array, unused_v: Array) -> Array:
    (g_full, g_s, g_vh), (full, s, vh) = g, y
    count = s.shape[-1]
    u = full[..., :count]
    # A singular value is a length, so at 0 it has the kink of abs.
    left = 0 if g_s is None else u * per_column(g_s * abs_slope(s))
    if g_full is None and g_vh is None:
        return conjugate(left @ vh)
    g_u = _or_zeros(g_full, full)[..., :count]
    j, k = u.mT @ g_u, vh @ _or_zeros(g_vh, vh).mT
    # u and v can turn together, or against each other.
    unused = unused_u & unused_v
    together, against = over_gaps(j + k, s, unused), _over_sums(j - k, s, unused)
    left = left + u @ (together + together.mT + against - against.mT) / 2
    if g_full is not None and full.shape[-2] > count:
        left = left + (g_u - u @ j) / np.where(unused_u, 1, per_column(s))
        extra, g_extra = full[..., count:], g_full[..., count:]
        if extra.shape[-1] == 1:
            pull = extra @ (g_extra.mT @ u)
            left = left - pull / np.where((pull == 0) & unused_u, 1, per_column(s))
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
    moved = tangent @ adjoint(vh)
    change = adjoint(u) @ moved
    d_s = diagonal(change) * abs_slope(s)
    if change.dtype.kind == "c":
        return _complex_vectors(), d_s, _complex_vectors()
    together, against = over_gaps(change + change.mT, s) / 2, _over_sums(change - change.mT, s) / 2
    d_u = u @ (together + against)
    if full.shape[-2] > count:
        divisors = per_column(np.where(s == 0, np.nan, s))
        d_u = d_u + (moved - u @ change) / divisors
        if extra.shape[-1] == 1:
            d_u = np.concatenate([d_u, -u @ ((moved / divisors).mT @ extra)], axis=-1)
        elif extra.shape[-1] > 1:
            d_u = np.concatenate([d_u, np.full(extra.shape, np.nan, s.dtype)], axis=-1)
    return d_u, d_s, (together - against).mT @ vh


svd_op = matrix_op(
    "Svd",
    np.linalg.svd,
    _svd_rule,
    attrs={"full_matrices": Attr("bool", True)},
    outputs=3,
    selection="rule",
    tangent=_svd_tangent,
    kink=Kink(
        lambda y, a, full_matrices: ties(y[1]).any(axis=-1) | (y[1] == 0),
        "at a singular value of 0 the derivative is taken to be 0; for repeated values it uses "
        "the vectors that NumPy returned, whose own gradient is NaN",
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
