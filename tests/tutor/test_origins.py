"""A cause is followed back to its origin, and a repair is offered only if it works."""

import subprocess
import sys

import numpy as np
import pytest

import autodiff as ad
from autodiff import nn
from tests.tutor import gpt

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
V = np.array
rng = np.random.default_rng(0)
X, Y, W1, W2 = (rng.normal(size=shape) for shape in [(8, 3), (8, 2), (3, 4), (4, 2)])


def explained(f, *args, **options):
    """The one finding, and the expression that it points at."""
    [finding] = ad.explain(ad.record(f, *args), **options).findings
    return finding, finding.quote.text[finding.quote.start : finding.quote.end]


def words(report):
    return " ".join(str(report).split())


def test_log_of_zero_goes_back_to_the_exp_that_overflowed():
    def loss(z):
        e = np.exp(z)
        p = e / e.sum()
        return -np.log(p[0])

    finding, place = explained(loss, V([705.0, 712.0]))
    assert (finding.cause, place) == ("overflow", "np.exp(z)")
    assert finding.repair.startswith("Subtract the maximum")
    assert finding.evidence == "With this change the gradient is [-0.9991, 0.9991]."


def cross_entropy_of_sigmoid(z):
    p = 1 / (1 + np.exp(-z))
    return -np.sum(V([1, 0]) * np.log(p) + V([0, 1]) * np.log(1 - p))


@pytest.mark.parametrize(
    ("cause", "repair", "gradient", "f", "x"),
    [
        ("overflow", "ad.nn.logsumexp(z", "[1, 0]", lambda z: np.log(np.exp(z).sum()), [1e3, 1]),
        ("overflow", "ad.nn.softplus(z)", "1", lambda z: np.log(1 + np.exp(z)), 800),
        ("overflow", "ad.nn.sigmoid(z)", "0", lambda z: 1 / (1 + np.exp(-z)), -800),
        ("underflow", "log_softmax", "[-1, 1]", lambda z: -np.log(nn.softmax(z)[0]), [0, 900]),
        ("underflow", "-ad.nn.softplus(z)", "[-0.5, 1]", cross_entropy_of_sigmoid, [0, 50]),
        ("singular", "`z + 1e-12`", "5e5", lambda z: np.sqrt(z), 0),
        ("bad_input", "nan_to_num", "3", lambda z: np.sum(V([1, 2, np.nan]) * z), 1),
        ("stop_gradient", "remove it", "6", lambda z: ad.stop_gradient(z) ** 2, 3),
        ("flat", "straight through", "4", lambda z: np.round(z) ** 2, 2.2),
    ],
)
def test_a_repair_comes_with_the_gradient_that_it_gives(cause, repair, gradient, f, x):
    finding, _ = explained(f, V(x, float))
    assert finding.cause == cause and repair in finding.repair
    assert finding.evidence == f"With this change the gradient is {gradient}."


def test_a_repair_that_does_not_remove_the_symptom_is_not_offered():
    finding, _ = explained(lambda x: np.sqrt(x) + np.log(x - 1), 0.0)
    assert not finding.evidence and "1e-12" not in finding.repair
    finding, _ = explained(lambda x: np.floor(nn.relu(x) - 1), -1.0)
    assert not finding.evidence and "straight through" not in finding.repair


def test_subtracting_the_maximum_is_not_offered_where_it_changes_the_value():
    finding, _ = explained(lambda z: np.exp(z).sum(), V([1000.0, 1.0]))
    assert finding.cause == "overflow" and "maximum" not in finding.repair


def test_a_repair_is_not_replayed_through_a_custom_gradient_that_remembers_old_values():
    @ad.custom_gradient
    def square(x):
        return x * x, lambda g: g * (2 * x + 1)

    assert not explained(lambda x: square(nn.relu(x)), -1.0)[0].evidence


def test_clipping_is_offered_only_for_rounding():
    def spread(x):
        return np.sqrt(np.mean(x * x) - np.mean(x) ** 2)

    assert "np.maximum" in explained(spread, np.full(3, 0.1))[0].repair
    assert not explained(lambda x: np.sqrt(x - 3), 1.0)[0].evidence


