"""Smoothing filters, which are linear along each axis."""

import numpy as np
import scipy.ndimage

from autodiff.core.tensor import Array
from autodiff.ops.arguments import as_array
from autodiff.scipy.mirroring import linear_along_axis, mirror, replaces, setting

__getattr__, __dir__ = mirror(__name__)

convolve1d = linear_along_axis(scipy.ndimage.convolve1d, "input")
correlate1d = linear_along_axis(scipy.ndimage.correlate1d, "input")
gaussian_filter1d = linear_along_axis(scipy.ndimage.gaussian_filter1d, "input")
uniform_filter1d = linear_along_axis(scipy.ndimage.uniform_filter1d, "input")


@replaces(scipy.ndimage.gaussian_filter)
def gaussian_filter(
    input: Array, sigma: Array, order: Array = 0, mode: Array = "reflect", truncate: float = 4.0
) -> Array:
    x = as_array(input)
    sigma = setting(sigma, "sigma")
    settings = [np.broadcast_to(np.asarray(each), x.ndim).tolist() for each in (sigma, order, mode)]
    for axis, (width, derivative, edge) in enumerate(zip(*settings, strict=True)):
        if width > 1e-15:
            x = gaussian_filter1d(x, width, axis, derivative, mode=edge, truncate=truncate)
    return x
