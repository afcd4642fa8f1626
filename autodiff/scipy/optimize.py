"""Roots and fixed points, differentiated by the implicit function theorem."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
import scipy.optimize

from autodiff.core.tensor import Array
from autodiff.ops.arguments import as_array
from autodiff.scipy.mirroring import Function, mirror, named
from autodiff.scipy.solvers import Search, extra_arguments, implicit

__getattr__, __dir__ = mirror(__name__)

_DERIVATIVES = ("fprime", "fprime2", "jac")


def _root_finder(
    original: Function,
    residual_of: Callable[[Array, Array], Array] = lambda x, value: value,
    separable: bool = False,
) -> Function:
    """Our version of a solver whose first argument is the function, with its extras in `args`."""
    signature = inspect.signature(original)
    function_name = next(iter(signature.parameters))

    @wraps(original)
    def solver(*args: Any, **kwargs: Any) -> Any:
        given = signature.bind(*args, **kwargs).arguments
        function, extras = given[function_name], extra_arguments(given.pop("args", ()))
        search = Search()
        for name in given.keys() & {function_name, *_DERIVATIVES}:
            given[name] = search.callback(given[name], extras)
        result = search.run(original, **given)
        if not search.saw_tensors:
            return result
        gives_derivatives_too = any(given.get(name) is True for name in _DERIVATIVES)

        def residual(x: Array) -> Array:
            value = function(x, *extras)
            return residual_of(x, as_array(value[0] if gives_derivatives_too else value))

        return _with_root(result, lambda root: implicit(residual, root, separable))

    return named(solver, original.__name__, __name__)


def _with_root(result: Any, differentiable: Function) -> Any:
    """Replace the root in each of the forms that SciPy's solvers return it in."""
    if isinstance(result, dict):
        key = "x" if "x" in result else "root"
        result[key] = differentiable(result[key])
        return result
    if isinstance(result, tuple):
        root, *reports = differentiable(result[0]), *result[1:]
        if isinstance(reports[0], scipy.optimize.RootResults):
            reports[0].root = root
        return getattr(result, "_make", tuple)([root, *reports])
    return differentiable(result)


brentq = _root_finder(scipy.optimize.brentq)
brenth = _root_finder(scipy.optimize.brenth)
bisect = _root_finder(scipy.optimize.bisect)
ridder = _root_finder(scipy.optimize.ridder)
toms748 = _root_finder(scipy.optimize.toms748)
root_scalar = _root_finder(scipy.optimize.root_scalar)
newton = _root_finder(scipy.optimize.newton, separable=True)
fsolve = _root_finder(scipy.optimize.fsolve)
root = _root_finder(scipy.optimize.root)
fixed_point = _root_finder(scipy.optimize.fixed_point, lambda x, value: np.subtract(value, x))
