"""Gradients derived by hand: the right ones pass, and a wrong one is found and its slip named."""

from collections import Counter

import numpy as np
import pytest

import autodiff as ad
from tests.ops.programs import random_program
from tests.tutor.slips import KINDS, Learner, score


@pytest.mark.slow
def test_slips_at_random_places_in_random_programs():
    tally = sum((score(kind, 30) for kind in KINDS), Counter())
    assert tally["located"] == tally["trials"] == 30 * len(KINDS)
    # Where the answer is one number, an arbitrary factor is rightly left unnamed.
    assert tally["named"] >= 0.9 * tally["trials"] and tally["false"] == 0


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_correct_answers_are_never_flagged(dtype):
    for seed in range(80):
        program = random_program(seed)
        tape = ad.record(program.function, *[x.astype(dtype) for x in program.args])
        report = ad.check_backward(tape, Learner(program).derive())
        assert report.ok, f"{program.source}\n{report}"


def network(dtype=float):
    """A batch-normalised layer. The gradient of its bias is zero on paper, and noise in floats."""
    rng = np.random.default_rng(0)
    x, W, b = (rng.normal(size=shape).astype(dtype) for shape in [(8, 4), (4, 4), (4,)])
    labels = rng.integers(4, size=8)

    def forward(x, W, b):
        z = x @ W + b
        normal = (z - z.mean(axis=0)) / z.std(axis=0)
        logits = np.tanh(normal)
        return ad.nn.cross_entropy(logits, labels)

    z = x @ W + b
    normal = (z - z.mean(axis=0)) / z.std(axis=0)
    dlogits = (ad.nn.softmax(np.tanh(normal)) - np.eye(4, dtype=dtype)[labels]) / 8
    dnormal = dlogits / np.cosh(normal) ** 2
    dz = (dnormal - dnormal.mean(axis=0) - normal * (dnormal * normal).mean(axis=0)) / z.std(axis=0)
    answers = {"W": x.T @ dz, "b": dz.sum(axis=0), "x": dz @ W.T, "z": dz}
    return ad.record(forward, x, W, b), answers | {"normal": dnormal, "logits": dlogits}, W


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_fused_derivation_passes_although_it_rounds_differently(dtype):
    tape, answers, _ = network(dtype)
    assert ad.check_backward(tape, answers).ok
    assert ad.check_backward(tape, {"b": np.zeros(4)}).ok
    assert not ad.check_backward(tape, {"b": np.full(4, 1e-3)}).ok


def test_an_error_costs_once_and_a_second_one_is_found_behind_it():
    tape, answers, W = network()
    answers = {name: 8 * g for name, g in answers.items()}
    answers["x"] = answers["z"] @ W
    report = ad.check_backward(tape, answers)
    assert (report.first_wrong, report.slip) == ("logits", "factor")
    assert "8 times" in str(report)
    assert report.named("wrong") == ["logits", "x"] and report.verdicts["x"].slip == "transpose"
    assert report.named("inherited") == ["normal", "z", "W"]


def test_slips_at_tensors_that_have_no_name():
    x = np.array([[1.0, 2.0, 4.0], [0.5, -1.0, 3.0]])
    g = np.cos(x - x.mean(axis=1, keepdims=True))
    tape = ad.record(lambda x: np.sin(x - x.mean(axis=1, keepdims=True)).sum(), x)
    for slip, answer in [
        (None, g - g.mean(axis=1, keepdims=True)),
        ("sign", g + g.mean(axis=1, keepdims=True)),
        ("factor", g - g.sum(axis=1, keepdims=True)),
        ("missing_sum", g - g / 3),
        ("wrong_axis", g - g.sum(axis=0, keepdims=True) / 3),
        ("missing_inner", g),
    ]:
        report = ad.check_backward(tape, {"x": answer})
        assert (report.ok, report.slip) == (slip is None, slip)
    assert "overwrite" in [slip.kind for slip in report.verdicts["x"].slips]


def test_other_slips():
    table, rows, scale = np.ones((3, 2)), np.array([0, 2, 0]), np.arange(6.0).reshape(3, 2)
    written = np.zeros((3, 2))
    written[rows] += scale
    tape = ad.record(lambda table: (table[rows] * scale).sum(), table)
    assert "np.add.at" in str(ad.check_backward(tape, {"table": written}))

    a, b = np.array([2.0, -3.0]), np.array([5.0, 7.0])
    assert ad.check_backward(ad.record(lambda a, b: a * b, a, b), {"a": a}).slip == "wrong_operand"
    tape = ad.record(lambda a: ad.nn.relu(a) * b, a)
    assert ad.check_backward(tape, {"a": b}).slip == "missing_local"
    assert ad.check_backward(tape, {"a": [[5.0], [0.0]]}).slip == "shape"


def test_one_number_is_no_evidence_of_a_constant_factor():
    tape = ad.record(lambda a, b, c, f: (a * b + c) * f, 2.0, -3.0, 10.0, -2.0)
    assert ad.check_backward(tape, {"a": -3}).slip == "missing_upstream"
    assert ad.check_backward(tape, {"b": 6}).slip == "wrong_operand"
    assert ad.check_backward(tape, {"a": 12}).slip is None
    assert ad.check_backward(ad.record(lambda x: x**2, 5.0), {"x": 5}).slip == "factor"
    mean = ad.record(lambda x: np.mean(x * np.arange(7.0)), 5.0)
    assert "The 1/N of the mean" in str(ad.check_backward(mean, {"x": 21}))
    assert ad.check_backward(mean, {"x": 33}).slip is None


