"""One gradient to be explained, and the test of whether a change to the program cures it."""

import math
from dataclasses import dataclass, replace

import numpy as np

from autodiff.analysis.arrays import value_of
from autodiff.analysis.words import number
from autodiff.core.tensor import Array, Tensor
from autodiff.tutor.elements import brief, largest
from autodiff.tutor.experiments import Change, Replay
from autodiff.tutor.findings import Finding
from autodiff.tutor.inquiry import Inquiry

TINY, HUGE = 1e-6, 1e6
"""The bounds on a gradient's largest element, relative to the seed."""

NOT_FINITE = ("nan", "infinite", "undefined")
SYMPTOMS = (*NOT_FINITE, "missing", "zero", "huge", "tiny", "healthy")
"""The gravest first."""


@dataclass(frozen=True)
class Question:
    graph: Inquiry
    source: Tensor
    asked: np.ndarray  # A mask of the source's elements.

    @property
    def gradient(self) -> np.ndarray:
        x = self.source
        return np.asarray(self.graph.gradients.get(x.serial, np.zeros(x.shape, x.dtype)))

    @property
    def symptom(self) -> str:
        return self._symptom_of(self.gradient, [y.data for y in self.graph.targets])

    def cured_by(self, change: Change) -> np.ndarray | None:
        """The gradient of the changed program, if the symptom is gone there."""
        graph = self.graph
        seeded = [y for y in graph.targets if y.key in graph.seeds]
        try:
            replay = Replay(graph.records, change, graph.tape.registry)
            targets, seeds = [replay(y.data) for y in seeded], [graph.seeds[y.key] for y in seeded]
            gradient = value_of(replay.tape.gradient(targets, replay(self.source), seeds))
        except Exception:  # A change that the program cannot take is no cure.
            return None
        after = self._symptom_of(gradient, targets)
        is_cured = after not in NOT_FINITE if self.symptom in NOT_FINITE else after == "healthy"
        return gradient if is_cured else None

    def with_tested_repair(self, finding: Finding) -> Finding:
        """Try the finding's repairs in turn, and keep the first that works."""
        for words, change in finding.untried:
            if (gradient := self.cured_by(change)) is not None:
                shown = gradient if self.asked.all() else gradient[self.asked].squeeze()
                evidence = f"With this change the gradient is {brief(shown)}."
                if shown.size > 4:
                    size = number(largest(shown))
                    evidence = f"With this change the gradient's largest element is {size}."
                return replace(finding, repair=words, evidence=evidence, untried=())
        return replace(finding, untried=())

    def _symptom_of(self, gradient: Array, targets: list[Tensor]) -> str:
        size = largest(gradient[self.asked])
        seed = max(map(largest, self.graph.seeds.values()), default=1.0)
        if not math.isfinite(size):
            return "nan" if math.isnan(size) else "infinite"
        if not all(np.isfinite(value_of(y)).all() for y in targets):
            return "undefined"
        if size < TINY * seed or size == 0:
            return "tiny" if size else "zero"
        return "huge" if size > HUGE * seed else "healthy"
