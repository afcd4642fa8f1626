"""Spectra, of a whole signal or of its segments, and the chirp that sweeps through one."""

from typing import Any

import numpy as np
import scipy.signal
from scipy.special import exprel

from autodiff.core.errors import ShapeError
from autodiff.core.tensor import Array
from autodiff.interop.protocols import Unsupported
from autodiff.ops.arguments import along, as_array, as_dtype, check_choice
from autodiff.ops.fourier import copies
from autodiff.scipy.mirroring import replaces
from autodiff.scipy.signal.filters import axis_back, axis_last, extended, zero_padded
from autodiff.scipy.signal.filters import detrend as remove_trend
from autodiff.scipy.signal.windows import get_window


@replaces(scipy.signal.hilbert)
def hilbert(x: Array, N: int | None = None, axis: int = -1) -> Array:
    half = np.fft.rfft(axis_last(x, axis), N)
    N = N or as_array(x).shape[axis]
    return axis_back(np.fft.ifft(half * copies(half, N, -1), N), axis)


def _window(window: Any, nperseg: int | None, length: int) -> Array:
    """The weights of one segment. A window that is given by name shrinks to fit the signal."""
    if isinstance(window, (str, tuple)):
        return get_window(window, min(256 if nperseg is None else int(nperseg), length))
    window = as_array(window)
    if window.ndim != 1 or nperseg not in (None, len(window)) or len(window) > length:
        raise ShapeError(f"The window must have nperseg values, at most {length}: {window.shape}.")
    return window


