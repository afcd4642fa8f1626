"""Ops that pass a value on: as it is, in another dtype, checked, or without its gradient."""

from functools import partial
from typing import Any

import numpy as np

from autodiff import kernels
from autodiff.builder.attributes import Attr
from autodiff.core.errors import NumericsError
from autodiff.core.op import OpDef
from autodiff.core.rules import Joint
from autodiff.core.tensor import Array, Variable, as_version, variable
from autodiff.core.tree import Tree, tree_map
from autodiff.interop.protocols import UFUNCS, implements
from autodiff.ops.arguments import refuse
from autodiff.ops.define import declare, elementwise, flat


def _same(x: Array) -> Array:
    return x


def _all_same(*values: Array) -> Array:
    return values


def _cast(x: Array, dtype: np.dtype) -> Array:
    return x.astype(dtype)


def _copy(x: Array, order: Any) -> Array:
    return x.copy(order)


identity = elementwise("Identity", _same, lambda g, y, x: g, reads="")
UFUNCS[np.positive] = identity
copy_op = elementwise(
    "NumPyCopy", _copy, lambda g, y, x, order: g, attrs={"order": Attr("string", "C")}, reads=""
)
stop = flat("StopGradient", _same, label="stop_gradient")

identity_n = declare(
    "IdentityN",
    _all_same,
    Joint(lambda needed, g, y, *values: g),
    outputs=None,
    tangent=lambda op, tangents, y, *values: tangents,
)

# The sweep casts every gradient back to the dtype of its tensor.
cast = elementwise(
    "Cast", _cast, lambda g, y, x, dtype: g, reads="", attrs={"dtype": Attr("type")}, label="astype"
)

check: OpDef = elementwise(
    "CheckNumerics",
    partial(kernels.check_numerics, error=NumericsError),
    lambda g, y, x, message: check(g, message=f"gradient of {message}"),
    reads="",
    attrs={"message": Attr("string", "check_numerics")},
    label="check_numerics",
    doc=kernels.check_numerics.__doc__,
)


def stop_gradient(x: Tree) -> Tree:
    """The same value, or nested values, treated as a constant by every derivative."""
    return tree_map(stop, x)


def check_numerics(x: Array, message: str = "check_numerics") -> Array:
    """`x`, but a NaN or an infinity in it, or later in its gradient, raises `NumericsError`."""
    return check(x, message=message)


@implements(np.astype)
def astype(x: Array, dtype: Any, /, *, copy: bool = True, device: Any = None) -> Array:
    refuse(device=device)
    return x if not copy and x.dtype == dtype else cast(x, dtype=dtype)


@implements(np.copy)
def copy(a: Array, order: str = "K", subok: bool = False) -> Array:
    result = copy_op(a, order=order or "K")
    return result if a.ndim or not isinstance(a, Variable) else variable(as_version(result))
