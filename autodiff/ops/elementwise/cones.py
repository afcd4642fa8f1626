"""Lengths: `abs`, `hypot`, and the root of a sum of squares. The graph of each is a cone.

A length y has the slope x / y. At the tip of the cone, where y is 0, we take that to be 0, and
its own derivative to be NaN. But the square of a length is smooth, and the chain rule only fails
to see that because it multiplies by y and then divides by y:

    d(y ** 2) = 2 y * (x / y) dx = 2 x dx

So where a power directly follows a length, the two rules cancel y instead of computing 0 / 0.
"""

import weakref
from collections.abc import Callable
from functools import partial

import numpy as np

from autodiff.core.op import Kink
from autodiff.core.tensor import Array, Tensor, version_of
from autodiff.interop.operands import conjugate
from autodiff.interop.protocols import implements
from autodiff.ops.arguments import as_dtype
from autodiff.ops.define import elementwise

_factored: dict[int, tuple[int, int, Callable[[], Array], object]] = {}
"""For a gradient that is some y ** exponent * rest: y's serial number, the exponent, the rest."""


def cancelling(
    g: Array, y: Array, exponent: int, rule: Callable[[], Array], rest: Callable[[Array], Array]
) -> Array:
    """`rule()`, which equals `rest(g) * y ** exponent`, unless g holds the opposite power of y."""
    if not isinstance(y, Tensor):  # Then nothing is being recorded, so no derivative will follow.
        return rule()
    known = _factored.get(g.serial) if isinstance(g, Tensor) else None
    if known and known[:2] == (y.serial, -exponent):
        return rest(known[2]())
    result = version_of(rule())
    if isinstance(result, Tensor):
        lifetime = weakref.ref(result, partial(_factored.pop, result.serial))
        _factored[result.serial] = y.serial, exponent, lambda: rest(g), lifetime
    return result


def _nan_at_zero(x: Array, elsewhere: int) -> Array:
    return np.where(x == 0, np.nan, elsewhere).astype(x.dtype)


def _sign(x: Array) -> Array:
    """The slope of abs(x). Unlike Sign, it has no derivative at 0."""
    return np.sign(x)


def _divisor(y: Array) -> Array:
    """A length to divide by. It is infinite in place of 0, so that the quotient is 0 there."""
    return np.where(y == 0, np.inf, y)


abs_slope = elementwise(
    "InternalAbsSlope", _sign, lambda g, y, x: g * _nan_at_zero(x, 0), reads="x", label="sign"
)
divisor = elementwise(
    "InternalDivisor",
    _divisor,
    lambda g, z, y: g * _nan_at_zero(y, 1),
    inputs=["x"],
    notation=lambda x: x,
)


def _towards(g: Array, y: Array, x: Array) -> Array:
    """The rule of a length y, with respect to one of the coordinates x."""
    return cancelling(g, y, -1, lambda: g * (x / divisor(y)), lambda rest: rest * x)


def _abs_rule(g: Array, y: Array, x: Array) -> Array:
    if x.dtype.kind == "c":
        x = conjugate(x)
        return cancelling(g, y, -1, lambda: g / divisor(y) * x, lambda rest: rest * x)
    return cancelling(g, y, -1, lambda: g * abs_slope(x), lambda rest: rest * x)


def _root(x: Array) -> Array:
    """The square root of a sum of squares. At 0 that has a kink, not a pole."""
    return np.sqrt(x)


CORNER = Kink(lambda y, x, *others: x == 0, "at 0 the derivative is taken to be 0")
_TIP = Kink(lambda y, *inputs: y == 0, "where the result is 0, so is the gradient")

absolute = elementwise(
    "Abs",
    np.abs,
    _abs_rule,
    reads="y x",
    label="abs",
    kink=CORNER,
)
hypot = elementwise(
    "Hypot",
    np.hypot,
    lambda g, y, a, b: _towards(g, y, a),
    lambda g, y, a, b: _towards(g, y, b),
    reads=("y a", "y b"),
    kink=_TIP,
)
root = elementwise(
    "Root", _root, lambda g, y, x: _towards(g, y, 0.5), reads="y", label="sqrt", kink=_TIP
)


@implements(np.fabs)
def fabs(x: Array, /) -> Array:
    return absolute(as_dtype(x, np.result_type(x, np.float16)))
