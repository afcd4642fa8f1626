"""Each cause is found in programs that are written in different ways."""

import tracemalloc

import numpy as np
import pytest

import autodiff as ad
from autodiff import nn
from tests.ops.programs import random_program

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
V = np.array


def repeated(step, times):
    def chain(x):
        for _ in range(times):
            x = step(x)
        return np.sum(x)

    return chain


def distance(p):
    offsets = p - V([[1.0, 1.0], [0.5, 2.0]])
    return np.sqrt((offsets**2).sum(axis=1)).sum()


def naive_softmax_loss(z):
    e = np.exp(z)
    return -np.log(e[0] / e.sum())


def ten_ops_in_a_segment(x):
    return ad.recompute(lambda h: np.sqrt(h * h) + 1)(x) * 2


ROTATION = V([[0.6, -0.8], [0.8, 0.6]])
CASES = [
    # symptom, cause, op, function, argument
    ("infinite", "singular", "Sqrt", lambda x: np.sqrt(x), 0.0),
    ("nan", "singular", "Sqrt", distance, V([0.5, 2.0])),
    ("nan", "singular", "Sqrt", lambda x: np.sqrt(x) ** 2, 0.0),
    ("nan", "singular", "Sqrt", ten_ops_in_a_segment, 0.0),
    ("infinite", "singular", "Pow", lambda x: (x**0.5).mean(), V([4.0, 0.0])),
    ("infinite", "singular", "Log", lambda p: -np.log(p)[1], V([1.0, 0.0])),
    ("infinite", "singular", "Div", lambda x: 1 / (x - 2), 2.0),
    ("nan", "singular", "Div", lambda x: np.sin(x) / x, 0.0),
    ("infinite", "singular", "Arccos", lambda u: np.arccos(u @ V([1.0])), V([1.0])),
    ("huge", "singular", "Log", lambda x: np.log(x), 1e-12),
    ("huge", "singular", "Div", lambda x: np.sum(3 / x), V([1.0, 1e-6])),
    ("nan", "domain", "Sqrt", lambda x: np.sqrt(x - 3) * x, 1.0),
    ("nan", "domain", "Log", lambda x: np.tanh(np.log(x).sum()), V([1.0, -1.0])),
    ("undefined", "domain", "Log", lambda x: np.log(x), -1.0),
    ("nan", "overflow", "Exp", naive_softmax_loss, V([1000.0, 0.0])),
    ("nan", "overflow", "Exp", lambda x: 1 / (1 + np.exp(-x)), -800.0),
    ("infinite", "overflow", "Pow", lambda x: x**400, 10.0),
    ("infinite", "overflow", "Div", lambda x: 1 / x, 1e-200),
    ("infinite", "overflow", "Mul", lambda x: x * 1e30 * 1e30, np.float32(1e-35)),
    ("nan", "bad_input", None, lambda w: np.sum(w * V([1.0, np.nan])), V([1.0, 2.0])),
    ("nan", "bad_input", None, lambda w: np.tanh(ROTATION @ w).sum(), V([np.nan, 2.0])),
    ("zero", "dead_relu", "Relu", lambda x: nn.relu(ROTATION @ x - 9).sum(), V([1.0, 2.0])),
    ("zero", "dead_relu", "Maximum", lambda x: np.maximum(0, 3 * x) ** 2 + 1, -1.0),
    ("zero", "dead_relu", "Relu", lambda x: (nn.relu(x) - 1) ** 2, -1.0),
    ("zero", "dead_relu", "Mul", lambda x: x * (x > 0), -2.0),
    ("zero", "saturated", "Tanh", lambda x: np.tanh(50 * x), 1.0),
    ("tiny", "saturated", "Tanh", lambda x: np.tanh(x).sum(), V([10.0, -12.0])),
    ("tiny", "saturated", "Sigmoid", lambda x: 2 * nn.sigmoid(x), -30.0),
    ("tiny", "saturated", "Exp", lambda x: 1 / (1 + np.exp(-x)), 30.0),
    ("tiny", "saturated", "Softmax", lambda z: nn.softmax(z)[1], V([30.0, 0.0])),
    ("zero", "flat", "Floor", lambda x: np.floor(x) * 2, 1.5),
    ("zero", "flat", "Sign", lambda x: np.sum((np.sign(x) - 3) ** 2), V([1.0, -2.0])),
    ("zero", "flat", "ArgMax", lambda x: np.argmax(x) * 1.0, V([1.0, 2.0])),
    ("zero", "comparison", "Greater", lambda x: np.mean(x > 0), V([1.0, -2.0])),
    ("zero", "comparison", "Less", lambda x: np.where(x < 0, 1.0, 2.0), 3.0),
    ("zero", "stop_gradient", "StopGradient", lambda x: ad.stop_gradient(x) ** 2, 3.0),
    ("zero", "stop_gradient", "StopGradient", lambda x: ad.stop_gradient(x * x).sum(), V([1.0])),
    ("zero", "integer", "Cast", lambda x: x.astype(int) * 2.0, 1.5),
    ("zero", "cancellation", "Sub", lambda x: x - x, 1.0),
    ("zero", "cancellation", "Sub", lambda x: x - x.mean(), V([1.0, 2.0, 4.0])),
    ("zero", "cancellation", "Cos", lambda x: np.sin(x) ** 2 + np.cos(x) ** 2, 0.7),
    ("zero", "cancellation", "Softmax", lambda x: nn.softmax(x).sum(), V([0.1, 0.7, 2.3])),
    ("zero", "cancellation", "Add", lambda b: np.var(V([0.1, 0.7, 2.3]) + b), 0.3),
    ("zero", "times_zero", "MatMul", lambda w: (np.tanh(w) @ np.zeros((2, 2))).sum(), ROTATION),
    ("zero", "times_zero", "Mul", lambda x: 0.0 * np.exp(x), 1.0),
    ("zero", "not_chosen", "Maximum", lambda x: np.maximum(x, 5), 1.0),
    ("zero", "not_chosen", "Clip", lambda x: np.clip(x, 0, 1).sum(), V([2.0, -3.0])),
    ("zero", "stationary", "Pow", lambda x: (x - 1) ** 2, 1.0),
    ("zero", "stationary", "Cos", lambda x: np.cos(x), 0.0),
    ("zero", "kink", "Abs", lambda x: abs(x), 0.0),
    ("zero", "several", None, lambda x: np.floor(x) + nn.relu(x), -1.5),
    ("tiny", "decay", "Mul", repeated(lambda h: np.tanh(0.5 * h), 40), 1.0),
    ("tiny", "decay", "Sigmoid", repeated(nn.sigmoid, 12), V([1.0, 2.0])),
    ("tiny", "decay", "MatMul", repeated(lambda h: (0.7 * ROTATION) @ h, 60), V([1.0, 2.0])),
    ("zero", "decay", "Mul", repeated(lambda h: h * 0.01, 30), np.float32(1)),
    ("huge", "growth", "MatMul", repeated(lambda h: (1.5 * ROTATION) @ h, 60), V([1.0, 2.0])),
    ("huge", "growth", "Add", repeated(lambda h: h + h, 30), 1.0),
    ("tiny", "scale", "Mul", lambda x: np.sin(x) * 1e-9, 1.0),
    ("huge", "scale", "Exp", lambda x: np.exp(x), 30.0),
]


