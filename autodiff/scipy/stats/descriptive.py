"""Statistics that describe a sample: its centre, spread and shape."""

import math
from typing import Any

import numpy as np
import scipy.special as sp
import scipy.stats

from autodiff.core.tensor import Array
from autodiff.interop.operands import as_operand
from autodiff.interop.protocols import Unsupported
from autodiff.ops.arguments import as_array, as_dtype
from autodiff.scipy.mirroring import replaces, setting
from autodiff.scipy.stats.families import nan_unless


def as_sample(a: Array) -> Array:
    a = as_array(a)
    if a.dtype.kind == "c":
        raise Unsupported("complex values")
    return a if a.dtype.kind == "f" else as_dtype(a, float)


def sample_size(a: Array, axis: Any) -> int:
    return int(a.size if axis is None else np.take(a.shape, axis).prod())


@replaces(scipy.stats.gmean)
def gmean(a: Array, axis: Any = 0, weights: Array = None) -> Array:
    if weights is not None:
        a, weights = np.broadcast_arrays(as_sample(a), as_sample(weights))
    return np.exp(np.average(np.log(as_sample(a)), axis, weights))


@replaces(scipy.stats.trim_mean)
def trim_mean(a: Array, proportiontocut: float, axis: Any = 0) -> Array:
    a, axis = (as_sample(a).ravel(), 0) if axis is None else (as_sample(a), axis)
    cut = int(setting(proportiontocut, "proportiontocut") * a.shape[axis])
    if not 0 <= 2 * cut <= a.shape[axis]:
        raise ValueError("proportiontocut must be between 0 and 0.5.")
    kept = np.take(np.sort(a, axis), np.arange(cut, a.shape[axis] - cut), axis)
    # Sorting moves a NaN to the end, where it would be cut off unseen.
    return as_dtype(nan_unless(~np.isnan(a).any(axis), kept.mean(axis)), a.dtype)


@replaces(scipy.stats.sem)
def sem(a: Array, axis: Any = 0, ddof: int = 1) -> Array:
    a = as_sample(a)
    return a.std(axis, ddof=setting(ddof, "ddof")) / math.sqrt(sample_size(a, axis))


def _scaled(spread: Array, scale: Any, for_normal: float) -> Array:
    """With scale="normal", a spread estimates the standard deviation of normal data."""
    if isinstance(scale, str) and scale.lower() != "normal":
        raise ValueError(f'scale must be a number or "normal", not {scale!r}.')
    return spread / (for_normal if isinstance(scale, str) else as_operand(scale))


_NORMAL_QUARTILE = float(sp.ndtri(0.75))


@replaces(scipy.stats.iqr)
def iqr(x: Array, axis: Any = None, rng: Any = (25, 75), scale: Any = 1.0) -> Array:
    low, high = np.percentile(as_sample(x), sorted(setting(rng, "rng")), axis)
    return _scaled(high - low, scale, 2 * _NORMAL_QUARTILE)


@replaces(scipy.stats.median_abs_deviation)
def median_abs_deviation(x: Array, axis: Any = 0, center: Any = None, scale: Any = 1.0) -> Array:
    x, axis = (as_sample(x).ravel(), 0) if axis is None else (as_sample(x), axis)
    offsets = x - np.expand_dims((center or np.median)(x, axis=axis), axis)
    # The median's own offset is always 0, where abs would have no second derivative.
    return _scaled(np.median(offsets * np.sign(offsets), axis), scale, _NORMAL_QUARTILE)


@replaces(scipy.stats.moment)
def moment(a: Array, order: Any = 1, axis: Any = 0, center: Array = None) -> Array:
    a, order = as_sample(a), np.asarray(setting(order, "order"))
    if np.any(order % 1) or np.any(order < 0):
        raise ValueError("The order of a moment must be a whole number, and not negative.")
    offsets = a - (a.mean(axis, keepdims=True) if center is None else as_operand(center))
    moments = [(offsets ** int(k)).mean(axis) for k in order.flat]
    return np.stack(moments) if order.ndim else moments[0]


@replaces(scipy.stats.boxcox)
def boxcox(x: Array, lmbda: Array = None) -> Array:
    if lmbda is None:
        raise Unsupported("no lmbda")
    return sp.boxcox(as_sample(x), lmbda)


@replaces(scipy.stats.entropy)
def entropy(pk: Array, qk: Array = None, base: float | None = None, axis: Any = 0) -> Array:
    def normalized(weights: Array) -> Array:
        return weights / weights.sum(axis=axis, keepdims=True)

    if qk is None:
        terms = sp.entr(normalized(as_array(pk)))
    else:
        terms = sp.rel_entr(*map(normalized, np.broadcast_arrays(as_array(pk), as_array(qk))))
    nats = terms.sum(axis=axis)
    return nats if base is None else nats / math.log(setting(base, "base"))


@replaces(scipy.stats.zscore)
def zscore(a: Array, axis: Any = 0, ddof: int = 0) -> Array:
    a = as_array(a)
    mean, spread = a.mean(axis, keepdims=True), a.std(axis, ddof=ddof, keepdims=True)
    # As in SciPy, values that differ only by rounding have no scores.
    varies = spread > np.finfo(spread.dtype).eps * abs(mean)
    return (a - mean) / np.where(varies, spread, np.nan)


def _standard_moment(a: Array, order: int, axis: Any) -> tuple[Array, int]:
    """The mean of a power of the z-scores, and the size of the sample."""
    a = as_sample(a)
    return (zscore(a, axis) ** order).mean(axis), sample_size(a, axis)


@replaces(scipy.stats.skew)
def skew(a: Array, axis: Any = 0, bias: bool = True) -> Array:
    ratio, n = _standard_moment(a, 3, axis)
    return ratio if bias or n <= 2 else ratio * (math.sqrt(n * (n - 1)) / (n - 2))


@replaces(scipy.stats.kurtosis)
def kurtosis(a: Array, axis: Any = 0, fisher: bool = True, bias: bool = True) -> Array:
    ratio, n = _standard_moment(a, 4, axis)
    if not bias and n > 3:
        ratio = ((n * n - 1) * ratio - 3 * (n - 1) ** 2) / ((n - 2) * (n - 3)) + 3
    return ratio - 3 if fisher else ratio
