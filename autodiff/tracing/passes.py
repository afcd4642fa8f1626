"""The optimiser. Each pass takes a graph to one with the same values and the same derivatives."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from autodiff.tracing.graph import Constant, Graph, Node, Variable, content
from autodiff.tracing.simplify import simpler
from autodiff.transforms.custom import custom_op

Rewrite = Callable[[Node], Node | Sequence[Variable]]


def rewrite(graph: Graph, rule: Rewrite) -> Graph:
    """Give each node to `rule`, which returns a node, or values to stand in for its outputs."""
    stand_ins: dict[Any, Variable] = {}
    names, nodes = dict(graph.names), []
    for node in graph.nodes:
        if not stand_ins.keys().isdisjoint(node.inputs):
            node = node._replace(inputs=tuple([stand_ins.get(x, x) for x in node.inputs]))
        outcome = rule(node)
        if isinstance(outcome, Node):
            nodes.append(outcome)
            continue
        for old, new in zip(node.outputs, outcome, strict=False):
            stand_ins[old] = new
            if old in names and not names.get(new):
                names[new] = names[old]
    return Graph(graph.parameters, nodes, [stand_ins.get(y, y) for y in graph.results], names)


def remove_dead_code(graph: Graph) -> Graph:
    """Drop the ops that no result depends on."""
    live: set[Any] = set(graph.results)
    kept = []
    for node in reversed(graph.nodes):
        if not live.isdisjoint(node.outputs) or not node.is_pure:
            live.update(node.inputs)
            kept.append(node)
    return replace(graph, nodes=kept[::-1])


def fold_constants(graph: Graph) -> Graph:
    """Compute once, now, whatever depends on no argument."""

    def fold(node: Node) -> Node | list[Constant]:
        if Variable in map(type, node.inputs) or not node.is_pure:
            return node
        values = [x.value if isinstance(x, Constant) else x for x in node.inputs]
        result = node.op.kernel(*values, **node.attrs)
        return [Constant(np.asarray(y)) for y in ([result] if node.op.outputs == 1 else result)]

    with np.errstate(all="ignore"):
        return rewrite(graph, fold)


def simplify(graph: Graph) -> Graph:
    """Use the identities, such as x * 1 = x, that also hold for NaN, infinity and -0."""
    producers: dict[Any, Node] = {}

    def apply_identities(node: Node) -> Node | list[Variable]:
        outcome = simpler(node, producers) if node.is_pure else node
        if isinstance(outcome, Variable):
            return [outcome]
        producers[outcome.outputs[0]] = outcome
        return outcome

    return rewrite(graph, apply_identities)


def share_subexpressions(graph: Graph) -> Graph:
    """Compute only once an op that is repeated with the same inputs and attributes."""
    seen: dict[Hashable, Node] = {}

    def key(x: Any) -> Hashable:
        if type(x) is Constant:
            return x if x.ndim else content(x.value)
        return x if type(x) is Variable else repr(x)

    def share(node: Node) -> Node | Sequence[Variable]:
        if not node.is_pure or node.op is custom_op:
            return node
        first = seen.setdefault((node.op, *map(key, node.inputs), content(node.attrs)), node)
        return node if first is node else first.outputs

    return rewrite(graph, share)


PASSES = (fold_constants, simplify, share_subexpressions, remove_dead_code)