def test_a_narrow_dtype():
    finding, _ = explained(lambda x: np.mean((x * 300) ** 2), np.float16([1, 2]))
    assert (finding.cause, finding.repair) == ("overflow", "Compute in float32.")


def test_the_first_input_of_a_long_sequence_decays():
    def rnn(xs):
        h = 0.0
        for x in xs:
            h = np.tanh(0.5 * h + x)
        return h

    finding, place = explained(rnn, 0.2 * np.sin(np.arange(60)), index=0)
    assert (finding.cause, place) == ("decay", "0.5 * h") and finding.evidence


def softmax_written_out(z, axis):
    e = np.exp(z - z.max(axis=axis, keepdims=True))
    return e / e.sum(axis=axis, keepdims=True)


@pytest.mark.parametrize("softmax", [nn.softmax, nn.log_softmax, softmax_written_out])
def test_a_softmax_along_an_axis_of_one_element(softmax):
    finding, _ = explained(lambda z: (softmax(z, axis=1) * Y[:, :1]).sum(), X[:, :1])
    assert finding.cause == "one_element_axis" and "axis=0" in finding.repair


@pytest.mark.parametrize("activation", [np.tanh, nn.relu, lambda z: z])
@pytest.mark.parametrize("goal", [Y, 0])
@pytest.mark.parametrize("source", ["A", "B"])
def test_weights_that_are_all_zero(activation, goal, source):
    def loss(A, B):
        return np.mean((activation(X @ A) @ B - goal) ** 2)

    finding, _ = explained(loss, 0 * W1, 0 * W2, source=source)
    assert finding.cause == "zero_weights" and "`A`, `B`" in finding.repair and finding.evidence


RELUS = [
    lambda z: nn.relu(z),
    lambda z: np.maximum(0, z),
    lambda z: np.where(z > 0, z, 0),
    lambda z: z * (z > 0),
    lambda z: np.clip(z, 0, None),
    lambda z: (z + abs(z)) / 2,
]


@pytest.mark.parametrize("relu", RELUS)
@pytest.mark.parametrize("source", ["A", "B"])
def test_a_dead_relu_is_found_from_either_side_however_it_is_written(relu, source):
    def loss(A, B):
        return np.mean((relu(X @ A - 50) @ B - Y) ** 2)

    finding, _ = explained(loss, W1, W2, source=source)
    assert (finding.cause, finding.quote.line) == ("dead_relu", relu.__code__.co_firstlineno)
    assert "leaky_relu" in finding.repair and finding.evidence


MASK = np.tri(3, k=-1, dtype=bool)


@pytest.mark.parametrize(
    "weights",
    [
        lambda s: nn.softmax(np.where(MASK, s, -np.inf)),
        lambda s: softmax_written_out(s + np.where(MASK, 0, -np.inf), 1),
        lambda s: np.exp(s) * MASK / (np.exp(s) * MASK).sum(axis=1, keepdims=True),
    ],
)
def test_a_fully_masked_attention_row(weights):
    finding, _ = explained(lambda q: (weights(q @ q.T) @ q).sum(), W1)
    assert finding.cause == "masked_row" and finding.evidence


def test_a_parameter_that_has_diverged():
    w = ad.tensor(W1)
    for _ in range(400):
        with ad.Tape() as tape:
            loss = np.sum((X @ w) ** 2)
        w = w - 10 * tape.gradient(loss, w)
    new, old = ad.explain(tape, loss, w), ad.explain(tape)
    assert (new.cause, old.cause) == ("rebound", "diverged")
    for report in new, old:
        assert "is NaN" in words(report) and "suspect the step size" in words(report)


def test_an_op_inside_a_function_of_ours_is_reported_as_that_function():
    text = words(ad.explain(ad.record(lambda b: np.nanmean(V([np.nan]) + b) * b, 1.0)))
    assert "inside nanmean" in text and "where" not in text
    text = words(ad.explain(ad.record(lambda b: np.nansum(V([1, 2, np.nan]) * b), 1.0)))
    assert "where" not in text and "`x`" not in text


