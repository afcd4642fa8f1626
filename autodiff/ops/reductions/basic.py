"""Ops that combine the elements along some axes."""

import math
from typing import Any

import numpy as np

from autodiff.core.op import Kink, OpDef
from autodiff.core.tensor import Array, Tensor
from autodiff.interop.protocols import implements
from autodiff.ops.arguments import Shape, as_array, as_dtype, refuse, widened
from autodiff.ops.define import reduction
from autodiff.ops.families import Axis, axes_of, linear_tangent
from autodiff.ops.reductions.cumulative import previous, reverse


def keep(reduced: Array, shape: Shape, axis: Axis) -> Array:
    """Put back the reduced axes with size 1, so that the result broadcasts against `shape`."""
    if axis is None or axis == 0 or reduced.ndim == len(shape):
        return reduced
    axes = axes_of(axis, len(shape))
    return reduced.reshape([1 if i in axes else size for i, size in enumerate(shape)])


def spread(g: Array, shape: Shape, axis: Axis) -> Array:
    """Hand each result's gradient to every element that went into it."""
    g = keep(g, shape, axis)
    # Filling a small array is several times quicker than making a view of it.
    if not isinstance(g, Tensor) and math.prod(shape) < 16_384:
        filled = np.empty(shape, g.dtype)
        filled[...] = g
        return filled
    return np.broadcast_to(g, shape)


def count(shape: Shape, axis: Axis) -> int:
    """How many elements go into each result."""
    return math.prod(shape if axis is None else [shape[i] for i in axes_of(axis, len(shape))])


def _sum(x: Array, axis: Axis, keepdims: bool) -> Array:
    return x.sum(axis=axis, keepdims=keepdims)


def _mean(x: Array, axis: Axis, keepdims: bool) -> Array:
    if x.ndim and x.size and x.dtype.char in "fd":  # As `x.mean`, without its slow start.
        return x.sum(axis=axis, keepdims=keepdims) / count(x.shape, axis)
    return x.mean(axis=axis, keepdims=keepdims)


def _prod(x: Array, axis: Axis, keepdims: bool) -> Array:
    return x.prod(axis=axis, keepdims=keepdims)


def _max(x: Array, axis: Axis, keepdims: bool) -> Array:
    return x.max(axis=axis, keepdims=keepdims)


def _min(x: Array, axis: Axis, keepdims: bool) -> Array:
    return x.min(axis=axis, keepdims=keepdims)


def _any(x: Array, axis: Axis, keepdims: bool) -> Array:
    return x.any(axis=axis, keepdims=keepdims)


def _all(x: Array, axis: Axis, keepdims: bool) -> Array:
    return x.all(axis=axis, keepdims=keepdims)


