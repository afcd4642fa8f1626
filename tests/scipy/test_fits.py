"""Fits and boundary value problems, against finite differences of SciPy's own answers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autodiff as ad
from autodiff.scipy import integrate, optimize
from tests.scipy.differences import differences

T = np.linspace(0, 2, 6)
Y = np.array([2.2, 1.1, 1.0, 0.4, 0.5, 0.1])
TIGHT = {"xtol": 1e-14, "ftol": 1e-14, "gtol": 1e-14}


def decay(t, a, k):
    return a * np.exp(-k * t)


def decay_slopes(t, a, k):
    return np.stack([np.exp(-k * t), -a * t * np.exp(-k * t)], 1)


def flattened(fit):
    return np.concatenate([np.ravel(part) for part in fit])


def least_squares(y):
    fit = optimize.least_squares(
        lambda p, t, *, data: decay(t, *p) - data,
        [1, 1],
        lambda p, t, *, data: decay_slopes(t, *p),
        args=(T,),
        kwargs={"data": y},
        **TIGHT,
    )
    return fit.x, fit.cost, fit.fun, fit.jac


def curve_fit(t, y, **options):
    return optimize.curve_fit(decay, t, y, jac=decay_slopes, **options, **TIGHT)


FITS = {
    "least_squares": least_squares,
    "ydata": lambda y: curve_fit(T, y),
    "xdata": lambda y: curve_fit(list(y), T, bounds=(0, 9)),
    "sigma": lambda y: curve_fit(T, Y, sigma=1 + y, absolute_sigma=True),
    "covariance": lambda y: curve_fit(T, Y, p0=y[:2], sigma=np.eye(6) + np.outer(y, y)),
    "closure": lambda y: optimize.curve_fit(lambda t, a: a * t + y, T, Y, **TIGHT)[:1],
}


@pytest.mark.parametrize("name", FITS)
def test_a_fit(name):
    def f(y):
        return flattened(FITS[name](y))

    assert_allclose(ad.jvp(f, (Y + 0.1,), (Y,))[0], f(Y + 0.1), 1e-12)
    assert_allclose(ad.jacobian(f)(Y + 0.1), differences(f, Y + 0.1, 1e-3), 1e-3, 3e-5)


def test_second_derivatives_of_a_fit():
    def f(y):
        p, covariance = curve_fit(T, y)
        return p[1] + covariance[1, 1]

    assert_allclose(ad.hessian(f)(Y), differences(ad.grad(f), Y, 1e-3), 1e-3, 1e-4)


@pytest.mark.parametrize(
    ("fit", "message"),
    [
        (lambda y: curve_fit(T, y, method="trf", loss="huber"), "loss="),
        (lambda y: curve_fit(T, y, nan_policy="omit"), "nan_policy="),
        (lambda y: curve_fit(T, y, full_output=True), "full_output="),
        (lambda y: curve_fit(T, y, bounds=(0, 1)), "bound"),
        (lambda y: optimize.least_squares(lambda p: p - y, 0.0, loss="cauchy"), "loss="),
        (lambda y: optimize.least_squares(lambda p: p - Y, 0.0, bounds=(-1, y[5])), "bound"),
        (lambda y: optimize.least_squares(lambda p: p[0] * p[1] - y, [1, 2]), "determine"),
    ],
)
def test_a_fit_whose_derivative_would_be_wrong_is_refused(fit, message):
    with pytest.raises(ad.AutodiffError, match=message):
        ad.grad(fit)(Y)


def fin(p, **options):
    """The solution of y'' = k**2 y on (0, length), with y(0) = top and y'(length) = 0."""
    k, top, length = p
    return integrate.solve_bvp(
        lambda x, y: np.vstack([y[1], k**2 * y[0]]),
        lambda a, b: [a[0] - top, b[1]],
        length * np.linspace(0, 1, 5),
        np.zeros((2, 5)),
        **{"tol": 1e-5} | options,
    )


def test_a_boundary_value_problem():
    def f(p):
        solution = fin(p)
        return solution.sol(0.3)[0] + solution.y[0, -1]

    def exact(p):
        return p[1] * (np.cosh(p[0] * (p[2] - 0.3)) + 1) / np.cosh(p[0] * p[2])

    p = np.array([1.5, 2.0, 0.8])
    assert_allclose(ad.value_and_grad(f)(p)[0], f(p), 1e-12)
    assert_allclose(ad.grad(f)(p), ad.grad(exact)(p), 1e-5)
    assert_allclose(ad.hessian(f)(p), ad.hessian(exact)(p), 1e-3, 1e-5)


def test_an_unknown_parameter_of_a_boundary_value_problem():
    def frequency(density):
        x = np.linspace(0, np.pi, 9)
        return integrate.solve_bvp(
            lambda x, y, p: [y[1], -density * p[0] ** 2 * y[0]],
            lambda a, b, p: [a[0], b[0], a[1] - 1],
            x,
            [np.sin(x), np.cos(x)],
            [0.5],
            tol=1e-5,
        ).p[0]

    assert_allclose(ad.grad(frequency)(4.0), -1 / 16, 1e-5)


def test_a_boundary_value_problem_that_cannot_be_differentiated():
    with pytest.raises(ad.NoGradientError, match="S="):
        ad.grad(lambda p: fin(p, S=np.zeros((2, 2))))(np.ones(3))

    def step(a):
        return integrate.solve_bvp(
            lambda x, y: 0 * y + (x > a), lambda a, b: a, T, [T], max_nodes=30
        )

    def fine(k):
        x = np.linspace(0, 1, 3001)
        return integrate.solve_bvp(lambda x, y: k * y, lambda a, b: a - 1, x, [x], max_nodes=9000)

    with pytest.raises(ad.NumericsError, match="no solution"):
        ad.grad(step)(0.5)
    with pytest.raises(ad.NoGradientError, match="limit"):
        ad.grad(fine)(0.5)


def test_a_fit_of_tiny_parameters_that_stopped_early_is_refused():
    def fitted(data, steps):
        def residuals(p):
            return np.exp(1e6 * p * np.arange(3)) - data

        return optimize.least_squares(residuals, [1e-6], max_nfev=steps, xtol=1e-12).x[0]

    data = np.array([1, 2.0, 4])
    assert_allclose(ad.grad(fitted)(data, 99), np.array([0, 2, 8]) / 68e6, 1e-5, 1e-15)
    with pytest.raises(ad.NumericsError, match="stopped before"):
        ad.grad(fitted)(data, 1)
