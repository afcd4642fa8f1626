"""Finding the op whose rule is at fault.

Nudge one input and record again: that shows how every value on the tape really moves. An op's
rule must turn the movement of its inputs into that of its output. The shortfalls, each weighted
by the gradient there, add up to the whole error, so the largest one names the culprit.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from autodiff.analysis.arrays import value_of
from autodiff.analysis.records import dense_contribution, input_of
from autodiff.core.record import Record
from autodiff.core.rules import FLAT
from autodiff.core.tensor import Array, Tensor
from autodiff.provenance.names import key_of
from autodiff.transforms.forward import push
from autodiff.tutor.check_grad.problem import Point, Problem, dot, moved
from autodiff.tutor.elements import is_inexact, largest
from autodiff.tutor.findings import KEEP_A_TENSOR, Finding, finding_at, quote
from autodiff.tutor.inquiry import Inquiry

_UNCLEAR = Finding("unclear", "The evidence does not single out one op.")


class Nudge(NamedTuple):
    variable: int
    direction: Array
    step: float

    def around(self, problem: Problem, point: Point) -> list[Inquiry]:
        """The function's graph at a point, just below it and just above it."""
        shifts = [sign * self.step * self.direction for sign in (0, -1, 1)]
        return [Inquiry(problem.record(moved(point, self.variable, shift))) for shift in shifts]


class Shortfall(NamedTuple):
    """How fast an op really moves the target, and how fast its rule says that it does."""

    record: Record
    real: float
    claimed: float


class Motion:
    """A differentiated graph, and the rate at which a nudge moves each of its values."""

    def __init__(self, problem: Problem, point: Point, nudge: Nudge) -> None:
        self.graph, below, above = nudge.around(problem, point)
        self.graph.differentiate()
        self.rates: dict[int, Array] = {}
        if _ops(below) == _ops(self.graph) == _ops(above):
            for records in zip(self.graph.records, below.records, above.records, strict=True):
                for x, low, high in zip(*[(*r.inputs, *r.outputs) for r in records], strict=True):
                    if is_inexact(x):
                        self.rates[key_of(x)] = (value_of(high) - value_of(low)) / (2 * nudge.step)

    def shortfalls(self, forward: bool = False) -> Iterator[Shortfall]:
        graph, rates = self.graph, self.rates
        by_rule: dict[int, float] = defaultdict(float)
        for step in graph.steps:
            rate = rates.get(input_of(step).serial)
            by_rule[step.record.outputs[0].serial] += _dot(dense_contribution(step), rate)
        for record in graph.records:
            upstream = [graph.gradients.get(y.serial) for y in record.outputs]
            if all(g is None for g in upstream):
                continue
            real = sum(map(_dot, upstream, [rates.get(y.serial) for y in record.outputs]))
            claimed = by_rule[record.outputs[0].serial]
            tangents = [rates.get(getattr(x, "serial", 0)) for x in record.inputs]
            if forward and any(tangent is not None for tangent in tangents):
                pushed = push(record.op, tangents, record.output, record.inputs, record.attr_values)
                claimed = sum(map(_dot, upstream, pushed))
            yield Shortfall(record, real, claimed)


def blame(motion: Motion, forward: bool) -> tuple[Finding, Record | None]:
    """What is at fault and, if that is an op's rule, the op's record."""
    graph = motion.graph
    nothing = (None, 0.0, 0.0)
    record, real, claimed = max(
        motion.shortfalls(forward), key=lambda s: abs(s[1] - s[2]), default=nothing
    )
    if unexplained := _moving_constant(graph, motion.rates, record):
        return unexplained, None
    if record is None or abs(real - claimed) <= 1e-7 * max(abs(real), abs(claimed)):
        return _exit(graph) or _UNCLEAR, None
    label = graph.label(record)
    if graph.tape.registry.gradient_of(record.op) == FLAT:
        message = f"{label} hides a real dependence from the derivative, but not from differences."
        return finding_at(record, "stop_gradient", message, "If that is meant, all is well."), None
    message = (
        f"The {'forward-mode ' if forward else ''}rule of {label} disagrees with how that op's "
        "own result moves when its inputs are nudged."
    )
    return finding_at(record, "rule", message), record


def special_case(problem: Problem, point: Point, nudge: Nudge) -> Finding | None:
    """A test such as `x == 0` that comes out one way here, and the other way on both sides."""
    here, below, above = nudge.around(problem, point)
    message = "The code takes a route at this very point that it takes on neither side of it."
    repair = "Remove the special case, or give it the right slope as well as the right value."
    for record, low, high in zip(here.records, below.records, above.records, strict=False):
        if not record.op.name == low.op.name == high.op.name:
            break
        if record.outputs[0].dtype == np.bool_:
            at, left, right = [value_of(r.outputs[0]) for r in (record, low, high)]
            if np.array_equal(left, right) and not np.array_equal(at, left):
                return finding_at(record, "branch", message, repair)
    # `if x:` runs no comparison, but still changes the ops that follow.
    return Finding("branch", message, repair) if _ops(here) != _ops(below) == _ops(above) else None


def _ops(graph: Inquiry) -> list[str]:
    return [record.op.name for record in graph.records]


def _dot(a: Array, b: Array) -> float:
    if a is None or b is None:
        return 0.0
    return dot(np.nan_to_num(value_of(a)), np.nan_to_num(value_of(b)))


def _moving_constant(
    graph: Inquiry, rates: dict[int, Array], worst: Record | None
) -> Finding | None:
    """A "constant" that moves with the input was computed from it, off the tape."""
    sources = {x.serial for x in graph.tape.sources}
    for record in graph.records:
        for x in record.inputs:
            is_constant = graph.producer(x) is None and key_of(x) not in sources
            counts = key_of(x) in graph.gradients or (record is worst and not isinstance(x, Tensor))
            if is_constant and counts and largest(rates.get(key_of(x), 0.0)) > 0:
                message = "An operand here changes with the input, but the tape sees a constant."
                here = finding_at(record, "left_tape", message, KEEP_A_TENSOR)
                return _exit(graph, x) or here
    return None


def _exit(graph: Inquiry, constant: Array = None) -> Finding | None:
    """The read that took a value off the tape: if possible, one that gave this constant."""
    exits = graph.tape.exits
    if not exits:
        return None
    same = [read for read in exits if np.array_equal(value_of(read[0]), value_of(constant))]
    tensor, how, site = (same or exits)[0]
    message = f"{graph.element(tensor)} leaves the tape through {how}, and no gradient follows it."
    if not same and len(exits) > 1:
        message += f" It is the first of {len(exits)} such reads, and any of them may be the cause."
    return Finding("left_tape", message, KEEP_A_TENSOR, quote(site), serial=tensor.serial)
