"""Differential equations and integrals, differentiated by sensitivities, and sums of samples."""

import inspect
from functools import wraps
from typing import Any

import numpy as np
import scipy.integrate

from autodiff.core.contexts import unobserved
from autodiff.core.errors import NoGradientError, NumericsError
from autodiff.core.tensor import Array, Tensor
from autodiff.interop.protocols import Unsupported
from autodiff.ops.arguments import along, as_array
from autodiff.ops.reductions.cumulative import prefixed
from autodiff.scipy.interpolate import CubicHermiteSpline
from autodiff.scipy.mirroring import Function, mirror, replaces
from autodiff.scipy.sensitivities import Sensitivities
from autodiff.scipy.solvers import (
    Search,
    answer,
    extra_arguments,
    implicit,
    order_wanted,
    refuse_options,
    value_of,
)

__getattr__, __dir__ = mirror(__name__)

MAX_UNKNOWNS = 3000
_ODEINT = inspect.signature(scipy.integrate.odeint)
_ODEINT_TOLERANCE = 1.49012e-8


@wraps(scipy.integrate.odeint, assigned=["__doc__"])
def odeint(*args: Any, **kwargs: Any) -> Any:
    given = _ODEINT.bind(*args, **kwargs).arguments
    func, extras = given["func"], extra_arguments(given.pop("args", ()))
    search = Search()
    for name in given.keys() & {"func", "Dfun"}:
        given[name] = search.callback(given[name], extras)
    result = search.run(scipy.integrate.odeint, **given)
    if not search.saw_tensors:
        return result
    values, *report = result if given.get("full_output") else (result,)

    def slope(t: float, y: Array) -> Array:
        value = func(t, y, *extras) if given.get("tfirst") else func(y, t, *extras)
        return as_array(value).reshape(-1)

    t, times = as_array(given["t"]), np.asarray(search.values(given["t"]), float)
    y0 = _started_at(t[0], times[0], as_array(given["y0"]).reshape(-1), slope)
    options = {name: given.get(name) for name in ("rtol", "atol")}
    options = {name: _ODEINT_TOLERANCE if x is None else x for name, x in options.items()}
    options |= {"method": "LSODA", "max_step": given.get("hmax") or np.inf}
    path = Sensitivities(slope, times[0], y0, search.used.values(), times, **options)
    y = _moved_to(t, times, path.states(times, values), slope)
    return (y, *report) if report else y


@wraps(scipy.integrate.solve_ivp, assigned=["__doc__"])
def solve_ivp(
    fun: Function,
    t_span: Any,
    y0: Array,
    method: Any = "RK45",
    t_eval: Array = None,
    dense_output: bool = False,
    events: Any = None,
    vectorized: bool = False,
    args: Any = None,
    **options: Any,
) -> Any:
    extras = () if args is None else tuple(args)
    events = [events] if callable(events) else events
    search = Search()
    if "jac" in options:
        options["jac"] = search.callback(options["jac"], extras)
    plain_events = events and [search.callback(event, extras) for event in events]
    result = search.run(
        scipy.integrate.solve_ivp,
        *(search.callback(fun, extras), t_span, y0, method, t_eval, dense_output, plain_events),
        vectorized=vectorized,
        **options,
    )
    if not search.saw_tensors:
        return result

    def slope(t: float, y: Array) -> Array:
        value = as_array(fun(t, y[:, None] if vectorized else y, *extras))
        return value if value.shape == y.shape else np.broadcast_to(value.reshape(-1), y.shape)

    start, end = t_span
    first, times = float(search.values(start)), np.asarray(result.t, float)
    y0 = _started_at(start, first, as_array(y0), slope)
    needed = np.concatenate([times, *(result.t_events or [])])
    dense_until = result.sol.ts[-1] if dense_output else None
    options = {name: options[name] for name in options.keys() & {"rtol", "atol", "max_step"}}
    path = Sensitivities(
        slope, first, y0, search.used.values(), needed, dense_until, method=method, **options
    )

    for i, event in enumerate(events or []):
        if len(found := result.t_events[i]):
            y = path.states(found, result.y_events[i])
            crossings = zip(found, y, strict=True)
            t = np.stack([_event_time(event, extras, slope, *crossing) for crossing in crossings])
            result.t_events[i], result.y_events[i] = t, _moved_to(t, found, y, slope)
            if result.status == 1 and found[-1] in times[-1:]:
                end = t[-1]
    if t_eval is None:  # The steps in between are the solver's choice, and count as constants.
        t_eval = _with_ends(times, start, end if result.success else times[-1])
    t = as_array(t_eval)[: len(times)]
    result.t = t if isinstance(t, Tensor) else result.t
    if len(times):
        result.y = _moved_to(t, times, path.states(times, result.y.T), slope).T
    if dense_output:
        result.sol = _Interpolant(result.sol, path, slope)
    return result


