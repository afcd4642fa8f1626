"""The rows of a trace table: each value with its tangent, its adjoint, and their formulas."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from autodiff.analysis.arrays import stacked
from autodiff.analysis.flows import Flow, flows_of
from autodiff.analysis.formulas import Formula, Formulas, symbols_in
from autodiff.analysis.graph import Graph, Value
from autodiff.analysis.local import skips_a_nan
from autodiff.analysis.scene import Edge, Node, Scene
from autodiff.analysis.tangents import source_named, tangents_along
from autodiff.analysis.words import count_of
from autodiff.core.tensor import Array, Tensor
from autodiff.display.captions import fold_title
from autodiff.display.narration import SKIPPED, in_names, value_in
from autodiff.display.notations import Text
from autodiff.display.text import listed
from autodiff.notation import Binds

_MOST_TERMS = 4  # An adjoint with more contributions gets neither a formula nor partial sums.
_MOST_VALUES = 12  # Of one node.


@dataclass(frozen=True)
class Row:
    """One value's numbers. None stands for a derivative that does not exist."""

    name: str
    value: np.ndarray
    tangent: np.ndarray | None
    adjoint: np.ndarray | None
    partial_sums: list[np.ndarray]  # The adjoint after each contribution, if there are several.


class Equations(NamedTuple):
    """What stands before each of a row's numbers: a name, with its formula if it has one."""

    value: str
    tangent: str
    adjoint: str


class Trace:
    def __init__(self, graph: Graph, scene: Scene, wrt: Tensor | str | None) -> None:
        sources = graph.sources if wrt is None else [source_named(graph, wrt)]
        has_tangents = sources and not graph.is_forward_only
        self.graph = graph
        self.tangents = tangents_along(graph, sources[0]) if has_tangents else None
        self._formulas = Formulas(graph)
        self._inputs: dict[Node, set[Value]] = defaultdict(set)
        for edge in scene.edges:
            self._inputs[edge.head].update(edge.values)
        self._arrivals: dict[Value, list[tuple[Edge, Flow]]] = defaultdict(list)
        for edge, flows in flows_of(graph, scene).items():
            for flow in flows:
                self._arrivals[flow.value].append((edge, flow))

        # Whatever a formula names has a row. Of the rest, constants and long lists are left out.
        named = {x for node in scene.nodes for x in self._named_operands(node)}
        self.nodes = {
            value: node
            for node in scene.nodes
            for i, value in enumerate(node.values)
            if value in named
            or (i < _MOST_VALUES and (value.kind != "constant" or value in graph.targets))
        }
        self.rows = list(map(self._row, self.nodes))
        values = [
            value for node in scene.nodes for value in node.values if value.kind != "constant"
        ]
        left_out = sum(value not in self.nodes for value in values)
        self.notes = graph.notes + (self.tangents.notes if self.tangents else [])
        skipping = [
            graph.names.label(s.record.outputs[0]) for s in graph.steps if skips_a_nan(graph, s)
        ]
        if skipping:
            self.notes.append(f"Going back from {listed(list(dict.fromkeys(skipping)))}: {SKIPPED}")
        self.notes += [f"Left out: {count_of(left_out, 'value')}."] * (left_out > 0)

    def equations(self, value: Value, markup: Text, with_derivatives: bool = True) -> Equations:
        node = self.nodes[value]
        formulas = {"": self._expression(node, value, markup), "dot": "", "bar": ""}
        if with_derivatives:
            formulas |= {"dot": self._tangent(node, markup), "bar": self._adjoint(value, markup)}
        names = {accent: markup.name(value.name, accent) for accent in formulas}
        return Equations(
            *[
                markup.infix(names[a], "=", text) if text else names[a]
                for a, text in formulas.items()
            ]
        )

    def _named_operands(self, node: Node) -> set[Value]:
        if node.part is None:
            return set()
        if node.is_fold:  # Of a function's several arguments, the tape does not know the order.
            is_call = node.part.kind == "function" and len(self._inputs[node]) == 1
            return self._inputs[node] if is_call else set()
        is_short = len(node.operands) <= _MOST_VALUES
        return self._inputs[node] if is_short else set()

    def _row(self, value: Value) -> Row:
        tangent = self.tangents.of(value) if self.tangents and value.kind != "constant" else None
        adjoint = self.graph.shown_gradient(value)
        sums = [flow.after for _, flow in self._arrivals[value]]
        is_short = 1 < len(sums) + self._has_hidden_terms(value) <= _MOST_TERMS
        totals = [each.total for each in sums] if is_short else []
        return Row(
            value.name,
            _numbers(value.data),
            None if tangent is None else _numbers(tangent),
            None if adjoint is None else _numbers(adjoint),
            list(map(_numbers, totals + [adjoint] * (is_short and self._has_hidden_terms(value)))),
        )

    def _has_hidden_terms(self, value: Value) -> bool:
        """A value that is used again in the fold that made it gets its last terms in there."""
        in_sight = sum(len(flow.steps) for _, flow in self._arrivals[value])
        return in_sight < len(self.graph.arrivals.get(value, []))

    def _expression(self, node: Node, value: Value, markup: Text) -> str:
        if node.part is None:
            return ""
        if (record := node.record) is None:
            title = markup.word(fold_title(node.part))
            arguments = [markup.brackets(markup.name(x.name)) for x in self._named_operands(node)]
            return markup.row(title, *arguments)
        formula = self._formulas.forward(record) if len(record.inputs) <= _MOST_VALUES else None
        written = self._write(formula, node, markup) or markup.word(record.op.label)
        if len(node.values) > 1:
            return markup.row(written, markup.brackets(str(node.values.index(value)), "[]"))
        return written

    def _tangent(self, node: Node, markup: Text) -> str:
        if node.record is None or len(node.values) > 1:
            return ""
        return self._write(self._formulas.tangent(node.record), node, markup)

    def _adjoint(self, value: Value, markup: Text) -> str:
        arrivals = self._arrivals[value]
        if not 0 < len(arrivals) <= _MOST_TERMS or self._has_hidden_terms(value):
            return ""
        if any(edge.position is None for edge, _ in arrivals):
            return ""
        written = markup.word("seed") if value.key in self.graph.seeds else ""
        for edge, flow in arrivals:
            needs = Binds.PRODUCT if written else Binds.ANYHOW
            term = self._write(self._formulas.backward(flow.steps[0]), edge.head, markup, needs)
            if not term:
                return ""
            written = markup.infix(written, "+", term) if written else term
        return written

    def _write(
        self, formula: Formula | None, node: Node, markup: Text, needs: Binds = Binds.ANYHOW
    ) -> str:
        """The formula in names, or nothing if it would name a value that has no row."""
        if formula is None:
            return ""
        if any(value_in(self.graph, node, x) not in self.nodes for x in symbols_in(formula)):
            return ""
        return in_names(self.graph, node, formula, markup, needs)


def _numbers(x: Array) -> np.ndarray:
    return np.array(stacked(x))  # A copy, since the caller may change it.
