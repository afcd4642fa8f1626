import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autodiff as ad
from autodiff import nn
from autodiff.core.tree import leaves
from autodiff.optim import SGD, Adam, AdamW, clip_by_norm

pytestmark = pytest.mark.filterwarnings("error")

each_optimizer = pytest.mark.parametrize(
    "optimizer",
    [SGD(0.5), SGD(0.1, 0.9), SGD(0.1, 0.9, True, 1e-4), Adam(0.05), AdamW(0.05)],
    ids=repr,
)

POINTS = np.float32([[0, 0], [0, 1], [1, 0], [1, 1]])
XOR = np.array([0, 1, 1, 0])


def initial():
    rng = np.random.default_rng(0)
    weights = [rng.standard_normal(shape, np.float32) for shape in [(2, 8), (8, 2)]]
    return {"layers": [{"W": W, "b": 0 * W[0]} for W in weights], "gain": np.float32(1)}


def loss(params):
    first, second = params["layers"]
    hidden = np.tanh(POINTS @ first["W"] + first["b"])
    return nn.cross_entropy(params["gain"] * (hidden @ second["W"] + second["b"]), XOR)


def train(optimizer, params, state, steps):
    for _ in range(steps):
        params, state = optimizer.step(params, ad.grad(loss)(params), state)
    return params, state


def assert_identical(actual, expected):
    for got, wanted in zip(leaves(actual), leaves(expected), strict=True):
        assert_array_equal(np.asarray(got), wanted, strict=True)


@pytest.mark.parametrize(
    ("optimizer", "expected"),
    [
        (SGD(0.1), [0.8, 0.9]),
        (SGD(0.1, momentum=0.5), [0.8, 0.8]),
        (SGD(0.1, momentum=0.5, nesterov=True), [0.7, 0.8]),
        (SGD(0.1, weight_decay=1), [0.7, 0.73]),
        # After two steps the corrected mean is 0 and, with beta2 = 0, the root mean square is 1.
        (Adam(0.1, beta1=0.5, beta2=0), [0.9, 0.9]),
        (Adam(0.1, beta1=0, beta2=0.5), [0.9, 0.9 + 0.1 / np.sqrt(2)]),
        (Adam(0.1, beta1=0, beta2=0, weight_decay=2), [0.9, 0.8]),
        (AdamW(0.1, beta1=0, beta2=0, weight_decay=2), [0.7, 0.66]),
    ],
    ids=repr,
)
def test_two_steps_worked_out_on_paper(optimizer, expected):
    p, state = 1.0, optimizer.init(1.0)
    for gradient, value in zip([2.0, -1.0], expected, strict=True):
        p, state = optimizer.step(p, gradient, state)
        assert_allclose(p, value, rtol=1e-7)


@each_optimizer
def test_it_learns_xor_in_float32_and_changes_nothing_in_place(optimizer):
    start = initial()
    first_state = optimizer.init(start)
    params, state = train(optimizer, start, first_state, 150)
    assert loss(params) < 0.02
    assert state.pop("step") == 150
    assert {x.dtype for x in leaves([params, state])} == {np.dtype(np.float32)}
    assert_identical([start, first_state], [initial(), optimizer.init(start)])


@each_optimizer
@pytest.mark.parametrize("wrap", [np.array, ad.tensor])
def test_a_run_resumes_exactly_from_a_checkpoint(optimizer, wrap, tmp_path):
    start = ad.tree_map(wrap, initial())
    params, state = train(optimizer, start, optimizer.init(start), 3)
    ad.checkpoint.save(tmp_path / "run.safetensors", {"params": params, "state": state})
    saved = ad.checkpoint.load(tmp_path / "run.safetensors")
    resumed = train(optimizer, saved["params"], saved["state"], 3)
    assert_identical(resumed, train(optimizer, initial(), optimizer.init(start), 6))


@each_optimizer
def test_a_traced_step_keeps_counting(optimizer):
    def step(params, state):
        return train(optimizer, params, state, 1)

    run = initial(), optimizer.init(initial())
    expected = train(optimizer, *run, 4)
    traced = ad.trace(step, *run)
    for _ in range(4):
        run = traced(*run)
    for got, wanted in zip(leaves(run), leaves(expected), strict=True):
        assert_allclose(got, wanted, atol=1e-5)


def test_tensors_stay_tensors_and_keep_their_names():
    w, optimizer = ad.tensor([1.0, 2.0], name="weights"), SGD(0.25)
    with ad.Tape() as tape:
        y = w @ w
    w, _ = optimizer.step(w, tape.gradient(y, w), optimizer.init(w))
    assert (w.name, w.tolist()) == ("weights", [0.5, 1.0])


def test_the_gradient_by_the_learning_rate():
    def after_a_step(lr):
        optimizer = SGD(lr)
        return optimizer.step(3.0, 6.0, optimizer.init(3.0))[0] ** 2

    assert_allclose(ad.grad(after_a_step)(0.1), 2 * (3 - 0.6) * -6)


