"""Distances between points."""

import numpy as np
import scipy.spatial.distance

from autodiff.core.errors import ShapeError
from autodiff.core.tensor import Array
from autodiff.interop.protocols import Unsupported
from autodiff.ops.arguments import as_double
from autodiff.scipy.mirroring import mirror, replaces

__getattr__, __dir__ = mirror(__name__)


def _points(x: Array) -> Array:
    x = as_double(x)
    if x.dtype.kind == "c":
        raise Unsupported("complex values")
    if x.ndim != 2:
        raise ShapeError(f"The points must be the rows of a matrix, not of shape {x.shape}.")
    return x


def _lengths(offsets: Array, metric: str) -> Array:
    orders = {"euclidean": 2, "cityblock": 1, "chebyshev": np.inf}
    if metric == "sqeuclidean":
        return (offsets**2).sum(axis=-1)
    if metric not in orders:
        raise Unsupported(f"metric={metric!r}")
    return np.linalg.norm(offsets, orders[metric], axis=-1)


@replaces(scipy.spatial.distance.cdist)
def cdist(XA: Array, XB: Array, metric: str = "euclidean") -> Array:
    XA, XB = _points(XA), _points(XB)
    if XA.shape[1] != XB.shape[1]:
        raise ShapeError(f"Points of shapes {XA.shape} and {XB.shape} differ in dimension.")
    return _lengths(XA[:, None] - XB, metric)


@replaces(scipy.spatial.distance.pdist)
def pdist(X: Array, metric: str = "euclidean") -> Array:
    X = _points(X)
    first, second = np.triu_indices(len(X), 1)
    return _lengths(X[first] - X[second], metric)


@replaces(scipy.spatial.distance.squareform)
def squareform(X: Array) -> Array:
    if X.ndim == 2:
        return X[np.triu_indices(len(X), 1)]
    places = scipy.spatial.distance.squareform(np.arange(1, len(X) + 1))
    return np.pad(X, (1, 0))[places]
