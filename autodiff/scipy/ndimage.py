"""Linear filters for images. Each extends the image beyond its edges, and then convolves it."""

from typing import Any

import numpy as np
import scipy.ndimage

from autodiff.core.tensor import Array
from autodiff.interop.protocols import Unsupported
from autodiff.ops.arguments import as_array, as_dtype
from autodiff.scipy.mirroring import mirror, replaces, setting
from autodiff.scipy.signal.convolution import convolve_op
from autodiff.scipy.signal.filters import axis_back, axis_last

__getattr__, __dir__ = mirror(__name__)

# What `np.pad` calls each of SciPy's modes.
_PADDINGS: dict[str, Any] = {
    **{"reflect": "symmetric", "mirror": "reflect", "nearest": "edge", "wrap": "wrap"},
    **{"grid-mirror": "symmetric", "grid-wrap": "wrap"},
    **{"constant": "constant", "grid-constant": "constant"},
}


@replaces(scipy.ndimage.convolve1d)
def convolve1d(
    input: Array,
    weights: Array,
    axis: int = -1,
    mode: str = "reflect",
    cval: Array = 0.0,
    origin: int = 0,
) -> Array:
    x, weights = as_array(input), as_array(weights)
    if x.dtype.kind != "f" or weights.dtype.kind == "c":
        raise Unsupported("complex or integer values")
    if mode not in _PADDINGS:
        raise Unsupported(f"mode={mode!r}")
    x, taps, after = axis_last(x, axis), len(weights), len(weights) // 2 + origin
    options = {"constant_values": cval} if mode.endswith("constant") else {}
    widths = [(0, 0)] * (x.ndim - 1) + [(taps - 1 - after, after)]
    rows = np.pad(x, widths, _PADDINGS[mode], **options)
    # Lay the rows end to end for one long convolution, and drop what mixes two of them.
    y = convolve_op(rows.reshape(-1), as_dtype(weights, x.dtype), method="direct")
    return axis_back(y[taps - 1 :].reshape(rows.shape)[..., : x.shape[-1]], axis)


@replaces(scipy.ndimage.correlate1d)
def correlate1d(
    input: Array,
    weights: Array,
    axis: int = -1,
    mode: str = "reflect",
    cval: Array = 0.0,
    origin: int = 0,
) -> Array:
    origin = len(weights) % 2 - 1 - origin
    return convolve1d(input, as_array(weights)[::-1], axis, None, mode, cval, origin)


@replaces(scipy.ndimage.uniform_filter1d)
def uniform_filter1d(
    input: Array,
    size: int,
    axis: int = -1,
    mode: str = "reflect",
    cval: Array = 0.0,
    origin: int = 0,
) -> Array:
    return correlate1d(input, np.ones(size) / size, axis, None, mode, cval, origin)


@replaces(scipy.ndimage.gaussian_filter1d)
def gaussian_filter1d(
    input: Array,
    sigma: Array,
    axis: int = -1,
    order: int = 0,
    mode: str = "reflect",
    cval: Array = 0.0,
    truncate: float = 4.0,
    radius: int | None = None,
) -> Array:
    radius = int(setting(truncate, "truncate") * sigma + 0.5) if radius is None else radius
    if order < 0 or radius < 0:
        raise ValueError("sigma, order and radius must not be negative.")
    offsets = np.arange(-int(radius), int(radius) + 1)
    bell = np.exp(-0.5 * (offsets / sigma) ** 2)
    previous, weights = 0, bell / bell.sum()
    for n in range(order):  # Each derivative of a Gaussian follows from the two before it.
        previous, weights = weights, -(offsets * weights + n * previous) / sigma**2
    return convolve1d(input, weights, axis, None, mode, cval)


@replaces(scipy.ndimage.gaussian_filter)
def gaussian_filter(
    input: Array,
    sigma: Array,
    order: Any = 0,
    mode: Any = "reflect",
    cval: Array = 0.0,
    truncate: float = 4.0,
    radius: Any = None,
) -> Array:
    x = as_array(input)
    sigmas = np.broadcast_to(as_array(sigma), x.ndim)
    settings = [
        np.broadcast_to(np.asarray(each), x.ndim).tolist() for each in (order, mode, radius)
    ]
    for axis, (width, n, edge, reach) in enumerate(zip(sigmas, *settings, strict=True)):
        if width > 1e-15:
            x = gaussian_filter1d(x, width, axis, n, None, edge, cval, truncate, radius=reach)
    return x
