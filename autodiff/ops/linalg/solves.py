"""Linear systems and inverses."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from autodiff.builder.attributes import Attr
from autodiff.core.errors import ShapeError
from autodiff.core.op import Kink, OpDef
from autodiff.core.rules import Joint
from autodiff.core.tensor import Array
from autodiff.interop.operands import conjugate
from autodiff.interop.protocols import Unsupported, implements
from autodiff.ops.arguments import as_array, as_double, as_dtype
from autodiff.ops.define import declare
from autodiff.ops.families import align
from autodiff.ops.linalg.decompositions import svdvals
from autodiff.ops.linalg.matrices import adjoint, matrix_op, matrix_shape


def _solve_rule(needed: Sequence[bool], g: Array, y: Array, a: Array, b: Array) -> list[Array]:
    if b.ndim == 1:
        g, y = g[..., None], y[..., None]
    g_b = np.linalg.solve(a.mT, g)
    g_a = -g_b @ y.mT if needed[0] else None
    return [g_a, g_b[..., 0] if b.ndim == 1 else g_b]


def _solve_tangent(op: OpDef, tangents: Sequence[Array], y: Array, a: Array, b: Array) -> Array:
    d_a, d_b = tangents
    if d_a is None:
        return op(a, d_b)
    if b.ndim == 1:
        y, d_b = y[..., None], None if d_b is None else d_b[..., None]
    d_y = op(a, -(d_a @ y) if d_b is None else d_b - d_a @ y)
    return d_y[..., 0] if b.ndim == 1 else d_y


def _solve_batch(op: OpDef, mapped: Sequence[bool], a: Array, b: Array) -> Array:
    a_rank, b_rank = np.ndim(a) - mapped[0], np.ndim(b) - mapped[1]
    if a_rank < 2 or b_rank < 1:
        return NotImplemented  # The loop will meet NumPy's own error.
    b = b[..., None] if b_rank == 1 else b
    if mapped[0]:
        y = op(*align([a, b], mapped))
    else:  # The examples become more columns, so that the matrix is factorised only once.
        count, *rest, width = b.shape
        y = op(a, np.moveaxis(b, 0, -2).reshape(*rest, count * width))
        y = np.moveaxis(y.reshape(*y.shape[:-1], count, width), -2, 0)
    return y[..., 0] if b_rank == 1 else y


solve_op = declare(
    "Solve",
    np.linalg.solve,
    Joint(_solve_rule),
    inputs=["a", "b"],
    broadcasts=True,
    tangent=_solve_tangent,
    batch=_solve_batch,
    doc="The x with a @ x = b.",
)

inv_op = matrix_op(
    "Inv",
    np.linalg.inv,
    lambda g, y, a: -(y.mT @ g @ y.mT),
    tangent=lambda op, tangents, y, a: -(y @ tangents[0] @ y),
    doc="The inverse of a matrix.",
)


def _pinv_rule(g: Array, y: Array, a: Array, rcond: float) -> Array:
    """The rule of the inverse, and a term for each side on which y is not a true inverse."""
    rows, columns = a.shape[-2:]
    if rows < columns:  # So that each product below is a small square.
        return _pinv_rule(g.mT, y.mT, a.mT, rcond).mT
    left, right = g.mT @ (y @ adjoint(y)), adjoint(y) @ (y @ g.mT)
    beside = (left - a @ (y @ left)) + (right - right @ (y @ a))
    return conjugate(beside) - y.mT @ (g @ y.mT)


pinv_op = matrix_op(
    "Pinv",
    np.linalg.pinv,
    _pinv_rule,
    attrs={"rcond": Attr("float", 1e-15)},
    kink=Kink(
        lambda y, a, rcond: np.linalg.matrix_rank(a, rtol=rcond) < min(a.shape[-2:]),
        "below full rank, the derivative holds only for changes that keep the rank",
    ),
    doc="The pseudo-inverse.",
)


@implements(np.linalg.solve)
def solve(a: Array, b: Array) -> Array:
    return solve_op(a, b)


@implements(np.linalg.inv)
def inv(a: Array) -> Array:
    return inv_op(a)


@implements(np.linalg.pinv)
def pinv(a: Array, rcond: float | None = None, hermitian: bool = False) -> Array:
    if hermitian or _truncates(a, rcond):
        raise Unsupported("hermitian=" if hermitian else "a large rcond=")
    return pinv_op(a) if rcond is None else pinv_op(a, rcond=rcond)


@implements(np.linalg.lstsq)
def lstsq(a: Array, b: Array, rcond: float | None = None) -> tuple[Array, ...]:
    a, b = as_array(a), as_array(b)
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise ShapeError(
            f"lstsq takes a matrix, and a vector or matrix with as many rows, not shapes {a.shape} "
            f"and {b.shape}."
        )
    if _truncates(a, rcond):
        raise Unsupported("a large rcond=")
    # As in NumPy, the work is done in float64 whatever the inputs are.
    dtype = np.float32 if {a.dtype.char, b.dtype.char} <= {"f", "F"} else np.float64
    a, b = as_double(a), as_double(b)
    if rcond is None or rcond < 0:
        rcond = np.finfo(float).eps * (max(a.shape) if rcond is None else 1)
    x, s = pinv_op(a, rcond=rcond) @ b, svdvals(a)
    rank = (s > rcond * s[:1]).sum().astype(np.int32)
    errors = (b - a @ x).reshape(len(b), -1)
    residuals = np.real(errors * conjugate(errors)).sum(axis=0)
    if len(a) <= a.shape[1] or rank < a.shape[1]:
        residuals = residuals[:0]
    x = as_dtype(x, np.result_type(dtype, 1j) if x.dtype.kind == "c" else dtype)
    return x, as_dtype(residuals, dtype), rank, as_dtype(s, dtype)


@implements(np.linalg.matrix_rank)
def matrix_rank(A: Array, tol: float | None = None) -> Array:
    s = svdvals(A.reshape(1, -1) if A.ndim < 2 else A)
    cutoff = s[..., :1] * _rounding(A) if tol is None else np.expand_dims(tol, -1)
    return (s > cutoff).sum(axis=-1)


@implements(np.linalg.matrix_power)
def matrix_power(a: Array, n: int) -> Array:
    rows, columns = matrix_shape("matrix_power", a)
    if rows != columns:
        raise np.linalg.LinAlgError(f"Only a square matrix has powers, not one of shape {a.shape}.")
    n = operator.index(n)
    if n == 0:
        return np.where(False, a, np.eye(rows, dtype=a.dtype))  # A tensor with a slope of 0.
    if n < 0:
        a, n = inv(a), -n
    power = a
    for bit in f"{n:b}"[1:]:
        power = power @ power @ a if bit == "1" else power @ power
    return power


def _rounding(a: Array) -> Any:
    """The size, relative to the largest, below which a singular value cannot be told from 0."""
    dtype: Any = a.dtype if a.dtype.kind in "fc" else float
    return max(a.shape[-2:], default=1) * np.finfo(dtype).eps


def _truncates(a: Array, rcond: float | None) -> bool:
    """Whether a cut-off may drop true singular values, which the rule does not allow for."""
    return rcond is not None and bool(rcond > max(_rounding(a), 1e-10))