@wraps(scipy.integrate.solve_bvp, assigned=["__doc__"])
def solve_bvp(*args: Any, **kwargs: Any) -> Any:
    given = inspect.signature(scipy.integrate.solve_bvp).bind(*args, **kwargs).arguments
    fun, bc, search = given["fun"], given["bc"], Search()
    for name in given.keys() & {"fun", "bc", "fun_jac", "bc_jac"}:
        given[name] = search.callback(given[name], ())
    result = search.run(scipy.integrate.solve_bvp, **given)
    if not search.is_differentiated(given["x"], given.get("S")):
        return result
    refuse_options("solve_bvp", given, S=None)
    if not result.success:
        raise NumericsError(f"solve_bvp found no solution to differentiate. {result.message}")
    shape, size = result.y.shape, result.y.size
    if size > MAX_UNKNOWNS:
        raise NoGradientError(
            f"The final mesh of solve_bvp holds {size:,} values, and the limit for a derivative is "
            f"{MAX_UNKNOWNS:,}. Use a larger tol, or start from fewer nodes."
        )
    # The nodes that SciPy added move with the given ones on either side.
    x = np.interp(result.x, search.values(given["x"]), as_array(given["x"]))
    h = np.diff(x)

    def split(unknowns: Array) -> tuple[Array, list[Array]]:
        return unknowns[:size].reshape(shape), [] if result.p is None else [unknowns[size:]]

    def collocation(unknowns: Array) -> Array:
        """SciPy's solution is a cubic on each interval, and obeys Simpson's rule across it."""
        y, p = split(unknowns)
        f = as_array(fun(x, y, *p))
        middle = (y[:, :-1] + y[:, 1:]) / 2 - h / 8 * np.diff(f)
        f_middle = as_array(fun(x[:-1] + h / 2, middle, *p))
        errors = np.diff(y) - h / 6 * (f[:, :-1] + 4 * f_middle + f[:, 1:])
        return np.concatenate([errors.reshape(-1), as_array(bc(y[:, 0], y[:, -1], *p))])

    y, p = split(implicit(collocation, np.append(result.y, [] if result.p is None else result.p)))
    result.x, result.y, result.p = x, y, p[0] if p else None
    result.yp = as_array(fun(x, y, *p))
    result.sol = CubicHermiteSpline(x, y, result.yp, axis=1)
    return result


@wraps(scipy.integrate.quad, assigned=["__doc__"])
def quad(*args: Any, **kwargs: Any) -> Any:
    given = inspect.signature(scipy.integrate.quad).bind(*args, **kwargs).arguments
    func, extras = given["func"], extra_arguments(given.pop("args", ()))
    if given.get("weight") or not callable(func):
        return scipy.integrate.quad(*args, **kwargs)
    search = Search()
    value, *report = search.run(
        scipy.integrate.quad, **given | {"func": search.callback(func, extras)}
    )
    if not search.saw_tensors:
        return value, *report

    def slope(t: float, y: Array = None) -> Array:
        return as_array(func(t, *extras)).reshape(1)

    a, b, points = search.values((given["a"], given["b"], given.get("points")))
    used, y0 = search.used.values(), np.zeros(1, np.result_type(value))
    path = Sensitivities(slope, a, y0, used, np.array([b]), method="quad", points=points)
    total = path.states(np.array([b]), np.array([[value]]))[0, 0]
    for limit, place, sign in (given["a"], a, -1), (given["b"], b, 1):
        if _is_differentiated(limit):
            total = total + sign * slope(place)[0] * _delay(limit)
    return total, *report


class _Interpolant:
    """The `sol` of a dense output."""

    def __init__(self, original: Any, path: Sensitivities, slope: Function) -> None:
        self._original, self._path, self._slope = original, path, slope
        self.ts, self.t_min, self.t_max = original.ts, original.t_min, original.t_max

    def __call__(self, t: Array) -> Array:
        t = as_array(t)
        times = np.asarray(value_of(t) if isinstance(t, Tensor) else t, float).reshape(-1)
        y = self._path.states(times, self._original(times).T)
        y = _moved_to(t.reshape(-1), times, y, self._slope).T
        return y if t.ndim else y[:, 0]


