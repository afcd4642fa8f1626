"""Reductions that skip NaN. An element that is skipped gets a gradient of 0."""

from typing import Any

import numpy as np

from autodiff.core.tensor import Array
from autodiff.interop.protocols import implements
from autodiff.ops.families import Axis


def _filled(a: Array, value: float) -> Array:
    return np.where(np.isnan(a), value, a) if a.dtype.kind in "fc" else a


def _present(a: Array, where: Array) -> Array:
    return ~np.isnan(a) if where is True else ~np.isnan(a) & where


@implements(np.nansum)
def nansum(a: Array, *args: Any, **kwargs: Any) -> Array:
    return np.sum(_filled(a, 0), *args, **kwargs)


@implements(np.nanprod)
def nanprod(a: Array, *args: Any, **kwargs: Any) -> Array:
    return np.prod(_filled(a, 1), *args, **kwargs)


@implements(np.nancumsum)
def nancumsum(a: Array, *args: Any, **kwargs: Any) -> Array:
    return np.cumsum(_filled(a, 0), *args, **kwargs)


@implements(np.nancumprod)
def nancumprod(a: Array, *args: Any, **kwargs: Any) -> Array:
    return np.cumprod(_filled(a, 1), *args, **kwargs)


@implements(np.nanmean)
def nanmean(a: Array, *args: Any, where: Array = True, **kwargs: Any) -> Array:
    return np.mean(a, *args, where=_present(a, where), **kwargs)


@implements(np.nanvar)
def nanvar(a: Array, *args: Any, where: Array = True, **kwargs: Any) -> Array:
    return np.var(a, *args, where=_present(a, where), **kwargs)


@implements(np.nanstd)
def nanstd(a: Array, *args: Any, where: Array = True, **kwargs: Any) -> Array:
    return np.std(a, *args, where=_present(a, where), **kwargs)


@implements(np.nanmax)
def nanmax(a: Array, axis: Axis = None, out: Any = None, keepdims: bool = False) -> Array:
    return _nan_if_empty(np.max(_filled(a, -np.inf), axis, out, keepdims), a, axis, keepdims)


@implements(np.nanmin)
def nanmin(a: Array, axis: Axis = None, out: Any = None, keepdims: bool = False) -> Array:
    return _nan_if_empty(np.min(_filled(a, np.inf), axis, out, keepdims), a, axis, keepdims)


def _nan_if_empty(result: Array, a: Array, axis: Axis, keepdims: bool) -> Array:
    if a.dtype.kind not in "fc":
        return result
    return np.where(np.all(np.isnan(a), axis, keepdims=keepdims), np.nan, result)
