"""Checking a gradient against central differences in float64, and saying what a failure means."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from autodiff.analysis.records import kink_at, op_label
from autodiff.analysis.tidying import restored_records
from autodiff.analysis.words import number
from autodiff.core.contexts import unobserved
from autodiff.core.errors import InputError, LeavesTapeError, RuleError
from autodiff.core.tensor import Array
from autodiff.guards.registry import GradientRegistry
from autodiff.transforms.arguments import Argnums
from autodiff.tutor import claims
from autodiff.tutor.answers import is_blank
from autodiff.tutor.blame import blame, special_case
from autodiff.tutor.by_hand import blame_by_hand
from autodiff.tutor.comparison import Comparison, Probe, compare, gravest
from autodiff.tutor.explain import explain
from autodiff.tutor.finding import Finding, finding_at
from autodiff.tutor.problem import Arguments, Point, Problem, Unanswered

ENGINE: Any = object()
"""The default for `backward` and `gradient`, since None there is an exercise not yet done."""


@dataclass(frozen=True, repr=False)
class GradCheck:
    ok: bool
    comparisons: list[Comparison] = field(default_factory=list)
    finding: Finding | None = None
    worst: Probe | None = None
    first_wrong: str | None = None  # The argument.
    slip: str | None = None
    unchecked: list[str] = field(default_factory=list)
    is_weighted: bool = False
    skipped: str = ""  # Why forward mode could not run.

    @property
    def cause(self) -> str | None:
        return self.finding.cause if self.finding else None

    @property
    def op(self) -> str | None:
        """The name of the op whose rule is at fault, or that sits on a kink."""
        return self.finding.op if self.finding else None

    def __bool__(self) -> bool:
        return self.ok


def check_grad(
    f: Any,
    args: Sequence[Any],
    backward: Any,
    gradient: Any,
    argnums: Argnums | None,
    order: int,
    registry: GradientRegistry | None,
    rtol: float,
    seed: int,
) -> GradCheck:
    is_engine = backward is ENGINE and gradient is ENGINE
    if order not in (1, 2) or (order == 2 and not is_engine):
        raise InputError("order must be 1, or 2 where the engine itself computes the gradient.")
    if backward is not ENGINE and gradient is not ENGINE:
        raise InputError("Give either backward= or gradient=, not both.")
    try:
        if any(map(is_blank, (f, backward, gradient))) or any(x is Ellipsis for x in args):
            raise Unanswered("there is nothing to check yet")
        if not callable(f) or not (backward is ENGINE or callable(backward)):
            raise InputError("check_grad takes functions, not their results: check_grad(f, x).")
        arguments = Arguments(f, args, argnums)
        with unobserved(), np.errstate(all="ignore"):
            checker = _Checker(f, arguments, backward, gradient, registry, rtol, seed)
            return replace(checker.run(order), unchecked=arguments.unchecked)
    except Unanswered as blank:
        return GradCheck(False, finding=Finding("unanswered", f"Not answered yet: {blank}."))


class _Checker:
    def __init__(
        self,
        f: Callable[..., Any],
        arguments: Arguments,
        backward: Any,
        gradient: Any,
        registry: GradientRegistry | None,
        rtol: float,
        seed: int,
    ) -> None:
        def function(values: Sequence[Array]) -> Any:
            result = f(*arguments.at(values))
            return result if backward is ENGINE else claims.split_cache(result)[0]

        self.rtol, self.random = rtol, np.random.default_rng(seed)
        self.is_engine = backward is ENGINE and gradient is ENGINE
        self.can_move = gradient is ENGINE or callable(gradient)
        names = [variable.name for variable in arguments.variables]
        weights = self.random if gradient is ENGINE else None
        self.problem = Problem(function, names, arguments.point, self.is_engine, registry, weights)
        self.theirs: Callable[[Point], Point] = partial(claims.by_gradient, gradient, arguments)
        if backward is not ENGINE:
            self.theirs = partial(claims.by_backward, f, backward, arguments, self.problem)

    def run(self, order: int) -> GradCheck:
        problem = self.problem
        here = problem.terms(problem.point)
        if not np.array_equal(here, problem.terms(problem.point), equal_nan=True):
            message = "The function gives different results for the same input."
            repair = "Fix its randomness: seed a generator inside it, or pass the mask in."
            return GradCheck(False, finding=Finding("random", message, repair))
        if not np.isfinite(here).all():
            return GradCheck(False, finding=self._not_finite(problem, None))
        report = GradCheck(True, is_weighted=problem.is_weighted)
        for mode, checked in self._modes(order):
            try:
                comparisons = self._compare(checked, mode, checked.point)
            except (RuleError, LeavesTapeError) as error:
                if mode != "forward":
                    raise
                report = replace(report, skipped=str(error))  # The rule is for reverse mode only.
                continue
            report = replace(report, comparisons=report.comparisons + comparisons)
            if any(comparison.status != "agrees" for comparison in comparisons):
                report = self._diagnose(report, checked, mode, comparisons)
            if not report.ok:
                return report
        probes = [c.worst for c in report.comparisons if c.worst and c.status == "agrees"]
        return replace(
            report, worst=report.worst or max(probes, key=lambda probe: probe.error, default=None)
        )

    def _modes(self, order: int) -> Iterator[tuple[str, Problem]]:
        first = self.problem
        yield ("reverse" if self.is_engine else "yours"), first
        if self.is_engine and first.registry is None:  # A registry has no say in forward mode.
            yield "forward", first
        if order == 2:
            gradient = claims.gradient_function(first)
            yield (
                "second order",
                Problem(gradient, first.names, first.point, True, first.registry, self.random),
            )

    def _compare(self, problem: Problem, mode: str, point: Point) -> list[Comparison]:
        gradients = (
            self.theirs(point) if mode == "yours" else claims.by_reverse_mode(problem, point)
        )
        forward = partial(claims.by_forward_mode, problem, point) if mode == "forward" else None
        return compare(problem, point, mode, gradients, forward, self.rtol, self.random)

    def _diagnose(
        self, report: GradCheck, problem: Problem, mode: str, comparisons: list[Comparison]
    ) -> GradCheck:
        point, worst = problem.point, gravest(comparisons)
        report = replace(report, ok=False, worst=worst.worst, first_wrong=worst.name)
        if worst.status == "not finite":
            return replace(report, finding=self._not_finite(problem, worst))
        if worst.status == "unclear":
            message = "Rounding swamps the differences here, so they prove nothing either way."
            repair = "Check at a point where the function's value is not far larger than its slope."
            return replace(report, first_wrong=None, finding=Finding("unclear", message, repair))

        kink = self._kink(problem, comparisons)
        if kink is None and self.is_engine and (probe := worst.worst):
            kink = special_case(problem, point, worst.variable, probe.element, probe.step)
        if kink is not None and self.can_move:
            # A kink is a matter of one point. A bug is still there a little way off.
            point = [
                np.asarray(x + 1e-3 * (np.abs(x) + 0.1) * self.random.uniform(0.3, 1, x.shape))
                for x in point
            ]
            comparisons = self._compare(problem, mode, point)
        if kink is not None and gravest(comparisons).status not in ("differs", "misshapen"):
            if worst.status == "kink":
                return replace(report, ok=True, first_wrong=None, finding=kink)
            message = f"{kink.message} The rules hold nearby, but here they give a wrong slope."
            return replace(report, finding=replace(kink, message=message))

        worst = gravest(comparisons)
        report = replace(report, worst=worst.worst, first_wrong=worst.name)
        if point is not problem.point:
            kept = [c for c in report.comparisons if c.mode != mode]
            report = replace(report, comparisons=kept + comparisons)
        slip, probe = None, worst.worst
        if self.is_engine and probe is not None:
            is_forward = mode == "forward"
            finding = blame(problem, point, worst.variable, probe.element, probe.step, is_forward)
        else:
            finding, slip = blame_by_hand(problem, point, worst, self.theirs(point)[worst.variable])
        if point is not problem.point:
            message = f"{finding.message} (Your point is a special one, so this is from close by.)"
            finding = replace(finding, message=message)
        return replace(report, finding=finding, slip=slip)

    def _kink(self, problem: Problem, comparisons: list[Comparison]) -> Finding | None:
        probes = [probe for c in comparisons for probe in c.probes if probe.sides]
        message = ""
        if probes and probes[0].sides:
            left, right = map(number, probes[0].sides)
            message = (
                f"The function has a kink or a jump at `{probes[0].name}`: its slope is {left} on "
                f"the left and {right} on the right, so there is no one derivative."
            )
        repair = "Check at a point a little way off."
        for record in restored_records(problem.record(problem.point)) if self.is_engine else ():
            if convention := kink_at(record):
                message += f" {op_label(record)} sits on its kink: {convention}."
                return finding_at(record, "kink", message.strip(), repair)
        return Finding("kink", message, repair) if probes else None

    def _not_finite(self, problem: Problem, worst: Comparison | None) -> Finding:
        if self.is_engine:
            tape = problem.record(problem.point)
            explanation = explain(tape, source=worst and tape.sources[worst.variable])
            if explanation.symptom in ("nan", "infinite", "undefined"):
                return replace(explanation.findings[0], cause="not_finite")
        if worst and worst.worst and math.isfinite(worst.worst.numeric):
            message = "The function has a finite slope here, but the gradient is not finite."
            return Finding("not_finite", message, "Look for a division by zero or an overflow.")
        message = "The function is not finite at this point, or right beside it."
        return Finding("not_finite", message, "Check at a point well inside its domain.")
