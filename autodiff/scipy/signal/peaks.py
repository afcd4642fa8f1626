"""Peaks. SciPy finds their indices, which have no gradient, and we measure them on the signal."""

from typing import Any

import numpy as np
import scipy.signal

from autodiff.core.tensor import Array
from autodiff.ops.arguments import as_double
from autodiff.scipy.mirroring import Function, on_values, replaces, with_fallback


def _of_indices(original: Function) -> Function:
    return with_fallback(on_values(original), original, original.__name__, __name__)


argrelmax, argrelmin = _of_indices(scipy.signal.argrelmax), _of_indices(scipy.signal.argrelmin)
argrelextrema = _of_indices(scipy.signal.argrelextrema)


@replaces(scipy.signal.peak_prominences)
def peak_prominences(x: Array, peaks: Any, wlen: Any = None) -> tuple[Array, Array, Array]:
    _, left, right = on_values(scipy.signal.peak_prominences)(x, peaks, wlen)
    x = as_double(x)
    return x[np.asarray(peaks, int)] - np.maximum(x[left], x[right]), left, right


def _crossing(x: Array, height: Array, outer: Array, inward: int, base: Array) -> Array:
    """Where the line from the sample `outer` to the next one inward reaches `height`."""
    outer = outer.astype(int)
    rise = x[np.clip(outer + inward, 0, len(x) - 1)] - x[outer]
    stays = (rise == 0) | ((outer == base) & (x[outer] > height))
    return outer + inward * np.where(stays, 0, (height - x[outer]) / np.where(stays, 1, rise))


@replaces(scipy.signal.peak_widths)
def peak_widths(
    x: Array, peaks: Any, rel_height: Array = 0.5, prominence_data: Any = None, wlen: Any = None
) -> tuple[Array, Array, Array, Array]:
    prominence, left_base, right_base = data = prominence_data or peak_prominences(x, peaks, wlen)
    *_, left, right = on_values(scipy.signal.peak_widths)(x, peaks, rel_height, data)
    x = as_double(x)
    height = x[np.asarray(peaks, int)] - prominence * rel_height
    left = _crossing(x, height, np.floor(left), 1, left_base)
    right = _crossing(x, height, np.ceil(right), -1, right_base)
    return right - left, height, left, right


@replaces(scipy.signal.find_peaks)
def find_peaks(
    x: Array,
    height: Any = None,
    threshold: Any = None,
    distance: Any = None,
    prominence: Any = None,
    width: Any = None,
    wlen: Any = None,
    rel_height: Array = 0.5,
    plateau_size: Any = None,
) -> tuple[Array, dict[str, Array]]:
    conditions = height, threshold, distance, prominence, width, wlen, rel_height, plateau_size
    peaks, found = on_values(scipy.signal.find_peaks)(x, *conditions)
    x = as_double(x)
    if height is not None:
        found["peak_heights"] = x[peaks]
    if threshold is not None:
        found["left_thresholds"] = x[peaks] - x[peaks - 1]
        found["right_thresholds"] = x[peaks] - x[peaks + 1]
    if "prominences" in found:
        found["prominences"], *_ = data = peak_prominences(x, peaks, wlen)
    if width is not None:
        names = "widths", "width_heights", "left_ips", "right_ips"
        found.update(zip(names, peak_widths(x, peaks, rel_height, data), strict=True))
    return peaks, found
