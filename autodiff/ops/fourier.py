"""Discrete Fourier transforms. Three ops work along one axis, and the rest are made of them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autodiff.builder.attributes import Attr
from autodiff.core.op import OpDef
from autodiff.core.tensor import Array
from autodiff.interop.operands import conjugate
from autodiff.interop.protocols import implements
from autodiff.ops.arguments import along, as_array, refuse
from autodiff.ops.batch_rules import along_axis_batch
from autodiff.ops.define import linear

OPPOSITE_NORM = {"backward": "forward", "ortho": "ortho", "forward": "backward"}
"""With the opposite `norm`, an inverse transform has the scale factor of the forward one."""

_ATTRS = {"axis": Attr("int", -1), "norm": Attr("string", "backward", allowed=tuple(OPPOSITE_NORM))}
_ALONG_AXIS: dict[str, Any] = {"batch": along_axis_batch, "reads": ""}


def _fft(x: Array, axis: int, norm: Any, inverse: bool) -> Array:
    """The discrete Fourier transform, or its inverse."""
    return (np.fft.ifft if inverse else np.fft.fft)(x, axis=axis, norm=norm)


def _rfft(x: Array, axis: int, norm: Any) -> Array:
    """The first half of the spectrum of real samples. The other half is its mirror image."""
    return np.fft.rfft(x, axis=axis, norm=norm)


def _irfft(x: Array, n: int, axis: int, norm: Any) -> Array:
    """The n real samples that have this half of a spectrum."""
    return np.fft.irfft(x, n, axis=axis, norm=norm)


def copies(half: Array, n: int, axis: int, power: int = 1) -> np.ndarray:
    """How often each frequency of a half spectrum occurs in the whole one, to some power."""
    counts = np.empty(n // 2 + 1, half.dtype.char.lower())  # The real dtype of that precision.
    counts.fill(2.0**power)
    counts[0] = counts[(n + 1) // 2 :] = 1
    axes_after = half.ndim - 1 - axis % half.ndim
    return counts.reshape(-1, *[1] * axes_after) if axes_after else counts


def _rfft_rule(g: Array, y: Array, x: Array, axis: int, norm: str) -> Array:
    n = x.shape[axis]
    shared = conjugate(g) * copies(g, n, axis, power=-1)
    return irfft_op(shared, n=n, axis=axis, norm=OPPOSITE_NORM[norm])


def _irfft_rule(g: Array, y: Array, x: Array, n: int, axis: int, norm: str) -> Array:
    half = rfft_op(g, axis=axis, norm=OPPOSITE_NORM[norm])
    return conjugate(half) * copies(half, n, axis)


# The matrix of the transform is symmetric, so the transform is its own rule.
fft_op: OpDef = linear(
    "NumPyFft",
    _fft,
    lambda g, y, x, **attrs: fft_op(g, **attrs),
    attrs=_ATTRS | {"inverse": Attr("bool", False)},
    **_ALONG_AXIS,
)
rfft_op: OpDef = linear("NumPyRfft", _rfft, _rfft_rule, attrs=_ATTRS, **_ALONG_AXIS)
irfft_op: OpDef = linear(
    "NumPyIrfft", _irfft, _irfft_rule, attrs={"n": Attr("int"), **_ATTRS}, **_ALONG_AXIS
)


def resized(x: Array, n: int | None, axis: int) -> Array:
    """`x` cut, or padded with zeros, to `n` elements along an axis."""
    x = as_array(x)
    size = x.shape[axis]
    if n is None or n == size:
        return x
    if n < 1:
        raise ValueError(f"An FFT needs at least one point, not n={n}.")
    if n < size:
        return x[along(axis, slice(n))]
    return np.pad(x, [(0, (n - size) * (i == axis % x.ndim)) for i in range(x.ndim)])


@implements(np.fft.fft)
def fft(a: Array, n: Any = None, axis: int = -1, norm: Any = None, out: Any = None) -> Array:
    refuse(out=out)
    return fft_op(resized(a, n, axis), axis=axis, norm=norm or "backward")


@implements(np.fft.ifft)
def ifft(a: Array, n: Any = None, axis: int = -1, norm: Any = None, out: Any = None) -> Array:
    refuse(out=out)
    return fft_op(resized(a, n, axis), axis=axis, norm=norm or "backward", inverse=True)


@implements(np.fft.rfft)
def rfft(a: Array, n: Any = None, axis: int = -1, norm: Any = None, out: Any = None) -> Array:
    refuse(out=out)
    return rfft_op(resized(a, n, axis), axis=axis, norm=norm or "backward")


@implements(np.fft.irfft)
def irfft(a: Array, n: Any = None, axis: int = -1, norm: Any = None, out: Any = None) -> Array:
    refuse(out=out)
    n = 2 * (a.shape[axis] - 1) if n is None else n
    return irfft_op(resized(a, n // 2 + 1, axis), n=n, axis=axis, norm=norm or "backward")


@implements(np.fft.hfft)
def hfft(a: Array, n: Any = None, axis: int = -1, norm: Any = None) -> Array:
    return irfft(conjugate(a), n, axis, OPPOSITE_NORM.get(norm or "backward", norm))


@implements(np.fft.ihfft)
def ihfft(a: Array, n: Any = None, axis: int = -1, norm: Any = None) -> Array:
    return conjugate(rfft(a, n, axis, OPPOSITE_NORM.get(norm or "backward", norm)))


def sizes_and_axes(x: Array, s: Any, axes: Any) -> list[tuple[int | None, int]]:
    """The length to transform along each axis. By default that is all of every axis."""
    s, axes = [None if each is None else np.atleast_1d(each).tolist() for each in (s, axes)]
    if axes is None:
        axes = range(-(x.ndim if s is None else len(s)), 0)
    if s is not None and len(s) != len(axes):
        raise ValueError(f"s={s} and axes={list(axes)} must have the same length.")
    pairs = zip([None] * len(axes) if s is None else s, axes, strict=True)
    return [(x.shape[axis] if n == -1 else n, axis) for n, axis in pairs]


def _along_each(
    transform: Callable[..., Array], x: Array, steps: Sequence[Any], norm: Any
) -> Array:
    for n, axis in reversed(steps):
        x = transform(x, n, axis, norm)
    return x


@implements(np.fft.fftn)
def fftn(a: Array, s: Any = None, axes: Any = None, norm: Any = None) -> Array:
    return _along_each(fft, a, sizes_and_axes(a, s, axes), norm)


@implements(np.fft.ifftn)
def ifftn(a: Array, s: Any = None, axes: Any = None, norm: Any = None) -> Array:
    return _along_each(ifft, a, sizes_and_axes(a, s, axes), norm)


@implements(np.fft.rfftn)
def rfftn(a: Array, s: Any = None, axes: Any = None, norm: Any = None) -> Array:
    *others, last = sizes_and_axes(a, s, axes)
    return _along_each(fft, rfft(a, *last, norm), others, norm)


@implements(np.fft.irfftn)
def irfftn(a: Array, s: Any = None, axes: Any = None, norm: Any = None) -> Array:
    *others, last = sizes_and_axes(a, s, axes)
    return irfft(_along_each(ifft, a, others, norm), *last, norm)


@implements(np.fft.fft2)
def fft2(a: Array, s: Any = None, axes: Any = (-2, -1), norm: Any = None) -> Array:
    return fftn(a, s, axes, norm)


@implements(np.fft.ifft2)
def ifft2(a: Array, s: Any = None, axes: Any = (-2, -1), norm: Any = None) -> Array:
    return ifftn(a, s, axes, norm)


@implements(np.fft.rfft2)
def rfft2(a: Array, s: Any = None, axes: Any = (-2, -1), norm: Any = None) -> Array:
    return rfftn(a, s, axes, norm)


@implements(np.fft.irfft2)
def irfft2(a: Array, s: Any = None, axes: Any = (-2, -1), norm: Any = None) -> Array:
    return irfftn(a, s, axes, norm)


@implements(np.fft.fftshift)
def fftshift(x: Array, axes: Any = None) -> Array:
    return _rolled_halfway(x, axes, 1)


@implements(np.fft.ifftshift)
def ifftshift(x: Array, axes: Any = None) -> Array:
    return _rolled_halfway(x, axes, -1)


def _rolled_halfway(x: Array, axes: Any, way: int) -> Array:
    axes = [axis for _, axis in sizes_and_axes(x, None, axes)]
    return np.roll(x, [way * (x.shape[axis] // 2) for axis in axes], axes)
