"""Mirrors of NumPy's modules, whose functions give tensors while a tape or transform is open."""

import importlib
import sys
from collections.abc import Callable, Mapping
from functools import update_wrapper
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from autodiff.core.contexts import is_eager
from autodiff.core.tensor import Tensor, current, variable
from autodiff.guards.user_rules import kernel_context
from autodiff.interop.operands import as_operand, holds_tensor

Ours = Mapping[str, Any]
"""By NumPy's full name: what to call in its place inside a tape."""


class Always(NamedTuple):
    """Among `Ours`, an object that takes the place of NumPy's outside tapes too."""

    value: Any


# fmt: off
_TAKE_SEQUENCES = {
    "concatenate", "concat", "stack", "vstack", "hstack", "dstack", "column_stack", "select",
    "multi_dot", "choose", "lexsort", "piecewise",
}
"""For these a list holds several arrays. For most others it is one array."""
# fmt: on


def mirror(module: ModuleType, ours: Ours) -> None:
    """Give `module` the names of the NumPy module that it stands for, each on first use."""
    name = module.__name__.removeprefix("autodiff.")

    def look_up(attribute: str) -> Any:
        original = importlib.import_module(name)
        if attribute.startswith("__") and attribute not in (
            "__all__",
            *vars(original).get("__all__", ()),
        ):
            raise AttributeError(attribute)
        found = getattr(original, attribute)
        own = ours.get(f"{name}.{attribute}")
        if isinstance(own, Always):
            found = own.value
        elif isinstance(found, ModuleType) and found.__name__.startswith(_MIRRORED):
            found = mirrored(found.__name__, ours)
        elif callable(found) and not isinstance(found, type) and "test" not in attribute:
            found = wrapped(found, own)
        setattr(module, attribute, found)
        return found

    module.__getattr__ = look_up  # type: ignore[method-assign]
    module.__dir__ = lambda: dir(importlib.import_module(name))  # type: ignore[method-assign]


_MIRRORED = ("numpy.linalg", "numpy.fft", "numpy.random", "numpy.lib", "numpy.polynomial")


def mirrored(name: str, ours: Ours) -> ModuleType:
    full_name = f"autodiff.{name}"
    if full_name not in sys.modules:
        module = sys.modules[full_name] = ModuleType(full_name)
        module.__path__ = []
        mirror(module, ours)
    return sys.modules[full_name]


def makes_tensors() -> bool:
    """Whether a tape or transform is open, and this is no op's kernel."""
    return current.get() is not kernel_context.get() and not is_eager()


def wrapped(function: Any, ours: Callable[..., Any] | None = None) -> Any:
    """`function` itself while nothing is being differentiated. Otherwise its arrays are tensors."""
    name = getattr(function, "__name__", "")
    stacked = _each_stacked if name in _TAKE_SEQUENCES else _stacked

    def call(*args: Any, **kwargs: Any) -> Any:
        if not makes_tensors():
            return function(*args, **kwargs)
        if ours is not None:
            return as_tensors(ours(*args, **kwargs), args, kwargs)
        if name not in ("block", "einsum"):
            args = tuple(map(stacked, args))
            kwargs = {key: x if key == "out" else stacked(x) for key, x in kwargs.items()}
        return as_tensors(function(*args, **kwargs), args, kwargs)

    update_wrapper(call, function, updated=())
    call.__module__, call.__qualname__ = f"autodiff.{call.__module__}", name
    if isinstance(function, np.ufunc):
        call.__module__ = "autodiff.numpy"
        for attribute in dir(function):
            if not attribute.startswith("_"):
                part = getattr(function, attribute)
                setattr(call, attribute, wrapped(part) if callable(part) else part)
    return call


def _holds_floats(x: Any) -> bool:
    if isinstance(x, (list, tuple)):
        return any(map(_holds_floats, x))
    return isinstance(x, Tensor) and x.dtype.kind in "fc"


def _stacked(x: Any) -> Any:
    """NumPy does not look for tensors inside a list. A tuple of integers may be a shape."""
    if type(x) is list:
        return as_operand(x) if holds_tensor(x) else x
    return as_operand(x) if type(x) is tuple and _holds_floats(x) else x


def _each_stacked(x: Any) -> Any:
    return type(x)(map(_stacked, x)) if type(x) in (list, tuple) else x


def as_tensors(result: Any, args: Any = (), kwargs: Any = None) -> Any:
    """Each new array in a result as a constant tensor. A view of a plain argument stays one."""
    if type(result) is not np.ndarray:
        if isinstance(result, (tuple, list)) and np.ndarray in map(type, result):
            parts = [as_tensors(part, args, kwargs) for part in result]
            return getattr(result, "_make", type(result))(parts)
        return result
    if result.dtype.kind not in "fiubc" or not result.flags.writeable:
        return result
    for x in (*args, *(kwargs or {}).values()):
        if x is result or (result.base is not None and _shares(x, result)):
            return result
    version = Tensor.wrap(result)
    version.is_constant = True
    return variable(version)


def _shares(x: Any, result: np.ndarray) -> bool:
    """Besides an array, a buffer or a table may own the elements of a result."""
    if isinstance(x, np.ndarray):
        return np.may_share_memory(x, result)
    return isinstance(x, (bytearray, memoryview)) or (
        hasattr(x, "__array__") and not isinstance(x, (Tensor, np.generic, type))
    )
