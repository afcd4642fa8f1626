"""Running a function under a tracer, and turning the records into a graph."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np

from autodiff.core.errors import FrozenValueError, InputError
from autodiff.core.names import key_of
from autodiff.core.operands import as_tensor, real_array
from autodiff.core.record import Entry, Record, as_record, as_tuple
from autodiff.core.sites import Site
from autodiff.core.standin import StandIn
from autodiff.core.tensor import Tensor
from autodiff.core.tree import Tree, leaves, rebuild, tree_map
from autodiff.transforms.call import agree
from autodiff.transforms.custom import custom_op
from autodiff.transforms.tracing.chance import generators_in_sight, states_of
from autodiff.transforms.tracing.entropy import entropy
from autodiff.transforms.tracing.graph import Backward, Constant, Graph, Node, Variable, fingerprint
from autodiff.transforms.tracing.naming import labelled
from autodiff.transforms.tracing.tracer import Tracer

MAX_RUNS = 64

MAX_CUSTOM_DEPTH = 4
"""A backward function may call one with a custom gradient, even its own, so this has to end."""


def example_value(x: Any) -> Any:
    if isinstance(x, Tensor):
        return x._read("use as an example") if isinstance(x, StandIn) else x._value
    try:
        return real_array(x, copy=True)[()]
    except InputError as error:
        error.add_note("To give a traced function a setting, close over it or use partial.")
        raise


def capture(
    f: Callable[..., Any], args: Tree, examples: Sequence[Any], argument_names: Sequence[str]
) -> tuple[Graph, Tree]:
    """The graph of `f(*args)` with the learner's names, and the structure of its result."""
    run = partial(_Run, f, args, examples, products={})
    first = run(keeps_sites=True)
    graph = labelled(first.graph, first.tracer, first.variables, args, argument_names)
    # Plain NumPy work is invisible to the tracer. Only a second run shows whether it is constant.
    generators = generators_in_sight(f, first.tracer.frames)
    for _ in range(MAX_RUNS - 1):
        before = states_of(generators), entropy.requests
        with entropy:
            _check_same(graph, run().graph)
        if (states_of(generators), entropy.requests) == before:
            break  # Otherwise a coin flip or a small mask may have repeated by luck.
    if any(map(_is_number, leaves(args))) and all(node.op.builtin for node in graph.nodes):
        _check_numbers_act_alike(f, args, examples, first)
    return graph, first.structure


class _Run:
    """One call of a function on placeholders."""

    def __init__(
        self,
        f: Callable[..., Any],
        args: Tree,
        examples: Sequence[Any],
        products: dict[Any, Any],
        keeps_sites: bool = False,
        keeps_numbers: bool = False,
    ) -> None:
        with Tracer(products, keeps_sites) as self.tracer:
            given = leaves(args)
            placeholders = list(map(self.tracer.placeholder, examples, map(_is_number, given)))
            passed = [
                x if keeps_numbers and _is_number(x) else placeholder
                for x, placeholder in zip(given, placeholders, strict=True)
            ]
            result = tree_map(as_tensor, f(*rebuild(args, passed)))
            self.structure = tree_map(lambda _: 0, result)
            builder = _Builder(self.tracer, outer=[])
            self.graph = builder.graph(placeholders, self.tracer.entries, leaves(result))
            self.variables = builder.variables
            self.values = [y._value for y in leaves(result)]


