"""Running a filter over a signal, and the filter's response to each frequency."""

from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from typing import Any

import numpy as np
import scipy.signal
from numpy.lib.stride_tricks import sliding_window_view

from autodiff.core.errors import FrozenValueError, ShapeError
from autodiff.core.op import OpDef
from autodiff.core.rules import Joint
from autodiff.core.tensor import Array, Tensor
from autodiff.interop.protocols import Unsupported
from autodiff.ops.arguments import as_array, check_choice
from autodiff.ops.define import declare
from autodiff.scipy import kernels
from autodiff.scipy.mirroring import linear_along_axis, replaces, with_fallback
from autodiff.scipy.signal.convolution import convolve_op


def _lagged_products(later: Array, earlier: Array, count: int) -> Array:
    """For each lag k below `count`, the sum of later[..., t + k] * earlier[..., t]."""
    longer = zero_padded(later, later.shape[-1] + count - 1)
    return convolve_op(longer, np.flip(earlier), mode="valid").reshape(count)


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


def zero_padded(x: Array, size: int) -> Array:
    missing = size - x.shape[-1]
    return np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, missing)]) if missing else x


def extended(x: Array, margin: int, how: str | None) -> Array:
    """`x` with `margin` more samples at each end of its last axis."""
    widths = [(0, 0)] * (x.ndim - 1) + [(margin, margin)]
    if how == "odd":
        return 2 * np.pad(x, widths, "edge") - np.pad(x, widths, "reflect")
    modes: dict[Any, Any] = {"even": "reflect", "constant": "edge", "zeros": "constant"}
    return np.pad(x, widths, modes[how]) if how else x


def axis_last(x: Array, axis: int) -> Array:
    x = as_array(x)
    return x if axis in (-1, x.ndim - 1) else np.moveaxis(x, axis, -1)


def axis_back(y: Array, axis: int) -> Array:
    return y if axis in (-1, y.ndim - 1) else np.moveaxis(y, -1, axis)


def coefficients(c: Array) -> Array:
    return np.atleast_1d(as_array(c))


@replaces(scipy.signal.lfilter)
def lfilter(b: Array, a: Array, x: Array, axis: int = -1, zi: Array = None) -> Any:
    b, a, x = coefficients(b), coefficients(a), axis_last(x, axis)
    y = _filter(b, a, x)
    if zi is None:
        return axis_back(y, axis)
    # The state is what earlier samples add to the coming right-hand sides of the equation.
    zi, length, one = axis_last(zi, axis), x.shape[-1], np.ones(1, y.dtype)
    if zi.shape[-1] != max(len(a), len(b)) - 1:
        raise ShapeError(f"zi needs {max(len(a), len(b)) - 1} values, but has shape {zi.shape}.")
    total = length + zi.shape[-1]
    carried = zero_padded(zi, total) * a[0]
    y = y + _filter(one, a, carried[..., :length])
    left = carried + _filter(b, one, zero_padded(x, total)) - _filter(a, one, zero_padded(y, total))
    return axis_back(y, axis), axis_back(left[..., length:] / a[0], axis)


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


@replaces(scipy.signal.lfilter_zi)
def lfilter_zi(b: Array, a: Array) -> Array:
    """The state after a long input of ones, when the output has settled at sum(b) / sum(a)."""
    b, a = coefficients(b), coefficients(a)
    if b.ndim > 1 or a.ndim > 1:
        raise Unsupported("several filters at once")
    with suppress(FrozenValueError):  # Under vmap and trace, the values are not known.
        while len(a) > 1 and a[0] == 0:
            a = a[1:]
    size = max(len(a), len(b))
    terms = (zero_padded(b, size) - zero_padded(a, size) * (b.sum() / a.sum())) / a[0]
    return np.cumsum(terms[:0:-1])[::-1]


@replaces(scipy.signal.sosfilt_zi)
def sosfilt_zi(sos: Array) -> Array:
    states, level = [], 1.0
    for b, a in _sections(sos):
        states.append(level * lfilter_zi(b, a))
        level = level * b.sum() / a.sum()
    return np.stack(states)


def _there_and_back(
    sections: Sequence[tuple[Array, Array]], x: Array, axis: int, padtype: Any, margin: int
) -> Array:
    """Filter forwards and then backwards, each time as if the first sample had always been."""
    check_choice("padtype", padtype, ("odd", "even", "constant", None))
    x, margin = axis_last(x, axis), margin if padtype else 0
    if x.shape[-1] <= margin:
        raise ShapeError(f"The signal must be longer than padlen, which is {margin}.")
    y = extended(x, margin, padtype)
    for _ in range(2):
        for b, a in sections:
            y = _filter(b, a, y - y[..., :1]) + y[..., :1] * (b.sum() / a.sum())
        y = y[..., ::-1]
    return axis_back(y[..., margin : margin + x.shape[-1]], axis)


@replaces(scipy.signal.filtfilt)
def filtfilt(
    b: Array, a: Array, x: Array, axis: int = -1, padtype: Any = "odd", padlen: Any = None
) -> Array:
    b, a = coefficients(b), coefficients(a)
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
    x = axis_last(data, axis)
    x = x - x.mean(axis=-1, keepdims=True)
    if type.startswith("l") and x.shape[-1] > 1:
        ramp = np.linspace(-1, 1, x.shape[-1], dtype=np.finfo(x.dtype).dtype)
        x = x - (x @ ramp)[..., None] * (ramp / (ramp @ ramp))
    return axis_back(x, axis)


@replaces(scipy.signal.medfilt)
def medfilt(volume: Array, kernel_size: Any = None) -> Array:
    x = as_array(volume)
    sizes = np.broadcast_to(np.asarray(3 if kernel_size is None else kernel_size), x.ndim).tolist()
    if not all(size % 2 for size in sizes):
        raise ValueError(f"Each element of kernel_size must be odd, not {kernel_size}.")
    windows = sliding_window_view(np.pad(x, [(size // 2,) * 2 for size in sizes]), sizes)
    return np.sort(windows.reshape(*x.shape, -1))[..., np.prod(sizes) // 2]


# Frequency responses.


@replaces(scipy.signal.freqz)
def freqz(
    b: Array, a: Array = 1, worN: Any = 512, whole: bool = False, fs: float = 2 * np.pi
) -> tuple[Array, Array]:
    b, a = coefficients(b), coefficients(a)
    if b.ndim > 1 or a.ndim > 1:
        raise Unsupported("several filters at once")
    is_given = isinstance(worN, Tensor) and (worN.ndim or worN.dtype.kind == "f")
    w = np.atleast_1d(worN) if is_given else scipy.signal.freqz(1, 1, worN, whole, fs=fs)[0]
    delays = np.exp(w[..., None] * (-2j * np.pi / fs * np.arange(max(len(a), len(b)))))
    return w, (delays[..., : len(b)] @ b) / (delays[..., : len(a)] @ a)


def _sos_response(
    sos: Array, worN: Any = 512, whole: bool = False, fs: float = 2 * np.pi
) -> tuple[Array, Array]:
    w, responses = zip(*[freqz(b, a, worN, whole, fs=fs) for b, a in _sections(sos)], strict=True)
    return w[0], reduce(np.multiply, responses)


# SciPy 1.15 added the second name.
sosfreqz = with_fallback(_sos_response, scipy.signal.sosfreqz, "sosfreqz", __name__)
freqz_sos = with_fallback(
    _sos_response, getattr(scipy.signal, "freqz_sos", scipy.signal.sosfreqz), "freqz_sos", __name__
)
