"""How NumPy's functions reach our ops, and the guard on values that leave for plain NumPy."""

from __future__ import annotations

import importlib
import inspect
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from autodiff.core import contexts, dispatch
from autodiff.core.errors import InputError, LeavesTapeError
from autodiff.core.tree import tree_map
from autodiff.interop.conversion_hints import remedy

if TYPE_CHECKING:
    from autodiff.core.op import OpDef
    from autodiff.core.tensor import Tensor

F = TypeVar("F", bound=Callable[..., Any])

UFUNCS: dict[np.ufunc, OpDef] = {}
"""The ufuncs that are one op each."""

FUNCTIONS: dict[Any, Callable[..., Any]] = {}
"""Our version of each other NumPy function, and of ufunc methods such as `np.add.reduce`."""

_WAYS_OUT = "To give up the gradient on purpose, write t.item(), t.numpy() or ad.stop_gradient(t)."


class Unsupported(Exception):
    """Our version of a NumPy function lacks an option, which the message names."""


def implements(*numpy_functions: Any) -> Callable[[F], F]:
    """Make the decorated function what these NumPy functions do when given a tensor."""

    def register(function: F) -> F:
        FUNCTIONS.update(dict.fromkeys(numpy_functions, function))
        return function

    return register


def array_ufunc(self: Tensor, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
    if method == "__call__":
        op = UFUNCS.get(ufunc)
        if op is not None and not kwargs:
            return dispatch.apply(op, inputs, op.defaults)
        if op is None and _declare_special_functions():
            return array_ufunc(self, ufunc, method, *inputs, **kwargs)
        return call_function(ufunc, inputs, kwargs)
    if method == "at" and isinstance(inputs[0], dispatch.Tensor):
        raise InputError("A tensor cannot be changed in place. Write `t = t.at[i].add(v)`.")
    return call_function(getattr(ufunc, method), inputs, kwargs)


def _declare_special_functions() -> bool:
    """Declare the ops behind SciPy's ufuncs, once the user has imported them. True if now."""
    is_due = "scipy.special" in sys.modules and "autodiff.scipy" not in sys.modules
    return is_due and bool(importlib.import_module("autodiff.scipy"))


def call_function(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Run our version of a NumPy function or, if no gradient is at stake, NumPy's own."""
    ours = FUNCTIONS.get(function)
    options = ""
    if ours is not None:
        try:
            return ours(*args, **kwargs)
        except Unsupported as lacking:
            options = str(lacking)
        except TypeError:
            if _accepts(ours, args, kwargs):
                raise
    if not options and (ours is not None or function in UFUNCS):
        options = ", ".join(f"{keyword}=" for keyword in kwargs) or "these arguments"
    how = _numpy_name(function) + (f" with {options}" if options else "")
    args, kwargs = tree_map(
        lambda x: leave(x, how) if isinstance(x, dispatch.Tensor) else x, (args, kwargs)
    )
    return function(*args, **kwargs)


def leave(tensor: Tensor, how: str) -> np.ndarray:
    """A read-only view of the value, unless handing it out would lose a gradient."""
    value = tensor._read(how)
    if tensor.dtype.kind == "f":
        if contexts.state.context.follows(tensor):
            raise LeavesTapeError(
                f"This tensor is being differentiated, and {how} would lose its gradient. "
                f"{remedy(how)} {_WAYS_OUT}"
            )
        contexts.check_thread((tensor,))
    return read_only(np.asarray(value))


def read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.setflags(write=False)
    return view


def _accepts(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError:
        return False
    return True


def _numpy_name(function: Any) -> str:
    ufunc = getattr(function, "__self__", None)
    if isinstance(ufunc, np.ufunc):
        return f"{_numpy_name(ufunc)}.{function.__name__}"
    module = getattr(function, "__module__", None) or ""
    if getattr(sys.modules.get("scipy.special"), function.__name__, None) is function:
        module = "scipy.special"
    return f"{module.replace('numpy', 'np')}.{function.__name__}".removeprefix(".")