@pytest.mark.parametrize(("symptom", "cause", "op", "f", "x"), CASES)
def test_cause(symptom, cause, op, f, x):
    report = ad.explain(ad.record(f, x))
    assert (report.symptom, report.cause) == (symptom, cause), str(report)
    assert op in (None, report.findings[0].op)
    assert not report.ok
    assert "line " in str(report)


def test_it_gives_the_line_the_element_the_numbers_and_the_repair():
    x = ad.tensor([[4.0, 1.0], [0.0, 9.0]])
    with ad.Tape() as tape:
        y = (x * np.sqrt(x)).T.sum()
    report = ad.explain(tape, y, x)
    text = " ".join(str(report).split())
    assert report.element == report.findings[0].element == (1, 0)
    assert "y = (x * np.sqrt(x)).T.sum() ^^^^^^^^^^ " in text
    assert "sqrt(0) = 0" in text and "`0 * inf`" in text and "`x + 1e-12`" in text
    assert "With this change the gradient is [3, 1.5, 1e-6, 4.5]" in text


def test_a_nan_that_never_reaches_the_source_is_not_blamed():
    def f(x):
        safe = np.where(x > 0, x, 0.0)
        return np.sqrt(safe).sum() + np.arcsin(x).sum()

    assert ad.explain(ad.record(f, V([-0.5, 1.0]))).findings[0].op == "Arcsin"


