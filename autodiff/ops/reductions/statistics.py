"""Averages, spreads and quantiles, all composed of reductions and sorting."""

from typing import Any

import numpy as np

from autodiff.core.tensor import Array
from autodiff.interop.operands import conjugate
from autodiff.interop.protocols import Unsupported, implements
from autodiff.ops.arguments import as_array, as_double, as_dtype, refuse, widened
from autodiff.ops.arrays.indexing import At
from autodiff.ops.arrays.taking import take
from autodiff.ops.elementwise.identity import stop
from autodiff.ops.families import Axis, axes_of
from autodiff.ops.linalg.norms import norm_op
from autodiff.ops.reductions.basic import count, count_where
from autodiff.ops.reductions.basic import mean as mean_of


@implements(np.var)
def var(
    a: Array,
    axis: Axis = None,
    dtype: Any = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Array = True,
    mean: Array = None,
    correction: float | None = None,
) -> Array:
    refuse(out=out)
    a = as_dtype(a, dtype)
    deviations = _deviations(a, axis, where, mean)
    if ddof == 0 and correction is None:
        return mean_of(_squared(deviations), axis, keepdims=keepdims, where=where)
    total = np.sum(_squared(widened(deviations)), axis, keepdims=keepdims, where=where)
    freedom = _freedom(a, axis, keepdims, where, ddof, correction)
    return as_dtype(total / as_dtype(freedom, total.dtype), np.finfo(deviations.dtype).dtype)


def _squared(x: Array) -> Array:
    return np.real(x * np.conjugate(x)) if x.dtype.kind == "c" else np.square(x)


def _freedom(
    a: Array, axis: Axis, keepdims: bool, where: Array, ddof: float, correction: float | None
) -> Array:
    if correction is not None and ddof != 0:
        raise ValueError("ddof and correction mean the same. Give only one of them.")
    return np.maximum(count_where(a, axis, keepdims, where) - (correction or ddof), 0)


@implements(np.std)
def std(
    a: Array,
    axis: Axis = None,
    dtype: Any = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Array = True,
    mean: Array = None,
    correction: float | None = None,
) -> Array:
    refuse(out=out)
    a = as_dtype(a, dtype)
    if mean is None:
        # Rounding leaves (0.1, 0.1, 0.1) a little off its own mean, and the norm would blow that
        # up into a gradient. Centring twice makes the deviations exactly 0.
        a = _deviations(a, axis, where, None)
    deviations = _deviations(a, axis, where, mean)
    wide, freedom = widened(deviations), _freedom(a, axis, True, where, ddof, correction)
    scaled = wide / as_dtype(np.sqrt(freedom), np.finfo(wide.dtype).dtype)
    result = norm_op(scaled, axis=axis, keepdims=bool(keepdims))
    return as_dtype(
        result if count(a.shape, axis) else result * np.nan, np.finfo(deviations.dtype).dtype
    )


def _deviations(a: Array, axis: Axis, where: Array, mean: Array) -> Array:
    deviations = a - (mean_of(a, axis, keepdims=True, where=where) if mean is None else mean)
    return deviations if where is True else np.where(where, deviations, 0)


