"""Ops that rearrange elements without changing them."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from autodiff.builder.attributes import Attr
from autodiff.core.op import OpDef
from autodiff.core.tensor import Array, Tensor, Variable, apply
from autodiff.interop.protocols import Unsupported, implements
from autodiff.interop.views import as_view, layout, view
from autodiff.ops.arguments import Shape, as_array, as_shape, outline
from autodiff.ops.define import linear
from autodiff.ops.families import Axis, align, axes_of


def _reshape(x: Array, shape: Shape) -> Array:
    return x.reshape(shape)


def _reshape_batch(op: OpDef, mapped: Sequence[bool], x: Array, shape: Shape) -> Array:
    return op(x, shape=(len(x), *outline(x.shape[1:]).reshape(shape).shape))


reshape_op = linear(
    "Reshape",
    _reshape,
    lambda g, y, x, shape: g.reshape(x.shape),
    attrs={"shape": Attr("shape")},
    reads="",
    selection="moves",
    batch=_reshape_batch,
)


def _transpose(x: Array, axes: Shape) -> Array:
    return x.transpose(axes)


@lru_cache(maxsize=256)
def _inverse(permutation: Shape) -> Shape:
    return tuple(sorted(range(len(permutation)), key=lambda i: permutation[i] % len(permutation)))


transpose_op = linear(
    "Transpose",
    _transpose,
    lambda g, y, x, axes: g.transpose(_inverse(axes)),
    attrs={"axes": Attr("int_list")},
    reads="",
    selection="moves",
    notation=lambda x, axes: x.T if axes == (1, 0) else None,
    batch=lambda op, mapped, x, axes: op(x, axes=(0, *[i + 1 for i in axes_of(axes, x.ndim - 1)])),
)

broadcast = linear(
    "BroadcastTo",
    np.broadcast_to,
    lambda g, y, x, shape: g,
    inputs=["x"],
    attrs={"shape": Attr("shape")},
    reads="",
    selection="moves",
    broadcasts=True,
    batch=lambda op, mapped, x, shape: op(*align([x], mapped, len(shape)), shape=(len(x), *shape)),
    label="broadcast_to",
)


# New shapes.


@implements(np.reshape)
def reshape(
    a: Array,
    /,
    shape: Any = None,
    order: str | None = "C",
    *,
    copy: bool | None = None,
    newshape: Any = None,
) -> Array:
    shape = newshape if shape is None else shape  # NumPy 2.0 calls it newshape.
    if order in ("F", "f"):
        return reshape(a.T, as_shape(shape)[::-1], copy=copy).T
    if order not in ("C", "c", None):
        raise Unsupported(f"order={order!r}")  # "A" and "K" depend on the layout in memory.
    attrs = reshape_op.complete({"shape": as_shape(shape)})
    result = apply(reshape_op, (a,), attrs) if isinstance(a, Tensor) else reshape_op(a, **attrs)
    if copy or not isinstance(a, Variable):
        return result
    in_memory = layout(a)
    if in_memory.flags.c_contiguous or np.may_share_memory(
        in_memory, in_memory.reshape(result.shape)
    ):
        return as_view(result, a, reshape_op, attrs)
    if copy is False:
        raise ValueError("This reshape cannot be done without a copy. Leave out copy=False.")
    return result


@implements(np.ravel)
def ravel(a: Array, order: str | None = "C") -> Array:
    if order in ("F", "f"):
        return ravel(a.T)
    is_scattered = isinstance(a, Variable) and not layout(a).flags.c_contiguous
    return reshape(a, (-1,), order, copy=is_scattered or None)


@implements(np.squeeze)
def squeeze(a: Array, axis: Axis = None) -> Array:
    return view(reshape_op, a, shape=outline(a.shape).squeeze(axis).shape)


@implements(np.expand_dims)
def expand_dims(a: Array, axis: Any) -> Array:
    return view(reshape_op, a, shape=np.expand_dims(outline(a.shape), axis).shape)


@implements(np.atleast_1d)
def atleast_1d(*arys: Array) -> Any:
    return _reshape_each(np.atleast_1d, arys)


@implements(np.atleast_2d)
def atleast_2d(*arys: Array) -> Any:
    return _reshape_each(np.atleast_2d, arys)


@implements(np.atleast_3d)
def atleast_3d(*arys: Array) -> Any:
    return _reshape_each(np.atleast_3d, arys)


def _reshape_each(as_numpy_does: Any, arrays: Sequence[Array]) -> Any:
    results = []
    for x in map(as_array, arrays):
        shape = as_numpy_does(outline(x.shape)).shape
        results.append(x if shape == x.shape else x.reshape(shape))
    return results[0] if len(results) == 1 else tuple(results)


@implements(np.broadcast_to)
def broadcast_to(array: Array, shape: Any, subok: bool = False) -> Array:
    return view(broadcast, array, is_writable=False, shape=as_shape(shape))


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Array, subok: bool = False) -> tuple[Array, ...]:
    arrays = [as_array(x) for x in args]
    shape = np.broadcast_shapes(*[x.shape for x in arrays])
    return tuple(x if x.shape == shape else broadcast_to(x, shape) for x in arrays)


# New orders of the axes.


def _numbered_axes(a: Array) -> np.ndarray:
    """Axis i of this array has size i, so its shape shows where NumPy sends each axis."""
    return outline(range(a.ndim))


@implements(np.transpose)
def transpose(a: Array, axes: Any = None) -> Array:
    return view(transpose_op, a, axes=range(a.ndim)[::-1] if axes is None else as_shape(axes))


@implements(np.moveaxis)
def moveaxis(a: Array, source: Any, destination: Any) -> Array:
    return view(transpose_op, a, axes=np.moveaxis(_numbered_axes(a), source, destination).shape)


@implements(np.rollaxis)
def rollaxis(a: Array, axis: int, start: int = 0) -> Array:
    return view(transpose_op, a, axes=np.rollaxis(_numbered_axes(a), axis, start).shape)


@implements(np.swapaxes)
def swapaxes(a: Array, axis1: int, axis2: int) -> Array:
    return view(transpose_op, a, axes=_numbered_axes(a).swapaxes(axis1, axis2).shape)


@implements(np.matrix_transpose, np.linalg.matrix_transpose)
def matrix_transpose(x: Array, /) -> Array:
    return view(transpose_op, x, axes=(1, 0) if x.ndim == 2 else _numbered_axes(x).mT.shape)


# New orders of the elements along an axis.


@implements(np.flip)
def flip(m: Array, axis: Axis = None) -> Array:
    axes = axes_of(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if i in axes else None) for i in range(m.ndim))]


@implements(np.flipud)
def flipud(m: Array) -> Array:
    return flip(m, (0,))


@implements(np.fliplr)
def fliplr(m: Array) -> Array:
    return flip(m, (1,))


@implements(np.rot90)
def rot90(m: Array, k: int = 1, axes: Sequence[int] = (0, 1)) -> Array:
    first, second = axes_of(tuple(axes), m.ndim)
    turned = flip(m, [(), (second,), (first, second), (first,)][k % 4])
    return swapaxes(turned, first, second) if k % 2 else turned