def test_saturation_goes_back_to_the_large_input():
    pixels = 255 * abs(X)

    def loss(w):
        return np.sum(1 / (1 + np.exp(-pixels @ w)))

    finding, _ = explained(loss, -abs(W1) / 2)
    assert finding.cause == "saturated" and "sigmoid" in finding.message and finding.evidence


def test_a_value_that_is_compared_with_itself():
    def loss(w):
        h = np.tanh(X @ w)
        return np.mean((h - h) ** 2)

    assert "`h` is subtracted from itself" in explained(loss, W1)[0].message


def test_no_repair_is_offered_inside_a_function_of_ours():
    finding, _ = explained(lambda x: x.var(ddof=1), V([1.0]))
    assert finding.message.endswith("(inside var).") and not finding.repair


def test_a_mask_that_was_multiplied_by_minus_infinity_keeps_its_infinities():
    def loss(s):
        return nn.softmax(s + (1 - np.tri(2)) * -np.inf)[0, 0]

    finding, _ = explained(loss, np.ones((2, 2)))
    assert "np.where" in finding.repair and "[0, 0, 0, 0]" in finding.evidence


def test_terms_that_cancel_at_one_point_are_a_stationary_point():
    assert explained(lambda x: x * x - 2 * x, 1.0)[0].cause == "stationary"


def test_the_overview_lists_every_parameter_in_order_of_depth():
    params = gpt.parameters()
    tape = ad.record(gpt.loss, dict(reversed(params.items())))
    report = ad.explain(tape)
    rows = {row.name: row for row in report.parameters}
    assert len(rows) == 37 and [*rows][:2] + [*rows][-1:] == ["tokens", "places", "head"]
    size = np.linalg.norm(ad.grad(gpt.loss)(params)["head"])
    assert rows["head"].norm == pytest.approx(size)
    assert rows["head"].ratio == pytest.approx(size / np.linalg.norm(params["head"]))
    assert rows["tokens"].zeros == gpt.WIDTH * (50 - len(np.unique(gpt.TOKENS[:, :-1])))
    # A softmax does not change when a key's bias adds the same to every score of a row.
    assert (report.source, report.cause) == ("blocks[0].k.b", "cancellation")
    assert rows["blocks[1].k.b"].symptom == "zero"
    assert report.alike == ["blocks[1].k.b"] and "paths" not in str(report)


def test_troubled_parameters_with_different_causes_are_all_explained():
    def loss(a, b, c, unused):
        return a + np.sqrt(b) + np.floor(c)

    report = ad.explain(ad.record(loss, 1.0, 0.0, 0.5, 1.0))
    assert [r.cause for r in (report, *report.others)] == ["singular", "unused", "flat"]
    assert [row.non_finite for row in report.parameters if row.name == "b"] == [1]


def test_units_that_start_alike_get_a_note():
    tape = ad.record(lambda A: np.sum(np.tanh(X @ A) @ np.ones((4, 2))), np.full((3, 4), 0.1))
    assert [note.cause for note in ad.explain(tape).notes] == ["symmetry"]


def test_text_is_ascii():
    def f(θ):
        for _ in range(2):
            θ = np.arctan2(0 * θ, -θ)
        return np.sqrt(θ - θ)

    tape = ad.record(f, 1.0)
    for report in (
        ad.explain(tape),
        ad.explain(ad.record(lambda θ: θ * θ, 2.0)),
        ad.check_grad(lambda θ: np.arctan2(θ, -1), 0.0),
        ad.check_backward(tape, {"θ#0": 1}),
        ad.wrong_sweep(tape, "overwrite"),
        ad.memory_plot(f, 1.0),
    ):
        assert str(report).isascii()
    assert "theta" in str(ad.explain(tape))


@pytest.mark.slow
def test_a_report_as_text_loads_no_drawing_code():
    code = (
        "import sys, autodiff as ad; str(ad.explain(ad.record(abs, 0.0)));"
        "assert not {'graphviz', 'anywidget', 'autodiff.tracing'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
