"""One scene as the stepper's JSON. What scenes share goes into tables, and is referred to.

Every number, name and sentence is finished here, and the JavaScript only arranges them.
"""

import json
import math
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np

from autodiff.analysis.arrays import is_number, is_parallel, norm, replicas
from autodiff.analysis.costs import saved_by
from autodiff.analysis.flows import Flow, Moment, RunningSum, timeline_of, upstream_of
from autodiff.analysis.folds import Part
from autodiff.analysis.formulas import Formula, Formulas, Symbol
from autodiff.analysis.graph import Graph, Value
from autodiff.analysis.local import Crossing
from autodiff.analysis.loops import trends_of
from autodiff.analysis.scene import Node, Scene
from autodiff.analysis.tangents import Tangents
from autodiff.analysis.words import count_of
from autodiff.core.record import Record
from autodiff.core.tensor import Array, Tensor
from autodiff.display.captions import caption, fold_title
from autodiff.display.geometry import geometry_of
from autodiff.display.narration import Narrator, progress_of, written_elements
from autodiff.display.notations import MathML
from autodiff.display.text import abridged, attr_text, number, shape_text, shorten
from autodiff.display.typeset import Typesetter
from autodiff.display.view.charts import chart_of, colour_levels
from autodiff.display.view.listings import Listings
from autodiff.display.view.summaries import MOST_ELEMENTS, Summaries, cells_of

Json = dict[str, Any]

_MOST_VALUES = 12  # Listed for one node or edge; the rest are counted.
_MOST_TERMS = 8  # Listed at the start or the end of a pass.


