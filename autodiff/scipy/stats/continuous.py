"""Continuous distributions. Each is a few formulas for its standard form, as in SciPy."""

import math
from functools import partial
from typing import Any

import numpy as np
import scipy.special as sp

from autodiff.core.tensor import Array
from autodiff.ops.elementwise.activations import softplus
from autodiff.scipy.special import log_noncentral_student_density
from autodiff.scipy.stats.families import (
    EVERYWHERE,
    LOG_2PI,
    POSITIVE,
    UNIT,
    Formula,
    Univariate,
    replaced,
)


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
    return -0.5 * z**2 - LOG_2PI / 2


def _log_gamma(z: Array, a: Array) -> Array:
    return sp.xlogy(a - 1, z) - z - sp.gammaln(a)


def _of_positive(formula: Formula) -> Formula:
    """For a density that tends to 0 at z = 0, where its formula would give NaN."""
    return lambda z, *shapes: replaced(formula(replaced(z, z == 0, 1), *shapes), z == 0, -np.inf)


def _log_normal_mass(low: Array, high: Array) -> Array:
    """log(ndtr(high) - ndtr(low)), taken in the left tail, where it does not round to 0."""
    is_right = low > 0
    low, high = np.where(is_right, -high, low), np.where(is_right, -low, high)
    is_open = low == -np.inf
    log_high = sp.log_ndtr(replaced(high, high == np.inf, 40.0))
    log_low = replaced(sp.log_ndtr(replaced(low, is_open, 0.0)), is_open, -np.inf)
    return log_high + np.log1p(-np.exp(log_low - log_high))


def _laplace_cdf(z: Array) -> Array:
    return np.where(z < 0, np.exp(np.where(z < 0, z, 0)), 2 - np.exp(np.where(z < 0, 0, -z))) / 2


