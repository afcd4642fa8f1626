"""Reading the arguments of a call: arrays, shapes, axes, choices, and the options that we lack."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from autodiff.core.errors import AttrValueError
from autodiff.core.tensor import Array, Tensor
from autodiff.interop.operands import as_operand
from autodiff.interop.protocols import Unsupported

Shape = tuple[int, ...]


def if_numpy_has(name: str) -> list[Any]:
    """A function that NumPy gained after 2.0, for `implements`. The list is empty before that."""
    return [getattr(np, name)] if hasattr(np, name) else []


def refuse(**options: Any) -> None:
    """An option that we lack must be left as None. Ignoring it would give a wrong result."""
    for name, value in options.items():
        if value is not None:
            raise Unsupported(f"{name}=")


def check_choice(name: str, value: Any, choices: tuple[Any, ...]) -> None:
    if value not in choices:
        raise AttrValueError(
            f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}."
        )


def as_array(x: Any) -> Array:
    """A tensor or a plain array, even of a number or a list."""
    x = as_operand(x)
    return x if isinstance(x, Tensor) else np.asarray(x)


def as_dtype(x: Any, dtype: Any) -> Array:
    """`x` in that dtype, with no op recorded if it is None or `x` has it already."""
    x = as_array(x)
    return x if dtype is None or x.dtype == dtype else x.astype(dtype)


def as_double(x: Any) -> Array:
    """`x` as float64, or as complex128 if it is complex."""
    x = as_array(x)
    return as_dtype(x, complex if x.dtype.kind == "c" else float)


def widened(x: Array) -> Array:
    """float16 as float32, to count or add in: its sums stall at 2,048, and overflow at 65,520."""
    return x.astype(np.float32) if x.dtype.char == "e" else x


def as_shape(shape: Any) -> Any:
    if isinstance(shape, (tuple, list)):
        return shape
    return tuple(shape) if np.ndim(shape) else (shape,)


def one_axis(x: Any, axis: int | None) -> tuple[Array, int]:
    """The array and the axis, counted from 0, to work along. None stands for the flat array."""
    x = as_array(x)
    if x.ndim == 0 or (axis is None and x.ndim > 1):
        x = x.reshape(-1)
    return x, 0 if axis is None else normalize_axis_index(axis, x.ndim)


def outline(shape: Any) -> np.ndarray:
    """An array that takes no memory. NumPy can work out a shape on it, and check the arguments."""
    return np.empty(shape, dtype=[])


def along(axis: int, part: Any) -> tuple[Any, ...]:
    """The index that applies `part` to one axis."""
    everything = slice(None)
    return (everything,) * axis + (part,) if axis >= 0 else (..., part, *(everything,) * ~axis)
