import math as plain_math
import pickle

import numpy
import pytest
from autodiff.numpy.lib.stride_tricks import as_strided
from autodiff.numpy.linalg import solve
from numpy.testing import assert_allclose

import autodiff as ad
import autodiff.math as math
import autodiff.numpy as np

GRID = np.linspace(0, 1, 4)
GENERATOR = np.random.default_rng(0)

MAKERS = [
    lambda: np.zeros(4),
    lambda: np.full(4, 2.0),
    lambda: np.ones_like(GRID),
    lambda: np.eye(4)[1],
    lambda: np.arange(4) * 0.5,
    lambda: np.arange(4).astype(float),
    lambda: np.array([1.0, 2, 3, 4]),
    lambda: np.copy(GRID),
    lambda: np.sin(GRID),
    lambda: np.add.accumulate(GRID),
    lambda: np.concatenate([GRID[:2], GRID[2:]]),
    lambda: np.meshgrid(GRID, GRID)[0][0],
    lambda: np.mgrid[0:1:4j],
    lambda: np.r_[0.0, GRID[1:]],
    lambda: np.fromfunction(lambda i: i / 2, (4,)),
    lambda: np.random.default_rng(1).random(4),
    lambda: solve(np.eye(4), GRID),
    lambda: np.fft.fftfreq(4),
]


def assert_differentiates(f, x):
    """In every mode, against `f` on plain arrays."""
    dx = numpy.cos(numpy.arange(numpy.size(x))).reshape(numpy.shape(x))
    slope = (f(x + 1e-6 * dx) - f(x - 1e-6 * dx)) / 2e-6
    both = ad.value_and_grad(f)
    tape = ad.record(f, x)
    for value, gradient in (
        both(x),
        (tape.target, tape.gradient(tape.target, tape.sources)[0]),
        ad.trace(both, x + 1)(x),
        [part[0] for part in ad.vmap(both)(numpy.stack([x, x + 1]))],
    ):
        assert_allclose([value, numpy.sum(gradient * dx)], [f(x), slope], 1e-6)
    assert_allclose(ad.jvp(f, (x,), (dx,))[1], slope, 1e-6)


@pytest.mark.parametrize("make", MAKERS)
def test_every_new_array_can_be_written_to(make):
    def f(x):
        u = make()
        u[1:3] = x
        u += x[0]
        return np.sum(u**2)

    assert type(make()) is numpy.ndarray
    assert_differentiates(f, numpy.array([0.3, 0.7]))


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.array([[np.cos(x[0]), -x[1]], [x[1], 1]])[0] @ x,
        lambda x: np.asarray(x, dtype=float) @ np.asarray([x[1], 2]),
        lambda x: np.mean([x[0] ** 2, x[1]]) + np.linalg.norm((x[0], 1.0)),
        lambda x: np.sum(np.concatenate(([x[0]], GRID)) ** 2),
        lambda x: np.sum(np.full((2, 2), x[0]) * np.full_like(GRID, x[1])[:2]),
        lambda x: np.sum(np.r_[x, 1:3, x[0]] ** 2) + np.sum(np.c_[x, x] ** 3),
        lambda x: np.fromiter((v * v for v in x), float).sum(),
        lambda x: np.sum(np.vectorize(lambda a, b: a * b)(x, 3.0) ** 2),
        lambda x: np.sum(as_strided(np.tile(x, 2), (3, 2), x.strides * 2) ** 2),
        lambda x: np.sum(np.random.default_rng(0).normal(x, x[0], (3, 2)) ** 2),
        lambda x: x[0] * sum(math.sin(t) for t in np.linspace(0, 1, 3)),
        lambda x: math.hypot(x[0], math.log(x[1], 2)) + math.fsum(v * v for v in x) * math.pi,
        lambda x: (x[None] @ x[:, None]).item() * x.item(1),
        lambda x: sum(i * v**2 for (i,), v in np.ndenumerate(x)),
        lambda x: math.dist(x, (1, 2)) * math.erf(x[0]),
    ],
)
def test_tensors_go_where_numpy_does_not_look_for_them(f):
    if "default_rng" in f.__code__.co_names:  # A trace refuses random draws.
        assert_allclose(ad.value_and_grad(f)(GRID[1:3])[0], f(GRID[1:3]))
    else:
        assert_differentiates(f, numpy.array([0.3, 0.7]))


def test_questions_about_types_get_numpys_answers():
    def answers(x):
        values = x, x[0], x[:1], np.sum(x), np.array(x[0]), np.zeros(2), GRID, 2.0
        return [(isinstance(v, np.ndarray), np.isscalar(v)) for v in values]

    _, inside = ad.grad(lambda x: (np.sum(x), answers(x)), has_aux=True)(numpy.ones(2))
    assert inside == answers(numpy.ones(2))


def test_item_keeps_its_gradient_under_any_import_name():
    for name in "np", "anp":
        f = eval("lambda t: t.item() * t", {name: np})
        assert ad.grad(f)(3.0) == 6


def test_integer_work_keeps_running():
    def f(x):
        order, seen = np.arange(3), np.zeros(3, bool)
        order[[0, 2]] = order[[2, 0]]
        seen[order[0]] = True
        weights = {0: 1.0, 1: 2.0, 2: 4.0}
        return sum(weights[i] * x[i] for i in order if not seen[i]) * len(range(order[0] << 1))

    assert ad.grad(f)(numpy.ones(3)).tolist() == [4, 8, 0]


def test_an_argument_that_is_not_differentiated_can_be_copied_and_written_to():
    def f(k, start):
        u = start.copy()
        u[0] *= k
        start[1] = 9
        return np.sum(u)

    start = numpy.array([2.0, 3.0])
    assert (ad.grad(f)(5.0, start), start.tolist()) == (2, [2, 3])


def test_a_plain_array_keeps_its_own_views():
    def f(x):
        np.asarray(plain)[0] = 5
        np.reshape(plain, (1, 2))[0, 1] = 6
        return x * np.sum(plain)

    plain = numpy.zeros(2)
    assert ad.grad(f)(1.0) == 11


def test_a_shuffle_keeps_every_row():
    def f(x):
        np.random.default_rng(0).shuffle(x)
        return x[0, 0] + 2 * x[1, 0]

    x = numpy.arange(10.0).reshape(5, 2)
    assert ad.value_and_grad(f)(x)[0] == f(x.copy())


def test_with_plain_numpy_the_last_line_names_the_import():
    def f(b):
        c = numpy.zeros(2)
        c[0] = b[0] ** 2

    with pytest.raises((ValueError, ad.LeavesTapeError)) as caught:
        ad.grad(f)(numpy.ones(2))
    last_line = [str(caught.value), *getattr(caught.value, "__notes__", [])][-1]
    assert "import autodiff.numpy as np" in last_line


def test_outside_a_tape_it_is_numpy_and_math():
    assert set(numpy.__all__) <= set(dir(np))
    assert (np.pi, np.float32, np.linalg.LinAlgError) == (
        numpy.pi,
        numpy.float32,
        numpy.linalg.LinAlgError,
    )
    assert pickle.loads(pickle.dumps(np.tanh)) is np.tanh
    assert isinstance(GENERATOR, np.random.Generator)
    assert (math.sin(1), math.factorial(3)) == (plain_math.sin(1), 6)
