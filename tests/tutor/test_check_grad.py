"""Finite differences pass what is right, fail what is wrong, and say which is which."""

import math

import numpy as np
import pytest

import autodiff as ad
from autodiff import nn
from tests.ops.programs import random_program

rng = np.random.default_rng(0)
X, W, B = rng.normal(size=(4, 3)), rng.normal(size=(3, 3)), rng.normal(size=3)


@pytest.mark.parametrize("seed", range(40))
def test_random_programs_pass_in_both_modes_and_at_second_order(seed):
    program = random_program(seed, kinks=seed % 2 == 0)
    report = ad.check_grad(program.function, *program.args, order=1 + seed % 2)
    assert report.ok, f"{program.source}\n{report}"
    assert len({comparison.mode for comparison in report.comparisons}) == 2 + seed % 2


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (np.log, 1e-9),
        (np.exp, 30.0),
        (lambda x: x**3, 1e8),
        (lambda x: x**3, 0.0),
        (lambda x: x * x, 2),
        (np.tanh, 15.0),
        (lambda x: np.sin(1000 * x), 0.3),
        (lambda x: 1e-12 * np.sin(x), 0.3),
        (lambda x: 1e6 + x * x, 0.3),
        (lambda x: nn.softmax(x).sum(), B),
        (nn.relu, np.array([1e-7, -1e-7, 3e-5])),
        (np.sin, B.astype(np.float32)),
        (lambda x: np.sin(x.astype(np.float32)), B),
        (lambda p: np.tanh(X @ p["W"] + p["b"]), {"W": W, "b": B}),
        (lambda x: {"a": x * x, "b": [x.sum()]}, B),
    ],
)
def test_awkward_but_correct(f, x):
    report = ad.check_grad(f, x)
    assert report.ok and report.cause is None, str(report)


@pytest.mark.parametrize("seed", range(40))
def test_it_finds_the_op_whose_rule_is_wrong(seed):
    program = random_program(seed, kinks=False)
    tape = ad.record(program.function, *program.args)
    ops = sorted({r.op.name for r in tape if r.op.family == "elementwise" and len(r.inputs) == 1})
    name = ops[seed % len(ops)]
    [rule] = ad.op_def(name).gradient
    registry = ad.GradientRegistry()
    registry.register(name, lambda g, y, x: 1.01 * rule(g, y, x))
    report = ad.check_grad(program.function, *program.args, registry=registry)
    sources = [ad.tensor(x) for x in program.args]
    with ad.Tape(registry=registry) as tape:
        loss = program.function(*sources)
    faulty = tape.gradient(loss, sources)
    right = ad.grad(program.function, range(len(faulty)))(*program.args)
    matters = not all(
        np.allclose(a.numpy(), b, 1e-9, 0) for a, b in zip(faulty, right, strict=True)
    )
    assert (report.ok, report.op) == ((False, name) if matters else (True, None)), program.source


def test_a_custom_gradient_is_blamed_by_name():
    @ad.custom_gradient
    def cube(x):
        return ad.tensor(x.numpy() ** 3), lambda g: g * x * x

    report = ad.check_grad(lambda x: np.sin(cube(np.tanh(x))), B)
    assert report.cause == "rule" and "rule of cube" in str(report) and "1/3 times" in str(report)


def test_a_fault_in_forward_mode_alone():
    twice = ad.define_op(
        "TutorTwice", lambda x: 2 * x, lambda g, y, x: 2 * g, tangent=lambda op, t, y, x: 3 * t[0]
    )
    report = ad.check_grad(lambda x: np.sin(twice(x)), B)
    assert report.op == "TutorTwice" and "forward-mode" in str(report)


def test_a_fault_at_second_order_alone():
    sine = ad.define_op("TutorSine", np.sin, lambda g, y, x: g * ad.stop_gradient(np.cos(x)))
    assert ad.check_grad(sine, B).ok
    report = ad.check_grad(sine, B, order=2)
    assert not report.ok and "second derivative" in str(report) and "np.cos(x)" in str(report)
    sine = ad.custom_gradient(lambda x: (np.sin(x), lambda g: g * np.cos(x.item())))
    report = ad.check_grad(sine, 1.0, order=2)
    assert (report.ok, report.cause) == (False, "rule") and ".item()" in str(report)


