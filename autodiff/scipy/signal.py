"""Convolution in any number of dimensions, filters, and spectra."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.signal

from autodiff.builder.attributes import Attr
from autodiff.core.errors import ShapeError
from autodiff.core.op import OpDef
from autodiff.core.rules import Joint
from autodiff.core.tensor import Array, Tensor
from autodiff.interop.operands import conjugate
from autodiff.interop.protocols import Unsupported
from autodiff.ops.arguments import along, as_array, as_dtype, check_choice
from autodiff.ops.define import declare
from autodiff.ops.fourier import copies
from autodiff.scipy import kernels
from autodiff.scipy.mirroring import linear_along_axis, mirror, replaces

__getattr__, __dir__ = mirror(__name__)


def _convolve_back(g: Array, x: Array, other: Array, mode: str, method: str) -> Array:
    """The gradient is a convolution with the mirror image of the other input."""
    grows = mode == "valid" and x.size > other.size
    return _convolve(g, np.flip(other), mode="full" if grows else "valid", method=method)


_convolve: OpDef = declare(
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
    padded = _padded(later, later.shape[-1] + count - 1)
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
    "SciPyLinearFilter",
    kernels.linear_filter,
    Joint(_filter_rule),
    batch=_filter_batch,
    label="lfilter",
)


def _padded(x: Array, size: int) -> Array:
    return np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, size - x.shape[-1])])


def _axis_last(x: Array, axis: int) -> Array:
    x = as_array(x)
    return x if axis in (-1, x.ndim - 1) else np.moveaxis(x, axis, -1)


def _axis_back(y: Array, axis: int) -> Array:
    return y if axis in (-1, y.ndim - 1) else np.moveaxis(y, -1, axis)


def _coefficients(c: Array) -> Array:
    return np.atleast_1d(as_array(c))


@replaces(scipy.signal.lfilter)
def lfilter(b: Array, a: Array, x: Array, axis: int = -1, zi: Array = None) -> Any:
    b, a, x = _coefficients(b), _coefficients(a), _axis_last(x, axis)
    y = _filter(b, a, x)
    if zi is None:
        return _axis_back(y, axis)
    # The state is what earlier samples add to the coming right-hand sides of the equation.
    zi, length, one = _axis_last(zi, axis), x.shape[-1], np.ones(1, y.dtype)
    if zi.shape[-1] != max(len(a), len(b)) - 1:
        raise ShapeError(f"zi needs {max(len(a), len(b)) - 1} values, but has shape {zi.shape}.")
    total = length + zi.shape[-1]
    carried = _padded(zi, total) * a[0]
    y = y + _filter(one, a, carried[..., :length])
    left = carried + _filter(b, one, _padded(x, total)) - _filter(a, one, _padded(y, total))
    return _axis_back(y, axis), _axis_back(left[..., length:] / a[0], axis)


def _sections(sos: Array) -> list[tuple[Array, Array]]:
    sos = np.atleast_2d(as_array(sos))
    if sos.ndim != 2 or sos.shape[1] != 6:
        raise ShapeError(f"sos must have a row of 6 coefficients per section, not {sos.shape}.")
    return [(section[:3], section[3:]) for section in sos]


@replaces(scipy.signal.sosfilt)
def sosfilt(sos: Array, x: Array, axis: int = -1, zi: Array = None) -> Any:
    sections, states = _sections(sos), []
    if zi is not None and len(zi) != len(sections):
        raise ShapeError(f"zi needs a state for each of {len(sections)} sections, not {len(zi)}.")
    for i, (b, a) in enumerate(sections):
        if zi is None:
            x = lfilter(b, a, x, axis)
        else:
            x, state = lfilter(b, a, x, axis, zi[i])
            states.append(state)
    return x if zi is None else (x, np.stack(states))


def _there_and_back(
    sections: Sequence[tuple[Array, Array]], x: Array, axis: int, padtype: Any, margin: int
) -> Array:
    """Filter forwards and then backwards, each time as if the first sample had always been."""
    check_choice("padtype", padtype, ("odd", "even", "constant", None))
    x, margin = _axis_last(x, axis), margin if padtype else 0
    if x.shape[-1] <= margin:
        raise ShapeError(f"The signal must be longer than padlen, which is {margin}.")
    widths = [(0, 0)] * (x.ndim - 1) + [(margin, margin)]
    edges, mirrored = np.pad(x, widths, "edge"), np.pad(x, widths, "reflect")
    y = 2 * edges - mirrored if padtype == "odd" else mirrored if padtype == "even" else edges
    for _ in range(2):
        for b, a in sections:
            y = _filter(b, a, y - y[..., :1]) + y[..., :1] * (b.sum() / a.sum())
        y = y[..., ::-1]
    return _axis_back(y[..., margin : margin + x.shape[-1]], axis)


@replaces(scipy.signal.filtfilt)
def filtfilt(
    b: Array, a: Array, x: Array, axis: int = -1, padtype: Any = "odd", padlen: Any = None
) -> Array:
    b, a = _coefficients(b), _coefficients(a)
    margin = 3 * max(len(a), len(b)) if padlen is None else padlen
    return _there_and_back([(b, a)], x, axis, padtype, margin)


@replaces(scipy.signal.sosfiltfilt)
def sosfiltfilt(
    sos: Array, x: Array, axis: int = -1, padtype: Any = "odd", padlen: Any = None
) -> Array:
    sections = _sections(sos)
    if padlen is None:
        first_order = min(int(sum(pair[i][2] == 0 for pair in sections)) for i in (0, 1))
        padlen = 3 * (2 * len(sections) + 1 - first_order)
    return _there_and_back(sections, x, axis, padtype, padlen)


decimate = linear_along_axis(scipy.signal.decimate, "x")
resample = linear_along_axis(scipy.signal.resample, "x")
resample_poly = linear_along_axis(scipy.signal.resample_poly, "x")
savgol_filter = linear_along_axis(scipy.signal.savgol_filter, "x")


@replaces(scipy.signal.detrend)
def detrend(data: Array, axis: int = -1, type: str = "linear") -> Array:
    check_choice("type", type, ("linear", "l", "constant", "c"))
    x = _axis_last(data, axis)
    x = x - x.mean(axis=-1, keepdims=True)
    if type.startswith("l") and x.shape[-1] > 1:
        ramp = np.linspace(-1, 1, x.shape[-1], dtype=np.finfo(x.dtype).dtype)
        x = x - (x @ ramp)[..., None] * (ramp / (ramp @ ramp))
    return _axis_back(x, axis)


# Spectra.


@replaces(scipy.signal.freqz)
def freqz(
    b: Array, a: Array = 1, worN: Any = 512, whole: bool = False, fs: float = 2 * np.pi
) -> tuple[Array, Array]:
    b, a = _coefficients(b), _coefficients(a)
    if b.ndim > 1 or a.ndim > 1:
        raise Unsupported("several filters at once")
    is_given = isinstance(worN, Tensor) and (worN.ndim or worN.dtype.kind == "f")
    w = np.atleast_1d(worN) if is_given else scipy.signal.freqz(1, 1, worN, whole, fs=fs)[0]
    delays = np.exp(w[..., None] * (-2j * np.pi / fs * np.arange(max(len(a), len(b)))))
    return w, (delays[..., : len(b)] @ b) / (delays[..., : len(a)] @ a)


@replaces(scipy.signal.hilbert)
def hilbert(x: Array, N: int | None = None, axis: int = -1) -> Array:
    half = np.fft.rfft(_axis_last(x, axis), N)
    N = N or as_array(x).shape[axis]
    return _axis_back(np.fft.ifft(half * copies(half, N, -1), N), axis)


_detrend = detrend


@replaces(scipy.signal.welch)
def welch(
    x: Array,
    fs: float = 1.0,
    window: Any = "hann",
    nperseg: int | None = None,
    noverlap: int | None = None,
    nfft: int | None = None,
    detrend: Any = "constant",
    scaling: str = "density",
    axis: int = -1,
) -> tuple[Array, Array]:
    check_choice("scaling", scaling, ("density", "spectrum"))
    x = _axis_last(x, axis)
    if x.dtype.kind == "c" or callable(detrend):
        raise Unsupported("a function as detrend=" if callable(detrend) else "complex values")
    if isinstance(window, (str, tuple)):
        window = scipy.signal.get_window(window, min(nperseg or 256, x.shape[-1]))
    window = as_dtype(window, np.result_type(x, 1.0))
    size = len(window)
    hop, nfft = size - (size // 2 if noverlap is None else noverlap), nfft or size
    if hop < 1 or nfft < size or size > x.shape[-1]:
        raise ValueError("A segment must be longer than noverlap, and fit in nfft and the signal.")
    segments = x[..., np.arange(0, x.shape[-1] - size + 1, hop)[:, None] + np.arange(size)]
    half = np.fft.rfft((_detrend(segments, type=detrend) if detrend else segments) * window, nfft)
    gain = fs * (window**2).sum() if scaling == "density" else window.sum() ** 2
    power = (half.real**2 + half.imag**2).mean(axis=-2) * (copies(half, nfft, -1) / gain)
    return np.fft.rfftfreq(nfft, 1 / fs), _axis_back(power, axis)


@replaces(scipy.signal.periodogram)
def periodogram(
    x: Array,
    fs: float = 1.0,
    window: Any = "boxcar",
    nfft: int | None = None,
    detrend: Any = "constant",
    scaling: str = "density",
    axis: int = -1,
) -> Any:
    x = as_array(x)[along(axis, slice(nfft))]
    window = "boxcar" if window is None else window
    return welch(x, fs, window, x.shape[axis], 0, nfft, detrend, scaling=scaling, axis=axis)
