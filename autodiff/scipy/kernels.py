"""The kernels that call SciPy. Traced source copies them by name, as it does `autodiff.kernels`."""

from typing import Any

import numpy as np
import scipy

from autodiff.kernels import real_only

Array = Any


def hurwitz_zeta(s: Array, q: Array) -> Array:
    """The sum of (q + k) ** -s over k = 0, 1, 2, ... It gives the derivatives of digamma."""
    return scipy.special.zeta(s, real_only(q, "The derivative of digamma"))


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


def matrix_logarithm(a: Array) -> Array:
    """The principal y with expm(y) = a."""
    return scipy.linalg.logm(a)


def matrix_root(a: Array) -> Array:
    """The principal y with y @ y = a."""
    return scipy.linalg.sqrtm(a)


def convolve_nd(a: Array, b: Array, mode: str, method: str) -> Array:
    """The convolution of two arrays with the same number of axes."""
    if method == "auto" and a.ndim == b.ndim == 2 and a.size and b.size:
        large, small = (a, b) if a.size >= b.size else (b, a)
        if mode == "full" and small.size <= 121:
            (rows, columns), (down, across) = large.shape, np.subtract(small.shape, 1)
            padded = np.zeros((rows + 2 * down, columns + 2 * across), large.dtype)
            padded[down : down + rows, across : across + columns] = large
            return convolve_directly(padded, small)
        rows, columns = np.subtract(large.shape, small.shape) + 1
        if mode == "valid" and min(rows, columns) > 0 and min(small.size, rows * columns) <= 121:
            return convolve_directly(large, small)
    return scipy.signal.convolve(a, b, mode, method)


def convolve_directly(large: Array, small: Array) -> Array:
    """A valid 2-d convolution as a few 1-d ones. For a small filter or result it beats the FFT."""
    width, flat = large.shape[1], large.ravel()
    rows, columns = np.subtract(large.shape, small.shape) + 1
    result = np.zeros((rows, width), np.result_type(large, small))
    if small.size <= rows * columns:
        length = result.size - (width - columns)
        for i, taps in enumerate(small[::-1]):
            samples = flat[i * width : i * width + result.size]
            result.reshape(-1)[:length] += np.convolve(samples, taps, "valid")
    else:
        taps = np.zeros((len(small), width), small.dtype)
        taps[:, columns - 1 :] = small
        taps = taps.ravel()[columns - 1 :]
        for i in range(rows):
            samples = flat[i * width : (i + len(small)) * width]
            result[i, :columns] = np.convolve(samples, taps, "valid")
    return result[:, :columns]


def cosine_transform(x: Array, type: int, axis: int, sine: bool) -> Array:
    """The orthonormal discrete cosine or sine transform along an axis."""
    return (scipy.fft.dst if sine else scipy.fft.dct)(x, type, axis=axis, norm="ortho")


def gaussian_log_density(offsets: Array, cov: Array) -> Array:
    """The normal log-density of each row's offset from the mean. It reads cov's lower triangle."""
    factor = np.linalg.cholesky(np.asarray(cov, float))
    whitened = offsets @ scipy.linalg.lapack.dtrtri(factor, lower=True)[0].T
    constant = np.log(factor.diagonal()).sum() + len(cov) * np.log(2 * np.pi) / 2
    return -0.5 * np.einsum("...i,...i->...", whitened, whitened) - constant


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
