"""NumPy's functions that never ask a tensor what to do, written so that they take tensors."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from autodiff.core.tensor import Array, Tensor, Variable, as_version, variable
from autodiff.interop.operands import as_operand, holds_tensor
from autodiff.interop.views import layout, view
from autodiff.numpy.modules import Always, as_tensors, wrapped
from autodiff.ops.arguments import as_array, as_dtype, as_shape
from autodiff.ops.arrays.indexing import pick

OURS: dict[str, Any] = {}


def _for_tensors(*names: str) -> Callable[[Any], Any]:
    """Use the decorated function if an argument holds a tensor, and NumPy's own otherwise."""

    def register(ours: Any) -> Any:
        for name in names:
            OURS[f"numpy.{name}"] = partial(_choose, ours, name)
        return ours

    return register


def _choose(ours: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    is_ours = holds_tensor(args) or holds_tensor(list(kwargs.values()))
    owner: Any = np.lib.stride_tricks if "stride_tricks" in name else np
    return (ours if is_ours else getattr(owner, name.rpartition(".")[2]))(*args, **kwargs)


@_for_tensors("array")
def array(
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: Any = "K",
    subok: bool = False,
    ndmin: int = 0,
) -> Array:
    x = as_dtype(object, dtype)
    if not isinstance(x, Variable):  # A scalar becomes a 0-d array.
        x = variable(as_version(+x))
    elif (copy and x is object) or not _lies_in(x, order):
        x = x.copy(order or "K")
    return x if x.ndim >= ndmin else x[(None,) * (ndmin - x.ndim)]


def _lies_in(x: Variable, order: Any) -> bool:
    return order not in ("C", "F") or layout(x).flags[order]


@_for_tensors("asarray", "asanyarray", "asarray_chkfinite")
def asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: bool | None = None) -> Array:
    return array(a, dtype, copy=copy, order=order)


@_for_tensors("ascontiguousarray")
def ascontiguousarray(a: Any, dtype: Any = None) -> Array:
    return array(a, dtype, copy=None, order="C", ndmin=1)


@_for_tensors("asfortranarray")
def asfortranarray(a: Any, dtype: Any = None) -> Array:
    return array(a, dtype, copy=None, order="F", ndmin=1)


@_for_tensors("full")
def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> Array:
    sizes = tuple(map(int, as_shape(shape)))
    return np.broadcast_to(as_dtype(fill_value, dtype), sizes).copy(order)


@_for_tensors("full_like")
def full_like(a: Any, fill_value: Any, dtype: Any = None, **options: Any) -> Array:
    filled = as_tensors(np.zeros_like(as_array(a), dtype, **options))
    filled[...] = fill_value
    return filled


@_for_tensors("arange")
def arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Array:
    if stop is None:
        start, stop = 0, start
    numbers = [x._read("np.arange") if isinstance(x, Tensor) else x for x in (start, stop, step)]
    plain = np.arange(*numbers, dtype=dtype)
    if plain.dtype.kind != "f":
        return plain
    # NumPy's own values, with the derivatives of start + i * step.
    return as_dtype(
        plain + (start - numbers[0]) + np.arange(len(plain)) * (step - numbers[2]), dtype
    )


