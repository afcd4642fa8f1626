import functools
import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import digamma, gammaln

import autodiff as ad
from tests.transforms.test_derivatives import WAYS


@ad.custom_gradient
def passes_through(x):
    return np.exp(x), lambda g: g


@ad.custom_gradient
def closes_over_an_intermediate(x):
    e = np.exp(x)
    return ad.stop_gradient(e), lambda g: g * e


@ad.custom_gradient
def closes_over_its_result(x):
    y = ad.stop_gradient(np.exp(x))
    return y, lambda g: g * y


@pytest.mark.parametrize("way", WAYS)
def test_the_rule_replaces_the_bodys_derivative(way):
    assert way(passes_through)(1.0) == 1


@pytest.mark.parametrize("f", [closes_over_an_intermediate, closes_over_its_result])
@pytest.mark.parametrize(("outer", "inner"), list(itertools.product(WAYS, repeat=2)))
def test_higher_orders_go_through_what_backward_closes_over(f, outer, inner):
    assert_allclose(outer(inner(lambda x: f(2 * x)))(0.5), 4 * np.e)


@pytest.mark.parametrize("mode", ["reverse", "forward"])
def test_the_body_may_leave_numpy_or_lack_rules(mode):
    ruleless = ad.define_op("RulelessSquare", np.square)

    @ad.custom_gradient
    def f(x):
        return ruleless(x) + np.fft.fft([x.item()]).real[0], lambda g: g * (2 * x + 1)

    assert ad.jacobian(f, mode=mode)(3.0) == 7


def test_nested_arguments_several_results_and_shared_arguments():
    @ad.custom_gradient
    def f(params, x, times):
        w = params["w"]
        return (w * x, x), lambda g: ({"w": times * g[0] * x}, g[0] * w + g[1], None)

    def loss(w, xs):
        return ad.vmap(lambda x: f({"w": w}, x, 10)[0])(xs).sum()

    by_w, by_xs = ad.grad(loss, (0, 1))(2.0, np.array([1.0, 3.0]))
    assert (by_w, by_xs.tolist()) == (40, [2, 2])


def test_a_plain_argument_is_safe_from_later_changes():
    @ad.custom_gradient
    def scale(x, by):
        return x * by, lambda g: (g * by, None)

    def f(x):
        by = np.array(2.0)
        y = scale(x, by)
        by[...] = 5
        return y

    assert ad.grad(f)(1.0) == 2


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("body", [lambda y, outer: y * outer, lambda y, outer: outer])
def test_a_followed_tensor_must_come_in_as_an_argument(way, body):
    def f(x):
        return ad.custom_gradient(lambda y: (body(y, x), lambda g: g))(x)

    with pytest.raises(ad.LeavesTapeError, match="positional arguments"):
        way(f)(1.0)


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        (lambda x: x, r"\(value, backward\)"),
        (lambda x: (x, lambda g: None), "faulty returned None"),
        (lambda x: (x, lambda g: (g, g)), "faulty returned 2"),
        (lambda x: (x, lambda g: g.sum()), r"faulty.*shape \(\)"),
    ],
)
def test_a_faulty_function_is_named(returned, message):
    @ad.custom_gradient
    def faulty(x):
        return returned(x)

    with pytest.raises(ad.AutodiffError, match=message):
        ad.grad(lambda x: faulty(x).sum())(np.ones(2))


def test_forward_mode_refuses_a_backward_that_takes_its_gradient_off_the_tape():
    f = ad.custom_gradient(lambda x: (2 * x, lambda g: 2 * g.numpy()))
    assert ad.grad(f)(1.0) == 2
    with pytest.raises(ad.RuleError, match=r"\.numpy\(\)"):
        ad.jvp(f, (1.0,), (1.0,))


SCALE = np.array(2.0)


def test_backward_sees_its_variables_as_they_were(monkeypatch):
    calls = 0

    def f(x):
        buffer = np.zeros(())
        for step in 3.0, 5.0:
            buffer[...] = step

            def backward(g):
                nonlocal calls
                calls += 1
                return g * buffer * step * SCALE  # noqa: B023

            x = ad.custom_gradient(lambda x: (x, backward))(x)
        monkeypatch.setitem(globals(), "SCALE", np.array(0.0))
        return x

    assert (ad.grad(f)(1.0), calls) == (18 * 50, 2)


def test_a_layer_that_overwrites_its_cache():
    class Square:
        calls = 0

        def forward(self, x):
            self.x = x
            return x * x, self.backward

        def backward(self, g):
            self.calls += 1
            return 2 * g * self.x

    square = ad.custom_gradient(Square().forward)
    assert ad.grad(square)(3.0) == ad.grad(square)(3.0) == 6
    assert ad.grad(lambda x: square(square(x)))(2.0) == 32


