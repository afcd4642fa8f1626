import dataclasses
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autodiff as ad
from autodiff.interop import buffers
from tests.interop.programs import random_program


def by_tape(f, x):
    x = ad.tensor(x)
    with ad.Tape() as tape:
        y = f(x.copy())
    return y, tape.gradient(y, x)


def difference(f, x, dx, step=1e-6):
    return (f(x + step * dx) - f(x - step * dx)) / (2 * step)


@pytest.mark.parametrize("shares_buffers", [False, True])
@pytest.mark.parametrize("seed", range(40))
def test_random_programs_give_numpys_value_and_the_true_gradient(seed, shares_buffers, monkeypatch):
    if shares_buffers:  # As large arrays do.
        monkeypatch.setattr(buffers, "SMALL", 0)
    f, source = random_program(seed)
    x, other, dx = np.random.default_rng(seed).uniform(-1, 1, (3, 3, 4))
    original, value = x.copy(), f(x.copy())
    gradient = ad.grad(f)(x)
    assert_allclose(np.sum(gradient * dx), difference(f, x, dx), 1e-5, 1e-6, err_msg=source)
    both = ad.value_and_grad(f)
    for found in (
        both(x),
        by_tape(f, x),
        ad.value_and_grad(ad.recompute(f))(x),
        [part[1] for part in ad.vmap(both)(np.stack([other, x]))],
        ad.trace(both, other)(x),
        ad.value_and_grad(ad.trace(f, other))(x),
    ):
        assert_allclose(found[0], value, 1e-12, 1e-12, err_msg=source)
        assert_allclose(found[1], gradient, 1e-9, 1e-11, err_msg=source)
    assert_allclose(ad.jvp(f, (x,), (dx,)), (value, np.sum(gradient * dx)), 1e-9, 1e-11)
    curvature = difference(ad.grad(f), x, dx)
    assert_allclose(ad.jvp(ad.grad(f), (x,), (dx,))[1], curvature, 1e-4, 1e-5, err_msg=source)
    assert_allclose(np.tensordot(ad.hessian(f)(x), dx), curvature, 1e-4, 1e-5, err_msg=source)
    assert_array_equal(x, original)


def test_a_write_to_a_view_reaches_its_base():
    def f(x):
        u = x.copy()
        tail = u[1:]
        tail *= 3
        return np.sum(u**2)

    value, gradient = ad.value_and_grad(f)(np.array([1.0, 2.0]))
    assert (value, gradient.tolist()) == (37, [2, 36])


def test_a_helper_can_update_its_arguments():
    def step(q, p):
        p -= 0.1 * np.sin(q)
        q += 0.1 * p

    def f(q, p):
        step(q, p)
        return np.sum(q)

    q, p = np.array([1.0]), ad.tensor([2.0])
    value, gradient = ad.value_and_grad(f)(q, p)
    assert_allclose([value, gradient[0]], [1.2 - 0.01 * np.sin(1), 1 - 0.01 * np.cos(1)])
    assert (q[0], p.item()) == (1, 2)


def test_parameters_are_trained_in_place():
    params = [ad.tensor(0.0), ad.tensor([0.0, 0.0])]
    for _ in range(40):
        with ad.Tape() as tape:
            loss = (params[0] - 1) ** 2 + np.sum((params[1] - 2) ** 2)
        for p, g in zip(params, tape.gradient(loss, params), strict=True):
            p -= 0.25 * g
    assert_allclose([params[0], *params[1]], [1, 2, 2])


def test_a_scalar_rebinds_and_a_0d_array_is_written_to():
    def f(x):
        before = x
        x += 1
        return before * x

    assert (ad.grad(f)(2.0), ad.grad(f)(np.array(2.0))) == (5, 6)
    assert ad.grad(lambda x: f(x[0]) + f(np.sum(x)))(np.array([2.0])) == 10


def test_a_write_after_the_tape_leaves_the_gradient_as_it_was():
    w = ad.tensor([1.0, 2.0])
    with ad.Tape() as tape:
        y = np.sum(w * w)
    w -= 5
    w[0] = 0
    assert tape.gradient(y, w).tolist() == [2, 4]
    assert tape.records[0].inputs[0].tolist() == [1, 2]


