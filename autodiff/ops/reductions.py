"""Ops that combine the elements along some axes."""

import math

import numpy as np

from autodiff.core.interop import implements
from autodiff.core.op import Kink
from autodiff.core.tensor import Array, Tensor
from autodiff.ops.define import reduction
from autodiff.ops.families import Axis, axes_of, linear_tangent


def keep(reduced: Array, shape: tuple[int, ...], axis: Axis) -> Array:
    """Put back the reduced axes with size 1, so that the result broadcasts against `shape`."""
    if axis is None or axis == 0 or reduced.ndim == len(shape):
        return reduced
    axes = axes_of(axis, len(shape))
    return reduced.reshape([1 if i in axes else size for i, size in enumerate(shape)])


def spread(g: Array, shape: tuple[int, ...], axis: Axis) -> Array:
    """Hand each result's gradient to every element that went into it."""
    g = keep(g, shape, axis)
    # Filling a small array is several times quicker than making a view of it.
    if not isinstance(g, Tensor) and math.prod(shape) < 4096:
        filled = np.empty(shape, g.dtype)
        filled[...] = g
        return filled
    return np.broadcast_to(g, shape)


def count(shape: tuple[int, ...], axis: Axis) -> int:
    """How many elements go into each result."""
    return math.prod(shape if axis is None else [shape[i] for i in axes_of(axis, len(shape))])


def _sum(x: Array, axis: Axis, keepdims: bool) -> Array:
    return x.sum(axis=axis, keepdims=keepdims)


def _mean(x: Array, axis: Axis, keepdims: bool) -> Array:
    return x.mean(axis=axis, keepdims=keepdims)


def _max(x: Array, axis: Axis, keepdims: bool) -> Array:
    return x.max(axis=axis, keepdims=keepdims)


def _to_the_winners(g: Array, y: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    winners = (x == keep(y, x.shape, axis)).astype(y.dtype)
    return winners * (keep(g, x.shape, axis) / winners.sum(axis=axis, keepdims=True))


_TIE = Kink(
    lambda y, x, axis, keepdims: np.sum(x == keep(y, x.shape, axis), axis, keepdims=keepdims) > 1,
    "elements that tie share the gradient equally",
)

sum_op = reduction(
    "Sum", _sum, lambda g, y, x, axis, keepdims: spread(g, x.shape, axis), tangent=linear_tangent
)
mean_op = reduction(
    "Mean",
    _mean,
    lambda g, y, x, axis, keepdims: spread(g / (count(x.shape, axis) or 1), x.shape, axis),
    tangent=linear_tangent,
)
max_op = reduction("Max", _max, _to_the_winners, kink=_TIE)


@implements(np.sum)
def sum(a: Array, axis: Axis = None, *, keepdims: bool = False) -> Array:
    return sum_op(a, axis=axis, keepdims=keepdims)


@implements(np.mean)
def mean(a: Array, axis: Axis = None, *, keepdims: bool = False) -> Array:
    return mean_op(a, axis=axis, keepdims=keepdims)


@implements(np.max, np.amax)
def max(a: Array, axis: Axis = None, *, keepdims: bool = False) -> Array:
    return max_op(a, axis=axis, keepdims=keepdims)
