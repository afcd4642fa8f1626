"""Roots, fixed points, minima and fits, differentiated by the implicit function theorem."""

import inspect
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import numpy as np
import scipy.optimize

from autodiff.core.errors import NoGradientError, NumericsError
from autodiff.core.tensor import Array, Tensor, as_tensor
from autodiff.ops.arguments import as_array, as_dtype
from autodiff.scipy.mirroring import Function, mirror, named
from autodiff.scipy.solvers import (
    Search,
    extra_arguments,
    implicit,
    refuse_options,
    value_of,
    with_value,
)
from autodiff.transforms.forward import jvp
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

        if not search.is_differentiated(given.get("bounds")):
            return result
        bounds = search.values(given.get("bounds"))
        if bounds is not None and not isinstance(bounds, scipy.optimize.Bounds):
            bounds = np.array(bounds, float).T
        _check_free(result.x, bounds, given.get("constraints"))
        result.x = implicit(grad(objective), result.x)
        result.fun = objective(result.x)
        return result

    return named(minimizer, original.__name__, __name__)


def _check_free(x: Any, bounds: Any, constraints: Any = None) -> None:
    if isinstance(bounds, scipy.optimize.Bounds):
        bounds = bounds.lb, bounds.ub
    touches = bounds is not None and any(np.isclose(x, side, atol=1e-4).any() for side in bounds)
    if touches or constraints:
        raise NoGradientError(
            "A minimum that lies on a bound or has constraints cannot be differentiated. "
            "Write its optimality conditions as equations, and solve them with optimize.root."
        )


def _best_fit(residuals: Function, x: np.ndarray) -> tuple[Array, Array, Array]:
    """The parameters that minimize the sum of squares, their residuals, and the Jacobian there."""
    found, x = x, implicit(grad(lambda x: np.sum(residuals(x) ** 2)), x)
    # There are few parameters and many residuals, so forward mode is the quick way.
    slopes = np.stack([jvp(residuals, (x,), (dx,))[1] for dx in np.eye(len(x))], axis=1)
    values = value_of(as_tensor(slopes))
    lengths = np.linalg.norm(values, axis=0)
    if not lengths.all() or np.linalg.matrix_rank(values / lengths) < len(lengths):
        raise NumericsError(
            "The data do not determine every parameter of this fit, so it has no derivative. "
            "Remove a redundant parameter, or add residuals that penalize it."
        )
    r = residuals(x)
    errors = value_of(as_tensor(r))
    # This is how much a further step would change the fit, whatever the units of the parameters.
    change = np.linalg.norm(np.linalg.qr(values)[0].T @ errors)
    if change > 1e-3 * np.linalg.norm([*errors, *lengths * found]) + 1e-8:
        raise NumericsError(
            "This fit stopped before its minimum, so it has no derivative. Use smaller "
            "tolerances, or a larger max_nfev."
        )
    return x, r, slopes


@wraps(scipy.optimize.least_squares, assigned=["__doc__"])
def least_squares(*args: Any, **kwargs: Any) -> Any:
    given = inspect.signature(scipy.optimize.least_squares).bind(*args, **kwargs).arguments
    extras, keywords = tuple(given.pop("args", ())), given.pop("kwargs", None) or {}
    function, search = partial(given["fun"], **keywords), Search()
    for name in given.keys() & {"fun", "jac"}:
        if callable(given[name]):
            given[name] = search.callback(partial(given[name], **keywords), extras)
    result = search.run(scipy.optimize.least_squares, **given)
    if not search.is_differentiated(given.get("bounds"), given.get("f_scale")):
        return result
    refuse_options("least_squares", given, loss="linear", jac_sparsity=None, workers=None)
    _check_free(result.x, search.values(given.get("bounds")))
    result.x, fun, jac = _best_fit(lambda x: as_array(function(x, *extras)).reshape(-1), result.x)
    result.fun, result.cost = fun, np.sum(fun**2) / 2
    result.jac = with_value(result.jac, jac) if isinstance(result.jac, np.ndarray) else jac
    return result


@wraps(scipy.optimize.curve_fit, assigned=["__doc__"])
def curve_fit(*args: Any, **kwargs: Any) -> Any:
    given = inspect.signature(scipy.optimize.curve_fit).bind(*args, **kwargs).arguments
    given |= given.pop("kwargs", {})
    f, x, y, search = given["f"], given["xdata"], given["ydata"], Search()
    sigma, bounds = given.get("sigma"), given.get("bounds")
    # SciPy counts the parameters in the model's signature, which `wraps` keeps.
    given["f"] = wraps(f)(search.callback(f, ()))
    given["jac"] = search.callback(given.get("jac"), ())
    result = search.run(scipy.optimize.curve_fit, **given)
    if not search.is_differentiated(x, y, sigma, bounds, given.get("f_scale")):
        return result
    refuse_options("curve_fit", given, loss="linear", full_output=False, nan_policy=None)
    _check_free(result[0], search.values(bounds))
    x = as_dtype(x, float) if isinstance(x, list | tuple | np.ndarray | Tensor) else x
    y, sigma = as_dtype(y, float), as_array(1.0 if sigma is None else sigma)

    def residuals(p: Array) -> Array:
        errors = f(x, *p) - y
        if sigma.ndim == 2 and sigma.size > 1:  # A matrix is the covariance of the errors.
            return np.linalg.solve(np.linalg.cholesky(sigma), errors)
        return (errors / sigma).reshape(-1)

    p, r, slopes = _best_fit(residuals, result[0])
    if not np.isfinite(result[1]).all():
        return p, result[1]
    variance = 1 if given.get("absolute_sigma") else np.sum(r**2) / (len(r) - len(p))
    return p, with_value(result[1], variance * np.linalg.inv(slopes.T @ slopes))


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
