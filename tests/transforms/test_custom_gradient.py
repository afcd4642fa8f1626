import functools
import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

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


def test_a_layer_that_overwrites_its_cache_is_refused():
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
    with pytest.raises(ad.RuleError, match=r"self\.x, which has changed"):
        ad.grad(lambda x: square(square(x)))(2.0)


@pytest.mark.parametrize("holder", ["default", "dict", "list", "partial"])
def test_a_held_array_that_changes_is_refused_but_a_log_may_grow(holder):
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
    with pytest.raises(ad.RuleError, match="has changed"):
        tape.gradient(y, x)
