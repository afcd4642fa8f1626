"""Finding the op whose rule is at fault.

Perturb one input and record again: that gives a finite-difference tangent for every value on the
tape. An op's rule must turn the tangents of its inputs into that of its output. The discrepancies,
each weighted by the gradient there, add up to the whole error, so the largest one names the op.
"""

from collections import defaultdict
from collections.abc import Iterable
from itertools import count

import numpy as np

from autodiff.analysis.arrays import value_of
from autodiff.analysis.records import dense_contribution, input_of
from autodiff.core.record import Record
from autodiff.core.rules import FLAT
from autodiff.core.tensor import Array, Tensor
from autodiff.provenance.names import key_of
from autodiff.transforms.forward import push
from autodiff.tutor.check_grad.problem import Point, Problem, moved
from autodiff.tutor.elements import is_inexact, largest
from autodiff.tutor.findings import KEEP_A_TENSOR, Finding, quote
from autodiff.tutor.inquiry import Inquiry


class Perturbation:
    """A function's graph at a point, and the tangent of each of its values along one step."""

    def __init__(self, problem: Problem, point: Point, variable: int, step: Array) -> None:
        points = [moved(point, variable, sign * step) for sign in (0, -1, 1)]
        graphs = [Inquiry(problem.record(each)) for each in points]
        self.graph = graphs[0]
        self.graph.differentiate()
        self.programs = [_program(graph.records) for graph in graphs]
        self.triples = list(zip(*[graph.records for graph in graphs], strict=False))
        self.tangents: dict[int, Array] = {}
        (here, below, above), distance = self.programs, 2 * largest(step)
        for records in self.triples if here == below == above else ():
            for x, low, high in zip(*[(*r.inputs, *r.outputs) for r in records], strict=True):
                if is_inexact(x):
                    self.tangents[key_of(x)] = (value_of(high) - value_of(low)) / distance

    def slopes(self, record: Record, forward: bool = False) -> tuple[float, float]:
        """The target's slope by way of this op: as measured, and as the op's rule gives it."""
        graph, tangents = self.graph, self.tangents
        upstream = [graph.gradients.get(y.serial) for y in record.outputs]
        real = sum(map(_product, upstream, [tangents.get(y.serial) for y in record.outputs]))
        given = [tangents.get(x.serial) if isinstance(x, Tensor) else None for x in record.inputs]
        if forward and real and any(tangent is not None for tangent in given):
            return real, sum(map(_product, upstream, push(record, given)))
        steps = graph.steps_of(record)
        terms = [_product(dense_contribution(s), tangents.get(input_of(s).serial)) for s in steps]
        return real, sum(terms)

    def blame(self, forward: bool) -> tuple[Finding, Record | None]:
        """What is at fault and, if that is an op's rule in reverse mode, the op's record."""
        graph = self.graph
        slopes = [(*self.slopes(record, forward), record) for record in graph.records]
        real, claimed, worst = max(slopes, key=lambda s: abs(s[0] - s[1]), default=(0, 0, None))
        # A "constant" that moves with the input was computed from it, off the tape.
        sources = {x.serial for x in graph.tape.sources}
        for record, x in [(r, operand) for r in graph.records for operand in r.inputs]:
            is_constant = graph.producer(x) is None and key_of(x) not in sources
            counts = key_of(x) in graph.gradients or (record is worst and key_of(x) < 0)
            if is_constant and counts and largest(self.tangents.get(key_of(x), 0.0)) > 0:
                message = "An operand here changes with the input, but the tape sees a constant."
                finding = Finding("left_tape", message, KEEP_A_TENSOR).at(record)
                return self._exit(x) or finding, None
        if worst is None or abs(real - claimed) <= 1e-7 * max(abs(real), abs(claimed)):
            return self._exit(None) or Finding("unclear", "No one op accounts for it."), None
        if graph.tape.registry.gradient_of(worst.op) == FLAT:
            message = f"{graph.label(worst)} hides a real dependence from the derivative."
            return Finding("stop_gradient", message, "Check that this is meant.").at(worst), None
        rule = f"The {'forward-mode rule' if forward else 'rule'} of {graph.label(worst)}"
        message = f"{rule} disagrees with how that op's result moves when its inputs are perturbed."
        return Finding("rule", message).at(worst), None if forward else worst

    def special_case(self) -> Finding | None:
        """A test such as `x == 0` that comes out one way here, and the other way on both sides."""
        message = "The code takes a branch at this very point that it takes on neither side of it."
        repair = "Remove the special case, or give it the right slope as well as the right value."
        for records in self.triples:
            if len({record.op.name for record in records}) > 1:
                break
            at, left, right = [value_of(record.outputs[0]) for record in records]
            if at.dtype == bool and np.array_equal(left, right) and not np.array_equal(at, left):
                return Finding("branch", message, repair).at(records[0])
        here, below, above = self.programs  # `if x:` runs no comparison, but changes what follows.
        return Finding("branch", message, repair) if here != below == above else None

    def _exit(self, constant: Array) -> Finding | None:
        """The read that took a value off the tape: if possible, one that gave this constant."""
        exits = self.graph.tape.exits
        same = [read for read in exits if np.array_equal(value_of(read[0]), value_of(constant))]
        for tensor, how, site in same or exits:
            message = f"{self.graph.code(tensor)} leaves the tape through {how}."
            if not same and len(exits) > 1:
                message += " Any other such read may be the cause too."
            return Finding("left_tape", message, KEEP_A_TENSOR, quote=quote(site))
        return None


def _program(records: Iterable[Record]) -> list[tuple[str, list[int]]]:
    """Each op's name, and its tensors numbered as they first appear."""
    numbers: defaultdict[int, int] = defaultdict(count().__next__)
    return [
        (r.op.name, [numbers[x.serial] for x in (*r.inputs, *r.outputs) if isinstance(x, Tensor)])
        for r in records
    ]


def _product(g: Array, tangent: Array) -> float:
    if g is None or tangent is None:
        return 0.0
    return float(np.nansum(value_of(g) * value_of(tangent)).real)
