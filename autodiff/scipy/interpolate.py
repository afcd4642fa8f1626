"""Interpolation in one dimension, differentiated with respect to the data and the points.

A spline is a polynomial on each interval between its knots. An op finds the interval of a point,
so an ODE solver can see where a curve jumps.
"""

import math
from dataclasses import dataclass, replace
from functools import partial, wraps
from typing import Any

import numpy as np
import scipy.interpolate

from autodiff.core.errors import FrozenValueError
from autodiff.core.tensor import Array
from autodiff.interop.protocols import Unsupported
from autodiff.ops.arguments import as_array, as_double, as_dtype
from autodiff.ops.arrays.indexing import pick
from autodiff.scipy.linalg import solve_banded
from autodiff.scipy.mirroring import Function, mirror, with_fallback

__getattr__, __dir__ = mirror(__name__)


@dataclass(eq=False)
class Spline:
    """As in SciPy's PPoly, `c[:, i]` holds a polynomial in t - x[i], highest power first."""

    c: Array
    x: Array
    extrapolate: Any
    axis: int

    def __call__(self, x: Array, nu: int = 0, extrapolate: Any = None) -> Array:
        if nu < 0:
            raise ValueError("nu cannot be negative. Use antiderivative().")
        t, first, last = as_dtype(x, float), self.x[0], self.x[-1]
        extrapolate = self.extrapolate if extrapolate is None else extrapolate
        if extrapolate == "periodic":
            t = first + (t - first) % (last - first)
        y = self.derivative(nu).at(t)
        if not extrapolate:
            y = np.where(_spread((t < first) | (t > last), y), np.nan, y)
        return _to_axis(y, t, self.axis)

    def at(self, t: Array, side: Any = "right") -> Array:
        """Horner's rule on the interval of each point. The axes of `t` come first."""
        interval = np.searchsorted(self.x[1:-1], t, side)
        y, *lower = pick(self.c, (slice(None), interval))
        offset = _spread(t - pick(self.x, interval), y)
        for coefficient in lower:
            y = y * offset + coefficient
        return y if lower else np.where(np.isnan(offset), np.nan, y)

    def derivative(self, nu: int = 1) -> "Spline":
        if nu <= 0:
            return self.antiderivative(-nu) if nu else self
        factors = np.array([math.perm(k, nu) for k in reversed(range(nu, len(self.c)))])
        c = self.c[:-nu] * _spread(factors, self.c) if len(factors) else 0 * self.c[:1]
        return replace(self, c=c)

    def antiderivative(self, nu: int = 1) -> "Spline":
        if nu <= 0:
            return self.derivative(-nu)
        powers = _spread(np.arange(len(self.c), 0, -1), self.c)
        c = self.c / powers
        areas = (c * _spread(np.diff(self.x), c[0]) ** powers).sum(axis=0)
        before = np.concatenate([np.zeros((1, *areas.shape[1:])), np.cumsum(areas, axis=0)[:-1]])
        extrapolate = self.extrapolate != "periodic" and self.extrapolate
        integral = Spline(np.concatenate([c, before[None]]), self.x, extrapolate, self.axis)
        return integral.antiderivative(nu - 1)

    def integrate(self, a: Array, b: Array, extrapolate: Any = None) -> Array:
        extrapolate = self.extrapolate if extrapolate is None else extrapolate
        area, first, last = self.antiderivative(), self.x[0], self.x[-1]
        total = area(b, 0, extrapolate) - area(a, 0, extrapolate)
        if extrapolate != "periodic":
            return total
        periods = (b - first) // (last - first) - (a - first) // (last - first)
        return total + periods * area(last)

    def __getattr__(self, name: str) -> Any:
        """`roots` and `solve` are SciPy's, and so need data that are constant."""
        if name not in ("roots", "solve"):
            raise AttributeError(f"A spline through tensors has no attribute {name!r}.")

        def scipys(c: Array, x: Array) -> Any:
            spline = scipy.interpolate.PPoly.construct_fast(np.array(c), np.array(x))
            spline.extrapolate, spline.axis = self.extrapolate, self.axis
            return getattr(spline, name)

        return with_fallback(partial(_lacks, f".{name}"), scipys, "PPoly", __name__)(self.c, self.x)


