"""How a module of ours stands for SciPy's, and a function of ours for one of SciPy's."""

import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable
from functools import wraps
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import numpy as np

from autodiff.core.tensor import Tensor
from autodiff.core.tree import tree_map
from autodiff.interop.operands import holds_tensor
from autodiff.interop.protocols import Unsupported, imports_our_numpy
from autodiff.numpy.modules import as_tensors, makes_tensors
from autodiff.ops.arguments import as_array

Function = Callable[..., Any]

MAX_SAMPLES = 4096

# These options change how SciPy computes a result, but not the result.
_HARMLESS = ("overwrite_", "check_finite", "workers", "lapack_driver", "driver", "lwork")


def mirror(our_name: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """The `__getattr__` and `__dir__` with which a module of ours offers all of SciPy's names."""
    original = importlib.import_module(our_name.removeprefix("autodiff."))

    def look_up(name: str) -> Any:
        if name == "__path__":
            return []  # So Python asks `MirrorFinder` for submodules, and not SciPy's folder.
        value = getattr(original, name)
        if type(value) is ModuleType and value.__name__ == f"{original.__name__}.{name}":
            return importlib.import_module(f"{our_name}.{name}")
        return value

    return look_up, lambda: dir(original)


class MirrorFinder:
    """Imports the modules in which we replace nothing, such as `autodiff.scipy.constants`."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        is_ours = name.startswith("autodiff.scipy.")
        if is_ours and importlib.util.find_spec(name.removeprefix("autodiff.")):
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        look_up, names = mirror(module.__name__)
        vars(module).update(__getattr__=look_up, __dir__=names)


def replaces(original: Function) -> Callable[[Function], Function]:
    """Make the decorated function what `original` does when it is given a tensor.

    The result has SciPy's signature. The decorated function gets its arguments by name, and
    declares only those that it supports.
    """
    signature = inspect.signature(original)
    ordinary = [p.name for p in signature.parameters.values() if p.kind is p.POSITIONAL_OR_KEYWORD]

    def decorate(ours: Function) -> Function:
        supported = inspect.signature(ours).parameters

        def by_name(*args: Any, **kwargs: Any) -> Any:
            given = dict(zip(ordinary, args, strict=False), **kwargs)
            if len(given) < len(args) + len(kwargs) or not given.keys() <= {*ordinary}:
                # This knows every form of call, and names a wrong one, but is slow.
                given = signature.bind(*args, **kwargs).arguments
            for name in given.keys() - supported.keys():
                is_default = given.pop(name) is signature.parameters[name].default
                if not is_default and not name.startswith(_HARMLESS):
                    raise Unsupported(f"{name}=")
            return ours(**given)

        return with_fallback(by_name, original, original.__name__, _public(ours.__module__))

    return decorate


def on_values(original: Function) -> Function:
    """`original`, run on the values of tensors. Use it only for results with no gradient."""

    def value(x: Any) -> Any:
        return np.array(x._read(original.__name__))[()] if isinstance(x, Tensor) else x

    return lambda *args, **kwargs: original(*tree_map(value, args), **tree_map(value, kwargs))


def linear_along_axis(original: Function, argument: str) -> Function:
    """Our version of a function that is linear in one argument, along its `axis`.

    What SciPy makes of the identity matrix is the matrix of the function.
    """
    signature = inspect.signature(original)

    def ours(*args: Any, **kwargs: Any) -> Any:
        given = signature.bind(*args, **kwargs).arguments
        x, axis = (
            as_array(given.pop(argument)),
            given.pop("axis", signature.parameters["axis"].default),
        )
        for option in ("cval", "t"):  # With these, the result is not linear in x.
            if np.ndim(given.get(option, 0)) or given.get(option) not in (None, 0):
                raise Unsupported(f"{option}=")
        if given.get("padtype") in ("median", "minimum", "maximum") or x.dtype.kind != "f":
            raise Unsupported(
                "this padtype=" if x.dtype.kind == "f" else "complex or integer values"
            )
        if x.shape[axis] > MAX_SAMPLES:
            raise Unsupported(f"more than {MAX_SAMPLES:,} samples")
        given = {name: setting(value, name) for name, value in given.items()}
        matrix = original(**{argument: np.eye(x.shape[axis], dtype=x.dtype)}, axis=1, **given)
        return np.moveaxis(np.moveaxis(x, axis, -1) @ matrix, -1, axis)

    return with_fallback(ours, original, original.__name__, f"autodiff.{_home(original)}")


def setting(value: Any, name: str) -> Any:
    """The plain value of an argument that has no derivative, such as the width of a filter."""
    how = f"using it as the setting {name}="
    return tree_map(lambda x: x._leave(how)[()] if isinstance(x, Tensor) else x, value)


def _public(our_module: str) -> str:
    """The module that users import. Most files in `signal` and `stats` are ours, not SciPy's."""
    is_scipys = our_module.removeprefix("autodiff.") in sys.modules
    return our_module if is_scipys else our_module.rpartition(".")[0]


def _home(function: Function) -> str:
    return function.__module__.partition("._")[0]


def with_fallback(ours: Function, original: Function, name: str, module: str) -> Function:
    """Run `ours` on tensors. Run `original` on arrays, or if it can lose no gradient."""

    @wraps(original)
    def function(*args: Any, **kwargs: Any) -> Any:
        if holds_tensor((*args, *kwargs.values())):
            try:
                return ours(*args, **kwargs)
            except Unsupported as lacking:
                how = f"{module}.{name} with {lacking}"
                args, kwargs = tree_map(
                    lambda x: x._leave(how) if isinstance(x, Tensor) else x, (args, kwargs)
                )
        result = original(*args, **kwargs)
        # As in autodiff.numpy, an array that is made on a tape can be written to with tensors.
        is_due = makes_tensors() and imports_our_numpy(sys._getframe(1).f_globals)
        return as_tensors(result, args, kwargs) if is_due else result

    return named(function, name, module)


def named(function: Function, name: str, module: str) -> Function:
    """Rename a function's code too, since that is how pictures label the ops of a call."""
    function.__code__ = function.__code__.replace(co_name=name, co_qualname=name)
    function.__name__ = function.__qualname__ = name
    function.__module__ = module
    return function
