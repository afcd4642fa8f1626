"""One edge of a scene by itself: its local derivative, kinks and skipped NaNs, and its Jacobian."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from autodiff.analysis.arrays import (
    is_number,
    is_parallel,
    ones_like,
    quietly,
    replicas,
    separate,
    stacked,
    value_of,
)
from autodiff.analysis.flows import RunningSum
from autodiff.analysis.folds import Part
from autodiff.analysis.graph import Graph, Value
from autodiff.analysis.records import (
    dense_contribution,
    input_of,
    kink_at,
    upstream_by_serial,
    with_input,
)
from autodiff.analysis.scene import Edge, uses_of
from autodiff.core.backward import sweep
from autodiff.core.contexts import unobserved
from autodiff.core.record import Record, Step, descendants
from autodiff.core.tensor import Array, Tensor

_MOST_ELEMENTS = 64
_MOST_RULES = 600  # How many may be run to find one Jacobian.


class Term(NamedTuple):
    """One upstream element's part in one element of a contribution. Indices are flat."""

    upstream: int
    weight: float  # The Jacobian's entry.
    partner: int | None = None  # In a product, the other operand's element that the weight is.


@dataclass(frozen=True)
class Crossing:
    """The records that lie between an input `x` and an output `y`, and the gradient of `y`."""

    graph: Graph
    records: list[Record]
    x: Tensor
    y: Tensor
    upstream: Array
    position: int | None

    @classmethod
    def of(cls, graph: Graph, edge: Edge, value: Value, upstream: RunningSum) -> Self | None:
        part = edge.head.part
        if part is None or part.size > _MOST_RULES:
            return None
        records = graph.records[part.start : part.stop]
        y = upstream.value.data
        if "c" in (value.data.dtype.kind, y.dtype.kind):
            return None  # A function such as conj or abs has no complex derivative.
        crossing = cls(graph, records, value.data, y, upstream.total, edge.position)
        return crossing if edge.position is None else crossing._with_x(separate(value.data))

    @property
    def is_elementwise(self) -> bool:
        return self.position is not None and self.records[0].op.family == "elementwise"

    @property
    def partner(self) -> int | None:
        """The position of the other operand, if this is a product of two arrays."""
        record = self.records[0]
        if self.position is None or record.op.family != "bilinear" or len(record.inputs) != 2:
            return None
        return None if is_number(record.inputs[1 - self.position]) else 1 - self.position

    def derivative(self) -> Array | None:
        """The factor that multiplies the upstream gradient, if the Jacobian is that simple."""
        if not self.is_elementwise and any(v.shape or is_parallel(v) for v in (self.x, self.y)):
            return None
        with unobserved():
            wide = self
            if self.x.shape != self.y.shape:
                wide = self._with_x(np.broadcast_to(self.x, self.y.shape))  # type: ignore[arg-type]
            factor = wide._vjp(ones_like(self.y))
            return factor if wide._agrees_with(lambda g: g * factor) else None

    def terms_by_element(self) -> list[list[Term]] | None:
        """For each element of x, the terms that add up to its contribution. For small arrays."""
        sizes = (self.x.size, self.y.size)
        if min(sizes) == 0 or max(sizes) > _MOST_ELEMENTS or not (self.x.shape or self.y.shape):
            return None
        if is_parallel(self.x) or is_parallel(self.y):
            return None
        if self.y.size * len(self.records) > _MOST_RULES:
            return None
        terms: list[list[Term]] = [[] for _ in range(self.x.size)]
        if self.is_elementwise:
            owners = np.broadcast_to(np.arange(self.x.size).reshape(self.x.shape), self.y.shape)
            if (factor := self.derivative()) is None:
                return None
            weights = value_of(factor).ravel().tolist()
            for j, i in enumerate(owners.ravel().tolist()):
                terms[i].append(Term(j, weights[j]))
            return terms
        jacobian = self.jacobian()
        if not self._agrees_with(lambda g: (np.ravel(g) @ jacobian).reshape(self.x.shape)):
            return None
        partners = self._partners()
        for j, i in np.argwhere(jacobian if partners is None else partners).tolist():
            partner = None if partners is None else int(partners[j, i]) - 1
            terms[i].append(Term(j, float(jacobian[j, i]), partner))
        return terms

    def jacobian(self) -> np.ndarray:
        """A row for each element of y, and a column for each element of x."""
        seeds = np.eye(self.y.size, dtype=self.y.dtype).reshape(-1, *self.y.shape)
        return np.stack([value_of(self._vjp(seed)).ravel() for seed in seeds])

    def _agrees_with(self, linear_map: Callable[[Array], Array]) -> bool:
        """A learner's rule need not be linear. One that clips the gradient has no Jacobian."""
        if not any(map(self.graph.has_learners_rule, self.records)):
            return True
        with quietly():
            real = replicas(self._vjp(self.upstream))
            expected = replicas(linear_map(self.upstream))
            noise = 1e-6 * np.max(np.abs(real), initial=0, where=np.isfinite(real))
            return bool(np.allclose(expected, real, rtol=1e-3, atol=noise, equal_nan=True))

    def _partners(self) -> np.ndarray | None:
        """With 1, 2, 3... as the other operand, a product's Jacobian names that one's elements."""
        if self.partner is None:
            return None
        shape = self.records[0].inputs[self.partner].shape
        counts = self._with_input(self.partner, np.ones(shape)).jacobian()
        if not np.isin(counts, (0, 1)).all():
            return None
        numbered = np.arange(1.0, np.prod(shape) + 1).reshape(shape)
        return self._with_input(self.partner, numbered).jacobian()

    def _vjp(self, upstream: Array) -> Array:
        overrides = self.graph.overrides
        gradients = {self.y.serial: upstream}
        with quietly():
            needed = descendants(self.records, [self.x.serial], overrides)
            sweep(reversed(self.records), gradients, needed, (), overrides)
        return gradients.get(self.x.serial, np.zeros(self.x.shape))

    def _with_x(self, x: Tensor) -> Self:
        assert self.position is not None
        return replace(self._with_input(self.position, x), x=x)

    def _with_input(self, position: int, x: Array) -> Self:
        (record,) = self.records
        return replace(self, records=[with_input(record, position, x)])