def _lacks(option: str, *args: Any) -> Any:
    raise Unsupported(option)


def _spread(x: Array, like: Array) -> Array:
    """Add axes at the end of `x`, so that it broadcasts against the leading axes of `like`."""
    return x[(..., *[None] * (like.ndim - x.ndim))] if like.ndim > x.ndim else x


def _to_axis(y: Array, t: Array, axis: int) -> Array:
    """Move the axes of the points from the front to where the knots lay in the data."""
    return np.moveaxis(y, range(t.ndim), range(axis, axis + t.ndim)) if axis else y


def _samples(x: Array, y: Array, axis: int) -> tuple[Array, Array, int]:
    """A copy of the knots, the data with a row for each knot, and the axis counted from 0."""
    x, y = +as_dtype(x, float), np.moveaxis(as_double(y), axis, 0)
    if x.ndim != 1 or len(x) < 2 or len(x) != len(y):
        raise ValueError("x must be a vector of at least 2 knots, as long as y is along its axis.")
    return x, y, axis % y.ndim


def _secants(x: Array, y: Array) -> tuple[Array, Array]:
    """The width of each interval, and the slope of the straight line across it."""
    widths = _spread(np.diff(x), y)
    if not np.all(widths > 0):
        raise ValueError("x must be strictly increasing.")
    return widths, np.diff(y, axis=0) / widths


def _hermite(x: Array, y: Array, dydx: Array, axis: int = 0, extrapolate: Any = None) -> Spline:
    """On each interval, the cubic that has the given values and slopes at both ends."""
    (x, y, axis), s = _samples(x, y, axis), _samples(x, dydx, axis)[1]
    h, m = _secants(x, y)
    c = [(s[:-1] + s[1:] - 2 * m) / h**2, (3 * m - 2 * s[:-1] - s[1:]) / h, s[:-1], y[:-1]]
    return Spline(np.stack(c), x, True if extrapolate is None else extrapolate, axis)


def _cubic(
    x: Array, y: Array, axis: int = 0, bc_type: Any = "not-a-knot", extrapolate: Any = None
) -> Spline:
    """Choose the slopes at the knots that make the second derivative continuous."""
    x, rows, axis = _samples(x, y, axis)
    h, m = _secants(x, rows)
    left, right = (bc_type, bc_type) if isinstance(bc_type, str) else bc_type
    if isinstance(left, str) and isinstance(right, str) and left == right == "periodic":
        if not np.all(abs(rows[0] - rows[-1]) <= 1e-15 * (1 + abs(rows[-1]))):
            raise ValueError("A periodic spline needs the first and last y to be equal.")
        # The slopes are linear in the one that both ends share. Find the one that joins smoothly.
        s, ds = _slopes(h, m, (1, 0), (1, 0)), _slopes(h, 0 * h, (1, 1), (1, 1))
        mismatch = h[0] * (3 * m[-1] - s[-2]) + h[-1] * (3 * m[0] - s[1])
        s = s + ds * mismatch / (h[0] * (2 + ds[-2]) + h[-1] * (2 + ds[1]))
        extrapolate = "periodic" if extrapolate is None else extrapolate
    elif len(x) == 3 and left == right == "not-a-knot":  # One parabola fits three points.
        curvature = (2, 2 * (m[1] - m[0]) / (h[0] + h[1]))
        s = _slopes(h, m, curvature, curvature)
    else:
        s = _slopes(h, m, left, right)
    return _hermite(x, y, np.moveaxis(s, 0, axis), axis, extrapolate)


def _slopes(h: Array, m: Array, left: Any, right: Any) -> Array:
    """Solve the tridiagonal system that has an equation for each inner knot and for each end."""
    first, last = _end_equation(left, h, m, 1), _end_equation(right, h[::-1], m[::-1], -1)
    w, inner = h.reshape(-1), 3 * (h[1:] * m[:-1] + h[:-1] * m[1:])
    above = np.hstack([0, np.ravel(first[1]), w[:-1]])
    diagonal = np.hstack([np.ravel(first[0]), 2 * (w[:-1] + w[1:]), np.ravel(last[0])])
    below = np.hstack([w[1:], np.ravel(last[1]), 0])
    ends = [np.broadcast_to(end[2], m[:1].shape) for end in (first, last)]
    b = np.concatenate([ends[0], inner, ends[1]])
    bands = np.stack([above, diagonal, below])
    return solve_banded((1, 1), bands, b.reshape(len(b), -1)).reshape(b.shape)


