"""Ops that join arrays."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from autodiff.core.attributes import Attr
from autodiff.core.interop import implements
from autodiff.core.op import OpDef
from autodiff.core.rules import Joint
from autodiff.core.tensor import Array
from autodiff.ops.define import linear
from autodiff.ops.families import map_all


def along(axis: int, part: Any) -> tuple[Any, ...]:
    """The index that applies `part` to one axis."""
    everything = slice(None)
    return (everything,) * axis + (part,) if axis >= 0 else (..., part, *(everything,) * ~axis)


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


def _join_batch(op: OpDef, mapped: Sequence[bool], *values: Array, axis: int) -> Array:
    return op(*map_all(values, mapped), axis=axis + (axis >= 0))


_AXIS = {"axis": Attr("int", 0)}
stack_op = linear("Stack", _stack, Joint(_unstack), attrs=_AXIS, batch=_join_batch)
concat_op = linear(
    "Concat", _concatenate, Joint(_split), attrs=_AXIS, batch=_join_batch, label="concatenate"
)


@implements(np.stack)
def stack(arrays: Sequence[Array], axis: int = 0) -> Array:
    return stack_op(*arrays, axis=axis)


@implements(np.concatenate)
def concatenate(arrays: Sequence[Array], axis: int = 0) -> Array:
    return concat_op(*arrays, axis=axis)
