"""Judging each answer of a derivation: correct, wrong, or wrong only by inheritance."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from autodiff.core.record import Step
from autodiff.core.tensor import Array, Tensor
from autodiff.tutor.elements import Index, largest, peak_of
from autodiff.tutor.finding import Quote, quote
from autodiff.tutor.graph import BackwardGraph, steps_by_input
from autodiff.tutor.probes import one_sided, precision, rounding_noise, sweep_again
from autodiff.tutor.slips import Slip
from autodiff.tutor.stretch import Stretch


@dataclass(frozen=True)
class Verdict:
    """What became of one answer."""

    name: str
    status: str  # "correct", "wrong", "inherited", "unclear" or "unanswered".
    tensor: Tensor
    given: np.ndarray | None
    expected: np.ndarray
    message: str = ""
    slips: tuple[Slip, ...] = ()  # All that fit the answer, the likeliest first.
    element: Index | None = None  # The worst one.
    quote: Quote | None = None

    @property
    def slip(self) -> str | None:
        return self.slips[0].kind if self.slips else None


class Marker:
    """Marks like a teacher: an error costs once, and is then carried forward."""

    def __init__(
        self,
        graph: BackwardGraph,
        tensors: dict[str, Tensor],
        given: dict[str, np.ndarray | None],
        rtol: float | None,
    ) -> None:
        self.graph, self.tensors, self.given = graph, tensors, given
        eps = precision([*given.values(), *graph.gradients.values()])
        self.rtol = max(1e-6, math.sqrt(eps)) if rtol is None else rtol
        self.accepts_rounding = rtol is None
        self.noise = rounding_noise(graph, eps, trials=3)
        # An exact zero has no digits to shake, yet another way of computing it may leave a crumb.
        sizes = {serial: largest(g) for serial, g in graph.gradients.items()}
        crumb = 16 * eps * max(filter(math.isfinite, sizes.values()), default=0.0)
        for serial in [serial for serial, size in sizes.items() if size == 0]:
            self.noise[serial] = max(self.noise[serial], crumb)
        self.references = [graph.gradients, *one_sided(graph)]
        self.answered = {x.serial: name for name, x in tensors.items() if given[name] is not None}

        # The sweep as the learner would have run it: right rules, applied to their own answers.
        steps: list[Step] = []
        self.implied: dict[int, Array] = {}  # What each answer should be, given the earlier ones.
        swept = sweep_again(graph, graph.records, self._their_gradient, steps.append)
        self.implied = swept | self.implied
        self.into = steps_by_input(steps)

    def mark(self) -> dict[str, Verdict]:
        verdicts: dict[str, Verdict] = {}
        blamed: dict[int, str] = {}  # For a tensor, the wrong answer that reaches it.
        names = {x.serial: name for name, x in self.tensors.items()}
        reached = [x.serial for x in self.graph.backward_order()]
        for serial in dict.fromkeys([*reached, *names]):
            above = [
                y.serial for step in self.graph.into.get(serial, ()) for y in step.record.outputs
            ]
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
        if given.shape != np.shape(expected):
            return False
        noise = self.noise.get(x.serial, 0.0)
        if np.allclose(given, expected, self.rtol, noise, equal_nan=True):
            return True
        # A number that was worked out on paper comes rounded, as 1.716 for 1.71634.
        is_near = largest(given - expected) <= 0.03 * largest(expected)
        if not (self.accepts_rounding and is_near):
            return False
        roundings = (np.round(expected, decimals) for decimals in range(2, 9))
        return any(np.allclose(given, rounded, 1e-12, 0) for rounded in roundings)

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

        slips = Stretch(self.graph, self.into, x, self.answered).slips(given, implied, agrees)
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
        steps = self.graph.into.get(x.serial, [])
        uses = dict.fromkeys(f"`{self.graph.name_above(step)}`" for step in steps[:4])
        advice = f"Derive it again from {', '.join(uses)}." if uses else "It is the seed."
        return f"None of the usual slips gives these numbers. {advice}"