@pytest.mark.parametrize(
    ("ok", "cause", "f", "x"),
    [
        (True, "kink", abs, 0.0),
        (True, "kink", nn.relu, np.array([0.0, 1.0])),
        (True, "kink", lambda x: np.max(x) ** 2, np.array([3.0, 3.0, 1.0])),
        (True, "kink", lambda x: x - np.floor(x), 2.0),
        (False, "kink", lambda x: nn.relu(x) - nn.relu(-x), 0.0),
        (False, "stop_gradient", lambda x: x * ad.stop_gradient(x), 2.0),
        (False, "left_tape", lambda x: x * x.item(), 2.0),
        (False, "left_tape", lambda x: np.sin(x + ad.tensor(x.numpy() ** 2)), B),
        (False, "left_tape", lambda x: math.sin(x.item()), 2.0),
        (False, "not_finite", np.sqrt, 0.0),
        (False, "not_finite", lambda x: np.sqrt(x * x) ** 2, 0.0),
        (False, "random", lambda x: x * rng.random(), 2.0),
        (False, "unclear", lambda x: 1e15 + np.sin(x), 2.0),
    ],
)
def test_failures_that_are_no_bug_in_a_rule(ok, cause, f, x):
    report = ad.check_grad(f, x)
    assert (report.ok, report.cause) == (ok, cause), str(report)


def test_a_kink_does_not_excuse_a_bug():
    registry = ad.GradientRegistry()
    registry.register("Relu", lambda g, y, x: g / 2)
    report = ad.check_grad(nn.relu, 0.0, registry=registry)
    assert (report.ok, report.cause, report.op) == (False, "rule", "Relu")


def affine(x, w, b):
    return x @ w + b, (x, w)


@pytest.mark.parametrize(
    ("wrong", "slip", "backward"),
    [
        (None, None, lambda g, c: (g @ c[1].T, c[0].T @ g, g.sum(axis=0))),
        ("x", "transpose", lambda g, c: (g @ c[1], c[0].T @ g, g.sum(axis=0))),
        ("w", "transpose", lambda g, c: (g @ c[1].T, g.T @ c[0], g.sum(axis=0))),
        ("w", "sign", lambda g, c: (g @ c[1].T, -c[0].T @ g, g.sum(axis=0))),
        ("b", "factor", lambda g, c: (g @ c[1].T, c[0].T @ g, g.mean(axis=0))),
        ("b", "missing_sum", lambda g, c: (g @ c[1].T, c[0].T @ g, g)),
        ("b", "wrong_axis", lambda g, c: (g @ c[1].T, c[0].T @ g, g.sum(axis=1))),
        ("b", "missing_upstream", lambda g, c: (g @ c[1].T, c[0].T @ g, np.full(3, 4.0))),
    ],
)
def test_a_layer_in_plain_numpy(wrong, slip, backward):
    report = ad.check_grad(affine, X, W, B, backward=backward)
    assert (report.ok, report.first_wrong, report.slip) == (wrong is None, wrong, slip), str(report)


def test_a_layer_that_writes_to_its_arrays_and_takes_options():
    def forward(x, stride, options):
        x[x < 0] = 0
        return x[::stride]

    def backward(dout, x, stride, options):
        dx = np.zeros_like(x)
        dx[::stride] = dout
        dout[:] = 0
        return dx * (x > 0)

    x, options = X.copy(), {"mode": "train", "eps": 1e-5}
    report = ad.check_grad(forward, x, 2, options, backward=backward)
    assert report.ok and report.unchecked == ["stride", "options"] and np.array_equal(x, X)
    flipped = ad.check_grad(forward, x, 2, options, backward=lambda *args: -backward(*args))
    assert flipped.slip == "sign"


def test_one_wrong_element_among_many_is_found():
    def gradient(x):
        g = np.cos(x)
        g[71, 13] += 0.05
        return g

    x = rng.normal(size=(100, 100))
    assert ad.check_grad(lambda x: np.sin(x).sum(), x, gradient=np.cos).ok
    assert ad.check_grad(lambda x: np.sin(x).sum(), x, gradient=gradient).worst.element == (71, 13)


def test_a_gradient_by_calculus():
    def f(a, b, c):
        return -(a**3) + math.sin(3 * b) - 1 / c + b**2.5 - math.sqrt(a)

    def gradient(a, b, c):
        return [-3 * a * a - 0.5 / math.sqrt(a), 3 * math.cos(3 * b) + 2.5 * b**1.5, 1 / c**2]

    assert ad.check_grad(f, 2, 3, 4, gradient=gradient).ok
    assert ad.check_grad(f, 2, 3, 4, gradient=(-12.35355, 10.25699, 0.0625)).ok
    report = ad.check_grad(f, 2, 3, 4, gradient=(-12.35355, 10.25699, -0.0625))
    assert (report.first_wrong, report.slip) == ("c", "sign")
    assert ad.check_grad(lambda v: v[0] * v[1], [2.0, 3.0], gradient=np.array([3.0, 2.0])).ok
    assert ad.check_grad(lambda v: v[0] * v[1], np.array([2.0, 3.0]), gradient=[3, 2]).ok


