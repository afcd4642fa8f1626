"""Ops that choose between cases, and the conventions at their kinks."""

import numpy as np

from autodiff.core.interop import Unsupported, implements
from autodiff.core.op import Kink
from autodiff.core.tensor import Array
from autodiff.ops.define import elementwise, flat


def _step(a: Array, b: Array) -> Array:
    """1 where a > b, 0 where a < b, and one half at a tie."""
    dtype = np.result_type(a, b, 1.0)
    above, ties = np.greater(a, b).astype(dtype), np.equal(a, b)
    return above + ties.astype(dtype) / 2 if ties.any() else above


step = flat("Step", _step)

_TIE = Kink(lambda y, a, b: a == b, "at a tie, each input gets half of the gradient")

maximum = elementwise(
    "Maximum",
    np.maximum,
    lambda g, y, a, b: g * step(a, b),
    lambda g, y, a, b: g * step(b, a),
    kink=_TIE,
)
minimum = elementwise(
    "Minimum",
    np.minimum,
    lambda g, y, a, b: g * step(b, a),
    lambda g, y, a, b: g * step(a, b),
    kink=_TIE,
)
absolute = elementwise(
    "Abs",
    np.abs,
    lambda g, y, x: g * np.sign(x),
    label="abs",
    kink=Kink(lambda y, x: x == 0, "at 0 the slope is taken to be 0"),
)

select = elementwise(
    "Where",
    np.where,
    None,
    lambda g, y, condition, a, b: np.where(condition, g, 0),
    lambda g, y, condition, a, b: np.where(condition, 0, g),
    inputs=("condition", "a", "b"),
)


@implements(np.where)
def where(condition: Array, a: Array = None, b: Array = None) -> Array:
    if a is None or b is None:
        raise Unsupported("one argument")
    return select(condition, a, b)