def kinks_of(graph: Graph, part: Part) -> dict[Value, str]:
    """The inputs of a part whose gradient passes a kink or a tie in it, each with its convention.

    In a fold, the elements at a kink are marked with a gradient of their own, and a sweep of that
    finds the inputs that they depend on.
    """
    steps = graph.steps_between(part.start, part.stop)
    at_kinks = [(step, convention) for step in steps if (convention := kink_at(step.record))]
    if part.kind == "op" or not at_kinks:
        return {graph.receiver(step): convention for step, convention in at_kinks}
    inputs = {value for value, _ in uses_of(graph, part)}
    needed = {input_of(step).serial for step in steps}
    found: dict[Value, str] = {}
    for convention in dict.fromkeys(convention for _, convention in at_kinks):
        with quietly():
            marks: dict[int, Array] = {}
            for step in (step for step, its in at_kinks if its == convention):
                serial = input_of(step).serial
                marks[serial] = marks.get(serial, 0) + _elements_at_kink(step)
            with suppress(Exception):  # A learner's rule may refuse a gradient of our making.
                newest_first = reversed(graph.records[part.start : part.stop])
                sweep(newest_first, marks, needed, (), graph.overrides)
        for value in inputs - found.keys():
            if value.key in marks and any(map(np.any, replicas(marks[value.key]))):
                found[value] = convention
    return found


def contribution_again(
    graph: Graph, record: Record, position: int, upstream: dict[int, Array]
) -> np.ndarray:
    """What an op's rule gives one input for these upstream gradients, with no element skipped."""
    steps: list[Step] = []
    with quietly():
        needed = {record.inputs[position].serial}
        sweep([record], upstream, needed, (), graph.overrides, steps.append, {})
    return stacked(next(dense_contribution(step) for step in steps if step.position == position))


def skips_a_nan(graph: Graph, step: Step) -> bool:
    """Whether a step would give NaN or infinity for an element that was never selected."""
    if step.selected is None:
        return False
    try:
        unskipped = contribution_again(graph, step.record, step.position, upstream_by_serial(step))
    except Exception:
        return False
    return bool(np.any(np.isfinite(stacked(dense_contribution(step))) & ~np.isfinite(unskipped)))


def skipping_inputs(graph: Graph, part: Part) -> set[tuple[Value, int | None]]:
    """The values whose gradient passes a skipped NaN in a part, each with its input position."""
    found: set[tuple[Value, int | None]] = set()
    for step in graph.steps_between(part.start, part.stop):
        results = graph.results[graph.positions[step.record]] if found else []
        if any((y, None) in found for y in results) or skips_a_nan(graph, step):
            found |= {(graph.receiver(step), None), (graph.receiver(step), step.position)}
    return found


def _elements_at_kink(step: Step) -> Array:
    """Not zero where an element of the step's input is at a kink that the gradient reaches."""
    record, x = step.record, input_of(step)
    if any(map(is_parallel, record.inputs)) or len(record.outputs) > 1 or not record.op.kink:
        return ones_like(x)
    arguments = [y if is_number(y) else value_of(y) for y in (record.output, *record.inputs)]
    where = np.asarray(record.op.kink.where(*arguments, **record.attr_values))
    if where.shape == record.output.shape:
        where = where & (value_of(step.upstream) != 0)
    is_elementwise = where.shape == x.shape
    # Uneven marks do not cancel each other on their way back, as equal ones do in x - mean(x).
    marks = np.random.default_rng(0).uniform(1, 2, x.shape).astype(x.dtype)
    return marks * (where if is_elementwise else where.any())
