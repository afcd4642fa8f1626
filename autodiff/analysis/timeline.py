"""A scene as a sequence of moments: forward op by op, and then backward edge by edge.

The stepper, its quiz and the slides all number their steps by this list.
"""

from dataclasses import dataclass, field
from typing import Literal

from autodiff.analysis.flows import Flow, RunningSum, flows_of
from autodiff.analysis.graph import Graph
from autodiff.analysis.scene import Edge, Node, Scene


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
