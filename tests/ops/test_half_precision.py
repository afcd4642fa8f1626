"""float16 counts only to 2,048 by ones, and overflows at 65,520. Results must not show it."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autodiff as ad
from autodiff import nn

pytestmark = pytest.mark.filterwarnings("error")

MANY = 70_000
TALL = np.random.default_rng(0).integers(0, 4, (MANY, 2)).astype(np.float16)
WIDE_APART = np.array([1000, -300, 0], np.float16)


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (np.mean, TALL),
        (np.var, TALL),
        (partial(np.std, ddof=1), TALL),
        (partial(np.max, axis=0), TALL),
        (nn.logsumexp, TALL),
        (partial(nn.cross_entropy, labels=np.zeros(MANY, int)), TALL),
        (lambda x: nn.log_softmax(x, 0)[0], TALL),
        (lambda x: nn.batch_norm(x)[0], TALL),
        (lambda x: nn.layer_norm(x)[1], WIDE_APART),
        (lambda x: nn.gelu(x, True), np.array([0.5, 3], np.float16)),
    ],
)
def test_value_and_gradient_agree_with_float64(f, x):
    def value_and_gradient(x):
        value, pullback = ad.vjp(f, x)
        return value, *pullback(np.ones_like(value))

    for half, double in zip(
        value_and_gradient(x), value_and_gradient(x.astype(float)), strict=True
    ):
        assert half.dtype == np.float16
        assert_allclose(half, double, rtol=0.01, atol=2e-7)


def test_the_slope_of_gelu_stays_finite_where_a_square_overflows():
    with np.errstate(over="ignore"):
        slopes = ad.grad(lambda x: nn.gelu(x, True).sum())(WIDE_APART)
    assert_allclose(slopes, [1, 0, 0.5])


def test_the_statistics_of_a_tall_batch():
    exact = TALL.astype(float)
    assert_allclose(nn.batch_statistics(TALL), (exact.mean(0), exact.var(0, ddof=1)), rtol=1e-2)


@pytest.mark.parametrize("dtype", ["<f2", ">f2"])
def test_sigmoid_does_not_overflow_in_either_byte_order(dtype):
    x = np.array([-np.inf, -20, 0, 20, np.inf], dtype)
    assert nn.sigmoid(x).tolist() == [0, 0, 0.5, 1, 1]
