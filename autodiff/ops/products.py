"""Matrix products."""

from collections.abc import Sequence

import numpy as np

from autodiff.core.attributes import Attr
from autodiff.core.interop import UFUNCS
from autodiff.core.op import OpDef
from autodiff.core.tensor import Array
from autodiff.ops.define import bilinear
from autodiff.ops.families import align


def _matmul(a: Array, b: Array, transpose_a: bool, transpose_b: bool) -> Array:
    return (a.mT if transpose_a else a) @ (b.mT if transpose_b else b)


def _matmul_by_a(
    g: Array, y: Array, a: Array, b: Array, transpose_a: bool, transpose_b: bool
) -> Array:
    if b.ndim == 1:
        if a.ndim == 1:
            return g * b
        return g[..., None, :] * b[:, None] if transpose_a else g[..., None] * b
    if a.ndim == 1:
        b = b.mT if transpose_b else b
        return b @ g if b.ndim == 2 else (b @ g[..., None])[..., 0]
    if transpose_a:
        return matmul(b, g, transpose_a=transpose_b, transpose_b=True)
    return g @ b if transpose_b else matmul(g, b, transpose_b=True)


def _matmul_by_b(
    g: Array, y: Array, a: Array, b: Array, transpose_a: bool, transpose_b: bool
) -> Array:
    if a.ndim == 1:
        if b.ndim == 1:
            return g * a
        return g[..., None] * a if transpose_b else a[:, None] * g[..., None, :]
    if b.ndim == 1:
        a = a.mT if transpose_a else a
        return g @ a if a.ndim == 2 else (g[..., None, :] @ a)[..., 0, :]
    if b.ndim == 2 and a.ndim > 2 and a.size and g.size and not transpose_a:
        # One weight matrix for a whole stack: a single product sums over the stack as well.
        a, g = a.reshape(-1, a.shape[-1]), g.reshape(-1, g.shape[-1])
    if transpose_b:
        return matmul(g, a, transpose_a=True, transpose_b=transpose_a)
    return a @ g if transpose_a else matmul(a, g, transpose_a=True)


def _matmul_batch(op: OpDef, mapped: Sequence[bool], a: Array, b: Array, **attrs: bool) -> Array:
    a_rank, b_rank = np.ndim(a) - mapped[0], np.ndim(b) - mapped[1]
    if min(a_rank, b_rank) < 1:
        return NotImplemented
    # A stack of vectors is already a matrix.
    if a_rank == 1 and b_rank <= 2 and not mapped[1]:
        return op(a, b, **attrs)
    if b_rank == 1 and a_rank <= 2 and not mapped[0]:
        return op(b, a, transpose_b=a_rank == 2 and not attrs["transpose_a"])
    a = a[..., None, :] if a_rank == 1 else a
    b = b[..., None] if b_rank == 1 else b
    y = op(*align([a, b], mapped), **attrs)
    if a_rank == 1:
        y = y[..., 0, :]
    return y[..., 0] if b_rank == 1 else y


matmul = UFUNCS[np.matmul] = bilinear(
    "MatMul",
    _matmul,
    _matmul_by_a,
    _matmul_by_b,
    attrs={"transpose_a": Attr("bool", False), "transpose_b": Attr("bool", False)},
    broadcasts=True,
    batch=_matmul_batch,
    symbol="@",
)
