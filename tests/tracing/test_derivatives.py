"""A traced function has the derivatives of the original, whatever has been done to it."""

import numpy as np
import pytest

import autodiff as ad
from tests.ops.programs import random_program
from tests.tracing.agreement import assert_same

X = np.array([0.5, -1.0, 2.0])


@pytest.fixture(params=["traced", "optimised", "reloaded", "retraced", "op"])
def traced(request, tmp_path):
    def trace(f, *args):
        fn = ad.trace(f, *args, optimize=request.param != "traced")
        if request.param == "reloaded":
            fn.save(tmp_path / "f.safetensors")
            return ad.Function.load(tmp_path / "f.safetensors")
        return {"retraced": ad.trace(fn, *args), "op": fn.op}.get(request.param, fn)

    return trace


def derivatives(f, x):
    batch = np.stack([x, 2 * x])
    return (
        ad.grad(f)(x),
        ad.jvp(f, (x,), (x,)),
        ad.hessian(f)(x),
        ad.grad(lambda x: (ad.grad(f)(x) ** 2).sum())(x),
        ad.vmap(ad.grad(f))(batch),
        ad.grad(lambda xs: ad.vmap(f)(xs).sum())(batch),
    )


@ad.custom_gradient
def halved(x):
    return x, lambda g: g / 2


@ad.custom_gradient
def closes_over_values(x, scale):
    cosine = np.cos(x)
    y = np.sin(x) * scale
    return y, lambda g: (3 * g * y * cosine, None)


@ad.custom_gradient
def exponential(x):
    return np.exp(x), lambda g: 2 * g * exponential(x)


FUNCTIONS = {
    "stop_gradient": lambda x: (x * ad.stop_gradient(x) * x).sum(),
    "straight through": lambda x: ((x + ad.stop_gradient(np.floor(x) - x)) ** 2).sum(),
    "identity with a gradient": lambda x: (halved(x) * x + halved(x) ** 3).sum(),
    "closure": lambda x: (closes_over_values(x * x, x) ** 2).sum(),
    "recursive": lambda x: exponential(x).sum(),
    "under vmap": lambda x: ad.vmap(closes_over_values)(x, x * x).sum(),
    "gradient inside": lambda x: (ad.grad(lambda x: (halved(x) ** 4).sum())(x) ** 2).sum(),
    "jvp inside": lambda x: ad.jvp(lambda x: (np.sin(x) * x).sum(), (x,), (x,))[1],
    "recompute": lambda x: ad.grad(ad.recompute(lambda x: np.sin(halved(x) * x).sum()))(x).sum(),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_derivative(name, traced):
    f = FUNCTIONS[name]
    assert_same(derivatives(traced(f, np.ones(3)), X), derivatives(f, X))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_optimised_graph_has_the_same_gradient(name):
    tape = ad.trace(FUNCTIONS[name], X).tape
    assert_same(tape.gradient(tape.target, tape.sources), ad.grad(FUNCTIONS[name])(X))


@pytest.mark.parametrize("seed", range(20))
def test_random_programs(seed):
    program = random_program(seed)
    argnums = tuple(range(len(program.args)))
    expected = ad.grad(program.function, argnums)(*program.args)
    fn = ad.trace(program.function, *program.args)
    assert_same(ad.grad(fn, argnums)(*program.args), expected)
    tape = fn.tape
    assert_same(tape.gradient(tape.target, tape.sources, unconnected="zeros"), expected)


def test_a_backward_function_that_cannot_be_traced(traced):
    @ad.custom_gradient
    def in_plain_numpy(x):
        return x * 2, lambda g: g.numpy() * 2

    fn = traced(lambda x: in_plain_numpy(x).sum(), X)
    assert fn(X) == 3
    with pytest.raises(ad.NoGradientError, match=r"in_plain_numpy.*\.numpy\(\)"):
        ad.grad(fn)(X)


def test_a_recursive_custom_gradient_stops_with_an_error():
    f = ad.trace(exponential, 0.0)
    for order in range(1, 5):
        f = ad.grad(f)
        assert f(0.0) == 2**order
    with pytest.raises(ad.NoGradientError, match="only to order 4"):
        ad.grad(f)(0.0)


def test_a_tape_can_swap_the_rule_of_an_op_that_was_simplified_away():
    fn, x = ad.trace(lambda x: x * 1, X), ad.tensor(X)
    registry = ad.GradientRegistry()
    registry.register("Mul", lambda g, y, a, b: 7 * g, None)
    with ad.Tape(registry=registry) as tape:
        y = fn(x)
    assert fn.ops == []
    assert_same(tape.gradient(y, x), np.full(3, 7.0))


def test_a_closed_over_tensor_keeps_its_gradient():
    def f(w):
        return ad.trace(lambda x: (x * np.sin(w)).sum(), X)(X) + w.sum()

    assert_same(ad.grad(f)(X), X * np.cos(X) + 1)
    assert_same(ad.jvp(f, (X,), (np.ones(3),))[1], (X * np.cos(X) + 1).sum())

    w = ad.tensor(X)
    fn = ad.trace(lambda x: x * np.sin(w), X)
    with ad.Tape() as tape:
        y = fn(X) + w
    assert_same(tape.gradient(y, w), X * np.cos(X) + 1)


def test_a_closed_over_tensor_cannot_lose_its_gradient():
    w = ad.tensor(2.0)
    with ad.Tape():
        for leak in lambda x: x * float(w), lambda x: x * float(w * 2):
            with pytest.raises(ad.LeavesTapeError):
                ad.trace(leak, X)
        with pytest.raises(ad.LeavesTapeError, match="as an op"):
            ad.trace(lambda x: x * w, X).op(ad.tensor(X))
        y = ad.trace(lambda x: x * ad.stop_gradient(w), X).op(ad.tensor(X))
    assert_same(y, 2 * X)


def test_recompute_around_a_function():
    fn = ad.trace(lambda x: np.sin(halved(x) * x).sum(), X)
    assert_same(ad.grad(ad.recompute(fn))(X), 1.5 * X * np.cos(X * X))


def test_tracing_leaves_an_open_tape_alone():
    x = ad.tensor(X)
    with ad.Tape() as tape:
        ad.trace(ad.grad(lambda x: np.sin(x).sum()), x)
    assert len(tape) == 0 and not tape.recorded_steps


@pytest.mark.parametrize("outer", [ad.vmap, lambda f: lambda x: ad.trace(f, x)])
def test_closing_over_a_tensor_that_stands_for_many_is_refused(outer):
    for f in lambda w: ad.trace(lambda x: x * w, 1.0), lambda w: ad.trace(lambda x: w, 1.0):
        with pytest.raises(ad.FrozenValueError, match="copying it into a trace"):
            outer(f)(X)


def test_a_random_op_is_not_run_again_for_a_gradient():
    rng = np.random.default_rng(0)
    noise = ad.define_op("Noise", lambda x: rng.normal(size=x.shape), differentiable=False)
    fn = ad.trace(lambda x: (x * noise(x)).sum(), X)
    value, gradient = ad.value_and_grad(fn)(X)
    assert_same(value, gradient @ X)
    with pytest.raises(ad.RuleError, match="random"):
        ad.grad(fn.op)(X)
