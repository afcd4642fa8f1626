"""Mark gradients that were derived by hand, against the tape of their forward pass."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

import autodiff as ad
from autodiff.course.feedback import FILL_IN, Case, Feedback, Function, Wrong, answered, is_blank
from autodiff.course.marking import compare
from autodiff.course.patterns import find_pattern, shape_of
from autodiff.course.shortcuts import forbid


class Derivation(NamedTuple):
    """A forward pass, and the gradients that a student derived for it, by variable name."""

    tape: ad.Tape
    gradients: Mapping[str, Any]
    target: Any = None
    is_shown: bool = True  # Whether the student can see the source of the forward pass.


def record_with_upstream(f: Function, case: Case, g: Any) -> ad.Tape:
    """The tape of one call of `f`, whose result has the upstream gradient `g`."""
    tape = ad.record(f, *case)
    tape.gradient(tape.target, tape.sources, seed=g, unconnected="zeros")
    return tape


def mark_gradients(
    derivations: Sequence[Derivation],
    names: Sequence[str],
    praise: str,
    *,
    rtol: float | None = 1e-6,
    reveal: bool = False,
) -> Feedback:
    """Mark the gradient of each of `names` as a part. With `rtol=None`, rounding is accepted.

    A mistake costs once: a gradient that follows correctly from a wrong one still earns its part.
    """
    parts = dict.fromkeys(names, True)
    reports, unreadable = [], None
    for tape, gradients, target, is_shown in derivations:
        if not isinstance(gradients, Mapping):
            answered(gradients)
            raise Wrong(f"Give a dict with a gradient for each of `{list(names)}`.")
        asked = {name: gradients.get(name, ...) for name in names}
        for name, given in asked.items():
            if not is_blank(given) and shape_of(given) is None:
                asked[name], unreadable = ..., name
        report = ad.check_backward(tape, asked, target, rtol=rtol, reveal=reveal)
        # Zero follows from zero and NaN from NaN whatever the step, so neither shows any work.
        carried = [name for name in report.named("inherited") if _is_informative(asked[name])]
        for name in set(names) - {*report.named("correct"), *carried}:
            parts[name] = False
        reports.append(report if is_shown else _without_line_numbers(report))
    if unreadable:
        message = f"The gradient of `{unreadable}` must be a number or an array of numbers."
        return Feedback("wrong", message, parts=parts)
    for report in reports:
        if first := report.first_wrong:
            sentences = [f"Look again at `{first}`."]
            verdicts = [each.verdicts[first] for each in reports]
            if not report.slip:
                yours, right = zip(*((v.given, v.expected) for v in verdicts), strict=True)
                sentences.append(find_pattern(yours, right, {}, reveal))
            if any(parts[other] for other in report.named("inherited")):
                sentences.append("A right step that starts from a wrong gradient earns its credit.")
            return Feedback("wrong", " ".join(filter(None, sentences)), report, parts)
    for report in reports:
        if not report.ok:
            message = f"The gradient of `{report.named('unanswered')[0]}` is missing."
            if report.named("correct"):
                return Feedback("unanswered", message, report, parts)
            return Feedback("unanswered", FILL_IN, parts=parts)
    return Feedback("right", praise, parts=parts)


def _without_line_numbers(report: Any) -> Any:
    verdicts = {name: replace(verdict, quote=None) for name, verdict in report.verdicts.items()}
    return replace(report, verdicts=verdicts)


def _is_informative(gradient: Any) -> bool:
    return bool(np.any(gradient) and np.isfinite(gradient).all())


def mark_staged(
    answer: Function, forward: Function, cases: Sequence[Case], names: Sequence[str], praise: str
) -> Feedback:
    """Mark a function that returns the result of `forward`, and a dict of gradients by hand."""
    forbid(answer, cases[0])
    if not isinstance(result := answer(*cases[0]), tuple):
        answered(result)
        raise Wrong("Return two things: the result of the forward pass, and a dict of gradients.")
    opening = "Leave the forward pass as it was given."
    compare(lambda *case: answer(*case)[0], forward, cases, opening=opening)
    derivations = [
        Derivation(ad.record(forward, *case), answer(*case)[1], is_shown=False) for case in cases
    ]
    return mark_gradients(derivations, names, praise)