def test_a_lost_factor_is_not_taken_for_another_variables_gradient():
    def f(x):
        a = np.sin(x)
        b = 2 * a
        return np.exp(b)

    tape = ad.record(f, 0.3)
    half = ad.grad(f)(0.3) / 2
    report = ad.check_backward(tape, {"a": 2 * np.exp(2 * np.sin(0.3)), "x": half})
    assert report.named("wrong") == ["x"] and report.slip != "wrong_upstream"


def test_the_gradient_of_another_variable_is_named():
    def ratio(x, y):
        top = x + np.sin(y)
        bottom = np.exp(x) + y
        return top / bottom

    top, bottom = 0.7 + np.sin(0.4), np.exp(0.7) + 0.4
    bottom_bar = -top / bottom**2
    report = ad.check_backward(ad.record(ratio, 0.7, 0.4), {"y": bottom_bar * (np.cos(0.4) + 1)})
    assert report.slip == "wrong_upstream"
    assert "The gradient of `bottom` is used in place of" in report.verdicts["y"].message


@pytest.mark.parametrize(
    "n, message", [(1, "1/N of the mean"), (3, "is 5, and not 3."), (15, "is 5, and not 15.")]
)
def test_the_wrong_count_in_a_mean_is_named_once(n, message):
    x, labels = np.random.default_rng(0).normal(size=(5, 3)), np.array([0, 2, 1, 1, 0])
    for f, summed in [
        (lambda x: ad.nn.cross_entropy(x, labels), ad.nn.softmax(x) - np.eye(3)[labels]),
        (lambda x: np.mean(x**2, axis=0) @ np.arange(1.0, 4), 2 * x * np.arange(1.0, 4)),
    ]:
        slips = ad.check_backward(ad.record(f, x), {"x": summed / n}).verdicts["x"].slips
        assert len(slips) == 1 and message in slips[0].message


def test_it_does_not_guess():
    tape = ad.record(lambda x: np.sin(x), 1.0)
    report = ad.check_backward(tape, {"x": 0.123456})
    assert (report.first_wrong, report.slip) == ("x", None)
    assert "None of the usual slips" in str(report) and "0.5403" in str(report)
    assert "0.5403" not in ad.check_backward(tape, {"x": 0.123456}, reveal=False).html
    assert "cannot tell" in str(ad.check_backward(ad.record(lambda a: a + a, 3.0), {"a": 1}))


def test_numbers_from_paper_may_be_rounded():
    tape = ad.record(lambda x1, x2: np.log(x1) + x1 * x2 - np.sin(x2), 2.0, 5.0)
    assert ad.check_backward(tape, {"dx1": 5.5, "x2": 1.716, "v1": 1}).ok
    assert not ad.check_backward(tape, {"x2": 1.72001}).ok
    assert not ad.check_backward(tape, {"x2": 1.71}).ok
    assert not ad.check_backward(ad.record(lambda x: x * 1e-9, 1.0), {"x": 0}).ok


def test_an_exact_zero_may_come_out_as_a_crumb():
    tape = ad.record(lambda x: x * x, 0.0)
    assert ad.check_backward(tape, {"x": 1e-16}).ok and not ad.check_backward(tape, {"x": 1e-9}).ok


def test_either_side_of_a_kink_is_right():
    x = np.array([0.0, 2.0, 2.0])
    tape = ad.record(lambda x: np.maximum(x, 0).sum() + x.max(), x)
    for answer in [0.5, 1.5, 1.5], [0, 2, 1], [1, 1, 2]:
        assert ad.check_backward(tape, {"x": answer}).ok
    assert not ad.check_backward(tape, {"x": [2, 2, 1]}).ok


def test_blanks_are_not_answered_yet():
    tape = ad.record(lambda a, b: a * b, 2.0, np.array([3.0, 4.0]))
    for answers in (
        None,
        ...,
        {},
        {"a": None, "b": ...},
        {"b": [2, ...]},
        {"b": np.array([2, None])},
    ):
        report = ad.check_backward(tape, answers)
        assert not report.ok and report.first_wrong is None
        assert "Not answered yet" in str(report)
    report = ad.check_backward(tape, {"a": 7, "b": ...})
    assert not report.ok and "1 of 2 correct so far" in str(report)


def test_a_name_that_a_loop_reuses():
    h = ad.tensor(1.0)
    with ad.Tape() as tape:
        for _ in range(2):
            h = 3 * h
    assert ad.check_backward(tape, {"h#0": 9, "h⁽¹⁾": 3, h: 1}).ok
    with pytest.raises(ad.InputError, match='"h#0" to "h#2"'):
        ad.check_backward(tape, {"h": 1})


def test_bad_answers_get_clear_errors():
    data = np.ones(2)
    tape = ad.record(lambda logits: logits * data, np.ones(2))
    for answers, message in [
        ({"logit": 1}, "Did you mean 'logits'"),
        ({"logits": "one"}, "must be a number"),
        ({"data": 1}, "plain array"),
        ([1, 1], "in a dict"),
        ({"logits": 1, "dlogits": 1}, "same tensor"),
    ]:
        with pytest.raises(ad.InputError, match=message):
            ad.check_backward(tape, answers)


def test_tensors_that_one_expression_made_are_told_apart():
    states = [ad.tensor(1.0)]
    with ad.Tape() as tape:
        for _ in range(3):
            states.append(3 * states[-1])
    report = ad.check_backward(tape, {states[1]: 10, states[2]: 3})
    assert [verdict.status for verdict in report.verdicts.values()] == ["correct", "wrong"]


def test_a_use_is_named_by_its_line_and_not_by_a_version_number():
    def write(u, v):
        new = u.copy()
        new[1:] = v
        return np.sum(new**2)

    report = ad.check_backward(ad.record(write, np.ones(3), np.ones(2)), {"v": [0.123, 7.7]})
    assert "Derive it again from the write to `new` at line" in report.verdicts["v"].message
