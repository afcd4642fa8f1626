"""Convolution in any number of dimensions, and recursive filters."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.signal

from autodiff.builder.attributes import Attr
from autodiff.core.errors import ShapeError
from autodiff.core.op import OpDef
from autodiff.core.rules import Joint
from autodiff.core.tensor import Array
from autodiff.ops.arguments import as_array, check_choice, conjugate
from autodiff.ops.define import declare
from autodiff.scipy import kernels
from autodiff.scipy.mirroring import mirror, replaces

__getattr__, __dir__ = mirror(__name__)


def _convolve_back(g: Array, x: Array, other: Array, mode: str, method: str) -> Array:
    """The gradient is a convolution with the mirror image of the other input."""
    grows = mode == "valid" and x.size > other.size
    return _convolve(g, np.flip(other), mode="full" if grows else "valid", method=method)


_convolve: OpDef = declare(
    "ConvolveNd",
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
        return _middle(_convolve(in1, in2, method=method), in1.shape)
    return _convolve(in1, in2, mode=mode, method=method)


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
        return _convolve(image, kernel, mode="valid")
    options = {"constant_values": fill} if boundary == "fill" else {}
    padded = np.pad(image, [(n - 1, n - 1) for n in kernel.shape], paddings[boundary], **options)
    full = _convolve(padded, kernel, mode="valid")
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


def _lagged_products(later: Array, earlier: Array, count: int) -> Array:
    """For each lag k below `count`, the sum of later[..., t + k] * earlier[..., t]."""
    padded = np.pad(later, [(0, 0)] * (later.ndim - 1) + [(0, count - 1)])
    return _convolve(padded, np.flip(earlier), mode="valid").reshape(count)


def _filter_rule(
    needed: Sequence[bool], g: Array, y: Array, b: Array, a: Array, x: Array
) -> list[Array]:
    """The gradient runs through the same filter, backwards in time."""
    backwards = g[..., ::-1]
    g_x = _filter(b, a, backwards)[..., ::-1] if needed[2] else None
    if not needed[0] and not needed[1]:
        return [None, None, g_x]
    g_equation = _filter(np.ones(1, a.dtype), a, backwards)[..., ::-1]
    g_b = _lagged_products(g_equation, x, len(b)) if needed[0] else None
    g_a = -_lagged_products(g_equation, y, len(a)) if needed[1] else None
    return [g_b, g_a, g_x]


def _filter_batch(op: OpDef, mapped: Sequence[bool], b: Array, a: Array, x: Array) -> Array:
    return NotImplemented if mapped[0] or mapped[1] else op(b, a, x)


_filter: OpDef = declare(
    "LinearFilter", kernels.linear_filter, Joint(_filter_rule), batch=_filter_batch, label="lfilter"
)


@replaces(scipy.signal.lfilter)
def lfilter(b: Array, a: Array, x: Array, axis: int = -1) -> Array:
    b, a, x = np.atleast_1d(as_array(b)), np.atleast_1d(as_array(a)), as_array(x)
    if axis in (-1, x.ndim - 1):
        return _filter(b, a, x)
    return np.moveaxis(_filter(b, a, np.moveaxis(x, axis, -1)), -1, axis)


@replaces(scipy.signal.sosfilt)
def sosfilt(sos: Array, x: Array, axis: int = -1) -> Array:
    sos = np.atleast_2d(as_array(sos))
    if sos.ndim != 2 or sos.shape[1] != 6:
        raise ShapeError(f"sos must have a row of 6 coefficients per section, not {sos.shape}.")
    for section in sos:
        x = lfilter(section[:3], section[3:], x, axis)
    return x