def test_forward_and_backward_overflow_are_told_apart():
    forward = ad.explain(ad.record(np.exp, 1000.0))
    backward = ad.explain(ad.record(lambda x: 1 / x, 1e-200))
    assert [r.findings[0].phase for r in (forward, backward)] == ["forward", "backward"]


def through_item():
    x = ad.tensor(2.0)
    with ad.Tape() as tape:
        y = ad.tensor(3.0) * (x * x).item()
    return tape, y, x


def through_numpy():
    x = ad.tensor([1.0, 2.0])
    with ad.Tape(watch_all=False) as tape:
        tape.watch(x)
        y = ad.tensor(np.sin(x.numpy()) + 1).sum()
    return tape, y, x


def partly_outside():
    x = ad.tensor(2.0)
    h = x * x
    with ad.Tape() as tape:
        y = np.sin(h)
    return tape, y, x


def target_outside():
    x = ad.tensor(2.0)
    with ad.Tape() as tape:
        h = x * x
        h.item()
    return tape, np.sin(h), x


def never_watched():
    x, w = ad.tensor(2.0), ad.tensor(3.0)
    with ad.Tape(watch_all=False) as tape:
        tape.watch(w)
        y = x * w
    return tape, y, x


def watched_late():
    x = ad.tensor(2.0)
    with ad.Tape(watch_all=False) as tape:
        y = x * x
        tape.watch(x)
    return tape, y, x


def rebound_inside():
    x = ad.tensor(2.0)
    with ad.Tape() as tape:
        y = x * x
        x = x + 1
    return tape, y, x


def rebound_after():
    w = ad.tensor(2.0)
    with ad.Tape() as tape:
        y = w * w
    w = ad.tensor(1.9)
    return tape, y, w


def swapped():
    x = ad.tensor(2.0)
    with ad.Tape() as tape:
        y = x * x
    return tape, x, y


def never_used():
    x, b = ad.tensor(2.0), ad.tensor(1.0)
    with ad.Tape() as tape:
        y = x * x
    return tape, y, b


def used_elsewhere():
    x, b = ad.tensor(2.0), ad.tensor(1.0)
    with ad.Tape() as tape:
        b + 1
        y = x * x
    return tape, y, b


@pytest.mark.parametrize(
    ("cause", "program"),
    [
        ("left_tape", through_item),
        ("left_tape", through_numpy),
        ("outside_tape", partly_outside),
        ("outside_tape", target_outside),
        ("unwatched", never_watched),
        ("unwatched", watched_late),
        ("rebound", rebound_inside),
        ("rebound", rebound_after),
        ("swapped", swapped),
        ("unused", never_used),
        ("unused", used_elsewhere),
    ],
)
def test_the_error_for_an_unconnected_source_gives_the_same_diagnosis(cause, program):
    tape, target, source = program()
    report = ad.explain(tape, target, source)
    assert (report.symptom, report.cause) == ("missing", cause), str(report)
    assert "ad-report" in report.html
    with pytest.raises((ad.UnconnectedError, ad.UnseenWorkError)) as error:
        tape.gradient(target, source)
    assert (report.findings[0].repair or report.findings[0].message) in str(error.value)
    assert ad.explain(tape).cause == cause and ad.explain(tape).html


def test_a_read_for_printing_is_only_a_suspect():
    x, b = ad.tensor(2.0), ad.tensor(1.0)
    with ad.Tape() as tape:
        b.item()
        y = x * x
    assert ad.explain(tape, y, b).findings[0].repair.startswith("If ")
    assert ad.explain(*through_item()).findings[0].repair == "Keep it a tensor."


def test_sources_and_targets_that_cannot_have_a_gradient():
    n, data, x = ad.tensor(2), V([1.0, 2.0]), ad.tensor(1.0)
    with ad.Tape() as tape:
        y = (n * x * data).sum()
        number = y.item()
    assert ad.explain(tape, y, n).cause == "integer"
    assert ad.explain(tape, y, data).cause == ad.explain(tape, y, "data").cause == "not_a_tensor"
    assert ad.explain(tape, number, x).cause == "left_tape"


