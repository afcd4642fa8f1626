"""The backward pass as a scene shows it: the sweep's steps, gathered edge by edge."""

from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from autodiff.analysis.arrays import is_parallel
from autodiff.analysis.graph import Graph, Value
from autodiff.analysis.records import input_of
from autodiff.analysis.scene import Edge, Node, Scene
from autodiff.core.contexts import unobserved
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

        def is_earlier(step: Step) -> bool:
            return (graph.values[step.record.outputs[0].serial].producer or 0) < position

        return cls(graph, value, bisect_left(graph.arrivals.get(value, []), True, key=is_earlier))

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
            return self.graph.seeds.get(self.value.key)
        return self.graph.total_after(self.graph.arrivals[self.value][self.arrived - 1])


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
        with unobserved(), np.errstate(all="ignore"):
            dense = [part for part in parts if not isinstance(part, Scattered)]
            if len(dense) < len(parts):
                if is_parallel(self.value.data):
                    return np.subtract(self.after.total, self.before.total)  # type: ignore[arg-type]
                dense.append(np.zeros(self.value.data.shape, self.value.data.dtype))
                for part in parts:
                    if isinstance(part, Scattered):
                        add_at(dense[-1], part.index, part.values)
            return reduce(add, dense)


def flows_of(graph: Graph, scene: Scene) -> dict[Edge, list[Flow]]:
    """The edges that a gradient crosses, in the order of the sweep."""
    edges = {
        (edge.head, value, edge.position): edge for edge in scene.edges for value in edge.values
    }
    crossing: dict[Edge, dict[Value, list[Step]]] = defaultdict(lambda: defaultdict(list))
    for node in reversed(scene.nodes):
        if node.part is None:
            continue
        for position in reversed(range(node.part.start, node.part.stop)):
            for step in graph.steps_at.get(position, ()):
                value = graph.values[input_of(step).serial]
                edge = edges.get((node, value, step.position)) or edges.get((node, value, None))
                if edge:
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
