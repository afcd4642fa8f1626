"""`ad.check_grad`: a gradient against central differences, and what a failure means."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from autodiff.analysis.arrays import value_of
from autodiff.analysis.records import kink_at
from autodiff.analysis.words import number
from autodiff.core.contexts import unobserved
from autodiff.core.errors import InputError, LeavesTapeError, RuleError
from autodiff.core.tensor import Array
from autodiff.core.tree import leaves, tree_map
from autodiff.guards.registry import GradientRegistry
from autodiff.transforms.arguments import Argnums
from autodiff.tutor.check_backward.answers import is_blank
from autodiff.tutor.check_backward.report import NO_SLIP
from autodiff.tutor.check_grad import slips
from autodiff.tutor.check_grad.blame import Perturbation
from autodiff.tutor.check_grad.differences import Comparison, Differences, most_serious
from autodiff.tutor.check_grad.problem import Arguments, Point, Problem, Unanswered, fresh
from autodiff.tutor.check_grad.report import GradCheck
from autodiff.tutor.elements import brief, is_finite, largest_finite, only
from autodiff.tutor.explain import explain
from autodiff.tutor.findings import Finding, quote
from autodiff.tutor.inquiry import Inquiry

ENGINE: Any = object()
"""The default for `backward` and `gradient`, since None there is an exercise not yet done."""


def check_grad(
    f: Callable[..., Any],
    *args: Any,
    backward: Any = ENGINE,
    gradient: Any = ENGINE,
    argnums: Argnums | None = None,
    order: int = 1,
    registry: GradientRegistry | None = None,
    rtol: float = 1e-5,
    seed: int = 0,
    reveal: bool = True,
) -> GradCheck:
    """Check a gradient of `f` at `args` against central differences in float64.

    By default it is the engine's, in both modes, and with `order=2` its own derivative too.
    `backward` checks a plain NumPy layer: `backward(dout, cache)` if `f` returns `(out, cache)`,
    else `backward(dout, *args)`. `gradient` checks `gradient(*args)`, or a ready value.
    `reveal=False` keeps the right numbers out of the report, for exercises.
    """
    is_engine, random = backward is ENGINE and gradient is ENGINE, np.random.default_rng(seed)
    if order not in (1, 2) or (order == 2 and not is_engine):
        raise InputError("order must be 1, or 2 where the engine itself computes the gradient.")
    if backward is not ENGINE and gradient is not ENGINE:
        raise InputError("Give either backward= or gradient=, not both.")

    def run(values: Sequence[Array]) -> tuple[Any, ...]:
        result = f(*arguments.at(values))  # A layer may return `(out, cache)`.
        has_cache = backward is not ENGINE and isinstance(result, tuple) and len(result) == 2
        return result if has_cache else (result,)

    def by_hand(point: Point) -> Point:
        if backward is ENGINE:
            return arguments.per_variable(gradient(*arguments.at(point)) if can_move else gradient)
        returned = backward(tree_map(fresh, problem.seed), *(run(point)[1:] or arguments.at(point)))
        return [g / problem.unit for g in arguments.per_variable(returned)]

    try:
        if any(map(is_blank, (f, backward, gradient))) or any(x is Ellipsis for x in args):
            raise Unanswered("there is nothing to check yet")
        if not callable(f) or not (backward is ENGINE or callable(backward)):
            raise InputError("check_grad takes functions, not their results: check_grad(f, x).")
        arguments, can_move = Arguments(f, args, argnums), gradient is ENGINE or callable(gradient)
        with unobserved(), np.errstate(all="ignore"):
            for_weights = random if gradient is ENGINE else None  # `gradient` is that of a sum.
            problem = Problem(lambda x: run(x)[0], arguments, is_engine, registry, for_weights)
            checker = _Checker(problem, None if is_engine else by_hand, can_move, rtol, seed)
            report = checker.run(GradCheck(True, unchecked=arguments.unchecked, reveal=reveal))
            if report.ok and order == 2:
                second = Problem(problem.reverse_mode, arguments, True, registry, random)
                report = replace(checker, problem=second).run(report, ["second order"])
            return report
    except Unanswered as blank:
        return GradCheck(False, Finding("unanswered", f"Not answered yet: {blank}"))


@dataclass
class _Checker:
    problem: Problem
    by_hand: Callable[[Point], Point] | None  # The learner's gradient, or None for the engine's.
    can_move: bool  # Whether the gradient can be had at other points.
    rtol: float
    seed: int

    def run(self, report: GradCheck, modes: Sequence[str] = ()) -> GradCheck:
        problem = self.problem
        differences = Differences(problem, problem.point, self.rtol, self.seed)
        if not modes and (finding := self._why_uncheckable(differences.here)):
            return replace(report, ok=False, finding=finding)
        # A registry's rules apply in reverse mode only.
        own = ["reverse"] if problem.registry else ["reverse", "forward"]
        for mode in modes or (["yours"] if self.by_hand else own):
            try:
                comparisons = self._compare(differences, mode)
            except (RuleError, LeavesTapeError) as error:  # A rule may be for reverse mode only.
                if mode == "second order":
                    finding = Finding("rule", str(error))
                    return replace(report, ok=False, worst=None, finding=finding)
                if mode != "forward":
                    raise
                return replace(report, notes=[f"Forward mode was not checked. {error}"])
            if most_serious(comparisons).status != "agrees":
                report, comparisons = self._diagnose(report, comparisons)
            elif not report.finding:
                probes = [c.worst for c in report.comparisons + comparisons if c.worst]
                report = replace(report, worst=max(probes, key=lambda p: p.error, default=None))
            report = replace(report, comparisons=report.comparisons + comparisons)
            if not report.ok:
                note = "The result is an array, so it was given a random upstream gradient."
                return replace(report, notes=[note] if problem.is_weighted else [])
        return report

    def _why_uncheckable(self, here: np.ndarray) -> Finding | None:
        """Differences prove nothing unless the function has one finite value, that of NumPy."""
        problem = self.problem
        if not np.array_equal(here, problem.terms(problem.result(problem.point)), equal_nan=True):
            repair = "Fix its randomness: seed a generator inside it, or pass the mask in."
            return Finding("random", "The function gives different results for one input.", repair)
        if not is_finite(here):
            return self._not_finite(None)
        try:
            plain = [] if self.by_hand else leaves(problem.function(problem.point))
        except Exception:  # It is written for tensors alone, as with `.numpy()`.
            return None
        recorded = leaves(problem.record(problem.point).target) if plain else []
        for a, b in zip(map(value_of, plain), map(value_of, recorded), strict=False):
            noise = math.sqrt(problem.eps) * max(largest_finite(a), 1e-4)
            if a.size != b.size or not np.allclose(a.ravel(), b.ravel(), 0, noise):
                message = f"On plain arrays the function gives {brief(a)}, on tensors {brief(b)}."
                return Finding("other_value", message, "Look for code that tests a value's type.")
        return None

    def _compare(self, differences: Differences, mode: str) -> list[Comparison]:
        gradients = (self.by_hand or self.problem.reverse_mode)(differences.point)
        return differences.compare(mode, list(map(value_of, gradients)))

    def _nearby(self, point: Point, distance: float) -> Point:
        shares = partial(np.random.default_rng([self.seed, int(1 / distance)]).uniform, 0.3, 1)
        return [np.asarray(x + distance * (np.abs(x) + 0.1) * shares(x.shape)) for x in point]

    def _perturbation(self, point: Point, worst: Comparison) -> Perturbation | None:
        if self.by_hand or (probe := worst.worst) is None:
            return None
        step = probe.slope.step * probe.unit * only(probe.element, point[worst.variable].shape)
        return Perturbation(self.problem, point, worst.variable, step)

    def _diagnose(
        self, report: GradCheck, comparisons: list[Comparison]
    ) -> tuple[GradCheck, list[Comparison]]:
        point, worst = self.problem.point, most_serious(comparisons)
        report = replace(report, ok=False, worst=worst.worst, first_wrong=worst.name)
        if worst.status == "not finite":
            return replace(report, finding=self._not_finite(worst)), comparisons
        if worst.status == "unclear":
            message = "Rounding error swamps the finite differences here, so they prove nothing."
            finding = Finding("unclear", message, "Try a point where the value is smaller.")
            return replace(report, first_wrong=None, finding=finding), comparisons
        perturbation = self._perturbation(point, worst)
        kink = self._kink(comparisons) or (perturbation and perturbation.special_case())
        if not kink:
            return self._mismatch(report, point, worst, perturbation), comparisons
        # A kink is a matter of one point. A bug is still there a little way off.
        point = self._nearby(point, 1e-3) if self.can_move else point
        off = self._compare(Differences(self.problem, point, self.rtol, self.seed), worst.mode)
        if (other := most_serious(off)).status in ("differs", "wrong shape"):
            return self._mismatch(report, point, other, self._perturbation(point, other)), off
        if worst.status == "kink":
            return replace(report, ok=True, first_wrong=None, finding=kink), comparisons
        kink = kink.adding("The rules hold nearby, but here they give a wrong slope.")
        return replace(report, finding=kink), comparisons

    def _mismatch(
        self, report: GradCheck, point: Point, worst: Comparison, perturbation: Perturbation | None
    ) -> GradCheck:
        problem, i, found = self.problem, worst.variable, []
        points = [point, *[self._nearby(point, far) for far in (0.3, 0.1) if self.can_move]]
        finding = Finding("mismatch", NO_SLIP)
        if perturbation:
            finding, record = perturbation.blame(forward=worst.mode == "forward")
            if record:
                search = partial(slips.in_rule, problem, i, perturbation.graph.position(record))
                found = slips.at_every_point(points, search)
                finding = finding if found else finding.adding(NO_SLIP)
        elif self.by_hand:
            if (shape := self.by_hand(point)[i].shape) != point[i].shape:
                finding = Finding("shape", f"Its shape must be {point[i].shape}, not {shape}.")
            search = partial(slips.in_gradient, problem, i, self.by_hand, not self.can_move)
            if found := slips.at_every_point(points, search):
                quoted = quote(found[0].record.site if found[0].record else None)
                finding = replace(finding, message=found[0].message, quote=quoted)
        if point is not problem.point:
            finding = finding.adding("(Your point is a special one, so this is from close by.)")
        report = replace(report, worst=worst.worst, first_wrong=worst.name)
        return replace(report, finding=finding, slips=found)

    def _kink(self, comparisons: list[Comparison]) -> Finding | None:
        finding = Finding("kink", "", "Check at a point a little way off.")
        if probe := next((p for c in comparisons for p in c.probes if p.slope.is_kink), None):
            sides = f"{number(probe.slope.left)} on the left and {number(probe.slope.right)}"
            finding = finding.adding(f"At `{probe.name}` the slope is {sides} on the right.")
        graph = None if self.by_hand else Inquiry(self.problem.record(self.problem.point))
        if graph and (record := next(filter(kink_at, graph.records), None)):
            sentence = f"Here {graph.label(record)} is on its kink: {kink_at(record)}."
            return finding.adding(sentence).at(record)
        return finding if finding.message else None

    def _not_finite(self, worst: Comparison | None) -> Finding:
        if not self.by_hand:
            tape = self.problem.record(self.problem.point)
            explanation = explain(tape, source=worst and tape.sources[worst.variable])
            if explanation.symptom in ("nan", "infinite", "undefined"):
                return replace(explanation.findings[0], cause="not_finite")
        if worst and worst.worst and math.isfinite(worst.worst.numeric):
            message = "The function has a finite slope here, but the gradient is not finite."
            return Finding("not_finite", message, "Look for a division by zero or an overflow.")
        message = "The function is not finite at this point, or right beside it."
        return Finding("not_finite", message, "Check at a point well inside its domain.")
