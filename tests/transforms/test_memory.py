import gc
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autodiff as ad

X = np.linspace(0, 1, 20_000)


def peak_in_arrays(run):
    """The most memory held at once, in units of X, with no help from the cycle collector."""
    run()
    gc.disable()
    tracemalloc.start()
    try:
        run()
        return tracemalloc.get_traced_memory()[1] / X.nbytes
    finally:
        tracemalloc.stop()
        gc.enable()


def repeat(f, times):
    def repeated(x):
        for _ in range(times):
            x = f(x)
        return x

    return repeated


def by_tape(f):
    def gradient(x):
        x = ad.tensor(x)
        with ad.Tape() as tape:
            y = f(x)
        return tape.gradient(y, x)

    return gradient


@pytest.mark.parametrize("derive", [ad.grad, by_tape])
def test_recompute_cuts_the_peak_of_a_deep_chain_fivefold(derive):
    block = repeat(np.sin, 16)
    plain = derive(lambda x: repeat(block, 16)(x).sum())
    thrifty = derive(lambda x: repeat(ad.recompute(block), 16)(x).sum())
    assert_array_equal(plain(X), thrifty(X))
    assert peak_in_arrays(lambda: plain(X)) > 5 * peak_in_arrays(lambda: thrifty(X))


@pytest.mark.parametrize("derive", [ad.grad, by_tape])
def test_recompute_calls_once_so_that_masks_cannot_change(derive):
    rng, masks = np.random.default_rng(0), []
    noise = ad.define_op("Noise", lambda x: rng.random(x.shape), differentiable=False)

    def f(x):
        masks.append(noise(x) * (rng.random(x.shape) < 0.5))
        return (x * x * masks[-1].numpy() + x * x * masks[-1]).sum()

    assert_allclose(derive(ad.recompute(ad.recompute(f)))(X), 4 * X * masks[0])
    assert len(masks) == 1


def test_a_value_inside_recompute_is_still_a_valid_source():
    @ad.recompute
    def f(x):
        hidden = np.sin(x) + 1
        return hidden, np.exp(hidden * 3)

    with ad.Tape() as tape:
        hidden, y = f(ad.tensor(0.0))
    assert_allclose(tape.gradient(y, hidden), 3 * np.exp(3))


def test_grad_keeps_only_what_the_rules_read():
    gradient = ad.grad(lambda x: repeat(lambda x: np.tanh(2 * x + 1 - X), 20)(x).sum())
    assert peak_in_arrays(lambda: gradient(X)) < 27


def test_grad_holds_an_unchanged_operand_only_a_few_times():
    A = np.eye(50)
    f = repeat(lambda x: A @ x, 200)
    assert peak_in_arrays(lambda: ad.grad(lambda x: f(x).sum())(X[:50])) < 20 * A.nbytes / X.nbytes


def test_grad_frees_values_as_the_sweep_passes_them():
    held = []
    probe = ad.define_op(
        "Probe", lambda x: x, lambda g, y, x: held.append(tracemalloc.get_traced_memory()[0]) or g
    )
    gradient = ad.grad(lambda x: repeat(np.sin, 50)(probe(x)).sum())
    assert peak_in_arrays(lambda: gradient(X)) > 50
    assert held[-1] < 6 * X.nbytes


def test_forward_mode_keeps_no_tape():
    assert peak_in_arrays(lambda: ad.jvp(repeat(np.sin, 200), (X,), (X,))) < 10


@pytest.mark.parametrize(
    "derive", [ad.grad, by_tape, lambda f: ad.grad(lambda x: ad.jvp(f, (x,), (X,))[1])]
)
def test_a_training_loop_holds_steady(derive):
    clipped = ad.custom_gradient(lambda x: (x * 1, lambda g: g))
    gradient = derive(lambda x: ad.vmap(ad.recompute(np.tanh))(clipped(x) * X).sum())
    one_step = peak_in_arrays(lambda: gradient(X))
    assert peak_in_arrays(lambda: repeat(lambda x: x - gradient(x), 30)(X)) < one_step + 4


def test_recompute_in_one_piece_holds_about_as_much_as_plain_differentiation():
    def deep(x):
        return repeat(lambda x: np.tanh(2 * x + 1), 20)(x).sum()

    plain, in_one_piece = ad.grad(deep), ad.grad(ad.recompute(deep))
    assert peak_in_arrays(lambda: in_one_piece(X)) < peak_in_arrays(lambda: plain(X)) + 2


def test_nested_recompute_of_large_values_in_every_mode():
    def f(x, wrap):
        inner = wrap(lambda a, b: np.sin(a * X + 1) * b)
        return wrap(lambda a: inner(np.cos(a + 1), inner(a, 2 * a)) * a)(x).sum()

    def slope(x, wrap):
        return ad.grad(f)(x, wrap).sum()

    for derive in (
        ad.grad(f),
        ad.grad(slope),
        lambda x, w: ad.jvp(lambda x: slope(x, w), (x,), (X,)),
    ):
        assert_allclose(derive(X, ad.recompute), derive(X, lambda f: f), atol=1e-12)
