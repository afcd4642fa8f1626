"""Checking a gradient against central differences in float64, and saying what a failure means."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from autodiff.analysis.arrays import value_of
from autodiff.analysis.records import kink_at
from autodiff.analysis.words import number
from autodiff.core.errors import LeavesTapeError, RuleError
from autodiff.core.tensor import Array
from autodiff.core.tree import leaves
from autodiff.guards.registry import GradientRegistry
from autodiff.tutor.check_backward.report import NO_SLIP
from autodiff.tutor.check_grad import claims
from autodiff.tutor.check_grad.blame import Motion, Nudge, blame, special_case
from autodiff.tutor.check_grad.comparison import Comparison, compare, gravest
from autodiff.tutor.check_grad.differences import Differences
from autodiff.tutor.check_grad.problem import Arguments, Point, Problem, nearby
from autodiff.tutor.check_grad.report import GradCheck
from autodiff.tutor.check_grad.slips import slips_in_gradient, slips_in_rule
from autodiff.tutor.elements import brief, largest_finite, only
from autodiff.tutor.explain import explain
from autodiff.tutor.findings import Finding, finding_at, quote
from autodiff.tutor.inquiry import Inquiry

ENGINE: Any = object()
"""The default for `backward` and `gradient`, since None there is an exercise not yet done."""


class Checker:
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
        if self.is_engine and (finding := self._other_value()):
            return GradCheck(False, finding=finding)
        report = GradCheck(True, is_weighted=problem.is_weighted)
        for mode, differences in self._modes(order):
            try:
                comparisons = self._compare(differences, mode)
            except (RuleError, LeavesTapeError) as error:
                if mode != "forward":
                    raise
                report = replace(report, skipped=str(error))  # The rule is for reverse mode only.
                continue
            report = replace(report, comparisons=report.comparisons + comparisons)
            if any(comparison.status != "agrees" for comparison in comparisons):
                report = self._diagnose(report, differences.problem, mode, comparisons)
            if not report.ok:
                return report
        probes = [c.worst for c in report.comparisons if c.worst and c.status == "agrees"]
        return replace(
            report, worst=report.worst or max(probes, key=lambda probe: probe.error, default=None)
        )

    def _other_value(self) -> Finding | None:
        """Differences of a function that is not the one that NumPy runs would prove nothing."""
        problem = self.problem
        try:
            plain = [value_of(y) for y in leaves(problem.function(problem.point))]
        except Exception:  # It is written for tensors alone, as with `.numpy()`.
            return None
        recorded = [value_of(y) for y in leaves(problem.record(problem.point).target)]
        for a, b in zip(plain, recorded, strict=False):
            noise = math.sqrt(problem.eps) * max(largest_finite(a), 1e-4)
            if a.size != b.size or not np.allclose(a.ravel(), b.ravel(), 0, noise):
                message = (
                    f"On plain arrays the function gives {brief(a)}, but on tensors {brief(b)}."
                )
                return Finding("value", message, "Look for code that tests an argument's type.")
        return None

    def _modes(self, order: int) -> Iterator[tuple[str, Differences]]:
        first = self.problem
        differences = Differences(first, first.point, self.rtol, self.random)
        yield ("reverse" if self.is_engine else "yours"), differences
        if self.is_engine and first.registry is None:  # A registry has no say in forward mode.
            yield "forward", differences
        if order == 2:
            gradient = claims.gradient_function(first)
            second = Problem(gradient, first.names, first.point, True, first.registry, self.random)
            yield "second order", Differences(second, first.point, self.rtol, self.random)

    def _compare(self, differences: Differences, mode: str) -> list[Comparison]:
        problem, point = differences.problem, differences.point
        gradients = (
            self.theirs(point) if mode == "yours" else claims.by_reverse_mode(problem, point)
        )
        forward = partial(claims.by_forward_mode, problem, point) if mode == "forward" else None
        return compare(differences, mode, gradients, forward)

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
        if kink is None and self.is_engine and worst.worst:
            kink = special_case(problem, point, _nudge(worst, point))
        if kink is not None and self.can_move:
            # A kink is a matter of one point. A bug is still there a little way off.
            point = nearby(point, self.random, 1e-3)
            comparisons = self._compare(Differences(problem, point, self.rtol, self.random), mode)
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
        report = self._explain_mismatch(report, problem, point, worst)
        if point is problem.point or report.finding is None:
            return report
        message = (
            f"{report.finding.message} (Your point is a special one, so this is from close by.)"
        )
        return replace(report, finding=replace(report.finding, message=message))

    def _explain_mismatch(
        self, report: GradCheck, problem: Problem, point: Point, worst: Comparison
    ) -> GradCheck:
        further = [nearby(point, self.random, distance) for distance in (0.3, 0.1)]
        points = [point, *further] if self.can_move else [point]
        if self.is_engine:
            motion = Motion(problem, point, _nudge(worst, point))
            finding, record = blame(motion, worst.mode == "forward")
            if record is None or worst.mode == "forward":
                return replace(report, finding=finding)
            slips = slips_in_rule(problem, points, worst.variable, motion.graph.position(record))
            message = finding.message if slips else f"{finding.message} {NO_SLIP}"
            return replace(report, finding=replace(finding, message=message), slips=slips)
        slips = slips_in_gradient(problem, points, worst, self.theirs)
        finding = Finding("mismatch", NO_SLIP)
        if worst.status == "misshapen":
            shape, given = point[worst.variable].shape, self.theirs(point)[worst.variable].shape
            finding = Finding("shape", f"Its shape must be {shape}, but it is {given}.")
        if slips:
            site = slips[0].record and slips[0].record.site
            finding = replace(finding, message=slips[0].message, quote=quote(site))
        return replace(report, finding=finding, slips=slips)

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
        graph = Inquiry(problem.record(problem.point)) if self.is_engine else None
        for record in graph.records if graph else ():
            if graph and (convention := kink_at(record)):
                message += f" {graph.label(record)} sits on its kink: {convention}."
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


def _nudge(worst: Comparison, point: Point) -> Nudge:
    probe = worst.worst
    assert probe is not None and probe.element is not None
    direction = probe.unit * only(probe.element, point[worst.variable].shape)
    return Nudge(worst.variable, direction, probe.step)
