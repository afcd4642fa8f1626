"""A zero or tiny gradient gets its true cause. The labels are model-labelled."""

import numpy as np
import pytest

import autodiff as ad
from autodiff import nn

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
V = np.array
ZEROS, MASK, v = np.zeros(3), np.zeros(3), V([1.0, 2, 4])
A = V([[2.0, 1, 0], [1, 3, 1], [0, 1, 4]])
X = np.random.default_rng(0).normal(size=(8, 3))
Y = X @ v + np.cos(np.arange(8))
BEST_FIT = np.linalg.lstsq(X, Y, rcond=None)[0]
LOGITS = V([7.0, 8, 9])
P = np.exp(LOGITS) / np.exp(LOGITS).sum()


@ad.custom_gradient
def straight_through(x):
    return np.round(x), lambda g: g


def overwrite(x):
    u = x.copy()
    u[:] = 1.0
    return np.sum(u**2)


CASES = {
    "stationary": [
        (lambda x: x * x, 0.0),
        (lambda x: x @ x, ZEROS),
        (lambda x: np.sum(x * x), ZEROS),
        (lambda x: (x - 1) * (x - 1), 1.0),
        (lambda x: x @ A @ x, ZEROS),
        (lambda x: 0.5 * x @ A @ x - (A @ v) @ x, v),
        (lambda x: np.sum((A @ x - A @ v) ** 2), v),
        (lambda x: np.sum((A @ x) ** 2), ZEROS),
        (lambda x: np.prod(x), ZEROS),
        (lambda x: x[0] * x[1] * x[2], V([0.0, 0, 5])),
        (lambda x: x * np.sin(x), 0.0),
        (lambda x: x * (1 - x), 0.5),
        (lambda x: x + 1 / x, 1.0),
        (lambda x: np.var(x), V([2.0, 2, 2])),
        (lambda x: np.sum((x[:, None] - x) ** 2), V([3.0, 3, 3])),
        (lambda x: np.linalg.det(x), np.zeros((3, 3))),
        (lambda x: np.einsum("i,ij,j", x, A, x), ZEROS),
        (lambda x: x @ A @ x / (x @ x), np.linalg.eigh(A)[1][:, 0]),
        (lambda x: -np.sum(nn.softmax(x) * nn.log_softmax(x)), ZEROS),
        (lambda x: np.exp(x) + np.exp(-x), 0.0),
        (lambda x: 100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2, V([1.0, 1])),
        (lambda x: np.cos(x), np.pi),
        (lambda x: np.trace(x.T @ x), np.zeros((2, 2))),
        (lambda x: np.sum((x @ x.T - np.eye(2)) ** 2), np.eye(2)),
        (lambda x: np.sum(np.cumprod(x)[1:]), ZEROS),
        (lambda x: np.sqrt(1 + x @ x), ZEROS),
        (lambda x: np.log(np.cosh(x)), 0.0),
        (lambda x: x * abs(x), 0.0),
        (lambda x: x - np.sin(x), 0.0),
        (lambda x: x * np.exp(-x), 1.0),
        (lambda x: np.hypot(x, 3.0), 0.0),
        (lambda x: np.sum(np.outer(x, x)), V([1.0, -1])),
        (lambda x: np.sum(np.convolve(x, x) ** 2), ZEROS),
        (lambda x: x @ v / np.linalg.norm(x), v),
        (lambda x: nn.logsumexp(x) - x.mean(), V([5.0, 5, 5])),
        (lambda x: np.cos(x), np.float16(0)),
        (lambda x: x * x, np.float32(0)),
        (lambda x: np.sum(abs(np.fft.fft(x)) ** 2), ZEROS),
        (lambda x: np.sum(np.tanh(x[:2]) * x[2:]), np.zeros(4)),
        (lambda x: np.sum(np.cross(x, v) ** 2), 2 * v),
        (lambda x: nn.gelu(x), -0.7517915),
        (lambda x: np.exp(x) - np.exp(7.0) * x, 7.0),
        (lambda x: nn.logsumexp(x) - P @ x, LOGITS),
        (lambda x: -np.sum(P * nn.log_softmax(x)), LOGITS),
        (lambda x: np.sum((nn.softmax(x) - nn.softmax(LOGITS)) ** 2), LOGITS),
        (lambda x: np.mean((X @ x - Y) ** 2), BEST_FIT),
        (lambda x: np.mean((X @ x - Y) ** 2), BEST_FIT + 1e-9),
        (lambda x: x * (1 - x), 0.5 + 1e-9),
        (lambda x: x * x, 1e-9),
        (lambda x: (x - 1) * (x - 1), 1 + 1e-9),
        (lambda x: x @ x, np.full(3, 1e-9)),
        (lambda x: straight_through(x * x), 0.0),
        (lambda x: (x * x.conj()).real, 0j),
        (lambda x: np.exp(-x * x), 0.0),
        (lambda x: np.exp(10 - x * x), 0.0),
        (lambda x: 1e-9 * (x * x - 2 * x), 1.0),
        (lambda x: np.sum(np.maximum(x, 0) ** 2), ZEROS),
        (lambda x: np.sum((x - v) * (x - v) * V([1.0, 2, 3])), v),
        (lambda x: (x - 1e6) * (x - 1e6), 1e6),
        (lambda x: np.sin(1000 * x) * np.sin(1000 * x), np.float32(0)),
        (lambda x: np.einsum("i,i,i", x, x, x), ZEROS),
    ],
    "kink": [
        (lambda x: np.linalg.norm(x), ZEROS),
        (lambda x: np.maximum(x, -x), 0.0),
        (lambda x: np.sum(abs(x - v)), v),
        (lambda x: np.hypot(x[0], x[1]), np.zeros(2)),
        (lambda x: x.max() - x.min(), V([1.0, 1, 1])),
        (lambda x: nn.relu(x) + nn.relu(-x), 0.0),
        (lambda x: np.std(x), V([2.0, 2, 2])),
        (lambda x: abs(x) + x - x, 0.0),
    ],
    "cancellation": [
        (lambda x: np.tanh(x) + np.tanh(-x), 9.0),
        (lambda x: np.log(np.exp(x)) - x, 0.3),
        (lambda x: np.sum(x / x.sum()), v),
        (lambda x: x @ (np.triu(A) - np.triu(A).T) @ x, v),
        (lambda x: x / x, 3.0),
        (lambda x: np.sum(x - np.roll(x, 1)), v),
        (lambda x: (x - x) ** 2, 2.0),
        (lambda x: np.linalg.norm(x / np.linalg.norm(x)), v),
        (lambda x: 1e-9 * ((x + 1) ** 2 - x * x - 2 * x), 0.7),
        (lambda x: np.sum(np.diff(x + v) ** 2), 1.0),
        (lambda x: np.trace(x - x.T), A),
        (lambda x: abs(x - 3) + abs(x + 3), 0.5),
        (lambda x: nn.softmax(x + LOGITS)[0], 1.0),
        (lambda x: np.sum(nn.softmax(x)), LOGITS),
        (lambda x: np.sum((x - x.mean()) / x.std()), v),
        (lambda x: np.sqrt(x) ** 2 - x, np.float32(2)),
        (lambda x: (x / x - 1) ** 2, 2.0),
        (lambda x: np.arcsin(x) + np.arccos(x), 0.99),
    ],
    "times_zero": [
        (lambda x: np.sum(x * MASK), v),
        (lambda x: np.sum((x * MASK) ** 2), v),
        (lambda x: 0 / x, 2.0),
        (lambda x: np.sum(np.sin(x) * (v > 9)), v),
        (lambda x: np.cos(0 * x), 2.0),
        (lambda x: x * np.sin(0.0), 3.0),
        (lambda x: np.sum(x * x * MASK), v),
    ],
    "not_chosen": [
        (lambda x: np.sum(np.where(v > 9, x, 0.0)), v),
        (lambda x: np.sum(np.where(v > 9, x - 1, 0.0) ** 2), v),
        (lambda x: (np.clip(x, 0, 1) - 1) ** 2, 3.0),
        (lambda x: np.max(np.concatenate([x, [9.0]])), v),
        (lambda x: np.minimum(x, 1.0) * 3, 1.0001),
        (lambda x: np.sum(np.maximum(x, V([1.5, 9, 9]))), v),
        (lambda x: np.median(np.concatenate([x, [7.0, 8, 9, 10]])), v),
        (lambda x: np.sum(np.triu(np.diag(x, -1))), v),
        (lambda x: np.sum(np.where(x > 9, x * x, 1.0)), v),
        (lambda x: np.sort(np.concatenate([x, [9.0]]))[-1], v),
    ],
    "dead_relu": [
        (lambda x: x * np.maximum(x, 0), -1.0),
        (lambda x: np.sum(np.maximum(A @ x - 99, 0) ** 2), v),
    ],
    "flat": [
        (lambda x: np.round(x) ** 2, 1.2),
        (lambda x: x**0, 2.0),
        (lambda x: np.sum(np.linalg.solve(x, ZEROS)), A),
        (lambda x: np.floor(x), 2.0),
        (lambda x: x // 2, 3.0),
        (lambda x: 1.0**x, 3.0),
        (lambda x: 7.0 % x, 9.0),
    ],
    "saturated": [
        (lambda x: nn.sigmoid(x), 800.0),
        (lambda x: np.tanh(x) ** 2, np.float32(20)),
        (lambda x: np.exp(-x * x), 40.0),
        (lambda x: nn.softmax(x)[0], V([900.0, 0])),
        (lambda x: nn.softplus(x), -900.0),
        (lambda x: np.logaddexp(x, 900.0), 0.0),
        (lambda x: nn.softmax(np.concatenate([x - np.inf, v]))[4], v),
        (lambda x: (nn.sigmoid(x) - 1) ** 2, 50.0),
    ],
    "underflow": [
        (lambda x: x**3, 1e-200),
        (lambda x: 1 / x, np.float32(1e30)),
        (lambda x: x * x * x, np.float32(1e-30)),
        (lambda x: x * 1e-200 * 1e-200, 1.0),
        (lambda x: (x * 1e-250) * 1e-100, 1.0),
        (lambda x: np.prod(x), np.full(40, 1e-3, np.float32)),
        (lambda x: np.arctan(x), 1e200),
    ],
    "not_used": [
        (lambda x: np.sum(x[3:]), v),
        (lambda x: np.concatenate([x, v])[4] ** 2, v),
    ],
    "overwritten": [
        (overwrite, v),
    ],
    "scale": [
        (lambda x: 1 / x, 1e5),
        (lambda x: np.log(x), 1e9),
        (lambda x: 1e-9 * x * x, 1.0),
        (lambda x: np.sum(1e-9 * A @ x), v),
    ],
    "several": [
        (lambda x: x * np.floor(x), 0.99),
    ],
    "stop_gradient": [
        (lambda x: (ad.stop_gradient(x) - 1) ** 2, 1.0),
    ],
}


@pytest.mark.parametrize(("cause", "f", "x"), [(c, *case) for c in CASES for case in CASES[c]])
def test_cause(cause, f, x):
    report = ad.explain(ad.record(f, x))
    assert report.cause == cause, str(report)


@pytest.mark.parametrize(
    ("f", "x", "sentence"),
    [
        (lambda x: x * np.sin(x), 0.0, "`np.sin(x)`, which is 0 at this point but not nearby"),
        (lambda x: np.floor(x), 2.0, "flat except where it jumps"),
        (lambda x: np.minimum(x, 1.0), 1.0001, "`minimum(1.0001, 1) = 1`"),
        (lambda x: 0 / x, 2.0, "divides zero by `x`"),
        (lambda x: (x / x - 1) ** 2, 2.0, "`x / x - 1` does not change with the source"),
        (lambda x: np.sum((np.sin(x) - np.sin(v)) ** 2), v, "`(np.sin(x) - np.sin(v))[0]`"),
        (lambda x: nn.softmax(x + V([0, -np.inf]))[0], V([1.0, 2]), "is saturated"),
        (overwrite, v, "`u[0]` is overwritten"),
    ],
)
def test_wording(f, x, sentence):
    assert sentence in ad.explain(ad.record(f, x)).findings[0].message


def test_a_factor_counts_as_moving_only_if_the_element_in_question_moves_it():
    tape = ad.record(lambda x: (x[0] - 1) * (x[1] - 1), np.ones(2))
    assert (ad.explain(tape).cause, ad.explain(tape, index=0).cause) == ("stationary", "times_zero")
    assert ad.explain(ad.record(lambda x: x @ x, np.zeros(2)), index=1).cause == "stationary"


def test_a_mask_that_changes_its_count_nearby():
    tape = ad.record(lambda x: np.sum(x[x <= 0] ** 2), V([0.0, 0, 1]))
    assert ad.explain(tape).cause == "stationary"


def test_the_notes_on_a_healthy_gradient_are_as_careful():
    def notes(f, x):
        return [note.cause for note in ad.explain(ad.record(f, V(x))).notes]

    assert notes(lambda x: x @ x, [0.0, 5]) == ["stationary"]
    assert notes(lambda x: np.sum((x * V([0, 1])) ** 2), [3.0, 5]) == ["times_zero"]
    assert notes(lambda x: np.maximum(x, 2).sum(), [1.0, 2]) == ["not_chosen", "kink"]
    # These functions read only one triangle, which does not make the other a stationary point.
    assert notes(lambda a: np.sum(np.linalg.eigh(a)[0] ** 2), A) == ["flat"]
    assert notes(lambda a: np.linalg.cholesky(a).sum(), A) == ["flat"]
