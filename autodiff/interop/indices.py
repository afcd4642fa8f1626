"""Index expressions: taking one apart for an op, and putting it together again."""

from __future__ import annotations

import enum
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from autodiff.core.tensor import OPS, Array, Tensor, version_of
from autodiff.interop.operands import as_operand


class Slot(enum.Enum):
    """Marks the place in an index that an array fills. The arrays are inputs of the op."""

    ARRAY = "array"


_BOUNDS = frozenset({int, type(None)})


def split_index(index: Any) -> tuple[tuple[Any, ...], Sequence[Array]]:
    """Part an index into an immutable template and its arrays."""
    if type(index) is int:
        return (index,), ()
    parts = index if isinstance(index, tuple) else (index,)
    for part in parts:
        if type(part) is slice:
            if (
                part.step is not None
                or type(part.start) not in _BOUNDS
                or type(part.stop) not in _BOUNDS
            ):
                break
        elif type(part) not in _BOUNDS:
            break
    else:
        return parts, ()
    template, arrays = [], []
    for part in parts:
        if type(part) is slice:
            bounds = (part.start, part.stop, part.step)
            part = slice(*[None if end is None else operator.index(end) for end in bounds])
        elif isinstance(part, (int, np.integer)) and not isinstance(part, bool):
            part = int(part)
        elif part is not None and part is not Ellipsis:
            arrays.append(_index_array(part))
            part = Slot.ARRAY
        template.append(part)
    return tuple(template), arrays


def join_index(template: tuple[Any, ...], arrays: Sequence[Array]) -> tuple[Any, ...]:
    """The inverse of `split_index`."""
    if not arrays:
        return template
    remaining = iter(arrays)
    return tuple([next(remaining) if part is Slot.ARRAY else part for part in template])


def _index_array(part: Any) -> Array:
    array = version_of(as_operand(part))
    if not isinstance(array, Tensor):
        array = np.asarray(array)
        if array.size == 0 and not isinstance(part, np.ndarray):
            return array.astype(np.intp)
    elif array.dtype.kind == "b":
        array._read("using it as a boolean mask")
    if array.dtype.kind in "fc":
        raise IndexError("An index must hold integers or bools, not floats. Write .astype(int).")
    return array


def added_at(x: Array, index: Any, values: Array) -> Array:
    template, arrays = split_index(index)
    return OPS["AddAt"](x, values, *arrays, index=template)


def cleared_at(x: Array, index: Any) -> Array:
    """`x` with zeros at the index, if there is one. A plain array is always copied."""
    if index is None:
        return x.copy() if type(x) is np.ndarray else x
    template, arrays = split_index(index)
    return OPS["SetAt"](x, False, *arrays, index=template)
