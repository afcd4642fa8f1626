"""Functions of sampled data: polynomials, interpolation, convolution, slopes and areas."""

from typing import Any

import numpy as np

from autodiff.builder.attributes import Attr
from autodiff.core.tensor import Array
from autodiff.interop.operands import conjugate
from autodiff.interop.protocols import Unsupported, implements
from autodiff.ops.arguments import along, as_array, as_double, as_dtype, refuse
from autodiff.ops.arrays.indexing import pick
from autodiff.ops.define import bilinear
from autodiff.ops.families import Axis, axes_of


@implements(np.polyval)
def polyval(p: Array, x: Array) -> Array:
    x = as_array(x)
    y = np.zeros_like(x)
    for coefficient in as_array(p):  # Horner's scheme.
        y = y * x + coefficient
    return y


@implements(np.interp)
def interp(
    x: Array, xp: Array, fp: Array, left: Array = None, right: Array = None, period: Any = None
) -> Array:
    refuse(period=period)
    x, xp, fp = as_dtype(x, float), as_dtype(xp, float), as_double(fp)
    if xp.ndim != 1 or xp.shape != fp.shape or xp.size == 0:
        raise ValueError("np.interp needs xp and fp to be vectors of one length, and not empty.")
    widths = np.diff(xp)
    slopes = np.pad(np.diff(fp) / np.where(widths == 0, 1, widths), 1)
    # The two searches differ only on a knot, which so gets the mean of the slopes around it.
    before, after = np.searchsorted(xp, x, "left"), np.searchsorted(xp, x, "right")
    slope = (pick(slopes, before) + pick(slopes, after)) / 2
    knot = np.where(after > 0, after - 1, 0)
    y = pick(fp, knot) + slope * np.where(np.isinf(x), 0, x - pick(xp, knot))
    if left is not None:
        y = np.where(x < xp[0], left, y)
    return y if right is None else np.where(x > xp[-1], right, y)


def _convolve_back(g: Array, x: Array, other: Array, mode: str) -> Array:
    """Convolving with a vector is undone by convolving with its mirror image."""
    grows = mode == "valid" and len(x) > len(other)
    return convolve_op(g, other[::-1], mode="full" if grows else "valid")


# It has no batch rule: gathering windows for all examples at once would take far more memory.
convolve_op = bilinear(
    "Convolve",
    np.convolve,
    lambda g, y, a, v, mode: _convolve_back(g, a, v, mode),
    lambda g, y, a, v, mode: _convolve_back(g, v, a, mode),
    reads="a v",
    inputs=["a", "v"],
    attrs={"mode": Attr("string", "full", allowed=("full", "valid"))},
)


@implements(np.convolve)
def convolve(a: Array, v: Array, mode: str = "full") -> Array:
    a, v = np.atleast_1d(as_array(a), as_array(v))
    if mode != "same":
        return convolve_op(a, v, mode=mode)
    start = (min(len(a), len(v)) - 1) // 2
    return convolve_op(a, v)[start : start + max(len(a), len(v))]


@implements(np.correlate)
def correlate(a: Array, v: Array, mode: str = "valid") -> Array:
    a, v = as_array(a), conjugate(as_array(v))
    if len(a) < len(v):  # With mode="same", this decides which side loses an element.
        return convolve(v, a[::-1], mode)[::-1]
    return convolve(a, v[::-1], mode)


@implements(np.trapezoid)
def trapezoid(y: Array, x: Array = None, dx: Array = 1.0, axis: int = -1) -> Array:
    y = as_array(y)
    if x is not None:
        x = as_array(x)
        dx = _as_line(np.diff(x), y, axis) if x.ndim == 1 else np.diff(x, axis=axis)
    heights = y[along(axis, slice(1, None))] + y[along(axis, slice(-1))]
    return np.sum(dx * heights / 2.0, axis)


@implements(np.gradient)
def gradient(f: Array, *varargs: Array, axis: Axis = None, edge_order: int = 1) -> Any:
    if edge_order != 1:
        raise Unsupported("edge_order=")
    f = as_array(f)
    f = as_dtype(f, np.result_type(f, 1.0))
    axes = axes_of(axis, f.ndim)
    spacings = varargs or (1.0,)
    if len(spacings) == 1 and as_array(spacings[0]).ndim == 0:
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError("np.gradient takes one spacing for all axes, or one for each.")
    slopes = [_slopes(f, as_array(step), i) for step, i in zip(spacings, axes, strict=True)]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


def _slopes(f: Array, spacing: Array, axis: int) -> Array:
    """At the ends, the slope of the one chord. Inside, a weighted mean of the two."""
    if f.shape[axis] < 2 or spacing.shape not in ((), (f.shape[axis],)):
        raise ValueError("np.gradient needs two samples or more, and a coordinate for each.")
    spacing = as_dtype(spacing, np.result_type(spacing, 1.0))
    widths = as_dtype(_as_line(np.diff(spacing), f, axis) if spacing.ndim else spacing, f.dtype)
    chords = np.diff(f, axis=axis) / widths
    if spacing.ndim:
        left, right = along(axis, slice(-1)), along(axis, slice(1, None))
        weighted = chords[left] * widths[right] + chords[right] * widths[left]
        inside = weighted / (widths[left] + widths[right])
    else:
        inside = (f[along(axis, slice(2, None))] - f[along(axis, slice(-2))]) / (2 * widths)
    first, last = chords[along(axis, slice(1))], chords[along(axis, slice(-1, None))]
    return np.concatenate([first, inside, last], axis)


def _as_line(vector: Array, like: Array, axis: int) -> Array:
    """The vector laid along one axis of `like`."""
    shape = [1] * like.ndim
    shape[axis] = len(vector)
    return vector.reshape(shape)
