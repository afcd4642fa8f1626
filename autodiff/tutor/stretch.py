"""Naming the slip behind a wrong gradient: make each usual mistake, and see which one fits."""

from collections import deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import TypeVar

import numpy as np

from autodiff.analysis.records import arrival, dense_contribution, input_of, sweep_records
from autodiff.core.errors import RuleError
from autodiff.core.record import Step, as_tuple, first_serial
from autodiff.core.tensor import Array, Tensor
from autodiff.tutor.edge_slips import mistakes_on_edge, no_upstream
from autodiff.tutor.graph import BackwardGraph
from autodiff.tutor.probes import local_slope
from autodiff.tutor.slips import (
    FACTOR_HINT,
    SLIPS,
    Agrees,
    Slip,
    fitted_factor,
    slips_in_value,
    times,
)

T = TypeVar("T")

_ABOUT_SUMS = ("missing_sum", "wrong_axis")
_NEAREST = 48  # How many tensors between two answers are searched.
_ADD_UP = "Add the terms of all uses, with += and not =."


class Stretch:
    """The part of the backward pass that the learner did in one go, to arrive at one answer."""

    def __init__(
        self,
        graph: BackwardGraph,
        into: dict[int, list[Step]],
        x: Tensor,
        answered: Collection[int],
    ) -> None:
        self.graph, self.into, self.x = graph, into, x
        self.inner: dict[int, Tensor] = {}  # `x`, and the unanswered tensors above it.
        self.upstream: dict[int, tuple[Tensor, Array]] = {}  # Those that pass a gradient down.
        waiting = deque([x])
        while waiting and len(self.inner) < _NEAREST:
            tensor = waiting.popleft()
            self.inner[tensor.serial] = tensor
            for step in into.get(tensor.serial, ()):
                for y, g in zip(step.record.outputs, as_tuple(step.upstream), strict=True):
                    if g is not None and y.serial not in self.upstream:
                        self.upstream[y.serial] = (y, g)
                        if y.serial not in answered:
                            waiting.append(y)
        self.steps = [step for serial in self.inner for step in into.get(serial, ())]
        records = {first_serial(step.record): step.record for step in self.steps}
        self._records = [records[serial] for serial in sorted(records, reverse=True)]

    def effect(self, tensor: Tensor, g: Array) -> Array:
        """What a gradient at this tensor adds to the gradient of `x`."""
        if tensor.serial == self.x.serial:
            return g
        gradients = {tensor.serial: g}
        sweep_records(self._records, gradients, self.inner, [self.x.serial], self.graph.overrides)
        return gradients.get(self.x.serial, 0.0)

    def slips(self, given: np.ndarray, expected: np.ndarray, agrees: Agrees) -> list[Slip]:
        """Every kind of slip that would give this answer, the likeliest first."""
        found = list(slips_in_value(given, expected, agrees))
        by_shape = []
        for slip, tensor, right, mistaken in self._mistakes():
            if np.shape(mistaken) == given.shape != self.x.shape and slip.kind in _ABOUT_SUMS:
                message = f"{slip.message} (Going by its shape alone.)"
                by_shape.append(slip._replace(message=message))
            with suppress(ValueError, IndexError, RuleError):  # The learner would have met it too.
                if tensor.serial == self.x.serial and len(self.into[tensor.serial]) == 1:
                    predicted = mistaken
                else:
                    rest = expected - self.effect(tensor, right)
                    predicted = rest + self.effect(tensor, mistaken)
                if agrees(predicted):
                    found.append(slip)
        found += self._lone_branches(agrees)
        if given.shape == expected.shape and not found:
            found += self._scaled_branches(given, expected, agrees)
        found = found or by_shape
        by_kind = {slip.kind: slip for slip in reversed(found)}
        if "missing_sum" in by_kind:  # The graph's version can say why the sum is needed.
            by_kind["missing_sum"] = [slip for slip in found if slip.kind == "missing_sum"][-1]
        return sorted(by_kind.values(), key=lambda slip: (slip.is_fitted, SLIPS.index(slip.kind)))

    def _mistakes(self) -> Iterator[tuple[Slip, Tensor, Array, Array]]:
        """Each slip, with where it enters and the term as it should be and as it would be."""
        graph = self.graph
        for y, g in _ends(self.upstream.values()):
            record = graph.producers[y.serial]
            yield no_upstream(graph, record, y), y, g, np.ones_like(g)
            message = f"The term through `{graph.names(y)}` has the wrong sign."
            yield Slip("sign", message, record), y, g, -g
        for serial, tensor in self.inner.items():
            steps = self.into.get(serial, [])
            terms = [dense_contribution(step) for step in steps]
            for step, term in _ends(zip(steps, terms, strict=True)):
                for slip, mistaken in mistakes_on_edge(graph, step, term):
                    yield slip, tensor, term, mistaken
            if len(steps) < 2:
                continue
            total = sum(terms)
            slopes = sum(local_slope(graph, step) for step in steps)
            y, _ = arrival(steps[0])
            yield no_upstream(graph, steps[0].record, y), tensor, total, slopes
            used = f"`{graph.names(tensor)}` is used {len(steps)} times, so its gradient is a sum"
            for step, term in _ends(zip(steps, terms, strict=True)):
                through = f"the term through `{graph.name_above(step)}`"
                message = f"{used}, but only {through} is here. {_ADD_UP}"
                yield Slip("overwrite", message, step.record), tensor, total, term
                message = f"{used}, but {through} is missing. Was it overwritten?"
                yield Slip("overwrite", message, step.record), tensor, total, total - term

    def _lone_branches(self, agrees: Agrees) -> Iterator[Slip]:
        """One line may use `x` several times, and then overwrites the others with all its terms."""
        if len(self.into.get(self.x.serial, ())) > 2:
            for y, g in _ends(self.upstream.values()):
                if agrees(self.effect(y, g)):
                    message = f"Only the terms through `{self.graph.names(y)}` are here. {_ADD_UP}"
                    yield Slip("overwrite", message, self.graph.producers[y.serial])

    def _scaled_branches(self, given: Array, expected: Array, agrees: Agrees) -> Iterator[Slip]:
        # Each branch: the result that it comes through, the tensor that it reaches, and its term.
        branches = [(arrival(s)[0], input_of(s), dense_contribution(s)) for s in _ends(self.steps)]
        branches += [(y, y, g) for y, g in _ends(self.upstream.values())]
        for y, tensor, term in branches:
            branch = np.asarray(self.effect(tensor, term))
            if factor := fitted_factor(given, branch, expected - branch, agrees):
                through = f"The term through `{self.graph.names(y)}`"
                message = f"{through} is {times(factor)} what it should be. {FACTOR_HINT}"
                yield Slip("factor", message, self.graph.producers[y.serial])


def _ends(items: Iterable[T]) -> list[T]:
    """All of a short list. Of a long one, such as the uses of a weight in a loop, both ends."""
    listed = list(items)
    return listed if len(listed) <= 2 * _NEAREST else listed[:_NEAREST] + listed[-_NEAREST:]
