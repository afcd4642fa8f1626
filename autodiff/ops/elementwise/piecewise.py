"""Ops that choose between cases, and the conventions at their kinks."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from autodiff import kernels
from autodiff.core.op import Kink
from autodiff.core.tensor import Array
from autodiff.interop.protocols import implements
from autodiff.ops.arguments import as_dtype, refuse
from autodiff.ops.define import elementwise, flat
from autodiff.ops.elementwise.cones import CORNER, abs_slope

step = flat("Step", kernels.step)

_TIE = Kink(lambda y, a, b: a == b, "at a tie, each input gets half of the gradient")

maximum = elementwise(
    "Maximum",
    np.maximum,
    lambda g, y, a, b: g * step(a, b),
    lambda g, y, a, b: g * step(b, a),
    reads="a b",
    kink=_TIE,
)
minimum = elementwise(
    "Minimum",
    np.minimum,
    lambda g, y, a, b: g * step(b, a),
    lambda g, y, a, b: g * step(a, b),
    reads="a b",
    kink=_TIE,
)
clip_op = elementwise(
    "Clip",
    np.clip,
    lambda g, y, x, low, high: g * (step(x, low) * step(high, x) * (low < high)),
    lambda g, y, x, low, high: g * (step(low, x) * step(high, low)),
    lambda g, y, x, low, high: g * step(np.maximum(x, low), high),
    reads="x low high",
    inputs=("x", "low", "high"),
    kink=Kink(
        lambda y, x, low, high: (x == low) | (x == high) | (low == high),
        "on a bound, x and that bound each get half of the gradient",
    ),
)
copysign = elementwise(
    "CopySign",
    np.copysign,
    lambda g, y, a, b: g * (abs_slope(a) * np.sign(y)),
    None,
    reads=("y a", ""),
    kink=Kink(lambda y, a, b: (a == 0) | (b == 0), "at 0 the derivative is taken to be 0"),
)
heaviside = elementwise(
    "Heaviside",
    np.heaviside,
    None,
    lambda g, y, a, b: np.where(a == 0, g, 0),
    reads=("", "a"),
    kink=CORNER,
)

where_op = elementwise(
    "Where",
    np.where,
    None,
    lambda g, y, condition, a, b: np.where(condition, g, 0),
    lambda g, y, condition, a, b: np.where(condition, 0, g),
    inputs=("condition", "a", "b"),
    reads="condition",
    selection="selects",
)


@implements(np.where)
def where(condition: Array, /, *choices: Array) -> Array:
    if len(choices) == 1:
        raise ValueError("np.where takes either both of x and y, or neither.")
    return where_op(condition, *choices) if choices else np.nonzero(condition)


@implements(np.select)
def select(condlist: Sequence[Array], choicelist: Sequence[Array], default: Array = 0) -> Array:
    if len(condlist) != len(choicelist):
        raise ValueError("np.select needs as many choices as conditions.")
    result = default
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        result = np.where(condition, choice, result)
    return result


@implements(np.clip)
def clip(
    a: Array,
    a_min: Array = None,
    a_max: Array = None,
    out: Any = None,
    *,
    min: Array = None,
    max: Array = None,
) -> Array:
    refuse(out=out)
    if (a_min is not None and min is not None) or (a_max is not None and max is not None):
        raise ValueError("Give each bound of np.clip once: as a_min or min, a_max or max.")
    low = a_min if min is None else min
    high = a_max if max is None else max
    if low is None:
        return a if high is None else minimum(a, high)
    return maximum(a, low) if high is None else clip_op(a, low, high)


@implements(np.fmax)
def fmax(a: Array, b: Array, /) -> Array:
    return maximum(np.where(np.isnan(a), b, a), np.where(np.isnan(b), a, b))


@implements(np.fmin)
def fmin(a: Array, b: Array, /) -> Array:
    return minimum(np.where(np.isnan(a), b, a), np.where(np.isnan(b), a, b))


@implements(np.nan_to_num)
def nan_to_num(
    x: Array, copy: bool = True, nan: Array = 0.0, posinf: Array = None, neginf: Array = None
) -> Array:
    if x.dtype.kind == "c":
        real, imag = (nan_to_num(part, True, nan, posinf, neginf) for part in (x.real, x.imag))
        result: Array = real + 1j * imag
    elif x.dtype.kind != "f":
        return x.copy() if copy else x
    else:
        limits = np.finfo(x.dtype)
        result = np.where(np.isnan(x), nan, x)
        result = np.where(x == np.inf, limits.max if posinf is None else posinf, result)
        result = np.where(x == -np.inf, limits.min if neginf is None else neginf, result)
    if copy or not x.ndim:
        return as_dtype(result, x.dtype)
    x[...] = result
    return x