class SceneWriter:
    def __init__(self, graph: Graph, tangents: list[Tangents]) -> None:
        self.graph = graph
        self.summaries = Summaries()
        self._tangents = tangents
        self._formulas = Formulas(graph)
        self._listings = Listings()
        self._refer = self.summaries.refer
        self._rows: dict[tuple[str, Any], int] = {}
        self.tables: dict[str, list[Any]] = {
            "values": [],
            "formulas": [],
            "layouts": [],
            "jacobians": [],
            "charts": [],
            "arrays": self.summaries.arrays,
            "files": self._listings.files,
        }
        self._reported = dict.fromkeys(self.tables, 0)

    def new_rows(self) -> list[Any]:
        """The rows that the tables have gained since the last call."""
        rows = [table[self._reported[name] :] for name, table in self.tables.items()]
        self._reported = {name: len(table) for name, table in self.tables.items()}
        return rows

    def write(self, scene: Scene) -> Json:
        narrator = Narrator(self._formulas, scene)
        levels, decades = colour_levels([self._gradient_norm(node) for node in scene.nodes])
        homes = {value: node for node in scene.nodes for value in node.values}
        sums: dict[Node, dict[Value, RunningSum]] = defaultdict(dict)
        steps = []
        for moment in timeline_of(self.graph, scene):
            for each in moment.sums:
                sums[homes[each.value]][each.value] = each
            changed = dict.fromkeys(homes[each.value] for each in moment.sums)
            rows = [[node.index, *_gradient_row(node, sums[node].values())] for node in changed]
            steps.append(_without_empty(self._step(narrator, moment) | {"rows": rows}))
        return {
            "title": shorten(fold_title(scene.part), 32),
            "layout": self._shared("layouts", geometry_of(self.graph, scene).to_json()),
            "nodes": [
                _without_empty(self._node(scene, n) | {"level": levels[n.index]})
                for n in scene.nodes
            ],
            "steps": steps,
            "decades": decades,
            "chart": self._chart(scene.part),
        }

    def value_id(self, value: Value) -> int:
        if ("values", value) not in self._rows:
            self._rows["values", value] = len(self.tables["values"])
            name = shorten(value.name, 80)
            row = {
                "name": name,
                "markup": MathML().name(name),
                "value": self._refer(value.data),
                "gradient": self._refer(self.graph.shown_gradient(value)),
                "tangents": [self._refer(tangent) for tangent in self._tangents_of(value)],
            }
            self.tables["values"].append(_without_empty(row))
        return self._rows["values", value]

    def _tangents_of(self, value: Value) -> list[Array | None]:
        """One for each seed. An array that does not move gets a plain 0."""
        return [
            each.found.get(value.key, None if each.of(value) is None else np.float64(0))
            for each in self._tangents
        ]

    def _shared(self, table: str, row: Any) -> int:
        key = (table, json.dumps(row))
        if key not in self._rows:
            self._rows[key] = len(self.tables[table])
            self.tables[table].append(row)
        return self._rows[key]

    def _gradient_norm(self, node: Node) -> float | None:
        gradients = self.graph.gradients
        sizes = [norm(gradients[value.key]) for value in node.values if value.key in gradients]
        return math.hypot(*sizes) if sizes else None

    def _node(self, scene: Scene, node: Node) -> Json:
        words, (first, *others) = caption(self.graph, node), node.values
        written: Json = words._asdict() | {
            "values": [self.value_id(value) for value in node.values[:_MOST_VALUES]],
            "more": _and_more(node.values[_MOST_VALUES:]),
            "valueRow": _value_row(node, words.detail),
            "tangentRows": [] if others else [_row("tangent", t) for t in self._tangents_of(first)],
            "facts": {"dtype": first.data.dtype.name},
        }
        part = node.part
        if part is None:
            birth = first.data._birth if isinstance(first.data, Tensor) else None
            return written | {"span": self._listings.refer(birth and birth[1])}
        place = f"{part.start + 1:,} to {part.stop:,}" if node.is_fold else f"{part.start + 1:,}"
        written["facts"] |= {"ops" if node.is_fold else "op": place}
        written["facts"] |= {"saved for backward": self._saved(part)} if self.graph.steps else {}
        written |= {"op": part.start + 1, "span": self._listings.refer(part.site)}
        if record := node.record:
            attrs = record.attr_values.items()
            written["facts"] |= {name: shorten(attr_text(value), 80) for name, value in attrs}
            return written | self._op(scene, node, record)
        incomplete = [each for each in upstream_of(self.graph, node) if not each.is_complete]
        later = {
            self.value_id(each.value): self._refer(each.total) for each in incomplete[:_MOST_VALUES]
        }
        return written | {"chart": self._chart(part), "fromLaterOps": later}

    def _op(self, scene: Scene, node: Node, record: Record) -> Json:
        is_short = len(node.operands) <= _MOST_VALUES
        tangent = self._formulas.tangent(record) if is_short and self._tangents else None
        origin = self.graph.origins.get(self.graph.positions[record])
        forward = origin is not None and scene.node_of(self.graph.results[origin][0])
        is_small = node.values[0].data.size <= MOST_ELEMENTS
        mask = written_elements(record) if is_small else None
        return {
            "label": record.op.label,
            "inputs": [value and self.value_id(value) for value in node.operands[:_MOST_VALUES]],
            "formula": self._typeset(self._formulas.forward(record), record) if is_short else None,
            "tangent": self._typeset(tangent, record),
            "origin": forward.index if forward else None,
            "written": None if mask is None else np.flatnonzero(mask).tolist(),
        }

    def _saved(self, part: Part) -> str:
        saved = saved_by(self.graph, part)
        size = sum(array.nbytes for value in saved for array in replicas(value.data))
        power = min(3, int(math.log10(size or 1)) // 3)
        amount = (
            f"{number(size / 1000**power, 3)} {' kMG'[power]}B" if power else count_of(size, "byte")
        )
        names = abridged((shorten(value.name, 40) for value in saved), 4)
        return f"{amount}: {', '.join(names)}" if saved else "nothing"

    def _chart(self, part: Part) -> int | None:
        chart = part.kind == "loop" and chart_of(trends_of(self.graph, part), part.iterations)
        return self._shared("charts", chart) if chart else None

    def _step(self, narrator: Narrator, moment: Moment) -> Json:
        written: Json = {
            "kind": moment.kind,
            "node": moment.node and moment.node.index,
            "heading": narrator.heading(moment),
            "remarks": narrator.remarks(moment),
        }
        if moment.kind == "seed":
            return written | self._terms((each.value, each.total) for each in moment.sums)
        if moment.kind == "end":
            return written | self._terms(narrator.results())
        if moment.edge is None:
            return written
        written |= {
            "edge": moment.edge.index,
            "tail": moment.edge.tail.index,
            "flows": [self._flow(flow) for flow in moment.flows[:_MOST_VALUES]],
            "more": _and_more(moment.flows[_MOST_VALUES:]),
        }
        return written | (self._chain_rule(narrator, moment) if len(moment.flows) == 1 else {})

    def _terms(self, gradients: Iterable[tuple[Value, Array]]) -> Json:
        remaining = iter(gradients)
        terms = [[self.value_id(x), self._refer(g)] for x, g in islice(remaining, _MOST_TERMS)]
        return {"terms": terms, "more": _and_more(remaining)}

    def _flow(self, flow: Flow) -> Json:
        return _without_empty(
            {
                "value": self.value_id(flow.value),
                "contribution": self._refer(flow.contribution),
                "before": self._refer(flow.before.total),
                "total": self._refer(flow.after.total),
                "progress": progress_of(flow.after),
                "isComplete": flow.after.is_complete,
            }
        )

    def _chain_rule(self, narrator: Narrator, moment: Moment) -> Json:
        assert moment.edge
        step, derivatives = moment.flows[0].steps[0], narrator.derivatives(moment)
        written: Json = {
            "position": moment.edge.position,
            "upstream": [
                [self.value_id(upstream.value), self._refer(upstream.total), self._refer(factor)]
                for upstream, _, factor in derivatives[:_MOST_VALUES]
            ],
        }
        if moment.edge.position is not None:
            y, mask = step.record.outputs[0], step.selected
            is_small = step.record.op.family == "elementwise" and y.size <= MOST_ELEMENTS
            if is_small and isinstance(mask, (np.ndarray, np.bool_)):
                written["skipped"] = np.flatnonzero(~np.broadcast_to(mask, y.shape)).tolist()
            if len(step.record.inputs) <= _MOST_VALUES:
                written["rule"] = self._typeset(self._formulas.backward(step), step.record)
        if len(derivatives) == 1:
            _, crossing, factor = derivatives[0]
            if factor is not None and written.get("rule") is not None:
                written["local"] = self._typeset(self._formulas.local(step), step.record)
            with suppress(Exception):  # A learner's rule may refuse a gradient of our making.
                written["jacobian"] = crossing and self._jacobian(crossing)
        return written

    def _jacobian(self, crossing: Crossing) -> int | None:
        """The entries that the op's structure allows, as [row, column, the partner's element]."""
        if not (columns := crossing.terms_by_element()):
            return None
        entries = [(t, column) for column, terms in enumerate(columns) for t in terms]
        jacobian = cells_of(np.array([term.weight for term, _ in entries]))
        places = [[term.upstream, column, term.partner] for term, column in entries]
        return self._shared("jacobians", jacobian | {"places": places, "partner": crossing.partner})

    def _typeset(self, formula: Formula | None, record: Record) -> int | None:
        if formula is None:
            return None
        if ("typeset", formula) not in self._rows:
            on_arrays = any(not is_number(x) and x.ndim > 0 for x in record.inputs)
            markup = Typesetter(MathML(), self._slot, on_arrays).write(formula)
            self._rows["typeset", formula] = self._shared("formulas", markup)
        return self._rows["typeset", formula]

    def _slot(self, symbol: Symbol, is_tight: bool) -> str:
        """The stepper fills a slot with a name or with a number, so many ops share one formula."""
        index = symbol.index
        if symbol.role == "value":
            index = self.value_id(self.graph.values[index])
        return f'<mi data-slot="{symbol.role} {index}{" tight" * is_tight}"></mi>'


def _value_row(node: Node, detail: str) -> list[Any]:
    """A row on a node is a label, and a text for each lane or one for all."""
    first, *others = node.values
    if not others:
        x = first.data
        return ["shape", shape_text(x.shape)] if x.ndim else _row("value", x)
    if len(others) == 1 and not any(x.data.ndim or is_parallel(x.data) for x in node.values):
        return ["values", ", ".join(number(replicas(x.data)[0].item(), 3) for x in node.values)]
    return ["", shorten(detail, 9)]


def _row(label: str, x: Array | None) -> list[Any]:
    if x is None:
        return ["", ""]
    texts = [f"norm {number(norm(a), 3)}" if a.ndim else number(a.item()) for a in replicas(x)]
    return [label, texts if is_parallel(x) else texts[0]]


def _gradient_row(node: Node, sums: Iterable[RunningSum]) -> list[Any]:
    """The label, the text, and whether more contributions are still to come."""
    first, *_ = sums = list(sums)
    is_partial = not all(each.is_complete for each in sums)
    label = "so far" if is_partial else "grad"
    if len(node.values) > 1:
        size = math.hypot(*[norm(each.total) for each in sums])
        return [label, f"norm {number(size, 3)}", is_partial]
    if is_partial and first.expected < 100:
        label = f"{first.arrived} of {first.expected}"
    return [*_row(label, first.total), is_partial]


def _and_more(rest: Iterable[Any]) -> str | None:
    count = sum(1 for _ in rest)
    return f"and {count:,} more" if count else None


def _without_empty(fields: Json) -> Json:
    """Leaving out what is empty keeps the page small."""
    return {name: value for name, value in fields.items() if value or value == 0}
