"""What a user's rule reads from outside itself may change before the backward pass."""

import functools
import logging
import tracemalloc
from dataclasses import dataclass
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest

import autodiff as ad

FACTOR = np.array(2.0)


@dataclass(slots=True)
class Layer:
    weight: np.ndarray

    @property
    def gain(self):
        return self.weight

    def __call__(self, g):
        return g * self.gain


def weight_of(model):
    return model.layers[0].weight


def backward_functions(w):
    """Each multiplies by `w`, which it reaches in its own way."""

    def helper(g):
        return g * w

    def recursive(g, depth=2):
        return recursive(g, depth - 1) if depth else g * w

    def fills_a_local_array(g):
        weight = np.zeros(1)
        weight[0] = model.layers[0].weight
        return g * weight[0]

    @functools.lru_cache(maxsize=0)
    def decorated():
        return w

    class Settings:
        scale = w

        @staticmethod
        def apply(g):
            return g * w

    class Inherited(Settings):
        pass

    layer = Layer(w)
    model = SimpleNamespace(layers=[layer], params={"block": {"w": w}})
    model.parent = model
    config = ModuleType("config")
    config.scale = w
    key, attribute = "w", "weight"
    bound = functools.partial(np.multiply, w)
    other_op = ad.define_op("TimesOuter", helper, lambda g, y, x: g * w)
    return {
        "helper": lambda g: helper(g),
        "recursive helper": lambda g: recursive(g),
        "decorated helper": lambda g: g * decorated(),
        "helper given an object": lambda g: g * weight_of(model),
        "deep attribute": lambda g: g * model.parent.layers[0].weight,
        "nested dict": lambda g: g * model.params["block"]["w"],
        "key in a variable": lambda g: g * model.params["block"][key],
        "all of a dict": lambda g: g * sum(model.params["block"].values()),
        "comprehension": lambda g: sum(g * each.weight for each in model.layers),
        "local array": fills_a_local_array,
        "getattr": lambda g: g * getattr(layer, attribute),
        "property": lambda g: g * layer.gain,
        "callable object": layer,
        "class attribute": lambda g: g * Inherited.scale,
        "static method": lambda g: Inherited.apply(g),
        "module": lambda g: g * config.scale,
        "partial": lambda g: bound(g),
        "keyword default": lambda g, *, scale=w: g * scale,
        "another op": lambda g: other_op(g),
    }


def doubling(door, backward):
    if door == "define_op":
        return ad.define_op("Doubling", lambda x: 2 * x, lambda g, y, x: backward(g))
    return ad.custom_gradient(lambda x: (2 * x, backward))


each_door = pytest.mark.parametrize("door", ["define_op", "custom_gradient"])


@each_door
@pytest.mark.parametrize("way", list(backward_functions(None)))
def test_a_change_that_cannot_be_undone_is_refused(door, way):
    w = np.array(2.0)
    f = doubling(door, backward_functions(w)[way])
    _, pullback = ad.vjp(f, 1.0)
    assert pullback(1.0) == (2,)
    w[...] = 5
    with pytest.raises(ad.RuleError, match="has changed since the forward pass"):
        pullback(1.0)
    assert ad.grad(f)(1.0) == 5


def test_the_error_gives_the_path_to_the_value(monkeypatch):
    def helper(g):
        return sum(g * FACTOR for _ in range(1))

    _, pullback = ad.vjp(doubling("custom_gradient", lambda g: helper(g)), 1.0)
    monkeypatch.setitem(globals(), "FACTOR", np.array(2.0))
    assert pullback(1.0) == (2,)
    monkeypatch.setitem(globals(), "FACTOR", np.array(3.0))
    with pytest.raises(ad.RuleError, match="reads helper → FACTOR, which"):
        pullback(1.0)


def test_two_paths_to_one_object_may_not_part():
    first = Layer(np.array(1.0))
    model = SimpleNamespace(a=first, b=first)
    f = doubling("custom_gradient", lambda g: g * (model.a.weight + model.b.weight))
    for name in "ab":
        _, pullback = ad.vjp(f, 1.0)
        setattr(model, name, Layer(np.array(7.0)))
        with pytest.raises(ad.RuleError, match="has changed"):
            pullback(1.0)
        setattr(model, name, first)


def test_a_loop_may_rebind_a_helper_or_a_string():
    def f(x):
        for factor, sign in (2.0, "+"), (3.0, "-"):
            scale = (lambda k: lambda v: k * v)(factor)

            def step(x):
                return scale(x), lambda g: scale(g) if sign == "+" else -scale(g)  # noqa: B023

            x = ad.custom_gradient(step)(x)
        return x

    assert ad.grad(f)(1.0) == -6


@each_door
def test_logs_counters_and_unread_attributes_may_change(door, caplog):
    state = SimpleNamespace(inner=SimpleNamespace(scale=2.0, calls=0, step=0), log=[], last={})
    logger, counts = logging.getLogger("rules"), [0]

    def note(g):
        state.inner.calls += 1
        counts[0] += 1
        state.log.append(g.item())
        state.last["g"] = g.item()
        logger.warning("passed")

    def backward(g):
        note(g)
        return g * state.inner.scale

    f = doubling(door, backward)
    for _ in range(2):
        _, pullback = ad.vjp(lambda x: f(f(x)), 1.0)
        state.inner.step += 1
        state.log.clear()
        assert (pullback(1.0), state.log) == ((4,), [1, 2])
    assert state.inner.calls == counts[0] == len(caplog.records) == 4


def test_a_rule_is_not_given_what_the_previous_kernel_call_left():
    slope = np.zeros(())

    def kernel(x):
        slope[...] = 2 * x
        return x * x

    square = ad.define_op("Stashing", kernel, lambda g, y, x: g * slope)
    with pytest.raises(ad.RuleError, match="reads slope"):
        ad.grad(square)(3.0)


def test_a_loop_keeps_no_copies_of_what_a_helper_reads():
    table = np.full(100_000, 2.0)

    def helper(g):
        return g * table[0]

    f = doubling("custom_gradient", lambda g: helper(g))
    x = y = ad.tensor(1.0)
    tracemalloc.start()
    with ad.Tape() as tape:
        for _ in range(20):
            y = f(y)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 2 * table.nbytes
    assert tape.gradient(y, x) == 2**20


def test_what_only_the_forward_pass_of_a_layer_reads_may_change():
    class Doubler:
        weight = 2.0

        def __call__(self, x):
            self.x = x
            return self.forward(), self.backward

        def forward(self):
            return self.weight * self.x

        def backward(self, g):
            return self.weight * g

    f = ad.custom_gradient(Doubler())
    assert ad.grad(lambda x: f(f(x)))(1.0) == 4
