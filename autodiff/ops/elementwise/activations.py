"""The activation functions that NumPy has no name for."""

import math

import numpy as np

from autodiff import kernels
from autodiff.builder.attributes import Attr
from autodiff.core.op import Kink, OpDef
from autodiff.core.tensor import Array
from autodiff.ops.define import elementwise
from autodiff.ops.elementwise.cones import CORNER


def _relu(x: Array) -> Array:
    """max(x, 0)."""
    return np.maximum(x, 0)


def _leaky_relu(x: Array, slope: float) -> Array:
    """x where it is positive, and slope * x elsewhere."""
    return np.where(x > 0, x, slope * x)


def _softplus(x: Array) -> Array:
    """log(1 + exp(x)), without overflow."""
    return np.maximum(kernels.real_only(x, "softplus"), 0) + np.log1p(np.exp(-np.abs(1.0 * x)))


def _gelu_gate(x: Array) -> Array:
    return np.tanh(math.sqrt(2 / math.pi) * x * (1 + 0.044715 * x * x))


def _gelu_tanh(x: Array) -> Array:
    """GELU as GPT-2 computes it: x (1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3))) / 2."""
    return 0.5 * x * (1 + _gelu_gate(x))


def _gelu_tanh_rule(g: Array, y: Array, x: Array) -> Array:
    t = _gelu_gate(x)
    bell = math.sqrt(2 / math.pi) * (1 - t * t) * x  # It reaches 0 before x * x can overflow.
    return g * (0.5 * (1 + t + bell + 3 * 0.044715 * bell * x * x))


relu = elementwise(
    "Relu",
    _relu,
    lambda g, y, x: g * (y > 0),
    reads="y",
    kink=CORNER,
)
leaky_relu = elementwise(
    "LeakyRelu",
    _leaky_relu,
    lambda g, y, x, slope: np.where(x > 0, g, slope * g),
    reads="x",
    attrs={"slope": Attr("float", 0.01)},
    kink=Kink(lambda y, x, slope: x == 0, "at 0 the derivative is taken to be that on the left"),
    label="leaky_relu",
)
sigmoid: OpDef = elementwise(
    "Sigmoid", kernels.sigmoid, lambda g, y, x: g * (y * (1 - y)), reads="y", saturates=True
)
softplus = elementwise(
    "Softplus", _softplus, lambda g, y, x: g * sigmoid(x), reads="x", saturates=True
)
normal_cdf = elementwise(
    "NormalCdf",
    kernels.normal_cdf,
    lambda g, y, x: g * (np.exp(-0.5 * x * x) / math.sqrt(2 * math.pi)),
    reads="x",
    label="normal_cdf",
    saturates=True,
)
gelu_tanh = elementwise(
    "GeluTanh", _gelu_tanh, _gelu_tanh_rule, reads="x", label="gelu", saturates=True
)