@_for_tensors("lib.stride_tricks.as_strided")
def as_strided(x: Array, shape: Any = None, strides: Any = None, **options: Any) -> Array:
    """A read-only view. NumPy steps through the positions as it would through the elements."""
    if not layout(x).flags.c_contiguous:
        raise ValueError("as_strided needs a C-contiguous tensor. Give it np.ascontiguousarray(t).")
    if strides is None:
        return x.reshape(x.shape if shape is None else shape)
    steps = [stride // x.itemsize for stride in strides]
    places = sum(map(np.multiply, np.indices(x.shape if shape is None else shape), steps))
    return view(lambda x: pick(x.ravel(), places), x, is_writable=False)


def fromiter(iter: Any, dtype: Any, count: int = -1) -> Array:
    items = [item for _, item in zip(range(count), iter, strict=True)] if count >= 0 else [*iter]
    return array(items, dtype) if holds_tensor(items) else np.fromiter(items, dtype)


def ndenumerate(arr: Any) -> Any:
    elements = as_array(arr)
    return ((index, elements[index]) for index in np.ndindex(elements.shape))


class _Joiner:
    """`np.r_` and `np.c_`."""

    def __init__(self, plain: Any, join: Callable[[list[Array]], Array]) -> None:
        self._plain, self._join = plain, join
        self._get = wrapped(plain.__getitem__, self._on_tensors)

    def __getitem__(self, parts: Any) -> Array:
        return self._get(parts)

    def _on_tensors(self, parts: Any) -> Array:
        parts = parts if isinstance(parts, tuple) else (parts,)
        if not holds_tensor(parts) or isinstance(parts[0], str):
            return self._plain[parts]
        arrays = [np.r_[part] if type(part) is slice else as_operand(part) for part in parts]
        dtype = np.result_type(*arrays)
        return self._join([np.atleast_1d(as_dtype(x, dtype)) for x in arrays])


class _Grid:
    """`np.mgrid` and `np.ogrid`."""

    def __init__(self, plain: Any) -> None:
        self._get = wrapped(plain.__getitem__)

    def __getitem__(self, slices: Any) -> Array:
        return self._get(slices)


class vectorize(np.vectorize):
    """Inside a tape, it calls the function on each element as a tensor."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return wrapped(super().__call__, self._on_tensors)(*args, **kwargs)

    def _on_tensors(self, *args: Any, **kwargs: Any) -> Any:
        if self.signature or self.excluded or kwargs:
            return super().__call__(*args, **kwargs)
        arrays = np.broadcast_arrays(*map(as_array, args))
        results = [self.pyfunc(*row) for row in zip(*[x.ravel() for x in arrays], strict=True)]
        if not results:
            return super().__call__(*args)
        # As in NumPy, the first result decides the dtype.
        dtype = self.otypes[0] if self.otypes else as_array(results[0]).dtype
        stacked = as_dtype(results, dtype)
        if stacked.ndim == 1:
            return stacked.reshape(arrays[0].shape)
        return tuple(part.reshape(arrays[0].shape) for part in stacked.T)


class _IsArray(type):
    def __instancecheck__(cls, x: Any) -> bool:
        if cls is not ndarray:
            return super().__instancecheck__(x)
        return isinstance(x, (np.ndarray, Variable)) or (isinstance(x, Tensor) and x.ndim > 0)

    def __subclasscheck__(cls, kind: type) -> bool:
        return issubclass(kind, np.ndarray) if cls is ndarray else super().__subclasscheck__(kind)

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        return (wrapped(np.ndarray) if cls is ndarray else super().__call__)(*args, **kwargs)

    def __eq__(cls, other: object) -> bool:
        is_array = other is np.ndarray or (isinstance(other, type) and issubclass(other, Variable))
        return other is cls or (cls is ndarray and is_array)

    __hash__ = type.__hash__


class ndarray(np.ndarray, metaclass=_IsArray):
    """For `isinstance`, a tensor that stands for an array counts as one."""


OURS |= {
    "numpy.fromiter": fromiter,
    "numpy.ndenumerate": Always(wrapped(np.ndenumerate, ndenumerate)),
    # Whatever was left in memory would differ between runs, and could be NaN in a picture.
    "numpy.empty": np.zeros,
    "numpy.empty_like": np.zeros_like,
    "numpy.r_": Always(_Joiner(np.r_, np.concatenate)),
    "numpy.c_": Always(_Joiner(np.c_, np.column_stack)),
    "numpy.mgrid": Always(_Grid(np.mgrid)),
    "numpy.ogrid": Always(_Grid(np.ogrid)),
    "numpy.vectorize": Always(vectorize),
    "numpy.ndarray": Always(ndarray),
}
