"""Linear algebra. Where NumPy has the same function, its op does the work."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.linalg

from autodiff.builder.attributes import Attr
from autodiff.core.op import OpDef
from autodiff.core.rules import Joint
from autodiff.core.tensor import Array
from autodiff.interop.operands import conjugate
from autodiff.interop.protocols import Unsupported
from autodiff.ops.arguments import as_array, as_dtype, check_choice
from autodiff.ops.define import declare
from autodiff.ops.elementwise.identity import stop
from autodiff.ops.linalg.eigen import eig_op
from autodiff.ops.linalg.matrices import adjoint, matrix_op, mirrored
from autodiff.scipy import kernels
from autodiff.scipy.mirroring import Function, mirror, replaces
from autodiff.scipy.solvers import Search, implicit

__getattr__, __dir__ = mirror(__name__)


def _matrix(a: Array) -> Array:
    a = as_array(a)
    if a.ndim > 2:
        raise Unsupported("a stack of matrices (use ad.vmap)")
    a = as_dtype(a, np.result_type(a.dtype, 1.0))
    return a if a.ndim == 2 else np.atleast_2d(a)


def _right_side(b: Array) -> Array:
    b = as_array(b)
    return b if b.ndim == 1 else _matrix(b)


def _columns(b: Array) -> Array:
    return b[:, None] if b.ndim == 1 else b


def _outer(a: Array, b: Array) -> Array:
    """The outer product of two vectors, or the sum of those of two matrices' columns."""
    return a[:, None] * b if a.ndim == 1 else a @ b.T


def _solve_batch(op: OpDef, mapped: Sequence[bool], a: Array, b: Array, **attrs: Any) -> Array:
    """With one matrix for all examples, they become more columns of the right-hand side."""
    if mapped[0]:
        return NotImplemented
    columns = np.moveaxis(b, 0, -1)
    solved = op(a, columns.reshape(len(columns), -1), **attrs)
    return np.moveaxis(solved.reshape(columns.shape), -1, 0)


# Linear systems. For y = solve(a, b), the gradient with respect to b is solve(a.T, g), and that
# with respect to a is minus its outer product with y, in the elements that the solver reads.


def _triangle(a: Array, lower: bool) -> Array:
    return np.tril(a) if lower else np.triu(a)


def _triangular_rule(
    needed: Sequence[bool], g: Array, y: Array, a: Array, b: Array, lower: bool
) -> list[Array]:
    g_b = _triangular(a.T, g, lower=not lower)
    return [_triangle(_outer(-g_b, y), lower) if needed[0] else None, g_b]


def _triangular_tangent(
    op: OpDef, tangents: Sequence[Array], y: Array, a: Array, b: Array, lower: bool
) -> Array:
    d_a, d_b = tangents
    if d_a is not None:
        through_a = -(_triangle(d_a, lower) @ y)
        d_b = through_a if d_b is None else d_b + through_a
    return op(a, d_b, lower=lower)


_triangular: OpDef = declare(
    "SciPyTriangularSolve",
    kernels.triangular_solve,
    Joint(_triangular_rule),
    attrs={"lower": Attr("bool", False)},
    tangent=_triangular_tangent,
    batch=_solve_batch,
    label="solve_triangular",
)


def _transposed(a: Array, trans: Any) -> Array:
    check_choice("trans", trans, (0, 1, 2, "N", "T", "C"))
    return a if trans in (0, "N") else a.T if trans in (1, "T") else adjoint(a)


@replaces(scipy.linalg.solve_triangular)
def solve_triangular(
    a: Array, b: Array, trans: Any = 0, lower: bool = False, unit_diagonal: bool = False
) -> Array:
    a = _transposed(_matrix(a), trans)
    if unit_diagonal:
        a = np.where(np.eye(len(a), dtype=bool), 1, a)
    return _triangular(a, _right_side(b), lower=bool(lower) == (trans in (0, "N")))