# Times may be differentiated too. A moment later, the state has moved along its slope.


def _delay(t: Array) -> Array:
    """Zeros, with the first derivative of `t`. The callers are right to that order only."""
    return answer(np.zeros(t.shape)[()], t - value_of(t), orders=1)


def _is_differentiated(t: Array) -> bool:
    return isinstance(t, Tensor) and order_wanted(+t) > 0


def _started_at(t: Array, time: float, y0: Array, slope: Function) -> Array:
    """The state at the fixed `time` of the solution that passes through y0 at `t`."""
    return y0 - slope(time, y0) * _delay(t) if _is_differentiated(t) else y0


def _moved_to(t: Array, times: np.ndarray, y: Array, slope: Function) -> Array:
    """From the states at the fixed `times`, one in each row, to those at `t`."""
    if not _is_differentiated(t):
        return y
    slopes = np.stack([slope(time, state) for time, state in zip(times, y, strict=True)])
    return y + slopes * _delay(t)[:, None]


def _with_ends(times: np.ndarray, start: Array, end: Array) -> Array:
    if not isinstance(start, Tensor) and not isinstance(end, Tensor):
        return times
    return np.concatenate([np.reshape(start, 1), times[1:-1], np.reshape(end, 1)])


def _event_time(event: Function, extras: Any, slope: Function, time: float, y: Array) -> Array:
    """The time of an event is the root of its function along the solution."""
    with unobserved():
        velocity = np.array(slope(time, np.array(y)))
    t = implicit(lambda t: event(t, y + velocity * (t - time), *extras), time)
    return answer(time, t, orders=1)


@replaces(scipy.integrate.trapezoid)
def trapezoid(y: Array, x: Array = None, dx: Array = 1.0, axis: int = -1) -> Array:
    return _trapezoids(y, x, dx, axis).sum(axis=axis)


@replaces(scipy.integrate.cumulative_trapezoid)
def cumulative_trapezoid(
    y: Array, x: Array = None, dx: Array = 1.0, axis: int = -1, initial: Any = None
) -> Array:
    if initial not in (None, 0):
        raise ValueError("initial must be None or 0.")
    totals = np.cumsum(_trapezoids(y, x, dx, axis), axis)
    return totals if initial is None else prefixed(totals, 0, axis)


def _widths(y: Array, x: Array, dx: Array, axis: int) -> Array:
    """The distances between samples, shaped to multiply `y`."""
    if x is None:
        return dx
    x = as_array(x)
    if x.ndim > 1:
        return np.diff(x, axis=axis)
    return np.diff(x).reshape([-1 if i == axis % y.ndim else 1 for i in range(y.ndim)])


def _trapezoids(y: Array, x: Array, dx: Array, axis: int) -> Array:
    y = as_array(y)
    heights = y[along(axis, slice(1, None))] + y[along(axis, slice(-1))]
    return _widths(y, x, dx, axis) * heights / 2


@replaces(scipy.integrate.simpson)
def simpson(y: Array, x: Array = None, dx: Array = 1.0, axis: int = -1) -> Array:
    y = as_array(y)
    if y.shape[axis] < 3:
        raise Unsupported("fewer than three samples")
    widths = _widths(y, x, dx, axis) * np.ones(y[along(axis, slice(1, None))].shape, y.dtype)
    y, widths = np.moveaxis(y, axis, 0), np.moveaxis(widths, axis, 0)
    # A parabola spans each pair of intervals.
    a, b = widths[:-1:2], widths[1::2]
    heights = y[:-2:2] * (2 - b / a) + y[1:-1:2] * ((a + b) ** 2 / (a * b)) + y[2::2] * (2 - a / b)
    total = ((a + b) / 6 * heights).sum(axis=0)
    if len(y) % 2:
        return total
    # An interval that is left over gets the parabola through the last three samples.
    a, b = widths[-2], widths[-1]
    last = y[-1] * (2 * b + 3 * a) / (a + b) + y[-2] * (b + 3 * a) / a
    return total + b / 6 * (last - y[-3] * b**2 / (a * (a + b)))
