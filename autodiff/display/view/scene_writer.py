"""One scene as the stepper's JSON. What scenes share goes into tables, and is referred to."""

import json
import math
from contextlib import suppress
from typing import Any

import numpy as np

from autodiff.analysis.arrays import is_number, norm, replicas
from autodiff.analysis.costs import saved_by
from autodiff.analysis.flows import Flow, flows_of
from autodiff.analysis.folds import Part
from autodiff.analysis.formulas import Formula, Formulas, Symbol
from autodiff.analysis.graph import Graph, Value
from autodiff.analysis.local import Crossing
from autodiff.analysis.records import kink_at
from autodiff.analysis.scene import Edge, Node, Scene
from autodiff.analysis.tangents import Tangents
from autodiff.core.record import Record
from autodiff.display.captions import Caption, caption, fold_title
from autodiff.display.notations import MathML
from autodiff.display.plan import plan_of
from autodiff.display.text import attr_text, shorten
from autodiff.display.typeset import Typesetter
from autodiff.display.view.geometry import geometry_of
from autodiff.display.view.listings import Listings
from autodiff.display.view.summaries import Summaries, scalar

Json = dict[str, Any]

_MOST_VALUES = 12  # Listed for one node or edge; the rest are counted.
_MOST_TREND_POINTS = 100
_MOST_KINK_CHECKS = 200


