"""The two passes as a scene shows them: forward op by op, and then backward edge by edge.

The stepper, its quiz and the slides all number their steps by `timeline_of`.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import reduce
from operator import add
from typing import Literal

import numpy as np

from autodiff.analysis.arrays import as_shown, is_parallel, quietly, value_of
from autodiff.analysis.graph import Graph, Value
from autodiff.analysis.scene import Edge, Node, Scene
from autodiff.core.record import Step
from autodiff.core.rules import Scattered
from autodiff.core.tensor import Array
from autodiff.kernels import add_at


@dataclass(frozen=True, slots=True)
class RunningSum:
    """A value's gradient at the point when so many of its contributions have arrived."""

    graph: Graph
    value: Value
    arrived: int

    @classmethod
    def from_later_ops(cls, graph: Graph, value: Value, position: int) -> "RunningSum":
        """The seed, plus what the ops from this position onwards contribute."""
        return cls(graph, value, graph.count_from(position, graph.arrivals.get(value, [])))

    @property
    def expected(self) -> int:
        return len(self.graph.arrivals.get(self.value, []))

    @property
    def is_complete(self) -> bool:
        return self.arrived == self.expected

    @property
    def exists(self) -> bool:
        return self.arrived > 0 or self.value.key in self.graph.seeds

    @property
    def total(self) -> Array | None:
        if not self.arrived:
            return as_shown(self.graph.seeds.get(self.value.key))
        return as_shown(self.graph.total_after(self.graph.arrivals[self.value][self.arrived - 1]))


@dataclass(frozen=True, slots=True)
class Flow:
    """What one edge adds to one value's gradient. Through a fold, that may take many steps."""

    value: Value
    steps: list[Step]
    before: RunningSum
    after: RunningSum

    @property
    def contribution(self) -> Array:
        if not self.before.exists:
            return self.after.total
        parts = [step.contribution for step in self.steps]
        with quietly():
            dense = [part for part in parts if not isinstance(part, Scattered)]
            if len(dense) < len(parts):
                if is_parallel(self.value.data):
                    return np.subtract(self.after.total, self.before.total)  # type: ignore[arg-type]
                dense.append(np.zeros(self.value.data.shape, self.value.data.dtype))
                for part in parts:
                    if isinstance(part, Scattered):
                        add_at(dense[-1], part.index, value_of(part.values))
            return as_shown(reduce(add, dense))


def flows_of(graph: Graph, scene: Scene) -> dict[Edge, list[Flow]]:
    """The edges that a gradient crosses, in the order of the sweep."""
    edges = {
        (edge.head, value, edge.position): edge for edge in scene.edges for value in edge.values
    }
    crossing: dict[Edge, dict[Value, list[Step]]] = defaultdict(lambda: defaultdict(list))
    for node in reversed(scene.nodes):
        for step in graph.steps_between(node.part.start, node.part.stop) if node.part else ():
            value = graph.receiver(step)
            if edge := edges.get((node, value, step.position)) or edges.get((node, value, None)):
                crossing[edge][value].append(step)
    return {
        edge: [_flow(graph, value, steps) for value, steps in by_value.items()]
        for edge, by_value in crossing.items()
    }


def _flow(graph: Graph, value: Value, steps: list[Step]) -> Flow:
    earlier = graph.arrival_numbers[id(steps[0])]
    before, after = (RunningSum(graph, value, n) for n in (earlier, earlier + len(steps)))
    return Flow(value, steps, before, after)


def upstream_of(graph: Graph, node: Node) -> list[RunningSum]:
    """The gradients that enter a node from the ops after it.

    A fold may also use one of its outputs itself. What that adds is no part of the upstream
    gradient, since the derivative through the fold already counts it.
    """
    assert node.part
    sums = [RunningSum.from_later_ops(graph, value, node.part.stop) for value in node.values]
    return [each for each in sums if each.exists]


@dataclass(slots=True)
class Moment:
    kind: Literal["start", "forward", "seed", "backward", "end"]
    node: Node | None = None  # The op or fold that runs, or that the gradient passes through.
    edge: Edge | None = None
    flows: list[Flow] = field(default_factory=list)
    sums: list[RunningSum] = field(default_factory=list)  # The gradients that change now.


def timeline_of(graph: Graph, scene: Scene) -> list[Moment]:
    moments = [Moment("start"), *[Moment("forward", node) for node in scene.nodes if node.part]]
    values = [value for node in scene.nodes for value in node.values]
    sums = [RunningSum.from_later_ops(graph, value, scene.part.stop) for value in values]
    crossed = flows_of(graph, scene)
    if seeds := [each for each in sums if each.exists]:
        moments.append(Moment("seed", sums=seeds))
    entered = set()
    for edge, flows in crossed.items():
        changed = [flow.after for flow in flows]
        if edge.head not in entered:
            entered.add(edge.head)
            changed += _completed_inside(graph, edge.head)
        moments.append(Moment("backward", edge.head, edge, flows, changed))
    rest = [node for node in scene.nodes if node not in entered]
    return [*moments, Moment("end", sums=[s for n in rest for s in _completed_inside(graph, n)])]


def _completed_inside(graph: Graph, node: Node) -> list[RunningSum]:
    """The gradients of those outputs of a fold that the fold itself also uses."""
    if node.part is None or not node.is_fold:
        return []
    return [
        RunningSum(graph, value, outside.expected)
        for value in node.values
        if not (outside := RunningSum.from_later_ops(graph, value, node.part.stop)).is_complete
    ]
