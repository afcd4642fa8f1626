"""Calling a traced function, and using it as an op."""

import pickle
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest

import autodiff as ad
from autodiff.core.tree import leaves
from tests.tracing import models
from tests.tracing.agreement import assert_same

Pair = namedtuple("Pair", "first second")
X = np.array([1.0, 2.0, 3.0])


def test_reference_values():
    assert ad.trace(lambda x: x + x, 0.0)(2) == 4
    assert ad.trace(lambda a, b: (a + b, b + b), 0.0, 0.0)(2.0, 3.0) == (5, 6)
    swap, unit = np.array([[0.0, 1], [1, 0]]), np.eye(2)
    assert (ad.trace(lambda a, b: (a + b) @ (b + b), unit, unit)(swap, unit) == 2).all()


def test_nested_arguments_and_results():
    def f(params, pair):
        total = params["layers"][1] * params["scale"] + pair.first
        return {"pair": Pair(total, [pair.second, None]), 3: (total.sum(),), "none": ()}

    fn = ad.trace(f, {"layers": [X, X], "scale": 1.0, "absent": None}, Pair(X, X))
    args = {"absent": None, "scale": 3.0, "layers": [X, -X]}, Pair(X**2, X**3)
    result = fn(*args)
    assert_same(result, f(*args))
    assert type(result["pair"]) is Pair and result["pair"].second[1] is None
    assert type(result[3]) is tuple


def test_a_trace_is_a_snapshot():
    offset, settings = X.copy(), {"scale": 2.0}
    fn = ad.trace(lambda x: (settings["scale"] * x + offset, offset), X)
    offset[:], settings["scale"] = 0, 5.0
    fn(X)[1][:] = -1
    assert_same(fn(X), (3 * X, X))


def test_tensors_give_tensors_and_arrays_give_arrays():
    fn = ad.trace(lambda x: (x * 2, x.sum()), ad.tensor(X))
    assert all(type(y) is np.ndarray for y in fn(X))
    assert all(isinstance(y, ad.Tensor) for y in fn(ad.tensor(X)))
    assert_same(fn(ad.tensor(X)), fn(X))


def test_a_function_may_have_no_arguments_or_no_results():
    assert_same(ad.trace(lambda: np.sin(ad.tensor(X)))(), np.sin(X))
    assert ad.trace(lambda x: None, X)(X) is None


def test_a_python_number_keeps_float32():
    def step(w, rate):
        return w - rate * (1 - rate) * w

    single = X.astype(np.float32)
    assert_same(ad.trace(step, single, 0.1)(single, 0.5), step(single, 0.5))
    assert ad.trace(step, single, np.float64(0.1))(single, 0.5).dtype == np.float64


@pytest.mark.parametrize(
    ("args", "error", "message"),
    [
        (({"w": X[:2]}, None), ad.ShapeError, r"params.w of shape \(3,\), but got \(2,\)"),
        (({"w": X[None]}, None), ad.ShapeError, r"but got \(1, 3\)"),
        (({"w": X.astype("f4")}, None), ad.InputError, "dtype float64, but got float32"),
        (({"w": ad.tensor([1, 2, 3])}, None), ad.InputError, "but got int64"),
        (({"v": X}, None), ad.ShapeError, "keys"),
        (({"w": X, "v": X}, None), ad.ShapeError, "keys"),
        (({"w": X}, X), ad.InputError, "mask held None"),
        (({"w": np.ma.array(X)}, None), ad.InputError, "MaskedArray"),
        (({"w": X},), ad.InputError, r"\(params, mask\), but got 1"),
    ],
)
def test_other_arguments_are_refused(args, error, message):
    fn = ad.trace(lambda params, mask: params["w"] * 2, {"w": X}, None)
    with pytest.raises(error, match=message):
        fn(*args)
    with pytest.raises(error, match=message), ad.Tape():
        fn(*args)


def test_a_float_is_not_rounded_to_fit_an_integer():
    with pytest.raises(ad.InputError, match="dtype int64, but got float64"):
        ad.trace(lambda n: n * 2, 1)(1.5)


def test_results_are_the_callers_own():
    def f(x):
        y = x * 2
        return x, x[1:], y, y, y.reshape(3, 1), np.broadcast_to(y, (2, 3))

    results = ad.trace(f, X)(X)
    for position, y in enumerate(results):
        assert y.flags.writeable
        assert not any(np.shares_memory(y, other) for other in (X, *results[:position]))


def test_threads_share_a_function_and_results_stay():
    loss, (params, inputs, labels) = models.mlp(examples=256, hidden=128)
    gradient = ad.grad(loss)
    fn = ad.trace(gradient, params, inputs, labels)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda scale: fn(params, inputs * scale, labels), range(24)))
    for scale, result in enumerate(results):
        assert_same(result, gradient(params, inputs * scale, labels))


def test_a_whole_training_step():
    loss, (params, inputs, labels) = models.mlp()
    adam = ad.optim.Adam(0.01)

    def step(params, state):
        return adam.step(params, ad.grad(loss)(params, inputs, labels), state)

    traced = eager = params, adam.init(params)
    fn = ad.trace(step, *traced)
    for _ in range(3):
        traced, eager = fn(*traced), step(*eager)
    assert_same(traced, eager)


