"""How a few formulas for a standard form become a distribution with all of SciPy's methods."""

import inspect
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.stats

from autodiff.core.contexts import is_frozen
from autodiff.core.tensor import Array, Tensor, version_of
from autodiff.interop.protocols import Unsupported
from autodiff.ops.arguments import as_dtype
from autodiff.scipy.mirroring import with_fallback

Formula = Callable[..., Array]

LOG_2PI = math.log(2 * math.pi)
EVERYWHERE, POSITIVE, UNIT = (-np.inf, np.inf), (0, np.inf), (0, 1)


class Distribution:
    """One of SciPy's distributions, in which the methods that we have formulas for take tensors."""

    def __init__(self, name: str, **methods: Formula) -> None:
        self._original = getattr(scipy.stats, name)
        self._methods = {
            method: with_fallback(
                partial(_quietly, ours),
                getattr(self._original, method),
                method,
                "autodiff.scipy.stats",
            )
            for method, ours in methods.items()
        }

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name in ("_methods", "_original"):
            raise AttributeError(name)
        return self._methods[name] if name in self._methods else getattr(self._original, name)

    def __call__(self, *args: Any, **kwargs: Any) -> "Frozen":
        return Frozen(self, self._by_name(args, kwargs))

    def _by_name(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        return inspect.signature(self._original.__call__).bind(*args, **kwargs).arguments


class Frozen:
    """A distribution with its parameters fixed, as in `norm(0, 1)`."""

    def __init__(self, distribution: Distribution, parameters: dict[str, Any]) -> None:
        self._distribution, self._parameters = distribution, parameters

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if isinstance(self._parameters.get(name), Tensor):
            return self._parameters[name]
        if name in self._distribution._methods:
            parameters = {key: x for key, x in self._parameters.items() if key != "seed"}
            return partial(self._distribution._methods[name], **parameters)
        return getattr(self._distribution._original(**self._parameters), name)

    def rvs(self, size: Any = None, random_state: Any = None) -> Array:
        options = {} if size is None else {"size": size}
        return self.__getattr__("rvs")(random_state=random_state, **options)


def _quietly(formula: Formula, *args: Any, **kwargs: Any) -> Array:
    """As in SciPy, an impossible value or parameter shows in the result, with no warning."""
    if "k" in kwargs:  # SciPy's name for the x of a discrete distribution.
        args = (kwargs.pop("k"), *args)
    if any(isinstance(x, Tensor) and x.dtype.kind == "c" for x in (*args, *kwargs.values())):
        raise Unsupported("complex values")
    with np.errstate(all="ignore"):
        return formula(*args, **kwargs)


def as_double(x: Array) -> Array:
    """SciPy's distributions compute in float64."""
    return x if type(x) in (int, float) else as_dtype(x, float)


def replaced(x: Array, where: Array, value: Array) -> Array:
    """`x` with `value` in some places. No op is recorded if there are known to be none."""
    if isinstance(where, Tensor) or np.count_nonzero(where):
        return np.where(where, value, x)
    return x


def _known(x: Array) -> Array:
    """The value of a tensor if it has just one, so that checking it records no ops."""
    if isinstance(x, Tensor) and not is_frozen():
        value = version_of(x)._plain_value()
        return x if value is None else value
    return x


def nan_unless(is_valid: Array, result: Array) -> Array:
    """Multiplying by NaN, unlike choosing it, spoils the gradient as well as the value."""
    if is_valid is not True and (isinstance(is_valid, Tensor) or not np.asarray(is_valid).all()):
        return result * np.where(is_valid, 1.0, np.nan)
    return result


def _all_positive(*shapes: Array) -> Array:
    is_valid = True
    for shape in shapes:
        is_valid = shape > 0 if is_valid is True else is_valid & (shape > 0)
    return is_valid


class Univariate(Distribution):
    """A distribution of one number, made from its standard form by `loc` and perhaps `scale`.

    Each formula takes the standardised z, or a probability, and then the shape parameters.
    Those of `logcdf`, `sf`, `logsf` and `isf` are needed only if they are more exact than the
    obvious ones. `support` is a pair of bounds, or gives them from the shape parameters.
    """

    _density, _placement = "pdf", ("loc", "scale")

    def __init__(
        self,
        name: str,
        support: Any,
        log_density: Formula,
        valid: Formula = _all_positive,
        **formulas: Formula,
    ) -> None:
        self._shapes = (getattr(scipy.stats, name).shapes or "").replace(",", " ").split()
        self._support, self._valid, self._formula = support, valid, log_density
        methods: dict[str, Formula] = {
            f"log{self._density}": self._log_density,
            self._density: lambda *args, **kwargs: np.exp(self._log_density(*args, **kwargs)),
        }
        if cdf := formulas.get("cdf"):
            sf: Formula = formulas.get("sf", lambda *args: 1 - cdf(*args))
            logcdf = formulas.get("logcdf", lambda *args: np.log(cdf(*args)))
            logsf = formulas.get("logsf", lambda *args: np.log(sf(*args)))
            methods["cdf"] = partial(self._tail, cdf, 0.0, 1.0)
            methods["sf"] = partial(self._tail, sf, 1.0, 0.0)
            methods["logcdf"] = partial(self._tail, logcdf, -np.inf, 0.0)
            methods["logsf"] = partial(self._tail, logsf, 0.0, -np.inf)
        if ppf := formulas.get("ppf"):
            isf = formulas.get("isf", lambda q, *shapes: ppf(1 - q, *shapes))
            methods["ppf"] = partial(self._quantile, ppf, 1)
            methods["isf"] = partial(self._quantile, isf, -1)
        if "scale" in self._placement:
            methods["rvs"], methods["nnlf"] = self._rvs, self._negative_log_likelihood
            methods |= {summary: partial(self._summary, summary) for summary in _SUMMARIES}
        super().__init__(name, **methods)

    def _by_name(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        names = [*self._shapes, *self._placement]
        given = dict(zip(names, args, strict=False), **kwargs)
        if len(given) < len(args) + len(kwargs) or not {*self._shapes} <= {*given} <= {*names}:
            raise TypeError(f"{self.name} takes the parameters {', '.join(names)}, once each.")
        return given

    def _parameters(self, args: Any, kwargs: Any) -> tuple[list[Array], Array, Array, Array]:
        """The shape parameters, the location, the scale, and where they are all allowed."""
        given = self._by_name(args, kwargs)
        shapes = [as_double(given[name]) for name in self._shapes]
        loc, scale = as_double(given.get("loc", 0)), as_double(given.get("scale", 1))
        is_valid = _known(scale) > 0
        if shapes:
            is_valid = is_valid & self._valid(*map(_known, shapes))
        return shapes, loc, scale, is_valid

    def _standardized(self, x: Array, loc: Array, scale: Array) -> Array:
        x = as_dtype(x, float)
        x = x if type(loc) is int and loc == 0 else x - loc
        return x if type(scale) is int and scale == 1 else x / scale

    def _bounds(self, shapes: list[Array]) -> Any:
        return self._support(*shapes) if callable(self._support) else self._support

    def _is_impossible(self, z: Array, shapes: list[Array]) -> Array:
        if self._support is EVERYWHERE:
            return False
        low, high = self._bounds(shapes)
        # The comparison stays an op, since that is how an ODE solver notices a jump.
        return _known(z < low if high is np.inf else (z < low) | (z > high))

    def _log_density(self, x: Array, *args: Any, **kwargs: Any) -> Array:
        shapes, loc, scale, is_valid = self._parameters(args, kwargs)
        z = self._standardized(x, loc, scale)
        is_impossible = self._is_impossible(z, shapes)
        result = self._formula(replaced(z, is_impossible, 0.5), *shapes)
        if type(scale) is not int or scale != 1:
            result = result - np.log(scale)
        return nan_unless(is_valid, replaced(result, is_impossible, -np.inf))

    def _tail(
        self, formula: Formula, left: float, right: float, x: Array, *args: Any, **kwargs: Any
    ) -> Array:
        """A tail's probability, which is `left` below the support and `right` above it."""
        shapes, loc, scale, is_valid = self._parameters(args, kwargs)
        z = self._standardized(x, loc, scale)
        is_below, is_above = self._sides(z, *self._bounds(shapes))
        result = formula(replaced(z, is_below | is_above, 0.5), *shapes)
        return nan_unless(is_valid, replaced(replaced(result, is_below, left), is_above, right))

    def _sides(self, z: Array, low: Array, high: Array) -> tuple[Array, Array]:
        return z <= low, z >= high

    def _quantile(self, formula: Formula, way: int, q: Array, *args: Any, **kwargs: Any) -> Array:
        shapes, loc, scale, is_valid = self._parameters(args, kwargs)
        q = as_dtype(q, float)
        at_0, at_1 = self._bounds(shapes)[::way]
        z = replaced(replaced(formula(q, *shapes), q == 0, at_0), q == 1, at_1)
        return nan_unless(is_valid & (q >= 0) & (q <= 1), loc + scale * z)

    def _summary(self, name: str, *args: Any, **kwargs: Any) -> Array:
        shapes, loc, scale, is_valid = self._parameters(args, kwargs)
        standard = getattr(self._original, name)(*_constants(shapes))
        return nan_unless(is_valid, _SUMMARIES[name](standard, loc, scale))

    def _negative_log_likelihood(self, theta: Any, x: Array) -> Array:
        *_, is_valid = self._parameters(tuple(theta), {})
        total = -self._log_density(x, *theta).sum(axis=0)
        return replaced(total, np.logical_not(is_valid), np.inf)

    def _rvs(self, *args: Any, size: Any = None, random_state: Any = None, **kwargs: Any) -> Array:
        """The reparameterisation trick: a standard draw is a constant, to shift and scale."""
        shapes, loc, scale, is_valid = self._parameters(args, kwargs)
        if size is None:
            size = np.broadcast_shapes(*map(np.shape, (*shapes, loc, scale)))
        draws = self._original.rvs(*_constants(shapes), size=size, random_state=random_state)
        return nan_unless(is_valid, loc + scale * draws)


_SUMMARIES: dict[str, Formula] = {
    "mean": lambda standard, loc, scale: loc + scale * standard,
    "median": lambda standard, loc, scale: loc + scale * standard,
    "std": lambda standard, loc, scale: scale * standard + np.zeros(np.shape(loc)),
    "var": lambda standard, loc, scale: scale**2 * standard + np.zeros(np.shape(loc)),
    "entropy": lambda standard, loc, scale: np.log(scale) + standard + np.zeros(np.shape(loc)),
}


def _constants(shapes: list[Array]) -> list[Array]:
    how = "using it as a shape parameter of this method"
    return [x._leave(how) if isinstance(x, Tensor) else x for x in shapes]


class Discrete(Univariate):
    """A distribution of whole numbers."""

    _density, _placement = "pmf", ("loc",)  # type: ignore[assignment]

    def _is_impossible(self, z: Array, shapes: list[Array]) -> Array:
        return super()._is_impossible(z, shapes) | (z > np.floor(z))

    def _sides(self, z: Array, low: Array, high: Array) -> tuple[Array, Array]:
        return z < low, z >= high
