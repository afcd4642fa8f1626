"""Sparse matrices that work with tensors.

SciPy's matrices convert whatever they multiply to an array. Ours are subclasses that look for a
tensor first, and whatever is computed from one of them is again one of ours. A matrix whose own
entries are being differentiated is a `Triplets` instead.
"""

import inspect
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import numpy as np
import scipy.sparse

from autodiff.builder.attributes import Attr
from autodiff.core.op import OpDef
from autodiff.core.tensor import Array, Tensor, version_of
from autodiff.core.tree import tree_map
from autodiff.interop.operands import holds_tensor
from autodiff.ops.arguments import as_array, as_dtype
from autodiff.ops.define import linear
from autodiff.scipy import kernels
from autodiff.scipy.mirroring import mirror
from autodiff.scipy.sparse.triplets import Triplets, check_rows, isspmatrix, refuse
from autodiff.scipy.sparse.triplets import issparse as issparse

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
    check_rows(matrix, x)
    if isinstance(matrix, Triplets):
        return matrix.entries()
    listed = matrix.tocoo(copy=False)
    return listed.data, listed.row, listed.col


def _times(matrix: Any, x: Tensor) -> Array:
    return _product(x, *elements(matrix, x), size=matrix.shape[0])


def _varies(x: Any) -> bool:
    """Whether SciPy cannot be given this value: it has a gradient, or it is a placeholder."""
    if not isinstance(x, Tensor):
        return isinstance(x, Triplets)
    return version_of(x)._plain_value() is None or (x.dtype.kind in "fc" and x._is_differentiated())


def _operator(name: str, original: Any) -> Callable[..., Any]:
    """A method of a constant matrix, whose other operand may be a tensor or `Triplets`."""
    plain = _giving_ours(original)

    @wraps(original)
    def method(matrix: Any, other: Any) -> Any:
        if isinstance(other, Tensor):
            is_old_product = name == "__mul__" and isspmatrix(matrix)
            if name in ("__matmul__", "dot") or (is_old_product and other.ndim):
                return _times(matrix, other)
            if name == "__rmatmul__":
                return _times(matrix.T, other.T).T
        if _varies(other):
            return getattr(Triplets.of(matrix), name)(other)
        return plain(matrix, _plain(other))

    return method


def _assembled(constructor: Any, data: Any, *args: Any, **kwargs: Any) -> Triplets:
    """SciPy builds the matrix from serial numbers, which tell where each of the values goes."""
    if isinstance(data, Triplets):
        if args or kwargs or not inspect.isclass(constructor):
            refuse(f"this call of {constructor.__name__}")
        return Triplets(*data.entries(), data.shape, constructor)
    values = [np.zeros(1, bool)]  # The numbers start at 1, since SciPy drops zeros.
    count = 1

    def numbered(x: Array) -> Any:
        nonlocal count
        values.append(as_array(x).reshape(-1))
        count += values[-1].size
        return np.arange(count - values[-1].size, count, dtype=float).reshape(np.shape(x))[()]

    is_class = inspect.isclass(constructor)
    if is_class and isinstance(data, tuple):  # The values come first, and then their places.
        data = (numbered(as_array(data[0])), *tree_map(_plain, data[1:]))
        if len(data) == 2 and not constructor.__name__.startswith("dia"):
            is_matrix = issubclass(constructor, scipy.sparse.spmatrix)
            # This format keeps apart the numbers that are given for one place.
            constructor = scipy.sparse.coo_matrix if is_matrix else scipy.sparse.coo_array
    else:
        data = tree_map(numbered, data)
    call = inspect.signature(constructor).bind(data, *args, **kwargs)
    dtype = call.arguments.pop("dtype", None)
    built = constructor(*call.args, **call.kwargs)
    layout = built.tocoo()
    placed = as_dtype(np.concatenate(values), dtype)[layout.data.astype(int)]
    return Triplets(placed, layout.row, layout.col, layout.shape, type(built))


def _plain(x: Any) -> Any:
    return np.asarray(x)[()] if isinstance(x, Tensor) else x


def _holds_varying(data: Any) -> bool:
    return any(map(_holds_varying, data)) if isinstance(data, list | tuple) else _varies(data)


_OPERATORS = {"dot", "multiply", "__truediv__", "__imul__", "__itruediv__"} | {
    f"__{side}{name}__" for side in ("", "r") for name in ("add", "sub", "mul", "matmul")
}
_OTHER_OPERATORS = ("__getitem__", "__neg__", "__abs__", "__pow__")
_DIAGONALS = ("diags", "diags_array", "spdiags")


def _giving_ours(function: Any) -> Callable[..., Any]:
    @wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if function.__name__ in _DIAGONALS and holds_tensor(args):
            if _holds_varying(args[0]):
                return _assembled(function, *args, **kwargs)
            args = tree_map(_plain, args)
        result = function(*args, **kwargs)
        return _SUBCLASSES[type(result)](result) if type(result) in _SUBCLASSES else result

    return wrapper


def _subclass(original: Any) -> type:
    @wraps(original.__init__)
    def new(cls: type, *args: Any, **kwargs: Any) -> Any:
        if _holds_varying(args[:1]):
            return _assembled(original, *args, **kwargs)
        return original.__new__(cls)

    methods = {
        name: _operator(name, method) if name in _OPERATORS else _giving_ours(method)
        for name, method in inspect.getmembers(original, inspect.isfunction)
        if not name.startswith("_") or name in _OPERATORS or name in _OTHER_OPERATORS
    }
    # As in NumPy, `__array_ufunc__ = None` asks the left operand of `t @ A` to leave it to us.
    members = {"__new__": new, "__array_ufunc__": None, "__module__": __name__}
    return type(original.__name__, (original,), methods | members)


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
