"""Functions that make new arrays: in the likeness of another, or as evenly spaced grids."""

from typing import Any

import numpy as np

from autodiff.builder.attributes import Attr
from autodiff.core.op import OpDef
from autodiff.core.tensor import Array
from autodiff.interop.operands import as_operand
from autodiff.interop.protocols import Unsupported, implements
from autodiff.ops.arguments import as_array, as_double, as_dtype, as_shape, outline, refuse
from autodiff.ops.arrays.shapes import broadcast
from autodiff.ops.define import flat

_LIKE: dict[str, Any] = {"inputs": ["x"], "attrs": {"dtype": Attr("type", None)}}
zeros_op = flat("ZerosLike", np.zeros_like, label="zeros_like", **_LIKE)
ones_op = flat("OnesLike", np.ones_like, label="ones_like", **_LIKE)

# A tensor has no layout in memory that code could rely on, so `order` and `subok` change nothing.


@implements(np.zeros_like, np.empty_like)
def zeros_like(
    a: Array, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None
) -> Array:
    return _like(zeros_op, a, dtype, shape)


@implements(np.ones_like)
def ones_like(
    a: Array, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None
) -> Array:
    return _like(ones_op, a, dtype, shape)


@implements(np.full_like)
def full_like(
    a: Array,
    fill_value: Array,
    dtype: Any = None,
    order: str = "K",
    subok: bool = True,
    shape: Any = None,
) -> Array:
    ones = _like(ones_op, a, dtype, shape)
    return ones * broadcast(as_dtype(fill_value, ones.dtype), shape=ones.shape)


def _like(op: OpDef, a: Array, dtype: Any, shape: Any) -> Array:
    if shape is None:
        return op(a, dtype=dtype)
    one_element = op(np.any(a), dtype=a.dtype if dtype is None else dtype)
    return broadcast(one_element, shape=as_shape(shape))


@implements(np.linspace)
def linspace(
    start: Array,
    stop: Array,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> Any:
    refuse(device=device)
    if num < 0:
        raise ValueError(f"The number of points cannot be negative, but is {num}.")
    working = np.result_type(as_operand(start), as_operand(stop), 1.0)
    start, stop = as_dtype(start, working), as_dtype(stop, working)
    intervals = num - 1 if endpoint else num
    span = stop - start
    step = span / max(intervals, 1)
    counts = np.arange(num, dtype=working).reshape((num,) + (1,) * span.ndim)
    points = start + counts * step
    if endpoint and num > 1:
        points = np.where(counts == intervals, stop, points)  # Exactly, despite rounding.
    if axis != 0:
        points = np.moveaxis(points, 0, axis)
    if dtype is not None:
        points = as_dtype(np.floor(points) if np.dtype(dtype).kind in "iu" else points, dtype)
    return (points, step if intervals > 0 else np.nan) if retstep else points


@implements(np.logspace)
def logspace(
    start: Array,
    stop: Array,
    num: int = 50,
    endpoint: bool = True,
    base: Array = 10.0,
    dtype: Any = None,
    axis: int = 0,
) -> Array:
    if np.ndim(base):
        raise Unsupported("an array as base=")
    return as_dtype(base ** linspace(start, stop, num, endpoint, axis=axis), dtype)


@implements(np.meshgrid)
def meshgrid(
    *xi: Array, copy: bool = True, sparse: bool = False, indexing: Any = "xy"
) -> tuple[Array, ...]:
    vectors = [as_array(x) for x in xi]
    outlines = np.meshgrid(*[outline(x.size) for x in vectors], sparse=True, indexing=indexing)
    grids = tuple(x.reshape(grid.shape) for x, grid in zip(vectors, outlines, strict=True))
    if sparse:
        return grids
    # A plain array among them is the caller's to write to, so it cannot stay a view.
    return tuple(x.copy() if type(x) is np.ndarray else x for x in np.broadcast_arrays(*grids))


@implements(np.vander)
def vander(x: Array, N: int | None = None, increasing: bool = False) -> Array:
    if x.ndim != 1:
        raise ValueError(f"np.vander takes a vector, not an array of shape {x.shape}.")
    powers = np.arange(len(x) if N is None else N)
    return x[:, None] ** (powers if increasing else powers[::-1])


@implements(np.geomspace)
def geomspace(
    start: Array,
    stop: Array,
    num: int = 50,
    endpoint: bool = True,
    dtype: Any = None,
    axis: int = 0,
) -> Array:
    if axis != 0:
        raise Unsupported("axis=")
    start, stop = np.broadcast_arrays(as_double(start), as_double(stop))
    return as_dtype(start * np.exp(linspace(0.0, np.log(stop / start), num, endpoint)), dtype)
