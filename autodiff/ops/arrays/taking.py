"""NumPy's functions that pick elements out of an array. They all come down to indexing."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from autodiff.core.tensor import Array
from autodiff.interop.operands import as_operand
from autodiff.interop.protocols import implements
from autodiff.ops.arguments import Shape, along, as_array, as_dtype, one_axis, refuse
from autodiff.ops.arrays.indexing import At, pick


def index_along_axis(shape: Shape, indices: Array, axis: int) -> tuple[Array, ...]:
    """The index that takes `indices` along one axis, and every position along the others."""
    grid = np.indices((*shape[:axis], 1, *shape[axis + 1 :]), sparse=True)
    return (*grid[:axis], indices, *grid[axis + 1 :])


@implements(np.take)
def take(
    a: Array, indices: Any, axis: int | None = None, out: Any = None, mode: str = "raise"
) -> Array:
    refuse(out=out)
    a, axis = one_axis(a, axis)
    return pick(a, along(axis, _within(indices, a.shape[axis], mode)))


@implements(np.take_along_axis)
def take_along_axis(arr: Array, indices: Array, axis: int | None = -1) -> Array:
    arr, axis = one_axis(arr, axis)
    if indices.dtype.kind not in "iu":
        raise IndexError("The indices of np.take_along_axis must be integers.")
    if indices.ndim != arr.ndim:
        raise ValueError("The indices of np.take_along_axis need as many axes as the array has.")
    return pick(arr, index_along_axis(arr.shape, indices, axis))


@implements(np.choose)
def choose(a: Array, choices: Sequence[Array], out: Any = None, mode: str = "raise") -> Array:
    refuse(out=out)
    a, *options = np.broadcast_arrays(a, *choices)
    a = _within(a, len(options), mode)
    if mode == "raise":  # Unlike an index, a choice does not count from the end.
        a = np.where(a < 0, len(options), a)
    result = take_along_axis(np.stack(options), a[None], 0)[0]
    return as_dtype(result, np.result_type(*map(as_operand, choices)))


@implements(np.compress)
def compress(condition: Array, a: Array, axis: int | None = None, out: Any = None) -> Array:
    if np.ndim(condition) != 1:
        raise ValueError("The condition of np.compress must have one axis.")
    return take(a, np.flatnonzero(condition), axis, out)


@implements(np.extract)
def extract(condition: Array, arr: Array) -> Array:
    return take(arr, np.flatnonzero(condition))


@implements(np.delete)
def delete(arr: Array, obj: Any, axis: int | None = None) -> Array:
    arr, axis = one_axis(arr, axis)
    return take(arr, np.delete(np.arange(arr.shape[axis]), _plain_index(obj)), axis)


@implements(np.insert)
def insert(arr: Array, obj: Any, values: Array, axis: int | None = None) -> Array:
    # NumPy does the inserting on the elements' positions in one flat array of old and new.
    arr, values = as_array(arr), as_array(values)
    old = np.arange(arr.size).reshape(arr.shape)
    new = np.arange(values.size).reshape(values.shape) + arr.size
    elements = np.concatenate([arr.ravel(), as_dtype(values, arr.dtype).ravel()])
    return elements[np.insert(old, _plain_index(obj), new, axis)]


@implements(np.piecewise)
def piecewise(x: Array, condlist: Any, funclist: Sequence[Any], *args: Any, **kw: Any) -> Array:
    """Unlike with `where`, each function sees only its own elements, so no NaN leaks back."""
    x = as_array(x)
    conditions = as_dtype(condlist, bool)
    if conditions.ndim == x.ndim:  # A lone condition needs no list around it.
        conditions = conditions[None]
    masks = list(conditions)
    if len(funclist) == len(masks) + 1:
        masks.append(~conditions.any(axis=0))
    if len(funclist) != len(masks):
        raise ValueError("np.piecewise needs a function for each condition, and at most one more.")
    result = np.zeros_like(x)
    for mask, piece in zip(masks, funclist, strict=True):
        if mask.any():
            values = piece(pick(x, mask), *args, **kw) if callable(piece) else piece
            result = At(result, mask).set(as_dtype(values, x.dtype))
    return result


@implements(np.apply_along_axis)
def apply_along_axis(
    func1d: Callable[..., Array], axis: int, arr: Array, *args: Any, **kwargs: Any
) -> Array:
    axis = normalize_axis_index(axis, arr.ndim)
    lines = np.moveaxis(arr, axis, -1)
    others = lines.shape[:-1]
    results = np.stack([as_array(func1d(lines[i], *args, **kwargs)) for i in np.ndindex(others)])
    new_axes = np.arange(results.ndim - 1)
    results = results.reshape(others + results.shape[1:])
    return np.moveaxis(results, new_axes + len(others), new_axes + axis)


def _within(indices: Any, size: int, mode: str) -> Array:
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f'mode must be "raise", "wrap" or "clip", not {mode!r}.')
    indices = as_array(indices)
    if indices.dtype.kind != "f" or indices.size == 0:  # Here bools are 0 and 1, not a mask.
        indices = as_dtype(indices, np.intp)
    if mode == "raise":
        return indices
    return indices % size if mode == "wrap" else np.clip(indices, 0, size - 1)


def _plain_index(index: Any) -> Any:
    return np.asarray(index) if hasattr(index, "dtype") else index
