"""Sparse matrices that can multiply a tensor. The matrix itself is a constant.

SciPy's matrices convert whatever they multiply to an array. Ours are subclasses that look for a
tensor first, and whatever is computed from one of them is again one of ours.
"""

import inspect
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import numpy as np
import scipy.sparse

from autodiff.builder.attributes import Attr
from autodiff.core.errors import InputError, ShapeError
from autodiff.core.op import OpDef
from autodiff.core.tensor import Array, Tensor
from autodiff.ops.define import linear
from autodiff.scipy import kernels
from autodiff.scipy.mirroring import mirror

_look_up, __dir__ = mirror(__name__)


def columns_batch(op: OpDef, mapped: Sequence[bool], x: Array, *matrix: Array, **attrs: Any) -> Any:
    """The examples become more columns of x."""
    if any(mapped[1:]):
        return NotImplemented
    columns = np.moveaxis(x, 0, -1)
    y = op(columns.reshape(len(columns), -1), *matrix, **attrs)
    return np.moveaxis(y.reshape(len(y), *columns.shape[1:]), -1, 0)


_product: OpDef = linear(
    "SciPySparseMatMul",
    kernels.sparse_product,
    lambda g, y, x, values, rows, columns, size: _product(g, values, columns, rows, size=len(x)),
    attrs={"size": Attr("int")},
    batch=columns_batch,
    label="sparse_matmul",
)


def elements(matrix: Any, x: Array) -> tuple[np.ndarray, ...]:
    """The values, rows and columns of a matrix whose columns match the rows of x."""
    if matrix.ndim != 2 or x.ndim not in (1, 2) or len(x) != matrix.shape[1]:
        raise ShapeError(
            f"A sparse matrix of shape {matrix.shape} needs a vector or a matrix with "
            f"{matrix.shape[-1]} rows, not shape {x.shape}."
        )
    listed = matrix.tocoo(copy=False)
    return listed.data, listed.row, listed.col


def _times(matrix: Any, x: Tensor) -> Array:
    return _product(x, *elements(matrix, x), size=matrix.shape[0])


def _times_from_left(matrix: Any, x: Tensor) -> Array:
    return _times(matrix.T, x.T).T


def _refuse(matrix: Any, x: Tensor) -> Array:
    raise InputError(
        "A sparse matrix is a constant, and works with a tensor only in A @ t and t @ A. Write "
        "t * (A @ x) instead of (t * A) @ x, or make it dense with A.toarray()."
    )


_WITH_TENSOR: dict[str, Callable[[Any, Tensor], Array]] = {
    "__matmul__": _times,
    "dot": _times,
    "__rmatmul__": _times_from_left,
    **dict.fromkeys(["__add__", "__radd__", "__sub__", "__rsub__"], _refuse),
    **dict.fromkeys(["__mul__", "__rmul__", "multiply", "__truediv__", "__rtruediv__"], _refuse),
}
_OTHER_OPERATORS = ("__getitem__", "__neg__", "__abs__", "__pow__")


def _giving_ours(function: Any, with_tensor: Any = None) -> Callable[..., Any]:
    @wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if with_tensor and len(args) == 2 and isinstance(args[1], Tensor):
            return with_tensor(*args)
        result = function(*args, **kwargs)
        return _SUBCLASSES[type(result)](result) if type(result) in _SUBCLASSES else result

    return wrapper


def _subclass(original: type) -> type:
    with_tensor = dict(_WITH_TENSOR)
    if issubclass(original, scipy.sparse.spmatrix):  # For these older classes, * is the product.
        with_tensor["__mul__"] = lambda a, x: (_times if x.ndim else _refuse)(a, x)
    methods = {
        name: _giving_ours(method, with_tensor.get(name))
        for name, method in inspect.getmembers(original, inspect.isfunction)
        if not name.startswith("_") or name in with_tensor or name in _OTHER_OPERATORS
    }
    # As in NumPy, `__array_ufunc__ = None` asks the left operand of `t @ A` to leave it to us.
    return type(
        original.__name__, (original,), methods | {"__array_ufunc__": None, "__module__": __name__}
    )


_FORMATS = ("bsr", "coo", "csc", "csr", "dia", "dok", "lil")
_SUBCLASSES = {
    original: _subclass(original)
    for kind in ("array", "matrix")
    for original in [getattr(scipy.sparse, f"{name}_{kind}") for name in _FORMATS]
}


def __getattr__(name: str) -> Any:
    value = _look_up(name)
    if inspect.isclass(value):
        return _SUBCLASSES.get(value, value)
    return _giving_ours(value) if inspect.isfunction(value) else value
