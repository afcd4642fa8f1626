"""Fourier transforms, which are NumPy's, and the cosine and sine transforms."""

import math
from functools import partial
from typing import Any

import numpy as np
import scipy.fft

from autodiff.builder.attributes import Attr
from autodiff.core.op import OpDef
from autodiff.core.tensor import Array
from autodiff.ops import fourier
from autodiff.ops.arguments import as_array, check_choice
from autodiff.ops.batch_rules import along_axis_batch
from autodiff.ops.define import linear
from autodiff.scipy import kernels
from autodiff.scipy.mirroring import Function, mirror, replaces

__getattr__, __dir__ = mirror(__name__)


def _of_one_axis(name: str, transform: Function) -> Function:
    def ours(x: Array, n: Any = None, axis: int = -1, norm: Any = None) -> Array:
        return transform(as_array(x), n, axis, norm)

    return replaces(getattr(scipy.fft, name))(ours)


def _of_axes(name: str, transform: Function) -> Function:
    default = (-2, -1) if name.endswith("2") else None

    def ours(x: Array, s: Any = None, axes: Any = default, norm: Any = None) -> Array:
        return transform(as_array(x), s, axes, norm)

    return replaces(getattr(scipy.fft, name))(ours)


fft, ifft = _of_one_axis("fft", fourier.fft), _of_one_axis("ifft", fourier.ifft)
rfft, irfft = _of_one_axis("rfft", fourier.rfft), _of_one_axis("irfft", fourier.irfft)
hfft, ihfft = _of_one_axis("hfft", fourier.hfft), _of_one_axis("ihfft", fourier.ihfft)
fft2, ifft2 = _of_axes("fft2", fourier.fftn), _of_axes("ifft2", fourier.ifftn)
fftn, ifftn = _of_axes("fftn", fourier.fftn), _of_axes("ifftn", fourier.ifftn)
rfft2, irfft2 = _of_axes("rfft2", fourier.rfftn), _of_axes("irfft2", fourier.irfftn)
rfftn, irfftn = _of_axes("rfftn", fourier.rfftn), _of_axes("irfftn", fourier.irfftn)

_INVERSE_TYPE = {1: 1, 2: 3, 3: 2, 4: 4}

# The transform is orthonormal, so its transpose is its inverse.
_orthonormal: OpDef = linear(
    "SciPyDct",
    kernels.cosine_transform,
    lambda g, y, x, type, **attrs: _orthonormal(g, type=_INVERSE_TYPE[type], **attrs),
    attrs={"type": Attr("int", 2), "axis": Attr("int", -1), "sine": Attr("bool", False)},
    reads="",
    batch=along_axis_batch,
    label="dct",
)


def _cosine_transform(
    sine: bool,
    inverse: bool,
    x: Array,
    type: int = 2,
    n: Any = None,
    axis: int = -1,
    norm: Any = None,
) -> Array:
    """SciPy's other norms scale the orthonormal transform, and weigh its ends differently."""
    check_choice("type", type, tuple(_INVERSE_TYPE))
    check_choice("norm", norm, (None, *fourier.OPPOSITE_NORM))
    x, type = fourier.resized(x, n, axis), _INVERSE_TYPE[type] if inverse else type
    transform = partial(_orthonormal, type=type, axis=axis, sine=sine)
    if norm == "ortho":
        return transform(x)
    size = x.shape[axis]
    ends = np.ones(size, np.finfo(np.result_type(x, 1.0)).dtype)
    ends[{1: [] if sine else [0, -1], 4: []}.get(type, [-1 if sine else 0])] = math.sqrt(2)
    ends = ends.reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim))
    y = transform(x if type == 2 else x / ends)
    period = 2 * (size if type > 1 else size + 1 if sine else size - 1)
    scale: float = period ** (-0.5 if (norm == "forward") != inverse else 0.5)
    return y * (scale if type == 3 else scale * ends)


def _cosine_transforms(
    sine: bool,
    inverse: bool,
    x: Array,
    type: int = 2,
    s: Any = None,
    axes: Any = None,
    norm: Any = None,
) -> Array:
    x = as_array(x)
    for n, axis in fourier.sizes_and_axes(x, s, axes):
        x = _cosine_transform(sine, inverse, x, type, n, axis, norm)
    return x


def _cosine(name: str) -> Function:
    transform = _cosine_transforms if name.endswith("n") else _cosine_transform
    ours = partial(transform, "dst" in name, name.startswith("i"))
    ours.__module__ = __name__
    return replaces(getattr(scipy.fft, name))(ours)


dct, idct, dctn, idctn = map(_cosine, ["dct", "idct", "dctn", "idctn"])
dst, idst, dstn, idstn = map(_cosine, ["dst", "idst", "dstn", "idstn"])


@replaces(scipy.fft.fftshift)
def fftshift(x: Array, axes: Any = None) -> Array:
    return fourier.fftshift(as_array(x), axes)


@replaces(scipy.fft.ifftshift)
def ifftshift(x: Array, axes: Any = None) -> Array:
    return fourier.ifftshift(as_array(x), axes)
