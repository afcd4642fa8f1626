"""The source reads like a student's, stands alone, and keeps the user's text as text."""

import ast

import numpy as np
import pytest

import autodiff as ad
from tests.tracing import models
from tests.tracing.agreement import assert_same, run_in_fresh_interpreter

X = np.array([0.5, -1.0, 2.0])


def run_source(fn, *args):
    exec(fn.source, namespace := {})
    return namespace[fn.name](*args)


def two_layers(W1, W2, X):
    h = np.tanh(X @ W1)
    logits = h @ W2
    loss = np.sum(logits**2)
    return loss


def test_a_backward_pass_in_full():
    examples = np.ones((3, 4)), np.ones((4, 2)), np.ones((5, 3))
    assert (
        ad.trace(ad.value_and_grad(two_layers, (0, 1)), *examples).source
        == """\
import numpy as np


def two_layers(W1, W2, X):
    # W1: float64 (3, 4)
    # W2: float64 (4, 2)
    # X: float64 (5, 3)

    # Forward pass
    h = np.tanh(X.dot(W1))  # (5, 4)
    logits = h.dot(W2)  # (5, 2)
    loss = (logits ** 2).sum()

    # Backward pass
    # loss = np.sum(logits**2)
    dlogits = 2 * logits  # (5, 2)
    # logits = h @ W2
    dh = dlogits.dot(W2.T)  # (5, 4)
    dW2 = h.T.dot(dlogits)  # (4, 2)
    # h = np.tanh(X @ W1)
    dW1 = X.T.dot(dh * (1 - h * h))  # (3, 4)
    return np.array(loss), (dW1, dW2)
"""
    )


def test_a_loop_numbers_its_values_and_adds_up_in_place():
    loss, args = models.rnn(steps=3)
    source = ad.trace(ad.grad(loss), *args).source
    for line in "h_1 = np.tanh(z_0)", "dh_1 = dz_1.dot(Wh.T)", "dWh += h_1.T.dot(dz_1)":
        assert line in source


def test_indexing_goes_back_as_an_update():
    source = ad.trace(
        ad.grad(lambda p, y: p[np.arange(2), y].mean()), np.eye(2), np.arange(2)
    ).source
    assert "indices = np.arange(2)" in source and "np.add.at(dp, (indices, y), 0.5)" in source


def test_a_tape_inside_and_unpacked_parameters_get_names():
    def f(params, x):
        w, b = params
        with ad.Tape() as tape:
            y = np.sin(w * x + b).sum()
        return tape.gradient(y, [w, b])

    source = ad.trace(f, (X, 1.0), X).source
    assert "w = params[0]" in source and "dw = " in source and "db = " in source


def test_models_and_constants_stand_alone():
    rng = np.random.default_rng(0)
    large = rng.normal(size=(40, 30)).T
    constants = [large, large > 0, np.array([np.nan, -np.inf, -0.0], "f4"), np.full(500, 7, "u1")]
    constants += [np.zeros((0, 2)), np.float16(0.1), np.longdouble(1) / 3]
    calls = [(lambda x: [x, *constants], (X,))]
    calls += [(ad.grad(lambda table, ids: np.sin(table[ids]).sum()), (large, np.arange(900) % 7))]
    for make in models.logistic, models.mlp, models.rnn, models.attention:
        loss, args = make()
        calls.append((ad.value_and_grad(loss), args))
    outcomes = run_in_fresh_interpreter([(ad.trace(f, *args), args) for f, args in calls])
    for (f, args), outcome in zip(calls, outcomes, strict=True):
        assert_same(outcome, f(*args))


def test_printing_leaves_out_bulky_constants():
    data = np.arange(10_000.0)
    fn = ad.trace(lambda x: x * data, 1.0)
    assert "data = ...  # float64 (10000,)" in str(fn) and len(str(fn)) < 300 < len(fn.source)
    assert str(fn) in fn._repr_markdown_()


@pytest.mark.parametrize(
    "f",
    [
        lambda a, b: (-2) ** np.floor(a) - (-a) ** 2 + -(b**2),
        lambda a, b: a - (b - a) / (a / b) * (a * b),
        lambda a, b: (2.0**a) ** b + 2.0 ** (-(a**2)),
        lambda a, b: ((a < b) == (b > 0)) & ~((a > 0) | (b > 1)),
        lambda a, b: (a + b)[::-1][None, ...].T + np.inf,
    ],
)
def test_brackets(f):
    assert_same(run_source(ad.trace(f, X, X), X, X + 2), f(X, X + 2))


NAMES = ["np", "slice", "_softmax", "as_floats", "for", "1", "", "ﬁ", "fi", "x²", "t", "traced"]
NAMES += [
    "x = marker()",
    "x\nmarker()",
    "x\rmarker()",
    "'); marker(); ('",
    '"""',
    "\\",
    "\0",
    "```",
]


@pytest.mark.parametrize("text", NAMES)
def test_any_text_stays_text(text):
    constant = ad.tensor(X, name=text)

    def f(params):
        y = ad.tensor(ad.nn.softmax(params[text] * constant), name=text)
        return {text: ad.check_numerics(y, text) * y * params["fi"]}

    args = {text: X, "fi": 2 * X}
    fn = ad.trace(f, args, name=text)
    called = [node.func for node in ast.walk(ast.parse(fn.source)) if isinstance(node, ast.Call)]
    assert "marker" not in map(ast.unparse, called)
    assert_same(run_source(fn, args), f(args))
    assert list(fn(args)) == [text]


def test_a_function_without_source_lines():
    fn = ad.trace(ad.grad(eval("lambda x: (x * x).sum()")), X)
    assert_same(run_source(fn, X), 2 * X)


def test_a_users_op_is_left_to_fill_in():
    cube = ad.define_op("Cube", lambda x: x**3, lambda g, y, x: 3 * g * x * x)
    fn = ad.trace(ad.value_and_grad(lambda x: cube(cube(x)).sum()), X)
    assert_same(fn(X), ((X**9).sum(), 9 * X**8))
    assert fn.source.count("def Cube") == 1
    with pytest.raises(NotImplementedError, match="kernel of your op Cube"):
        run_source(fn, X)


def test_python_numbers_keep_their_arithmetic():
    def f(x, n, flag):
        return x / 10**n, x * 2**-n, x * n**-1, x * (flag + flag)

    fn = ad.trace(f, X, 3, False)
    for got, wanted in zip(fn(X, 20, True), f(X, 20, True), strict=True):
        np.testing.assert_allclose(got, wanted)


def test_the_source_takes_python_numbers():
    def step(x, rate):
        return x - rate / 2 * x

    x = X.astype(np.float32)
    assert_same(run_source(ad.trace(step, x, 0.5), x, 0.25), step(x, 0.25))


@pytest.mark.parametrize(
    "shapes", [((1, 1), (1, 3)), ((3, 1), (1,)), ((3, 1), (1, 3)), ((2,), (2, 2)), ((2, 2), (2, 2))]
)
def test_a_product_of_zero_and_nan_stays_nan(shapes):
    for fills in (0.0, np.nan), (np.nan, 0.0):
        a, b = map(np.full, shapes, fills)
        assert np.isnan(ad.trace(np.matmul, a, b)(a, b)).all()