class SceneWriter:
    def __init__(self, graph: Graph, tangents: list[Tangents]) -> None:
        self.graph = graph
        self._tangents = tangents
        self._formulas = Formulas(graph)
        self._summaries = Summaries()
        self._listings = Listings()
        self._refer = self._summaries.refer
        self._rows: dict[tuple[str, Any], int] = {}
        self.tables: dict[str, list[Any]] = {
            "values": [],
            "formulas": [],
            "layouts": [],
            "feeds": [],
            "arrays": self._summaries.arrays,
            "files": self._listings.files,
        }

    def table_lengths(self) -> list[int]:
        return [len(table) for table in self.tables.values()]

    def rows_since(self, lengths: list[int]) -> list[Any]:
        return [table[start:] for table, start in zip(self.tables.values(), lengths, strict=True)]

    def write(self, scene: Scene) -> Json:
        captions = [caption(self.graph, node) for node in scene.nodes]
        with_derivatives = bool(self._tangents or self.graph.gradients)
        layout = geometry_of(plan_of(self.graph, scene), captions, with_derivatives)
        flows = flows_of(self.graph, scene)
        return {
            "title": fold_title(scene.part),
            "layout": self._shared("layouts", layout),
            "nodes": [self._node(scene, node, captions[node.index]) for node in scene.nodes],
            "edges": [[edge.tail.index, edge.head.index] for edge in scene.edges],
            "seeds": self._seeds(scene, flows),
            "backward": [self._crossing(edge, crossing) for edge, crossing in flows.items()],
            "trend": self._trend(scene.part),
        }

    def value_id(self, value: Value) -> int:
        if ("values", value) not in self._rows:
            self._rows["values", value] = len(self.tables["values"])
            row = {
                "name": shorten(value.name, 80),
                "dtype": value.data.dtype.name,
                "value": self._refer(value.data),
                "gradient": self._refer(self.graph.gradients.get(value.key)),
                "tangents": [self._tangent(tangents, value) for tangents in self._tangents],
            }
            self.tables["values"].append(_present(row))
        return self._rows["values", value]

    def _tangent(self, tangents: Tangents, value: Value) -> Any:
        tangent = tangents.of(value)
        return self._refer(tangent) if tangent is None or value.key in tangents.found else 0

    def _shared(self, table: str, row: Any) -> int:
        key = (table, json.dumps(row))
        if key not in self._rows:
            self._rows[key] = len(self.tables[table])
            self.tables[table].append(row)
        return self._rows[key]

    def _node(self, scene: Scene, node: Node, words: Caption) -> Json:
        gradients = [self.graph.gradients.get(value.key) for value in node.values]
        sizes = [norm(g) for g in gradients if g is not None]
        written = {field: text for field, text in words._asdict().items() if text} | {
            "values": [self.value_id(value) for value in node.values[:_MOST_VALUES]],
            "more": len(node.values[_MOST_VALUES:]) or None,
            "size": scalar(math.hypot(*sizes)) if sizes else None,
        }
        part = node.part
        if part is None:
            birth = (getattr(node.values[0].data, "_birth", None) or (None, None))[1]
            return _present(written | {"span": self._listings.refer(birth, with_context=False)})
        saved = saved_by(self.graph, part)
        written |= {
            "op": part.start + 1,
            "span": self._listings.refer(part.site),
            "saved": [
                sum(array.nbytes for value in saved for array in replicas(value.data)),
                *[shorten(value.name, 40) for value in saved[:5]],
            ],
            "trend": self._trend(part),
        }
        return _present(written | ({} if node.is_fold else self._op(scene, part.start)))

    def _op(self, scene: Scene, position: int) -> Json:
        record, operands = self.graph.records[position], self.graph.operands[position]
        is_short = len(operands) <= _MOST_VALUES
        tangent = self._formulas.tangent(position) if is_short and self._tangents else None
        origin = self.graph.origins.get(position)
        forward = origin is not None and scene.node_of(self.graph.results[origin][0])
        return {
            "label": record.op.label,
            "inputs": [value and self.value_id(value) for value in operands[:_MOST_VALUES]],
            "attrs": {k: shorten(attr_text(v), 80) for k, v in record.attr_values.items()} or None,
            "formula": self._typeset(self._formulas.forward(record), record) if is_short else None,
            "tangent": self._typeset(tangent, record),
            "origin": forward.index if forward else None,
        }

    def _seeds(self, scene: Scene, flows: dict[Edge, list[Flow]]) -> dict[int, Any]:
        """The gradients that are already there when the sweep reaches this scene."""
        first: dict[Value, Flow] = {}
        for crossing in flows.values():
            for flow in crossing:
                first.setdefault(flow.value, flow)
        seeds = {}
        for node in scene.nodes:
            for value in node.values[:_MOST_VALUES]:
                if value in first:
                    seed = first[value].before
                elif node.part and self.graph.last_use.get(value, -1) >= scene.part.stop:
                    seed = self.graph.gradients.get(value.key)
                else:
                    seed = self.graph.seeds.get(value.key)
                if seed is not None:
                    seeds[self.value_id(value)] = self._refer(seed)
        return seeds

    def _crossing(self, edge: Edge, flows: list[Flow]) -> Json:
        part = edge.head.part
        assert part
        records = self.graph.records[part.start : part.stop]
        checked = records if len(records) <= _MOST_KINK_CHECKS else []
        written = {
            "edge": edge.index,
            "flows": [self._flow(flow) for flow in flows[:_MOST_VALUES]],
            "more": len(flows[_MOST_VALUES:]) or None,
            "kink": next(filter(None, map(kink_at, checked)), None),
        }
        if len(flows) > 1:
            return _present(written)
        step = flows[0].steps[0]
        if edge.position is not None and len(step.record.inputs) <= _MOST_VALUES:
            written["rule"] = self._typeset(self._formulas.backward(step), step.record)
        if crossing := Crossing.of(self.graph, edge, flows[0].value):
            # This runs rules on gradients of our making, which one of the learner's may refuse.
            with suppress(Exception):
                written |= self._local(crossing)
        if written.get("derivative") is not None and written.get("rule") is not None:
            written["local"] = self._typeset(self._formulas.local(step), step.record)
        return _present(written)

    def _local(self, crossing: Crossing) -> Json:
        written = {"derivative": self._refer(crossing.derivative())}
        if feeds := crossing.feeds():
            terms = [[[t.upstream, scalar(t.weight), t.partner] for t in row] for row in feeds]
            written |= {"feeds": self._shared("feeds", terms), "partner": crossing.partner}
        return written

    def _flow(self, flow: Flow) -> Json:
        return _present(
            {
                "value": self.value_id(flow.value),
                "contribution": self._refer(flow.contribution),
                "before": self._refer(flow.before),
                "total": self._refer(flow.total),
                "count": [len(flow.steps), flow.arrived, flow.expected],
            }
        )

    def _trend(self, part: Part) -> list[Any] | None:
        """The size of the gradient that reaches the end of each turn of a loop."""
        if part.kind != "loop":
            return None
        last = len(part.children) - 1
        trend = []
        for i in np.linspace(0, last, min(last, _MOST_TREND_POINTS) + 1).round().astype(int):
            result = self.graph.results[part.children[i].stop - 1][0]
            if result.key in self.graph.gradients:
                trend.append([part.turns[i], scalar(norm(self.graph.gradients[result.key]))])
        return trend if len(trend) > 2 else None

    def _typeset(self, formula: Formula | None, record: Record) -> int | None:
        if formula is None:
            return None
        if ("typeset", formula) not in self._rows:
            on_arrays = any(not is_number(x) and x.ndim > 0 for x in record.inputs)
            markup = Typesetter(MathML(), self._slot, on_arrays).write(formula)
            self._rows["typeset", formula] = self._shared("formulas", markup)
        return self._rows["typeset", formula]

    def _slot(self, symbol: Symbol, is_tight: bool) -> str:
        index = symbol.index
        if symbol.role == "value":
            index = self.value_id(self.graph.values[index])
        return f'<mi data-slot="{symbol.role} {index}{" tight" * is_tight}"></mi>'


def _present(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
