"""A traced program: a tape's records, with the values left out."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, is_dataclass
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from autodiff.builder.attributes import BoundOp
from autodiff.core.errors import ShapeError
from autodiff.core.op import OpDef
from autodiff.core.tensor import Array, Tensor
from autodiff.core.tree import Tree, children, is_leaf, tree_map, with_children
from autodiff.interop.placeholders import Outline
from autodiff.ops.arrays.joining import stack_op
from autodiff.ops.elementwise.identity import check
from autodiff.provenance.sites import Site


class Value(Outline):
    """A parameter or the result of a node. Only its shape and dtype are known."""

    __slots__ = ("outline",)

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.shape, self.dtype = self.outline = shape, dtype
        self.ndim, self.size = len(shape), math.prod(shape)

    def is_like(self, other: Any) -> bool:
        return isinstance(other, Value) and self.outline == other.outline


class Constant(Value):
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
        return flat[0] if self.value.tobytes() == flat[0].tobytes() * self.size else None


Operand = Any
"""A `Value`, or a Python number."""


def is_python_number(x: Any) -> bool:
    return type(x) in (float, int, bool, complex)


class Node(NamedTuple):
    """One op. For CustomGradient, `attrs["backward"]` is a `Backward`, or why there is none."""

    op: OpDef
    inputs: tuple[Operand, ...]
    attrs: dict[str, Any]
    outputs: tuple[Value, ...]
    line: str = ""  # The learner's line that this computes or, going backward, differentiates.
    is_backward: bool = False
    site: Site | None = None
    origin: int | None = None  # Shared by the nodes that a loop made from one place in the code.

    @property
    def output(self) -> Value:
        """The first output. Most ops have no other."""
        return self.outputs[0]

    def with_input(self, position: int, x: Operand) -> Node:
        return self._replace(inputs=(*self.inputs[:position], x, *self.inputs[position + 1 :]))

    @property
    def is_pure(self) -> bool:
        """Whether it only computes. A user's kernel may print, or draw random numbers."""
        return self.op.builtin and self.op is not check

    def check(self, outputs: Sequence[Array]) -> None:
        """A user's kernel gives no promise that its shapes do not depend on values."""
        found = [(y.shape, y.dtype.name) for y in outputs]
        expected = [(y.shape, y.dtype.name) for y in self.outputs]
        if found != expected:
            raise ShapeError(
                f"{self.op.name} gave {found}, but gave {expected} when it was traced. An op whose "
                "shapes or dtypes depend on values cannot be in a traced function."
            )


Producers = dict[Operand, Node]
"""For each value, the node that computes it."""


@dataclass(frozen=True)
class Graph:
    parameters: list[Value]
    nodes: list[Node]  # Each comes after those whose results it uses.
    results: list[Value]
    names: dict[Value, str]  # An empty name marks the gradient of something unnamed.

    def uses(self) -> Counter[Operand]:
        """How many times each operand is an input or a result, in order of first use."""
        return Counter([x for node in self.nodes for x in node.inputs] + self.results)

    def producers(self) -> Producers:
        return {y: node for node in self.nodes for y in node.outputs}

    def constants(self) -> list[Constant]:
        return [x for x in self.uses() if isinstance(x, Constant)]

    def computed(self) -> list[Value]:
        return [y for node in self.nodes for y in node.outputs]


class Signature(NamedTuple):
    """How a function is called. The two trees give only the nesting, and hold no real values."""

    name: str
    argument_names: list[str]
    arguments: tuple[Tree, ...]
    result: Tree

    def without_dataclasses(self) -> Signature:
        """Source and files cannot know the learner's classes, so there these become dicts."""
        return self._replace(arguments=_with_dicts(self.arguments), result=_with_dicts(self.result))


def structure_of(tree: Tree) -> Tree:
    return tree_map(lambda _: 0.0, tree)  # A dataclass would take an integer for a setting.


def _with_dicts(tree: Tree) -> Tree:
    if is_leaf(tree):
        return tree
    parts = {key: _with_dicts(child) for key, child in children(tree).items()}
    return parts if is_dataclass(tree) else with_children(tree, list(parts.values()))


class Backward(NamedTuple):
    """A custom gradient: from a node's upstream gradients, outputs and inputs to gradients."""

    graph: Graph
    positions: tuple[int, ...]  # The input that each result is the gradient of.


def content(value: Any) -> Hashable:
    """A key that is equal for equal attributes or constants, and tells 0.0 from -0.0 and 0."""
    if isinstance(value, dict):
        return (*value, *map(content, value.values())) if value else ()
    if type(value) in (float, int, bool, complex, str) or value is None:
        return repr(value)
    if isinstance(value, (tuple, list)):
        return tuple(map(content, value))
    if isinstance(value, (np.ndarray, np.generic)):
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, BoundOp):
        return value.name, content(dict(value.attrs))
    if isinstance(value, Graph):
        return tuple(fingerprint(value))
    return getattr(value, "__code__", None) or repr(value)


def stacks_rows(node: Node) -> bool:
    """Whether the node stacks arrays of one dtype along a new first axis."""
    first = node.inputs[0] if node.op is stack_op and node.attrs["axis"] == 0 else None
    return isinstance(first, Value) and all(map(first.is_like, node.inputs))


def kind_of(node: Node) -> Hashable:
    """A key that is equal for nodes that differ only in which arrays they are given."""
    outlines = [x.outline if isinstance(x, Value) else repr(x) for x in node.inputs]
    return node.op, content(node.attrs), *outlines


def fingerprint(graph: Graph) -> list[Hashable]:
    """A key for each node and one for the results, equal between graphs that compute the same."""
    keys: dict[Operand, Hashable] = dict(zip([*graph.parameters, *graph.computed()], count()))

    def key(x: Operand) -> Hashable:
        if isinstance(x, Constant) and x not in keys:
            keys[x] = content(x.value)
        return keys[x] if x in keys else repr(x)

    nodes = [(node.op.name, *map(key, node.inputs), content(node.attrs)) for node in graph.nodes]
    return [*nodes, tuple(map(key, graph.results))]
