"""Determinants. The gradient of det is the matrix of cofactors, which needs no inverse to exist."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from autodiff import kernels
from autodiff.core.op import OpDef
from autodiff.core.tensor import Array
from autodiff.interop.protocols import implements
from autodiff.ops.families import elementwise_tangent
from autodiff.ops.linalg.matrices import matrix_op, per_matrix


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


def _cofactor_rule(g: Array, y: Array, a: Array) -> Array:
    """A cofactor is linear in each row but its own: swap in one row of g at a time, and add."""
    swapped_row = np.eye(a.shape[-1], dtype=bool)[..., None]
    variants = np.where(swapped_row, g[..., None, :, :], a[..., None, :, :])
    return np.where(swapped_row, 0, cofactor(variants)).sum(axis=-3)


# Its Jacobian is the Hessian of det, which is symmetric, so one rule serves both modes.
cofactor: OpDef = matrix_op(
    "Cofactor", kernels.cofactor, _cofactor_rule, tangent=elementwise_tangent
)

det_op = matrix_op(
    "Det",
    np.linalg.det,
    lambda g, y, a: per_matrix(g) * cofactor(a),
    tangent=lambda op, tangents, y, a: (cofactor(a) * tangents[0]).sum(axis=(-2, -1)),
    doc="The determinant.",
)


def _slogdet_rule(g: Sequence[Array], y: Sequence[Array], a: Array) -> Array:
    g_sign, g_log = g
    if g_sign is not None and a.dtype.kind == "c":  # A complex sign turns with the determinant.
        turn = np.imag(g_sign * y[0]) * 1j
        g_log = turn if g_log is None else g_log + turn
    return None if g_log is None else per_matrix(g_log) * np.linalg.inv(a).mT


def _slogdet_tangent(op: OpDef, tangents: Sequence[Array], y: Array, a: Array) -> Array:
    change = (np.linalg.inv(a).mT * tangents[0]).sum(axis=(-2, -1))
    return y[0] * (change.imag * 1j) if a.dtype.kind == "c" else None, change


slogdet_op = matrix_op(
    "Slogdet",
    np.linalg.slogdet,
    _slogdet_rule,
    outputs=2,
    tangent=_slogdet_tangent,
    doc="The sign of the determinant, and the logarithm of its size.",
)


@implements(np.linalg.det)
def det(a: Array) -> Array:
    return det_op(a)


@implements(np.linalg.slogdet)
def slogdet(a: Array) -> SlogdetResult:
    return SlogdetResult(*slogdet_op(a))
