"""Reports on programs that write to arrays, skip elements, or use complex numbers and objects."""

from dataclasses import dataclass

import numpy as np
import pytest

import autodiff as ad
import autodiff.numpy as anp

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
X, Z = np.array([1.0, 2.0, 4.0]), np.array([1 + 2j, -0.5 + 1j])


def words(report):
    return " ".join(str(report).split())


@pytest.mark.parametrize("place", [slice(None), ..., np.arange(3), X > 0])
def test_a_value_that_is_overwritten_before_it_is_used(place):
    def f(x):
        u = 2 * x
        u[place] = 1.0
        return np.sum(u * u)

    report = ad.explain(ad.record(f, X))
    assert (report.symptom, report.cause) == ("zero", "overwritten"), str(report)
    assert f"overwritten at line {f.__code__.co_firstlineno + 2}" in words(report)


def test_one_element_that_is_overwritten_through_a_view():
    def f(x):
        u = x.copy()
        tail = u[1:]
        tail[0] = 0.0
        return np.sum(np.sin(u))

    tape = ad.record(f, X)
    assert [ad.explain(tape, index=i).cause for i in range(3)] == [None, "overwritten", None]


def test_a_source_that_is_overwritten_on_the_tape_or_updated_after_it():
    x, w = ad.tensor(X), ad.tensor(X)
    with ad.Tape() as tape:
        x[0] = 5.0
        y = np.sum(x * w)
    w -= 1.0
    assert ad.explain(tape, y, x).cause == "overwritten" and "x[0] = 5.0" in words(
        ad.explain(tape, y, x)
    )
    assert ad.explain(tape, y, w).gradient.tolist() == [5, 2, 4]


def test_a_parameter_that_diverged_in_place():
    w = ad.tensor(X)
    for _ in range(400):
        with ad.Tape() as tape:
            loss = np.sum(w**2)
        w -= 10 * tape.gradient(loss, w)
    assert ad.explain(tape, loss, w).cause == "diverged"


def test_a_nan_and_a_decay_are_followed_through_a_preallocated_array():
    def fill(x, step):
        h = anp.zeros(61)
        h[0] = x
        for t in range(60):
            h[t + 1] = step(h[t])
        return h[-1]

    report = ad.explain(ad.record(lambda x: fill(x, lambda h: 0.5 * h), 1.0))
    assert report.cause == "decay" and report.findings[0].evidence
    assert ad.explain(ad.record(lambda x: fill(x, np.log), 1.0)).findings[0].op == "Log"


def test_a_derivation_through_a_write():
    def f(x):
        u = x * x
        u[0] = 3 * u[1]
        return np.sum(u)

    tape = ad.record(f, X)
    assert ad.check_backward(tape, {"x": [0, 16, 8]}).ok
    assert not ad.check_backward(tape, {"x": [2, 16, 8]}).ok
    assert ad.check_grad(f, X, gradient=lambda x: x * [0, -8, -2]).slip == "sign"


def test_a_value_that_was_computed_where_the_tape_could_not_see():
    x = ad.tensor(2.0)
    h = x * x
    with ad.Tape() as tape:
        y = h * x
    report = ad.explain(tape, y, x)
    assert (report.symptom, report.cause) == ("missing", "outside_tape")
    assert "h = x * x" in words(report) and "y = h * x" in words(report)


@pytest.mark.parametrize(
    ("f", "x", "gradient"),
    [
        (lambda x: np.where(x > 0, np.sqrt(x), x), -1.0, 1),
        (lambda x: np.where(x < 20, np.log1p(np.exp(x)), x), 900.0, 1),
        (lambda b: np.nansum(np.array([1, 2, np.nan]) * b), 1.0, 3),
    ],
)
def test_an_element_that_is_skipped_would_poison_other_engines(f, x, gradient):
    tape = ad.record(f, x)
    report, wrong = ad.explain(tape), ad.wrong_sweep(tape, "multiply_zeros")
    assert report.gradient == gradient and [note.cause for note in report.notes] == ["skipped"]
    row = [*wrong.rows.values()][-1]
    assert wrong.differs and row.right == gradient and np.isnan(row.wrong)
    assert ad.check_backward(tape, {tape.sources[0]: gradient}).ok
    assert ad.check_backward(tape, {tape.sources[0]: -gradient}).slip == "sign"


def test_multiplying_zeros_in_is_harmless_where_all_is_finite():
    tape = ad.record(lambda x: np.where(x > 0, np.sin(x), x), -1.0)
    assert not ad.wrong_sweep(tape, "multiply_zeros").differs and not ad.explain(tape).notes


def test_check_grad_compares_the_value_with_a_run_on_plain_arrays():
    report = ad.check_grad(lambda x: x.sum() * (2 if type(x) is np.ndarray else 1), X)
    assert (report.ok, report.cause) == (False, "other_value") and "14, on tensors 7" in str(report)


@dataclass
class Model:
    w: np.ndarray
    b: float
    name: str = "model"


class State:
    def __init__(self):
        self.history = np.zeros(3)


@pytest.mark.parametrize(
    "options", [{}, {"order": 2}, {"gradient": lambda m, *rest: Model(0 * X, 0)}]
)
def test_check_grad_never_changes_the_callers_arrays(options):
    def f(model, counts, frozen, state):
        model.w *= 3
        counts += 1
        frozen[0] = 9.0
        state.history += 1
        return np.sum(np.sin(model.w) * counts * frozen) * model.b

    args = Model(X.copy(), 2.0), np.arange(3), ad.tensor(X), State()
    report = ad.check_grad(f, *args, argnums=0, **options)
    assert report.ok == ("gradient" not in options), str(report)
    assert {c.name for c in report.comparisons} == {"model.w", "model.b"}
    assert args[0].w.tolist() == args[2].numpy().tolist() == [1, 2, 4]
    assert args[1].tolist() == [0, 1, 2] and not args[3].history.any()


def test_a_gradient_for_a_dataclass_is_a_dataclass():
    def f(model):
        return np.sum(model.w**2) * model.b

    def gradient(model):
        return Model(2 * model.w * model.b, np.sum(model.w**2))

    assert ad.check_grad(f, Model(X, 2.0), gradient=gradient).ok


@pytest.mark.parametrize("z", [Z, 1 + 2j, np.tile(Z, 50)])
@pytest.mark.parametrize("f", [lambda z: np.sum(z * z), lambda z: np.exp(z) * np.conj(z)])
def test_complex_values_pass(f, z):
    assert ad.check_grad(f, z, order=2).ok


def test_complex_gradients_follow_the_convention_of_descent():
    def f(z):
        return np.sum(np.real(z * np.conj(z)))

    tape = ad.record(f, Z)
    assert ad.check_grad(f, Z, gradient=lambda z: 2 * z).ok
    assert ad.check_grad(f, Z, gradient=lambda z: 2 * np.conj(z)).worst.name.endswith(".imag")
    assert ad.check_grad(f, Z, gradient=lambda z: -2 * z).slip == "sign"
    assert ad.check_backward(tape, {"z": 2 * Z}).ok
    assert not ad.check_backward(tape, {"z": 2 * Z.conj()}).ok
    assert "[2+4j, -1+2j]" in str(ad.explain(tape))
    assert ad.wrong_sweep(tape).rows["z"].right.tolist() == (2 * Z).tolist()


def test_a_faulty_rule_is_found_among_complex_values():
    registry = ad.GradientRegistry()
    registry.register("Exp", lambda g, y, x: -g * y)
    report = ad.check_grad(lambda z: np.sin(np.exp(z)), Z, registry=registry)
    assert (report.op, report.slip) == ("Exp", "sign")
