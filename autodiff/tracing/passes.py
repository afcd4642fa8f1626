"""The optimiser. Each pass takes a graph to one with the same values and the same derivatives."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from autodiff.core.op import OpDef
from autodiff.ops.arrays.creation import ones_op, zeros_op
from autodiff.ops.arrays.indexing import get_item, set_at_op
from autodiff.ops.arrays.shapes import broadcast, reshape_op, transpose_op
from autodiff.ops.elementwise.activations import sigmoid
from autodiff.ops.elementwise.arithmetic import add, div, mul, neg, power, sub
from autodiff.ops.elementwise.identity import cast, identity
from autodiff.ops.elementwise.transcendental import share
from autodiff.ops.linalg.products import matmul
from autodiff.tracing.graph import Constant, Graph, Node, Producers, Value, content
from autodiff.transforms.custom import custom_op

Rewrite = Callable[[Node], Node | Sequence[Value]]

_ARITHMETIC = (add, sub, mul, div)
# With this as its second operand, an op gives back the first.
_NEUTRAL = {mul: "1.0", div: "1.0", power: "1.0", sub: "0.0", add: "-0.0"}
_CONVERSIONS = (identity, cast, reshape_op, broadcast)  # They may leave their input as it is.
_ABSORBED = (broadcast, neg, reshape_op, transpose_op, set_at_op)  # A later op may look past these.


def rewrite(graph: Graph, rule: Rewrite, producers: Producers | None = None) -> Graph:
    """Give each node to `rule`, which returns a node, or the values that replace its outputs.

    `producers` is filled in along the way, for a rule that looks at the nodes before its own.
    """
    replacements: dict[Any, Value] = {}
    names, nodes = dict(graph.names), []
    for node in graph.nodes:
        if not replacements.keys().isdisjoint(node.inputs):
            node = node._replace(inputs=tuple([replacements.get(x, x) for x in node.inputs]))
        outcome = rule(node)
        if isinstance(outcome, Node):
            nodes.append(outcome)
            if producers is not None:
                producers[outcome.output] = outcome
            continue
        for old, new in zip(node.outputs, outcome, strict=False):
            replacements[old] = new
            if old in names and not names.get(new):
                names[new] = names[old]
    return Graph(graph.parameters, nodes, [replacements.get(y, y) for y in graph.results], names)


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
    with np.errstate(all="ignore"):
        return rewrite(graph, folded)


def folded(node: Node) -> Node | list[Constant]:
    if node.op is zeros_op or node.op is ones_op:  # These look only at their input's shape.
        return [Constant(np.full(node.output.shape, node.op is ones_op, node.output.dtype))]
    if Value in map(type, node.inputs) or not node.is_pure:
        return node
    values = [x.value if isinstance(x, Constant) else x for x in node.inputs]
    result = node.op.kernel(*values, **node.attrs)
    return [Constant(np.asarray(y)) for y in ([result] if node.op.outputs == 1 else result)]


def simplify(graph: Graph) -> Graph:
    """Use the identities, such as x * 1 = x, that also hold for NaN, infinity and -0.

    Many that look harmless do not. x * 0 and x - x are NaN for an infinite x, x / x is NaN at
    zero, x + 0 turns -0 into 0, and log(exp(x)) overflows.
    """
    producers: Producers = {}

    def apply_identities(node: Node) -> Node | list[Value]:
        outcome = _simpler(node, producers) if node.is_pure else node
        if isinstance(outcome, Value):
            return [outcome]
        if outcome.op in _ABSORBED:
            producers[outcome.output] = outcome
        return outcome

    return rewrite(graph, apply_identities)


def share_subexpressions(graph: Graph) -> Graph:
    """Compute only once an op that is repeated with the same inputs and attributes."""
    seen: dict[Hashable, Node] = {}

    def key(x: Any) -> Hashable:
        if type(x) is Constant:
            return x if x.ndim else content(x.value)
        return x if type(x) is Value else repr(x)

    def reuse(node: Node) -> Node | Sequence[Value]:
        if not node.is_pure or node.op is custom_op:
            return node
        first = seen.setdefault((node.op, *map(key, node.inputs), content(node.attrs)), node)
        return node if first is node else first.outputs

    return rewrite(graph, reuse)


def _simpler(node: Node, producers: Producers) -> Node | Value:
    """A simpler node, or an existing value that equals this node's result."""
    op = node.op
    is_ordinary = all(type(x) is Value and x not in producers for x in node.inputs)
    if is_ordinary and op not in _CONVERSIONS and op is not transpose_op:
        return node
    if op.family == "elementwise":
        node = _without_broadcasts(node, producers)
    if op in _ARITHMETIC:
        node = _with_signs_merged(_with_plain_numbers(node), producers)
    elif op in (reshape_op, transpose_op):
        node = _with_reshapes_merged(node, producers)
    elif op is matmul:
        node = _with_transposes_absorbed(node, producers)
    elif op is share and number_text(node.inputs[1]) == "0.0":
        node = _as_sigmoid(node)
    same = _unchanged_input(node, producers)
    return same if isinstance(same, Value) and same.is_like(node.output) else node