def _end_equation(condition: Any, h: Array, m: Array, inward: int) -> tuple[Array, Array, Array]:
    """The a, b and c in: a * (the slope at the end) + b * (the slope at the next knot) = c."""
    match condition:
        case "not-a-knot" if len(h) == 1:
            return 1, 0, m[0]
        case "not-a-knot":  # The third derivative is continuous at the next knot.
            both = h[0] + h[1]
            return h[1], both, ((h[0] + 2 * both) * h[1] * m[0] + h[0] ** 2 * m[1]) / both
        case "clamped":
            return 1, 0, 0
        case "natural":
            return 2, 1, 3 * m[0]
        case (1, slope):
            return 1, 0, as_array(slope)
        case (2, curvature):
            return 2, 1, 3 * m[0] - inward * as_array(curvature) * h[0] / 2
    raise ValueError(
        "bc_type must be 'periodic', or for each end 'not-a-knot', 'clamped', 'natural', "
        f"(1, slope) or (2, second derivative), not {condition!r}."
    )


def _pchip(x: Array, y: Array, axis: int = 0, extrapolate: Any = None) -> Spline:
    """Choose slopes that never overshoot: a harmonic mean of two secants, or 0 at a turn."""
    x, rows, axis = _samples(x, y, axis)
    h, m = _secants(x, rows)
    if m.dtype.kind == "c":
        raise ValueError("PchipInterpolator needs real values of y.")
    if len(x) == 2:
        s = np.concatenate([m, m])
    else:
        a, b = 2 * h[1:] + h[:-1], h[1:] + 2 * h[:-1]
        is_monotone = np.sign(m[:-1]) * np.sign(m[1:]) > 0
        mean = (a + b) * m[:-1] * m[1:] / np.where(is_monotone, a * m[1:] + b * m[:-1], 1)
        inner = np.where(is_monotone, mean, 0)
        s = np.concatenate([_pchip_end(h, m), inner, _pchip_end(h[::-1], m[::-1])])
    return _hermite(x, y, np.moveaxis(s, 0, axis), axis, extrapolate)


def _pchip_end(h: Array, m: Array) -> Array:
    """The slope of the parabola through three points, kept between 0 and three secants."""
    slope = m[:1] + h[0] * (m[0] - m[1]) / (h[0] + h[1])
    limited = np.where(abs(slope) > 3 * abs(m[0]), 3 * m[0], slope)
    return np.where(slope * np.sign(m[0]) > 0, limited, 0)


class Interpolant:
    """What `interp1d` gives for tensors."""

    def __init__(
        self,
        x: Array,
        y: Array,
        kind: Any = "linear",
        axis: int = -1,
        copy: bool = True,
        bounds_error: bool | None = None,
        fill_value: Any = np.nan,
        assume_sorted: bool = False,
    ) -> None:
        x, y, self.axis = _samples(x, y, axis)
        order = np.arange(len(x)) if assume_sorted else np.argsort(x, kind="stable")
        self.x, y = pick(x, order), pick(y, order)
        self.y, self._at = np.moveaxis(y, 0, self.axis), _curve(self.x, y, kind)
        self._extrapolates = isinstance(fill_value, str) and fill_value == "extrapolate"
        if self._extrapolates and bounds_error:
            raise ValueError("Cannot extrapolate and raise at the same time.")
        self.bounds_error = not self._extrapolates if bounds_error is None else bounds_error
        self.fill_value = fill_value

    def __call__(self, x: Array) -> Array:
        t, fill = as_dtype(x, float), self.fill_value
        y = self._at(t)
        if not self._extrapolates:
            is_below, is_above = t < self.x[0], t > self.x[-1]
            if self.bounds_error:
                _check_bounds(is_below | is_above)
            else:
                ends = fill if isinstance(fill, tuple) and len(fill) == 2 else (fill, fill)
                row = y.shape[t.ndim :]  # A fill value stands for the data at one knot.
                below, above = (np.broadcast_to(end, row or 1).reshape(row) for end in ends)
                y = np.where(_spread(is_below, y), below, np.where(_spread(is_above, y), above, y))
        return _to_axis(y, t, self.axis)


