import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose

import autodiff as ad

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def by_tape(f, x):
    x = ad.tensor(x)
    with ad.Tape() as tape:
        y = f(x)
    return tape.gradient(y, x)


DERIVATIVES = {
    "grad": lambda f, x: ad.grad(f)(x),
    "tape": by_tape,
    "recompute": lambda f, x: ad.grad(ad.recompute(f))(x),
    "vmap": lambda f, x: ad.vmap(ad.grad(f))(np.stack([x + 9, x]))[1],
    "grad of vmap": lambda f, x: ad.grad(lambda xs: ad.vmap(f)(xs)[1])(np.stack([x - 9, x]))[1],
    "trace": lambda f, x: ad.trace(ad.grad(f), x + 9)(x),
    "recorded": lambda f, x: ad.vjp(ad.grad(f), x)[0],
}


def energy(points):
    r = np.sqrt(np.sum((points[:, None] - points[None]) ** 2, axis=-1))
    return np.sum(np.where(np.eye(2, dtype=bool), 0, 1 / r)) / 2


def attention(s):
    return ad.nn.softmax(s * np.array([[1, 2], [3, 4]]) + np.array([[0, 0], [-inf, -inf]]))[0, 0]


def overwritten(x):
    u = np.log(x)
    u[0] = 0
    return np.sum(u)


def moved(x):
    roots = np.sqrt(x).reshape(2, 1).T
    return np.sum(np.concatenate([roots, np.pad(roots, ((0, 1), (0, 0)))]) ** 2, axis=0)[1]


@pytest.mark.parametrize("derive", DERIVATIVES.values(), ids=DERIVATIVES)
@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        (lambda x: np.sum(np.where(x > 0, np.sqrt(x), x)), [-1.0, -4.0], [1, 1]),
        (lambda b: np.nansum(np.array([1, 2, nan]) * b), 1.0, 3),
        (energy, [[0.0, 0.0], [3.0, 4.0]], [[0.024, 0.032], [-0.024, -0.032]]),
        (attention, 0.5, -0.235),
        (lambda x: np.sum(np.log(x)[np.array([False, True])]), [0.0, 2.0], [0, 0.5]),
        (lambda x: np.mean(np.sqrt(x)[[1, 1]]) + np.sqrt(x)[1], [0.0, 4.0], [0, 0.5]),
        (overwritten, [0.0, 2.0], [0, 0.5]),
        (moved, [-1.0, 4.0], [0, 2]),
    ],
)
def test_an_element_that_is_never_selected_is_skipped(derive, f, x, expected):
    assert_allclose(derive(f, np.array(x)), expected, atol=1e-5)


@pytest.mark.parametrize("derive", DERIVATIVES.values(), ids=DERIVATIVES)
def test_a_gradient_that_merely_is_zero_is_not_skipped(derive):
    gradient = derive(
        lambda x: np.sum((np.sqrt(x) * np.array([0, 1, 1]))[:2]), np.array([0.0, 4, 0])
    )
    assert_allclose(gradient, [nan, 0.25, 0])


def test_a_row_of_a_jacobian_selects_one_element():
    x = np.array([-1.0, 4.0])
    for jacobian in ad.jacobian(np.sqrt), ad.trace(ad.jacobian(np.sqrt), x):
        assert_allclose(jacobian(x), [[nan, 0], [0, 0.25]])


def test_second_derivatives_skip_too():
    hessian = ad.hessian(lambda x: np.sum(np.where(x > 0, np.sqrt(x), x * x)))
    assert_allclose(hessian(np.array([-1.0, 4.0])), [[2, 0], [0, -1 / 32]])


def test_a_users_rule_runs_once():
    seen = []
    root = ad.define_op(
        "LoggedRoot", np.sqrt, lambda g, y, x: seen.append(1) or g / (2 * y), family="elementwise"
    )
    assert (ad.grad(lambda x: root(x)[1])(np.array([0.0, 4.0])).tolist(), seen) == ([0, 0.25], [1])
