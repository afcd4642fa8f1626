"""Convolution and correlation, in any number of dimensions."""

from typing import Any

import numpy as np
import scipy.signal

from autodiff.builder.attributes import Attr
from autodiff.core.errors import ShapeError
from autodiff.core.op import OpDef
from autodiff.core.tensor import Array
from autodiff.interop.operands import conjugate
from autodiff.ops.arguments import as_array, check_choice
from autodiff.ops.define import declare
from autodiff.scipy import kernels
from autodiff.scipy.mirroring import replaces


def _convolve_back(g: Array, x: Array, other: Array, mode: str, method: str) -> Array:
    """The gradient is a convolution with the mirror image of the other input."""
    grows = mode == "valid" and x.size > other.size
    return convolve_op(g, np.flip(other), mode="full" if grows else "valid", method=method)


convolve_op: OpDef = declare(
    "SciPyConvolveNd",
    kernels.convolve_nd,
    lambda g, y, a, b, **attrs: _convolve_back(g, a, b, **attrs),
    lambda g, y, a, b, **attrs: _convolve_back(g, b, a, **attrs),
    attrs={
        "mode": Attr("string", "full", allowed=("full", "valid")),
        "method": Attr("string", "auto", allowed=("auto", "direct", "fft")),
    },
    family="bilinear",
    label="convolve",
)


def _middle(full: Array, shape: tuple[int, ...], shift: int = 0) -> Array:
    """The part that mode="same" keeps. With `shift=1`, the odd element is cut from the front."""
    starts = [(whole - size + shift) // 2 for whole, size in zip(full.shape, shape, strict=True)]
    return full[tuple(slice(i, i + size) for i, size in zip(starts, shape, strict=True))]


@replaces(scipy.signal.convolve)
def convolve(in1: Array, in2: Array, mode: str = "full", method: str = "auto") -> Array:
    check_choice("mode", mode, ("full", "valid", "same"))
    in1, in2 = as_array(in1), as_array(in2)
    if mode == "same":
        return _middle(convolve_op(in1, in2, method=method), in1.shape)
    return convolve_op(in1, in2, mode=mode, method=method)


@replaces(scipy.signal.correlate)
def correlate(in1: Array, in2: Array, mode: str = "full", method: str = "auto") -> Array:
    return convolve(in1, conjugate(np.flip(as_array(in2))), mode, method)


@replaces(scipy.signal.fftconvolve)
def fftconvolve(in1: Array, in2: Array, mode: str = "full") -> Array:
    return convolve(in1, in2, mode, "fft")


@replaces(scipy.signal.oaconvolve)
def oaconvolve(in1: Array, in2: Array, mode: str = "full") -> Array:
    return convolve(in1, in2, mode, "fft")


def _with_boundary(
    image: Array, kernel: Array, mode: str, boundary: str, fill: Array, shift: int
) -> Array:
    """Convolve an image that continues beyond its edges as `boundary` says."""
    paddings: dict[str, Any] = {"fill": "constant", "wrap": "wrap", "symm": "symmetric"}
    check_choice("boundary", boundary, tuple(paddings))
    check_choice("mode", mode, ("full", "valid", "same"))
    if image.ndim != 2 or kernel.ndim != 2:
        raise ShapeError(f"Both inputs must be matrices, not {image.shape} and {kernel.shape}.")
    if mode == "valid":
        return convolve_op(image, kernel, mode="valid")
    options = {"constant_values": fill} if boundary == "fill" else {}
    padded = np.pad(image, [(n - 1, n - 1) for n in kernel.shape], paddings[boundary], **options)
    full = convolve_op(padded, kernel, mode="valid")
    return _middle(full, image.shape, shift) if mode == "same" else full


@replaces(scipy.signal.convolve2d)
def convolve2d(
    in1: Array, in2: Array, mode: str = "full", boundary: str = "fill", fillvalue: Array = 0
) -> Array:
    return _with_boundary(as_array(in1), as_array(in2), mode, boundary, fillvalue, shift=0)


@replaces(scipy.signal.correlate2d)
def correlate2d(
    in1: Array, in2: Array, mode: str = "full", boundary: str = "fill", fillvalue: Array = 0
) -> Array:
    kernel = conjugate(np.flip(as_array(in2)))
    return _with_boundary(as_array(in1), kernel, mode, boundary, fillvalue, shift=1)
