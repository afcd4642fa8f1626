"""The last rewrites before source is written. They choose the quickest call for the same values."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from autodiff.core.op import OpDef
from autodiff.kernels import cross_entropy_and_error
from autodiff.notation import call
from autodiff.ops.arrays.indexing import add_at_op, get_item, set_at_op
from autodiff.ops.arrays.joining import concat_op
from autodiff.ops.elementwise.arithmetic import div, mul, power, sub
from autodiff.ops.elementwise.identity import copy_op, identity, identity_n, stop
from autodiff.ops.elementwise.piecewise import where_op
from autodiff.ops.families import axes_of
from autodiff.ops.linalg.products import matmul
from autodiff.ops.reductions.basic import mean_op, sum_op
from autodiff.ops.reductions.softmax import cross_entropy, one_hot, softmax
from autodiff.tracing.graph import Constant, Graph, Node, Producers, Value, stacks_rows
from autodiff.tracing.masks import with_fewer_masks
from autodiff.tracing.passes import number_text, remove_dead_code, rewrite
from autodiff.tracing.statements import is_large
from autodiff.transforms.custom import custom_op

_MARKERS = (copy_op, identity, identity_n, stop, custom_op)  # They pass their inputs on.

# A sum of few terms is likely to be read by a student. One of many needs NumPy's pairwise order.
_FEWEST_TERMS, _MOST_TERMS = 64, 4096


def _source_only_op(notation: Callable[..., Any]) -> OpDef:
    """Return an op that exists only in source, and makes a new array there."""
    return OpDef("", (), {}, notation, None, notation=notation, builtin=True)


def _mean_or_sum(count: int | None, total: Any) -> Any:
    return total if count is None else total / count


_DOT = _source_only_op(
    lambda a, b, transpose_a, transpose_b: call(
        (a.T if transpose_a else a).attribute("dot"), b.T if transpose_b else b
    )
)
_ROWS = _source_only_op(lambda *rows, axis: call("np.array", list(rows)))
_TOTAL = _source_only_op(lambda a, b, count: _mean_or_sum(count, call(a.attribute("dot"), b)))
_SUM_OF_SQUARES = _source_only_op(lambda x, count: _mean_or_sum(count, call("np.vdot", x, x)))
_LOSS_AND_ERROR = OpDef("", (), {}, cross_entropy_and_error, None, outputs=2, builtin=True)


def lowered(graph: Graph, optimize: bool) -> Graph:
    graph = rewrite(graph, lambda node: node.inputs if node.op in _MARKERS else node)
    if not optimize:
        return graph
    ops = {node.op for node in graph.nodes}
    if where_op in ops:
        graph = with_fewer_masks(graph)
    if cross_entropy in ops:
        graph = _with_loss_fused(graph)
    if set_at_op in ops or add_at_op in ops:
        graph = _with_reads_before_writes(graph)
    lowering = _Lowering(graph)
    return remove_dead_code(rewrite(graph, lowering.quickest, lowering.producers))


class _Lowering:
    def __init__(self, graph: Graph) -> None:
        self.uses = graph.uses()
        self.producers: Producers = {}
        self._ones: dict[Any, Constant] = {}

    def quickest(self, node: Node) -> Any:
        op = node.op
        if op is matmul:
            node = _as_dot(node)
        elif op is sum_op or op is mean_op:
            node = self._sum_as_product(node)
        elif stacks_rows(node):
            node = node._replace(op=_ROWS)
        elif op is mul or op is div:
            node = self._with_one_factor(node)
        elif op is add_at_op or op is set_at_op:
            node = self._as_concatenation(_with_plain_value(node))
        return node.inputs if node.op is concat_op and len(node.inputs) == 1 else node

    def _sum_as_product(self, node: Node) -> Node:
        """A sum takes three times as long to start as the product with ones that equals it."""
        x, axis, keepdims = node.inputs[0], node.attrs["axis"], node.attrs["keepdims"]
        if x.dtype.char not in "fd" or x.size < _FEWEST_TERMS or 1 in x.shape:
            return node
        axes, square = axes_of(axis, x.ndim), self.producers.get(x)
        count = math.prod(x.shape[i] for i in axes)
        if count > _MOST_TERMS:
            return node
        attrs = {"count": count if node.op is mean_op else None}
        is_square = square and square.op is power and number_text(square.inputs[1]) == "2.0"
        if square and is_square and x.is_like(square.inputs[0]) and not node.output.ndim:
            return node._replace(op=_SUM_OF_SQUARES, inputs=square.inputs[:1], attrs=attrs)
        if len(axes) != 1 or x.ndim > 2 or (keepdims and x.ndim == 1):
            return node
        size, extra = x.shape[axes[0]], (1,) * keepdims
        outline = (size, *extra) if axes[0] else (*extra, size), x.dtype
        if outline not in self._ones:
            self._ones[outline] = Constant(np.ones(*outline))
        ones = self._ones[outline]
        return node._replace(op=_TOTAL, inputs=(x, ones) if axes[0] else (ones, x), attrs=attrs)

    def _with_one_factor(self, node: Node) -> Node:
        """A power of two changes no digits, so a backward pass may merge it with another factor."""
        y, (a, b) = node.output, node.inputs
        if not y.ndim or y.dtype.char not in "fd":
            return node
        if node.op is div:
            is_exact = _is_power_of_two(b) and y.is_like(a)
            return node._replace(op=mul, inputs=(a, 1 / b)) if is_exact else node
        factor, x = (a, b) if type(a) in (int, float) else (b, a)
        inner = self.producers.get(x)
        if type(factor) in (int, float) and inner and inner.op is mul and inner.is_backward:
            for other, z in inner.inputs, inner.inputs[::-1]:
                is_exact = _is_power_of_two(other) and _is_in_range(factor * other, y.dtype)
                if is_exact and y.is_like(z) and self.uses[x] == 1:
                    return node._replace(inputs=(factor * other, z))
        return node

    def _as_concatenation(self, node: Node) -> Node:
        """Slices that are added into zeros, and cover them once, only have to be joined."""
        y, axis = node.output, _sliced_axis(node)
        pieces: list[tuple[int, int, Any]] = []
        update: Node | None = node
        while axis is not None and update and _sliced_axis(update) == axis and len(pieces) < 16:
            base, values = update.inputs
            pieces.append((*update.attrs["index"][-1].indices(y.shape[axis])[:2], values))
            if isinstance(base, Constant) and base.fill == 0:
                starts, ends, inputs = zip(*sorted(pieces, key=lambda each: each[0]), strict=True)
                if (*starts, y.shape[axis]) == (0, *ends):
                    return node._replace(op=concat_op, inputs=inputs, attrs={"axis": axis})
            update = self.producers.get(base) if self.uses[base] == 1 else None
        return node


def _sliced_axis(node: Node) -> int | None:
    """If the node adds a whole block along one axis, as `y[:, 2:4] += v` does, return it."""
    if node.op is not add_at_op or not node.attrs["index"]:
        return None
    (*leading, last), y, values = node.attrs["index"], node.output, node.inputs[1]
    if type(last) is not slice or last.step or any(i not in (slice(None), ...) for i in leading):
        return None
    axis = y.ndim - 1 if ... in leading else len(leading)
    shape = (*y.shape[:axis], len(range(y.shape[axis])[last]), *y.shape[axis + 1 :])
    return axis if isinstance(values, Value) and values.outline == (shape, y.dtype) else None


def _is_power_of_two(x: Any) -> bool:
    return type(x) in (int, float) and 2**-20 <= abs(x) <= 2**20 and abs(math.frexp(x)[0]) == 0.5


def _is_in_range(number: float, dtype: np.dtype) -> bool:
    """Whether the number neither overflows nor underflows in this dtype."""
    return float(np.finfo(dtype).tiny) <= abs(number) <= float(np.finfo(dtype).max)


def _as_dot(node: Node) -> Node:
    """`a.dot(b)` starts sooner than `a @ b`, but first fills its result with zeros."""
    operands: Any = node.inputs
    # It takes a lone element for a scalar, and then skips a product of 0 and NaN.
    are_matrices = all(x.ndim <= 2 and x.size > 1 for x in operands)
    return node._replace(op=_DOT) if are_matrices and not is_large(node.output) else node


def _with_plain_value(node: Node) -> Node:
    """Write `y[i] = 0.5` for an array full of 0.5."""
    values, y = node.inputs[1], node.output
    if isinstance(values, Constant) and values.dtype == float and values.fill is not None:
        # NumPy would round a Python float to a narrower dtype before adding it, not after.
        is_same = node.op is set_at_op or y.dtype == float
        return node.with_input(1, float(values.fill)) if is_same else node
    return node.with_input(1, 0) if values is False and y.dtype != bool else node


def _with_reads_before_writes(graph: Graph) -> Graph:
    """An update can be done in place only if nothing reads the old array after it."""
    computed_at = {y: position for position, node in enumerate(graph.nodes) for y in node.outputs}
    first_update: dict[Any, int] = {}
    nodes: list[list[Node]] = []
    for position, node in enumerate(graph.nodes):
        nodes.append([])
        if node.op is get_item:
            place = first_update.get(node.inputs[0], position)
            if all(computed_at.get(x, -1) < place for x in node.inputs):
                position = place
        elif node.op is set_at_op or node.op is add_at_op:
            first_update.setdefault(node.inputs[0], position)
        nodes[position].insert(-1, node)
    return replace(graph, nodes=[node for here in nodes for node in here])


def _with_loss_fused(graph: Graph) -> Graph:
    """A cross-entropy and its gradient each take a softmax, which is much of a small model."""
    producers = graph.producers()
    losses: dict[Any, int] = {}  # For each pair of logits and labels, a place in `nodes`.
    nodes: list[Node] = []
    for node in graph.nodes:
        if node.op is cross_entropy and node.attrs["reduction"] == "mean":
            losses[node.inputs] = len(nodes)
        place = losses.pop(_error_of(node, producers), None) if losses else None
        if place is None:
            nodes.append(node)
        else:
            outputs = (*nodes[place].outputs, *node.outputs)
            nodes[place] = nodes[place]._replace(op=_LOSS_AND_ERROR, attrs={}, outputs=outputs)
    errors = {node.outputs[1]: "error" for node in nodes if node.op is _LOSS_AND_ERROR}
    return replace(graph, nodes=nodes, names=errors | graph.names)


def _error_of(node: Node, producers: Producers) -> Any:
    """If the node is softmax(logits) - one_hot(labels) for a matrix, return logits and labels."""
    if node.op is not sub or not all(x in producers for x in node.inputs):
        return None
    first, second = [producers[x] for x in node.inputs]
    y = node.output
    is_error = first.op is softmax and second.op is one_hot and y.ndim == 2
    if is_error and first.attrs["axis"] in (-1, 1) and all(map(y.is_like, node.inputs)):
        return *first.inputs, *second.inputs
    return None
