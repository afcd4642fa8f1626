"""Lengths at the tip of their cone and at the ends of their range, and other sharp edges."""

import numpy as np
import pytest
from numpy.linalg import norm
from numpy.testing import assert_allclose

import autodiff as ad

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

ORIGIN = np.zeros(2)
MODES = [(inner, outer) for inner in ("reverse", "forward") for outer in ("reverse", "forward")]


def hessian(f, x, modes):
    return ad.jacobian(ad.jacobian(f, mode=modes[0]), mode=modes[1])(x)


@pytest.mark.parametrize("modes", MODES)
@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        (lambda x: norm(x) ** 2, ORIGIN, 2 * np.eye(2)),
        (lambda x: abs(x) ** 2, 0.0, 2),
        (lambda x: np.std(x) ** 2, np.ones(2), [[0.5, -0.5], [-0.5, 0.5]]),
        (lambda x: np.exp(-np.square(norm(3 * x))), ORIGIN, -18 * np.eye(2)),
        (lambda x: np.sum(norm(x[:, None] - x, axis=1) ** 2), ORIGIN, [[4, -4], [-4, 4]]),
        (lambda x: np.sum(abs(x) ** 3), ORIGIN, np.zeros((2, 2))),
        (lambda x: np.hypot(x, 0) ** 2, 0.0, 2),
    ],
)
def test_a_power_of_a_length_is_smooth_at_the_tip(f, x, expected, modes):
    assert_allclose(hessian(f, x, modes), expected, atol=1e-15)
    assert_allclose(ad.trace(lambda x: hessian(f, x, modes), x + 1)(x), expected, atol=1e-15)


def test_a_power_spectrum_is_smooth_where_a_frequency_is_absent():
    found = ad.hessian(lambda x: np.sum(abs(np.fft.fft(x)) ** 2))(np.ones(4))
    assert_allclose(found, 8 * np.eye(4), atol=1e-14)


@pytest.mark.parametrize("modes", MODES)
@pytest.mark.parametrize(
    ("f", "expected"),
    [
        (lambda x: norm(x), np.nan),
        (lambda x: abs(x[0]), np.nan),
        (lambda x: x[0] * abs(x[0]), np.nan),
        (lambda x: norm(x, 3) ** 2, np.nan),
        (lambda x: np.cos(norm(x)), -1),
        (lambda x: norm(x) * norm(2 * x), 4),
        (lambda x: np.hypot(x[0], x[1]) ** 2, 2),
        (lambda x: abs(x[0] ** 2), 2),
        (lambda x: np.copysign(x[0], -1) ** 2, 2),
        (lambda x: np.maximum(x[0], 0) + np.log1p(np.exp(-abs(x[0]))), 0.25),
        (lambda x: np.sum(np.linalg.svdvals(x[None]) ** 2), 2),
        (lambda x: abs(x[0] + 1j * x[1]) ** 2, 2),
    ],
)
def test_any_other_second_derivative_there_is_right_or_nan(f, expected, modes):
    found = hessian(f, ORIGIN, modes)[0, 0]
    assert np.isnan(found) or found == pytest.approx(expected)


def test_a_tip_that_is_never_selected_does_no_harm():
    def huber(r):
        return np.sum(np.where(abs(r) < 1, r * r / 2, abs(r) - 0.5))

    assert ad.hessian(huber)(np.array([0.0, 3.0])).tolist() == [[1, 0], [0, 0]]


@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        (norm, np.float32([1e20, 1, 1]), [1, 1e-20, 1e-20]),
        (norm, np.float64([3e-200, 4e-200]), [0.6, 0.8]),
        (lambda x: norm(x, 3), np.float16([1e-4]), [1]),
        (
            lambda x: norm(x, axis=1)[1:].sum(),
            np.float16([[1, 1], [0, 0], [0, 300]]),
            [[0, 0], [0, 0], [0, 1]],
        ),
        (np.std, np.float32([-1e30, 1e30]), [-0.5, 0.5]),
        (np.std, np.float32([-1e-30, 1e-30]), [-0.5, 0.5]),
    ],
)
def test_a_length_that_is_out_of_range_still_has_its_gradient(f, x, expected):
    for mode in ("reverse", "forward"):
        assert_allclose(ad.jacobian(f, mode=mode)(x), expected, 1e-6)


def test_the_infinite_terms_of_logsumexp_share_its_gradient():
    rows = np.array([[1, np.inf], [np.inf, np.inf], [-np.inf, -np.inf], [0, 0]])
    gradient = ad.grad(lambda x: ad.nn.logsumexp(x, axis=1).sum())(rows)
    assert gradient.tolist() == [[0, 1], [0.5, 0.5], [0.5, 0.5], [0.5, 0.5]]
    assert ad.vmap(ad.grad(ad.nn.logsumexp))(rows).tolist() == gradient.tolist()


@pytest.mark.parametrize(
    ("top", "a"),
    [
        (lambda a: np.linalg.eigh(a)[1][:, -1], np.diag([1.0, 1, 3])),
        (lambda a: np.linalg.eigh(a)[1].T[2], np.diag([1.0, 1, 3])),
        (
            lambda a: np.linalg.eig(a)[1][:, np.argmax(np.linalg.eig(a)[0])].real,
            np.diag([1.0, 1, 3]),
        ),
        (lambda a: np.linalg.svd(a)[0][:, 0], np.diag([1.0, 1, 3])),
        (lambda a: np.linalg.svd(a, False)[0][:, 0], np.eye(4, 3) * [3, 0, 0]),
        (lambda a: np.linalg.svd(a)[0][:, 0], np.eye(4, 3) * [3, 0, 0]),
        (lambda a: np.linalg.svd(a)[2][0], np.eye(3, 5) * [3, 0, 0, 0, 0]),
    ],
)
def test_one_vector_has_a_gradient_although_the_others_tie(top, a):
    def f(a):
        vector = top(a)
        return (vector @ np.arange(1, len(vector) + 1)) ** 2

    steps = 1e-6 * np.eye(a.size).reshape(-1, *a.shape)
    expected = np.reshape([(f(a + step) - f(a - step)) / 2e-6 for step in steps], a.shape)
    assert_allclose(ad.grad(f)(a), expected, atol=1e-6)
    assert_allclose(ad.trace(ad.grad(f), a)(a), expected, atol=1e-6)
    assert_allclose(ad.vmap(ad.grad(f))(a[None])[0], expected, atol=1e-6)


def test_tied_vectors_that_are_selected_stay_nan_even_if_their_gradient_is_zero():
    def corner_of_log(a):
        w, v = np.linalg.eigh(a)
        return ((v * np.log(w)) @ v.T)[1, 0]

    assert np.isnan(ad.grad(corner_of_log)(np.eye(2))).any()
