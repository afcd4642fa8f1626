"""Distributions of vectors."""

from collections.abc import Sequence

import numpy as np
import scipy.special as sp
import scipy.stats

from autodiff.core.errors import ShapeError
from autodiff.core.op import OpDef
from autodiff.core.rules import Joint
from autodiff.core.tensor import Array
from autodiff.interop.protocols import Unsupported
from autodiff.ops.arguments import as_dtype
from autodiff.ops.define import declare
from autodiff.ops.elementwise.identity import stop
from autodiff.ops.linalg.decompositions import lower_inverse
from autodiff.ops.linalg.matrices import unmirrored
from autodiff.scipy import kernels
from autodiff.scipy.stats.discrete import is_count
from autodiff.scipy.stats.families import (
    LOG_2PI,
    Distribution,
    Formula,
    as_double,
    nan_unless,
    replaced,
)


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


gaussian_log_density = declare(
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
    result = gaussian_log_density(offsets, cov)
    return result if result.shape == shape else result.reshape(shape)[()]


def _multivariate_normal_entropy(
    mean: Array = None, cov: Array = 1, allow_singular: bool = False
) -> Array:
    mean, cov = _mean_and_matrix(mean, cov, allow_singular)
    return _half_log_det(np.linalg.cholesky(cov)) + len(mean) * (1 + LOG_2PI) / 2


def _log_multivariate_t(
    x: Array, loc: Array = None, shape: Array = 1, df: Array = 1, allow_singular: bool = False
) -> Array:
    loc, matrix = _mean_and_matrix(loc, shape, allow_singular)
    (offsets, result_shape), factor = _offsets(x, loc), np.linalg.cholesky(matrix)
    distances = ((offsets @ lower_inverse(factor).T) ** 2).sum(axis=1).reshape(result_shape)
    df, size = as_double(df), len(loc)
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
    return np.squeeze(nan_unless(is_valid, result))


def _log_multinomial(x: Array, n: Array, p: Array) -> Array:
    """As in SciPy, the last probability is whatever the others leave."""
    x, n, p = as_dtype(x, float), as_dtype(n, float), as_dtype(p, float)
    rest = 1 - p[..., :-1].sum(axis=-1)
    # Where the given one agrees, it is the more exact, but its slope must still be that of `rest`.
    rounding = stop(np.where(np.abs(p[..., -1] - rest) < 1e-15, p[..., -1] - rest, 0))
    p = np.concatenate([p[..., :-1], (rest + rounding)[..., None]], axis=-1)
    result = sp.gammaln(n + 1) + (sp.xlogy(x, p) - sp.gammaln(x + 1)).sum(axis=-1)
    is_impossible = ~np.all(is_count(x), axis=-1) | (x.sum(axis=-1) != n)
    return nan_unless(np.all(p >= 0, axis=-1), replaced(result, is_impossible, -np.inf))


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
