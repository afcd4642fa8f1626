"""A slip is named only if it gives every element of the answer, at every point that is tried."""

import math

import numpy as np
import pytest

import autodiff as ad
from autodiff import nn
from tests.tutor import gpt

POINT = np.array([1.0, 2.0, 4.0])


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


RULES = [
    ("power", lambda x: x**3, lambda g, y, x: g * 3 * x),
    ("power", lambda x: x**3, lambda g, y, x: g * 3 * x**3),
    ("power", lambda x: x * x * x, lambda g, y, x: g * 3 * x),
    ("power", lambda x: 1 / x, lambda g, y, x: -g / x),
    ("power", np.tanh, lambda g, y, x: g * (1 - y)),
    ("factor", lambda x: x**3, lambda g, y, x: g * x**2),
    ("factor", np.sqrt, lambda g, y, x: g / y),
    ("sign", np.cos, lambda g, y, x: g * np.sin(x)),
    ("sign", np.tanh, lambda g, y, x: g * (1 + y**2)),
    ("missing_inner", lambda x: np.sin(3 * x), lambda g, y, x: g * np.cos(3 * x)),
    ("missing_inner", lambda x: np.exp(x * x + x), lambda g, y, x: g * y),
    ("missing_inner", lambda x: np.log(1 + x**2), lambda g, y, x: g / (1 + x**2)),
    ("function_for_derivative", np.sin, lambda g, y, x: g * y),
    ("function_for_derivative", sigmoid, lambda g, y, x: g * y),
    ("input_for_output", np.exp, lambda g, y, x: g * x),
    ("input_for_output", np.tanh, lambda g, y, x: g * (1 - x**2)),
    ("input_for_output", sigmoid, lambda g, y, x: g * x * (1 - x)),
    ("input_for_output", np.sin, lambda g, y, x: g * np.cos(y)),
    ("missing_upstream", np.sin, lambda g, y, x: np.cos(x)),
    ("missing_upstream", sigmoid, lambda g, y, x: y * (1 - y)),
    ("wrong_mask", lambda x: np.maximum(x - 1.5, 0), lambda g, y, x: g * (x < 1.5)),
    ("diagonal", lambda x: np.exp(x) / np.exp(x).sum(), lambda g, y, x: g * y * (1 - y)),
    ("product_rule", lambda x: x**2 * np.sin(x), lambda g, y, x: g * 2 * x * np.cos(x)),
    ("inverted", np.log, lambda g, y, x: g * x),
    ("transpose", lambda x: np.cumsum(x), lambda g, y, x: np.cumsum(g)),
    ("transpose", lambda x: x[[1, 2, 0]], lambda g, y, x: g[[1, 2, 0]]),
    (None, np.sin, lambda g, y, x: g * np.cos(x + 0.3)),
]


def as_an_op(f, rule):
    return ad.check_grad(ad.define_op("TutorSlip", f, rule, inputs=["x"]), POINT)


def as_a_custom_gradient(f, rule):
    return ad.check_grad(ad.custom_gradient(lambda x: (f(x), lambda g: rule(g, f(x), x))), POINT)


def as_a_layer(f, rule):
    return ad.check_grad(f, POINT, backward=lambda g, x: rule(g, f(x), x))


def as_a_derivation(f, rule):
    g = np.array([0.7, -1.3, 0.4])
    tape = ad.record(lambda x: np.sum(f(x) * g), POINT)
    return ad.check_backward(tape, {"x": rule(g, f(POINT), POINT)})


@pytest.mark.parametrize("check", [as_an_op, as_a_custom_gradient, as_a_layer, as_a_derivation])
@pytest.mark.parametrize(("slip", "f", "rule"), RULES)
def test_the_slips_that_students_make_in_a_rule(check, slip, f, rule):
    report = check(f, rule)
    assert (report.ok, report.slip) == (False, slip), str(report)


def test_slips_with_matrices():
    A, B, G = np.random.default_rng(0).normal(size=(3, 2, 2))
    product = ad.record(lambda A: np.sum((A @ B) * G), A)
    assert ad.check_backward(product, {"A": G * B.T}).slip == "elementwise"
    assert ad.check_backward(product, {"A": B.T @ G}).slip == "transpose"
    report = ad.check_grad(lambda x: x.T, np.ones((2, 3)), backward=lambda g, x: g.reshape(2, 3))
    assert "which a reshape is not" in " ".join(str(report).split())


def test_a_gradient_that_is_passed_on_unchanged_is_not_called_transposed():
    def overwrite(u):
        u = u.copy()
        u[1] = 0
        return u

    for f, slip in (overwrite, "not_cleared"), (np.flip, "missing_local"):
        assert ad.check_grad(f, np.arange(1.0, 5), backward=lambda g, u: g).slip == slip


