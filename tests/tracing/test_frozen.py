"""What one run cannot stand for is an error at trace time."""

import cProfile
import itertools
import math
import os
import random
import secrets
import sys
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


@pytest.mark.parametrize(
    "coin",
    [
        lambda: np.random.default_rng().random() < 0.5,
        lambda: np.random.RandomState().rand() < 0.5,
        lambda: random.Random().random() < 0.5,
        lambda: secrets.randbits(1),
        lambda: os.urandom(1)[0] % 2,
    ],
)
def test_a_coin_from_a_generator_made_without_a_seed(coin):
    for _ in range(20):  # Two runs alone would agree in half of these.
        with pytest.raises(ad.FrozenValueError, match="draws random numbers"):
            ad.trace(lambda x: 2 * x if coin() else x, X)


def test_a_coin_from_a_spawned_generator():
    for parent in map(np.random.default_rng, range(20)):
        with pytest.raises(ad.FrozenValueError, match="draws random numbers"):
            ad.trace(lambda x, rng=parent: 2 * x if rng.spawn(1)[0].random() < 0.5 else x, X)


def coin_of(generator):
    return lambda: generator.random() < 0.5


@pytest.mark.parametrize("other_branch", [lambda x: x, np.cos], ids=["no op", "an op"])
def test_a_coin_flipped_in_a_function_that_runs_no_op(other_branch):
    for seed in range(20):
        coin = coin_of(np.random.default_rng(seed))
        with pytest.raises(ad.FrozenValueError, match="draws random numbers"):
            ad.trace(lambda x, coin=coin: np.sin(x) if coin() else other_branch(x), X)


def test_a_generator_made_with_a_seed_costs_no_further_runs():
    runs = []
    ad.trace(lambda x: runs.append(np.random.default_rng(0).random()) or x, X)
    assert len(runs) == 2


def test_tracing_patches_nothing_and_leaves_a_profiler_running():
    def sources():
        return os.urandom, dict(vars(random)), random.Random.seed

    def nested(x):
        assert sources() == before
        return ad.trace(np.sin, X)(x)

    before = sources()
    with ThreadPoolExecutor(4) as pool:
        for fn in pool.map(lambda _: ad.trace(nested, X), range(4)):
            assert_same(fn(X), np.sin(X))
    with cProfile.Profile() as profile:
        ad.trace(nested, X)
        math.erf(1.0)
    assert "<built-in method math.erf>" in [entry.code for entry in profile.getstats()]
    assert sys.getprofile() is None


@pytest.mark.parametrize(
    "draw", [rng.random, np.random.rand, random.random, lambda: np.random.default_rng().random()]
)
def test_a_rare_branch_is_refused_after_two_runs(draw):
    runs = []
    with pytest.raises(ad.FrozenValueError, match="draws random numbers"):
        ad.trace(lambda x: runs.append(1) or (2 * x if draw() < 1e-9 else x), X)
    assert len(runs) == 2


def test_numbers_from_a_seed_that_the_function_sets_are_constants():
    def f(x):
        rng.bit_generator.state = np.random.PCG64(1).state
        return x * np.random.default_rng(0).random() * random.Random(0).random() * rng.random()

    assert_same(ad.trace(f, X)(X), f(X))


def test_a_random_result():
    with pytest.raises(ad.FrozenValueError, match="random"):
        ad.trace(lambda x: (x, rng.random(3)), X)


def test_dropout_needs_its_mask_as_an_argument():
    with pytest.raises(ad.FrozenValueError, match="mask"):
        ad.trace(lambda x: ad.nn.dropout(x, 0.5, np.random.default_rng(0)), X)
    fn = ad.trace(lambda x, mask: ad.nn.dropout(x, 0.5, mask=mask), X, X > 0)
    assert_same(fn(X, X < 0), 2 * X * (X < 0))


@pytest.mark.parametrize("text", [lambda y: f"{y:.3f}", lambda y: str(y).strip("tensor()")])
def test_a_number_cannot_be_parsed_from_a_traced_tensor(text):
    for f in lambda x: x * float(text(x[1])), ad.grad(lambda x: x[0] * float(text(x[1]))):
        with pytest.raises(ValueError, match="could not convert"):
            ad.trace(f, X)


def test_printing_marks_a_traced_value_as_an_example_but_not_a_constant(capsys):
    scale = ad.tensor(3.0)
    fn = ad.trace(lambda x: print(x, f"{x.sum():.1f} {2 * scale:.1f}") or x, np.ones(2))
    assert capsys.readouterr().out.startswith("tensor([1., 1.]) (example) 2.0 (example) 6.0\n")
    assert_same(fn(X[:2]), X[:2])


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
        with pytest.raises(ad.ContextError, match="trace that has finished"):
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
        (lambda x, rate: x * rate if type(rate) is float else x, 0.5),
        (lambda x, layer: x * {0: 5.0}.get(layer, 1.0), 0),
    ],
)
def test_code_that_tells_a_number_from_a_tensor(f, setting):
    with pytest.raises(ad.FrozenValueError, match="Close over"):
        ad.trace(f, X, setting)


def test_a_coin_from_a_generator_inside_an_object():
    for seed in range(10):
        model = SimpleNamespace(layers=[{"rng": np.random.default_rng(seed)}])
        with pytest.raises(ad.FrozenValueError, match="draws random numbers"):
            ad.trace(lambda x, model=model: x * (model.layers[0]["rng"].random() < 0.8), X)
