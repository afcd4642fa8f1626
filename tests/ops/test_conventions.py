"""Exact gradients at zeros, ties, kinks and infinities, where finite differences cannot judge."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autodiff as ad

pytestmark = pytest.mark.filterwarnings("error")

inf, nan = np.inf, np.nan
WEIGHTS = np.array([1.0, 2.0, 4.0, 8.0])

# A function, a point, and the gradient of the function's sum there.
SMOOTH = {
    "zero base, by the exponent": (lambda p: np.array([0.0, 2.0]) ** p, [1, 1], [0, math.log(4)]),
    "the number 0 as a base": (lambda p: 0**p, 2, 0),
    "zero exponent at zero": (lambda x: x ** np.arange(4), 0, 1),
    "maximum with itself": (lambda x: np.maximum(x, x), 3, 1),
    "repeated index": (lambda x: x[[0, 0]], [5, 6], [2, 0]),
    "overwritten value": (lambda v: ad.tensor([0.0]).at[[0, 0]].set(v), [5, 6], [0, 1]),
    "one zero in a product": (np.prod, [0, 2, 3], [6, 0, 0]),
    "two zeros in a product": (np.prod, [0, 0, 3], [0, 0, 0]),
    "a product that underflows": (np.prod, [1e-200, 1e-200], [1e-200, 1e-200]),
    "a zero in a running product": (np.cumprod, [2, 0, 3], [1, 8, 0]),
    "repeated labels": (lambda x: np.einsum("ii->", x), [[1, 2], [3, 4]], np.eye(2)),
    "logsumexp of -inf": (ad.nn.logsumexp, [-inf, 1], [0, 1]),
    "logaddexp of -inf": (lambda x: np.logaddexp(*x), [-inf, 1], [0, 1]),
    "logaddexp of inf": (lambda x: np.logaddexp(*x), [inf, 1], [1, 0]),
    "logaddexp of large equals": (lambda x: np.logaddexp(*x), [1e20, 1e20], [0.5, 0.5]),
    "impossible paths": (np.logaddexp.reduce, [-inf, 0, -inf], [0, 1, 0]),
    "sigmoid far out": (ad.nn.sigmoid, -1000, 0),
    "large logits": (lambda z: ad.nn.cross_entropy(z, 1), [1e4, -1e4], [1, -1]),
    "expm1 far out": (np.expm1, -50, math.exp(-50)),
    "arcsinh far out": (np.arcsinh, 1e200, 1e-200),
    "arccosh far out": (np.arccosh, 1e200, 1e-200),
    "arctan2 close in": (lambda x: np.arctan2(*x), [1e-200, 1e-200], [5e199, -5e199]),
    "fmod after rounding": (lambda b: np.fmod(1.0, b), 0.1, -9),
    "remainder after rounding": (lambda b: 1.0 % b, 0.1, -9),
    "clip to one point": (lambda x: np.clip(x, 1, 1), 1, 0),
    "centring": (lambda x: x - np.mean(x), [1, 2, 4, 9], [0, 0, 0, 0]),
    "skipped NaN": (np.nanmean, [1, nan, 3], [0.5, 0, 0.5]),
    "piecewise hides nothing": (
        lambda x: np.piecewise(x, [x > 0], [np.sqrt, 0]),
        [-1, 4],
        [0, 0.25],
    ),
}
AT_A_KINK = {
    "max": (np.max, [3, 3, 1], [0.5, 0.5, 0]),
    "min": (lambda x: x.min(axis=1), [[1, 1], [0, 2]], [[0.5, 0.5], [1, 0]]),
    "relu": (ad.nn.relu, 0, 0),
    "maximum": (lambda x: np.maximum(x, 0), 0, 0.5),
    "minimum": (lambda x: np.minimum(0, x), 0, 0.5),
    "abs": (abs, 0, 0),
    "copysign": (lambda x: np.copysign(x, -1), 0, 0),
    "clip": (lambda x: np.clip(x, 0, 1), [0, 0.5, 1, 2], [0.5, 1, 0.5, 0]),
    "norm": (np.linalg.norm, [0, 0], [0, 0]),
    "squared norm": (lambda x: np.linalg.norm(x) ** 2, [0, 0], [0, 0]),
    "hypot": (lambda x: np.hypot(*x), [0, 0], [0, 0]),
    "std": (np.std, [1, 1], [0, 0]),
    "std when the mean is rounded": (np.std, [0.1, 0.1, 0.1], [0, 0, 0]),
    "sort": (lambda x: np.sort(x) * WEIGHTS, [5, 1, 5, 7], [3, 1, 3, 8]),
    "the last in order is the max": (lambda x: np.sort(x)[-1], [3, 3, 1], [0.5, 0.5, 0]),
    "median": (np.median, [2, 2, 2], [1 / 3, 1 / 3, 1 / 3]),
    "argmax": (lambda x: x[x.argmax()], [3, 3], [1, 0]),
    "argmin": (lambda x: x[x.argmin()], [3, 3], [1, 0]),
    "argsort": (lambda x: x[x.argsort()][0], [3, 3], [1, 0]),
    "interp": (lambda x: np.interp(x, [0, 1, 2], [0, 1, 4]), [0, 1, 2], [0.5, 2, 1.5]),
    "remainder": (lambda x: x % 2, 4, 1),
    "fmod": (lambda x: np.fmod(x, 2), 4, 1),
    "arctan2": (lambda x: np.arctan2(x, -1), 0, -1),
    "heaviside": (lambda x: np.heaviside(x, 0.5), 0, 0),
    "sign": (np.sign, 0, 0),
    "floor division": (lambda x: x // 2, 4, 0),
    **{f.__name__: (f, 2, 0) for f in (np.floor, np.ceil, np.trunc)},
    **{f.__name__: (f, 2.5, 0) for f in (np.rint, np.round)},
}


def rows(table):
    return pytest.mark.parametrize(("f", "x", "expected"), table.values(), ids=table)


def meets_a_kink(f, x):
    for record in ad.record(f, x):
        values = ad.tree_map(np.asarray, (record.output, *record.inputs))
        if record.op.kink and np.any(record.op.kink.where(*values, **record.attr_values)):
            return True
    return False


@rows(SMOOTH | AT_A_KINK)
@pytest.mark.parametrize("mode", ["reverse", "forward"])
def test_gradient(f, x, expected, mode):
    gradient = ad.jacobian(lambda x: np.sum(f(x)), mode=mode)(np.array(x, float))
    assert_allclose(gradient, expected, rtol=1e-14, atol=0)


@rows(AT_A_KINK)
def test_a_kink_is_flagged_there_and_not_nearby(f, x, expected):
    x = np.array(x, float)
    assert meets_a_kink(f, x)
    assert not meets_a_kink(f, x + np.random.default_rng(0).uniform(0.01, 0.1, x.shape))


@pytest.mark.parametrize("exponent", [4, 4.0, np.int64(4), np.array(4.0), ad.tensor(4.0)], ids=repr)
def test_five_derivatives_of_a_power_at_zero(exponent):
    def f(x):
        return x**exponent

    derivatives = []
    for _ in range(5):
        f = ad.grad(f)
        derivatives.append(f(0.0))
    assert derivatives == [0, 0, 0, 24, 0]


def test_higher_derivatives_of_a_product_at_zero():
    assert_array_equal(
        ad.hessian(np.prod)(np.array([0.0, 0, 3])), [[0, 3, 0], [3, 0, 0], [0, 0, 0]]
    )
    third = ad.jacobian(ad.hessian(np.prod))(np.zeros(3))
    i, j, k = np.indices((3, 3, 3))
    assert_array_equal(third, (i != j) & (j != k) & (i != k))


def test_sinc_is_smooth_at_zero():
    assert ad.grad(np.sinc)(0.0) == 0
    assert_allclose(ad.grad(ad.grad(np.sinc))(0.0), -(np.pi**2) / 3)


def test_an_integer_argument_is_taken_as_a_float():
    gradient = ad.grad(lambda x: x * x)(2)
    assert (gradient, gradient.dtype) == (4, float)


@np.errstate(all="ignore")
def test_a_masked_nan_shows_in_neither_mode():
    def f(x):
        return np.where(x > 0, np.sqrt(x), x)

    assert ad.grad(f)(-1.0) == 1
    assert ad.jvp(f, (-1.0,), (1.0,))[1] == 1


@np.errstate(all="ignore")
def test_zero_times_infinity_stays_visible():
    assert np.isnan(ad.grad(lambda x: np.sqrt(x) ** 2)(0.0))
    assert ad.grad(np.sqrt)(0.0) == inf