@implements(np.average)
def average(
    a: Array,
    axis: Axis = None,
    weights: Array = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    a = as_array(a)
    if weights is None:
        result = np.mean(a, axis, keepdims=keepdims)
        total = np.asarray(count(a.shape, axis), result.dtype)
    else:
        weights = _laid_along(as_array(weights), a, axis)
        dtype = np.result_type(a, weights, *([] if a.dtype.kind in "fc" else [float]))
        weights = as_dtype(weights, dtype)
        total = np.sum(weights, axis, keepdims=keepdims)
        result = np.sum(a * weights, axis, keepdims=keepdims) / total
    return (result, np.broadcast_to(total, result.shape)) if returned else result


def _laid_along(weights: Array, a: Array, axis: Axis) -> Array:
    if weights.shape == a.shape:
        return weights
    axes = axes_of(axis, a.ndim)
    if axis is None or weights.shape != tuple(a.shape[i] for i in axes):
        raise ValueError(
            f"Weights of shape {weights.shape} fit neither the array's shape {a.shape} "
            f"nor its sizes along axis={axis}."
        )
    weights = weights.transpose(np.argsort(axes))
    return weights.reshape([size if i in axes else 1 for i, size in enumerate(a.shape)])


@implements(np.ptp)
def ptp(a: Array, axis: Axis = None, out: Any = None, keepdims: bool = False) -> Array:
    refuse(out=out)
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


@implements(np.median)
def median(
    a: Array,
    axis: Axis = None,
    out: Any = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Array:
    refuse(out=out)
    ascending = _sorted_first(a, axis, keepdims)
    size = len(ascending)
    middle = np.mean(ascending[(size - 1) // 2 : size // 2 + 1], axis=0)
    return _unless_nan(middle, ascending)


@implements(np.quantile)
def quantile(
    a: Array,
    q: Array,
    axis: Axis = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: Any = None,
) -> Array:
    refuse(out=out, weights=weights)
    if method != "linear":
        raise Unsupported(f"method={method!r}")
    ascending = _sorted_first(as_array(a), axis, keepdims)
    dtype = np.result_type(ascending, q if type(q) in (int, float) else as_array(q), 1.0)
    q = as_dtype(q, float)
    if not np.all((q >= 0) & (q <= 1)):
        raise ValueError("A quantile must be from 0 to 1, and a percentile from 0 to 100.")
    place = q * (len(ascending) - 1)
    below = np.clip(np.floor(place).astype(int), 0, max(len(ascending) - 2, 0))
    low = take(ascending, below, 0)
    high = take(ascending, below + 1, 0, mode="clip")
    fraction = as_dtype(place - below, dtype).reshape(q.shape + (1,) * (ascending.ndim - 1))
    return _unless_nan(low + fraction * (high - low), ascending)


@implements(np.percentile)
def percentile(a: Array, q: Array, *args: Any, **kwargs: Any) -> Array:
    return quantile(a, (q if type(q) in (int, float) else as_array(q)) / 100, *args, **kwargs)


def _sorted_first(a: Array, axis: Axis, keepdims: bool) -> Array:
    """The elements that go into each result, in ascending order along a new first axis."""
    axes = axes_of(axis, a.ndim)
    rest = [1 if i in axes else n for i, n in enumerate(a.shape) if keepdims or i not in axes]
    gathered = np.moveaxis(a, axes, range(len(axes)))
    return np.sort(gathered.reshape((count(a.shape, axis), *rest)), axis=0)


def _unless_nan(result: Array, ascending: Array) -> Array:
    """Sorting puts a NaN last, out of the way, but it has to spoil the result."""
    if ascending.dtype.kind != "f" or len(ascending) == 0:
        return result
    last = ascending[-1]
    return np.where(np.isnan(last), last, result)


@implements(np.cov)
def cov(
    m: Array,
    y: Array = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    *,
    dtype: Any = None,
) -> Array:
    groups = [as_array(x) for x in (m, y) if x is not None]
    if any(x.ndim > 2 for x in groups):
        raise ValueError("np.cov takes arrays with at most two axes.")
    rows = [np.atleast_2d(x if rowvar or x.ndim < 2 else x.T) for x in groups]
    variables = as_dtype(np.concatenate(rows), dtype) if dtype else as_double(np.concatenate(rows))
    deviations = variables - variables.mean(axis=1, keepdims=True)
    freedom = variables.shape[1] - (int(not bias) if ddof is None else ddof)
    return np.squeeze(deviations @ conjugate(deviations.T) / max(freedom, 0))


@implements(np.corrcoef)
def corrcoef(x: Array, y: Array = None, rowvar: bool = True, *, dtype: Any = None) -> Array:
    covariance = cov(x, y, rowvar, dtype=dtype)
    if covariance.ndim == 0:
        return covariance / covariance
    spreads = np.sqrt(np.real(np.diagonal(covariance)))
    correlation = covariance / spreads[:, None] / spreads
    if correlation.dtype.kind == "c":
        return correlation
    # Rounding may overstep 1. A plain clip would take that for a kink and cut the derivatives.
    return correlation + stop(np.clip(correlation, -1, 1) - correlation)


@implements(np.bincount)
def bincount(x: Array, /, weights: Array = None, minlength: int = 0) -> Array:
    bins = np.asarray(x)
    counts = np.bincount(bins, minlength=minlength)
    if weights is None:
        return counts
    if as_array(weights).shape != bins.shape:
        raise ValueError("np.bincount needs one weight for each element.")
    return At(np.zeros(len(counts)), bins.astype(np.intp)).add(weights)
