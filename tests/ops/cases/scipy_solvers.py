"""Solvers read values, so `vmap` and `trace` refuse them."""

from functools import partial

import numpy as np

from autodiff.scipy import integrate, linalg, optimize
from tests.ops.case import Case, positive

solver = partial(Case, vmap=False, float32=False, tolerance=1e-5)


def kepler(mean, eccentricity):
    return optimize.brentq(
        lambda x, e: x - e * np.sin(x) - mean, 0, 4, args=(eccentricity,), xtol=1e-15
    )


def equilibrium(weights, bias):
    return optimize.fixed_point(
        lambda h: np.tanh(weights @ h / 4 + bias), np.zeros(2), xtol=1e-14, method="iteration"
    )


def pendulum(y0, stiffness):
    def slope(t, y):
        return [y[1], -stiffness * np.sin(y[0])]

    options = {"t_eval": [0, 0.2, 0.5], "method": "DOP853", "rtol": 1e-12, "atol": 1e-12}
    return integrate.solve_ivp(slope, (0, 0.5), y0, **options).y


def moment(rate):
    return integrate.quad(lambda t: t * np.exp(-rate * t * t), 0, np.inf, epsabs=1e-13)[0]


def regulator(solve, a, b):
    return solve(a / 3, b, np.eye(2), 1.0)


CASES = [
    solver(moment, positive()),
    solver(regulator, linalg.solve_continuous_are, positive(2, 2), positive(2, 1)),
    solver(regulator, linalg.solve_discrete_are, positive(2, 2), positive(2, 1)),
    solver(kepler, positive(), positive() / 3),
    solver(equilibrium, positive(2, 2), positive(2)),
    solver(pendulum, positive(2), positive()),
]
