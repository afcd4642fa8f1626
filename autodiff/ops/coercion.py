"""Small conversions for functions that are composed of several ops."""

from typing import Any

import numpy as np

from autodiff.core.operands import as_operand
from autodiff.core.tensor import Array, Tensor


def as_array(x: Any) -> Array:
    """A tensor or a plain array, so that it has a shape, a dtype and NumPy's methods."""
    x = as_operand(x)
    return x if isinstance(x, Tensor) else np.asarray(x)


def as_dtype(x: Array, dtype: Any) -> Array:
    """`x.astype(dtype)`, but with no op on the tape if nothing changes."""
    return x if x.dtype == dtype else x.astype(dtype)
