"""A traced program: a tape's records, with the values left out."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from autodiff.core.dispatch import apply
from autodiff.core.errors import NoGradientError, ShapeError
from autodiff.core.op import OpDef
from autodiff.core.operands import as_tensor
from autodiff.core.operation import BoundOp
from autodiff.core.record import as_tuple
from autodiff.core.sites import Site
from autodiff.core.tensor import Array, Tensor
from autodiff.core.tree import Tree
from autodiff.transforms.custom import custom_op


class Variable:
    """A parameter or the result of a node. Only its shape and dtype are known."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.shape = shape
        self.dtype = dtype
        self.ndim = len(shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def is_like(self, other: Any) -> bool:
        return bool(self.shape == other.shape and self.dtype == other.dtype)


class Constant(Variable):
    """A value that is the same in every call."""

    def __init__(self, source: Array, is_closed_over: bool = False) -> None:
        super().__init__(source.shape, source.dtype)
        self.is_closed_over = is_closed_over  # It is a tensor from before the trace.
        # A tensor keeps its identity, so that a gradient can still reach it.
        self.tensor = source if isinstance(source, Tensor) else Tensor.wrap(source[()])
        self.value = self.tensor._value

    @cached_property
    def fill(self) -> Any:
        """The one number that all the elements hold, or None."""
        flat = np.asarray(self.value).flat
        if not self.size or flat[0] != flat[-1]:
            return None
        is_same = (self.value == flat[0]) & (np.signbit(self.value) == np.signbit(flat[0]))
        return flat[0] if is_same.all() else None


Operand = Variable | float | int | bool


class Node(NamedTuple):
    """One op. For CustomGradient, `attrs["backward"]` is a `Backward`, or why there is none."""

    op: OpDef
    inputs: tuple[Operand, ...]
    attrs: dict[str, Any]
    outputs: tuple[Variable, ...]
    line: str = ""  # The learner's line that this computes or, going backward, differentiates.
    is_backward: bool = False
    site: Site | None = None

    @property
    def is_pure(self) -> bool:
        """Whether it only computes. A user's kernel may print, or draw random numbers."""
        return self.op.builtin and self.op.name != "CheckNumerics"

    def check(self, outputs: Sequence[Array]) -> None:
        """A user's kernel gives no promise that its shapes do not depend on values."""
        found = [(y.shape, y.dtype.name) for y in outputs]
        expected = [(y.shape, y.dtype.name) for y in self.outputs]
        if found != expected:
            raise ShapeError(
                f"{self.op.name} gave {found}, but gave {expected} when it was traced. An op whose "
                "shapes or dtypes depend on values cannot be in a traced function."
            )


@dataclass(frozen=True)
class Graph:
    parameters: list[Variable]
    nodes: list[Node]  # Each comes after those whose results it uses.
    results: list[Variable]
    names: dict[Variable, str]  # An empty name marks the gradient of something unnamed.

    def operands(self) -> Iterator[Operand]:
        """Each use of a value, by a node or as a result."""
        for node in self.nodes:
            yield from node.inputs
        yield from self.results

    def constants(self) -> list[Constant]:
        return list(dict.fromkeys(x for x in self.operands() if isinstance(x, Constant)))


class Signature(NamedTuple):
    """A function's outside. The two trees give the nesting, and their leaves mean nothing."""

    name: str
    argument_names: list[str]
    arguments: tuple[Tree, ...]
    result: Tree


class Backward(NamedTuple):
    """A custom gradient: from a node's upstream gradients, outputs and inputs to gradients."""

    graph: Graph
    positions: tuple[int, ...]  # The input that each result is the gradient of.


def replay(graph: Graph, arguments: Sequence[Tensor]) -> list[Tensor]:
    """Run the nodes through the dispatch, where open contexts see them as they would any op."""
    tensors = dict(zip(graph.parameters, arguments, strict=True))

    def value(x: Operand) -> Any:
        if isinstance(x, Constant):
            return x.tensor
        return tensors[x] if isinstance(x, Variable) else x

    results = set(graph.results)
    for node in graph.nodes:
        inputs, attrs = tuple(map(value, node.inputs)), node.attrs
        if node.op is custom_op:
            attrs = attrs | {"backward": partial(_replay_backward, node, inputs)}
        outputs = as_tuple(apply(node.op, inputs, attrs))
        if not node.op.builtin:
            node.check(outputs)
        for variable, y in zip(node.outputs, outputs, strict=True):
            tensors[variable] = y
            if graph.names.get(variable) and variable not in results:
                y._birth = (graph.names[variable], None)
    return [value(y) for y in graph.results]


def _replay_backward(
    node: Node, inputs: Sequence[Tensor], upstream: Sequence[Tensor], outputs: Sequence[Array]
) -> list[Tensor | None]:
    backward = node.attrs["backward"]
    if isinstance(backward, str):
        raise NoGradientError(
            f"A gradient has to pass through {node.attrs['name']} in a traced function, but "
            f"{backward} Differentiate first and trace the result, as in ad.trace(ad.grad(f), x)."
        )
    # Under vmap an output may be missing. The op's first inputs have the same values.
    outputs = [as_tensor(x if y is None else y) for y, x in zip(outputs, inputs, strict=False)]
    found = replay(backward.graph, [*upstream, *outputs, *inputs])
    gradients = dict(zip(backward.positions, found, strict=True))
    return [gradients.get(position) for position in range(len(outputs), len(inputs))]


def content(value: Any) -> Hashable:
    """A key that is equal for equal attributes or constants, and tells 0.0 from -0.0 and 0."""
    if type(value) in (float, int, bool, str):
        return repr(value)
    if isinstance(value, dict):
        return (*value, *map(content, value.values())) if value else ()
    if isinstance(value, (tuple, list)):
        return tuple(map(content, value))
    if isinstance(value, (np.ndarray, np.generic)):
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, BoundOp):
        return value.name, content(dict(value.attrs))
    if isinstance(value, Graph):
        return tuple(fingerprint(value))
    return getattr(value, "__code__", None) or repr(value)


def fingerprint(graph: Graph) -> list[Hashable]:
    """A key for each node and one for the results, equal between graphs that compute the same."""
    made = [y for node in graph.nodes for y in node.outputs]
    keys: dict[Operand, Hashable] = dict(zip([*graph.parameters, *made], count()))

    def key(x: Operand) -> Hashable:
        if isinstance(x, Constant) and x not in keys:
            keys[x] = content(x.value)
        return keys[x] if x in keys else repr(x)

    nodes = [(node.op.name, *map(key, node.inputs), content(node.attrs)) for node in graph.nodes]
    return [*nodes, tuple(map(key, graph.results))]
