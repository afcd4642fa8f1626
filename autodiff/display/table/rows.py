"""The rows of a trace table: each value with its tangent, its adjoint, and their formulas."""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial

import numpy as np

from autodiff.analysis.arrays import stacked
from autodiff.analysis.flows import Flow, flows_of
from autodiff.analysis.formulas import Formula, Formulas, Symbol
from autodiff.analysis.graph import Graph, Value
from autodiff.analysis.scene import Edge, Node, Scene
from autodiff.analysis.tangents import Tangents
from autodiff.core.tensor import Array
from autodiff.display.captions import fold_title
from autodiff.display.notations import Text
from autodiff.display.typeset import Binds, Typesetter

_MOST_TERMS = 4  # An adjoint with more contributions gets neither a formula nor partial sums.
_MOST_VALUES = 12  # Of one node.
_ACCENTS = {"upstream": "bar", "tangent": "dot"}


@dataclass(frozen=True)
class Row:
    """One value's numbers. None stands for a derivative that does not exist."""

    name: str
    value: np.ndarray
    tangent: np.ndarray | None
    adjoint: np.ndarray | None
    partial_sums: list[np.ndarray]  # The adjoint after each contribution, if there are several.


class Trace:
    def __init__(self, graph: Graph, scene: Scene, tangents: Tangents | None) -> None:
        self.graph, self.tangents = graph, tangents
        self._formulas = Formulas(graph)
        nodes = [node for node in scene.nodes if node.values[0].kind != "constant"]
        self.entries = [(node, value) for node in nodes for value in node.values[:_MOST_VALUES]]
        self.left_out = sum(len(node.values[_MOST_VALUES:]) for node in nodes)
        self._inputs: dict[Node, set[Value]] = defaultdict(set)
        for edge in scene.edges:
            self._inputs[edge.head].update(edge.values)
        self._arrivals: dict[Value, list[tuple[Edge, Flow]]] = {}
        for edge, flows in flows_of(graph, scene).items():
            for flow in flows:
                self._arrivals.setdefault(flow.value, []).append((edge, flow))

    def row(self, value: Value) -> Row:
        tangent = self.tangents and self.tangents.of(value)
        adjoint = self.graph.gradients.get(value.key)
        return Row(
            value.name,
            _numbers(value.data),
            None if tangent is None else _numbers(tangent),
            None if adjoint is None else _numbers(adjoint),
            [_numbers(total) for total in self._partial_sums(value)],
        )

    def _partial_sums(self, value: Value) -> list[Array]:
        arrivals = self._arrivals.get(value, [])
        sums = [flow.total for _, flow in arrivals]
        if self._has_hidden_terms(value):
            sums.append(self.graph.gradients[value.key])
        return sums if 1 < len(sums) <= _MOST_TERMS else []

    def _has_hidden_terms(self, value: Value) -> bool:
        """A value that is used again in the fold that made it gets its last terms in there."""
        in_sight = sum(len(flow.steps) for _, flow in self._arrivals.get(value, []))
        return in_sight < len(self.graph.arrivals.get(value, []))

    def expression(self, node: Node, value: Value, notation: Text) -> str:
        if node.part is None:
            return ""
        formula = None
        if not node.is_fold and len(self.graph.operands[node.part.start]) <= _MOST_VALUES:
            formula = self._formulas.forward(self.graph.records[node.part.start])
        written = self._write(formula, node, notation) or notation.word(fold_title(node.part))
        if formula is None and node.part.kind == "function" and len(self._inputs[node]) == 1:
            (x,) = self._inputs[node]  # Of several, the tape does not know the order.
            return notation.row(written, notation.brackets(notation.name(x.name)))
        if formula is not None and len(node.values) > 1:
            return notation.row(written, notation.brackets(str(node.values.index(value)), "[]"))
        return written

    def tangent_formula(self, node: Node, notation: Text) -> str:
        if node.part is None or node.is_fold or len(node.values) > 1:
            return ""
        return self._write(self._formulas.tangent(node.part.start), node, notation)

    def adjoint_formula(self, value: Value, notation: Text) -> str:
        arrivals = self._arrivals.get(value, [])
        if not 0 < len(arrivals) <= _MOST_TERMS or self._has_hidden_terms(value):
            return ""
        if any(edge.position is None for edge, _ in arrivals):
            return ""
        written = notation.word("seed") if value.key in self.graph.seeds else ""
        for edge, flow in arrivals:
            needs = Binds.PRODUCT if written else Binds.ANYHOW
            term = self._write(self._formulas.backward(flow.steps[0]), edge.head, notation, needs)
            if not term:
                return ""
            written = notation.infix(written, "+", term) if written else term
        return written

    def _write(
        self, formula: Formula | None, node: Node, notation: Text, needs: Binds = Binds.ANYHOW
    ) -> str:
        if formula is None:
            return ""
        on_arrays = node.values[0].data.ndim > 0
        typesetter = Typesetter(notation, partial(self._name, node, notation), on_arrays)
        return typesetter.write(formula, needs)

    def _name(self, node: Node, notation: Text, symbol: Symbol, is_tight: bool) -> str:
        assert node.part
        if symbol.role == "value":
            value: Value | None = self.graph.values[symbol.index]
        elif symbol.role in ("input", "tangent"):
            value = self.graph.operands[node.part.start][symbol.index]
        else:
            value = node.values[symbol.index]
        assert value
        return notation.name(value.name, _ACCENTS.get(symbol.role, ""))


def _numbers(x: Array) -> np.ndarray:
    return np.array(stacked(x))  # A copy, since the caller may change it.
