"""The backward pass as a scene shows it: the sweep's steps, gathered edge by edge."""

from collections import defaultdict
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from autodiff.analysis.arrays import is_parallel
from autodiff.analysis.graph import Graph, Value
from autodiff.analysis.records import input_of
from autodiff.analysis.scene import Edge, Scene
from autodiff.core.contexts import unobserved
from autodiff.core.record import Step
from autodiff.core.rules import Scattered
from autodiff.core.tensor import Array
from autodiff.kernels import add_at


@dataclass(slots=True)
class Flow:
    """What one edge adds to one value's gradient. Through a fold, that may take many steps."""

    graph: Graph
    value: Value
    steps: list[Step]
    arrived: int  # How many of the value's contributions are in once these are.
    expected: int

    @property
    def before(self) -> Array | None:
        """The running sum that these are added to."""
        earlier = self.arrived - len(self.steps)
        if not earlier:
            return self.graph.seeds.get(self.value.key)
        return self.graph.total_after(self.graph.arrivals[self.value][earlier - 1])

    @property
    def total(self) -> Array:
        return self.graph.total_after(self.steps[-1])

    @property
    def contribution(self) -> Array:
        if self.before is None:
            return self.total
        parts = [step.contribution for step in self.steps]
        with unobserved(), np.errstate(all="ignore"):
            dense = [part for part in parts if not isinstance(part, Scattered)]
            if len(dense) < len(parts):
                if is_parallel(self.total):
                    return self.total - self.before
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
    arrivals = graph.arrivals[value]
    earlier = graph.arrival_numbers[id(steps[0])]
    return Flow(graph, value, steps, earlier + len(steps), len(arrivals))
