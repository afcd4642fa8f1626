"""Naming the slip in a learner's own gradient that finite differences reject."""

import numpy as np

from autodiff.tutor.backward_check import check_backward
from autodiff.tutor.comparison import Comparison
from autodiff.tutor.elements import largest
from autodiff.tutor.finding import Finding, quote
from autodiff.tutor.problem import Point, Problem
from autodiff.tutor.slips import Slip, likeliest_slip


def blame_by_hand(
    problem: Problem, point: Point, worst: Comparison, given: np.ndarray
) -> tuple[Finding, str | None]:
    """What is wrong with a learner's own gradient for one argument, and the slip's name."""
    x = point[worst.variable]
    cause = "mismatch" if given.shape == x.shape else "shape"
    slip = _slip_on_tape(problem, point, worst, given)
    numeric = np.array([probe.numeric for probe in worst.probes])
    if slip is None and numeric.size == x.size:
        slip = likeliest_slip(given, numeric.reshape(x.shape))
    elif slip is None and given.shape == x.shape:
        slip = likeliest_slip(np.array([probe.claimed for probe in worst.probes]), numeric)
    if slip is not None:
        line = quote(slip.record.site) if slip.record else None
        return Finding(cause, slip.message, quote=line), slip.kind
    if cause == "shape":
        return Finding(cause, f"Its shape must be {x.shape}, but it is {given.shape}."), None
    return Finding(cause, "None of the usual slips gives these numbers."), None


def _slip_on_tape(
    problem: Problem, point: Point, worst: Comparison, given: np.ndarray
) -> Slip | None:
    """Plain NumPy code usually runs on tensors too, and a tape can name many more slips."""
    try:
        tape = problem.record(point)
        check = check_backward(tape, {tape.sources[worst.variable]: given * problem.unit})
    except Exception:  # Any code at all is allowed here, and much of it refuses a tensor.
        return None
    [verdict] = check.verdicts.values()
    expected = verdict.expected / problem.unit
    allowed = 1e-3 * largest(expected)
    is_sound = all(
        abs(expected[probe.element] - probe.numeric) <= allowed for probe in worst.probes
    )
    return verdict.slips[0] if is_sound and verdict.slips else None
