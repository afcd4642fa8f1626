"""Vectorised loops give the numbers of the loops themselves, in fewer calls."""

import random

import numpy as np
import pytest

import autodiff as ad
from autodiff.core.tree import tree_map
from tests.tracing import models
from tests.tracing.agreement import assert_same

rng = np.random.default_rng(0)
STEPS = 6


def normal(*shape):
    return rng.normal(size=shape) / 2


def columns(params, xs):
    """The convention of most textbooks, with a loss at every step."""
    Wx, Wh, Wy = params
    h, loss = np.zeros((4, 1)), 0
    for t in range(STEPS):
        h = np.tanh(Wx @ xs[t] + Wh @ h)
        loss = loss - np.log(ad.nn.softmax(Wy @ h, axis=0)[t % 3, 0])
    return loss


def vectors(params, xs):
    Wx, Wh, _ = params
    h, loss = np.zeros(4), 0.0
    for x in xs[::-1]:
        h = np.tanh(Wx @ x[:, 0] + Wh @ h)
        loss += np.sum((h - 0.5) ** 2)
    return loss


def batch_first(params, xs):
    Wx, Wh, b = params
    h = Wx[:2]
    for t in range(STEPS):
        for W in Wh, 2 * Wh.T:
            h = np.tanh(h @ W + xs[:, t] @ Wx + b)
    return h.mean()


def gated(params, ids):
    E, W = params
    h = c = np.zeros((2, 3))
    for t in range(STEPS):
        i, f, o, g = np.split(np.concatenate([E[ids[t]], h], axis=1) @ W, 4, axis=1)
        c = ad.nn.sigmoid(f) * c + ad.nn.sigmoid(i) * np.tanh(g)
        h = ad.nn.sigmoid(o) * np.tanh(c)
    return np.sum(h * c)


data = normal(STEPS, 3)


def neighbours(x):
    total = 0.0
    for i in range(STEPS):
        total = total + x[i] * x[i + 1] - x[-1 - i] * np.sin(data[i] * x[2 * i % 5]).sum()
    return total


LOOPS = {
    "rnn": models.rnn(STEPS, 2, 3, 4),
    "columns": (columns, ((normal(4, 3), normal(4, 4), normal(3, 4)), normal(STEPS, 3, 1))),
    "vectors": (vectors, ((normal(4, 3), normal(4, 4), normal(1)), normal(STEPS, 3, 1))),
    "batch first": (batch_first, ((normal(3, 4), normal(4, 4), normal(4)), normal(2, STEPS, 3))),
    "gated": (gated, ((normal(5, 2), normal(5, 12)), rng.integers(5, size=(STEPS, 2)))),
    "neighbours": (neighbours, (normal(STEPS + 1),)),
}


def varied(args):
    return tree_map(lambda x: 0.9 * x if x.dtype.kind == "f" else x[::-1], args)


@pytest.mark.parametrize("name", LOOPS)
def test_the_same_gradients_in_fewer_ops(name, tmp_path):
    loss, args = LOOPS[name]
    floats = tuple(i for i in range(len(args)) if name != "gated" or i == 0)
    gradient = ad.value_and_grad(loss, floats)
    fn, args = ad.trace(gradient, *args), varied(args)
    assert_same(fn(*args), gradient(*args))
    exec(fn.source, namespace := {})
    assert_same(namespace[fn.name](*args), gradient(*args))
    (step,) = [step for step in fn.passes if step.name == "vectorize_loops"]
    assert len(step.after.ops) < len(step.before.ops)
    assert len(fn.tape) == len(fn.ops)
    fn.save(tmp_path / "f.safetensors")
    assert ad.Function.load(tmp_path / "f.safetensors").source == fn.source


def test_only_the_recurrence_is_left_in_the_loop():
    loss, args = models.rnn(steps=20)
    fn = ad.trace(ad.grad(loss), *args)
    assert fn.ops.count("MatMul") == 20 + 19 + 4  # The first state is a constant, and gets its own.
    assert "all_h[:19].reshape(-1, 32).T.dot(" in fn.source


def random_loop(seed):
    """A loop of random lines, over a state, a row of the input, a parameter and a total."""
    chance = random.Random(seed)
    steps = ["np.tanh({})", "{} * {}", "{} + {}", "{} - {}", "{} @ W", "{} + b", "np.sin({}).T.T"]
    steps += ["{} + {} + b", "{}[::-1]", "{} * {}.sum()", "{} / 4", "{} * {}.sum(axis=0)"]
    names, lines = ["h", "xs[t]", "xs[-1 - t]", "other"], []
    for number in range(chance.randint(2, 7)):
        lines.append(f"v{number} = {chance.choice(steps).format(*chance.choices(names, k=2))}")
        names += [f"v{number}"] * 2
    a, b, c = chance.choices(names, k=3)
    lines += [f"h, other = np.tanh({a}), np.cos({b})", f"total = total {chance.choice('+-')} {c}"]
    exec(
        "def loop(W, b, xs):\n h = other = total = np.ones((2, 3))\n for t in range(5):\n  "
        + "\n  ".join(lines)
        + "\n return np.sum(h * other + np.sin(total))",
        namespace := {"np": np},
    )
    return namespace["loop"]


@pytest.mark.parametrize("seed", range(60))
def test_random_loops(seed):
    args = normal(3, 3), normal(3), normal(5, 2, 3)
    gradient = ad.value_and_grad(random_loop(seed), (0, 1, 2))
    assert_same(ad.trace(gradient, *args)(*varied(args)), gradient(*varied(args)), 1e-9)


def test_your_own_ops_keep_their_order():
    calls = []
    note = ad.define_op("Note", lambda x: calls.append(float(x[0])) or x, differentiable=False)

    def f(xs):
        return [note(-np.abs(note(2 * x))) for x in xs]

    xs = np.arange(1.0, 6.0)[:, None]
    fn = ad.trace(f, xs)
    calls.clear()
    fn(xs)
    assert calls == [2, -2, 4, -4, 6, -6, 8, -8, 10, -10]


def test_a_nan_reaches_only_what_it_reached_in_the_loop():
    loss, (params, xs, target) = LOOPS["rnn"]
    gradient, xs = ad.grad(loss, (0, 1)), xs.copy()
    fn = ad.trace(gradient, params, xs, target)
    xs[3, 0, 0] = np.nan
    assert_same(fn(params, xs, target), gradient(params, xs, target))
