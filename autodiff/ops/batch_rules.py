"""Batch rules for the ops that work along one axis, and for those that take an index."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from autodiff.core.op import OpDef
from autodiff.core.tensor import Array
from autodiff.interop.indices import Slot, join_index
from autodiff.ops.arguments import as_array
from autodiff.ops.families import align, map_all

Index = tuple[Any, ...]


def along_axis_batch(
    op: OpDef, mapped: Sequence[bool], /, *inputs: Array, axis: int, **attrs: Any
) -> Array:
    """The batch axis pushes the op's own axis one place to the right."""
    stacks = map_all(inputs, mapped)
    return op(*stacks, axis=normalize_axis_index(axis, stacks[0].ndim - 1) + 1, **attrs)


def read_batch(op: OpDef, mapped: Sequence[bool], x: Array, *arrays: Array, index: Index) -> Array:
    plan = _plan(x, arrays, mapped, index)
    return _move(op(x, *plan.arrays, index=plan.template), plan.found_at, plan.wanted_at)


def update_batch(
    op: OpDef, mapped: Sequence[bool], x: Array, values: Array, *arrays: Array, index: Index
) -> Array:
    x = map_all([x, values, *arrays], mapped)[0] if not mapped[0] else x
    plan = _plan(x, arrays, [True, *mapped[2:]], index)
    if mapped[1] or np.ndim(values):
        values = as_array(values)
        batch, shape = (len(values), values.shape[1:]) if mapped[1] else (1, values.shape)
        while len(shape) > plan.rank and shape[0] == 1:  # Assignment drops these axes.
            shape = shape[1:]
        values = values.reshape((batch, *(1,) * (plan.rank - len(shape)), *shape))
        values = _move(values, plan.wanted_at, plan.found_at)
    return op(x, values, *plan.arrays, index=plan.template)


class _Plan(NamedTuple):
    """One index for the whole batch, and the axes of its result that are out of place."""

    template: Index
    arrays: Sequence[Array]
    rank: int  # Of one example's result.
    found_at: Sequence[int] = ()
    wanted_at: Sequence[int] = ()


def _plan(x: Array, arrays: Sequence[Array], mapped: Sequence[bool], index: Index) -> _Plan:
    """Index arrays broadcast to one block of axes. It takes their place in the result if they
    are neighbours in the index, and otherwise comes first, even before the batch axis."""
    if not arrays:
        rank = x.ndim - 1 + index.count(None) - list(map(type, index)).count(int)
        return _Plan((slice(None), *index), (), rank)
    arrays = [as_array(array) for array in arrays]
    ranks = [
        1 if array.dtype.kind == "b" else array.ndim - is_mapped
        for array, is_mapped in zip(arrays, mapped[1:], strict=True)
    ]
    block = max(ranks)
    untouched = x.ndim - mapped[0] - sum(map(_axes_consumed, join_index(index, arrays)))
    rank = block + untouched + sum(part is None or type(part) is slice for part in index)
    places = [i for i, part in enumerate(index) if part is Slot.ARRAY or type(part) is int]
    together = places[-1] - places[0] == len(places) - 1

    if not any(mapped[1:]):
        whole_batch = (slice(None), *index)
        return _Plan(whole_batch, arrays, rank, [0 if together else block], [0])
    start = sum(untouched if part is ... else 1 for part in index[: places[0]]) if together else 0
    arrays = [
        align([array], [True], block)[0] if is_mapped else array
        for array, is_mapped in zip(arrays, mapped[1:], strict=True)
    ]
    if not mapped[0]:
        return _Plan(index, arrays, rank, [start], [0])
    # Each example reads its own row of x, so the batch axis gets an index array too.
    rows = np.arange(len(x)).reshape((len(x),) + (1,) * block)
    found_at = range(1, 1 + block)
    wanted_at = [axis + start for axis in found_at]
    return _Plan((Slot.ARRAY, *index), [rows, *arrays], rank, found_at, wanted_at)


def _axes_consumed(part: Any) -> int:
    if part is None or part is ...:
        return 0
    return part.ndim if hasattr(part, "dtype") and part.dtype.kind == "b" else 1


def _move(x: Array, source: Sequence[int], destination: Sequence[int]) -> Array:
    return x if list(source) == list(destination) else np.moveaxis(x, source, destination)