@replaces(scipy.linalg.solve)
def solve(
    a: Array, b: Array, lower: bool = False, assume_a: Any = None, transposed: bool = False
) -> Array:
    a = as_array(a)
    if assume_a in ("pos", "positive definite", "her", "hermitian"):
        a = mirrored(a if lower else adjoint(a))
    elif assume_a in ("sym", "symmetric"):
        a = np.where(np.tri(a.shape[-1], dtype=bool) == bool(lower), a, a.mT)
    elif assume_a in ("lower triangular", "upper triangular"):
        a = _triangle(a, assume_a.startswith("lower"))
    elif assume_a not in (None, "gen", "general"):
        raise Unsupported(f"assume_a={assume_a!r}")
    return np.linalg.solve(a.mT if transposed else a, as_array(b))


@replaces(scipy.linalg.cholesky)
def cholesky(a: Array, lower: bool = False) -> Array:
    return np.linalg.cholesky(as_array(a), upper=not lower)


@replaces(scipy.linalg.cho_factor)
def cho_factor(a: Array, lower: bool = False) -> tuple[Array, bool]:
    a = _matrix(a)
    is_factor = _triangle(np.ones(a.shape, bool), lower)
    return np.where(is_factor, cholesky(a, lower), a), lower  # SciPy leaves the rest as it was.


@replaces(scipy.linalg.cho_solve)
def cho_solve(c_and_lower: tuple[Array, bool], b: Array) -> Array:
    c, lower = _matrix(c_and_lower[0]), c_and_lower[1]
    left, right = (c, adjoint(c)) if lower else (adjoint(c), c)
    return _triangular(right, _triangular(left, _right_side(b), lower=True), lower=False)


def _row_order(pivots: Array) -> np.ndarray:
    order = np.arange(len(pivots))
    for row, other in enumerate(np.asarray(pivots)):
        order[[row, other]] = order[[other, row]]
    return order


def _lu_rule(g: Sequence[Array], y: Sequence[Array], a: Array) -> Array:
    packed, pivots = y
    low, up = np.tril(packed, -1) + np.eye(len(a), dtype=packed.dtype), np.triu(packed)
    middle = np.tril(low.T @ np.tril(g[0], -1), -1) + np.triu(np.triu(g[0]) @ up.T)
    by_rows = _triangular(up, _triangular(low.T, middle, lower=False).T, lower=False).T
    return by_rows[np.argsort(_row_order(pivots))]


_lu = declare("SciPyLuFactor", kernels.lu_factor, _lu_rule, outputs=2, label="lu_factor")


@replaces(scipy.linalg.lu_factor)
def lu_factor(a: Array) -> tuple[Array, Array]:
    a = _matrix(a)
    if a.shape[0] != a.shape[1]:
        raise Unsupported("a matrix that is not square")
    packed, pivots = _lu(a)
    return packed, np.array(pivots)


@replaces(scipy.linalg.lu_solve)
def lu_solve(lu_and_piv: tuple[Array, Array], b: Array, trans: int = 0) -> Array:
    packed, order, b = _matrix(lu_and_piv[0]), _row_order(lu_and_piv[1]), _right_side(b)
    if trans == 0:
        b = solve_triangular(packed, b[order], lower=True, unit_diagonal=True)
        return solve_triangular(packed, b)
    b = solve_triangular(packed, b, trans)
    return solve_triangular(packed, b, trans, lower=True, unit_diagonal=True)[np.argsort(order)]


def _band_rows(shape: tuple[int, ...], below: int) -> tuple[np.ndarray, np.ndarray]:
    """For each element of the bands, its row in the matrix, and whether it has one."""
    count, size = shape
    rows = np.arange(size) + np.arange(below + 1 - count, below + 1)[:, None]
    return rows.clip(0, size - 1), (rows >= 0) & (rows < size)


