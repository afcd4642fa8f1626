"""Judging each answer of a derivation: correct, wrong, or wrong only by inheritance."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from autodiff.analysis.arrays import twin, value_of
from autodiff.analysis.records import kink_at, with_input
from autodiff.core.record import Record, Step
from autodiff.core.tensor import Array, Tensor
from autodiff.tutor.check_backward.answers import is_same
from autodiff.tutor.check_backward.report import NO_SLIP, Verdict
from autodiff.tutor.check_backward.slips import Derivation, confirmed
from autodiff.tutor.elements import largest, peak_of, precision
from autodiff.tutor.experiments import (
    Gradients,
    rounding_noise,
    run_kernel,
    steps_by_input,
    sweep_again,
)
from autodiff.tutor.findings import quote
from autodiff.tutor.inquiry import Inquiry


class Marker:
    """Marks like a teacher: an error costs once, and is then carried forward."""

    def __init__(
        self,
        graph: Inquiry,
        tensors: dict[str, Tensor],
        given: dict[str, np.ndarray | None],
        rtol: float | None,
    ) -> None:
        self.graph, self.tensors, self.given = graph, tensors, given
        eps = precision([*given.values(), *graph.gradients.values()])
        self.rtol = max(1e-6, math.sqrt(eps)) if rtol is None else rtol
        self.accepts_rounding = rtol is None
        self.noise = {key: largest(g) for key, g in rounding_noise(graph, eps, trials=3).items()}
        # An exact zero has no digits to shake, yet another way of computing it may leave a crumb.
        sizes = {serial: largest(g) for serial, g in graph.gradients.items()}
        crumb = 16 * eps * max(filter(math.isfinite, sizes.values()), default=0.0)
        for serial in [serial for serial, size in sizes.items() if size == 0]:
            self.noise[serial] = max(self.noise[serial], crumb)
        self.references = [graph.gradients, *_one_sided(graph)]
        self.answered = {x.serial: name for name, x in tensors.items() if given[name] is not None}

        # The sweep as the learner would have run it: right rules, applied to their own answers.
        steps: list[Step] = []
        self.implied: dict[int, Array] = {}  # What each answer should be, given the earlier ones.
        swept = sweep_again(
            graph,
            graph.records,
            self._their_gradient,
            lambda step: steps.append(step._replace(total=None)),
        )
        self.implied = swept | self.implied
        self.into = steps_by_input(steps)

    def mark(self) -> dict[str, Verdict]:
        verdicts: dict[str, Verdict] = {}
        blamed: dict[int, str] = {}  # For a tensor, the wrong answer that reaches it.
        names = {x.serial: name for name, x in self.tensors.items()}
        reached = [x.serial for x in self.graph.backward_order()]
        for serial in dict.fromkeys([*reached, *names]):
            steps = self.into.get(serial, ())
            above = [y.serial for step in steps for y in step.record.outputs]
            if culprits := [blamed[y] for y in above if y in blamed]:
                blamed[serial] = max(culprits, key=self._is_misshapen)
            if serial in names:
                name = names[serial]
                verdicts[name] = verdict = self._verdict(name, blamed.get(serial))
                if verdict.status == "wrong":
                    blamed[serial] = name
                elif verdict.status == "correct":
                    blamed.pop(serial, None)
        return verdicts

    def _their_gradient(self, x: Tensor, implied: Array) -> Array:
        if x.serial not in self.answered:
            return implied
        self.implied[x.serial] = implied
        given = self.given[self.answered[x.serial]]
        assert given is not None
        if self._agrees(x, given, self.graph.gradients[x.serial]):
            return self.graph.gradients[x.serial]
        return given[()] if given.shape == x.shape else implied

    def _is_misshapen(self, name: str) -> bool:
        given = self.given[name]
        return given is not None and given.shape != self.tensors[name].shape

    def _agrees(self, x: Tensor, given: np.ndarray, expected: Array) -> bool:
        noise = self.noise.get(x.serial, 0.0)
        return is_same(given, expected, self.rtol, noise, self.accepts_rounding)

    def _verdict(self, name: str, culprit: str | None) -> Verdict:
        x, given = self.tensors[name], self.given[name]
        zeros = np.zeros(x.shape)
        expected, *others = [np.array(found.get(x.serial, zeros)) for found in self.references]
        implied = np.asarray(self.implied.get(x.serial, zeros))
        verdict = Verdict(name, "correct", x, given, expected)
        if given is None:
            return replace(verdict, status="unanswered")
        agrees = partial(self._agrees, x, given)
        if agrees(expected):
            return verdict
        if any(map(agrees, others)):
            return replace(verdict, message="It takes one side of a kink.")
        if agrees(implied):
            message = f"This step is right, but it starts from the wrong `{culprit}`."
            return replace(verdict, status="inherited", message=message) if culprit else verdict
        if culprit and self._is_misshapen(culprit):
            message = f"It cannot be judged until `{culprit}` has the right shape."
            return replace(verdict, status="unclear", message=message)

        derivation = Derivation(self.graph, self.into, x, self.answered)
        slips = confirmed([derivation.slips(given, implied, agrees, alone=True)])
        if slips and slips[0].record:
            records = [slips[0].record]
        else:
            records = [step.record for step in self.into.get(x.serial, ())]
        return replace(
            verdict,
            status="wrong",
            message=slips[0].message if slips else self._without_a_slip(x, given, expected),
            slips=tuple(slips),
            element=peak_of(given - expected) if given.shape == x.shape else None,
            quote=quote(records[0].site) if len(records) == 1 else None,
        )

    def _without_a_slip(self, x: Tensor, given: np.ndarray, expected: np.ndarray) -> str:
        if given.shape != x.shape:
            return f"A gradient has the shape of its tensor, {x.shape}, but this has {given.shape}."
        if not np.isfinite(expected).all():
            return "The tape's own gradient is not finite here. Ask ad.explain why."
        if x.serial not in self.graph.gradients:
            return "No gradient reaches this tensor from the target, so its gradient is zero."
        steps = self.graph.steps_into(x)
        uses = dict.fromkeys(f"`{self.graph.name_above(step)}`" for step in steps[:4])
        advice = f"Derive it again from {', '.join(uses)}." if uses else "It is the seed."
        return f"{NO_SLIP} {advice}"


def _one_sided(graph: Inquiry) -> list[Gradients]:
    """If an op sits on a kink, the gradients from just below it and from just above it."""
    kinked = {id(r) for r in graph.records if r.op.outputs == 1 and kink_at(r)}
    if not kinked:
        return []

    def nudged(record: Record, direction: int) -> Record:
        floats = [isinstance(x, Tensor) and x.dtype.kind == "f" for x in record.inputs]
        if id(record) not in kinked or not any(floats):
            return record
        position = floats.index(True)
        x = record.inputs[position]
        value = value_of(x).astype(float)
        ramp = np.arange(1, x.size + 1).reshape(x.shape)  # Unequal nudges also break ties.
        moved = value + direction * ramp * np.spacing(np.abs(value))
        record = with_input(record, position, twin(x, moved))
        return record._replace(output=twin(record.output, run_kernel(record)))

    return [
        sweep_again(graph, [nudged(record, direction) for record in graph.records])
        for direction in (-1, 1)
    ]
