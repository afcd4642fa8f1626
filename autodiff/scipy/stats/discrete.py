"""Distributions of whole numbers."""

import numpy as np
import scipy.special as sp

from autodiff.core.tensor import Array
from autodiff.scipy.stats.families import POSITIVE, UNIT, Discrete


def _is_probability(p: Array) -> Array:
    return (p >= 0) & (p <= 1)


def is_count(n: Array) -> Array:
    return (n >= 0) & (n == np.floor(n))


def _log_choose(n: Array, k: Array) -> Array:
    return sp.gammaln(n + 1) - sp.gammaln(k + 1) - sp.gammaln(n - k + 1)


poisson = Discrete(
    "poisson",
    POSITIVE,
    lambda k, mu: sp.xlogy(k, mu) - sp.gammaln(k + 1) - mu,
    valid=lambda mu: mu >= 0,
    cdf=lambda k, mu: sp.gammaincc(np.floor(k) + 1, mu),
    sf=lambda k, mu: sp.gammainc(np.floor(k) + 1, mu),
)
bernoulli = Discrete(
    "bernoulli",
    UNIT,
    lambda k, p: sp.xlogy(k, p) + sp.xlog1py(1 - k, -p),
    valid=_is_probability,
    cdf=lambda k, p: 1 - p + 0 * np.floor(k),
)
binom = Discrete(
    "binom",
    lambda n, p: (0, n),
    lambda k, n, p: _log_choose(n, k) + sp.xlogy(k, p) + sp.xlog1py(n - k, -p),
    valid=lambda n, p: is_count(n) & _is_probability(p),
    cdf=lambda k, n, p: sp.betaincc(np.floor(k) + 1, n - np.floor(k), p),
    sf=lambda k, n, p: sp.betainc(np.floor(k) + 1, n - np.floor(k), p),
)
nbinom = Discrete(
    "nbinom",
    POSITIVE,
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
    valid=lambda n, a, b: is_count(n) & (a > 0) & (b > 0),
)
