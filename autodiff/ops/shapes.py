"""Ops that rearrange elements without changing them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from autodiff.core.attributes import Attr
from autodiff.core.interop import implements
from autodiff.core.op import OpDef
from autodiff.core.tensor import Array
from autodiff.ops.define import linear
from autodiff.ops.families import align, axes_of

Shape = tuple[int, ...]


def _reshape(x: Array, shape: Shape) -> Array:
    return x.reshape(shape)


def _reshape_batch(op: OpDef, mapped: Sequence[bool], x: Array, shape: Shape) -> Array:
    resolved = np.empty(x.shape[1:], dtype=[]).reshape(shape).shape  # Takes no memory.
    return op(x, shape=(len(x), *resolved))


reshape_op = linear(
    "Reshape",
    _reshape,
    lambda g, y, x, shape: g.reshape(x.shape),
    attrs={"shape": Attr("shape")},
    batch=_reshape_batch,
)


def _transpose(x: Array, axes: Shape) -> Array:
    return x.transpose(axes)


def _inverse(permutation: Shape) -> Shape:
    return tuple(sorted(range(len(permutation)), key=lambda i: permutation[i] % len(permutation)))


transpose_op = linear(
    "Transpose",
    _transpose,
    lambda g, y, x, axes: g.transpose(_inverse(axes)),
    attrs={"axes": Attr("int_list")},
    batch=lambda op, mapped, x, axes: op(x, axes=(0, *[i + 1 for i in axes_of(axes, x.ndim - 1)])),
)

broadcast = linear(
    "BroadcastTo",
    np.broadcast_to,
    lambda g, y, x, shape: g,
    inputs=["x"],
    attrs={"shape": Attr("shape")},
    broadcasts=True,
    batch=lambda op, mapped, x, shape: op(*align([x], mapped, len(shape)), shape=(len(x), *shape)),
    label="broadcast_to",
)


def as_shape(shape: Any) -> Any:
    return shape if isinstance(shape, (tuple, list)) or np.ndim(shape) else (shape,)


@implements(np.reshape)
def reshape(a: Array, shape: Any) -> Array:
    return reshape_op(a, shape=as_shape(shape))


@implements(np.transpose)
def transpose(a: Array, axes: Any = None) -> Array:
    return transpose_op(a, axes=range(a.ndim)[::-1] if axes is None else as_shape(axes))


@implements(np.moveaxis)
def moveaxis(a: Array, source: Any, destination: Any) -> Array:
    # An array that takes no memory, with axis i of size i, shows where NumPy sends each axis.
    probe = np.empty(range(a.ndim), dtype=[])
    return transpose_op(a, axes=np.moveaxis(probe, source, destination).shape)


@implements(np.broadcast_to)
def broadcast_to(array: Array, shape: Any, subok: bool = False) -> Array:
    return broadcast(array, shape=as_shape(shape))


implements(np.shape)(lambda a: a.shape)
implements(np.ndim)(lambda a: a.ndim)
