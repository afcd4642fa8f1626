"""Solving a constant sparse system for a tensor."""

import scipy.sparse.linalg

from autodiff.core.op import OpDef
from autodiff.core.tensor import Array
from autodiff.interop.protocols import Unsupported
from autodiff.ops.arguments import as_array
from autodiff.ops.define import linear
from autodiff.scipy import kernels
from autodiff.scipy.mirroring import mirror, replaces
from autodiff.scipy.sparse import columns_batch, elements

__getattr__, __dir__ = mirror(__name__)


_solve: OpDef = linear(
    "SciPySparseSolve",
    kernels.sparse_solve,
    lambda g, y, b, values, rows, columns: _solve(g, values, columns, rows),
    batch=columns_batch,
    label="spsolve",
)


@replaces(scipy.sparse.linalg.spsolve)
def spsolve(A: Array, b: Array) -> Array:
    if not scipy.sparse.issparse(A) or A.shape[0] != A.shape[1]:
        raise Unsupported("a matrix that is not sparse and square")
    b = as_array(b)
    return _solve(b[:, 0] if b.shape[1:] == (1,) else b, *elements(A, b))