def _mean_rule(g: Array, y: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    return spread(widened(g) / (count(x.shape, axis) or 1), x.shape, axis)


def _prod_rule(g: Array, y: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    """y / x would fail at a zero, so multiply what comes before each element by what follows."""
    g = keep(g, x.shape, axis)
    axes = axes_of(axis, x.ndim)
    for i in axes:
        before = previous(x.cumprod(i), 1, i)
        after = reverse(previous(reverse(x, i).cumprod(i), 1, i), i)
        g = g * (before * after)
        if i != axes[-1]:
            x = x.prod(axis=i, keepdims=True)
    return g


def _extreme_rule(g: Array, y: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    winners = widened((x == keep(y, x.shape, axis)).astype(y.dtype))
    return winners * (keep(g, x.shape, axis) / winners.sum(axis=axis, keepdims=True))


_TIE = Kink(
    lambda y, x, axis, keepdims: np.sum(x == keep(y, x.shape, axis), axis, keepdims=keepdims) > 1,
    "elements that tie share the gradient equally",
)

sum_op = reduction(
    "Sum",
    _sum,
    lambda g, y, x, axis, keepdims: spread(g, x.shape, axis),
    reads="",
    tangent=linear_tangent,
)
mean_op = reduction("Mean", _mean, _mean_rule, reads="", tangent=linear_tangent)
prod_op = reduction("Prod", _prod, _prod_rule, reads="x")
max_op = reduction("Max", _max, _extreme_rule, kink=_TIE)
min_op = reduction("Min", _min, _extreme_rule, kink=_TIE)
any_op = reduction("Any", _any, differentiable=False)
all_op = reduction("All", _all, differentiable=False)


@implements(np.sum)
def sum(
    a: Array,
    axis: Axis = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Array = None,
    where: Array = True,
) -> Array:
    if dtype is None and out is None and initial is None and where is True:
        return sum_op(a, axis=axis, keepdims=bool(keepdims))
    y = _reduce(sum_op, as_dtype(a, dtype), axis, out, keepdims, where, neutral=0)
    return as_dtype(y if initial is None else y + as_dtype(initial, y.dtype), dtype)


@implements(np.prod)
def prod(
    a: Array,
    axis: Axis = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Array = None,
    where: Array = True,
) -> Array:
    y = _reduce(prod_op, as_dtype(a, dtype), axis, out, keepdims, where, neutral=1)
    return as_dtype(y if initial is None else y * as_dtype(initial, y.dtype), dtype)


@implements(np.mean)
def mean(
    a: Array,
    axis: Axis = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Array = True,
) -> Array:
    if dtype is None and out is None and where is True:
        return mean_op(a, axis=axis, keepdims=bool(keepdims))
    a = as_dtype(a, dtype)
    # Like NumPy, add in a dtype that will not overflow.
    wide = np.promote_types(a.dtype, np.float32) if a.dtype.kind in "fc" else float
    total = sum(a, axis, wide, out, keepdims, where=where)
    y = total / count_where(a, axis, keepdims, where)
    return as_dtype(y, np.result_type(a, 1.0) if dtype is None else dtype)


def count_where(a: Array, axis: Axis, keepdims: bool, where: Array) -> Array:
    """How many of the elements that `where` selects go into each result."""
    if where is True:
        return count(a.shape, axis)
    return np.sum(np.broadcast_to(as_array(where), a.shape), axis, keepdims=keepdims)


@implements(np.max, np.amax)
def max(
    a: Array,
    axis: Axis = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Array = None,
    where: Array = True,
) -> Array:
    return _extreme(max_op, np.maximum, a, axis, out, keepdims, initial, where)


@implements(np.min, np.amin)
def min(
    a: Array,
    axis: Axis = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Array = None,
    where: Array = True,
) -> Array:
    return _extreme(min_op, np.minimum, a, axis, out, keepdims, initial, where)


@implements(np.any)
def any(
    a: Array, axis: Axis = None, out: Any = None, keepdims: bool = False, *, where: Array = True
) -> Array:
    return _reduce(any_op, a, axis, out, keepdims, where, neutral=False)


@implements(np.all)
def all(
    a: Array, axis: Axis = None, out: Any = None, keepdims: bool = False, *, where: Array = True
) -> Array:
    return _reduce(all_op, a, axis, out, keepdims, where, neutral=True)


@implements(np.count_nonzero)
def count_nonzero(a: Array, axis: Axis = None, *, keepdims: bool = False) -> Array:
    return sum(a != 0, axis, keepdims=keepdims)


def _reduce(
    op: OpDef, a: Array, axis: Axis, out: Any, keepdims: bool, where: Array, neutral: Array
) -> Array:
    """The elements that `where` leaves out are replaced by one that changes nothing."""
    refuse(out=out)
    if where is not True:
        a = as_array(a)
        a = np.where(np.broadcast_to(as_array(where), a.shape), a, as_dtype(neutral, a.dtype))
    return op(a, axis=axis, keepdims=bool(keepdims))


def _extreme(
    op: OpDef,
    of_two: np.ufunc,
    a: Array,
    axis: Axis,
    out: Any,
    keepdims: bool,
    initial: Array,
    where: Array,
) -> Array:
    if initial is None:
        if where is not True:
            raise ValueError(f"np.{op.label} with where= needs initial= too.")
        return _reduce(op, a, axis, out, keepdims, True, None)
    initial = as_dtype(initial, a.dtype)
    if count(a.shape, axis) == 0:
        return sum(a, axis, a.dtype, out, keepdims, initial)
    return of_two(_reduce(op, a, axis, out, keepdims, where, initial), initial)
