"""Functions that use elements again or in other places: tiling, rolling, padding and windows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from autodiff import kernels
from autodiff.builder.attributes import Attr
from autodiff.core.op import OpDef
from autodiff.core.tensor import Array
from autodiff.interop.protocols import Unsupported, implements
from autodiff.interop.views import view
from autodiff.ops.arguments import Shape, along, as_array, as_dtype, as_shape, one_axis
from autodiff.ops.define import linear


@implements(np.tile)
def tile(A: Array, reps: Any) -> Array:
    A = as_array(A)
    counts = np.atleast_1d(np.asarray(reps)).tolist()
    rank = max(A.ndim, len(counts))
    counts = [1] * (rank - len(counts)) + counts
    sizes = [1] * (rank - A.ndim) + list(A.shape)
    pairs = list(zip(counts, sizes, strict=True))
    # Put a new axis before each old one, broadcast along it, and merge the two.
    spaced = A.reshape([n for _, size in pairs for n in (1, size)])
    copies = np.broadcast_to(spaced, [n for pair in pairs for n in pair])
    return copies.reshape([count * size for count, size in pairs])


@implements(np.repeat)
def repeat(a: Array, repeats: Any, axis: int | None = None) -> Array:
    a, axis = one_axis(a, axis)
    before, size, after = a.shape[:axis], a.shape[axis], a.shape[axis + 1 :]
    if type(repeats) is not int or repeats < 0:
        return a[along(axis, np.repeat(np.arange(size), repeats))]
    copies = np.broadcast_to(
        a.reshape((*before, size, 1, *after)), (*before, size, repeats, *after)
    )
    return copies.reshape((*before, size * repeats, *after))


@implements(np.resize)
def resize(a: Array, new_shape: Any) -> Array:
    if a.size == 0:
        return np.zeros_like(a, shape=new_shape)
    return a.ravel()[np.resize(np.arange(a.size), new_shape)]


@implements(np.roll)
def roll(a: Array, shift: Any, axis: Any = None) -> Array:
    if axis is None:
        return roll(a.ravel(), shift, 0).reshape(a.shape)
    axes = normalize_axis_tuple(axis, a.ndim, allow_duplicate=True)
    for places, i in np.broadcast(np.asarray(shift), axes):
        cut = -int(places) % (a.shape[i] or 1)
        a = np.concatenate([a[along(i, slice(cut, None))], a[along(i, slice(cut))]], i)
    return a


@implements(np.lib.stride_tricks.sliding_window_view)
def sliding_window_view(
    x: Array, window_shape: Any, axis: Any = None, *, subok: bool = False, writeable: bool = False
) -> Array:
    if writeable:
        raise Unsupported("writeable=")
    # NumPy checks the arguments, on an array that takes no memory.
    np.lib.stride_tricks.sliding_window_view(np.broadcast_to(0, x.shape), window_shape, axis)
    return view(_windows, x, is_writable=False, window_shape=window_shape, axis=axis)


def _windows(x: Array, window_shape: Any, axis: Any) -> Array:
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim, None, True)
    for width, i in zip(as_shape(window_shape), axes, strict=True):
        starts = np.arange(x.shape[i] - width + 1)
        x = np.moveaxis(x[along(i, starts[:, None] + np.arange(width))], i + 1, -1)
    return x


def _pad_batch(op: OpDef, mapped: Sequence[bool], x: Array, before: Shape, after: Shape) -> Array:
    return op(x, before=(0, *before), after=(0, *after))


pad_op = linear(
    "Pad",
    kernels.pad,
    lambda g, y, x, before, after: g[kernels.interior(x.shape, before)],
    attrs={"before": Attr("int_list"), "after": Attr("int_list")},
    reads="",
    selection="moves",
    batch=_pad_batch,
)


@implements(np.pad)
def pad(array: Array, pad_width: Any, mode: Any = "constant", **kwargs: Any) -> Array:
    if isinstance(pad_width, dict):
        by_axis, pad_width = pad_width, np.zeros((array.ndim, 2), int)
        for axis, width in by_axis.items():
            pad_width[axis] = width
    widths = np.broadcast_to(np.asarray(pad_width), (array.ndim, 2)).tolist()
    if mode == "constant" and kwargs.keys() <= {"constant_values"}:
        return _pad_with_constants(array, widths, kwargs.get("constant_values", 0))
    if mode not in ("edge", "reflect", "symmetric", "wrap"):
        raise Unsupported(", ".join([f"mode={mode!r}", *[f"{name}=" for name in kwargs]]))
    if kwargs.get("reflect_type", "even") != "even":
        raise Unsupported("reflect_type=")
    # These modes copy elements, so NumPy can pad the positions along each axis.
    for axis, width in enumerate(widths):
        if any(width):
            array = array[along(axis, np.pad(np.arange(array.shape[axis]), width, mode, **kwargs))]
    return array


def _pad_with_constants(x: Array, widths: list[list[int]], values: Any) -> Array:
    if type(values) in (int, float) and values == 0:
        return pad_op(
            x, before=[width[0] for width in widths], after=[width[1] for width in widths]
        )
    values = np.broadcast_to(as_dtype(values, x.dtype), (x.ndim, 2))
    for axis, width in enumerate(widths):
        before, after = [
            np.broadcast_to(values[axis, side], (*x.shape[:axis], size, *x.shape[axis + 1 :]))
            for side, size in enumerate(width)
        ]
        x = np.concatenate([before, x, after], axis)
    return x
