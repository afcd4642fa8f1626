"""The ops behind `ad.nn` that NumPy has no name for."""

import numpy as np

from autodiff.core.attributes import Attr
from autodiff.core.op import Kink
from autodiff.core.tensor import Array
from autodiff.ops.define import elementwise, linear


def _relu(x: Array) -> Array:
    return np.maximum(x, 0)


relu = elementwise(
    "Relu",
    _relu,
    lambda g, y, x: g * (y > 0),
    kink=Kink(lambda y, x: x == 0, "at 0 the slope is taken to be 0"),
)


def _channel_axis(ndim: int, data_format: str) -> int:
    return 1 if data_format == "NCHW" else ndim - 1


def _bias_add(x: Array, bias: Array, data_format: str) -> Array:
    """Add one bias per channel. The channels are the last axis (NHWC) or the second (NCHW)."""
    axis = _channel_axis(np.ndim(x), data_format)
    if np.ndim(x) < 2 or np.shape(bias) != (x.shape[axis],):
        raise ValueError(f"x needs two axes or more, and bias the size of its axis {axis}")
    return x + bias.reshape((-1,) + (1,) * (x.ndim - 1 - axis))


def _sum_per_channel(g: Array, y: Array, x: Array, bias: Array, data_format: str) -> Array:
    channels = _channel_axis(x.ndim, data_format)
    return g.sum(axis=tuple(axis for axis in range(g.ndim) if axis != channels))


bias_add = linear(
    "BiasAdd",
    _bias_add,
    lambda g, y, x, bias, data_format: g,
    _sum_per_channel,
    attrs={"data_format": Attr("string", "NHWC", allowed=("NHWC", "NCHW"))},
    label="bias_add",
)