def _unchanged_input(node: Node, producers: Producers) -> Any:
    op, inputs = node.op, node.inputs
    if op in _CONVERSIONS:
        return inputs[0]
    if op is transpose_op and node.attrs["axes"] == tuple(range(node.output.ndim)):
        return inputs[0]
    if op is get_item and len(inputs) == 1:  # Reading back what has just been written.
        write = producers.get(inputs[0])
        if write and write.op is set_at_op and write.attrs == node.attrs:
            return write.inputs[1]
    if op is neg:
        return input_of(neg, inputs[0], producers)
    if op in _NEUTRAL and number_text(inputs[1]) == _NEUTRAL[op]:
        return inputs[0]
    if op in (add, mul) and number_text(inputs[0]) == _NEUTRAL[op]:
        return inputs[1]
    return None


def _without_broadcasts(node: Node, producers: Producers) -> Node:
    """An elementwise op broadcasts by itself, so one number can do for an array full of it."""
    for position, x in enumerate(node.inputs):
        smaller = input_of(broadcast, x, producers)
        # Given a lone exponent of 0.5, NumPy takes a square root, which differs at -inf and -0.
        is_root = node.op is power and position == 1 and number_text(x) == "0.5"
        if isinstance(x, Constant) and x.ndim and x.fill is not None and not is_root:
            smaller = Constant(x.fill)
        if isinstance(smaller, Value):
            changed = node.with_input(position, smaller)
            shapes = [getattr(operand, "shape", ()) for operand in changed.inputs]
            if np.broadcast_shapes(*shapes) == node.output.shape:
                node = changed
    return node


def _with_plain_numbers(node: Node) -> Node:
    """Write 0.5 for np.float64(0.5), where that leaves the result's dtype as it is."""
    if Constant not in map(type, node.inputs):
        return node
    dtype = node.output.dtype
    for position in (0, 1):
        x, other = node.inputs[position], node.inputs[1 - position]
        is_scalar = isinstance(x, Constant) and x.ndim == 0 and x.dtype == dtype
        if is_scalar and isinstance(other, Value) and dtype.kind == "f":
            number = x.value.item()
            if type(number) is float and np.result_type(other.dtype, number) == dtype:
                return node.with_input(position, number)
    return node


def _with_reshapes_merged(node: Node, producers: Producers) -> Node:
    """Two reshapes in a row are one, and so are two transposes."""
    if (earlier := input_of(node.op, node.inputs[0], producers)) is None:
        return node
    if node.op is reshape_op:
        return node._replace(inputs=(earlier,))
    first = producers[node.inputs[0]].attrs["axes"]
    axes = tuple([first[axis] % len(first) for axis in node.attrs["axes"]])
    return node._replace(inputs=(earlier,), attrs={"axes": axes})


def _with_transposes_absorbed(node: Node, producers: Producers) -> Node:
    for position, flag in enumerate(["transpose_a", "transpose_b"]):
        x = node.inputs[position]
        matrix = input_of(transpose_op, x, producers)
        if matrix is not None and producers[x].attrs["axes"] == (1, 0):
            node = node.with_input(position, matrix)
            node = node._replace(attrs=node.attrs | {flag: not node.attrs[flag]})
    return node


def _as_sigmoid(node: Node) -> Node:
    """The slope of logaddexp(x, 0) is exp(x) / (exp(x) + 1), which has a better known name."""
    x = node.inputs[0]
    is_alike = isinstance(x, Value) and x.is_like(node.output)
    return node._replace(op=sigmoid, inputs=(x,)) if is_alike else node


def _with_signs_merged(node: Node, producers: Producers) -> Node:
    """a + -b is a - b, a - -b is a + b, and -1 * a is -a."""
    op = node.op
    if node.output.dtype.kind != "f":
        return node
    a, b = node.inputs
    for first, second in [(a, b)] if op is sub else [(a, b), (b, a)]:
        negated = input_of(neg, second, producers)
        if op in (add, sub) and negated is not None and negated.dtype.kind == "f":
            return node._replace(op=sub if op is add else add, inputs=(first, negated))
        negates = op is mul and number_text(second) == "-1.0"
        if negates and isinstance(first, Value) and first.is_like(node.output):
            return node._replace(op=neg, inputs=(first,))
    return node


def number_text(x: Any) -> str | None:
    """The one real number that an operand holds, if any. As text, -0.0 differs from 0.0."""
    value = x.fill if isinstance(x, Constant) else x
    if value is None or isinstance(value, (Value, complex, np.complexfloating)):
        return None
    return repr(float(value)) if float(value) == value else None


def input_of(op: OpDef, x: Any, producers: Producers) -> Any:
    """If this op made `x`, its input."""
    producer = producers.get(x)
    return producer.inputs[0] if producer and producer.op is op else None
