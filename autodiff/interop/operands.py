"""Turning what users pass (numbers, lists, arrays) into the inputs of an op."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from autodiff.core.errors import InputError
from autodiff.core.tensor import Array, Tensor
from autodiff.provenance.sites import Site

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
