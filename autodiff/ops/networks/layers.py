"""The layers behind `ad.nn`: a bias per channel, and normalisation."""

from collections.abc import Sequence

import numpy as np

from autodiff import kernels
from autodiff.builder.attributes import Attr
from autodiff.core.op import OpDef
from autodiff.core.tensor import Array
from autodiff.ops.define import declare, linear
from autodiff.ops.families import Axis, elementwise_tangent, map_all, reduction_batch


def _bias_shape(x_shape: tuple[int, ...], bias_shape: tuple[int, ...], data_format: str) -> Array:
    """The shape in which the bias lines up with the channels of x."""
    axis = 1 if data_format == "NCHW" else len(x_shape) - 1
    if not 0 <= axis < len(x_shape) or bias_shape != (x_shape[axis],):
        raise ValueError(
            f"a bias of shape {bias_shape} does not match axis {axis} of the shape {x_shape}"
        )
    return tuple(size if i == axis else 1 for i, size in enumerate(x_shape))


def _bias_add(x: Array, bias: Array, data_format: str) -> Array:
    """Add one bias per channel. The channels are the last axis (NHWC) or the second (NCHW)."""
    return x + np.reshape(bias, _bias_shape(np.shape(x), np.shape(bias), data_format))


def _sum_per_channel(g: Array, y: Array, x: Array, bias: Array, data_format: str) -> Array:
    channels = 1 if data_format == "NCHW" else x.ndim - 1
    return g.sum(axis=tuple(axis for axis in range(g.ndim) if axis != channels))


def _bias_add_batch(
    op: OpDef, mapped: Sequence[bool], x: Array, bias: Array, data_format: str
) -> Array:
    x, bias = map_all([x, bias], mapped)
    return x + bias.reshape(len(x), *_bias_shape(x.shape[1:], bias.shape[1:], data_format))


bias_add = linear(
    "BiasAdd",
    _bias_add,
    lambda g, y, x, bias, data_format: g,
    _sum_per_channel,
    reads="",
    attrs={"data_format": Attr("string", "NHWC", allowed=("NHWC", "NCHW"))},
    batch=_bias_add_batch,
    label="bias_add",
)


def _mean(x: Array, axis: Axis) -> Array:
    return x.mean(axis=axis, keepdims=True)


def _standardize_rule(g: Array, y: Array, x: Array, axis: Axis, eps: float) -> Array:
    deviation = kernels.deviation(x - _mean(x, axis), axis, eps)
    return (g - _mean(g, axis) - y * _mean(g * y, axis)) / deviation


standardize = declare(
    "Standardize",
    kernels.standardize,
    _standardize_rule,
    attrs={"axis": Attr("int|int_list", -1), "eps": Attr("float", 1e-5)},
    tangent=elementwise_tangent,  # The Jacobian is symmetric, so one rule serves both modes.
    batch=reduction_batch,
)
