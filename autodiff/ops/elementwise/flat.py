"""Ops whose derivative is zero: comparisons, logic and rounding."""

from typing import Any

import numpy as np

from autodiff.builder.attributes import Attr
from autodiff.core.op import Kink
from autodiff.core.tensor import Array
from autodiff.interop.protocols import implements
from autodiff.ops.arguments import refuse
from autodiff.ops.define import flat

flat("Less", np.less)
flat("LessEqual", np.less_equal)
flat("Greater", np.greater)
flat("GreaterEqual", np.greater_equal)
flat("Equal", np.equal)
flat("NotEqual", np.not_equal)

flat("And", np.bitwise_and)
flat("Or", np.bitwise_or)
flat("Xor", np.bitwise_xor)
flat("Invert", np.invert)
flat("LogicalAnd", np.logical_and)
flat("LogicalOr", np.logical_or)
flat("LogicalXor", np.logical_xor)
flat("LogicalNot", np.logical_not)

flat("IsNan", np.isnan)
flat("IsInf", np.isinf)
flat("IsFinite", np.isfinite)
flat("SignBit", np.signbit)

_JUMP = "at a jump the derivative is taken to be 0, as on either side"
_AT_WHOLE_NUMBERS = Kink(lambda y, x: y == x, _JUMP)

sign_op = flat("Sign", np.sign, kink=Kink(lambda y, x: x == 0, _JUMP))
flat("Floor", np.floor, kink=_AT_WHOLE_NUMBERS)
flat("Ceil", np.ceil, kink=_AT_WHOLE_NUMBERS)
flat("Trunc", np.trunc, kink=Kink(lambda y, x: (y == x) & (x != 0), _JUMP))
flat("Rint", np.rint, kink=Kink(lambda y, x: x % 1 == 0.5, _JUMP))
flat("FloorDiv", np.floor_divide, kink=Kink(lambda y, a, b: a % b == 0, _JUMP))

round_op = flat(
    "Round",
    np.round,
    inputs=["x"],
    attrs={"decimals": Attr("int", 0)},
    kink=Kink(lambda y, x, decimals: x * 10.0**decimals % 1 == 0.5, _JUMP),
)
is_close = flat(
    "IsClose",
    np.isclose,
    inputs=["a", "b", "rtol", "atol"],
    attrs={"equal_nan": Attr("bool", False)},
)


@implements(np.round, np.around)
def round(a: Array, decimals: int = 0, out: Any = None) -> Array:
    refuse(out=out)
    return round_op(a, decimals=decimals)


@implements(np.fix)
def fix(x: Array) -> Array:
    return np.trunc(x)


@implements(np.isclose)
def isclose(
    a: Array, b: Array, rtol: Array = 1e-5, atol: Array = 1e-8, equal_nan: bool = False
) -> Array:
    return is_close(a, b, rtol, atol, equal_nan=bool(equal_nan))


@implements(np.isposinf)
def isposinf(x: Array) -> Array:
    return x == np.inf


@implements(np.isneginf)
def isneginf(x: Array) -> Array:
    return x == -np.inf
