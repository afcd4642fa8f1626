"""Finding what stops a gradient: follow the starved elements forward, to where the flow ends."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from autodiff.analysis.arrays import value_of
from autodiff.analysis.records import dense_contribution, input_of
from autodiff.analysis.words import number
from autodiff.core.paths import ancestors
from autodiff.core.record import Record, Step
from autodiff.core.rules import FLAT
from autodiff.core.tensor import Array, Tensor
from autodiff.tutor.elements import anywhere, first_true
from autodiff.tutor.finding import Finding, finding_at
from autodiff.tutor.graph import BackwardGraph
from autodiff.tutor.probes import fed_by

CANCELS = (
    "This may well be right: to first order the target does not change with this value. "
    "If the target is an array, remember that a seed of ones differentiates its sum."
)


class Stop(NamedTuple):
    """An edge that the gradient does not cross."""

    record: Record
    position: int
    result: Tensor
    elements: Array  # A mask of the result.
    starved: Array  # A mask of the input.

    @property
    def input(self) -> Tensor:
        x: Tensor = self.record.inputs[self.position]
        return x


def places_where_it_stops(
    graph: BackwardGraph, source: Tensor, mask: Array, noise: dict[int, float]
) -> Iterator[Finding | Stop]:
    """The edges that block it, and findings for the tensors at which it cancels or has no seed."""
    behind = ancestors(
        [_without_body(record) for record in graph.records], [y.data for y in graph.targets]
    )
    starved = {source.serial: mask}
    yield from _at_tensor(graph, source, mask, noise)
    for record in graph.records:
        for y in [y for y in record.outputs if y.serial in behind]:
            for position, x in enumerate(record.inputs):
                if isinstance(x, Tensor) and x.serial in starved:
                    stop, onward = _cross(graph, record, position, y, starved[x.serial], noise)
                    if stop is not None:
                        yield stop
                    if onward is not None:
                        starved[y.serial] = onward | starved.get(y.serial, False)
            if y.serial in starved:
                yield from _at_tensor(graph, y, starved[y.serial], noise)


def _without_body(record: Record) -> Record:
    """The gradient of a custom-gradient function goes round its body, flat ops and all."""
    if record.op.name != "CustomGradient":
        return record
    return record._replace(inputs=record.inputs[record.attr_values["results"] :])


def _cross(
    graph: BackwardGraph,
    record: Record,
    position: int,
    y: Tensor,
    starved: Array,
    noise: dict[int, float],
) -> tuple[Stop | None, Array]:
    """Whether this edge stops a gradient, and which elements of `y` had none to give."""
    fed = fed_by(record, position, starved, y)
    if is_flat(graph, record, position) or y.dtype.kind != "f" or not anywhere(fed):
        return Stop(record, position, y, fed, starved), None
    quiet = fed & (abs(graph.gradients.get(y.serial, 0.0)) <= noise.get(y.serial, 0.0))
    if is_relu(record, position):  # One that is off often silences the next op too, as in h * h.
        quiet = quiet & (y._value != 0)
    onward = quiet if anywhere(quiet) else None
    if not anywhere(blocked := fed & ~quiet):
        return None, onward
    step = step_of(graph, record, position)
    if step is not None and anywhere(_loud(step, starved, noise)):
        return None, onward  # It arrives, and is then cancelled.
    return Stop(record, position, y, blocked, starved), onward


def is_flat(graph: BackwardGraph, record: Record, position: int) -> bool:
    rules = graph.tape.registry.gradient_of(record.op)
    if rules == FLAT:
        return True
    return isinstance(rules, tuple) and (position >= len(rules) or rules[position] is None)


def step_of(graph: BackwardGraph, record: Record, position: int) -> Step | None:
    steps = graph.into.get(record.inputs[position].serial, ())
    return next(
        (s for s in steps if s.record.output is record.output and s.position == position), None
    )


def _loud(step: Step, mask: Array, noise: dict[int, float]) -> Array:
    return mask & (abs(dense_contribution(step)) > noise.get(input_of(step).serial, 0.0))


def _at_tensor(
    graph: BackwardGraph, x: Tensor, mask: Array, noise: dict[int, float]
) -> Iterator[Finding]:
    steps = graph.into.get(x.serial, [])
    if x.serial in graph.seeds and not steps:
        message = f"The seed of `{graph.names.element(x, first_true(mask))}` is 0."
        repair = "Give that element a seed other than 0."
        yield Finding("zero_seed", message, repair, serial=x.serial)
    loud = [step for step in steps if _loud(step, mask, noise).any()] if len(steps) > 1 else []
    if loud:
        index = first_true(_loud(loud[0], mask, noise))
        terms = [
            f"{number(dense_contribution(step)[index])} through `{graph.name_above(step)}`"
            for step in loud[:4]
        ]
        listed = ", ".join(terms) + (f" and {len(loud) - 4} more" if len(loud) > 4 else "")
        message = f"The contributions to `{graph.names.element(x, index)}` cancel: {listed}."
        yield finding_at(loud[0].record, "cancellation", message, CANCELS, index)


def is_relu(record: Record, position: int) -> bool:
    """It may be written `relu(x)`, `np.maximum(x, 0)` or `x * (x > 0)`."""
    if record.op.name not in ("Maximum", "Mul"):
        return record.op.name == "Relu"
    x, other = value_of(record.inputs[position]), value_of(record.inputs[1 - position])
    if record.op.name == "Maximum":
        return not other.any()
    return other.dtype.kind == "b" and np.array_equal(other, x > 0)
