"""Reading elements by index, and making a copy with some elements replaced or added to."""

from functools import partial
from typing import Any

import numpy as np

from autodiff.builder.attributes import Attr
from autodiff.core.op import OpDef
from autodiff.core.rules import Cleared, Scattered
from autodiff.core.tensor import Array, Tensor, Variable, apply, variable, version_of
from autodiff.interop import buffers
from autodiff.interop.indices import join_index, split_index
from autodiff.interop.protocols import implements_method
from autodiff.interop.views import View, as_view, numbered, positions
from autodiff.kernels import add_at, last_of_repeats, set_at
from autodiff.notation import Expression, call
from autodiff.ops.batch_rules import Index, read_batch, update_batch
from autodiff.ops.define import declare, linear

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
    """Floats keep their precision. Otherwise the copy widens, so that nothing is cut off."""
    return np.array(x, dtype=None if buffers.fits(values, x.dtype) else np.result_type(x, values))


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


def _picked(g: Array, y: Array, x: Array, values: Array, *arrays: Array, index: Index) -> Array:
    picked = get_item(g, *arrays, index=index) if arrays else g[index]
    if values.ndim > picked.ndim:  # Assignment drops leading axes of size 1.
        picked = picked[(None,) * (values.ndim - picked.ndim)]
    return picked.copy() if type(picked) is np.ndarray else picked  # The rest of g may be reused.


def _picked_unless_overwritten(
    g: Array, y: Array, x: Array, values: Array, *arrays: Array, index: Index
) -> Array:
    picked = _picked(g, y, x, values, *arrays, index=index)
    if not arrays or all(
        np.result_type(array).kind == "b" or not np.ndim(array) for array in arrays
    ):
        return picked
    places = get_item(numbered(g.shape), *arrays, index=index)
    return np.where(is_last(places), picked, False)


def _update_notation(method: str, x: Any, values: Any, *arrays: Any, index: Index) -> Expression:
    return call(x.attribute("at")[join_index(index, arrays)].attribute(method), values)


get_item = linear(
    "GetItem",
    _get_item,
    lambda g, y, x, *arrays, index: Scattered(join_index(index, arrays) if arrays else index, g),
    attrs=_INDEX,
    reads="arrays",
    selection="selects",
    batch=read_batch,
    label="index",
    notation=lambda x, *arrays, index: x[join_index(index, arrays)],
)

_WRITE: dict[str, Any] = {
    "attrs": _INDEX,
    "reads": "arrays",
    "writes": True,
    "broadcasts": True,
    "batch": update_batch,
}
add_at_op = linear(
    "AddAt",
    _add_at,
    lambda g, y, x, values, *arrays, index: Cleared(g, None),
    _picked,
    selection="moves",
    label="at.add",
    notation=partial(_update_notation, "add"),
    **_WRITE,
)
set_at_op: OpDef = linear(
    "SetAt",
    _set_at,
    lambda g, y, x, values, *arrays, index: Cleared(g, join_index(index, arrays)),
    _picked_unless_overwritten,
    selection="selects",
    label="at.set",
    notation=partial(_update_notation, "set"),
    **_WRITE,
)
add_at_op.wrap = set_at_op.wrap = buffers.wrap_written


is_last = declare("InternalIsLast", last_of_repeats, differentiable=False)


def pick(x: Array, index: Any) -> Array:
    """`x[index]`, even where `x` is a plain array and the index holds tensors."""
    template, arrays = split_index(index)
    return get_item(x, *arrays, index=template)


@implements_method("getitem")
def read(x: Array, index: Any) -> Array:
    template, arrays = split_index(index)
    attrs = {"index": template}
    if type(x) is View and x.is_stale and x.is_writable and x.size > buffers.SMALL:
        result = _from_base(x, index)  # Reading the whole view again would cost its size.
    else:
        result = apply(get_item, (x, *arrays), attrs)
    if type(result) is not Variable:
        if ... not in template:
            return result
        result = variable(version_of(result))  # With `...`, even one element is an array.
    if not arrays:
        return as_view(result, x, get_item, attrs)
    if all(isinstance(i, Tensor) for i in arrays) and all(
        map(_is_integer, index if type(index) is tuple else (index,))
    ):
        # An integer that is a tensor, as from argmax, gives a view as any integer does.
        known = [i if i._plain_value() is None else i._value for i in arrays]
        return as_view(result, x, pick, {"index": join_index(template, known)})
    return result


def _is_integer(part: Any) -> bool:
    if isinstance(part, Tensor):
        return part.dtype.kind in "iu" and not part.ndim and not isinstance(part, Variable)
    return part is None or part is ... or isinstance(part, (int, np.integer, slice))


def index_in_base(x: View, index: Any) -> tuple[Array, ...]:
    """The index into a view's base that names the elements of `x[index]`."""
    flat = pick(positions(x), index)
    places = []
    for size in x.base.shape[:0:-1]:
        flat, place = divmod(flat, size)
        places.append(place)
    return (flat, *places[::-1])


def _from_base(x: View, index: Any) -> Array:
    return pick(x.base, index_in_base(x, index))


class At:
    """The place in a tensor that `t.at[index]` names."""

    def __init__(self, tensor: Array, index: Any = ...) -> None:
        self._tensor = tensor
        self._index = index

    def __getitem__(self, index: Any) -> "At":
        return At(self._tensor, index)

    def set(self, values: Array) -> Array:
        """A copy with `values` written there. Of repeated indices, the last one wins."""
        return self._update(set_at_op, values)

    def add(self, values: Array) -> Array:
        """A copy with `values` added there. Repeated indices all add."""
        return self._update(add_at_op, values)

    def _update(self, op: OpDef, values: Array) -> Array:
        template, arrays = split_index(self._index)
        return op(self._tensor, values, *arrays, index=template)


implements_method("at")(At)
