"""Making the masks of a backward pass cheap.

    np.where(x > 0, np.sqrt(x) * w, x)

In the backward pass, each rule inside the first branch is wrapped in `np.where(x > 0, ..., 0)`, so
that an element which was never selected cannot turn into NaN. Along a chain of elementwise ops only
the last of those matters, since it discards whatever the others would have discarded.
"""

from dataclasses import replace
from itertools import permutations
from typing import Any

import numpy as np

from autodiff.interop.indices import Slot
from autodiff.interop.protocols import UFUNCS
from autodiff.ops.arrays.indexing import add_at_op
from autodiff.ops.arrays.shapes import broadcast
from autodiff.ops.elementwise.arithmetic import add
from autodiff.ops.elementwise.piecewise import where_op
from autodiff.ops.families import axes_of
from autodiff.ops.reductions.basic import any_op
from autodiff.tracing.graph import Constant, Graph, Node, Producers, Value
from autodiff.tracing.passes import (
    folded,
    input_of,
    number_text,
    remove_dead_code,
    rewrite,
    simplify,
)

_NOT_EQUAL, _AND, _NOT = UFUNCS[np.not_equal], UFUNCS[np.bitwise_and], UFUNCS[np.invert]


def with_fewer_masks(graph: Graph) -> Graph:
    graph = _with_plain_conditions(graph)
    return _with_plain_conditions(simplify(_without_inner_masks(graph)))


def _with_plain_conditions(graph: Graph) -> Graph:
    producers: Producers = {}
    with np.errstate(all="ignore"):
        graph = rewrite(graph, lambda node: folded(_simpler_condition(node, producers)), producers)
        return remove_dead_code(simplify(graph))


def _simpler_condition(node: Node, producers: Producers) -> Node:
    if node.op is where_op:
        condition, a, b = node.inputs
        if isinstance(condition, Constant) and condition.fill is not None:
            return _giving(a if condition.fill else b, node)
        opposite = input_of(_NOT, condition, producers)
        if _is_mask(opposite):
            return node._replace(inputs=(opposite, b, a))
    elif node.op is _NOT_EQUAL and number_text(node.inputs[1]) == "0.0":
        return _as_condition(node, producers.get(node.inputs[0]))
    elif node.op is any_op:
        return _with_known_selection(node, producers.get(node.inputs[0]))
    elif node.op is add and node.is_backward:
        return _as_one_choice(node, *[producers.get(x) for x in node.inputs])
    return node


def _is_mask(x: Any) -> bool:
    return isinstance(x, Value) and x.dtype == bool


def _giving(x: Any, node: Node) -> Node:
    """Return a node that gives `x` in this one's place, unless that would take a cast."""
    y = node.output
    if not isinstance(x, Value):
        x = Constant(np.asarray(x, y.dtype))
    if x.dtype != y.dtype:
        return node
    return node._replace(op=broadcast, inputs=(x,), attrs={"shape": y.shape})


def _as_condition(node: Node, choice: Node | None) -> Node:
    """`np.where(c, True, 0) != 0` is c, and `np.where(c, mask, 0) != 0` is `c & mask`."""
    if choice is None or choice.op is not where_op or not node.output.ndim:
        return node
    condition, a, b = choice.inputs
    if not _is_mask(condition) or condition.shape != node.output.shape:
        return node
    match number_text(a), number_text(b):
        case "1.0", "0.0":
            return _giving(condition, node)
        case "0.0", "1.0":
            return node._replace(op=_NOT, inputs=(condition,))
        case _, "0.0" if _is_mask(a):
            return node._replace(op=_AND, inputs=(condition, a))
    return node


def _with_known_selection(node: Node, marking: Node | None) -> Node:
    """`p[np.arange(n), labels]` selects an element of each row, whatever the labels are."""
    if marking is None or marking.op is not add_at_op:
        return node
    (base, values, *arrays), index = marking.inputs, marking.attrs["index"]
    if not isinstance(base, Constant) or base.fill != 0 or number_text(values) != "1.0":
        return node
    if any(part is not Slot.ARRAY for part in index) or any(map(_is_mask, arrays)) or not base.size:
        return node
    reduced = axes_of(node.attrs["axis"], base.ndim)
    if any(type(x) is Value and axis not in reduced for axis, x in enumerate(arrays)):
        return node
    known = [getattr(x, "value", x) for x in arrays]
    places = [np.zeros(x.shape, int) if type(x) is Value else x for x in known]
    return node._replace(inputs=(Constant(add_at_op(base.value, True, *places, index=index)),))


def _as_one_choice(node: Node, first: Node | None, second: Node | None) -> Node:
    """`np.where(c, a, 0) + np.where(c, 0, b)` is `np.where(c, a, b)`."""
    if not first or not second or not first.op is second.op is where_op:
        return node
    y = node.output
    if first.inputs[0] is second.inputs[0] and all(map(y.is_like, node.inputs)):
        for (condition, a, zero), (_, other_zero, b) in permutations([first.inputs, second.inputs]):
            # The zeros that are dropped must not be what gave the result its dtype or shape.
            has_dtype = any(isinstance(x, Value) and x.dtype == y.dtype for x in (a, b))
            has_shape = any(getattr(x, "shape", ()) == y.shape for x in (condition, a, b))
            if has_dtype and has_shape and number_text(zero) == number_text(other_zero) == "0.0":
                return node._replace(op=where_op, inputs=(condition, a, b))
    return node


def _without_inner_masks(graph: Graph) -> Graph:
    # For each value, a condition and the branch of it outside which none of its elements matter.
    needed_in: dict[Any, tuple[Any, int] | None] = dict.fromkeys(graph.results)
    nodes = []
    for node in reversed(graph.nodes):
        y = node.output
        branch = needed_in.get(y) if node.is_pure and node.op.family == "elementwise" else None
        branches = [branch] * len(node.inputs)
        if node.op is where_op:
            condition = node.inputs[0]
            is_inner = branch and branch[0] is condition and node.is_backward
            if branch and is_inner and (plain := _giving(node.inputs[branch[1]], node)) is not node:
                node, branches = plain, [branch]
            else:
                branches = [None, (condition, 1), (condition, 2)]
        for x, branch in zip(node.inputs, branches, strict=True):
            is_aligned = isinstance(x, Value) and x.shape == y.shape
            needed_in[x] = branch if is_aligned and needed_in.get(x, branch) == branch else None
        nodes.append(node)
    return replace(graph, nodes=nodes[::-1])
