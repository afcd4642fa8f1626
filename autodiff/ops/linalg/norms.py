"""Norms of vectors and matrices. At the origin each has a kink, where its gradient is zero."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from autodiff import kernels
from autodiff.builder.attributes import Attr
from autodiff.core.errors import AttrValueError, ShapeError
from autodiff.core.op import Kink, OpDef
from autodiff.core.tensor import Array
from autodiff.interop.operands import conjugate
from autodiff.interop.protocols import implements
from autodiff.ops.define import AXIS, elementwise, reduction
from autodiff.ops.elementwise.cones import cancelling
from autodiff.ops.families import Axis, align, axes_of, map_all
from autodiff.ops.linalg.decompositions import svdvals
from autodiff.ops.reductions.basic import keep


def _norm(x: Array, axis: Axis, keepdims: bool, p: float) -> Array:
    """sum(abs(x) ** p) ** (1 / p) along some axes, for a finite p other than 0."""
    if p == 2:
        squares = np.real(x * np.conjugate(x)) if x.dtype.kind == "c" else x * x
        return np.sqrt(squares.sum(axis=axis, keepdims=keepdims))
    if p == 0 or not np.isfinite(p):
        raise ValueError(f"Norm needs a finite p other than 0. For ord={p}, use np.linalg.norm.")
    return (np.abs(x) ** p).sum(axis=axis, keepdims=keepdims) ** (1 / p)


def _length_or_nan(length: Array) -> Array:
    return np.where((length == 0) | (length == np.inf), np.nan, length)


def _normalize_batch(
    op: OpDef, mapped: Sequence[bool], x: Array, length: Array, axis: Axis, p: float
) -> Array:
    x, length = align(map_all([x, length], mapped), [True, True])
    return op(x, length, axis=tuple(i + 1 for i in axes_of(axis, x.ndim - 1)), p=p)


# It is a division, except at the tip of the cone and where the length is out of range.
normalize = elementwise(
    "InternalNormSlope",
    kernels.normalize,
    lambda g, y, x, length, axis, p: g / _length_or_nan(length),
    lambda g, y, x, length, axis, p: -g * y / _length_or_nan(length),
    attrs={"axis": AXIS, "p": Attr("float", 2.0)},
    batch=_normalize_batch,
    label="normalize",
    notation=lambda x, length, axis, p: x / length,
)


def _slopes(y: Array, x: Array, axis: Axis, p: float) -> Array:
    direction = conjugate(normalize(x, keep(y, x.shape, axis), axis=axis, p=p))
    if p == 2:
        return direction
    size = np.abs(direction) if p > 1 else np.where(direction == 0, 1, np.abs(direction))
    return np.sign(direction) * size ** (p - 1)


def _norm_rule(g: Array, y: Array, x: Array, axis: Axis, keepdims: bool, p: float) -> Array:
    def rule() -> Array:
        return keep(g, x.shape, axis) * _slopes(y, x, axis, p)

    if p != 2:
        return rule()
    return cancelling(g, y, -1, rule, lambda rest: keep(rest, x.shape, axis) * conjugate(x))


def _norm_tangent(
    op: OpDef, tangents: Sequence[Array], y: Array, x: Array, axis: Axis, keepdims: bool, p: float
) -> Array:
    def along(slopes: Array, dx: Array) -> Array:
        return np.real(np.sum(slopes * dx, axis, keepdims=keepdims))

    def rule() -> Array:
        return along(_slopes(y, x, axis, p), tangents[0])

    if p != 2:
        return rule()
    return cancelling(tangents[0], y, -1, rule, lambda dx: along(conjugate(x), dx))


def _at_kink(y: Array, x: Array, axis: Axis, keepdims: bool, p: float) -> Array:
    return (np.all if p > 1 else np.any)(x == 0, axis=axis, keepdims=keepdims)


norm_op = reduction(
    "Norm",
    _norm,
    _norm_rule,
    attrs={"axis": AXIS, "keepdims": Attr("bool", False), "p": Attr("float", 2.0)},
    tangent=_norm_tangent,
    kink=Kink(_at_kink, "at 0 the derivative is taken to be 0"),
)


@implements(np.linalg.norm)
def norm(x: Array, ord: Any = None, axis: Axis = None, keepdims: bool = False) -> Array:
    rank = x.ndim if axis is None else np.size(axis)
    if rank == 1 or (ord is None and axis is None):
        return vector_norm(x, axis=axis, keepdims=keepdims, ord=ord)
    if rank != 2:
        raise ShapeError(
            f"norm works along one axis or two, not {rank}. For more, use np.linalg.vector_norm."
        )
    rows, columns = normalize_axis_tuple((0, 1) if axis is None else axis, x.ndim)
    x = _floats(x)
    if ord in (None, "fro", "f"):
        return norm_op(x, axis=(rows, columns), keepdims=keepdims)
    matrices = np.moveaxis(x, (rows, columns), (-2, -1))
    if ord in (2, -2, "nuc"):
        lengths = svdvals(matrices)
    elif ord in (1, -1):
        lengths = np.abs(matrices).sum(axis=-2)
    elif ord in (np.inf, -np.inf):
        lengths = np.abs(matrices).sum(axis=-1)
    else:
        raise AttrValueError(
            f'The order of a matrix norm is "fro", "nuc", 1, -1, 2, -2, inf or -inf, not {ord!r}.'
        )
    result = lengths.sum(axis=-1) if ord == "nuc" else _extreme(lengths, ord, -1, False)
    if keepdims:
        return result.reshape([1 if i in (rows, columns) else n for i, n in enumerate(x.shape)])
    return result


@implements(np.linalg.vector_norm)
def vector_norm(x: Array, /, *, axis: Axis = None, keepdims: bool = False, ord: Any = 2) -> Array:
    if isinstance(ord, str):
        raise AttrValueError(f"The order of a vector norm is a number, not {ord!r}.")
    x = _floats(x)
    if ord in (np.inf, -np.inf):
        return _extreme(np.abs(x), ord, axis, keepdims)
    if ord == 0:
        return (x != 0).astype(np.finfo(x.dtype).dtype).sum(axis=axis, keepdims=keepdims)
    if ord == 1:
        return np.abs(x).sum(axis=axis, keepdims=keepdims)
    return norm_op(x, axis=axis, keepdims=keepdims, p=2.0 if ord is None else ord)


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Array, /, *, keepdims: bool = False, ord: Any = "fro") -> Array:
    return norm(x, ord, (-2, -1), keepdims)


def _extreme(lengths: Array, ord: float, axis: Axis, keepdims: bool) -> Array:
    """The longest for a positive order, which is 0 if there are none; else the shortest."""
    if ord < 0:
        return lengths.min(axis=axis, keepdims=keepdims)
    return (lengths.max if lengths.size else lengths.sum)(axis=axis, keepdims=keepdims)


def _floats(x: Array) -> Array:
    return x if x.dtype.kind in "fc" else x.astype(float)
