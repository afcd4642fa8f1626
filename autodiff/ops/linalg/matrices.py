"""What the ops of linear algebra share. Each of them takes a stack of matrices as well as one."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from autodiff.core.op import OpDef
from autodiff.core.tensor import Array
from autodiff.interop.operands import conjugate
from autodiff.ops.define import declare

Parts = Sequence[Array]


def _stack_batch(op: OpDef, mapped: Sequence[bool], a: Array, **attrs: Any) -> Any:
    # A batch of vectors must not pass for a matrix.
    return op(a, **attrs) if a.ndim > 2 else NotImplemented


matrix_op = partial(declare, inputs=["a"], batch=_stack_batch)
"""Declares an op of one matrix."""


def adjoint(m: Array) -> Array:
    """The conjugate transpose."""
    return conjugate(m.mT)


def mirrored(m: Array) -> Array:
    """The Hermitian matrix with this lower triangle, which is all that cholesky and eigh read."""
    full = np.where(np.tri(m.shape[-1], dtype=bool), m, adjoint(m))
    is_diagonal = np.eye(m.shape[-1], dtype=bool)
    return np.where(is_diagonal, np.real(m), full) if m.dtype.kind == "c" else full


def unmirrored(g: Array) -> Array:
    """The gradient through `mirrored`: an element below the diagonal was used twice."""
    return lower_half(g + adjoint(g))


def lower_half(m: Array) -> Array:
    """The lower triangle, with half of the diagonal."""
    size = m.shape[-1]
    return m * (_cached_weights if size <= 256 else _half_weights)(size, m.dtype)


def _half_weights(size: int, dtype: np.dtype) -> np.ndarray:
    weights = np.tri(size, dtype=dtype)
    np.fill_diagonal(weights, 0.5)
    return weights


_cached_weights = lru_cache(maxsize=8)(_half_weights)


def per_matrix(numbers: Array) -> Array:
    """One number for each matrix, shaped to multiply the stack."""
    return numbers[..., None, None] if numbers.ndim else numbers


def per_column(numbers: Array) -> Array:
    """`m * per_column(v)` is `m @ diag(v)`."""
    return numbers[..., None, :]


def diagonal(m: Array) -> Array:
    return np.einsum("...ii->...i", m)


def _gaps(values: Array) -> Array:
    """values[j] - values[i] at [i, j]."""
    return values[..., None, :] - values[..., None]


def ties(values: Array) -> Array:
    """Which pairs of values differ by no more than their rounding errors."""
    largest = np.abs(values).max(axis=-1, keepdims=True, initial=0)
    is_close = np.abs(_gaps(values)) <= 8 * np.finfo(values.dtype).eps * largest[..., None]
    return is_close & ~np.eye(values.shape[-1], dtype=bool)


def over_gaps(m: Array, values: Array, is_unused: Array = False) -> Array:
    """m / gaps. Dividing by a mere rounding error would give a plausible but wrong number.

    It is 0 on the diagonal, and in the columns of vectors that the result never selects.
    """
    gaps = _gaps(values)
    undefined = (gaps == 0) | (ties(values) & (m != 0))
    is_skipped = is_unused | np.eye(values.shape[-1], dtype=bool)
    with np.errstate(invalid="ignore"):
        return np.where(
            is_skipped, 0, m / np.where(is_skipped, 1, np.where(undefined, np.nan, gaps))
        )


def unused_columns(selected: Array) -> Array:
    """From the selected elements of a matrix, or None for all, a row that marks the columns."""
    if selected is None:
        return np.False_
    return ~np.any(selected, axis=-2, keepdims=True) if selected.ndim else ~selected


def matrix_shape(function: str, a: Array) -> tuple[int, int]:
    if a.ndim < 2:
        raise np.linalg.LinAlgError(f"{function} needs a matrix, not an array of shape {a.shape}.")
    return a.shape[-2], a.shape[-1]
