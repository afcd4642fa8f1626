"""Eigenvalues and eigenvectors.

If a changes by da, let m = inv(v) @ da @ v. Eigenvalue i changes by m[i, i], and eigenvector j
gains m[i, j] / (w[j] - w[i]) times eigenvector i. NumPy then rescales each vector to length 1,
and turns a complex one so that a certain element of it, its pivot, is real.
"""

from typing import Any, NamedTuple

import numpy as np

from autodiff import kernels
from autodiff.builder.attributes import Attr
from autodiff.core.errors import FrozenValueError
from autodiff.core.op import Kink, OpDef
from autodiff.core.tensor import Array
from autodiff.interop.operands import conjugate
from autodiff.interop.protocols import implements
from autodiff.ops.elementwise.complex_parts import real_op
from autodiff.ops.elementwise.identity import stop
from autodiff.ops.linalg.matrices import (
    Parts,
    adjoint,
    diagonal,
    matrix_op,
    mirrored,
    over_gaps,
    per_column,
    ties,
    unmirrored,
    unused_columns,
)


class EigResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


def _column_sums(m: Array) -> Array:
    return m.sum(axis=-2, keepdims=True)


def _over_pivots(v: Array, is_pivot: Array) -> Array:
    """1 / v at the pivot of each column, and 0 elsewhere. A pivot of 0 does not fix the phase."""
    is_pivot = is_pivot & (np.abs(v) > np.sqrt(np.finfo(v.dtype).eps))
    return np.where(is_pivot, 1 / np.where(is_pivot, v, 1), 0)


def _keeping_phase(dv: Array, v: Array, is_pivot: Array) -> Array:
    """Turn each vector back by as much as its pivot would have left the real axis."""
    return dv - v * (1j * _column_sums(dv * _over_pivots(v, is_pivot)).imag)


def _before_keeping_phase(g: Array, v: Array, is_pivot: Array) -> Array:
    return g - _over_pivots(v, is_pivot) * (1j * _column_sums(g * v).imag)


def _edge_row(v: Array, UPLO: str) -> Array:
    """The pivots of eigh are in the first row, or the last if it reads the upper triangle."""
    size = v.shape[-1]
    return np.arange(size)[:, None] == (0 if UPLO == "L" else size - 1)


def _eigh_rule(g: Parts, y: Parts, a: Array, UPLO: str, selected: Parts = (None, None)) -> Array:
    (g_w, g_v), (w, v) = g, y
    left = 0 if g_w is None else conjugate(v) * per_column(g_w)
    if g_v is not None:
        if v.dtype.kind == "c":
            g_v = _before_keeping_phase(g_v, v, _edge_row(v, UPLO))
        left = left + conjugate(v) @ over_gaps(v.mT @ g_v, w, unused_columns(selected[1]))
    lower = unmirrored(left @ v.mT)
    return lower if UPLO == "L" else adjoint(lower)


def _eigh_tangent(op: OpDef, tangents: Parts, y: Parts, a: Array, UPLO: str) -> Parts:
    w, v = y
    change = adjoint(v) @ mirrored(tangents[0] if UPLO == "L" else adjoint(tangents[0])) @ v
    dv = v @ over_gaps(change, w)
    if v.dtype.kind == "c":
        dv = _keeping_phase(dv, v, _edge_row(v, UPLO))
    return diagonal(change), dv


_EQUAL_VALUES = Kink(
    lambda y, a, **attrs: ties(y[0]).any(axis=-1),
    "for repeated eigenvalues the derivative uses the eigenvectors that NumPy returned, whose own "
    "gradient is NaN",
)

eigh_op = matrix_op(
    "Eigh",
    np.linalg.eigh,
    _eigh_rule,
    attrs={"UPLO": Attr("string", "L", allowed=("L", "U"))},
    outputs=2,
    selection="rule",
    tangent=_eigh_tangent,
    kink=_EQUAL_VALUES,
    doc="The eigenvalues and eigenvectors of a Hermitian matrix, of which it reads one triangle.",
)


@implements(np.linalg.eigh)
def eigh(a: Array, UPLO: str = "L") -> EigResult:
    return EigResult(*eigh_op(a, UPLO=UPLO.upper()))


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Array, UPLO: str = "L") -> Array:
    return eigh(a, UPLO).eigenvalues


def _largest_real(v: Array) -> Array:
    """The pivot of each of eig's vectors is its largest element, which is real."""
    rows = np.argmax(np.where(v.imag == 0, np.abs(v), 0), axis=-2, keepdims=True)
    return np.arange(v.shape[-1])[:, None] == rows


def _left_vectors(v: Array) -> Array:
    """inv(v). It is NaN for a defective matrix, whose eigenvalues have infinite slopes."""
    lengths = np.linalg.svdvals(stop(v))
    is_defective = (lengths[..., -1:] < 1000 * np.finfo(v.dtype).eps)[..., None]
    inverse = np.linalg.inv(np.where(is_defective, np.eye(v.shape[-1], dtype=v.dtype), v))
    return inverse * np.where(is_defective, np.nan, 1).astype(lengths.dtype)


def _eig_rule(g: Parts, y: Parts, a: Array, selected: Parts = (None, None)) -> Array:
    (g_w, g_v), (w, v) = g, y
    middle = 0 if g_w is None else np.eye(w.shape[-1], dtype=w.dtype) * per_column(g_w)
    if g_v is not None:
        g_v = _before_keeping_phase(g_v, v, _largest_real(v))
        g_v = g_v - conjugate(v) * _column_sums(g_v * v).real
        middle = middle + over_gaps(v.mT @ g_v, w, unused_columns(selected[1]))
    return _left_vectors(v).mT @ middle @ v.mT


def _eig_tangent(op: OpDef, tangents: Parts, y: Parts, a: Array) -> Parts:
    w, v = y
    change = _left_vectors(v) @ tangents[0] @ v
    dv = v @ over_gaps(change, w)
    dv = dv - v * _column_sums(conjugate(v) * dv).real
    return diagonal(change), _keeping_phase(dv, v, _largest_real(v))


eig_op = matrix_op(
    "NumPyEig",
    kernels.eig,
    _eig_rule,
    outputs=2,
    selection="rule",
    tangent=_eig_tangent,
    kink=_EQUAL_VALUES,
)

_MAY_BE_REAL = np.linalg.eigvals(np.eye(1)).dtype.kind == "f"


@implements(np.linalg.eig)
def eig(a: Array) -> EigResult:
    """Like NumPy's, the results are real if they can be. Under vmap or trace they are complex."""
    w, v = eig_op(a)
    return EigResult(real_op(w), real_op(v)) if _are_real(w, a) else EigResult(w, v)


@implements(np.linalg.eigvals)
def eigvals(a: Array) -> Any:
    w, _ = eig_op(a)
    return real_op(w) if _are_real(w, a) else w


def _are_real(w: Array, a: Array) -> bool:
    try:
        return _MAY_BE_REAL and a.dtype.kind != "c" and not np.any(np.imag(w._read("eig")))
    except FrozenValueError:
        return False
