"""Exponentials, logarithms, and trigonometric and hyperbolic functions."""

import math

import numpy as np

from autodiff import kernels
from autodiff.core.op import Kink, OpDef, Singularity
from autodiff.core.tensor import Array
from autodiff.interop.protocols import UFUNCS, implements
from autodiff.ops.define import elementwise
from autodiff.ops.elementwise.arithmetic import AT_ZERO

LOG_2, LOG_10 = math.log(2), math.log(10)
_AT_THE_ENDS = Singularity((-1, 1), domain=(-1, 1))

exp = elementwise("Exp", np.exp, lambda g, y, x: g * y, reads="y", saturates=True)
exp2 = elementwise("Exp2", np.exp2, lambda g, y, x: g * (y * LOG_2), reads="y", saturates=True)
expm1 = elementwise("Expm1", np.expm1, lambda g, y, x: g * np.exp(x), reads="x", saturates=True)
log = elementwise("Log", np.log, lambda g, y, x: g / x, reads="x", singularity=AT_ZERO)
log2 = elementwise("Log2", np.log2, lambda g, y, x: g / (x * LOG_2), reads="x", singularity=AT_ZERO)
log10 = elementwise(
    "Log10", np.log10, lambda g, y, x: g / (x * LOG_10), reads="x", singularity=AT_ZERO
)
log1p = elementwise(
    "Log1p",
    np.log1p,
    lambda g, y, x: g / (1 + x),
    reads="x",
    singularity=Singularity((-1,), domain=(-1, np.inf)),
)

sin = elementwise("Sin", np.sin, lambda g, y, x: g * np.cos(x), reads="x")
cos = elementwise("Cos", np.cos, lambda g, y, x: g * -np.sin(x), reads="x")
tan = elementwise("Tan", np.tan, lambda g, y, x: g * (1 + y * y), reads="y")
arcsin = elementwise(
    "Arcsin", np.arcsin, lambda g, y, x: g / np.sqrt(1 - x * x), reads="x", singularity=_AT_THE_ENDS
)
arccos = elementwise(
    "Arccos",
    np.arccos,
    lambda g, y, x: -g / np.sqrt(1 - x * x),
    reads="x",
    singularity=_AT_THE_ENDS,
)
arctan = elementwise("Arctan", np.arctan, lambda g, y, x: g / (1 + x * x), reads="x")

sinh = elementwise("Sinh", np.sinh, lambda g, y, x: g * np.cosh(x), reads="x")
cosh = elementwise("Cosh", np.cosh, lambda g, y, x: g * np.sinh(x), reads="x")
tanh = elementwise("Tanh", np.tanh, lambda g, y, x: g * (1 - y * y), reads="y", saturates=True)
arctanh = elementwise(
    "Arctanh", np.arctanh, lambda g, y, x: g / (1 - x * x), reads="x", singularity=_AT_THE_ENDS
)
# These two avoid x * x, which overflows long before their slopes vanish.
arcsinh = elementwise(
    "Arcsinh",
    np.arcsinh,
    lambda g, y, x: g / (np.sqrt(1 + x * x) if x.dtype.kind == "c" else np.hypot(x, 1)),
    reads="x",
)
arccosh = elementwise(
    "Arccosh",
    np.arccosh,
    lambda g, y, x: g / (np.sqrt(x - 1) * np.sqrt(x + 1)),
    reads="x",
    singularity=Singularity((1,), domain=(1, np.inf)),
)

UFUNCS[np.radians] = elementwise("Deg2Rad", np.deg2rad, lambda g, y, x: np.deg2rad(g), reads="")
UFUNCS[np.degrees] = elementwise("Rad2Deg", np.rad2deg, lambda g, y, x: np.rad2deg(g), reads="")


def _over_squared_radius(x: Array, a: Array, b: Array) -> Array:
    radius = np.hypot(a, b)
    return x / radius / radius


arctan2 = elementwise(
    "Arctan2",
    np.arctan2,
    lambda g, y, a, b: g * _over_squared_radius(b, a, b),
    lambda g, y, a, b: -g * _over_squared_radius(a, a, b),
    reads="a b",
    kink=Kink(
        lambda y, a, b: (a == 0) & (b <= 0),
        "the jump from π to −π is ignored; at the origin the gradient is NaN",
    ),
)


share: OpDef = elementwise(
    "Share",
    kernels.share,
    lambda g, y, a, b: g * (y * share(b, a)),
    lambda g, y, a, b: -g * (y * share(b, a)),
)
logaddexp = elementwise(
    "LogAddExp",
    np.logaddexp,
    lambda g, y, a, b: g * share(a, b),
    lambda g, y, a, b: g * share(b, a),
    reads="a b",
    saturates=True,
)
logaddexp2 = elementwise(
    "LogAddExp2",
    np.logaddexp2,
    lambda g, y, a, b: g * share(a * LOG_2, b * LOG_2),
    lambda g, y, a, b: g * share(b * LOG_2, a * LOG_2),
    reads="a b",
    saturates=True,
)

_SINC_SERIES = [(-1) ** k / math.factorial(2 * k + 1) for k in reversed(range(8))]


@implements(np.sinc)
def sinc(x: Array) -> Array:
    # Near 0 the derivatives of sin(t) / t cancel badly, and those of its series do not.
    angle = np.pi * x
    is_small = np.abs(angle) < 0.25
    squared, large = np.where(is_small, angle, 0) ** 2, np.where(is_small, 1, angle)
    series = _SINC_SERIES[0]
    for coefficient in _SINC_SERIES[1:]:
        series = series * squared + coefficient
    return np.where(is_small, series, np.sin(large) / large)
