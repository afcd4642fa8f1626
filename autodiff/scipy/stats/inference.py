"""Correlation, regression and t-tests. Each p-value comes from Student's t distribution."""

import math
from collections import namedtuple
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import scipy.special as sp
import scipy.stats

from autodiff.core.errors import FrozenValueError
from autodiff.core.tensor import Array
from autodiff.interop.protocols import Unsupported
from autodiff.ops.arguments import as_dtype
from autodiff.ops.elementwise.identity import stop
from autodiff.scipy.mirroring import replaces
from autodiff.scipy.stats.descriptive import as_sample, sample_size

Interval = namedtuple("Interval", "low high")


class Significance(namedtuple("Significance", "statistic pvalue")):
    """As in SciPy, a result unpacks into its main fields, and has the others as attributes."""

    df: Array
    confidence_interval: Callable[..., Interval]
    correlation = property(lambda self: self.statistic)


class Regression(namedtuple("Regression", "slope intercept rvalue pvalue stderr")):
    intercept_stderr: Array


def _p_value(t: Array, df: Array, alternative: str) -> Array:
    if alternative == "two-sided":
        return 2 * sp.stdtr(df, -np.abs(t))
    if alternative in ("less", "greater"):
        return sp.stdtr(df, t if alternative == "less" else -t)
    raise ValueError('alternative must be "two-sided", "less" or "greater".')


def _interval(middle: Array, margin: Callable[..., Array], level: Array, alternative: str) -> Any:
    """`margin` turns a probability into a distance from the middle."""
    width = margin((1 + level) / 2 if alternative == "two-sided" else level)
    low = np.where(alternative == "less", -np.inf, middle - width)
    return Interval(low[()], np.where(alternative == "greater", np.inf, middle + width)[()])


def _t_test(
    estimate: Array, null: Array, variance: Array, df: Array, alternative: str
) -> Significance:
    error = np.sqrt(variance)
    t = (estimate - null) / error
    result = Significance(t, _p_value(t, df, alternative))
    result.df = np.broadcast_to(df, t.shape)[()]
    result.confidence_interval = lambda confidence_level=0.95: _interval(
        estimate, lambda p: sp.stdtrit(df, p) * error, confidence_level, alternative
    )
    return result


@replaces(scipy.stats.ttest_1samp)
def ttest_1samp(
    a: Array, popmean: Array, axis: Any = 0, alternative: str = "two-sided"
) -> Significance:
    a, popmean = as_sample(a), as_sample(popmean)
    n, mean = sample_size(a, axis), a.mean(axis, keepdims=True)
    mean, null = (x.squeeze(axis)[()] for x in (mean, np.broadcast_to(popmean, mean.shape)))
    return _t_test(mean, null, a.var(axis, ddof=1) / n, n - 1, alternative)


@replaces(scipy.stats.ttest_ind)
def ttest_ind(
    a: Array, b: Array, axis: Any = 0, equal_var: bool = True, alternative: str = "two-sided"
) -> Significance:
    a, b = as_sample(a), as_sample(b)
    if a.ndim != b.ndim:
        raise Unsupported("samples that differ in their number of axes")
    m, n = sample_size(a, axis), sample_size(b, axis)
    if equal_var:
        df: Array = m + n - 2
        variance = (m * a.var(axis) + n * b.var(axis)) / df * (1 / m + 1 / n)
    else:  # Welch's test estimates the degrees of freedom too.
        of_a, of_b = a.var(axis, ddof=1) / m, b.var(axis, ddof=1) / n
        variance = of_a + of_b
        spread = of_a**2 / (m - 1) + of_b**2 / (n - 1)
        df = np.where(spread > 0, variance**2 / np.where(spread > 0, spread, 1), 1)[()]
    return _t_test(a.mean(axis) - b.mean(axis), 0, variance, df, alternative)


def _normalized(x: Array, axis: Any) -> Array:
    """A shift and a scale that leave a correlation alone, and keep its squares from overflowing."""
    offsets = x - stop(x.min(axis, keepdims=True))
    return offsets / stop(offsets.max(axis, keepdims=True))


def _covariance(x: Array, y: Array, axis: Any) -> Array:
    return ((x - x.mean(axis, keepdims=True)) * (y - y.mean(axis, keepdims=True))).mean(axis)


@replaces(scipy.stats.pearsonr)
def pearsonr(x: Array, y: Array, alternative: str = "two-sided", axis: Any = 0) -> Significance:
    x, y = as_sample(x), as_sample(y)
    n = sample_size(x, axis)
    if x.ndim != y.ndim or n != sample_size(y, axis) or n < 3:
        raise Unsupported("samples of different shapes, or of fewer than 3 points")
    with np.errstate(divide="ignore", invalid="ignore"):
        x, y = (_normalized(each, axis) for each in (x, y))
        r = _covariance(x, y, axis) / (x.std(axis) * y.std(axis))
        r = r - stop(r - np.clip(r, -1, 1))  # Only rounding takes it beyond 1.
        result = Significance(r, _p_value(r * np.sqrt((n - 2) / (1 - r * r)), n - 2, alternative))

    def confidence_interval(confidence_level: Array = 0.95) -> Interval:
        """Fisher's transformation, arctanh(r), is close to normal."""
        error = 1 / math.sqrt(n - 3) if n > 3 else np.inf
        ends = _interval(
            np.arctanh(r), lambda p: sp.ndtri(p) * error, confidence_level, alternative
        )
        return Interval(*map(np.tanh, ends))

    result.confidence_interval = confidence_interval
    return result


@replaces(scipy.stats.linregress)
def linregress(x: Array, y: Array, alternative: str = "two-sided") -> Regression:
    x, y = as_dtype(as_sample(x), float), as_dtype(as_sample(y), float)
    if x.ndim != 1 or x.shape != y.shape or len(x) < 3:
        raise Unsupported("anything but two vectors of the same 3 or more points")
    with suppress(FrozenValueError):  # Under vmap and trace, the values are not known.
        if np.all(x == x[0]):
            raise ValueError("Cannot calculate a linear regression if all x values are identical.")
    r, p_value = pearsonr(x, y, alternative=alternative)
    slope = _covariance(x, y, 0) / x.var()
    error = np.sqrt((1 - r * r) * y.var() / x.var() / (len(x) - 2))
    result = Regression(slope, y.mean() - slope * x.mean(), r, p_value, error)
    result.intercept_stderr = error * np.sqrt((x * x).mean())
    return result