def test_an_engine_of_ones_own():
    class Dual:
        def __init__(self, value, slope):
            self.value, self.slope = value, slope

        def __mul__(self, other):
            return Dual(
                self.value * other.value, self.slope * other.value + self.value * other.slope
            )

    def cube(x):
        return x * x * x

    assert ad.check_grad(cube, 2.0, gradient=lambda x: cube(Dual(x, 1)).slope).ok
    assert not ad.check_grad(cube, 2.0, gradient=lambda x: cube(Dual(x, 1)).value).ok


def test_blanks_are_not_answered_yet():
    for report in [
        ad.check_grad(np.sin, 1.0, gradient=None),
        ad.check_grad(np.sin, 1.0, backward=...),
        ad.check_grad(np.sin, 1.0, gradient=lambda x: None),
        ad.check_grad(lambda x: ..., 1.0),
        ad.check_grad(None, 1.0),
        ad.check_grad(affine, X, W, B, backward=lambda g, cache: (None, None, None)),
        ad.check_grad(lambda x: (None, None), X, backward=lambda g, cache: g),
    ]:
        assert (report.ok, report.cause) == (False, "unanswered")
        assert str(report).startswith("Not answered yet")


def test_bad_questions_get_clear_errors():
    with pytest.raises(ad.InputError, match="needs a float"):
        ad.check_grad(np.sum, np.arange(3))
    with pytest.raises(ad.InputError, match="each of x, w, b, but got 2"):
        ad.check_grad(affine, X, W, B, backward=lambda g, cache: (g, g))
    with pytest.raises(ad.InputError, match="order must be"):
        ad.check_grad(np.sin, 1.0, order=3)


def test_a_rule_that_ignores_its_upstream_gradient_fails_even_on_one_number():
    sine = ad.define_op("TutorDeaf", np.sin, lambda g, y, x: np.cos(x))
    assert ad.check_grad(sine, 1.0).slip == "missing_upstream"
    assert ad.check_grad(np.sin, 1.0, backward=lambda g, x: np.cos(x)).slip == "missing_upstream"


def test_a_rule_that_only_works_in_reverse_is_checked_in_reverse():
    @ad.custom_gradient
    def sine(x):
        return np.sin(x), lambda g: g.numpy() * np.cos(x.numpy())

    report = ad.check_grad(sine, B)
    assert report.ok and "Forward mode was not checked" in str(report)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: 0 * x if x == 0 else x,
        lambda x: x * 0 if x == 0 else x * 1,  # The same ops either way.
        lambda x: np.sin(x) if x else 0 * x,
        lambda x: np.where(x != 0, np.sin(x), 0.0),
    ],
)
def test_a_special_case_with_the_wrong_slope_is_blamed(f):
    report = ad.check_grad(f, 0.0)
    assert (report.ok, report.cause) == (False, "branch")
    assert ad.check_grad(f, 0.5).ok


def test_a_cache_is_not_taken_for_a_faulty_rule():
    def f(p):
        squares = {}
        return sum(squares.setdefault(float(ad.stop_gradient(x)), x**2) for x in p)

    report = ad.check_grad(f, np.full(2, 3.0))
    assert not report and report.cause == "branch"


def test_a_harmless_special_case_does_not_hide_a_faulty_rule():
    registry = ad.GradientRegistry()
    registry.register("Sin", lambda g, y, x: -g * np.cos(x))
    report = ad.check_grad(lambda x: np.sin(x) * (1 if x == 0 else 1.0), 0.0, registry=registry)
    assert (report.cause, report.op) == ("rule", "Sin")


def test_repeated_eigenvalues_are_a_kink():
    def smallest(A):
        return np.linalg.eigvalsh(A)[0]

    report = ad.check_grad(smallest, np.eye(2))
    assert (report.cause, report.op) == ("kink", "Eigh")
    assert "for repeated eigenvalues" in ad.view(ad.record(smallest, np.eye(2))).html
    assert "for repeated eigenvalues" not in ad.view(ad.record(smallest, np.diag([1.0, 2.0]))).html


def test_an_ops_input_goes_by_its_own_name():
    assert {c.name for c in ad.check_grad(ad.op_def("Mul"), 2.0, 3.0).comparisons} == {"a", "b"}


def test_a_nan_where_the_function_has_a_slope_is_a_failure_and_not_a_bad_point():
    assert "disagrees" in str(ad.check_grad(np.sin, 1.0, gradient=lambda x: np.nan))
    assert "cannot be checked" in str(ad.check_grad(np.sqrt, 0.0))


def test_the_mark_on_a_wrong_row_cannot_be_read_as_a_variable():
    text = str(ad.check_grad(lambda x: np.sum(x**2), np.ones(2), gradient=lambda x: x))
    assert "\n> x[0]" in text and "\n> differs" in text
