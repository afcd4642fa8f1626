"""Identities that hold for every float.

Many that look harmless do not. x * 0 and x - x are NaN for an infinite x, x / x is NaN at zero,
x + 0 turns -0 into 0, log(exp(x)) overflows, and (a + b) + c rounds unlike a + (b + c).
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from autodiff.core.op import op_def
from autodiff.tracing.graph import Constant, Node, Variable

Producers = Mapping[Any, Node]

_ARITHMETIC = ("Add", "Sub", "Mul", "Div")
# With this as its second operand an op gives back the first. Comparing text tells -0 from 0.
_NEUTRAL = {"Mul": "1.0", "Div": "1.0", "Pow": "1.0", "Sub": "0.0", "Add": "-0.0"}
_IDLE_IF_ALIKE = ("Identity", "Cast", "Reshape", "BroadcastTo")


def simpler(node: Node, producers: Producers) -> Node | Variable:
    """A simpler node, or an existing value that equals this node's result."""
    name = node.op.name
    if node.op.family == "elementwise":
        node = _without_broadcasts(node, producers)
    if name in _ARITHMETIC:
        node = _with_signs_merged(_with_plain_numbers(node), producers)
    elif name in ("Reshape", "Transpose"):
        node = _with_reshapes_merged(node, producers)
    elif name == "MatMul":
        node = _with_transposes_absorbed(node, producers)
    elif name == "Share" and _number(node.inputs[1]) == "0.0":
        node = _as_sigmoid(node)
    same = _unchanged_input(node, producers)
    return same if isinstance(same, Variable) and same.is_like(node.outputs[0]) else node


def _unchanged_input(node: Node, producers: Producers) -> Any:
    name, inputs = node.op.name, node.inputs
    if name in _IDLE_IF_ALIKE:
        return inputs[0]
    if name == "Transpose" and node.attrs["axes"] == tuple(range(node.outputs[0].ndim)):
        return inputs[0]
    if name == "Neg":
        return _input_of("Neg", inputs[0], producers)
    if name in _NEUTRAL and _number(inputs[1]) == _NEUTRAL[name]:
        return inputs[0]
    if name in ("Add", "Mul") and _number(inputs[0]) == _NEUTRAL[name]:
        return inputs[1]
    return None


def _without_broadcasts(node: Node, producers: Producers) -> Node:
    """An elementwise op broadcasts by itself, so one number can do for an array full of it."""
    for position, x in enumerate(node.inputs):
        smaller = _input_of("BroadcastTo", x, producers)
        if isinstance(x, Constant) and x.ndim and x.fill is not None:
            smaller = Constant(x.fill)
        if isinstance(smaller, Variable):
            changed = _with_input(node, position, smaller)
            shapes = [getattr(operand, "shape", ()) for operand in changed.inputs]
            if np.broadcast_shapes(*shapes) == node.outputs[0].shape:
                node = changed
    return node


def _with_plain_numbers(node: Node) -> Node:
    """Write 0.5 for np.float64(0.5), where that leaves the result's dtype as it is."""
    if Constant not in map(type, node.inputs):
        return node
    dtype = node.outputs[0].dtype
    for position in (0, 1):
        x, other = node.inputs[position], node.inputs[1 - position]
        is_scalar = isinstance(x, Constant) and x.ndim == 0 and x.dtype == dtype
        if is_scalar and isinstance(other, Variable) and dtype.kind == "f":
            number = x.value.item()  # type: ignore[union-attr]
            if type(number) is float and np.result_type(other.dtype, number) == dtype:
                return _with_input(node, position, number)
    return node


def _with_reshapes_merged(node: Node, producers: Producers) -> Node:
    name = node.op.name
    earlier = _input_of(name, node.inputs[0], producers)
    if earlier is not None and name == "Reshape":
        return node._replace(inputs=(earlier,))
    if earlier is not None and name == "Transpose":
        first = producers[node.inputs[0]].attrs["axes"]
        axes = tuple([first[axis] % len(first) for axis in node.attrs["axes"]])
        return node._replace(inputs=(earlier,), attrs={"axes": axes})
    return node


def _with_transposes_absorbed(node: Node, producers: Producers) -> Node:
    for position, flag in enumerate(["transpose_a", "transpose_b"]):
        x = node.inputs[position]
        matrix = _input_of("Transpose", x, producers)
        if matrix is not None and producers[x].attrs["axes"] == (1, 0):
            node = _with_input(node, position, matrix)
            node = node._replace(attrs=node.attrs | {flag: not node.attrs[flag]})
    return node


def _as_sigmoid(node: Node) -> Node:
    """The slope of logaddexp(x, 0) is exp(x) / (exp(x) + 1), which has a better known name."""
    x = node.inputs[0]
    is_alike = isinstance(x, Variable) and x.is_like(node.outputs[0])
    return node._replace(op=op_def("Sigmoid"), inputs=(x,)) if is_alike else node


def _with_signs_merged(node: Node, producers: Producers) -> Node:
    """a + -b is a - b, a - -b is a + b, and -1 * a is -a."""
    name = node.op.name
    if node.outputs[0].dtype.kind != "f":
        return node
    a, b = node.inputs
    for first, second in [(a, b)] if name == "Sub" else [(a, b), (b, a)]:
        negated = _input_of("Neg", second, producers)
        if name in ("Add", "Sub") and negated is not None and negated.dtype.kind == "f":
            opposite = op_def("Sub" if name == "Add" else "Add")
            return node._replace(op=opposite, inputs=(first, negated))
        negates = name == "Mul" and _number(second) == "-1.0"
        if negates and isinstance(first, Variable) and first.is_like(node.outputs[0]):
            return node._replace(op=op_def("Neg"), inputs=(first,))
    return node


def _number(x: Any) -> str | None:
    """The one number that an operand holds, as a float's text."""
    if type(x) is Variable:
        return None
    value = x.fill if isinstance(x, Constant) else x
    is_exact = value is not None and float(value) == value
    return repr(float(value)) if is_exact else None


def _input_of(op_name: str, x: Any, producers: Producers) -> Any:
    """If an op of this name made `x`, its input."""
    producer = producers.get(x)
    return producer.inputs[0] if producer and producer.op.name == op_name else None


def _with_input(node: Node, position: int, x: Any) -> Node:
    return node._replace(inputs=(*node.inputs[:position], x, *node.inputs[position + 1 :]))
