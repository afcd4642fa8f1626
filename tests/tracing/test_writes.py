"""A program that writes in place is traced to one that does, where the old version is dead."""

import random

import pytest

import autodiff as ad
import autodiff.numpy as np
from tests.tracing.agreement import assert_same

rng = np.random.default_rng(0)


def heat(start, k):
    u = start.copy()
    for _ in range(5):
        u[1:-1] += k * (u[2:] - 2 * u[1:-1] + u[:-2])
        u[0] = u[1]
    return np.sum(u**2)


def second_order_filter(x, a):
    y = np.zeros(len(x))
    for i in range(2, len(x)):
        y[i] = np.tanh(a * y[i - 1] * y[i - 2] + x[i])
    return y.sum()


def rows(xs, W):
    H = np.ones((len(xs) + 2, len(W)))
    for t in range(len(xs)):
        H[t + 2] = np.tanh(H[t] @ W * H[t + 1] + xs[t])
    return (H**2).sum()


@pytest.mark.parametrize(
    ("f", "shapes"),
    [(heat, [(9,), ()]), (second_order_filter, [(9,), ()]), (rows, [(6, 3), (3, 3)])],
)
def test_the_array_and_its_gradient_are_each_copied_once_at_most(f, shapes):
    gradient = ad.value_and_grad(f, (0, 1))
    fn = ad.trace(gradient, *map(rng.random, shapes))
    args = list(map(rng.random, shapes))
    before = [x.copy() for x in args]
    assert_same(fn(*args), gradient(*args))
    assert_same(args, before, tolerance=0)
    assert fn.source.count(".copy()") <= 2


def test_the_source_keeps_the_name_of_the_array():
    source = ad.trace(heat, np.ones(9), 0.1).source
    assert "u = start.copy()" in source and source.count("    u[0] = u[1]\n") == 5


@pytest.mark.parametrize("seed", range(60))
def test_random_writes_through_views(seed):
    chance = random.Random(seed)

    def part():
        return chance.choice(["u", "v"]) + chance.choice(
            ["[0]", "[-1]", "[t]", "[:, 1]", "[1, ::-1]", "[[0, 0, 2, 1, 3], t]"]
        )

    lines = []
    for _ in range(chance.randint(2, 6)):
        value = chance.choice(["{}", "np.sin({})", "{} * {} / 2", "row", "row * {}", "0.5"])
        target = chance.choice([f"{part()} =", f"{part()} +=", f"{part()} *=", "row = 1 *"])
        lines.append(f"{target} {value.format(part(), part())}")
        lines += chance.choice([[], [], [f"row = {part()}"], ["u, v = v, np.tanh(u)"]])
    exec(
        "def f(x):\n u, v, row = x.copy(), np.cos(x), x[0]\n for t in range(4):\n  "
        + "\n  ".join(lines)
        + "\n return np.sum(np.sin(u * v + row)), (u, row)",
        namespace := {"np": np},
    )
    gradient, x = ad.value_and_grad(namespace["f"], has_aux=True), rng.random((5, 5)) / 2
    assert_same(ad.trace(gradient, np.ones((5, 5)))(x), gradient(x), 1e-9)


def test_an_empty_array_is_the_same_in_every_run():
    def squares(x):
        np.full(300, next(leftovers))
        y, z = np.empty(300), np.empty_like(leftover_shape)
        y[:], z[:] = x**2, x
        return y + z

    leftovers, leftover_shape = iter([1.0, 2.0]), np.ones(300)
    assert_same(ad.trace(squares, np.ones(300))(np.full(300, 3.0)), np.full(300, 12.0))


@pytest.mark.parametrize("transform", [ad.vmap, lambda f: lambda x: ad.trace(f, x)])
@pytest.mark.parametrize(
    "draw",
    [
        lambda: rng.random(),
        lambda: np.random.rand(),
        lambda: np.random.default_rng().random(),
        lambda make=np.random.default_rng: make().uniform(),
    ],
)
def test_draws_through_our_numpy_are_refused(transform, draw):
    with pytest.raises(ad.FrozenValueError, match="draws random numbers"):
        transform(lambda x: 2 * x if draw() < 1e-9 else x)(np.ones(3))