class _Builder:
    """Makes one graph: that of the function, or of a custom backward function inside it."""

    def __init__(self, tracer: Tracer, outer: list[dict[int, Variable]]) -> None:
        self.tracer = tracer
        self.outer = outer  # The variables of the graphs around this one.
        self.variables: dict[int, Variable] = {}  # By `key_of`.
        self.closed_over: list[Tensor] = []  # Those of `outer` that become further parameters.

    def graph(
        self, parameters: Sequence[Tensor], entries: list[Entry], results: Sequence[Tensor]
    ) -> Graph:
        declared = list(map(self._define, parameters))
        nodes = list(map(self._node, entries))
        for y in results:
            self.tracer.admit(y)
        returned = list(map(self._operand, results))
        further = [self.variables[x.serial] for x in self.closed_over]
        return Graph(declared + further, nodes, returned, {})

    def _define(self, x: Tensor) -> Variable:
        variable = self.variables[x.serial] = Variable(x._value.shape, x._value.dtype)
        return variable

    def _operand(self, x: Any) -> Any:
        if type(x) is Tensor and x.serial in self.variables:
            return self.variables[x.serial]
        if _is_number(x):
            return x
        key = key_of(x)
        if key not in self.variables:
            if key >= 0 and any(key in variables for variables in self.outer):
                self.closed_over.append(x)
                return self._define(x)
            if key >= 0 and self.tracer.owns(x):
                raise InputError("It uses a tensor that is computed after its call.")
            self.variables[key] = Constant(x, is_closed_over=0 <= key < self.tracer.first_serial)
        return self.variables[key]

    def _node(self, entry: Entry) -> Node:
        op, inputs, attrs, output, call, offset, _ = entry
        if op is custom_op:
            backward, closed_over = self._backward(as_record(entry))
            inputs, attrs = (*inputs, *closed_over), attrs | {"backward": backward}
        operands = tuple(map(self._operand, inputs))
        outputs = tuple(map(self._define, as_tuple(output)))
        return Node(op, operands, attrs, outputs, site=Site(call, offset) if call else None)

    def _backward(self, record: Record) -> tuple[Backward | str, list[Tensor]]:
        """Trace a custom backward function now, while the tensors that it closes over are alive."""
        if len(self.outer) == MAX_CUSTOM_DEPTH:
            return f"its custom gradient was traced only to order {MAX_CUSTOM_DEPTH}.", []
        tracer, start = self.tracer, len(self.tracer.entries)
        outputs = [tracer.tensors[y.serial] for y in record.outputs]
        upstream = [tracer.placeholder(np.ones(y.shape, y.dtype)[()]) for y in outputs]
        inner = _Builder(tracer, [*self.outer, self.variables])
        try:
            with np.errstate(all="ignore"):
                gradients = record.attr_values["backward"](upstream, outputs)
            given = {i: g for i, g in enumerate(gradients, len(outputs)) if g is not None}
            entries = tracer.entries[start:]
            graph = inner.graph([*upstream, *outputs, *record.inputs], entries, [*given.values()])
        except Exception as error:  # It matters only if a gradient is ever asked for.
            return f"its backward function could not be traced ({error})", []
        finally:
            del tracer.entries[start:]
        return Backward(graph, tuple(given)), inner.closed_over


def _check_same(first: Graph, second: Graph) -> None:
    for position, (one, other) in enumerate(zip_longest(fingerprint(first), fingerprint(second))):
        if one != other:
            site = first.nodes[position].site if position < len(first.nodes) else None
            where = site.learner.where if site and not site.learner.call.in_library else ""
            raise FrozenValueError(
                f"Two runs of the function on the same arguments differ{where}, so a trace would "
                "freeze one of them. If it draws random numbers, such as a dropout mask, or "
                "counts its calls, do that outside and pass the value as an argument."
            )


def _is_number(x: Any) -> bool:
    return type(x) in (float, int, bool)


def _check_numbers_act_alike(
    f: Callable[..., Any], args: Tree, examples: Sequence[Any], traced: _Run
) -> None:
    """`is`, `isinstance` and a look-up in a dict tell a tensor from a number, and ask nobody."""
    try:
        expected = _Run(f, args, examples, products={}, keeps_numbers=True).values
    except Exception:  # Then it was written for tensors.
        return
    if len(expected) != len(traced.values) or not all(map(agree, expected, traced.values)):
        raise FrozenValueError(
            "The function gives another result when the Python numbers among its arguments become "
            "tensors, as they do in a trace. Look for `is`, `isinstance`, or a look-up in a dict "
            "or set. Close over such a setting, instead of passing it as an argument."
        )
