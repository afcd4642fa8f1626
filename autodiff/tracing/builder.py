"""Turning a tracer's records into a graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from autodiff.core.errors import InputError
from autodiff.core.record import Record, as_tuple
from autodiff.core.tensor import Tensor, version_of
from autodiff.provenance.names import key_of
from autodiff.provenance.sites import Site
from autodiff.tracing.graph import (
    Backward,
    Constant,
    Graph,
    Node,
    Variable,
    is_python_number,
)
from autodiff.tracing.tracer import Traced, Tracer
from autodiff.transforms.custom import custom_op

MAX_CUSTOM_DEPTH = 4
"""A backward function may call one with a custom gradient, even its own, so this has to end."""


class GraphBuilder:
    """Makes one graph: that of the function, or of a custom backward function inside it."""

    def __init__(self, tracer: Tracer, outer: list[dict[int, Variable]]) -> None:
        self.tracer = tracer
        self.outer = outer  # The variables of the graphs around this one.
        self.variables: dict[int, Variable] = {}  # By `key_of`.
        self.closed_over: list[Tensor] = []  # Those of `outer` that become further parameters.

    def graph(
        self, parameters: Sequence[Tensor], entries: list[Record], results: Sequence[Tensor]
    ) -> Graph:
        declared = list(map(self._define, parameters))
        nodes = list(map(self._node, entries))
        for y in results:
            self.tracer.admit(version_of(y))
        returned = list(map(self._operand, results))
        further = [self.variables[x.serial] for x in self.closed_over]
        return Graph(declared + further, nodes, returned, {})

    def _define(self, x: Tensor) -> Variable:
        variable = self.variables[x.serial] = Variable(x._value.shape, x._value.dtype)
        return variable

    def _operand(self, x: Any) -> Any:
        x = version_of(x)
        if isinstance(x, Tensor) and x.serial in self.variables:
            return self.variables[x.serial]
        if is_python_number(x):
            return x
        key = key_of(x)
        if key not in self.variables:
            if key >= 0 and any(key in variables for variables in self.outer):
                self.closed_over.append(x)
                return self._define(x)
            if isinstance(x, Traced):
                raise InputError("It uses a tensor that is computed after its call.")
            self.variables[key] = Constant(x, is_closed_over=0 <= key < self.tracer.first_serial)
        return self.variables[key]

    def _node(self, record: Record) -> Node:
        op, inputs, attrs, output, call, offset = record
        if op is custom_op:
            backward, closed_over = self._backward(record)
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
        inner = GraphBuilder(tracer, [*self.outer, self.variables])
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
