"""A kernel density estimate: a mixture of normal distributions, one around each data point."""

from typing import Any

import numpy as np
import scipy.stats

from autodiff.core.errors import ShapeError
from autodiff.core.tensor import Array, Tensor
from autodiff.interop.operands import holds_tensor
from autodiff.ops.arguments import as_dtype
from autodiff.scipy.special import logsumexp
from autodiff.scipy.stats.multivariate import gaussian_log_density


class gaussian_kde(scipy.stats.gaussian_kde):  # type: ignore[misc]
    """As SciPy's. The data, their weights, the bandwidth and the points may be tensors."""

    def __init__(self, dataset: Array, bw_method: Any = None, weights: Array = None) -> None:
        if not holds_tensor((dataset, weights)):
            super().__init__(dataset, bw_method, weights)
            return
        self.dataset = np.atleast_2d(as_dtype(dataset, float))
        self.d, self.n = self.dataset.shape
        weights = np.ones(self.n) if weights is None else as_dtype(weights, float)
        if self.n <= self.d or weights.shape != (self.n,):
            raise ShapeError(
                "gaussian_kde takes each point as a column, with one weight. It needs more points "
                f"than dimensions, and got data {self.dataset.shape} and weights {weights.shape}."
            )
        self._weights = weights / weights.sum()
        self._neff = 1 / (self._weights @ self._weights)
        self.set_bandwidth(bw_method)

    def set_bandwidth(self, bw_method: Any = None) -> None:
        super().set_bandwidth((lambda _: bw_method) if isinstance(bw_method, Tensor) else bw_method)

    def _compute_covariance(self) -> None:
        self.factor = self.covariance_factor()
        if not holds_tensor((self.dataset, self.weights, self.factor)):
            super()._compute_covariance()
            return
        offsets = self.dataset - (self.dataset @ self.weights)[:, None]
        of_data = (offsets * self.weights) @ offsets.T / (1 - 1 / self.neff)
        self.covariance = of_data * self.factor**2

    def _log_kernels(self, points: Array) -> Array:
        """The log-density of each point (a row) under each data point's kernel (a column)."""
        points = np.atleast_2d(as_dtype(points, float))
        points = points.T if points.shape == (1, self.d) else points
        if points.ndim != 2 or len(points) != self.d:
            raise ShapeError(f"The points need shape ({self.d}, n), but have {points.shape}.")
        offsets = (points.T[:, None] - self.dataset.T).reshape(-1, self.d)
        return gaussian_log_density(offsets, self.covariance).reshape(-1, self.n)

    def evaluate(self, points: Array) -> Array:
        if holds_tensor((points, self.covariance)):
            return np.exp(self._log_kernels(points)) @ self.weights
        return super().evaluate(points)

    __call__ = evaluate

    def logpdf(self, x: Array) -> Array:
        if holds_tensor((x, self.covariance)):
            return logsumexp(self._log_kernels(x), axis=1, b=self.weights)
        return super().logpdf(x)