def _transposed_bands(bands: Array, below: int) -> Array:
    """The bands of the transposed matrix, which has `below` of them above its diagonal."""
    rows, is_inside = _band_rows(bands.shape, len(bands) - 1 - below)
    return np.where(is_inside, np.take_along_axis(bands[::-1], rows, axis=1), 0)


def _banded_rule(
    needed: Sequence[bool], g: Array, y: Array, bands: Array, b: Array, below: int
) -> list[Array]:
    g_b = _banded(_transposed_bands(bands, below), g, below=len(bands) - 1 - below)
    if not needed[0]:
        return [None, g_b]
    rows, is_inside = _band_rows(bands.shape, below)
    return [np.where(is_inside, -(_columns(g_b)[rows] * _columns(y)).sum(axis=-1), 0), g_b]


_banded: OpDef = declare(
    "SciPyBandedSolve",
    kernels.banded_solve,
    Joint(_banded_rule),
    attrs={"below": Attr("int")},
    batch=_solve_batch,
    label="solve_banded",
)


@replaces(scipy.linalg.solve_banded)
def solve_banded(l_and_u: tuple[int, int], ab: Array, b: Array) -> Array:
    ab, (below, above) = _matrix(ab), l_and_u
    if below + above + 1 != len(ab):
        raise ValueError(f"With l_and_u={l_and_u}, ab must have {below + above + 1} rows.")
    return _banded(ab, _right_side(b), below=below)


@replaces(scipy.linalg.solveh_banded)
def solveh_banded(ab: Array, b: Array, lower: bool = False) -> Array:
    ab = _matrix(ab)
    other = conjugate(_transposed_bands(ab, len(ab) - 1 if lower else 0))
    top, bottom = (other, ab) if lower else (ab, other)
    bands = np.concatenate([top[:-1], np.real(bottom[:1]), bottom[1:]])
    return _banded(bands, _right_side(b), below=len(ab) - 1)


@replaces(scipy.linalg.solve_toeplitz)
def solve_toeplitz(c_or_cr: Any, b: Array) -> Array:
    edges = c_or_cr if isinstance(c_or_cr, tuple) else (c_or_cr,)
    return np.linalg.solve(toeplitz(*edges), _right_side(b))


@replaces(scipy.linalg.lstsq)
def lstsq(a: Array, b: Array, cond: float | None = None) -> tuple[Array, ...]:
    x, residuals, rank, s = np.linalg.lstsq(a, b, rcond=-1 if cond is None else cond)
    return x, residuals[0] if x.ndim == 1 and residuals.size else residuals, rank, s


# Matrix equations, and functions of a matrix.


def _sylvester_rule(
    needed: Sequence[bool], g: Array, y: Array, a: Array, b: Array, q: Array
) -> list[Array]:
    g_q = _sylvester(a.T, b.T, g)
    return [-g_q @ y.T if needed[0] else None, -y.T @ g_q if needed[1] else None, g_q]


_sylvester: OpDef = declare(
    "SciPySylvesterSolve", kernels.sylvester_solve, Joint(_sylvester_rule), label="solve_sylvester"
)


@replaces(scipy.linalg.solve_sylvester)
def solve_sylvester(a: Array, b: Array, q: Array) -> Array:
    return _sylvester(_matrix(a), _matrix(b), _matrix(q))


@replaces(scipy.linalg.solve_continuous_lyapunov)
def solve_continuous_lyapunov(a: Array, q: Array) -> Array:
    a = _matrix(a)
    return _sylvester(a, adjoint(a), _matrix(q))


@replaces(scipy.linalg.solve_discrete_lyapunov)
def solve_discrete_lyapunov(a: Array, q: Array, method: Any = None) -> Array:
    """The Cayley transform turns the discrete equation into a continuous one."""
    a = _matrix(a)
    identity = np.eye(len(a), dtype=a.dtype)
    inverse = np.linalg.inv(a + identity)
    cayley = inverse @ (a - identity)
    return _sylvester(cayley, adjoint(cayley), -2 * inverse @ _matrix(q) @ adjoint(inverse))


