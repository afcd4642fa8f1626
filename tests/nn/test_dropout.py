import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autodiff as ad
from autodiff import nn

ONES = np.ones((4, 50), np.float32)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_it_drops_the_given_share_and_keeps_the_mean(rng):
    y = nn.dropout(np.ones(20_000, np.float32), np.float64(0.2), rng)
    assert y.dtype == np.float32
    assert np.unique(y).tolist() == [0, 1.25]
    assert_allclose(y.mean(), 1, atol=0.02)


def test_each_call_draws_a_new_mask_and_a_seed_repeats_the_run(rng):
    first = nn.dropout(ONES, 0.5, rng)
    assert not np.array_equal(first, nn.dropout(ONES, 0.5, rng))
    assert not np.array_equal(nn.dropout(ONES, 0.5), nn.dropout(ONES, 0.5))
    assert_array_equal(first, nn.dropout(ONES, 0.5, np.random.default_rng(0)))


@pytest.mark.parametrize("wrap", [lambda f: f, ad.recompute], ids=["plain", "recompute"])
def test_the_gradient_uses_the_mask_of_the_forward_pass(wrap, rng):
    y, pullback = ad.vjp(wrap(lambda x: nn.dropout(x, 0.5, rng)), ONES)
    assert_array_equal(pullback(ONES)[0], y)


def test_the_ends_of_the_range(rng):
    assert_array_equal(nn.dropout(ONES, 0, rng), ONES)
    assert_array_equal(nn.dropout(ONES, 0.5, rng, training=False), ONES)
    assert not nn.dropout(ONES, 1, rng).any()


@pytest.mark.parametrize(
    "run",
    [
        lambda f: ad.vmap(f)(ONES),
        lambda f: ad.vmap(ad.grad(lambda x: f(x).sum()))(ONES),
        lambda f: ad.vmap(lambda x: x * f(ONES[0]))(ONES),
        lambda f: ad.trace(f, ONES),
        lambda f: f(ad.ParallelDevice(2).pack([ONES, ONES])),
    ],
    ids=["vmap", "vmap of grad", "vmap of a constant", "trace", "parallel"],
)
def test_one_mask_never_stands_for_many(run, rng):
    with pytest.raises(ad.FrozenValueError, match="mask=mask"):
        run(lambda x: nn.dropout(x, 0.5, rng))


@pytest.mark.parametrize("transform", [ad.vmap, lambda f: ad.trace(f, ONES, ONES > 0)])
def test_the_remedy_works(transform, rng):
    mask = rng.random(ONES.shape) >= 0.5
    f = transform(lambda x, mask: nn.dropout(x, 0.5, mask=mask))
    assert_array_equal(f(ONES, mask), 2 * mask)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"rate": 50}, ad.AttrValueError, "from 0 to 1"),
        ({"rate": np.nan}, ad.AttrValueError, "from 0 to 1"),
        ({"rate": 0.5, "rng": 0}, ad.InputError, "same mask at every step"),
        ({"rate": 0.5, "mask": ONES}, ad.InputError, "boolean mask"),
        ({"rate": 0.5, "mask": ONES > 0, "rng": np.random.default_rng(0)}, ad.InputError, "either"),
        ({"rate": 0.5, "mask": ONES[None] > 0}, ad.ShapeError, "does not fit"),
    ],
)
def test_bad_arguments_are_explained(options, error, message):
    with pytest.raises(error, match=message):
        nn.dropout(ONES, **options)