def test_an_input_that_was_overwritten_is_ambiguous():
    x = ad.tensor([1.0, 2.0])
    with ad.Tape() as tape:
        y = np.sum(x * x)
        x[0] = 5
    with pytest.raises(ad.InputError, match=r"x is an input that was overwritten.*`x\[0\] = 5`"):
        tape.gradient(y, x)


def test_an_intermediate_means_its_last_version_and_a_view_sees_it():
    x = ad.tensor([1.0, 2.0])
    with ad.Tape() as tape:
        u = x * 1
        tail = u[1:]
        u *= 3
        y = np.sum(u * u)
    assert tape.gradient(y, u).tolist() == [6, 12]
    assert tape.gradient(tail, x).tolist() == [0, 3]


def test_writes_cast_as_numpy_does():
    counts, single = ad.tensor([1, 2]), ad.tensor([1, 2], np.float32)
    counts[0] = ad.tensor(7.9)
    single += np.array([0.5, 0.5])
    assert (counts.tolist(), single.dtype, single.tolist()) == ([7, 2], np.float32, [1.5, 2.5])
    with pytest.raises(TypeError, match="float64 cannot be written into an array of int64"):
        counts += 0.5
    with pytest.raises(ValueError, match="does not fit"):
        single += np.ones((2, 2))
    assert (counts.tolist(), single.tolist()) == ([7, 2], [1.5, 2.5])


@pytest.mark.parametrize("view", [np.diag, lambda a: np.broadcast_to(a[0], (2, 2))])
def test_a_read_only_view_sees_writes_and_takes_none(view):
    a = ad.tensor(np.eye(2))
    seen = view(a)
    a[0, 0] = 5
    assert seen.ravel()[0] == 5
    with pytest.raises(ValueError, match="read-only"):
        seen[0] = 1


@pytest.mark.filterwarnings("ignore:you are shuffling")
def test_numpys_shuffle_cannot_lose_rows():
    with pytest.raises(ad.InputError, match="permutation"):
        np.random.default_rng(0).shuffle(ad.tensor(np.eye(9)))


def fill(x, size):
    u = np.zeros_like(x, shape=size)
    tail = u[1:]
    for i in range(size - 1):
        tail[i] = 0.5 * u[i] + x[0]
    return u[-1]


@pytest.mark.parametrize("derive", [lambda f, x: ad.value_and_grad(f)(x), by_tape])
def test_filling_an_array_takes_memory_in_proportion_to_its_size(derive):
    peaks = []
    for size in 400, 1600:
        tracemalloc.start()
        _, gradient = derive(lambda x, size=size: fill(x, size), np.ones(1))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert_allclose(gradient, 2)
    assert peaks[1] < 6 * peaks[0]


def test_old_versions_of_a_large_array_keep_their_values():
    versions = [ad.tensor(np.zeros(1000))]
    for i in range(200):
        versions.append(versions[-1].at[i].set(1))
    with pytest.raises(ValueError, match="shape"):
        versions[-1].at[:2].set(np.ones(3))
    assert [int(versions[i].sum()) for i in (3, 200, 150, 0, 70)] == [3, 200, 150, 0, 70]


@dataclasses.dataclass(frozen=True)
class Model:
    W: np.ndarray
    layers: list
    scale: float = 2.0
    depth: int = 2
    activation: object = np.tanh
    name: str = "model"

    def __call__(self, x):
        for _ in range(self.depth):
            x = self.activation(self.W @ x + self.layers[0]) * self.scale
        return np.sum(x)


def test_a_dataclass_is_a_tree():
    model, x = Model(np.eye(2), [np.ones(2)]), np.array([0.1, 0.2])
    gradient = ad.grad(lambda model: model(x))(model)
    expected = ad.grad(lambda *p: Model(p[0], [p[1]], p[2])(x), (0, 1, 2))(
        np.eye(2), np.ones(2), 2.0
    )
    for found, wanted in zip(
        (gradient.W, gradient.layers[0], gradient.scale), expected, strict=True
    ):
        assert_array_equal(found, wanted)
    assert (gradient.depth, gradient.activation, gradient.name) == (2, np.tanh, "model")
    optimizer = ad.optim.Adam(0.1)
    stepped, _ = optimizer.step(model, gradient, optimizer.init(model))
    assert stepped(x) < model(x)
    assert len(ad.record(lambda model: model(x), model).sources) == 3
    models = ad.tree_map(lambda p: np.stack([p, p]), model)
    assert_allclose(ad.vmap(lambda model: model(x))(models), [model(x)] * 2)
