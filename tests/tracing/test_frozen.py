"""What one run cannot stand for is an error at trace time."""

import itertools
import math
import random
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import autodiff as ad
from tests.tracing.agreement import assert_same

X = np.linspace(-1, 1, 64)
TABLE = np.arange(64.0)
rng = np.random.default_rng(0)
counter = itertools.count()


def assert_refused_with_its_line(f, *args):
    with pytest.raises(ad.FrozenValueError, match=f"at line {f.__code__.co_firstlineno}, `lambda"):
        ad.trace(f, *args)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x if x.sum() > 0 else -x,
        lambda x: x * x[0].item(),
        lambda x: x * math.sin(x[0]),
        lambda x: x.numpy(),
        lambda x: np.asarray(ad.stop_gradient(x)),
        lambda x: x[x > 0],
        lambda x: np.nonzero(x),
        lambda x: np.unique(x > 0),
        lambda x: x[: x.argmax()],
        lambda x: x[:2].sum(axis=x.argmin()),
        lambda x: max(x[0], x[1]),
        lambda x: TABLE[x.argmax()],
        lambda x: ad.grad(lambda y: y.sum() if y[0] else 0.0)(x),
    ],
)
def test_reading_a_value(f):
    assert_refused_with_its_line(f, X)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x * (rng.random(x.shape) > 0.5),
        lambda x: x + np.random.default_rng().normal(),
        lambda x: x * ad.tensor(np.random.rand(64)),
        lambda x: x / (1 + next(counter)),
        lambda x: x[next(counter) % 2],
    ],
)
def test_a_constant_that_changes(f):
    assert_refused_with_its_line(f, X)


class Dropout:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def __call__(self, x):
        return x * (self.rng.random(x.shape) > 0.2)


@pytest.mark.parametrize("seed", range(10))
def test_a_mask_so_small_that_it_often_repeats(seed):
    generator = random.Random(seed)
    for f in Dropout(seed), lambda x: x * 2 if generator.random() > 0.2 else x:
        with pytest.raises(ad.FrozenValueError, match="dropout mask"):
            ad.trace(f, X[:1])


def test_random_numbers_that_change_nothing_are_allowed():
    def f(x):
        rng.random()
        return x * np.random.default_rng(0).random()

    assert_same(ad.trace(f, X)(X), f(X))


def test_a_random_result():
    with pytest.raises(ad.FrozenValueError, match="random"):
        ad.trace(lambda x: (x, rng.random(3)), X)


def test_dropout_needs_its_mask_as_an_argument():
    with pytest.raises(ad.FrozenValueError, match="mask"):
        ad.trace(lambda x: ad.nn.dropout(x, 0.5, np.random.default_rng(0)), X)
    fn = ad.trace(lambda x, mask: ad.nn.dropout(x, 0.5, mask=mask), X, X > 0)
    assert_same(fn(X, X < 0), 2 * X * (X < 0))


def test_shapes_and_constants_may_be_read():
    scale = ad.tensor(3.0)
    fn = ad.trace(lambda x: x * (scale * 2).item() if len(x) > 2 and scale > 0 else x, X)
    assert_same(fn(X), 6 * X)


def test_a_setting_as_an_argument():
    with pytest.raises(ad.FrozenValueError, match="Close over a setting"):
        ad.trace(lambda x, training: x if training else -x, X, True)
    with pytest.raises(ad.InputError, match="close over it"):
        ad.trace(lambda x, mode: x, X, "mean")


@pytest.mark.parametrize("use", [np.sin, float, bool, ad.Tensor.numpy, ad.trace(np.sin, 0.0)])
def test_an_escaped_tensor(use):
    kept = []
    ad.trace(lambda x: kept.extend([x, x * 2]), np.float64(1))
    for tensor in kept:
        with pytest.raises(ad.ContextError, match="trace that is over"):
            use(tensor)


def test_another_thread_cannot_compute_with_a_traced_tensor():
    with ThreadPoolExecutor(1) as pool, pytest.raises(ad.ContextError, match="another thread"):
        ad.trace(lambda x: pool.submit(np.sin, x).result(), X)


def test_an_error_leaves_no_context_open():
    with pytest.raises(ZeroDivisionError):
        ad.trace(lambda x: 1 / 0, X)
    assert type(ad.grad(np.sin)(0.0)) is np.ndarray


def test_a_users_op_runs_in_every_call():
    tick = ad.define_op("Tick", lambda x: x + next(counter), differentiable=False)
    one = ad.tensor(1.0)
    fn = ad.trace(lambda x: (tick(one), tick(one)), X)
    assert len({float(y) for y in (*fn(X), *fn(X))}) == 4
    with pytest.raises(ad.FrozenValueError):
        ad.trace(lambda x: x * tick(one).item(), X)


def test_a_users_op_whose_shape_depends_on_values():
    positives = ad.define_op("Positives", lambda x: x[x > 0], differentiable=False)
    fn = ad.trace(lambda x: positives(x).sum() / len(positives(x)), X)
    for call in fn, ad.value_and_grad(fn):
        with pytest.raises(ad.ShapeError, match="depend on values"):
            call(X + 0.5)


@pytest.mark.parametrize(
    ("f", "setting"),
    [
        (lambda x, flag: 2 * x if flag is True else x, True),
        (lambda x, rate: x * rate if isinstance(rate, float) else x, 0.5),
        (lambda x, layer: x * {0: 5.0}.get(layer, 1.0), 0),
    ],
)
def test_code_that_tells_a_number_from_a_tensor(f, setting):
    with pytest.raises(ad.FrozenValueError, match="Close over"):
        ad.trace(f, X, setting)


def test_a_coin_from_a_generator_inside_an_object():
    for seed in range(10):
        model = SimpleNamespace(layers=[{"rng": np.random.default_rng(seed)}])
        with pytest.raises(ad.FrozenValueError, match="Two runs"):
            ad.trace(lambda x, model=model: x * (model.layers[0]["rng"].random() < 0.8), X)
