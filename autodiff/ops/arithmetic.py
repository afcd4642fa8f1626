"""Sums, products and powers."""

import numpy as np

from autodiff.core.tensor import Array
from autodiff.ops.define import elementwise

add = elementwise("Add", np.add, lambda g, y, a, b: g, lambda g, y, a, b: g)
sub = elementwise("Sub", np.subtract, lambda g, y, a, b: g, lambda g, y, a, b: -g)
mul = elementwise("Mul", np.multiply, lambda g, y, a, b: g * b, lambda g, y, a, b: g * a)
div = elementwise("Div", np.divide, lambda g, y, a, b: g / b, lambda g, y, a, b: -g * y / b)
neg = elementwise("Neg", np.negative, lambda g, y, x: -g)
square = elementwise("Square", np.square, lambda g, y, x: g * (2 * x))
sqrt = elementwise("Sqrt", np.sqrt, lambda g, y, x: g / (2 * y))


def _power_by_base(g: Array, y: Array, a: Array, b: Array) -> Array:
    if type(b) in (int, float):
        if b in (0, 1):
            return g if b == 1 else None
        return g * (b * a) if b == 2 else g * (b * a ** (b - 1))
    # a ** 0 is constant even at 0, where a ** -1 would be infinite.
    return g * (b * a ** np.where((a == 0) & (b == 0), 1, b - 1.0))


def _power_by_exponent(g: Array, y: Array, a: Array, b: Array) -> Array:
    # 0 ** b is constant for b > 0, where log(0) would be infinite.
    if type(a) in (int, float):
        return g * (y * np.log(a or 1))
    return g * (y * np.log(np.where(a == 0, 1, a)))


power = elementwise("Pow", np.power, _power_by_base, _power_by_exponent)
