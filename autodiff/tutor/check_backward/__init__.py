"""`ad.check_backward` marks like a teacher: an error counts once, not again in each later step."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from autodiff.analysis.records import arrival, kink_at
from autodiff.core.contexts import unobserved
from autodiff.core.errors import InputError
from autodiff.core.record import Record, Step
from autodiff.core.tape import Tape
from autodiff.core.tensor import Array, Tensor
from autodiff.core.tree import Tree
from autodiff.interop.operands import conjugate
from autodiff.provenance.names import without_iteration
from autodiff.tutor.check_backward.answers import is_blank, is_same, read_answer
from autodiff.tutor.check_backward.report import NO_SLIP, BackwardCheck, Verdict
from autodiff.tutor.check_backward.slips import Derivation, confirmed
from autodiff.tutor.elements import is_inexact, largest, largest_finite, peak_of, precision
from autodiff.tutor.experiments import rounding_noise, run_with, sweep_again
from autodiff.tutor.findings import on_line, quote
from autodiff.tutor.inquiry import Inquiry


def check_backward(
    tape: Tape,
    gradients: Mapping[Any, Any],
    target: Tree = None,
    *,
    rtol: float | None = None,
    reveal: bool = True,
) -> BackwardCheck:
    """Check gradients derived by hand, given by variable name, and name the likely slip.

    An answer of None or `...` counts as not answered yet. `reveal=False` keeps the right
    numbers out of the report, for exercises.
    """
    with unobserved(), np.errstate(all="ignore"):
        graph, answers, names = Inquiry(tape, target), dict[int, Verdict](), set[str]()
        gradients = {} if is_blank(gradients) else gradients
        if not isinstance(gradients, Mapping):
            raise InputError('Give the gradients in a dict, by variable name: {"x": dx, "W": dW}.')
        for key, answer in gradients.items():
            if (x := _asked_for(graph, key)).serial in answers:
                raise InputError("Two of the answers are for the same tensor. Give each one once.")
            name = key if isinstance(key, str) else graph.unique_name(x, names)
            names.add(name)
            answers[x.serial] = Verdict(name, "unanswered", x, read_answer(name, answer))
        graph.differentiate([answer.tensor for answer in answers.values()])
        return BackwardCheck(_Marker(graph, answers, rtol).mark(), reveal)


def _asked_for(graph: Inquiry, key: Any) -> Tensor:
    x = graph.named(key)
    if isinstance(x, np.ndarray):
        raise InputError(f"{key} is a plain array, and has no gradient. Make it with ad.tensor.")
    if not isinstance(x, Tensor):
        raise InputError(f"An answer's key must be a variable's name or a tensor, not {key!r}.")
    if not is_inexact(x) or not graph.tape.is_watching(x):
        why = "the tape does not watch it" if is_inexact(x) else f"its dtype is {x.dtype}"
        raise InputError(f"{graph.names.describe(x)} has no gradient to check: {why}.")
    return x


class _Marker:
    """Judges each answer against the tape, and against the learner's own earlier answers."""

    def __init__(self, graph: Inquiry, answers: dict[int, Verdict], rtol: float | None) -> None:
        self.graph, self.answers, self.rtol = graph, answers, rtol
        self.given = {k: conjugate(a.given) for k, a in answers.items() if a.given is not None}
        self.eps = precision([*self.given.values(), *graph.gradients.values()])
        self.noise = {k: largest(g) for k, g in rounding_noise(graph, self.eps, trials=3).items()}
        # Perturbing an exact zero changes nothing, yet another formula may leave rounding error.
        floor = 16 * self.eps * max(map(largest_finite, graph.gradients.values()), default=0.0)
        for serial, g in graph.gradients.items():
            if not g.any():
                self.noise[serial] = max(self.noise[serial], floor)
        # At a kink, the gradients from just below it and from just above it are right too.
        sides = (-1, 1) if any(map(kink_at, graph.records)) else ()
        beside = [[_beside_kink(record, side) for record in graph.records] for side in sides]
        self.sides = [sweep_again(graph, records) for records in beside]

        # The backward pass as the learner would have run it: right rules on their own answers.
        self.steps: list[Step] = []
        self.implied: dict[int, Array] = {}  # What each answer should be, given the earlier ones.
        swept = sweep_again(graph, graph.records, self._learners_gradient, self.steps.append)
        self.implied = swept | self.implied

    def mark(self) -> dict[str, Verdict]:
        verdicts: dict[str, Verdict] = {}
        blamed: dict[int, Verdict] = {}  # For a tensor, the wrong answer that reaches it.
        order = {x.serial: x for x in self.graph.backward_order()}
        for serial, x in (order | {k: answer.tensor for k, answer in self.answers.items()}).items():
            above = [y.serial for step in self.graph.steps_into(x) for y in step.record.outputs]
            if culprits := [blamed[y] for y in above if y in blamed]:
                blamed[serial] = max(culprits, key=lambda culprit: culprit.element is None)
            if answer := self.answers.get(serial):
                verdicts[answer.name] = verdict = self._verdict(answer, blamed.get(serial))
                if verdict.status == "wrong":
                    blamed[serial] = verdict
                elif verdict.status == "correct":
                    blamed.pop(serial, None)
        return verdicts

    def _learners_gradient(self, x: Tensor, implied: Array) -> Array:
        if x.serial not in self.given:
            return implied
        self.implied[x.serial], given = implied, self.given[x.serial]
        if self._agrees(x, self.graph.gradients[x.serial]):
            return self.graph.gradients[x.serial]
        return given[()] if given.shape == x.shape else implied

    def _agrees(self, x: Tensor, expected: Array) -> bool:
        rtol = max(1e-6, math.sqrt(self.eps)) if self.rtol is None else self.rtol
        noise = self.noise.get(x.serial, 0.0)
        return is_same(self.given[x.serial], expected, rtol, noise, rounded=self.rtol is None)

    def _verdict(self, verdict: Verdict, culprit: Verdict | None) -> Verdict:
        graph, x, given = self.graph, verdict.tensor, self.given.get(verdict.tensor.serial)
        verdict = replace(verdict, expected=(expected := graph.gradient_of(x)))
        implied = np.asarray(self.implied.get(x.serial, 0 * expected))
        agrees = partial(self._agrees, x)
        if given is None:
            return verdict
        if agrees(conjugate(expected)) or (agrees(implied) and not culprit):
            return replace(verdict, status="correct")
        if any(agrees(side.get(x.serial, expected)) for side in self.sides):
            return replace(verdict, status="correct", message="It takes one side of a kink.")
        if culprit and agrees(implied):
            message = f"This step is right, but it starts from the wrong `{culprit.name}`."
            return replace(verdict, status="inherited", message=message)
        if culprit and culprit.element is None:
            message = f"It cannot be judged until `{culprit.name}` has the right shape."
            return replace(verdict, status="unclear", message=message)

        derivation, steps = Derivation(graph, self.steps, x, self.given), graph.steps_into(x)
        slips = confirmed([derivation.slips(given, implied, agrees, one_point=True)])
        if slips:
            message = slips[0].message
        elif given.shape != x.shape:
            message = f"A gradient has the shape of its tensor, {x.shape}, not {given.shape}."
        elif not np.isfinite(expected).all():
            message = "The tape's own gradient is not finite here. Ask ad.explain why."
        elif x.serial not in graph.gradients:
            message = "No gradient reaches this tensor from the target, so its gradient is zero."
        else:
            uses = ", ".join(dict.fromkeys(_use(graph, step) for step in steps[:4]))
            message = f"{NO_SLIP} Derive it again from {uses or 'the seed'}."
        lone_use = steps[0].record if len(steps) == 1 else None
        record = (slips[0].record if slips else None) or lone_use
        element = peak_of(given - conjugate(expected)) if given.shape == x.shape else None
        verdict = replace(verdict, status="wrong", message=message, slips=tuple(slips))
        return replace(verdict, element=element, quote=quote(record.site) if record else None)


def _use(graph: Inquiry, step: Step) -> str:
    """The result that a step starts from. Where several share a name, the line tells which."""
    name = graph.code(arrival(step)[0])
    if (plain := without_iteration(name)) == name:
        return name
    return f"{'the write to ' if step.record.op.writes else ''}{plain}{on_line(step.record)}"


def _beside_kink(record: Record, side: int) -> Record:
    """The record as it would be just below (-1) or just above (1) the kink that it is on."""
    floats = [
        i for i, x in enumerate(record.inputs) if isinstance(x, Tensor) and x.dtype.kind == "f"
    ]
    if not floats or record.op.outputs != 1 or not kink_at(record):
        return record
    x = np.asarray(record.inputs[floats[0]]._value, float)
    ramp = np.arange(1, x.size + 1).reshape(x.shape)  # Unequal steps also break ties.
    return run_with(record, floats[0], x + side * ramp * np.spacing(np.abs(x)))
