"""The last rewrites before source is written. Unlike the passes, they keep only the values."""

from dataclasses import replace
from typing import Any

from autodiff.core.op import OpDef
from autodiff.core.tensor import Array
from autodiff.kernels import cross_entropy_and_error
from autodiff.tracing.graph import Graph, Node
from autodiff.tracing.passes import remove_dead_code, rewrite
from autodiff.tracing.statements import is_large

_MARKERS = ("Identity", "IdentityN", "StopGradient", "CustomGradient")


def lowered(graph: Graph, optimize: bool) -> Graph:
    graph = rewrite(graph, _skip_marker)
    if not optimize:
        return graph
    graph = remove_dead_code(_with_loss_fused(graph))
    return replace(graph, nodes=list(map(_as_dot, graph.nodes)))


def _skip_marker(node: Node) -> Any:
    """These ops pass their inputs on, and matter only to derivatives."""
    return node.inputs if node.op.name in _MARKERS else node


def _dot(a: Array, b: Array, transpose_a: bool, transpose_b: bool) -> Array:
    return (a.T if transpose_a else a).dot(b.T if transpose_b else b)


_DOT = OpDef("", ("a", "b"), {}, _dot, None, builtin=True)


def _as_dot(node: Node) -> Node:
    """`a.dot(b)` starts sooner than `a @ b`, but first fills its result with zeros."""
    if node.op.name != "MatMul" or is_large(node.outputs[0]):
        return node
    operands: Any = node.inputs
    # It takes a lone element for a scalar, and then skips a product of 0 and NaN.
    are_matrices = all(x.ndim <= 2 and x.size > 1 for x in operands)
    return node._replace(op=_DOT) if are_matrices else node


_FUSED = OpDef("", ("logits", "labels"), {}, cross_entropy_and_error, None, outputs=2, builtin=True)


def _with_loss_fused(graph: Graph) -> Graph:
    """A cross-entropy and its gradient each take a softmax, which is much of a small model."""
    producers: dict[Any, Node] = {node.outputs[0]: node for node in graph.nodes}
    losses: dict[Any, int] = {}  # For each pair of logits and labels, a place in `nodes`.
    nodes: list[Node] = []
    for node in graph.nodes:
        if node.op.name == "CrossEntropy" and node.attrs["reduction"] == "mean":
            losses[node.inputs] = len(nodes)
        place = losses.pop(_error_of(node, producers), None) if losses else None
        if place is None:
            nodes.append(node)
        else:
            outputs = (*nodes[place].outputs, *node.outputs)
            nodes[place] = nodes[place]._replace(op=_FUSED, attrs={}, outputs=outputs)
    errors = {node.outputs[1]: "error" for node in nodes if node.op is _FUSED}
    return replace(graph, nodes=nodes, names=errors | graph.names)


def _error_of(node: Node, producers: dict[Any, Node]) -> Any:
    """If the node is softmax(logits) - one_hot(labels) for a matrix, those logits and labels."""
    if node.op.name != "Sub" or not all(x in producers for x in node.inputs):
        return None
    softmax, one_hot = [producers[x] for x in node.inputs]
    y = node.outputs[0]
    is_error = (softmax.op.name, one_hot.op.name) == ("Softmax", "OneHot") and y.ndim == 2
    if is_error and softmax.attrs["axis"] in (-1, 1) and all(map(y.is_like, node.inputs)):
        return *softmax.inputs, *one_hot.inputs
    return None
