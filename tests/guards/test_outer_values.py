"""What a user's rule reads from outside itself may change before the backward pass."""

import functools
import logging
import operator
import tracemalloc
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from types import ModuleType, SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from scipy.sparse.linalg import aslinearoperator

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

    class Parent:
        def factor(self):
            return w

    class Child(Parent):
        def factor(self):
            return super().factor()

    class Holder:
        shape, dtype = (1, 1), np.dtype(float)

        def __init__(self):
            self.held = w

        def matvec(self, v):
            return self.held * v

    holder, getter = Holder(), operator.attrgetter("held")

    class Forwarding:
        def __getattr__(self, name):
            return w

    layer, forwarding, table = Layer(w), Forwarding(), {"A1": w, 0: w}
    view, stretched, queue = w.reshape(1), np.broadcast_to(w, 2), deque([w])
    objects = np.array([layer])
    matrix = scipy.sparse.csr_array((view, [0], [0, 1]), copy=False)
    frame = pd.DataFrame({"w": view}, copy=False)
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
        "default": lambda g, scale=w: g * scale,
        "computed key": lambda g: g * table[f"A{len(key)}"],
        "small integer key": lambda g: g * table[0],
        "computed attribute": lambda g: g * getattr(layer, "wei" + attribute[3:]),
        "super": lambda g: g * Child().factor(),
        "__getattr__": lambda g: g * forwarding.anything,
        "an installed package": lambda g: g * operator.attrgetter("weight")(layer),
        "a getter": lambda g: g * getter(holder),
        "a method that SciPy calls": lambda g: g * aslinearoperator(holder).matvec([1.0])[0],
        "a view": lambda g: g * view[0],
        "a read-only view": lambda g: g * stretched[1],
        "an array of objects": lambda g: g * objects[0].weight,
        "a deque": lambda g: g * queue[0],
        "a sparse matrix": lambda g: g * matrix.toarray()[0, 0],
        "a data frame": lambda g: g * frame["w"].iloc[0],
    }


def doubling(door, backward):
    if door == "define_op":
        return ad.define_op("Doubling", lambda x: 2 * x, lambda g, y, x: backward(g))
    return ad.custom_gradient(lambda x: (2 * x, backward))


def forward_pass(door, backward):
    """Run one op now, and give a function for its gradient."""
    registry, x = ad.GradientRegistry(), ad.tensor(1.0)
    registry.register("Floor", lambda g, y, x: backward(g))
    with ad.Tape(registry=registry) as tape:
        y = np.floor(x) if door == "registry" else doubling(door, backward)(x)
    return lambda: tape.gradient(y, x)


each_door = pytest.mark.parametrize("door", ["define_op", "custom_gradient"])
all_doors = pytest.mark.parametrize("door", ["define_op", "custom_gradient", "registry"])


@all_doors
@pytest.mark.parametrize("way", list(backward_functions(np.array(2.0))))
def test_a_rule_sees_what_the_forward_pass_saw(door, way):
    w = np.array(2.0)
    backward = backward_functions(w)[way]
    gradient = forward_pass(door, backward)
    assert gradient() == 2
    w[...] = 5
    assert (gradient(), w) == (2, 5)
    assert forward_pass(door, backward)() == 5


@all_doors
def test_a_global_behind_a_helper_is_put_back_for_a_moment(door, monkeypatch):
    def helper(g):
        return sum(g * FACTOR for _ in range(1))

    gradient = forward_pass(door, lambda g: helper(g))
    monkeypatch.setitem(globals(), "FACTOR", np.array(3.0))
    assert (gradient(), FACTOR) == (2, 3)


def test_two_paths_to_one_object_may_part():
    first, other = Layer(np.array(1.0)), Layer(np.array(7.0))
    model = SimpleNamespace(a=first, b=first)
    gradient = forward_pass("custom_gradient", lambda g: g * (model.a.weight + model.b.weight))
    model.b = other
    assert gradient() == 2
    assert model.b is other


@all_doors
def test_items_that_come_and_go(door):
    terms, more = {"a": 1.0, "b": 2.0}, [None]
    gradient = forward_pass(door, lambda g: g * (sum(terms.values()) + len(more) + (more[0] or 0)))
    terms["c"] = terms.pop("a") + 9
    more[:] = 5.0, 6.0
    assert (gradient(), list(terms.items()), more) == (4, [("b", 2), ("c", 10)], [5, 6])


def test_a_variable_may_be_deleted_and_a_helper_defined_late():
    scale = 2.0
    op = doubling("define_op", lambda g: helper(g))
    ad.vjp(op, 1.0)

    def helper(g):
        return g * scale  # noqa: F821

    _, pullback = ad.vjp(op, 1.0)
    del scale
    assert pullback(1.0) == (2,)
    assert "scale" not in locals()


def test_ops_defined_in_a_loop_keep_their_own_sparse_matrix():
    def f(x):
        total = 0
        for k in 2, 3:
            A = k * scipy.sparse.identity(2, format="csr")
            op = ad.define_op("Sparse", lambda x: A @ x, lambda g, y, x: A.T @ g)  # noqa: B023
            total += op(x).sum()
        return total

    assert ad.grad(f)(np.ones(2)).tolist() == [5, 5]