@replaces(scipy.linalg.solve_continuous_are)
def solve_continuous_are(a: Array, b: Array, q: Array, r: Array) -> Array:
    def residual(x: Array, a: Array, b: Array, q: Array, r: Array) -> Array:
        return a.T @ x + x @ a - x @ b @ np.linalg.solve(r, b.T @ x) + q

    return _riccati(scipy.linalg.solve_continuous_are, residual, a, b, q, r)


@replaces(scipy.linalg.solve_discrete_are)
def solve_discrete_are(a: Array, b: Array, q: Array, r: Array) -> Array:
    def residual(x: Array, a: Array, b: Array, q: Array, r: Array) -> Array:
        gain = np.linalg.solve(r + b.T @ x @ b, b.T @ x @ a)
        return a.T @ x @ (a - b @ gain) - x + q

    return _riccati(scipy.linalg.solve_discrete_are, residual, a, b, q, r)


def _riccati(solver: Function, residual: Function, *given: Array) -> Array:
    matrices = list(map(_matrix, given))
    if len(matrices[0]) > 50:  # The Jacobian of the residual has n ** 4 elements.
        raise Unsupported("more than 50 states")
    return implicit(lambda x: residual(x, *matrices), Search().run(solver, *matrices))


def _directional(function: OpDef, a: Array, direction: Array) -> Array:
    """How a function of a matrix changes: f([[a, d], [0, a]]) has the derivative in its corner."""
    size = a.shape[-1]
    # The derivative is linear in the direction, and most exact when that is of a moderate size.
    length = stop(np.abs(direction).max(axis=(-2, -1), keepdims=True, initial=0))
    length = np.where(length == 0, 1, length)
    top = np.concatenate([a, direction / length], axis=-1)
    bottom = np.concatenate([np.zeros(a.shape, a.dtype), a], axis=-1)
    return function(np.concatenate([top, bottom], axis=-2))[..., :size, size:] * length


_expm: OpDef = matrix_op(
    "SciPyExpm",
    kernels.matrix_exponential,
    lambda g, y, a: _directional(_expm, a.mT, g),
    tangent=lambda op, tangents, y, a: _directional(op, a, tangents[0]),
    label="expm",
)


def _root_change(root: Array, change: Array) -> Array:
    """Solve root @ x + x @ root = change. A singular matrix's root has no derivative."""
    sizes = np.linalg.svdvals(stop(root))
    is_singular = sizes[-1] <= sizes[0] * np.finfo(sizes.dtype).eps
    return _sylvester(root, root, change) * np.where(is_singular, np.nan, 1).astype(sizes.dtype)


_sqrtm = declare(
    "SciPySqrtm",
    kernels.matrix_root,
    lambda g, y, a: _root_change(y.T, g),
    tangent=lambda op, tangents, y, a: _root_change(y, tangents[0]),
    label="sqrtm",
)


_logm: OpDef = declare(
    "SciPyLogm",
    kernels.matrix_logarithm,
    lambda g, y, a: _directional(_logm, a.T, g),
    tangent=lambda op, tangents, y, a: _directional(op, a, tangents[0]),
    label="logm",
)


@replaces(scipy.linalg.logm)
def logm(A: Array) -> Array:
    return _logm(_matrix(A))


@replaces(scipy.linalg.expm)
def expm(A: Array) -> Array:
    A = as_array(A)
    return _expm(A if A.ndim > 2 else _matrix(A))


@replaces(scipy.linalg.sqrtm)
def sqrtm(A: Array) -> Array:
    return _sqrtm(_matrix(A))


# These are NumPy's functions, under SciPy's conventions.


@replaces(scipy.linalg.inv)
def inv(a: Array) -> Array:
    return np.linalg.inv(as_array(a))


@replaces(scipy.linalg.det)
def det(a: Array) -> Array:
    a = as_array(a)
    return np.linalg.det(as_dtype(a, np.result_type(a, np.float64)))


