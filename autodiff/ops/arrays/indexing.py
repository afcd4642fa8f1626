"""Reading elements by index, and the updated copies that stand in for writing them."""

from functools import partial
from typing import Any

import numpy as np

from autodiff.builder.attributes import Attr
from autodiff.core.op import OpDef
from autodiff.core.rules import Scattered
from autodiff.core.tensor import Array
from autodiff.interop.indices import join_index, split_index
from autodiff.kernels import add_at, set_at
from autodiff.notation import Expression, call
from autodiff.ops.batch_rules import Index, read_batch, update_batch
from autodiff.ops.define import linear

_INDEX = {"index": Attr("index")}


def _get_item(x: Array, *arrays: Array, index: Index) -> Array:
    if not arrays:
        return x[index]
    if len(index) == 1 and type(x) is np.ndarray and x.ndim > 1 and x.flags.c_contiguous:
        rows = np.asarray(arrays[0])
        if rows.dtype == np.intp:
            return x.take(rows, axis=0)  # As for an embedding. Three times quicker than x[rows].
    return x[join_index(index, arrays)]


def _copy_to_hold(x: Array, values: Array) -> Array:
    """Floats keep their precision. Integers widen, since rounding would lose the gradient."""
    dtype = x.dtype if x.dtype.kind == "f" else np.result_type(x, values)
    return np.array(x, dtype=dtype, order="C")


def _add_at(x: Array, values: Array, *arrays: Array, index: Index) -> Array:
    """A copy of x with values added at the index. Repeated indices all add."""
    result = _copy_to_hold(x, values)
    add_at(result, join_index(index, arrays), values)
    return result


def _set_at(x: Array, values: Array, *arrays: Array, index: Index) -> Array:
    """A copy of x with values written at the index. Of repeated indices, the last one wins."""
    result = _copy_to_hold(x, values)
    set_at(result, join_index(index, arrays), values)
    return result


def _set_at_by_values(
    g: Array, y: Array, x: Array, values: Array, *arrays: Array, index: Index
) -> Array:
    picked = get_item(g, *arrays, index=index)
    if any(np.result_type(array).kind != "b" for array in arrays):
        # Write a ticket in place of each value: one that is not read back was overwritten.
        tickets = np.arange(picked.size).reshape(picked.shape)
        written = set_at_op(np.zeros(g.shape, int), tickets, *arrays, index=index)
        picked = np.where(get_item(written, *arrays, index=index) == tickets, picked, 0)
    if values.ndim > picked.ndim:  # Assignment drops leading axes of size 1.
        return picked[(None,) * (values.ndim - picked.ndim)]
    return picked


def _update_notation(method: str, x: Any, values: Any, *arrays: Any, index: Index) -> Expression:
    return call(x.attribute("at")[join_index(index, arrays)].attribute(method), values)


get_item = linear(
    "GetItem",
    _get_item,
    lambda g, y, x, *arrays, index: Scattered(join_index(index, arrays), g),
    attrs=_INDEX,
    batch=read_batch,
    label="index",
    notation=lambda x, *arrays, index: x[join_index(index, arrays)],
)

add_at_op = linear(
    "AddAt",
    _add_at,
    lambda g, y, x, values, *arrays, index: g,
    lambda g, y, x, values, *arrays, index: get_item(g, *arrays, index=index),
    attrs=_INDEX,
    broadcasts=True,
    batch=update_batch,
    label="at.add",
    notation=partial(_update_notation, "add"),
)

set_at_op: OpDef = linear(
    "SetAt",
    _set_at,
    lambda g, y, x, values, *arrays, index: set_at_op(g, 0, *arrays, index=index),
    _set_at_by_values,
    attrs=_INDEX,
    broadcasts=True,
    batch=update_batch,
    label="at.set",
    notation=partial(_update_notation, "set"),
)


def pick(x: Array, index: Any) -> Array:
    """`x[index]`, even where `x` is a plain array and the index holds tensors."""
    template, arrays = split_index(index)
    return get_item(x, *arrays, index=template)