def test_an_op_without_a_rule():
    mystery = ad.define_op("TutorMystery", lambda x: x + 1)
    report = ad.explain(ad.record(lambda w, x: mystery(x) * w, 1.0, 2.0))
    assert (report.source, report.cause) == ("x", "no_rule")


def test_a_healthy_gradient_is_the_sum_of_its_paths():
    tape = ad.record(lambda x1, x2: np.log(x1) + x1 * x2 - np.sin(x2), 2.0, 5.0)
    report = ad.explain(tape, source="x1")
    assert report.ok and report.cause is None and report.path_count == 2
    assert [float(path.contribution) for path in report.paths] == [5.0, 0.5]
    assert report.paths[0].names[:2] == ("x1", "x1 * x2")


def test_exponentially_many_paths_are_counted_and_not_listed():
    report = ad.explain(ad.record(repeated(lambda h: 0.75 * h + 0.25 * h, 200), 1.0))
    assert report.path_count == 2**200 and "path" not in str(report)


def test_one_element_of_a_healthy_gradient():
    tape = ad.record(lambda x: nn.relu(x)[:2].sum(), V([1.0, -1.0, 2.0]))
    assert ad.explain(tape).ok and "2 of its 3 elements are zero" in str(ad.explain(tape))
    causes = [ad.explain(tape, index=i).cause for i in range(3)]
    assert causes == [None, "dead_relu", "not_used"]


def test_a_healthy_gradient_mentions_what_it_leaves_out():
    for f, cause in [
        (lambda x: x * ad.stop_gradient(x), "stop_gradient"),
        (lambda x: x * x.item(), "left_tape"),
        (lambda x: x + abs(x - 2), "kink"),
    ]:
        assert [note.cause for note in ad.explain(ad.record(f, 2.0)).notes] == [cause]


def test_the_seed_is_respected_and_the_tape_is_left_alone():
    x = ad.tensor([1.0, 2.0])
    with ad.Tape() as tape:
        y = x * x
    tape.gradient(y, x, seed=[0.0, 1.0])
    with ad.Tape() as outer:
        report = ad.explain(tape, y, x, index=0)
        assert report.html
    assert report.cause == "zero_seed" and len(outer) == 0 and len(tape) == 1


@pytest.mark.parametrize("seed", range(150))
def test_hazardous_random_programs_get_a_true_symptom_and_a_cause(seed):
    program = random_program(seed, hazards=True)
    tape = ad.record(program.function, *program.args)
    for x, g in zip(tape.sources, tape.gradient(tape.target, tape.sources), strict=True):
        report = ad.explain(tape, tape.target, x)
        assert (report.symptom in ("nan", "infinite")) == (not np.isfinite(g.numpy()).all())
        assert report.ok or report.cause not in (None, "unclear"), program.source
        assert str(report)
        if report.ok and report.path_count == len(report.paths):
            total = sum(path.contribution for path in report.paths)
            np.testing.assert_allclose(total, g.numpy(), atol=1e-9)


def test_bad_questions_get_clear_errors():
    tape = ad.record(lambda weights: weights.sum(), V([1.0]))
    with pytest.raises(ad.InputError, match="Did you mean 'weights'"):
        ad.explain(tape, source="weight")
    with pytest.raises(ad.InputError, match="does not fit"):
        ad.explain(tape, index=3)
    with pytest.raises(ad.InputError, match="needs a tape"):
        ad.explain(np.sin, 1.0, 2.0)


def test_a_tape_that_check_numerics_would_stop():
    assert ad.explain(ad.record(lambda x: np.sqrt(ad.check_numerics(x)), 0.0)).cause == "singular"


def test_the_body_of_a_custom_gradient_is_not_blamed():
    @ad.custom_gradient
    def straight_through(x):
        return np.round(x), lambda g: g

    assert ad.explain(ad.record(lambda x: nn.relu(straight_through(x)), -2.2)).cause == "dead_relu"


def test_repeated_eigenvalues():
    report = ad.explain(ad.record(lambda a: np.sin(np.linalg.eigh(a)[1]).sum(), np.eye(2)))
    assert (report.cause, report.findings[0].op) == ("singular", "Eigh")


def test_parallel_tensors_are_refused():
    x = ad.ParallelDevice(2).pack([ad.tensor(1.0), ad.tensor(2.0)])
    with ad.Tape() as tape:
        y = x * x
    with pytest.raises(ad.InputError, match="one replica"):
        ad.explain(tape, y, x)


