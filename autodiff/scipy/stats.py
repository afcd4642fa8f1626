"""Probability distributions. Each is a few formulas for its standard form, as in SciPy."""

import inspect
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import scipy.special as sp
import scipy.stats

from autodiff.core.contexts import is_frozen
from autodiff.core.errors import ShapeError
from autodiff.core.op import OpDef
from autodiff.core.rules import Joint
from autodiff.core.tensor import Array, Tensor, version_of
from autodiff.interop.protocols import Unsupported
from autodiff.ops.arguments import as_array, as_dtype
from autodiff.ops.define import declare
from autodiff.ops.elementwise.activations import softplus
from autodiff.ops.elementwise.identity import stop
from autodiff.ops.linalg.decompositions import lower_inverse
from autodiff.ops.linalg.matrices import unmirrored
from autodiff.scipy import kernels
from autodiff.scipy.mirroring import mirror, replaces, with_fallback

__getattr__, __dir__ = mirror(__name__)

Formula = Callable[..., Array]

_LOG_2PI = math.log(2 * math.pi)
_EVERYWHERE, _POSITIVE, _UNIT = (-np.inf, np.inf), (0, np.inf), (0, 1)


class Distribution:
    """One of SciPy's distributions, in which the methods that we have formulas for take tensors."""

    def __init__(self, name: str, **methods: Formula) -> None:
        self._original = getattr(scipy.stats, name)
        self._methods = {
            method: with_fallback(
                partial(_quietly, ours), getattr(self._original, method), method, __name__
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


def _double(x: Array) -> Array:
    """SciPy's distributions compute in float64."""
    return x if type(x) in (int, float) else as_dtype(x, float)


def _replaced(x: Array, where: Array, value: Array) -> Array:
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


def _nan_unless(is_valid: Array, result: Array) -> Array:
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
            methods["rvs"] = self._rvs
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
        shapes = [_double(given[name]) for name in self._shapes]
        loc, scale = _double(given.get("loc", 0)), _double(given.get("scale", 1))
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
        if self._support is _EVERYWHERE:
            return False
        low, high = self._bounds(shapes)
        # The comparison stays an op, since that is how an ODE solver notices a jump.
        return _known(z < low if high is np.inf else (z < low) | (z > high))

    def _log_density(self, x: Array, *args: Any, **kwargs: Any) -> Array:
        shapes, loc, scale, is_valid = self._parameters(args, kwargs)
        z = self._standardized(x, loc, scale)
        is_impossible = self._is_impossible(z, shapes)
        result = self._formula(_replaced(z, is_impossible, 0.5), *shapes)
        if type(scale) is not int or scale != 1:
            result = result - np.log(scale)
        return _nan_unless(is_valid, _replaced(result, is_impossible, -np.inf))

    def _tail(
        self, formula: Formula, left: float, right: float, x: Array, *args: Any, **kwargs: Any
    ) -> Array:
        """A tail's probability, which is `left` below the support and `right` above it."""
        shapes, loc, scale, is_valid = self._parameters(args, kwargs)
        z = self._standardized(x, loc, scale)
        is_below, is_above = self._sides(z, *self._bounds(shapes))
        result = formula(_replaced(z, is_below | is_above, 0.5), *shapes)
        return _nan_unless(is_valid, _replaced(_replaced(result, is_below, left), is_above, right))

    def _sides(self, z: Array, low: Array, high: Array) -> tuple[Array, Array]:
        return z <= low, z >= high

    def _quantile(self, formula: Formula, way: int, q: Array, *args: Any, **kwargs: Any) -> Array:
        shapes, loc, scale, is_valid = self._parameters(args, kwargs)
        q = as_dtype(q, float)
        at_0, at_1 = self._bounds(shapes)[::way]
        z = _replaced(_replaced(formula(q, *shapes), q == 0, at_0), q == 1, at_1)
        return _nan_unless(is_valid & (q >= 0) & (q <= 1), loc + scale * z)

    def _summary(self, name: str, *args: Any, **kwargs: Any) -> Array:
        shapes, loc, scale, is_valid = self._parameters(args, kwargs)
        standard = getattr(self._original, name)(*_constants(shapes))
        return _nan_unless(is_valid, _SUMMARIES[name](standard, loc, scale))

    def _rvs(self, *args: Any, size: Any = None, random_state: Any = None, **kwargs: Any) -> Array:
        """The reparameterisation trick: a standard draw is a constant, to shift and scale."""
        shapes, loc, scale, is_valid = self._parameters(args, kwargs)
        if size is None:
            size = np.broadcast_shapes(*map(np.shape, (*shapes, loc, scale)))
        draws = self._original.rvs(*_constants(shapes), size=size, random_state=random_state)
        return _nan_unless(is_valid, loc + scale * draws)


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


def _symmetric(cdf: Formula, ppf: Formula, logcdf: Formula | None = None) -> dict[str, Any]:
    """In a symmetric distribution, the upper tail is the lower one mirrored."""
    log = logcdf or (lambda *args: np.log(cdf(*args)))
    return {
        "cdf": cdf,
        "sf": lambda z, *shapes: cdf(-z, *shapes),
        "logcdf": log,
        "logsf": lambda z, *shapes: log(-z, *shapes),
        "ppf": ppf,
        "isf": lambda q, *shapes: -ppf(q, *shapes),
    }


def _from_hazard(hazard: Formula, inverse: Formula) -> dict[str, Any]:
    """The tails of a lifetime whose cumulative hazard, -log(sf), is known, with its inverse."""
    return {
        "cdf": lambda *args: -np.expm1(-hazard(*args)),
        "sf": lambda *args: np.exp(-hazard(*args)),
        "logsf": lambda *args: -hazard(*args),
        "ppf": lambda q, *shapes: inverse(-np.log1p(-q), *shapes),
        "isf": lambda q, *shapes: inverse(-np.log(q), *shapes),
    }


def _log_normal(z: Array) -> Array:
    return -0.5 * z**2 - _LOG_2PI / 2


def _log_gamma(z: Array, a: Array) -> Array:
    return sp.xlogy(a - 1, z) - z - sp.gammaln(a)


def _of_positive(formula: Formula) -> Formula:
    """For a density that tends to 0 at z = 0, where its formula would give NaN."""
    return lambda z, *shapes: _replaced(formula(_replaced(z, z == 0, 1), *shapes), z == 0, -np.inf)


def _log_normal_mass(low: Array, high: Array) -> Array:
    """log(ndtr(high) - ndtr(low)), taken in the left tail, where it does not round to 0."""
    is_right = low > 0
    low, high = np.where(is_right, -high, low), np.where(is_right, -low, high)
    is_open = low == -np.inf
    log_high = sp.log_ndtr(_replaced(high, high == np.inf, 40.0))
    log_low = _replaced(sp.log_ndtr(_replaced(low, is_open, 0.0)), is_open, -np.inf)
    return log_high + np.log1p(-np.exp(log_low - log_high))


def _laplace_cdf(z: Array) -> Array:
    return np.where(z < 0, np.exp(np.where(z < 0, z, 0)), 2 - np.exp(np.where(z < 0, 0, -z))) / 2


norm = Univariate(
    "norm", _EVERYWHERE, _log_normal, **_symmetric(sp.ndtr, sp.ndtri, logcdf=sp.log_ndtr)
)
t = Univariate(
    "t",
    _EVERYWHERE,
    lambda z, df: (df + 1) / -2 * np.log1p(z**2 / df) - (sp.betaln(df / 2, 0.5) + np.log(df) / 2),
    **_symmetric(lambda z, df: sp.stdtr(df, z), lambda q, df: sp.stdtrit(df, q)),
)
cauchy = Univariate(
    "cauchy",
    _EVERYWHERE,
    lambda z: -np.log1p(z**2) - math.log(math.pi),
    **_symmetric(lambda z: np.arctan2(1, -z) / np.pi, lambda q: -1 / np.tan(np.pi * q)),
)
logistic = Univariate(
    "logistic",
    _EVERYWHERE,
    lambda z: -softplus(z) - softplus(-z),
    **_symmetric(sp.expit, sp.logit, logcdf=sp.log_expit),
)
laplace = Univariate(
    "laplace",
    _EVERYWHERE,
    lambda z: -np.abs(z) - math.log(2),
    **_symmetric(_laplace_cdf, lambda q: np.where(q < 0.5, np.log(2 * q), -np.log(2 - 2 * q))),
)
gumbel_r = Univariate(
    "gumbel_r",
    _EVERYWHERE,
    lambda z: -z - np.exp(-z),
    cdf=lambda z: np.exp(-np.exp(-z)),
    logcdf=lambda z: -np.exp(-z),
    sf=lambda z: -np.expm1(-np.exp(-z)),
    ppf=lambda q: -np.log(-np.log(q)),
)
skewnorm = Univariate(
    "skewnorm",
    _EVERYWHERE,
    lambda z, a: _log_normal(z) + sp.log_ndtr(a * z) + math.log(2),
    valid=np.isfinite,
)
vonmises = Univariate(
    "vonmises",
    _EVERYWHERE,
    lambda z, kappa: kappa * (np.cos(z) - 1) - (np.log(sp.i0e(kappa)) + _LOG_2PI),
    valid=lambda kappa: kappa >= 0,
)
del vonmises._methods["rvs"]  # SciPy wraps its draws around the circle, after the shift.
truncnorm = Univariate(
    "truncnorm",
    lambda a, b: (a, b),
    lambda z, a, b: _log_normal(z) - _log_normal_mass(a, b),
    valid=lambda a, b: a < b,
    cdf=lambda z, a, b: np.exp(_log_normal_mass(a, z) - _log_normal_mass(a, b)),
    sf=lambda z, a, b: np.exp(_log_normal_mass(z, b) - _log_normal_mass(a, b)),
)
uniform = Univariate("uniform", _UNIT, lambda z: 0 * z, cdf=lambda z: z, ppf=lambda q: q)
beta = Univariate(
    "beta",
    _UNIT,
    lambda z, a, b: sp.xlogy(a - 1, z) + sp.xlog1py(b - 1, -z) - sp.betaln(a, b),
    cdf=lambda z, a, b: sp.betainc(a, b, z),
    sf=lambda z, a, b: sp.betaincc(a, b, z),
    ppf=lambda q, a, b: sp.betaincinv(a, b, q),
    isf=lambda q, a, b: sp.betainccinv(a, b, q),
)
gamma = Univariate(
    "gamma",
    _POSITIVE,
    _log_gamma,
    cdf=lambda z, a: sp.gammainc(a, z),
    sf=lambda z, a: sp.gammaincc(a, z),
    ppf=lambda q, a: sp.gammaincinv(a, q),
    isf=lambda q, a: sp.gammainccinv(a, q),
)
chi2 = Univariate(
    "chi2",
    _POSITIVE,
    lambda z, df: _log_gamma(z / 2, df / 2) - math.log(2),
    cdf=lambda z, df: sp.gammainc(df / 2, z / 2),
    sf=lambda z, df: sp.gammaincc(df / 2, z / 2),
    ppf=lambda q, df: 2 * sp.gammaincinv(df / 2, q),
    isf=lambda q, df: 2 * sp.gammainccinv(df / 2, q),
)
invgamma = Univariate(
    "invgamma",
    _POSITIVE,
    _of_positive(lambda z, a: -(a + 1) * np.log(z) - 1 / z - sp.gammaln(a)),
    cdf=lambda z, a: sp.gammaincc(a, 1 / z),
    sf=lambda z, a: sp.gammainc(a, 1 / z),
    ppf=lambda q, a: 1 / sp.gammainccinv(a, q),
)
lognorm = Univariate(
    "lognorm",
    _POSITIVE,
    _of_positive(lambda z, s: _log_normal(np.log(z) / s) - np.log(s * z)),
    cdf=lambda z, s: sp.ndtr(np.log(z) / s),
    sf=lambda z, s: sp.ndtr(-np.log(z) / s),
    logcdf=lambda z, s: sp.log_ndtr(np.log(z) / s),
    logsf=lambda z, s: sp.log_ndtr(-np.log(z) / s),
    ppf=lambda q, s: np.exp(s * sp.ndtri(q)),
)
halfnorm = Univariate(
    "halfnorm",
    _POSITIVE,
    lambda z: _log_normal(z) + math.log(2),
    cdf=lambda z: sp.erf(z / math.sqrt(2)),
    sf=lambda z: 2 * sp.ndtr(-z),
    ppf=lambda q: math.sqrt(2) * sp.erfinv(q),
)
halfcauchy = Univariate(
    "halfcauchy",
    _POSITIVE,
    lambda z: math.log(2 / math.pi) - np.log1p(z**2),
    cdf=lambda z: 2 / np.pi * np.arctan(z),
    sf=lambda z: 2 / np.pi * np.arctan2(1, z),
    ppf=lambda q: np.tan(np.pi / 2 * q),
)
expon = Univariate("expon", _POSITIVE, lambda z: -z, **_from_hazard(lambda z: z, lambda h: h))
weibull_min = Univariate(
    "weibull_min",
    _POSITIVE,
    lambda z, c: np.log(c) + sp.xlogy(c - 1, z) - z**c,
    **_from_hazard(lambda z, c: z**c, lambda h, c: h ** (1 / c)),
)
rayleigh = Univariate(
    "rayleigh",
    _POSITIVE,
    lambda z: np.log(z) - z**2 / 2,
    **_from_hazard(lambda z: z**2 / 2, lambda h: np.sqrt(2 * h)),
)
pareto = Univariate(
    "pareto",
    (1, np.inf),
    lambda z, b: np.log(b) - (b + 1) * np.log(z),
    **_from_hazard(lambda z, b: b * np.log(z), lambda h, b: np.exp(h / b)),
)


def _log1p_over(c: Array, z: Array) -> Array:
    """log(1 + c z) / c, in a form that is smooth where c passes through 0."""
    return z / sp.exprel(np.log1p(c * z))


def _expm1_over(c: Array, z: Array) -> Array:
    """Its inverse, (exp(c z) - 1) / c."""
    return z * sp.exprel(c * z)


def _end(c: Array, has_end: Array, otherwise: float) -> Array:
    return np.where(has_end, 1 / np.where(has_end, c, 1), otherwise)


genpareto = Univariate(
    "genpareto",
    lambda c: (0, _end(-c, c < 0, np.inf)),
    lambda z, c: -(c + 1) * _log1p_over(c, z),
    valid=np.isfinite,
    **_from_hazard(lambda z, c: _log1p_over(c, z), lambda h, c: _expm1_over(c, h)),
)
genextreme = Univariate(
    "genextreme",
    lambda c: (_end(c, c < 0, -np.inf), _end(c, c > 0, np.inf)),
    lambda z, c: (c - 1) * _log1p_over(-c, z) - np.exp(-_log1p_over(-c, z)),
    valid=np.isfinite,
    cdf=lambda z, c: np.exp(-np.exp(-_log1p_over(-c, z))),
    logcdf=lambda z, c: -np.exp(-_log1p_over(-c, z)),
    sf=lambda z, c: -np.expm1(-np.exp(-_log1p_over(-c, z))),
    ppf=lambda q, c: _expm1_over(-c, -np.log(-np.log(q))),
)


def _is_probability(p: Array) -> Array:
    return (p >= 0) & (p <= 1)


def _is_count(n: Array) -> Array:
    return (n >= 0) & (n == np.floor(n))


def _log_choose(n: Array, k: Array) -> Array:
    return sp.gammaln(n + 1) - sp.gammaln(k + 1) - sp.gammaln(n - k + 1)


poisson = Discrete(
    "poisson",
    _POSITIVE,
    lambda k, mu: sp.xlogy(k, mu) - sp.gammaln(k + 1) - mu,
    valid=lambda mu: mu >= 0,
    cdf=lambda k, mu: sp.gammaincc(np.floor(k) + 1, mu),
    sf=lambda k, mu: sp.gammainc(np.floor(k) + 1, mu),
)
bernoulli = Discrete(
    "bernoulli",
    _UNIT,
    lambda k, p: sp.xlogy(k, p) + sp.xlog1py(1 - k, -p),
    valid=_is_probability,
    cdf=lambda k, p: 1 - p + 0 * np.floor(k),
)
binom = Discrete(
    "binom",
    lambda n, p: (0, n),
    lambda k, n, p: _log_choose(n, k) + sp.xlogy(k, p) + sp.xlog1py(n - k, -p),
    valid=lambda n, p: _is_count(n) & _is_probability(p),
    cdf=lambda k, n, p: sp.betaincc(np.floor(k) + 1, n - np.floor(k), p),
    sf=lambda k, n, p: sp.betainc(np.floor(k) + 1, n - np.floor(k), p),
)
nbinom = Discrete(
    "nbinom",
    _POSITIVE,
    lambda k, n, p: _log_choose(n + k - 1, k) + n * np.log(p) + sp.xlog1py(k, -p),
    valid=lambda n, p: (n > 0) & (p > 0) & (p <= 1),
    cdf=lambda k, n, p: sp.betainc(n, np.floor(k) + 1, p),
    sf=lambda k, n, p: sp.betaincc(n, np.floor(k) + 1, p),
)
geom = Discrete(
    "geom",
    (1, np.inf),
    lambda k, p: sp.xlog1py(k - 1, -p) + np.log(p),
    valid=lambda p: (p > 0) & (p <= 1),
    cdf=lambda k, p: -np.expm1(sp.xlog1py(np.maximum(np.floor(k), 1), -p)),
    sf=lambda k, p: np.exp(sp.xlog1py(np.floor(k), -p)),
)
betabinom = Discrete(
    "betabinom",
    lambda n, a, b: (0, n),
    lambda k, n, a, b: _log_choose(n, k) + sp.betaln(k + a, n - k + b) - sp.betaln(a, b),
    valid=lambda n, a, b: _is_count(n) & (a > 0) & (b > 0),
)


# Distributions of vectors.


def _gaussian_rule(
    needed: Sequence[bool], g: Array, y: Array, offsets: Array, cov: Array
) -> list[Array]:
    inverse = np.linalg.inv(np.linalg.cholesky(cov))
    precision = inverse.T @ inverse
    pulls = offsets @ precision
    weighted = g[:, None] * pulls
    if not needed[1]:
        return [-weighted, None]
    return [-weighted, unmirrored(weighted.T @ pulls - g.sum() * precision) / 2]


def _gaussian_batch(op: OpDef, mapped: Sequence[bool], offsets: Array, cov: Array) -> Array:
    if mapped[1]:
        return NotImplemented
    return op(offsets.reshape(-1, len(cov)), cov).reshape(offsets.shape[:-1])


_gaussian = declare(
    "SciPyGaussianLogDensity",
    kernels.gaussian_log_density,
    Joint(_gaussian_rule),
    batch=_gaussian_batch,
    label="gaussian_logpdf",
)


def _mean_and_matrix(mean: Array, cov: Array, allow_singular: bool) -> tuple[Array, Array]:
    """The mean as a vector, and a covariance matrix, diagonal or single variance as a matrix."""
    if allow_singular or isinstance(cov, scipy.stats.Covariance):
        raise Unsupported("allow_singular=" if allow_singular else "a Covariance object")
    cov = as_dtype(1.0 if cov is None else cov, float)
    mean = np.zeros(cov.shape[:1] or 1) if mean is None else as_dtype(mean, float)
    mean = mean if mean.ndim == 1 or mean.size > 1 else mean.reshape(1)
    size = mean.size
    if mean.ndim != 1 or cov.shape not in ((), (size,), (size, size)):
        raise ShapeError(
            f"A mean of shape {mean.shape} does not fit a covariance of shape {cov.shape}. They "
            "must be a vector and a square matrix; for a batch of them, use ad.vmap."
        )
    return mean, cov if cov.ndim == 2 else cov * np.eye(size)


def _offsets(x: Array, mean: Array) -> tuple[Array, tuple[int, ...]]:
    """A row for each point along the last axis of x, and the shape that SciPy gives the result."""
    x = as_dtype(x, float)
    offsets = (x[..., None] if len(mean) == 1 and x.ndim < 2 else x) - mean
    shape = tuple([size for size in offsets.shape[:-1] if size != 1])
    return offsets if offsets.ndim == 2 else offsets.reshape(-1, len(mean)), shape


def _half_log_det(factor: Array) -> Array:
    return np.log(np.diagonal(factor)).sum()


def _log_multivariate_normal(
    x: Array, mean: Array = None, cov: Array = 1, allow_singular: bool = False
) -> Array:
    mean, cov = _mean_and_matrix(mean, cov, allow_singular)
    offsets, shape = _offsets(x, mean)
    result = _gaussian(offsets, cov)
    return result if result.shape == shape else result.reshape(shape)[()]


def _multivariate_normal_entropy(
    mean: Array = None, cov: Array = 1, allow_singular: bool = False
) -> Array:
    mean, cov = _mean_and_matrix(mean, cov, allow_singular)
    return _half_log_det(np.linalg.cholesky(cov)) + len(mean) * (1 + _LOG_2PI) / 2


def _log_multivariate_t(
    x: Array, loc: Array = None, shape: Array = 1, df: Array = 1, allow_singular: bool = False
) -> Array:
    loc, matrix = _mean_and_matrix(loc, shape, allow_singular)
    (offsets, result_shape), factor = _offsets(x, loc), np.linalg.cholesky(matrix)
    distances = ((offsets @ lower_inverse(factor).T) ** 2).sum(axis=1).reshape(result_shape)
    df, size = _double(df), len(loc)
    constant = sp.gammaln((df + size) / 2) - sp.gammaln(df / 2) - size / 2 * np.log(df * np.pi)
    return constant - _half_log_det(factor) - (df + size) / 2 * np.log1p(distances / df)


def _log_dirichlet(x: Array, alpha: Array) -> Array:
    """As in SciPy, the components run along the first axis, and the last may be left out."""
    x, alpha = as_dtype(x, float), as_dtype(alpha, float)
    if alpha.ndim != 1 or x.ndim == 0 or len(x) not in (len(alpha), len(alpha) - 1):
        raise ShapeError(
            f"alpha of shape {alpha.shape} must be a vector with one element for each row of x, "
            f"which has shape {x.shape}."
        )
    if len(x) < len(alpha):
        x = np.concatenate([x, 1 - x.sum(axis=0, keepdims=True)])
    is_valid = np.all(alpha > 0) & (np.abs(x.sum(axis=0) - 1) < 1e-9)
    log_kernel = sp.xlogy((alpha - 1).reshape(-1, *[1] * (x.ndim - 1)), x).sum(axis=0)
    result = log_kernel + (sp.gammaln(alpha.sum()) - sp.gammaln(alpha).sum())
    return np.squeeze(_nan_unless(is_valid, result))


def _log_multinomial(x: Array, n: Array, p: Array) -> Array:
    """As in SciPy, the last probability is whatever the others leave."""
    x, n, p = as_dtype(x, float), as_dtype(n, float), as_dtype(p, float)
    rest = 1 - p[..., :-1].sum(axis=-1)
    # Where the given one agrees, it is the more exact, but its slope must still be that of `rest`.
    rounding = stop(np.where(np.abs(p[..., -1] - rest) < 1e-15, p[..., -1] - rest, 0))
    p = np.concatenate([p[..., :-1], (rest + rounding)[..., None]], axis=-1)
    result = sp.gammaln(n + 1) + (sp.xlogy(x, p) - sp.gammaln(x + 1)).sum(axis=-1)
    is_impossible = ~np.all(_is_count(x), axis=-1) | (x.sum(axis=-1) != n)
    return _nan_unless(np.all(p >= 0, axis=-1), _replaced(result, is_impossible, -np.inf))


def _with_density(name: str, kind: str, log_density: Formula, **methods: Formula) -> Distribution:
    methods[f"log{kind}"] = log_density
    methods[kind] = lambda *args, **kwargs: np.exp(log_density(*args, **kwargs))
    return Distribution(name, **methods)


multivariate_normal = _with_density(
    "multivariate_normal", "pdf", _log_multivariate_normal, entropy=_multivariate_normal_entropy
)
multivariate_t = _with_density("multivariate_t", "pdf", _log_multivariate_t)
dirichlet = _with_density("dirichlet", "pdf", _log_dirichlet)
multinomial = _with_density("multinomial", "pmf", _log_multinomial)


@replaces(scipy.stats.entropy)
def entropy(pk: Array, qk: Array = None, base: float | None = None, axis: Any = 0) -> Array:
    def normalized(weights: Array) -> Array:
        return weights / weights.sum(axis=axis, keepdims=True)

    if qk is None:
        terms = sp.entr(normalized(as_array(pk)))
    else:
        terms = sp.rel_entr(*map(normalized, np.broadcast_arrays(as_array(pk), as_array(qk))))
    return terms.sum(axis=axis) if base is None else terms.sum(axis=axis) / math.log(base)


@replaces(scipy.stats.zscore)
def zscore(a: Array, axis: Any = 0, ddof: int = 0) -> Array:
    a = as_array(a)
    return (a - a.mean(axis, keepdims=True)) / a.std(axis, ddof=ddof, keepdims=True)


def _standard_moment(a: Array, order: int, axis: Any) -> tuple[Array, int]:
    """The mean of a power of the z-scores, and the size of the sample."""
    if np.iscomplexobj(a := as_array(a)):
        raise Unsupported("complex values")
    return (zscore(a, axis) ** order).mean(axis), a.size if axis is None else a.shape[axis]


@replaces(scipy.stats.skew)
def skew(a: Array, axis: Any = 0, bias: bool = True) -> Array:
    moment, n = _standard_moment(a, 3, axis)
    return moment if bias or n <= 2 else moment * (math.sqrt(n * (n - 1)) / (n - 2))


@replaces(scipy.stats.kurtosis)
def kurtosis(a: Array, axis: Any = 0, fisher: bool = True, bias: bool = True) -> Array:
    moment, n = _standard_moment(a, 4, axis)
    if not bias and n > 3:
        moment = ((n * n - 1) * moment - 3 * (n - 1) ** 2) / ((n - 2) * (n - 3)) + 3
    return moment - 3 if fisher else moment