norm = Univariate(
    "norm", EVERYWHERE, _log_normal, **_symmetric(sp.ndtr, sp.ndtri, logcdf=sp.log_ndtr)
)
t = Univariate(
    "t",
    EVERYWHERE,
    lambda z, df: (df + 1) / -2 * np.log1p(z**2 / df) - (sp.betaln(df / 2, 0.5) + np.log(df) / 2),
    **_symmetric(lambda z, df: sp.stdtr(df, z), lambda q, df: sp.stdtrit(df, q)),
)
cauchy = Univariate(
    "cauchy",
    EVERYWHERE,
    lambda z: -np.log1p(z**2) - math.log(math.pi),
    **_symmetric(lambda z: np.arctan2(1, -z) / np.pi, lambda q: -1 / np.tan(np.pi * q)),
)
logistic = Univariate(
    "logistic",
    EVERYWHERE,
    lambda z: -softplus(z) - softplus(-z),
    **_symmetric(sp.expit, sp.logit, logcdf=sp.log_expit),
)
laplace = Univariate(
    "laplace",
    EVERYWHERE,
    lambda z: -np.abs(z) - math.log(2),
    **_symmetric(_laplace_cdf, lambda q: np.where(q < 0.5, np.log(2 * q), -np.log(2 - 2 * q))),
)
gumbel_r = Univariate(
    "gumbel_r",
    EVERYWHERE,
    lambda z: -z - np.exp(-z),
    cdf=lambda z: np.exp(-np.exp(-z)),
    logcdf=lambda z: -np.exp(-z),
    sf=lambda z: -np.expm1(-np.exp(-z)),
    ppf=lambda q: -np.log(-np.log(q)),
)
gumbel_l = Univariate(
    "gumbel_l", EVERYWHERE, lambda z: z - np.exp(z), **_from_hazard(np.exp, np.log)
)
nct = Univariate(
    "nct",
    EVERYWHERE,
    lambda z, df, nc: log_noncentral_student_density(df, nc, z),
    valid=lambda df, nc: df > 0,
    cdf=lambda z, df, nc: sp.nctdtr(df, nc, z),
    sf=lambda z, df, nc: sp.nctdtr(df, -nc, -z),
)
skewnorm = Univariate(
    "skewnorm",
    EVERYWHERE,
    lambda z, a: _log_normal(z) + sp.log_ndtr(a * z) + math.log(2),
    valid=np.isfinite,
)
vonmises = Univariate(
    "vonmises",
    EVERYWHERE,
    lambda z, kappa: kappa * (np.cos(z) - 1) - (np.log(sp.i0e(kappa)) + LOG_2PI),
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
uniform = Univariate("uniform", UNIT, lambda z: 0 * z, cdf=lambda z: z, ppf=lambda q: q)
beta = Univariate(
    "beta",
    UNIT,
    lambda z, a, b: sp.xlogy(a - 1, z) + sp.xlog1py(b - 1, -z) - sp.betaln(a, b),
    cdf=lambda z, a, b: sp.betainc(a, b, z),
    sf=lambda z, a, b: sp.betaincc(a, b, z),
    ppf=lambda q, a, b: sp.betaincinv(a, b, q),
    isf=lambda q, a, b: sp.betainccinv(a, b, q),
)
gamma = Univariate(
    "gamma",
    POSITIVE,
    _log_gamma,
    cdf=lambda z, a: sp.gammainc(a, z),
    sf=lambda z, a: sp.gammaincc(a, z),
    ppf=lambda q, a: sp.gammaincinv(a, q),
    isf=lambda q, a: sp.gammainccinv(a, q),
)
chi2 = Univariate(
    "chi2",
    POSITIVE,
    lambda z, df: _log_gamma(z / 2, df / 2) - math.log(2),
    cdf=lambda z, df: sp.gammainc(df / 2, z / 2),
    sf=lambda z, df: sp.gammaincc(df / 2, z / 2),
    ppf=lambda q, df: 2 * sp.gammaincinv(df / 2, q),
    isf=lambda q, df: 2 * sp.gammainccinv(df / 2, q),
)
chi = Univariate(
    "chi",
    POSITIVE,
    lambda z, df: sp.xlogy(df - 1, z) - z**2 / 2 - (df / 2 - 1) * math.log(2) - sp.gammaln(df / 2),
    cdf=lambda z, df: sp.gammainc(df / 2, z**2 / 2),
    sf=lambda z, df: sp.gammaincc(df / 2, z**2 / 2),
    ppf=lambda q, df: np.sqrt(2 * sp.gammaincinv(df / 2, q)),
    isf=lambda q, df: np.sqrt(2 * sp.gammainccinv(df / 2, q)),
)


def _log_f(z: Array, m: Array, n: Array) -> Array:
    constant = m / 2 * np.log(m / n) - sp.betaln(m / 2, n / 2)
    return constant + sp.xlogy(m / 2 - 1, z) - (m + n) / 2 * np.log1p(m * z / n)


def _f_quantile(q: Array, m: Array, n: Array) -> Array:
    return n / m * sp.betaincinv(m / 2, n / 2, q) / sp.betainccinv(n / 2, m / 2, q)


f = Univariate(
    "f",
    POSITIVE,
    _log_f,
    cdf=lambda z, m, n: sp.betainc(m / 2, n / 2, m * z / (m * z + n)),
    sf=lambda z, m, n: sp.betainc(n / 2, m / 2, n / (m * z + n)),
    ppf=_f_quantile,
    isf=lambda q, m, n: 1 / _f_quantile(q, n, m),
)


def _log_invgauss_tail(sign: int, z: Array, mu: Array) -> Array:
    """Each tail is a normal tail, plus or minus a reflected one."""
    direct = sp.log_ndtr(sign * (z / mu - 1) / np.sqrt(z))
    reflected = 2 / mu + sp.log_ndtr(-(z / mu + 1) / np.sqrt(z))
    return direct + np.log1p(sign * np.exp(reflected - direct))


invgauss = Univariate(
    "invgauss",
    POSITIVE,
    _of_positive(lambda z, mu: _log_normal((z / mu - 1) / np.sqrt(z)) - 1.5 * np.log(z)),
    cdf=lambda z, mu: np.exp(_log_invgauss_tail(1, z, mu)),
    sf=lambda z, mu: np.exp(_log_invgauss_tail(-1, z, mu)),
    logcdf=partial(_log_invgauss_tail, 1),
    logsf=partial(_log_invgauss_tail, -1),
)
invgamma = Univariate(
    "invgamma",
    POSITIVE,
    _of_positive(lambda z, a: -(a + 1) * np.log(z) - 1 / z - sp.gammaln(a)),
    cdf=lambda z, a: sp.gammaincc(a, 1 / z),
    sf=lambda z, a: sp.gammainc(a, 1 / z),
    ppf=lambda q, a: 1 / sp.gammainccinv(a, q),
)
lognorm = Univariate(
    "lognorm",
    POSITIVE,
    _of_positive(lambda z, s: _log_normal(np.log(z) / s) - np.log(s * z)),
    cdf=lambda z, s: sp.ndtr(np.log(z) / s),
    sf=lambda z, s: sp.ndtr(-np.log(z) / s),
    logcdf=lambda z, s: sp.log_ndtr(np.log(z) / s),
    logsf=lambda z, s: sp.log_ndtr(-np.log(z) / s),
    ppf=lambda q, s: np.exp(s * sp.ndtri(q)),
)
halfnorm = Univariate(
    "halfnorm",
    POSITIVE,
    lambda z: _log_normal(z) + math.log(2),
    cdf=lambda z: sp.erf(z / math.sqrt(2)),
    sf=lambda z: 2 * sp.ndtr(-z),
    ppf=lambda q: math.sqrt(2) * sp.erfinv(q),
)
halfcauchy = Univariate(
    "halfcauchy",
    POSITIVE,
    lambda z: math.log(2 / math.pi) - np.log1p(z**2),
    cdf=lambda z: 2 / np.pi * np.arctan(z),
    sf=lambda z: 2 / np.pi * np.arctan2(1, z),
    ppf=lambda q: np.tan(np.pi / 2 * q),
)
expon = Univariate("expon", POSITIVE, lambda z: -z, **_from_hazard(lambda z: z, lambda h: h))
weibull_min = Univariate(
    "weibull_min",
    POSITIVE,
    lambda z, c: np.log(c) + sp.xlogy(c - 1, z) - z**c,
    **_from_hazard(lambda z, c: z**c, lambda h, c: h ** (1 / c)),
)
exponweib = Univariate(
    "exponweib",
    POSITIVE,
    lambda z, a, c: np.log(a * c) + sp.xlogy(a - 1, -np.expm1(-(z**c))) + sp.xlogy(c - 1, z) - z**c,
    cdf=lambda z, a, c: (-np.expm1(-(z**c))) ** a,
    sf=lambda z, a, c: -np.expm1(a * np.log1p(-np.exp(-(z**c)))),
    ppf=lambda q, a, c: (-np.log1p(-(q ** (1 / a)))) ** (1 / c),
    isf=lambda q, a, c: (-np.log(-np.expm1(np.log1p(-q) / a))) ** (1 / c),
)
fisk = Univariate(
    "fisk",
    POSITIVE,
    lambda z, c: np.log(c) + sp.xlogy(c - 1, z) - 2 * np.log1p(z**c),
    **_from_hazard(lambda z, c: np.log1p(z**c), lambda h, c: np.expm1(h) ** (1 / c)),
)
rayleigh = Univariate(
    "rayleigh",
    POSITIVE,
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
