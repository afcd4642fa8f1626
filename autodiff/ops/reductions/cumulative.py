"""Running sums and products along an axis, and the differences that undo a running sum."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from autodiff import kernels
from autodiff.builder.attributes import Attr
from autodiff.core.op import OpDef
from autodiff.core.rules import Joint
from autodiff.core.tensor import Array
from autodiff.interop.protocols import implements
from autodiff.ops.arguments import along, as_array, as_dtype, if_numpy_has, one_axis, refuse
from autodiff.ops.batch_rules import along_axis_batch
from autodiff.ops.define import declare, linear

_ALONG_AXIS: dict[str, Any] = {"attrs": {"axis": Attr("int", 0)}, "batch": along_axis_batch}


def reverse(x: Array, axis: int) -> Array:
    return x[along(axis, slice(None, None, -1))]


def prefixed(x: Array, first: int, axis: int) -> Array:
    """`x` with the number `first` put in front."""
    shape = list(x.shape)
    shape[axis] = 1
    return np.concatenate([np.full(shape, first, x.dtype), x], axis)


def previous(x: Array, first: int, axis: int) -> Array:
    """For each element, the one before it."""
    return prefixed(x, first, axis)[along(axis, slice(-1))]


def _cumsum(x: Array, axis: int) -> Array:
    return x.cumsum(axis)


cumsum_op = linear(
    "CumSum",
    _cumsum,
    lambda g, y, x, axis: reverse(reverse(g, axis).cumsum(axis), axis),
    reads="",
    **_ALONG_AXIS,
)


# The usual rule for a running product divides by x, and so fails at a zero. Ours uses a linear
# recurrence instead. Its derivatives are recurrences too, so every order is exact.


def _total_gradient(g: Array, a: Array, axis: int) -> Array:
    """The whole gradient of each y[i]: its own g[i], plus a[i + 1] times that of y[i + 1]."""
    factors = previous(reverse(a, axis), 0, axis)
    return reverse(recurrence(factors, reverse(g, axis), axis=axis), axis)


def _recurrence_rule(
    needed: Sequence[bool], g: Array, y: Array, a: Array, b: Array, axis: int
) -> tuple[Array, Array]:
    total = _total_gradient(g, a, axis)
    return total * previous(y, 0, axis) if needed[0] else None, total


def _recurrence_tangent(
    op: OpDef, tangents: Sequence[Array], y: Array, a: Array, b: Array, axis: int
) -> Array:
    da, db = tangents
    if da is not None:
        through_a = da * previous(y, 0, axis)
        db = through_a if db is None else through_a + db
    return op(a, db, axis=axis)


recurrence: OpDef = declare(
    "Recurrence",
    kernels.recurrence,
    Joint(_recurrence_rule),
    tangent=_recurrence_tangent,
    **_ALONG_AXIS,
)


def _cumprod(x: Array, axis: int) -> Array:
    return x.cumprod(axis)


def _cumprod_tangent(op: OpDef, tangents: Sequence[Array], y: Array, x: Array, axis: int) -> Array:
    return recurrence(x, tangents[0] * previous(y, 1, axis), axis=axis)


cumprod_op = declare(
    "CumProd",
    _cumprod,
    lambda g, y, x, axis: _total_gradient(g, x, axis) * previous(y, 1, axis),
    tangent=_cumprod_tangent,
    **_ALONG_AXIS,
)


@implements(np.cumsum)
def cumsum(a: Array, axis: int | None = None, dtype: Any = None, out: Any = None) -> Array:
    return _accumulate(cumsum_op, a, axis, dtype, out)


@implements(np.cumprod)
def cumprod(a: Array, axis: int | None = None, dtype: Any = None, out: Any = None) -> Array:
    return _accumulate(cumprod_op, a, axis, dtype, out)


@implements(*if_numpy_has("cumulative_sum"))
def cumulative_sum(
    x: Array, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Array:
    axis = _only_axis(x, axis)
    y = cumsum(x, axis, dtype)
    return prefixed(y, 0, axis) if include_initial else y


@implements(*if_numpy_has("cumulative_prod"))
def cumulative_prod(
    x: Array, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Array:
    axis = _only_axis(x, axis)
    y = cumprod(x, axis, dtype)
    return prefixed(y, 1, axis) if include_initial else y


def _accumulate(op: OpDef, a: Array, axis: int | None, dtype: Any, out: Any) -> Array:
    refuse(out=out)
    a, axis = one_axis(as_dtype(a, dtype), axis)
    return as_dtype(op(a, axis=axis), dtype)


def _only_axis(x: Array, axis: int | None) -> int:
    if axis is None and x.ndim > 1:
        raise ValueError("An array with more than one axis needs axis=.")
    return axis or 0


@implements(np.diff)
def diff(
    a: Array, n: int = 1, axis: int = -1, prepend: Array = None, append: Array = None
) -> Array:
    if n < 0:
        raise ValueError(f"The order of np.diff cannot be negative, but is {n}.")
    a = as_array(a)
    axis = normalize_axis_index(axis, a.ndim)
    if n and (prepend is not None or append is not None):
        edge = (*a.shape[:axis], 1, *a.shape[axis + 1 :])
        parts = [as_array(part) for part in (prepend, a, append) if part is not None]
        a = np.concatenate([x if x.ndim else np.broadcast_to(x, edge) for x in parts], axis)
    for _ in range(n):
        later, earlier = a[along(axis, slice(1, None))], a[along(axis, slice(-1))]
        a = later != earlier if a.dtype.kind == "b" else later - earlier
    return a


@implements(np.ediff1d)
def ediff1d(ary: Array, to_end: Array = None, to_begin: Array = None) -> Array:
    steps = diff(as_array(ary).ravel())
    parts = [part for part in (to_begin, steps, to_end) if part is not None]
    return np.concatenate([as_array(part) for part in parts], axis=None, dtype=steps.dtype)
