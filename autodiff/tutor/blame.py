"""Finding the op whose rule is at fault.

Nudge one input and record again: that shows how every value on the tape really moves. An op's
rule must turn the movement of its inputs into that of its output. The shortfalls, each weighted
by the gradient there, add up to the whole error, so the largest one names the culprit.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from autodiff.analysis.arrays import value_of
from autodiff.analysis.graph import Graph
from autodiff.analysis.records import dense_contribution, input_of, op_label
from autodiff.core.record import Record
from autodiff.core.rules import FLAT
from autodiff.core.tensor import Array, Tensor
from autodiff.provenance.names import key_of
from autodiff.transforms.forward import push
from autodiff.tutor.elements import Index, largest, only
from autodiff.tutor.finding import KEEP_A_TENSOR, Finding, finding_at, left_the_tape
from autodiff.tutor.graph import BackwardGraph
from autodiff.tutor.names import Names
from autodiff.tutor.probes import map_upstream, pull
from autodiff.tutor.problem import Point, Problem, moved
from autodiff.tutor.slips import likeliest_slip

_UNCLEAR = Finding("unclear", "The evidence does not single out one op.")


def blame(
    problem: Problem, point: Point, variable: int, index: Index, step: float, forward: bool
) -> Finding:
    graph = BackwardGraph(Names(problem.record(point)))
    below, above = _either_side(problem, point, variable, index, step)
    if not [r.op for r in below] == [r.op for r in graph.records] == [r.op for r in above]:
        return _UNCLEAR
    rates = {}
    for records in zip(graph.records, below, above, strict=True):
        for x, low, high in zip(*[(*r.inputs, *r.outputs) for r in records], strict=True):
            if value_of(x).dtype.kind == "f":
                rates[key_of(x)] = (value_of(high) - value_of(low)) / (2 * step)

    suspects = list(_shortfalls(graph, rates, forward))
    record, real, claimed = max(suspects, key=lambda s: abs(s[1] - s[2]), default=(None, 0.0, 0.0))
    unexplained = _moving_constant(graph, rates, record)
    if unexplained is not None:
        return unexplained
    if record is None or abs(real - claimed) <= 1e-7 * max(abs(real), abs(claimed)):
        return _exit(graph) or _UNCLEAR
    return _accuse(graph, record, real, claimed, forward)


def special_case(
    problem: Problem, point: Point, variable: int, index: Index, step: float
) -> Finding | None:
    """A test such as `x == 0` that comes out one way here, and the other way on both sides."""
    here = Graph(problem.record(point), differentiate=False).records
    below, above = _either_side(problem, point, variable, index, step)
    message = "The code takes a route at this very point that it takes on neither side of it."
    repair = "Remove the special case, or give it the right slope as well as the right value."
    for record, low, high in zip(here, below, above, strict=False):
        if not record.op is low.op is high.op:
            break
        if record.outputs[0].dtype == np.bool_:
            at, left, right = [value_of(r.outputs[0]) for r in (record, low, high)]
            if np.array_equal(left, right) and not np.array_equal(at, left):
                return finding_at(record, "branch", message, repair)
    # `if x:` runs no comparison, but still changes the ops that follow.
    ops, left_ops, right_ops = [[r.op for r in records] for records in (here, below, above)]
    return Finding("branch", message, repair) if ops != left_ops == right_ops else None


def _either_side(
    problem: Problem, point: Point, variable: int, index: Index, step: float
) -> list[list[Record]]:
    nudge = step * only(index, point[variable].shape)
    points = [moved(point, variable, sign * nudge) for sign in (-1, 1)]
    return [Graph(problem.record(each), differentiate=False).records for each in points]


def _shortfalls(
    graph: BackwardGraph, rates: dict[int, Array], forward: bool
) -> Iterator[tuple[Record, float, float]]:
    """For each op, how fast it really moves the target, and how fast its rule says."""
    by_rule: dict[int, float] = defaultdict(float)
    for step in graph.steps:
        rate = rates[input_of(step).serial]
        by_rule[step.record.outputs[0].serial] += _dot(dense_contribution(step), rate)
    for record in graph.records:
        upstream = [graph.gradients.get(y.serial) for y in record.outputs]
        if all(g is None for g in upstream):
            continue
        real = sum(map(_dot, upstream, [rates.get(y.serial) for y in record.outputs]))
        claimed = by_rule[record.outputs[0].serial]
        if forward:
            tangents = [
                rates.get(x.serial) if isinstance(x, Tensor) else None for x in record.inputs
            ]
            if any(tangent is not None for tangent in tangents):
                pushed = push(record.op, tangents, record.output, record.inputs, record.attr_values)
                claimed = sum(map(_dot, upstream, pushed))
        yield record, real, claimed


def _dot(a: Array, b: Array) -> float:
    if a is None or b is None:
        return 0.0
    return float(np.nansum(value_of(a) * value_of(b)))


def _moving_constant(
    graph: BackwardGraph, rates: dict[int, Array], worst: Record | None
) -> Finding | None:
    """A "constant" that moves with the input was computed from it, off the tape."""
    sources = {x.serial for x in graph.tape.sources}
    for record in graph.records:
        for x in record.inputs:
            is_constant = key_of(x) not in graph.producers and key_of(x) not in sources
            counts = key_of(x) in graph.gradients or (record is worst and not isinstance(x, Tensor))
            if is_constant and counts and largest(rates.get(key_of(x), 0.0)) > 0:
                message = "An operand here changes with the input, but the tape sees a constant."
                here = finding_at(record, "left_tape", message, KEEP_A_TENSOR)
                return _exit(graph, x) or here
    return None


def _exit(graph: BackwardGraph, constant: Array = None) -> Finding | None:
    """The read that took a value off the tape: if possible, one that gave this constant."""
    exits = graph.tape.exits
    if not exits:
        return None
    same = [read for read in exits if np.array_equal(value_of(read[0]), value_of(constant))]
    tensor, how, site = (same or exits)[0]
    message = f"`{graph.names(tensor)}` leaves the tape through {how}, and no gradient follows it."
    if not same and len(exits) > 1:
        message += f" It is the first of {len(exits)} such reads, and any of them may be the cause."
    return left_the_tape(tensor, site, message)


def _accuse(
    graph: BackwardGraph, record: Record, real: float, claimed: float, forward: bool
) -> Finding:
    label = op_label(record)
    if graph.tape.registry.gradient_of(record.op) == FLAT:
        message = f"{label} hides a real dependence from the derivative, but not from differences."
        return finding_at(record, "stop_gradient", message, "If that is meant, all is well.")
    message = (
        f"The {'forward-mode ' if forward else ''}rule of {label} disagrees with how that op's "
        "own result moves when its inputs are nudged."
    )
    if not forward and _ignores_upstream(graph, record):
        return finding_at(record, "rule", message, "Multiply by the upstream gradient, `g`.")
    slip = likeliest_slip(np.array(claimed), np.array(real))
    return finding_at(record, "rule", message, slip.message if slip else "Derive that rule again.")


def _ignores_upstream(graph: BackwardGraph, record: Record) -> bool:
    for step in graph.steps:
        if step.record.output is record.output and largest(dense_contribution(step)) > 0:
            doubled = pull(graph, step, map_upstream(step, lambda g: 2 * g))
            if np.array_equal(doubled, dense_contribution(step)):
                return True
    return False
