"""Turning what users pass (lists, arrays, index expressions) into the inputs of an op."""

from __future__ import annotations

import enum
import operator
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from autodiff.core.errors import InputError
from autodiff.core.sites import Site
from autodiff.core.tensor import Array, Tensor

NUMBERS = frozenset({float, int, bool, np.float64, np.float32, np.int64})
"""A Python number stays one as an operand, since NumPy gives it the other operand's dtype."""

READY: set[type] = {Tensor, *NUMBERS}
"""The types of operand that need no preparing."""


def tensor(data: Any, dtype: Any = None, name: str | None = None) -> Tensor:
    """Make a tensor from a number, an array or nested lists. The data is copied.

    Given a tensor, or a list that holds tensors, the gradient flows back to them.
    """
    if name is not None and not isinstance(name, str):
        raise InputError(f"A tensor's name must be a string, not {name!r}.")
    result: Tensor
    if holds_tensor(data):
        result = +data if isinstance(data, Tensor) else as_operand(data)
        if dtype is not None and result.dtype != dtype:
            result = result.astype(dtype)
    else:
        result = Tensor.wrap(real_array(data, dtype, copy=True)[()])
    result._birth = (name, Site.of_frame(sys._getframe(1)))
    return result


def as_tensor(x: Any) -> Tensor:
    """`x` if it is a tensor already, else a tensor of a copy."""
    x = as_operand(x)
    return x if isinstance(x, Tensor) else Tensor.wrap(np.array(x)[()])


def as_operand(x: Any) -> Array:
    """A tensor, a number or a real array. A list that holds tensors is stacked."""
    if type(x) in READY or (type(x) is np.ndarray and x.dtype.kind in "fiub"):
        return x
    if isinstance(x, Tensor):
        return x
    if isinstance(x, (list, tuple)) and holds_tensor(x):
        return np.stack([as_operand(item) for item in x])
    return real_array(x)


def holds_tensor(x: Any) -> bool:
    if isinstance(x, Tensor):
        return True
    return isinstance(x, (list, tuple)) and any(map(holds_tensor, x))


def real_array(data: Any, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
    if type(data) is not np.ndarray and type(data).__name__ in ("matrix", "MaskedArray"):
        raise InputError(
            f"A NumPy {type(data).__name__} has arithmetic of its own, which tensors do not "
            "follow. Convert it with np.asarray (and apply a mask with np.where)."
        )
    if dtype is not None and np.iscomplexobj(data):
        dtype = None  # Casting would drop the imaginary part unnoticed.
    array = np.array(data, dtype=dtype, copy=copy)
    if array.dtype.kind in "fiub":
        return array
    if array.dtype.kind == "c":
        raise InputError(
            "Complex numbers are not supported. Keep the real and imaginary parts in two tensors."
        )
    if hasattr(data, "__dict__") and array.ndim == 0:
        raise InputError(
            f"A {type(data).__name__} is not an array. Keep parameters in dicts, lists, tuples or "
            "named tuples."
        )
    raise InputError(
        f"Tensors hold floats, integers or bools, but this {type(data).__name__} has dtype "
        f"{array.dtype}. Convert it to numbers first, as with .astype(np.float32)."
    )


class Slot(enum.Enum):
    """Marks the place in an index that an array fills. The arrays are inputs of the op."""

    ARRAY = "array"


_BOUNDS = frozenset({int, type(None)})


def split_index(index: Any) -> tuple[tuple[Any, ...], Sequence[Array]]:
    """Part an index into an immutable template and its arrays."""
    if type(index) is int:
        return (index,), ()
    template, arrays = [], []
    for part in index if isinstance(index, tuple) else (index,):
        if type(part) is slice:
            if not (
                type(part.start) in _BOUNDS and type(part.stop) in _BOUNDS and part.step is None
            ):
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
    if len(arrays) == len(template):
        return tuple(arrays)
    remaining = iter(arrays)
    return tuple([next(remaining) if part is Slot.ARRAY else part for part in template])


def _index_array(part: Any) -> Array:
    array = as_operand(part)
    if not isinstance(array, Tensor):
        array = np.asarray(array)
        if array.size == 0 and not isinstance(part, np.ndarray):
            return array.astype(np.intp)
    elif array.dtype.kind == "b":
        array._read("use as a mask, which decides the result's shape,")
    if array.dtype.kind == "f":
        raise IndexError("An index must hold integers or bools, not floats. Write .astype(int).")
    return array
