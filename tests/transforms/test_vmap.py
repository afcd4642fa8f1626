import random

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autodiff as ad

A = np.arange(6.0).reshape(2, 3)


def test_axes_in_and_out():
    def f(params, x):
        return {"y": params["w"] * x + params["b"], "constant": 1.0}

    result = ad.vmap(f, ({"w": 1, "b": None}, None), {"y": -1, "constant": 0})(
        {"w": A, "b": 10}, np.array([1.0, 2.0])
    )
    assert_allclose(result["y"], A * [[1], [2]] + 10)
    assert result["constant"].tolist() == [1, 1, 1]


def test_nested_maps_keep_their_axes_apart():
    table = ad.vmap(lambda a: ad.vmap(lambda b: a - b)(A[1]))(A[:, 0])
    assert_allclose(table, A[:, :1] - A[1])


def test_per_example_gradients():
    def loss(w, x):
        return np.tanh(x @ w) ** 2

    w = np.array([0.1, -0.2, 0.3])
    assert_allclose(ad.vmap(ad.grad(loss), (None, 0))(w, A), [ad.grad(loss)(w, x) for x in A])


@pytest.mark.parametrize("rows", [0, 2])
def test_an_op_without_a_batch_rule_runs_in_a_loop(rows):
    ends = ad.define_op("Ends", lambda x: (x[0], x[1:]), outputs=2)
    first, rest = ad.vmap(ends)(A[:rows])
    assert_allclose(first, A[:rows, 0], strict=True)
    assert_allclose(rest, A[:rows, 1:], strict=True)


@pytest.mark.parametrize(
    "freeze",
    [
        lambda x: bool(x[0]),
        lambda x: x[0].item(),
        lambda x: x.numpy(),
        lambda x: float(x[0]),
        lambda x: np.asarray(x > 0),
        lambda x: x[x > 0],
        lambda x: np.ones(9)[x[0].astype(int)],
    ],
)
def test_a_value_cannot_be_frozen(freeze):
    with pytest.raises(ad.FrozenValueError, match="vmap"):
        ad.vmap(freeze)(A)


@pytest.mark.parametrize("use", [np.sin, ad.Tensor.numpy, lambda t: ad.vmap(lambda x: t)(A)])
def test_an_escaped_tensor_raises_on_use(use):
    escaped = []
    ad.vmap(lambda x: escaped.append(x) or x)(A)
    assert "shape (3,)" in f"{escaped[0]:.2f}"
    with pytest.raises(ad.ContextError, match="vmap call that has finished"):
        use(escaped[0])


@pytest.mark.parametrize(
    ("options", "args", "message"),
    [
        ({}, (A, A.T), r"\[2, 3\]"),
        ({}, (A, 1.0), r"shape \(\)"),
        ({"in_axes": None}, (A, A), "no argument to map over"),
        ({"in_axes": (0,)}, (A, A), "in_axes"),
        ({"out_axes": None}, (A, A), "differs"),
    ],
)
def test_misuse_is_named(options, args, message):
    with pytest.raises(ad.AutodiffError, match=message):
        ad.vmap(np.add, **options)(*args)


noise = np.random.default_rng(0)


class Noisy:
    def __call__(self, x):
        return x + self.sample()

    def sample(self):
        return noise.normal()


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x + noise.normal(),
        lambda x: x if np.random.rand() > 1e-9 else -x,
        lambda x: x * random.random(),
        lambda x: x + np.random.default_rng().normal(),
        ad.grad(lambda x, rng=noise: x * rng.normal()),
        Noisy(),
    ],
)
def test_one_draw_never_stands_for_all_examples(f):
    with pytest.raises(ad.FrozenValueError, match="share one draw"):
        ad.vmap(f)(np.ones(3))


def test_a_generator_as_an_argument_is_refused_too():
    with pytest.raises(ad.FrozenValueError, match="share one draw"):
        ad.vmap(lambda x, rng: x + rng.normal(), (0, None))(np.ones(3), noise)


def test_draws_that_a_loop_would_share_are_allowed():
    def seeded(x):
        noise.bit_generator.state = np.random.PCG64(7).state
        return x * noise.random() * np.random.default_rng(0).random()

    assert (ad.vmap(seeded)(np.ones(3)) == seeded(1.0)).all()
    slopes = ad.jacobian(lambda x: x * noise.random(), mode="forward")(np.ones(2))
    assert slopes[0, 0] == slopes[1, 1] > 0
