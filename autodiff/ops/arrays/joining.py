"""Ops that join arrays, and the functions that split them again."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from autodiff.builder.attributes import Attr
from autodiff.core.op import OpDef
from autodiff.core.rules import Joint
from autodiff.core.tensor import Array
from autodiff.interop.protocols import implements
from autodiff.ops.arguments import along, as_array, as_dtype, if_numpy_has, refuse
from autodiff.ops.batch_rules import along_axis_batch
from autodiff.ops.define import linear
from autodiff.ops.families import map_all

Arrays = Sequence[Array]


def _stack(*values: Array, axis: int) -> Array:
    return np.stack(values, axis)


def _concatenate(*values: Array, axis: int) -> Array:
    return np.concatenate(values, axis)


def _unstack(needed: Sequence[bool], g: Array, y: Array, *values: Array, axis: int) -> list[Array]:
    return [g[along(axis, i)] if wanted else None for i, wanted in enumerate(needed)]


def _split(needed: Sequence[bool], g: Array, y: Array, *values: Array, axis: int) -> list[Array]:
    edges = accumulate([x.shape[axis] for x in values], initial=0)
    return [
        g[along(axis, slice(start, stop))] if wanted else None
        for wanted, (start, stop) in zip(needed, pairwise(edges), strict=True)
    ]


def _stack_batch(op: OpDef, mapped: Sequence[bool], *values: Array, axis: int) -> Array:
    stacks = map_all(values, mapped)
    return op(*stacks, axis=normalize_axis_index(axis, stacks[0].ndim) + 1)


_JOIN: dict[str, Any] = {"attrs": {"axis": Attr("int", 0)}, "reads": "", "selection": "moves"}
stack_op = linear("Stack", _stack, Joint(_unstack), batch=_stack_batch, **_JOIN)
concat_op = linear(
    "Concat", _concatenate, Joint(_split), batch=along_axis_batch, label="concatenate", **_JOIN
)


@implements(np.stack)
def stack(
    arrays: Arrays, axis: int = 0, out: Any = None, *, dtype: Any = None, casting: str = "same_kind"
) -> Array:
    refuse(out=out)
    return stack_op(*_cast_all(arrays, dtype, casting), axis=axis)


@implements(np.concatenate)
def concatenate(
    arrays: Arrays,
    /,
    axis: int | None = 0,
    out: Any = None,
    *,
    dtype: Any = None,
    casting: str = "same_kind",
) -> Array:
    refuse(out=out)
    if axis is None:
        arrays, axis = [np.ravel(as_array(x)) for x in arrays], 0
    return concat_op(*_cast_all(arrays, dtype, casting), axis=axis)


def _cast_all(arrays: Arrays, dtype: Any, casting: Any) -> Arrays:
    if dtype is None and casting == "same_kind":
        return arrays
    arrays = [as_array(x) for x in arrays]
    dtype = np.result_type(*arrays) if dtype is None else dtype
    if not all(np.can_cast(x.dtype, dtype, casting) for x in arrays):
        raise TypeError(
            f"Not every array can be cast to {np.dtype(dtype)} with casting={casting!r}."
        )
    return [as_dtype(x, dtype) for x in arrays]


@implements(np.hstack)
def hstack(tup: Arrays, *, dtype: Any = None, casting: str = "same_kind") -> Array:
    arrays = [np.atleast_1d(as_array(x)) for x in tup]
    return concatenate(arrays, 0 if arrays[0].ndim == 1 else 1, dtype=dtype, casting=casting)


@implements(np.vstack)
def vstack(tup: Arrays, *, dtype: Any = None, casting: str = "same_kind") -> Array:
    return concatenate([np.atleast_2d(as_array(x)) for x in tup], 0, dtype=dtype, casting=casting)


@implements(np.dstack)
def dstack(tup: Arrays) -> Array:
    return concatenate([np.atleast_3d(as_array(x)) for x in tup], 2)


@implements(np.column_stack)
def column_stack(tup: Arrays) -> Array:
    return concatenate([x.reshape(-1, 1) if x.ndim < 2 else x for x in map(as_array, tup)], 1)


@implements(np.append)
def append(arr: Array, values: Array, axis: int | None = None) -> Array:
    return concatenate([arr, values], axis)


@implements(np.block)
def block(arrays: Any) -> Array:
    """The innermost lists are joined along the last axis, the next along the one before it."""
    depth, rank = _depth_and_rank(arrays)

    def join(part: Any, axis: int) -> Array:
        if axis == 0:
            part = as_array(part)
            return part if part.ndim == rank else part[(None,) * (rank - part.ndim)]
        return concatenate([join(child, axis + 1) for child in part], axis)

    return join(arrays, -depth)


def _depth_and_rank(part: Any) -> tuple[int, int]:
    if isinstance(part, tuple):
        raise TypeError("np.block arranges its blocks in lists, not in tuples.")
    if not isinstance(part, list):
        return 0, np.ndim(part)
    depths, ranks = zip(*map(_depth_and_rank, part), strict=True)
    if len(set(depths)) > 1:
        raise ValueError("The lists of np.block must all be nested equally deep.")
    return depths[0] + 1, max(depths[0] + 1, *ranks)


@implements(*if_numpy_has("unstack"))
def unstack(x: Array, /, *, axis: int = 0) -> tuple[Array, ...]:
    axis = normalize_axis_index(axis, x.ndim)
    return tuple(x[along(axis, i)] for i in range(x.shape[axis]))


@implements(np.split)
def split(ary: Array, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    return _cut(np.split, ary, indices_or_sections, axis)


@implements(np.array_split)
def array_split(ary: Array, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    return _cut(np.array_split, ary, indices_or_sections, axis)


@implements(np.hsplit)
def hsplit(ary: Array, indices_or_sections: Any) -> list[Array]:
    return split(ary, indices_or_sections, 1 if ary.ndim > 1 else 0)


@implements(np.vsplit)
def vsplit(ary: Array, indices_or_sections: Any) -> list[Array]:
    if ary.ndim < 2:
        raise ValueError("np.vsplit needs an array with two axes or more.")
    return split(ary, indices_or_sections, 0)


@implements(np.dsplit)
def dsplit(ary: Array, indices_or_sections: Any) -> list[Array]:
    return split(ary, indices_or_sections, 2)


def _cut(numpy_split: Callable[..., Any], x: Array, sections: Any, axis: int) -> list[Array]:
    """NumPy splits the positions along the axis, and we slice out each run of them."""
    x = as_array(x)
    axis = normalize_axis_index(axis, x.ndim)
    runs = numpy_split(np.arange(x.shape[axis]), np.asarray(sections).tolist())
    return [x[along(axis, slice(run[0], run[-1] + 1) if len(run) else slice(0))] for run in runs]