def _check_bounds(is_outside: Array) -> None:
    remedy = "Give interp1d bounds_error=False, or fill_value='extrapolate'."
    try:
        if np.any(is_outside):
            raise ValueError(f"A value in x_new is outside the interpolation range. {remedy}")
    except FrozenValueError:
        raise FrozenValueError(f"Bounds cannot be checked under vmap or trace. {remedy}") from None


def _curve(x: Array, y: Array, kind: Any) -> Function:
    """The function from points to values, for one `kind` of interp1d."""
    if kind in ("linear", "slinear", 1):
        if np.any(np.diff(x) == 0):
            raise Unsupported("a value repeated in x")
        line = Spline(np.stack([_secants(x, y)[1], y[:-1]]), x, True, 0)
        # As in np.interp, a point on a knot gets the mean of the slopes on its two sides.
        return lambda t: (line.at(t, "left") + line.at(t, "right")) / 2
    if kind in ("cubic", 3):
        if len(x) < 4:
            raise ValueError("Cubic interpolation needs at least 4 points.")
        return _cubic(x, y).at
    if kind == "zero":
        return Spline(y[None], np.concatenate([x, x[-1:]]), True, 0).at
    middles, missing = x[:-1] / 2 + x[1:] / 2, np.full(y[:1].shape, np.nan)
    steps: dict[Any, tuple[Array, Any, list[Array]]] = {
        "nearest": (middles, "left", [y]),
        "previous": (x, "right", [missing, y]),
        "next": (x, "left", [y, missing]),
    }
    if kind not in steps:
        raise Unsupported(f"kind={kind!r} (use 'linear' or 'cubic')")
    edges, side, parts = steps[kind]
    levels = np.concatenate(parts)
    return lambda t: pick(levels, np.searchsorted(edges, t, side))


def _interpolator(original: Any, build: Function, convert: Function, *methods: str) -> Any:
    """A subclass of SciPy's class, which leaves tensors to an object of ours.

    For data that hold tensors, `build` makes that object instead of SciPy's. For a method that is
    given a tensor, `convert` makes it from SciPy's object.
    """
    name = original.__name__
    build = with_fallback(build, lambda *args, **kwargs: None, name, __name__)

    def new(cls: type, *args: Any, **kwargs: Any) -> Any:
        # Python calls SciPy's __init__ only if the result is an instance of the class.
        return build(*args, **kwargs) or object.__new__(cls)

    def method(called: str) -> Function:
        def ours(self: Any, *args: Any, **kwargs: Any) -> Any:
            return getattr(convert(self), called)(*args, **kwargs)

        return with_fallback(ours, getattr(original, called), name, __name__)

    members = {"__new__": wraps(original.__init__)(new), "__doc__": original.__doc__}
    members |= {called: method(called) for called in methods}
    return type(name, (original,), members | {"__module__": __name__})


def _spline_class(original: Any, build: Function) -> Any:
    def convert(spline: Any) -> Spline:
        return Spline(spline.c, spline.x, spline.extrapolate, spline.axis)

    return _interpolator(original, build, convert, "__call__", "integrate")


def _from_interp1d(f: Any) -> Interpolant:
    kind = f._spline.k or "zero" if f._kind == "spline" else f._kind
    return Interpolant(f.x, f.y, kind, f.axis, True, f.bounds_error, f.fill_value, True)


CubicSpline = _spline_class(scipy.interpolate.CubicSpline, _cubic)
CubicHermiteSpline = _spline_class(scipy.interpolate.CubicHermiteSpline, _hermite)
PchipInterpolator = _spline_class(scipy.interpolate.PchipInterpolator, _pchip)
interp1d = _interpolator(scipy.interpolate.interp1d, Interpolant, _from_interp1d, "__call__")
