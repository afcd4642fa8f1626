"""Sums, products, powers and remainders."""

import math

import numpy as np

from autodiff.core.op import Kink, Singularity
from autodiff.core.tensor import Array
from autodiff.interop.protocols import implements
from autodiff.ops.arguments import as_double, as_dtype
from autodiff.ops.define import elementwise
from autodiff.ops.elementwise.cones import cancelling

AT_ZERO = Singularity((0,), domain=(0, np.inf))

add = elementwise("Add", np.add, lambda g, y, a, b: g, lambda g, y, a, b: g, reads="")
sub = elementwise("Sub", np.subtract, lambda g, y, a, b: g, lambda g, y, a, b: -g, reads="")
mul = elementwise(
    "Mul", np.multiply, lambda g, y, a, b: g * b, lambda g, y, a, b: g * a, reads=("b", "a")
)
div = elementwise(
    "Div",
    np.divide,
    lambda g, y, a, b: g / b,
    lambda g, y, a, b: -g * y / b,
    reads=("b", "y b"),
    singularity=Singularity((0,), position=1),
)
neg = elementwise("Neg", np.negative, lambda g, y, x: -g, reads="")
reciprocal = elementwise(
    "Reciprocal",
    np.reciprocal,
    lambda g, y, x: -g * y * y,
    reads="y",
    singularity=Singularity((0,)),
)
square = elementwise(
    "Square",
    np.square,
    lambda g, y, x: _base_rule(g, y, x, 2),
    reads="x",
    notation=lambda x: x**2,
)
sqrt = elementwise("Sqrt", np.sqrt, lambda g, y, x: g / (2 * y), reads="y", singularity=AT_ZERO)
cbrt = elementwise(
    "Cbrt", np.cbrt, lambda g, y, x: g / (3 * y * y), reads="y", singularity=Singularity((0,))
)
ldexp = elementwise("Ldexp", np.ldexp, lambda g, y, a, b: np.ldexp(g, b), reads=("b", ""))


def _base_rule(g: Array, y: Array, a: Array, b: Array) -> Array:
    if type(b) in (int, float):
        if b in (0, 1):
            return g if b == 1 else None
        if b == 2:
            return cancelling(g, a, 1, lambda: g * (b * a), lambda rest: rest * b)
        if b > 2:
            return cancelling(
                g, a, 1, lambda: g * (b * a ** (b - 1)), lambda rest: rest * (b * a ** (b - 2))
            )
        return g * (b * a ** (b - 1))
    # a ** 0 is constant even at 0, where a ** -1 would be infinite.
    return g * (b * a ** np.where((a == 0) & (b == 0), 1, b - 1.0))


def _exponent_rule(g: Array, y: Array, a: Array, b: Array) -> Array:
    # 0 ** b is constant for b > 0, where log(0) would be infinite.
    if y.dtype.kind == "c":
        a = as_dtype(a, y.dtype)
    elif type(a) in (int, float):
        return g * (y * (math.log(a or 1) if a >= 0 else math.nan))
    return g * (y * np.log(np.where(a == 0, 1.0, a)))


power = elementwise(
    "Pow", np.power, _base_rule, _exponent_rule, reads=("a b", "y a"), singularity=AT_ZERO
)


_JUMP = "the result jumps at a multiple of b; the derivative is that of the piece starting there"

remainder = elementwise(
    "Remainder",
    np.remainder,
    lambda g, y, a, b: g,
    lambda g, y, a, b: -g * (a // b),
    reads=("", "a b"),
    kink=Kink(lambda y, a, b: y == 0, _JUMP),
)
fmod = elementwise(
    "Fmod",
    np.fmod,
    lambda g, y, a, b: g,
    lambda g, y, a, b: -g * np.rint((a - y) / b),
    reads=("", "y a b"),
    kink=Kink(lambda y, a, b: (y == 0) & (a != 0), _JUMP),
)


@implements(np.float_power)
def float_power(x1: Array, x2: Array, /) -> Array:
    return as_double(x1) ** (x2 if type(x2) in (int, float) else as_double(x2))


@implements(np.divmod)
def divmod(x1: Array, x2: Array, /) -> tuple[Array, Array]:
    return np.floor_divide(x1, x2), np.remainder(x1, x2)


@implements(np.modf)
def modf(x: Array, /) -> tuple[Array, Array]:
    x = as_dtype(x, np.result_type(x, np.float16))
    return np.fmod(np.where(np.isinf(x), 0, x), 1), np.trunc(x)