def _hop(size: int, noverlap: int | None, nfft: int | None) -> int:
    """How many samples lie between the starts of two segments."""
    hop = size - (size // 2 if noverlap is None else int(noverlap))
    if hop < 1 or (nfft is not None and nfft < size):
        raise ValueError("A segment must be longer than noverlap, and no longer than nfft.")
    return hop


def _gain(window: Array, fs: Array, is_density: bool) -> Array:
    return np.sqrt(fs * np.sum(window**2)) if is_density else abs(np.sum(window))


def _short_time(
    x: Array,
    fs: Array,
    window: Array,
    noverlap: int | None,
    nfft: int | None,
    detrend: Any,
    onesided: bool,
    scaling: str,
) -> tuple[Array, Array, Array, Array]:
    """The frequencies, the middle sample of each segment, and a row of amplitudes per segment.

    The last result says how many frequencies of the whole spectrum each column stands for.
    """
    check_choice("scaling", scaling, ("density", "spectrum"))
    if callable(detrend) or window.dtype.kind == "c":
        raise Unsupported("a function as detrend=" if callable(detrend) else "a complex window=")
    size = len(window)
    starts = np.arange(0, x.shape[-1] - size + 1, _hop(size, noverlap, nfft))
    segments, nfft = x[..., starts[:, None] + np.arange(size)], int(nfft or size)
    weights = window / _gain(window, fs, scaling == "density")
    segments = remove_trend(segments, type=detrend) if detrend else segments
    segments = segments * as_dtype(weights, np.finfo(np.result_type(x, np.float32)).dtype)
    spacing, middles = 1 / (nfft * (1 / fs)), starts + size / 2
    if onesided and x.dtype.kind != "c":
        half = np.fft.rfft(segments, nfft)
        return np.arange(nfft // 2 + 1) * spacing, middles, half, copies(half, nfft, -1)
    return (
        np.fft.ifftshift(np.arange(nfft) - nfft // 2) * spacing,
        middles,
        np.fft.fft(segments, nfft),
        1,
    )


def _frequency_and_time(rows: Array, axis: int) -> Array:
    """Put frequency where the signal had its time axis, and the segments last."""
    return np.moveaxis(rows, -1, axis - 1 if axis < 0 else axis)


@replaces(scipy.signal.stft)
def stft(
    x: Array,
    fs: float = 1.0,
    window: Any = "hann",
    nperseg: int | None = 256,
    noverlap: int | None = None,
    nfft: int | None = None,
    detrend: Any = False,
    return_onesided: bool = True,
    boundary: str | None = "zeros",
    padded: bool = True,
    axis: int = -1,
    scaling: str = "spectrum",
) -> tuple[Array, Array, Array]:
    check_choice("scaling", scaling, ("spectrum", "psd"))
    check_choice("boundary", boundary, ("zeros", "odd", "even", "constant", None))
    x = axis_last(x, axis)
    window = _window(window, nperseg, x.shape[-1])
    size, margin = len(window), len(window) // 2 if boundary else 0
    x = extended(x, margin, boundary)
    if padded:
        x = zero_padded(x, x.shape[-1] + (size - x.shape[-1]) % _hop(size, noverlap, nfft) % size)
    scaling = "density" if scaling == "psd" else scaling
    f, middles, rows, _ = _short_time(
        x, fs, window, noverlap, nfft, detrend, return_onesided, scaling
    )
    return f, middles / fs - (size / 2 / fs if boundary else 0), _frequency_and_time(rows, axis)


def _overlap_add(segments: Array, hop: int) -> Array:
    """The sum of the rows, each of which starts `hop` samples after the one before."""
    *outer, count, size = segments.shape
    offsets, total = range(0, size, hop), 0
    for offset in offsets:
        # These parts of the segments lie end to end.
        parts = zero_padded(segments[..., offset : offset + hop], hop).reshape(*outer, -1)
        total = total + np.pad(parts, [(0, 0)] * len(outer) + [(offset, offsets[-1] - offset)])
    return as_array(total)[..., : (count - 1) * hop + size]


@replaces(scipy.signal.istft)
def istft(
    Zxx: Array,
    fs: float = 1.0,
    window: Any = "hann",
    nperseg: int | None = None,
    noverlap: int | None = None,
    nfft: int | None = None,
    input_onesided: bool = True,
    boundary: bool = True,
    scaling: str = "spectrum",
) -> tuple[Array, Array]:
    check_choice("scaling", scaling, ("spectrum", "psd"))
    rows = np.swapaxes(as_array(Zxx), -1, -2)
    usual = 2 * (rows.shape[-1] - 1) if input_onesided else rows.shape[-1]
    size = usual if nperseg is None else int(nperseg)
    nfft = int(nfft or (size if input_onesided and size == usual + 1 else usual))
    hop = _hop(size, noverlap, nfft)
    segments = (np.fft.irfft if input_onesided else np.fft.ifft)(rows, nfft)[..., :size]
    window = as_dtype(_window(window, size, size), segments.dtype)
    gain = _gain(window, fs, True) if scaling == "psd" else np.sum(window)
    weight = _overlap_add(np.broadcast_to(window**2, segments.shape[-2:]), hop)
    x = _overlap_add(segments * (window * gain), hop) / np.where(weight.real > 1e-10, weight, 1)
    x = x[..., size // 2 : -(size // 2)] if boundary else x
    return np.arange(len(x)) / fs, x


@replaces(scipy.signal.spectrogram)
def spectrogram(
    x: Array,
    fs: float = 1.0,
    window: Any = ("tukey", 0.25),
    nperseg: int | None = None,
    noverlap: int | None = None,
    nfft: int | None = None,
    detrend: Any = "constant",
    return_onesided: bool = True,
    scaling: str = "density",
    axis: int = -1,
    mode: str = "psd",
) -> tuple[Array, Array, Array]:
    check_choice("mode", mode, ("psd", "complex", "magnitude", "angle", "phase"))
    x = axis_last(x, axis)
    window = _window(window, nperseg, x.shape[-1])
    noverlap = len(window) // 8 if noverlap is None else noverlap
    f, middles, rows, counts = _short_time(
        x, fs, window, noverlap, nfft, detrend, return_onesided, scaling
    )
    if mode == "psd":
        rows = (rows.real**2 + rows.imag**2) * counts
    elif mode != "complex":
        rows = abs(rows) if mode == "magnitude" else np.angle(rows)
    return f, middles / fs, _frequency_and_time(np.unwrap(rows) if mode == "phase" else rows, axis)


@replaces(scipy.signal.csd)
def csd(
    x: Array,
    y: Array,
    fs: float = 1.0,
    window: Any = "hann",
    nperseg: int | None = None,
    noverlap: int | None = None,
    nfft: int | None = None,
    detrend: Any = "constant",
    return_onesided: bool = True,
    scaling: str = "density",
    axis: int = -1,
) -> tuple[Array, Array]:
    signals = [axis_last(each, axis) for each in ([x] if x is y else [x, y])]
    length = max(each.shape[-1] for each in signals)
    onesided = return_onesided and np.result_type(*signals).kind != "c"
    settings = fs, _window(window, nperseg, length), noverlap, nfft, detrend, onesided, scaling
    f, _, rows, counts = _short_time(zero_padded(signals[0], length), *settings)
    if x is y:
        products = rows.real**2 + rows.imag**2
    else:
        products = rows.conj() * _short_time(zero_padded(signals[1], length), *settings)[2]
    return f, axis_back(products.mean(axis=-2) * counts, axis)


@replaces(scipy.signal.welch)
def welch(
    x: Array,
    fs: float = 1.0,
    window: Any = "hann",
    nperseg: int | None = None,
    noverlap: int | None = None,
    nfft: int | None = None,
    detrend: Any = "constant",
    return_onesided: bool = True,
    scaling: str = "density",
    axis: int = -1,
) -> tuple[Array, Array]:
    f, power = csd(
        x, x, fs, window, nperseg, noverlap, nfft, detrend, return_onesided, scaling, axis
    )
    return f, power.real


@replaces(scipy.signal.coherence)
def coherence(
    x: Array,
    y: Array,
    fs: float = 1.0,
    window: Any = "hann",
    nperseg: int | None = None,
    noverlap: int | None = None,
    nfft: int | None = None,
    detrend: Any = "constant",
    axis: int = -1,
) -> tuple[Array, Array]:
    settings = fs, window, nperseg, noverlap, nfft, detrend
    f, cross = csd(x, y, *settings, axis=axis)
    power_x, power_y = (welch(each, *settings, axis=axis)[1] for each in (x, y))
    return f, (cross.real**2 + cross.imag**2) / power_x / power_y


@replaces(scipy.signal.periodogram)
def periodogram(
    x: Array,
    fs: float = 1.0,
    window: Any = "boxcar",
    nfft: int | None = None,
    detrend: Any = "constant",
    return_onesided: bool = True,
    scaling: str = "density",
    axis: int = -1,
) -> Any:
    x = as_array(x)[along(axis, slice(nfft))]
    window = "boxcar" if window is None else window
    return welch(x, fs, window, x.shape[axis], 0, nfft, detrend, return_onesided, scaling, axis)


@replaces(scipy.signal.chirp)
def chirp(
    t: Array,
    f0: Array,
    t1: Array,
    f1: Array,
    method: str = "linear",
    phi: Array = 0,
    vertex_zero: bool = True,
    complex: bool = False,
) -> Array:
    """The phase is the elapsed time, times the mean frequency so far."""
    t = as_array(t)
    u = t / t1
    if method in ("linear", "lin", "li"):
        mean = f0 + (f1 - f0) * u / 2
    elif method in ("quadratic", "quad", "q"):
        mean = f0 + (f1 - f0) * (u**2 / 3 if vertex_zero else u - u**2 / 3)
    elif method in ("logarithmic", "log", "lo"):
        mean = f0 * exprel(u * np.log(f1 / f0))  # exprel(v) = (exp(v) - 1) / v, even at f0 = f1.
    elif method in ("hyperbolic", "hyp"):
        v = u * (f0 / f1 - 1)
        log = np.log(abs(1 + v))  # The mean is f0 * log / v, which exprel keeps finite at v = 0.
        mean = f0 * np.where(v > -1, 1 / exprel(log), log / np.minimum(v, -1))
    else:
        raise ValueError(f"method must be linear, quadratic, logarithmic or hyperbolic: {method!r}")
    phase = 2 * np.pi * mean * t + np.deg2rad(phi)
    return np.exp(1j * phase) if complex else np.cos(phase)
