"""Solving a sparse system, differentiated with respect to its entries and its right-hand side."""

from collections.abc import Sequence
from functools import wraps
from typing import Any

import numpy as np
import scipy.sparse.linalg

from autodiff.core.errors import ShapeError
from autodiff.core.op import OpDef
from autodiff.core.rules import Joint
from autodiff.core.tensor import Array
from autodiff.interop.operands import holds_tensor
from autodiff.ops.arguments import as_array
from autodiff.ops.arrays.indexing import pick
from autodiff.ops.define import declare
from autodiff.scipy import kernels
from autodiff.scipy.mirroring import mirror, named
from autodiff.scipy.sparse import columns_batch, elements
from autodiff.scipy.sparse.triplets import Triplets, issparse, refuse

__getattr__, __dir__ = mirror(__name__)


def _solve_rule(
    needed: Sequence[bool], g: Array, y: Array, b: Array, values: Array, rows: Array, columns: Array
) -> list[Array]:
    g_b = _solve(g, values, columns, rows)
    if not needed[1]:
        return [g_b, None, None, None]
    # A dense matrix would get -g_b @ y.T. Only the stored entries of that are needed.
    products = -pick(g_b, rows) * pick(y, columns)
    return [g_b, products if y.ndim == 1 else products.sum(axis=1), None, None]


_solve: OpDef = declare(
    "SciPySparseSolve",
    kernels.sparse_solve,
    Joint(_solve_rule),
    batch=columns_batch,
    label="spsolve",
)


@wraps(scipy.sparse.linalg.spsolve)
def spsolve(A: Array, b: Array, permc_spec: Any = None, use_umfpack: bool = True) -> Array:
    """The last two options change how SciPy finds the solution, but not the solution."""
    if not (holds_tensor((A, b)) or isinstance(A, Triplets) or isinstance(b, Triplets)):
        return scipy.sparse.linalg.spsolve(A, b, permc_spec, use_umfpack)
    if issparse(b):
        refuse("a sparse right-hand side")
    b = as_array(b)
    b = b[:, 0] if b.shape[1:] == (1,) else b
    if not issparse(A):
        return np.linalg.solve(A, b)
    if A.shape[0] != A.shape[-1]:
        raise ShapeError(f"spsolve needs a square matrix, not one of shape {A.shape}.")
    return _solve(b, *elements(A, b))


named(spsolve, "spsolve", __name__)