@pytest.mark.parametrize("holder", ["default", "dict", "list", "partial"])
def test_a_held_array_may_change_and_a_log_may_grow(holder):
    buffer, log = np.array(2.0), [0.0]
    by_key, by_place = {"scale": buffer}, [buffer]
    backward = {
        "default": lambda g, scale=buffer: g * scale,
        "partial": functools.partial(np.multiply, buffer),
        "dict": lambda g: g * by_key["scale"],
        "list": lambda g: g * by_place[0],
    }[holder]
    scaled = ad.custom_gradient(lambda x: (2 * x, backward))
    logged = ad.custom_gradient(lambda x: (x, lambda g: log.append(g.item()) or g))
    x = ad.tensor(1.0)
    with ad.Tape() as tape:
        y = logged(scaled(logged(x)))
    assert (tape.gradient(y, x), log) == (2, [0, 1, 2])
    buffer[...] = 5
    assert tape.gradient(y, x) == 2


@ad.custom_gradient
def reads_in_backward(x):
    return ad.tensor(gammaln(x.numpy())), lambda g: g * digamma(x.numpy())


@ad.custom_gradient
def reads_in_the_body(x):
    value = x.numpy()
    return gammaln(value), lambda g: g * digamma(value)


@ad.custom_gradient
def hides_the_read_in_a_tensor(x):
    slope = digamma(x.item()) + 0 * x
    return gammaln(x.item()), lambda g: g * slope


reads_in_a_rule = ad.define_op("MyLogGamma", gammaln, lambda g, y, x: g * digamma(x.item()))


@pytest.mark.parametrize(
    "f", [reads_in_backward, reads_in_the_body, hides_the_read_in_a_tensor, reads_in_a_rule]
)
@pytest.mark.parametrize("inner", [ad.grad, lambda f: lambda x: ad.jvp(f, (x,), (1.0,))[1]])
def test_a_rule_that_leaves_the_tape_has_one_derivative_and_no_more(f, inner):
    assert_allclose(inner(f)(2.0), digamma(2))
    for outer in ad.grad, lambda f: lambda x: ad.jvp(f, (x,), (1.0,)):
        with pytest.raises(ad.RuleError, match=r"higher derivative.*\.(numpy|item)\(\)"):
            outer(inner(f))(2.0)
    assert_allclose(ad.grad(lambda k: inner(lambda x: k * f(x))(2.0))(3.0), digamma(2))


def test_a_body_may_leave_the_tape_if_backward_does_not():
    half, log = np.array(0.5), []

    @ad.custom_gradient
    def root(x):
        y = np.sqrt(x.numpy())
        positive, same = x.numpy() > 0, x + 0

        def backward(g):
            log.append(ad.stop_gradient(g).item())
            return g * half * positive * y / same

        return y, backward

    assert_allclose(ad.grad(ad.grad(root))(4.0), -1 / 32)
    assert_allclose(ad.hessian(root)(4.0), -1 / 32)


def test_backward_may_write_to_g_and_to_its_residuals():
    @ad.custom_gradient
    def f(x):
        slope = 2 * x

        def backward(g):
            g[0] = 0
            slope[1:] += 1
            g *= slope
            return g

        return x * x, backward

    x = np.array([1.0, 2.0, 3.0])
    for mode in "reverse", "forward":
        assert_allclose(ad.jacobian(lambda x: f(x) + x, mode=mode)(x), np.diag([1, 6, 8]))
    _, pullback = ad.vjp(lambda x: f(x) + x, x)
    assert pullback(np.ones(3))[0].tolist() == pullback(np.ones(3))[0].tolist() == [1, 6, 8]


@pytest.mark.parametrize("size", [2, 10_000])
def test_the_body_writes_to_its_own_arguments(size):
    @ad.custom_gradient
    def f(x, by):
        x *= 2
        by += 1
        return x * x * by[0], lambda g: (g * 4 * x * by[0], None)

    x, by = ad.tensor([3.0]), np.zeros(size)
    with ad.Tape() as tape:
        y = f(x, by)
    assert (y, tape.gradient(y, x), x, by.any()) == (36, 24, 3, False)
    assert (f(np.array([3.0]), by), by.any()) == (36, False)


@pytest.mark.parametrize("way", WAYS)
def test_the_caller_may_write_to_what_backward_closes_over(way):
    def f(x):
        u, scale = x * np.ones(2), ad.tensor([2.0, 2.0])
        tail = scale[1:]

        @ad.custom_gradient
        def op(v):
            y = np.exp(v) * v
            return y, lambda g: g * (y + y / v) * tail / 2

        y = op(u)
        total = y.sum()
        u[:] = y[:] = scale[:] = 7
        return total

    assert_allclose(way(f)(1.0), 4 * np.e)
    assert_allclose(way(ad.grad(f))(1.0), 6 * np.e)
