"""The words on a node. A picture and the stepper use the same ones."""

from typing import NamedTuple

from autodiff.analysis.folds import Part
from autodiff.analysis.graph import Graph
from autodiff.analysis.scene import Node
from autodiff.analysis.words import count_of
from autodiff.display.text import SIGNS, attr_text, chosen_attrs, number, shorten
from autodiff.interop.indices import Slot

_ATTRS_ALREADY_SHOWN = ("GetItem", "Pack", "Replicate")  # As an index, or as lanes.
_LONGEST_NAME = 24
_LONGEST_EXPRESSION = 24


class Caption(NamedTuple):
    role: str  # input, outside, constant, earlier, op, backward or fold.
    name: str
    operation: str
    detail: str


def caption(graph: Graph, node: Node) -> Caption:
    names = [value.name for value in node.values]
    name = shorten(", ".join(names[:12]), _LONGEST_NAME)
    part = node.part
    if part is None:
        kind = node.values[0].kind
        role: str = "earlier" if kind == "result" else kind
        detail = "computed outside the tape" if kind == "outside" else ""
        if len(names) == 1:
            return Caption(role, name, "", detail)
        noun = {"constant": "constant", "result": "value"}.get(kind, "input")
        return Caption(role, count_of(len(names), noun), "", name)
    if part.kind != "op":
        name = name if len(names) <= 3 else count_of(len(names), "value")
        return Caption("fold", name, shorten(fold_title(part), 32), _fold_detail(part))
    record = graph.records[part.start]
    attrs = chosen_attrs(record.op, record.attr_values)
    if record.op.name in _ATTRS_ALREADY_SHOWN:
        attrs = {}
    detail = ", ".join(f"{key}={text}" for key, text in attrs.items())
    if part.start in graph.origins:
        origin = graph.origins[part.start]
        detail = detail if origin is None else f"from {_origin_text(graph, origin)}"
    role = "backward" if part.start in graph.origins else "op"
    return Caption(role, name, _operation(graph, part.start), shorten(detail, 34))


def _origin_text(graph: Graph, position: int) -> str:
    return f"{graph.results[position][0].name} = {_operation(graph, position)}"


def fold_title(part: Part) -> str:
    if part.kind == "loop":
        return f"{part.label} × {len(part.turns):,}"
    if part.kind == "run":
        return f"ops {part.start + 1:,}–{part.stop:,}"
    return f"{part.label} #{part.turns[0]}" if part.turns else part.label


def _fold_detail(part: Part) -> str:
    size = count_of(part.size, "op")
    if part.kind == "loop" and part.turns[0] > 1:
        return f"#{part.turns[0]:,}–{part.turns[-1]:,}, {size}"
    return size


def _operation(graph: Graph, position: int) -> str:
    """The op with its operands if that is short, as in `a − b`. Bare numbers are always there."""
    record = graph.records[position]
    op = record.op
    if len(record.inputs) > 4:
        return shorten(op.label, _LONGEST_NAME)
    pairs = list(zip(record.inputs, graph.operands[position], strict=True))
    for is_named in (True, False):
        operands = [(v.name if is_named else "·") if v else number(x) for x, v in pairs]
        if op.name == "GetItem":
            arrays = iter(operands[1:])
            index = record.attr_values["index"]
            inside = [next(arrays) if part is Slot.ARRAY else attr_text(part) for part in index]
            text = f"{operands[0]}[{', '.join(inside)}]"
            return text if len(text) <= 32 else op.label
        if not is_named and all(value for _, value in pairs):
            text = op.label
        elif op.symbol and len(operands) <= 2:
            sign = SIGNS.get(op.symbol, op.symbol)
            text = f" {sign} ".join(operands) if len(operands) == 2 else sign + operands[0]
        else:
            text = f"{op.label}({', '.join(operands)})"
        if len(text) <= _LONGEST_EXPRESSION:
            break
    return shorten(text, 32)
