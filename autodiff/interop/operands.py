"""Turning what users pass (numbers, lists, arrays) into the inputs of an op."""

from typing import Any

import numpy as np

from autodiff.core.errors import InputError
from autodiff.interop.protocols import ArrayLike

NUMBERS = frozenset({float, int, bool, complex, np.float64, np.float32, np.int64, np.complex128})
"""A Python number stays one as an operand, since NumPy gives it the other operand's dtype."""

PLAIN = NUMBERS | {np.ndarray}


def as_operand(x: Any) -> Any:
    """A tensor, a number or a numeric array. A list that holds tensors is stacked."""
    if isinstance(x, ArrayLike) or type(x) in NUMBERS:
        return x
    if isinstance(x, (list, tuple)) and holds_tensor(x):
        # As in np.array, a Python number among the items counts as 64 bits wide.
        return np.stack([np.asarray(i) if type(i) in NUMBERS else as_operand(i) for i in x])
    return numeric_array(x)


def holds_tensor(x: Any) -> bool:
    if isinstance(x, ArrayLike):
        return True
    return isinstance(x, (list, tuple)) and any(map(holds_tensor, x))


def numeric_array(data: Any, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
    if type(data) is not np.ndarray and type(data).__name__ in ("matrix", "MaskedArray"):
        raise InputError(
            f"A NumPy {type(data).__name__} is not supported, because its arithmetic differs "
            "from an ndarray's. Convert it with np.asarray (and apply a mask with np.where)."
        )
    if dtype is not None and np.dtype(dtype).kind != "c" and np.iscomplexobj(data):
        raise InputError(
            f"Complex numbers would lose their imaginary parts as {np.dtype(dtype)}. "
            "Take np.real first, or leave the dtype out."
        )
    array = np.array(
        data if type(data) is np.ndarray else np.asarray(data, dtype), dtype, copy=copy
    )
    if array.dtype.kind in "fiubc":
        return array
    if type(data).__module__.startswith(("scipy.sparse", "autodiff.scipy.sparse")):
        raise InputError(
            "A sparse matrix works with a tensor only in arithmetic and spsolve, and only if it "
            "comes from autodiff.scipy.sparse, as autodiff.scipy.sparse.csr_array(A) does."
        )
    if hasattr(data, "__dict__") and array.ndim == 0:
        raise InputError(
            f"A {type(data).__name__} is not an array. Keep parameters in dicts, lists, tuples or "
            "dataclasses."
        )
    raise InputError(
        f"Tensors hold numbers or bools, but this {type(data).__name__} has dtype "
        f"{array.dtype}. Convert it to numbers first, as with .astype(np.float32)."
    )


def conjugate(x: Any) -> Any:
    """The complex conjugate. For real values, or a gradient of None, no op is recorded.

    It also turns a complex gradient from the users' convention into that of the rules, and back.
    """
    return np.conjugate(x) if x is not None and x.dtype.kind == "c" else x