def test_the_bad_edge_starts_at_the_output_that_has_a_gradient():
    tape = ad.record(lambda A: np.linalg.eigh(A)[1].sum(), np.eye(2))
    assert "gradient of `np.linalg.eigh(A)[1]`" in ad.explain(tape).findings[0].message


def test_a_recorded_gradient_goes_by_its_name_in_the_picture():
    x = ad.tensor(2.0)
    with ad.Tape() as tape:
        slope = tape.gradient(x**3, x)
    assert "The gradient of `grad_x` with respect to `x` is healthy: 12" in str(
        ad.explain(tape, slope, x)
    )


@pytest.mark.parametrize(
    ("symptom", "cause", "op", "rule", "f", "value"),
    [
        ("zero", "rule", "Sin", lambda g, y, x: 0 * g, np.sin, 0.5),
        ("zero", "rule", "Relu", lambda g, y, x: g * (x < 0), nn.relu, 0.5),
        ("nan", "rule", "Sin", lambda g, y, x: g * np.sqrt(y * y - 1), np.sin, 0.5),
        ("zero", "dead_relu", "Relu", lambda g, y, x: g * (x > 0), nn.relu, -0.5),
        ("zero", "saturated", "Sigmoid", lambda g, y, x: g * y * (1 - y), nn.sigmoid, 50.0),
        ("infinite", "singular", "Sqrt", lambda g, y, x: g / (2 * y), np.sqrt, 0.0),
    ],
)
def test_a_swapped_rule_is_blamed_only_for_its_own_faults(symptom, cause, op, rule, f, value):
    registry = ad.GradientRegistry()
    registry.register(op, rule)
    x = ad.tensor(value)
    with ad.Tape(registry=registry) as tape:
        y = f(x)
    report = ad.explain(tape, y, x)
    assert (report.symptom, report.cause, report.findings[0].op) == (symptom, cause, op)


def test_of_several_outputs_it_names_the_one_with_the_gradient():
    def log_determinant(A):
        sign, size = np.linalg.slogdet(A)
        return sign.item() * size

    tape = ad.record(log_determinant, np.eye(2))
    report = ad.explain(tape)
    assert report.paths[0].names[:2] == ("A", "size")
    assert "`size` = 0" in report.notes[0].message
    assert "again from `size`" in str(ad.check_backward(tape, {"A": [[1, 2], [3, 5]]}))
    assert ad.wrong_sweep(tape).right_moves[-1].above == "size"


def recurrence(u, steps):
    for i in range(1, steps):
        u[i] = u[i] + 0.5 * u[i - 1]
    return u


ENDINGS = {
    None: lambda u: np.sin(u).sum(),
    "singular": lambda u: np.sqrt(0 * u).sum(),
    "dead_relu": lambda u: ad.nn.relu(u - 100).sum() + 1,
    "times_zero": lambda u: (0 * u).sum(),
    "scale": lambda u: 1e-12 * u.sum(),
}


@pytest.mark.slow
@pytest.mark.parametrize("cause", ENDINGS)
def test_many_small_writes_keep_no_copy_of_each_version(cause):
    u, steps = np.ones(30_000), 300
    tape = ad.record(lambda u: ENDINGS[cause](recurrence(u, steps)), u)
    tracemalloc.start()
    report = ad.explain(tape)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert report.cause == cause
    assert peak < steps * u.nbytes / 3


@pytest.mark.parametrize("cause", ENDINGS)
def test_versions_that_share_a_buffer_get_the_same_diagnosis_as_copies(cause):
    def f(u):
        return ENDINGS[cause](recurrence(u, 5))

    small, large = (ad.explain(ad.record(f, np.ones(size))) for size in (8, 600))
    assert small.cause == large.cause == cause
    assert [x.repair for x in small.findings] == [x.repair for x in large.findings]
    np.testing.assert_allclose(large.gradient[:8], small.gradient)


def test_an_array_without_a_name_is_known_by_its_elements():
    report = ad.explain(ad.record(lambda x: (x / np.array([1, 0, 2.0])).sum(), np.ones(3)))
    assert "element [1] of the array [1, 0, 2]" in report.findings[0].message
    assert "`array + 1e-12`" in report.findings[0].repair