def test_a_schedule_keeps_float32():
    p, optimizer = np.ones(2, np.float32), SGD(1.0)
    optimizer.lr = np.cos(0.0) / 2
    assert_identical(optimizer.step(p, p, optimizer.init(p))[0], p / 2)


def test_adam_in_float16_and_on_integers():
    params, optimizer = [np.ones(2, np.float16), np.ones(2, int)], Adam(0.5)
    gradients = [np.float16([0, 1e-4]), np.ones(2)]
    (halves, integers), _ = optimizer.step(params, gradients, optimizer.init(params))
    assert_identical(halves, np.float16([1, 0.5]))
    assert_allclose(integers, 0.5)


def test_gradients_are_matched_by_key():
    params, optimizer = {"a": 0.0, "b": 0.0}, SGD(1.0)
    moved, _ = optimizer.step(params, {"b": 2.0, "a": 1.0}, optimizer.init(params))
    assert moved == {"a": -1, "b": -2}


def test_mismatches_are_explained():
    params, optimizer = {"W": np.ones((2, 1))}, Adam()
    state = optimizer.init(params)
    with pytest.raises(ad.ShapeError, match=r"gradient for params.W has shape \(2,\)"):
        optimizer.step(params, {"W": np.ones(2)}, state)
    with pytest.raises(ad.ShapeError, match=r"keys \['W'\]"):
        optimizer.step(params, {"w": params["W"]}, state)
    with pytest.raises(ad.ShapeError, match=r"state's mean for params\.W"):
        optimizer.step(params, params, optimizer.init({"W": np.ones(1)}))
    with pytest.raises(ad.InputError, match="same kind of optimiser"):
        optimizer.step(params, params, SGD(0.1).init(params))


@pytest.mark.parametrize(
    "make", [lambda: SGD(-1), lambda: SGD(0.1, 1), lambda: Adam(beta2=1), lambda: Adam(np.nan)]
)
def test_bad_settings_are_refused(make):
    with pytest.raises(ad.AttrValueError, match="0 or more"):
        make()


def test_parameters_in_place_of_the_learning_rate_are_explained():
    with pytest.raises(ad.AttrValueError, match=r"optimizer\.init\(params\)"):
        Adam(initial())


def test_clipping_scales_all_gradients_together():
    gradients = {"a": np.float32([3e30]), "b": np.float32([0, 4e30])}
    clipped = clip_by_norm(gradients, 1)
    assert clipped["a"].dtype == np.float32
    assert_allclose(np.concatenate(leaves(clipped)), [0.6, 0, 0.8], rtol=1e-6)
    assert_identical(clip_by_norm(gradients, 1e31), gradients)
    assert_identical(clip_by_norm([np.zeros(2)], 1), [np.zeros(2)])


def test_adam_is_differentiable_through_a_weight_whose_gradient_is_zero():
    def loss(p):
        return p[0] ** 2 + p[0] * nn.relu(p[1] - 5) ** 2

    def after_training(lr):
        optimizer, p = Adam(lr), np.array([1.0, 2.0])
        state = optimizer.init(p)
        for _ in range(3):
            p, state = optimizer.step(p, ad.grad(loss)(p), state)
        return np.sum(p**2)

    slope = (after_training(0.1 + 1e-6) - after_training(0.1 - 1e-6)) / 2e-6
    assert_allclose(ad.grad(after_training)(0.1), slope, rtol=1e-6)


def test_complex_parameters_descend_and_are_clipped_by_their_magnitude():
    z, optimizer = np.array([3 + 4j]), ad.optim.Adam(lr=0.5)
    moved, _ = optimizer.step(z, ad.grad(lambda z: np.sum(abs(z) ** 2))(z), optimizer.init(z))
    np.testing.assert_allclose(moved, 0.9 * z)
    np.testing.assert_allclose(ad.optim.clip_by_norm(np.array([3j, 4]), 1), [0.6j, 0.8])


def test_update_drives_a_model_that_holds_its_own_tensors():
    class Model:
        def __init__(self):
            self.w, self.b = ad.tensor([0.0, 0.0]), ad.tensor(0.0)

        def parameters(self):
            yield from (self.w, self.b)

    model, optimizer = Model(), ad.optim.Adam(0.1)
    state = optimizer.init(model.parameters())
    for _ in range(200):
        with ad.Tape() as tape:
            loss = np.sum((model.w - [1, 2]) ** 2) + (model.b - model.w[0]) ** 2
        gradients = tape.gradient(loss, model.parameters())
        state = optimizer.update(model.parameters(), gradients, state)
    np.testing.assert_allclose([*model.w, model.b], [1, 2, 1], atol=1e-2)
    with pytest.raises(ad.InputError, match=r"params\[0\] is not a float array"):
        optimizer.update([1.0], [1.0], optimizer.init([1.0]))
