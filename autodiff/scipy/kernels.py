"""The kernels that call SciPy. Traced source copies them by name, as it does `autodiff.kernels`."""

from typing import Any

import numpy as np
import scipy

Array = Any


def hurwitz_zeta(s: Array, q: Array) -> Array:
    """The sum of (q + k) ** -s over k = 0, 1, 2, ... It gives the derivatives of digamma."""
    return scipy.special.zeta(s, q)


def triangular_solve(a: Array, b: Array, lower: bool) -> Array:
    """The x with a @ x = b. It reads only one triangle of a."""
    return scipy.linalg.solve_triangular(a, b, lower=lower, check_finite=False)


def lu_factor(a: Array) -> Array:
    """The factors L and U of a, packed in one matrix, and the row that each step swapped in."""
    return scipy.linalg.lu_factor(a, check_finite=False)


def banded_solve(bands: Array, b: Array, below: int) -> Array:
    """The x with a @ x = b, where bands[above + i - j, j] holds a[i, j]."""
    return scipy.linalg.solve_banded((below, len(bands) - 1 - below), bands, b, check_finite=False)


def sylvester_solve(a: Array, b: Array, q: Array) -> Array:
    """The x with a @ x + x @ b = q."""
    dtype = np.result_type(a, b, q)  # SciPy's solver goes wrong on a mix of real and complex.
    return scipy.linalg.solve_sylvester(a.astype(dtype), b.astype(dtype), q.astype(dtype))


def matrix_exponential(a: Array) -> Array:
    """The sum of a ** k / k! in matrix powers."""
    return scipy.linalg.expm(a)


def matrix_root(a: Array) -> Array:
    """The principal y with y @ y = a."""
    return scipy.linalg.sqrtm(a)


def convolve_nd(a: Array, b: Array, mode: str, method: str) -> Array:
    """The convolution of two arrays with the same number of axes."""
    return scipy.signal.convolve(a, b, mode, method)


def linear_filter(b: Array, a: Array, x: Array) -> Array:
    """The y along the last axis with sum(a[k] * y[t - k]) = sum(b[k] * x[t - k]) at every t."""
    return scipy.signal.lfilter(b, a, x)


def sparse_product(x: Array, values: Array, rows: Array, columns: Array, size: int) -> Array:
    """a @ x, for the matrix of `size` rows that has these values at these rows and columns."""
    return scipy.sparse.coo_matrix((values, (rows, columns)), shape=(size, len(x))) @ x


def sparse_solve(b: Array, values: Array, rows: Array, columns: Array) -> Array:
    """The x with a @ x = b, for the matrix that has these values at these rows and columns."""
    a = scipy.sparse.csc_matrix((values, (rows, columns)), shape=(len(b), len(b)))
    return scipy.sparse.linalg.spsolve(a, b).reshape(b.shape)
