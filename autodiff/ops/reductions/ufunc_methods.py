"""The keywords of ufuncs, and their methods, such as `np.add.reduce` and `np.multiply.outer`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from autodiff.core.tensor import Array
from autodiff.interop.operands import as_operand
from autodiff.interop.protocols import UFUNCS, Unsupported, implements
from autodiff.ops.arguments import along, as_array, as_dtype, one_axis, refuse
from autodiff.ops.families import Axis, axes_of
from autodiff.ops.reductions import basic, cumulative


def _register(ufunc: Any, method: Callable[..., Any]) -> None:
    """A tape names a call after its code, which here should read "add.reduce"."""
    name = f"{ufunc.__name__}.{method.__name__}"
    implements(getattr(ufunc, method.__name__))(method)
    method.__code__ = method.__code__.replace(co_name=name, co_qualname=name)


def _define_keywords(ufunc: np.ufunc) -> None:
    @implements(ufunc)
    def call(
        *inputs: Array,
        out: Any = None,
        where: Array = True,
        dtype: Any = None,
        casting: Any = "same_kind",
        order: str = "K",
        subok: bool = True,
    ) -> Array:
        if where is not True:
            raise Unsupported("where=" if out is None else "where= and out=")
        refuse(out=out)
        operands = [as_operand(x) for x in inputs]
        given = [type(x) if type(x) in (int, float) else np.result_type(x) for x in operands]
        wanted = (*[None] * ufunc.nin, dtype if dtype is None else np.dtype(dtype))
        dtypes = ufunc.resolve_dtypes((*given, None), signature=wanted, casting=casting)
        return ufunc(*map(as_dtype, operands, dtypes))

    call.__code__ = call.__code__.replace(co_name=ufunc.__name__, co_qualname=ufunc.__name__)


def _define_outer(ufunc: np.ufunc) -> None:
    def outer(a: Array, b: Array, /) -> Array:
        a, b = as_array(a), as_array(b)
        return ufunc(a.reshape(a.shape + (1,) * b.ndim), b)

    _register(ufunc, outer)


def _define_reduce(ufunc: np.ufunc, reduction: Callable[..., Array]) -> None:
    def reduce(array: Array, axis: Axis = 0, dtype: Any = None, **options: Any) -> Array:
        return as_dtype(reduction(as_dtype(array, dtype), axis, **options), dtype)

    _register(ufunc, reduce)


def _define_accumulate(ufunc: np.ufunc, running: Callable[..., Array] | None = None) -> None:
    def accumulate(array: Array, axis: int = 0, dtype: Any = None) -> Array:
        if running is not None:
            return running(array, axis, dtype)
        return _scan(ufunc, *one_axis(as_dtype(array, dtype), axis))

    _register(ufunc, accumulate)


def _scan(ufunc: np.ufunc, y: Array, axis: int) -> Array:
    """Running results of an associative ufunc. Each pass doubles how far back they reach."""
    reach = 1
    while reach < y.shape[axis]:
        earlier, later = y[along(axis, slice(-reach))], y[along(axis, slice(reach, None))]
        y = np.concatenate([y[along(axis, slice(reach))], ufunc(earlier, later)], axis)
        reach *= 2
    return y


def _log_sum_exp(a: Array, axis: Axis, keepdims: bool = False, **options: Any) -> Array:
    """Adding in pairs leaves every overflow and infinity to the rule of logaddexp."""
    refuse(**options)
    axes = axes_of(axis, a.ndim)
    a = as_dtype(a, np.result_type(a, np.float16))
    for i in axes:
        while a.shape[i] != 1:
            half = max((a.shape[i] + 1) // 2, 1)
            a = np.pad(a, {i: (0, 2 * half - a.shape[i])}, constant_values=-np.inf)
            a = np.logaddexp(*np.split(a, 2, i))
    return a if keepdims else np.squeeze(a, axes)


# The package imports this file last, so every ufunc has its op by now.
for _ufunc in list(UFUNCS):
    _define_keywords(_ufunc)
    if _ufunc.nin == 2 and _ufunc.signature is None:
        _define_outer(_ufunc)

_define_reduce(np.add, basic.sum)
_define_reduce(np.multiply, basic.prod)
_define_reduce(np.maximum, basic.max)
_define_reduce(np.minimum, basic.min)
_define_reduce(np.logical_or, basic.any)
_define_reduce(np.logical_and, basic.all)
_define_reduce(np.logaddexp, _log_sum_exp)

_define_accumulate(np.add, cumulative.cumsum)
_define_accumulate(np.multiply, cumulative.cumprod)
_define_accumulate(np.maximum)
_define_accumulate(np.minimum)
_define_accumulate(np.logaddexp)
