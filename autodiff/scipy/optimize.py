"""Roots, fixed points and minima, differentiated by the implicit function theorem."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
import scipy.optimize

from autodiff.core.errors import NoGradientError
from autodiff.core.tensor import Array, Tensor
from autodiff.core.tree import leaves
from autodiff.ops.arguments import as_array
from autodiff.scipy.mirroring import Function, mirror, named
from autodiff.scipy.solvers import Search, extra_arguments, implicit, order_wanted
from autodiff.transforms.reverse import grad

__getattr__, __dir__ = mirror(__name__)

_DERIVATIVES = ("fprime", "fprime2", "jac")


def _root_finder(
    original: Function,
    residual_of: Callable[[Array, Array], Array] = lambda x, value: value,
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

        return _with_root(result, lambda root: implicit(residual, root))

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


def _minimizer(original: Function) -> Function:
    """A minimum that no bound or constraint holds in place is a root of the gradient."""
    signature = inspect.signature(original)

    @wraps(original)
    def minimizer(*args: Any, **kwargs: Any) -> Any:
        given = signature.bind(*args, **kwargs).arguments
        function, extras = given["fun"], extra_arguments(given.pop("args", ()))
        search = Search()
        for name in given.keys() & {"fun", "jac", "hess", "hessp"}:
            given[name] = search.callback(given[name], extras)
        result = search.run(original, **given)
        if not search.saw_tensors:
            return result

        def objective(x: Array) -> Array:
            value = function(x, *extras)
            return as_array(value[0] if given.get("jac") is True else value).reshape(())

        limits = [x for x in leaves(given.get("bounds")) if isinstance(x, Tensor)]
        if not any(order_wanted(+x) for x in [*search.used.values(), *limits]):
            return result
        if given.get("constraints") or _touches(result.x, search.values(given.get("bounds"))):
            raise NoGradientError(
                "A minimum that lies on a bound or has constraints cannot be differentiated. "
                "Write its optimality conditions as equations, and solve them with optimize.root."
            )
        result.x = implicit(grad(objective), result.x)
        result.fun = objective(result.x)
        return result

    return named(minimizer, original.__name__, __name__)


def _touches(x: Any, bounds: Any) -> bool:
    if bounds is None:
        return False
    is_object = isinstance(bounds, scipy.optimize.Bounds)
    low, high = (bounds.lb, bounds.ub) if is_object else np.array(bounds, float).T
    return bool(np.any(np.isclose(x, low, atol=1e-4) | np.isclose(x, high, atol=1e-4)))


minimize = _minimizer(scipy.optimize.minimize)
minimize_scalar = _minimizer(scipy.optimize.minimize_scalar)
brentq = _root_finder(scipy.optimize.brentq)
brenth = _root_finder(scipy.optimize.brenth)
bisect = _root_finder(scipy.optimize.bisect)
ridder = _root_finder(scipy.optimize.ridder)
toms748 = _root_finder(scipy.optimize.toms748)
root_scalar = _root_finder(scipy.optimize.root_scalar)
newton = _root_finder(scipy.optimize.newton)
fsolve = _root_finder(scipy.optimize.fsolve)
root = _root_finder(scipy.optimize.root)
fixed_point = _root_finder(scipy.optimize.fixed_point, lambda x, value: np.subtract(value, x))
