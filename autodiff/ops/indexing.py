"""Reading elements by index, and the updated copies that stand in for writing them."""

from typing import Any

import numpy as np

from autodiff.core.attributes import Attr
from autodiff.core.operands import join_index
from autodiff.core.rules import Scattered
from autodiff.core.scatter import add_at
from autodiff.core.tensor import Array
from autodiff.ops.define import linear

Index = tuple[Any, ...]
_INDEX = {"index": Attr("index")}


def _get_item(x: Array, *arrays: Array, index: Index) -> Array:
    return x[join_index(index, arrays)]


def _add_at(x: Array, values: Array, *arrays: Array, index: Index) -> Array:
    result = np.array(x, dtype=np.result_type(x, values), order="C")
    add_at(result, join_index(index, arrays), values)
    return result


get_item = linear(
    "GetItem",
    _get_item,
    lambda g, y, x, *arrays, index: Scattered(join_index(index, arrays), g),
    attrs=_INDEX,
    label="index",
)

add_at_op = linear(
    "AddAt",
    _add_at,
    lambda g, y, x, values, *arrays, index: g,
    lambda g, y, x, values, *arrays, index: get_item(g, *arrays, index=index),
    attrs=_INDEX,
    broadcasts=True,
    label="at.add",
)