def test_pickling():
    assert_same(pickle.loads(pickle.dumps(ad.trace(lambda x: np.sin(x) * X, X)))(X), np.sin(X) * X)


def sine_product(a, b):
    return np.sin(a) * b


def test_registered_and_run_by_name():
    ad.trace(sine_product, X, X).register()
    a, b = ad.tensor(X), ad.tensor(2 * X)
    with ad.Tape() as tape:
        (y,) = ad.Operation("sine_product").add_input(a).add_input(b).execute()
    assert [record.op.name for record in tape] == ["sine_product"]
    assert_same(y, np.sin(X) * 2 * X)
    assert_same(tape.gradient(y, [a, b]), [np.cos(X) * 2 * X, np.sin(X)])
    assert ad.op_def("sine_product").inputs == ("a", "b")
    with pytest.raises(ad.ShapeError):
        ad.Operation("sine_product").add_input(a).add_input(b[:2]).execute()


def test_registering_again_replaces_but_not_a_built_in():
    ad.trace(np.sin, X).register("Wave")
    ad.trace(np.cos, X).register("Wave")
    assert_same(ad.op_def("Wave")(X), np.cos(X))
    with pytest.raises(ad.OpDefinitionError):
        ad.trace(np.sin, X).register("Cos")


def test_as_an_op_it_has_every_derivative():
    op = ad.trace(sine_product, X, X).op
    for transform in ad.hessian, lambda f: ad.jacobian(f, mode="forward"):
        expected = transform(lambda x: sine_product(x, x))(X)
        assert_same(transform(lambda x: op(x, x))(X), expected)


def test_as_an_attribute_and_inside_another_trace():
    inner = ad.trace(sine_product, X, X)

    def f(x):
        call = ad.Operation("Call").set_attr_function("f", inner)
        assert call.attrs.get_function("f").name == "sine_product"
        return call.add_input_list([x, inner(x, x)]).execute()[0].sum()

    outer = ad.trace(ad.grad(f), X)
    assert "Call" not in outer.ops and "NotImplemented" not in outer.source
    assert_same(outer(2 * X), ad.grad(lambda x: (np.sin(x) ** 2 * x).sum())(2 * X))


def test_on_a_parallel_device():
    device = ad.ParallelDevice(2)
    result = ad.trace(sine_product, X, X)(device.pack([X, 2 * X]), X)
    assert_same(device.unpack(result), [np.sin(X) * X, np.sin(2 * X) * X])


def test_it_is_drawn_in_the_learners_names():
    loss, args = models.mlp(4, 3, 5, 2)
    fn = ad.trace(ad.value_and_grad(loss), *args)
    svg = ad.draw(fn).svg
    assert "dlogits" in svg and "W1" in svg
    assert "dlogits" in ad.view(fn).html
    assert_same(fn.tape.target, fn(*args))
    for step in fn.passes:
        assert "dlogits" in ad.draw(step.before).svg and "dlogits" in ad.draw(step.after).svg


@dataclass
class Layer:
    W: np.ndarray
    repeats: int = 2
    activation: object = np.tanh


def test_a_dataclass_goes_in_and_comes_out(tmp_path):
    def loss(layer, x):
        for _ in range(layer.repeats):
            x = layer.activation(layer.W @ x)
        return x.sum()

    x, layer = np.ones(2), Layer(np.eye(2) / 2)
    fn, expected = ad.trace(ad.grad(loss), Layer(np.eye(2)), x), ad.grad(loss)(layer, x)
    assert type(fn(layer, x)) is Layer
    assert_same(fn(layer, x), expected)
    assert_same(ad.grad(ad.trace(loss, layer, x))(layer, x), expected)
    with pytest.raises(ad.InputError, match=r"layer\.repeats was 2 when it was traced, but is 3"):
        fn(Layer(layer.W, repeats=3), x)

    fn.save(tmp_path / "f.safetensors")
    exec(fn.source, namespace := {})
    for as_dicts in ad.Function.load(tmp_path / "f.safetensors"), namespace["loss"]:
        assert_same(as_dicts({"W": layer.W}, x)["W"], expected.W)


def test_complex_numbers(tmp_path):
    def power(z, scale):
        return np.sum(np.abs(np.fft.fft(z * scale + 2j) * np.array([1j, 1j, 1j])) ** 2)

    z, gradient = np.array([1 + 2j, -1j, 0.5]), ad.value_and_grad(power, (0, 1))
    ad.trace(gradient, z, 1j).save(tmp_path / "f.safetensors")
    fn = ad.Function.load(tmp_path / "f.safetensors")
    exec(fn.source, namespace := {})
    for run in fn, namespace["power"]:
        for got, wanted in zip(
            leaves(run(2 * z, 1 - 1j)), leaves(gradient(2 * z, 1 - 1j)), strict=True
        ):
            np.testing.assert_allclose(got, wanted)
