"""Ops that order elements, or find where they stand in an order."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from autodiff import kernels
from autodiff.builder.attributes import Attr
from autodiff.core.op import Kink, OpDef
from autodiff.core.tensor import Array
from autodiff.interop.protocols import implements
from autodiff.ops.arguments import one_axis, refuse
from autodiff.ops.arrays.indexing import At, pick
from autodiff.ops.arrays.taking import index_along_axis, take
from autodiff.ops.batch_rules import along_axis_batch
from autodiff.ops.define import declare

_ALONG_AXIS: dict[str, Any] = {"attrs": {"axis": Attr("int", -1)}, "batch": along_axis_batch}


def _argmax(x: Array, axis: int) -> Array:
    return x.argmax(axis)


def _argmin(x: Array, axis: int) -> Array:
    return x.argmin(axis)


def _argsort(x: Array, axis: int) -> Array:
    return x.argsort(axis, stable=True)


def _first_wins(extreme: Any) -> Kink:
    return Kink(
        lambda y, x, axis: np.sum(x == extreme(x, axis, keepdims=True), axis) > 1,
        "of elements that tie, the first is chosen",
    )


def _has_a_twin(ascending: Array, axis: int) -> Array:
    ascending = ascending.swapaxes(axis, -1)
    same = ascending[..., 1:] == ascending[..., :-1]
    twins = np.zeros(ascending.shape, bool)
    twins[..., 1:] |= same
    twins[..., :-1] |= same
    return twins.swapaxes(axis, -1)


argmax_op = declare(
    "ArgMax", _argmax, differentiable=False, kink=_first_wins(np.max), **_ALONG_AXIS
)
argmin_op = declare(
    "ArgMin", _argmin, differentiable=False, kink=_first_wins(np.min), **_ALONG_AXIS
)
argsort_op = declare(
    "ArgSort",
    _argsort,
    differentiable=False,
    kink=Kink(
        lambda y, x, axis: _has_a_twin(np.sort(x, axis), axis), "elements that tie keep their order"
    ),
    **_ALONG_AXIS,
)
rank = declare("Rank", kernels.rank, differentiable=False, **_ALONG_AXIS)


def _reorder(values: Array, source: Array, target: Array, axis: int) -> Array:
    """Move values from the order of `source` to that of `target`, averaging over each tie."""
    axis %= source.ndim
    origin = index_along_axis(source.shape, rank(source, axis=axis), axis)
    destination = index_along_axis(source.shape, rank(target, axis=axis), axis)
    totals = At(np.zeros(source.shape, values.dtype), origin).add(values)
    counts = At(np.zeros(source.shape, int), origin).add(1)
    return pick(totals, destination) / pick(counts, destination)


sort_op = declare(
    "Sort",
    np.sort,
    lambda g, y, x, axis: _reorder(g, y, x, axis),
    inputs=["x"],
    tangent=lambda op, tangents, y, x, axis: _reorder(tangents[0], x, y, axis),
    kink=Kink(
        lambda y, x, axis: _has_a_twin(y, axis), "elements that tie share their gradients equally"
    ),
    **_ALONG_AXIS,
)


def _search_batch(op: OpDef, mapped: Sequence[bool], a: Array, v: Array, side: str) -> Array:
    # A separate table for each example leaves nothing to share, so that case is a loop.
    return NotImplemented if mapped[0] else op(a, v, side=side)


search_op = declare(
    "SearchSorted",
    np.searchsorted,
    inputs=["a", "v"],
    attrs={"side": Attr("string", "left", allowed=("left", "right"))},
    differentiable=False,
    batch=_search_batch,
    kink=Kink(
        lambda y, a, v, side: np.isin(v, a),
        "the index jumps where a value equals a table entry; interp averages the two slopes",
    ),
)


@implements(np.argmax)
def argmax(a: Array, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Array:
    return _position(argmax_op, a, axis, out, keepdims)


@implements(np.argmin)
def argmin(a: Array, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Array:
    return _position(argmin_op, a, axis, out, keepdims)


def _position(op: OpDef, a: Array, axis: int | None, out: Any, keepdims: bool) -> Array:
    refuse(out=out)
    lines, along = one_axis(a, axis)
    position = op(lines, axis=along)
    if not keepdims:
        return position
    return position.reshape([1 if axis is None or i == along else n for i, n in enumerate(a.shape)])


# A stable sort is a valid answer for every `kind`, and is a partition at every `kth`.


@implements(np.sort)
def sort(
    a: Array, axis: int | None = -1, kind: Any = None, order: Any = None, *, stable: Any = None
) -> Array:
    refuse(order=order)
    return sort_op(a.ravel(), axis=0) if axis is None else sort_op(a, axis=axis)


@implements(np.argsort)
def argsort(
    a: Array, axis: int | None = -1, kind: Any = None, order: Any = None, *, stable: Any = None
) -> Array:
    refuse(order=order)
    a, axis = one_axis(a, axis)
    return argsort_op(a, axis=axis)


@implements(np.partition)
def partition(a: Array, kth: Any, axis: int | None = -1, kind: Any = None) -> Array:
    _check_kth(a, kth, axis)
    return sort(a, axis)


@implements(np.argpartition)
def argpartition(a: Array, kth: Any, axis: int | None = -1, kind: Any = None) -> Array:
    _check_kth(a, kth, axis)
    return argsort(a, axis)


def _check_kth(a: Array, kth: Any, axis: int | None) -> None:
    np.partition(np.zeros(a.size if axis is None else a.shape[axis], bool), kth)


@implements(np.searchsorted)
def searchsorted(a: Array, v: Array, side: str = "left", sorter: Array = None) -> Array:
    return search_op(a if sorter is None else take(a, sorter), v, side=side)