@pytest.mark.parametrize("shape", [(3,), (3, 2)])
def test_solving_with_the_matrix_for_its_transpose(shape):
    rng = np.random.default_rng(0)
    A, (b, g) = rng.normal(size=(3, 3)) + 3 * np.eye(3), rng.normal(size=(2, *shape))
    tape = ad.record(lambda A, b: np.sum(np.linalg.solve(A, b) * g), A, b)
    adjoint, x = np.linalg.solve(A, g), np.linalg.solve(A, b)
    for answer in {"b": adjoint}, {"A": -adjoint.reshape(3, -1) @ x.reshape(3, -1).T}:
        assert "transposed matrix" in " ".join(str(ad.check_backward(tape, answer)).split())


def test_gradients_that_are_returned_in_the_wrong_order():
    def backward(g, a, b):
        return g * a * np.exp(b), g * np.exp(b)

    assert (
        ad.check_grad(lambda a, b: a * np.exp(b), POINT, 1 / POINT, backward=backward).slip
        == "swapped"
    )


def test_a_function_that_refuses_tensors():
    def cube(x):
        return math.pow(x, 3)

    assert ad.check_grad(cube, 2.0, gradient=lambda x: 3 * x).slip == "power"
    assert ad.check_grad(cube, 2.0, gradient=lambda x: 1.5 * x * x).slip == "factor"
    assert ad.check_grad(cube, 2.0, gradient=cube).slip == "function_for_derivative"


def test_a_slip_that_fits_at_one_point_only_is_not_named():
    report = ad.check_grad(lambda x: x**2, 2.0, gradient=lambda x: x - 6)
    assert report.slip is None and "None of the usual slips" in str(report)
    assert ad.check_grad(lambda x: x**2, 2.0, gradient=-4).slip == "sign"


def test_a_wrong_sign_in_a_denominator_is_no_factor():
    def f(x):
        return x / (1 + x * x)

    def wrong(x):
        return (1 - x * x) / (1 - x * x) ** 2

    by_function = ad.check_grad(f, 1.01, gradient=wrong)
    by_number = ad.check_backward(ad.record(f, 1.01), {"x": wrong(1.01)})
    for report in by_function, by_number:
        assert report.slip is None and "-49.75" in str(report) and "-0.004925" in str(report)


def test_swapping_at_a_sum():
    report = ad.check_backward(ad.record(lambda a, b: a + b, 2.0, 10.0), {"a": 10, "b": 2})
    assert report.slip == "wrong_operand" and "A sum copies" in str(report)


def test_float32_rounding_beside_a_larger_element_is_right():
    x, answer = np.float32([1, 2]), np.float32([1.2e-7, 4])
    assert ad.check_backward(ad.record(lambda x: x[1] ** 2, x), {"x": answer}).ok
    assert ad.check_grad(lambda x: x[1] ** 2, x, gradient=answer).ok
    assert not ad.check_grad(lambda x: x[1] ** 2, x, gradient=np.float32([1e-3, 4])).ok


def test_the_right_numbers_can_be_hidden():
    def f(x):
        return np.sum(37.25 * x**2)

    tape = ad.record(f, POINT)
    for reveal in True, False:
        for report in (
            ad.check_grad(f, POINT, gradient=lambda x: 10 * x, reveal=reveal),
            ad.check_backward(tape, {"x": 10 * POINT}, reveal=reveal),
        ):
            assert report.slip == "factor"
            for secret in "298", "0.1342":  # The largest element, and the answer's ratio to it.
                assert (secret in str(report)) == (secret in report.html) == reveal


@pytest.mark.slow
def test_a_model_is_checked_in_a_few_calls_for_each_array():
    calls = []

    def loss(params):
        calls.append(1)
        return gpt.loss(params)

    assert ad.check_grad(loss, gpt.parameters()).ok and len(calls) < 5 * 37
    registry = ad.GradientRegistry()
    registry.register("Softmax", lambda g, y, x, axis: g * y * (1 - y))
    report = ad.check_grad(loss, gpt.parameters(), registry=registry)
    assert (report.op, report.slip) == ("Softmax", "diagonal") and len(calls) < 20 * 37


def test_directions_see_a_small_error_in_a_faint_gradient_and_pass_kinks():
    x = np.random.default_rng(0).normal(size=(30, 30))

    def faint(x):
        return 1 + 1e-8 * np.sin(x).sum()

    assert ad.check_grad(faint, x, gradient=lambda x: 1e-8 * np.cos(x)).ok
    assert not ad.check_grad(faint, x, gradient=lambda x: 1.1e-8 * np.cos(x)).ok
    assert ad.check_grad(lambda x: nn.relu(x).sum(), np.round(x)).cause == "kink"
