"""The last rewrites before source is written. Unlike the passes, they keep only the values."""

from dataclasses import replace
from typing import Any

import numpy as np

from autodiff.core.op import OpDef, op_def
from autodiff.core.tensor import Array
from autodiff.ops.softmax import _checked_labels, _shifted
from autodiff.transforms.tracing.graph import Graph, Node, Variable
from autodiff.transforms.tracing.passes import remove_dead_code, rewrite

_MARKERS = ("Identity", "IdentityN", "StopGradient", "CustomGradient")


def lowered(graph: Graph, optimize: bool) -> Graph:
    graph = rewrite(graph, _skip_marker)
    return remove_dead_code(_with_means_divided(_with_loss_fused(graph))) if optimize else graph


def _skip_marker(node: Node) -> Any:
    """These ops pass their inputs on, and matter only to derivatives."""
    return node.inputs if node.op.name in _MARKERS else node


def _with_means_divided(graph: Graph) -> Graph:
    """`x.sum() / 8` is what `x.mean()` does, after some microseconds of finding the 8."""
    nodes = []
    for node in graph.nodes:
        x: Any = node.inputs[0] if node.op.name == "Mean" else None
        if x is not None and x.size and x.dtype in (np.float32, np.float64):
            y = node.outputs[0]
            total = Variable(y.shape, y.dtype)
            nodes.append(node._replace(op=op_def("Sum"), outputs=(total,)))
            node = node._replace(op=op_def("Div"), inputs=(total, x.size // y.size), attrs={})
        nodes.append(node)
    return replace(graph, nodes=nodes)


def _cross_entropy_and_error(logits: Array, labels: Array) -> tuple[Array, Array]:
    """The mean loss, and softmax(logits) - one_hot(labels), from one set of exponentials."""
    correct = np.arange(len(labels)), _checked_labels(labels, logits.shape[1])
    shifted = _shifted(logits, axis=1)
    error = np.exp(shifted)
    totals = error.sum(axis=1, keepdims=True)
    error /= totals
    error[correct] -= 1
    return (np.log(totals[:, 0]) - shifted[correct]).sum() / len(labels), error


_FUSED = OpDef(
    "", ("logits", "labels"), {}, _cross_entropy_and_error, None, outputs=2, builtin=True
)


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