def test_a_cache_that_both_passes_write():
    cache = {}

    @ad.custom_gradient
    def square(x):
        cache["x"] = x

        def backward(g):
            cache["dx"] = 2 * cache["x"] * g
            return cache["dx"]

        return x * x, backward

    assert (ad.grad(lambda x: square(square(x)))(3.0), cache["x"], cache["dx"]) == (108, 9, 108)
    assert ad.grad(ad.grad(lambda x: square(square(x))))(3.0) == 108


def test_a_data_frame_whose_column_is_replaced_is_refused():
    frame = pd.DataFrame({"w": [2.0]})
    gradient = forward_pass("define_op", lambda g: g * frame["w"].iloc[0])
    frame["w"] = [5.0]
    with pytest.raises(ad.RuleError, match=r"Doubling.*has changed"):
        gradient()
    assert frame["w"].iloc[0] == 5


def test_an_error_in_a_rule_leaves_todays_values():
    settings = {"scale": 0}
    gradient = forward_pass("define_op", lambda g: g * (1 / settings["scale"]))
    settings["scale"] = 4
    with pytest.raises(ZeroDivisionError):
        gradient()
    assert settings == {"scale": 4}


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


def test_a_kernel_may_leave_values_for_its_rule():
    slope = np.zeros(())

    def kernel(x):
        slope[...] = 2 * x
        return x * x

    square = ad.define_op("Stashing", kernel, lambda g, y, x: g * slope)
    assert ad.grad(lambda x: square(square(x)))(3.0) == 108
    assert ad.jvp(lambda x: square(square(x)), (3.0,), (1.0,))[1] == 108


@each_door
def test_a_rule_prints_and_logs_each_real_gradient_once(door, capsys):
    log, calls = [], 0

    def backward(g):
        nonlocal calls
        calls += 1
        print(f"{g:.0f}")
        log.append(g)
        return 2 * g

    f = doubling(door, backward)
    assert ad.jvp(f, (1.0,), (1.0,))[1] == 2
    _, pullback = ad.vjp(lambda x: f(f(x)), 1.0)
    assert (log, calls, capsys.readouterr().out) == ([], 0, "")
    pullback(1.0)
    pullback(3.0)
    assert (log, calls, capsys.readouterr().out) == ([1, 2, 3, 6], 4, "1\n2\n3\n6\n")
    log = []
    pullback(4.0)
    assert log == [4, 8]


@pytest.mark.parametrize("in_place", [True, False])
def test_an_accumulator_may_be_zeroed_between_the_passes(in_place):
    layer = SimpleNamespace(total=np.zeros(1))

    def kernel(x):
        layer.x = x
        return 2 * x

    def rule(g, y, x):
        layer.total += g * layer.x
        return 2 * g

    op = ad.define_op("Accumulating", kernel, rule)
    for _ in range(2):
        _, pullback = ad.vjp(lambda x: op(op(x)), np.ones(1))
        if in_place:
            layer.total[:] = 0
        else:
            layer.total = np.zeros(1)
        assert (pullback(np.ones(1))[0], layer.total) == (4, 4)


def test_a_rule_sees_what_the_rule_before_it_wrote():
    state = {"seen": 0.0}

    @ad.custom_gradient
    def step(x):
        state["x"] = x

        def backward(g):
            state["seen"] += 1
            return g * state["seen"] * state["x"]

        return 2 * x, backward

    _, pullback = ad.vjp(lambda x: step(step(x)), 1.0)
    assert pullback(1.0) == pullback(1.0) == (4,)


def test_a_stack_of_residuals_survives_a_second_backward_pass():
    stack = []
    square = ad.define_op(
        "Stacking", lambda x: stack.append(x) or x * x, lambda g, y, x: 2 * g * stack.pop()
    )
    _, pullback = ad.vjp(lambda x: square(square(x)), 3.0)
    assert (pullback(1.0), stack) == ((108,), [])
    assert (pullback(1.0), stack) == ((108,), [])


def test_a_long_log_is_not_searched():
    class Entry:
        def __getattribute__(self, name):
            searched.append(name)
            return object.__getattribute__(self, name)

    log, searched = [], deque(maxlen=0)
    gradient = ad.grad(doubling("define_op", lambda g: log.append(Entry()) or g))
    for _ in range(150):
        gradient(1.0)
    searched = []
    gradient(1.0)
    assert (len(log), searched) == (151, [])


def test_threads_may_share_a_log():
    log = []
    gradient = ad.grad(doubling("custom_gradient", lambda g: log.append(g.item()) or 2 * g))
    with ThreadPoolExecutor(4) as pool:
        assert set(map(float, pool.map(gradient, np.ones(90)))) == {2}
    assert log == [1] * 90


@pytest.mark.slow
@pytest.mark.parametrize("how", ["closure", "argument", "changing"])
def test_reading_a_table_row_by_row_holds_one_copy_of_it(how):
    table = np.ones((200, 1000))

    def f(x):
        for i in range(200):
            if how == "changing":
                table[i] = 1 + (i == 7)
            if how == "argument":
                row = lambda x, t: (x * t[i, 0], lambda g: (g * t[i, 0], None))  # noqa: B023, E731
                x = ad.custom_gradient(row)(x, table)
            else:
                x = ad.custom_gradient(lambda x: (x, lambda g: g * table[i, 0]))(x)  # noqa: B023
        table[:] = 0
        return x

    tracemalloc.start()
    _, pullback = ad.vjp(f, 1.0)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 2 * table.nbytes
    assert pullback(1.0) == (2 if how == "changing" else 1,)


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
