"""Python's `math` module, except that its functions also take tensors.

import autodiff.math as math

ad.grad(math.sin)(0.0)     # The real module would turn the tensor into a plain float.
"""

import importlib
import math
from collections.abc import Callable, Iterable
from functools import reduce, wraps
from typing import TYPE_CHECKING, Any

import numpy as np

from autodiff.core.tensor import Array, Tensor
from autodiff.interop.operands import holds_tensor
from autodiff.ops.arguments import as_array

if TYPE_CHECKING:  # For editors.
    from math import *  # noqa: F403


def _log(x: Array, base: Array = None) -> Array:
    return np.log(x) if base is None else np.log(x) / np.log(base)


def _isclose(a: Array, b: Array, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> Array:
    tolerance = np.maximum(rel_tol * np.maximum(abs(a), abs(b)), abs_tol)
    return (a == b) | (np.isfinite(a - b) & (abs(a - b) <= tolerance))


def _special(name: str) -> Callable[[Array], Array]:
    return lambda x: getattr(importlib.import_module("scipy.special"), name)(x)


# fmt: off
_OF_NUMBERS: dict[str, Any] = {
    name: getattr(np, name) for name in [
        "sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "asinh",
        "acosh", "atanh", "exp", "exp2", "expm1", "log2", "log10", "log1p", "sqrt", "cbrt", "pow",
        "fabs", "fmod", "copysign", "modf", "degrees", "radians", "isnan", "isinf", "isfinite",
    ]
} | {
    "log": _log,
    "isclose": _isclose,
    "hypot": lambda *coordinates: reduce(np.hypot, coordinates, 0.0),
    "erf": _special("erf"), "erfc": _special("erfc"),
    "gamma": _special("gamma"), "lgamma": _special("gammaln"),
}
# fmt: on
_OF_SEQUENCES: dict[str, Any] = {
    "fsum": np.sum,
    "dist": lambda p, q: np.linalg.norm(p - q),
    "sumprod": np.dot,
}


def _as_number(x: Any) -> Array:
    """`math` works on one 64-bit float at a time."""
    if not isinstance(x, Tensor):
        return float(x)
    if x.ndim:
        raise TypeError(f"math takes one number, not shape {x.shape}. Use NumPy for an array.")
    return x if x.dtype == float else x.astype(float)


def _of_numbers(plain: Any, ours: Any) -> Any:
    @wraps(plain)
    def call(*args: Any, **options: Any) -> Any:
        if not holds_tensor(args):
            return plain(*args, **options)
        return ours(*map(_as_number, args), **options)

    return call


def _of_sequences(plain: Any, ours: Any) -> Any:
    @wraps(plain)
    def call(*args: Iterable[Any]) -> Any:
        sequences = [x if isinstance(x, Tensor) else list(x) for x in args]
        return ours(*map(as_array, sequences)) if holds_tensor(sequences) else plain(*sequences)

    return call


__all__ = [name for name in dir(math) if not name.startswith("_")]
for _name in __all__:
    _plain = globals()[_name] = getattr(math, _name)
    if _name in _OF_NUMBERS:
        globals()[_name] = _of_numbers(_plain, _OF_NUMBERS[_name])
    elif _name in _OF_SEQUENCES:
        globals()[_name] = _of_sequences(_plain, _OF_SEQUENCES[_name])
