"""Linear algebra, signals, sparse matrices and sums. On plain arrays, each function is SciPy's."""

import numpy as np

from autodiff.scipy import integrate, linalg, ndimage, signal, sparse
from autodiff.scipy.sparse.linalg import spsolve
from autodiff.scipy.spatial import distance
from tests.ops.case import Case, normal, positive


def regular(size):
    return 0.3 * normal(size, size) + np.diag(2.0 + np.arange(size))


def bands(count, size, diagonal):
    return 0.3 * normal(count, size) + 3 * np.eye(count)[:, [diagonal]]


def cho_solve(a, b, lower):
    return linalg.cho_solve(linalg.cho_factor(a, lower), b)


def lu_solve(a, b, trans):
    return linalg.lu_solve(linalg.lu_factor(a), b, trans)


def squared_vectors(a, b):
    values, vectors = linalg.eigh(a, b, lower=False, subset_by_index=[1, 2])
    return values, np.abs(vectors) ** 2


MATRIX = sparse.csr_array(np.array([[1, 0, 2], [0, 0, -3]], np.float32))
STIFFNESS = sparse.csc_matrix(np.array([[4, 1, 0], [2, 5, 1], [0, -1, 3]], np.float32))
MODES = ("full", "same", "valid")

CASES = [
    Case(linalg.solve, regular(3), normal(3), transposed=True),
    *[Case(linalg.solve, regular(3), normal(3, 2), assume_a=kind) for kind in ("pos", "sym")],
    Case(linalg.solve_triangular, regular(3), normal(3), lower=True),
    Case(linalg.solve_triangular, regular(3), normal(3, 2), "T", unit_diagonal=True),
    Case(linalg.cholesky, regular(3)),
    *[Case(cho_solve, regular(3), normal(3), lower) for lower in (False, True)],
    *[Case(lu_solve, regular(3)[[1, 2, 0]], normal(3), trans, vmap=False) for trans in (0, 1)],
    Case(linalg.solve_banded, (2, 1), bands(4, 5, 1), normal(5, 2)),
    Case(linalg.solveh_banded, bands(2, 4, 1), normal(4)),
    Case(linalg.solveh_banded, bands(3, 4, 0), normal(4), lower=True),
    Case(linalg.solve_toeplitz, np.array([3.0, 1, 0.5]), normal(3), float32=False),
    Case(lambda a, b: linalg.lstsq(a, b)[:2], normal(4, 2), normal(4), vmap=False, mixed=False),
    Case(linalg.solve_sylvester, regular(3), regular(2), normal(3, 2)),
    Case(linalg.solve_continuous_lyapunov, regular(2), normal(2, 2)),
    Case(linalg.solve_discrete_lyapunov, 0.3 * normal(2, 2), normal(2, 2), float32=False),
    Case(linalg.expm, normal(3, 3)),
    Case(linalg.expm, np.zeros((2, 2, 2))),
    Case(linalg.sqrtm, regular(3)),
    Case(linalg.sqrtm, np.eye(2)),
    Case(linalg.inv, regular(3)),
    Case(linalg.det, regular(3), float32=False),
    Case(linalg.pinv, normal(3, 2)),
    Case(linalg.norm, normal(3, 2), axis=0),
    Case(linalg.svd, regular(3)),
    Case(linalg.svdvals, regular(3)),
    Case(linalg.qr, normal(3, 2), mode="economic"),
    Case(linalg.eigvalsh, regular(3)),
    Case(squared_vectors, regular(3), 0.1 * normal(3, 3) + np.eye(3)),
    Case(linalg.toeplitz, normal(3), normal(4)),
    Case(linalg.circulant, normal(3)),
    Case(linalg.block_diag, normal(2, 3), normal(2), normal()),
    *[Case(signal.convolve, normal(4, 3), normal(2, 3), mode) for mode in MODES],
    *[Case(signal.correlate, normal(2), normal(5), mode) for mode in MODES],
    *[Case(signal.convolve, normal(12, 13), normal(12, 11), mode) for mode in MODES],
    Case(signal.convolve, normal(2, 3, 2), normal(3, 1, 2)),
    Case(signal.fftconvolve, normal(6), normal(4), "same"),
    Case(signal.oaconvolve, normal(6), normal(3)),
    Case(signal.convolve2d, normal(4, 3), normal(2, 2), "same", "wrap"),
    Case(signal.convolve2d, normal(3, 3), normal(2, 3), fillvalue=2),
    Case(signal.correlate2d, normal(4, 3), normal(2, 3), "same", "symm"),
    Case(signal.correlate2d, normal(4, 3), normal(2, 2), "valid"),
    Case(signal.lfilter, normal(2), np.array([2.0, -0.6, 0.3]), normal(6)),
    Case(signal.lfilter, normal(4), [1.0], normal(3, 2), axis=0, float32=False),
    Case(
        lambda b, x: signal.sosfilt([[*b, 1, -0.5, 0.2]] * 2, x),
        normal(3),
        normal(2, 5),
        float32=False,
    ),
    Case(
        lambda b, x, zi: signal.lfilter(b, [2, -0.6], x, 0, zi),
        normal(3),
        normal(4, 2),
        normal(2, 2),
        float32=False,
    ),
    Case(
        lambda x, zi: signal.sosfilt(signal.butter(3, 0.3, output="sos"), x, zi=zi),
        normal(5),
        normal(2, 2),
        float32=False,
    ),
    Case(signal.filtfilt, normal(2), np.array([1.0, -0.4]), normal(2, 9), float32=False),
    Case(signal.filtfilt, [1, 2], [4, -1], normal(5, 2), 0, "even", 2, float32=False),
    Case(
        signal.sosfiltfilt, signal.butter(3, 0.3, output="sos").tolist(), normal(14), float32=False
    ),
    Case(signal.savgol_filter, normal(7, 2), 5, 2, axis=0),
    Case(signal.resample, normal(6, 2), 4),
    Case(signal.resample_poly, normal(6), 2, 3),
    Case(signal.decimate, normal(30), 3),
    Case(signal.detrend, normal(5, 2), 0),
    Case(lambda b, a: abs(signal.freqz(b, a, 5)[1]), normal(3), positive(2), float32=False),
    Case(
        lambda b, w: np.angle(signal.freqz(b, worN=w, fs=8)[1]),
        normal(3),
        positive(2),
        float32=False,
    ),
    *[Case(lambda x: signal.hilbert(x, axis=0).imag, normal(n, 2)) for n in (4, 5)],
    Case(lambda x: signal.welch(x, 2.0, nperseg=6, nfft=7)[1], normal(2, 14)),
    Case(lambda x: signal.periodogram(x, detrend="linear", scaling="spectrum")[1], normal(6)),
    Case(ndimage.gaussian_filter, normal(4, 5), (1.0, 0.7), mode="wrap"),
    Case(ndimage.uniform_filter1d, normal(4, 5), 3),
    Case(ndimage.convolve1d, normal(4, 5), [1, 2, 4], 0, mode="constant"),
    Case(distance.cdist, normal(3, 2), normal(4, 2), float32=False),
    Case(
        lambda x: distance.squareform(distance.pdist(x, "sqeuclidean")), normal(3, 2), float32=False
    ),
    Case(linalg.logm, regular(3), float32=False),
    Case(lambda x: MATRIX @ x, normal(3), name="sparse"),
    Case(lambda x: (2 * MATRIX.T).dot(x), normal(2, 4), name="sparse"),
    Case(spsolve, STIFFNESS, normal(3)),
    Case(integrate.trapezoid, normal(2, 4), positive(4).cumsum()),
    Case(integrate.cumulative_trapezoid, normal(4, 2), dx=0.5, axis=0, initial=0),
    Case(lambda y, x: integrate.simpson(y, x=x), normal(2, 6), positive(6).cumsum(), float32=False),
    Case(integrate.simpson, normal(5, 2), dx=0.5, axis=0, float32=False),
]