@replaces(scipy.linalg.pinv)
def pinv(a: Array) -> Array:
    a = _matrix(a)
    cutoff = max(a.shape) * float(np.finfo(a.dtype).eps)
    return np.linalg.pinv(a, rcond=cutoff)


@replaces(scipy.linalg.norm)
def norm(a: Array, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Array:
    return np.linalg.norm(as_array(a), ord, axis, keepdims)


@replaces(scipy.linalg.svd)
def svd(a: Array, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    return np.linalg.svd(as_array(a), full_matrices) if compute_uv else svdvals(a)


@replaces(scipy.linalg.svdvals)
def svdvals(a: Array) -> Array:
    return np.linalg.svdvals(as_array(a))


@replaces(scipy.linalg.qr)
def qr(a: Array, mode: str = "full") -> Any:
    if mode not in ("full", "economic"):
        raise Unsupported(f"mode={mode!r}")
    return np.linalg.qr(as_array(a), "complete" if mode == "full" else "reduced")


@replaces(scipy.linalg.eigh)
def eigh(
    a: Array,
    b: Array = None,
    lower: bool = True,
    eigvals_only: bool = False,
    subset_by_index: Any = None,
) -> Any:
    a = mirrored(_matrix(a) if lower else adjoint(_matrix(a)))
    if b is not None:  # With b = L @ L.T, the generalised problem is an ordinary one for L.T @ v.
        factor = np.linalg.cholesky(_matrix(b) if lower else adjoint(_matrix(b)))
        a = _triangular(factor, adjoint(_triangular(factor, a, lower=True)), lower=True)
    values, vectors = np.linalg.eigh(a)
    if subset_by_index is not None:
        chosen = slice(subset_by_index[0], subset_by_index[1] + 1)
        values, vectors = values[chosen], vectors[:, chosen]
    if eigvals_only:
        return values
    return values, vectors if b is None else _triangular(adjoint(factor), vectors, lower=False)


@replaces(scipy.linalg.eig)
def eig(a: Array) -> tuple[Array, Array]:
    values, vectors = np.linalg.eig(_matrix(a))
    return as_dtype(values, np.result_type(values, np.complex64)), vectors


@replaces(scipy.linalg.eigvals)
def eigvals(a: Array) -> Array:
    return eig_op(_matrix(a))[0]


@replaces(scipy.linalg.eigvalsh)
def eigvalsh(a: Array, b: Array = None, lower: bool = True, subset_by_index: Any = None) -> Array:
    return eigh(a, b, lower=lower, eigvals_only=True, subset_by_index=subset_by_index)


# Special matrices.


def _vector(c: Array) -> Array:
    c = as_array(c)
    if c.ndim != 1:
        raise Unsupported("anything but vectors")
    return c


@replaces(scipy.linalg.toeplitz)
def toeplitz(c: Array, r: Array = None) -> Array:
    c = _vector(c)
    r = conjugate(c) if r is None else _vector(r)
    diagonals = np.concatenate([c[::-1], r[1:]])
    return diagonals[np.arange(len(c))[::-1, None] + np.arange(len(r))]


@replaces(scipy.linalg.circulant)
def circulant(c: Array) -> Array:
    c = _vector(c)
    return c[np.arange(len(c))[:, None] - np.arange(len(c))]


@replaces(scipy.linalg.block_diag)
def block_diag(arrs: Sequence[Array]) -> Array:
    if any(np.ndim(block) > 2 for block in map(as_array, arrs)):
        raise Unsupported("a stack of matrices (use ad.vmap)")
    blocks = [np.atleast_2d(as_array(block)) for block in arrs]
    edges = np.cumsum([0, *[block.shape[1] for block in blocks]]).tolist()
    margins = [(start, edges[-1] - end) for start, end in pairwise(edges)]
    return np.concatenate(
        [np.pad(block, ((0, 0), margin)) for block, margin in zip(blocks, margins, strict=True)]
    )
