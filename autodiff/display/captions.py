"""The words on a node. A picture and the stepper use the same ones."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from autodiff.analysis.folds import Part
from autodiff.analysis.graph import Graph, Value
from autodiff.analysis.scene import Node
from autodiff.analysis.words import count_of
from autodiff.display.text import SIGNS, chosen_attrs, number, shape_text, shorten
from autodiff.notation import Markup, Piece, Printer, write_op
from autodiff.transforms.parallel import pack_op, replicate_op

_LONGEST_NAME = 24
_LONGEST_EXPRESSION, _LONGEST_NAMED_EXPRESSION = 26, 32
_MOST_NAMES = 4
_MOST_OPERANDS = 4


class Caption(NamedTuple):
    role: str  # input, outside, constant, earlier, op, backward or fold.
    name: str
    operation: str
    detail: str

    @property
    def statement(self) -> str:
        return f"{self.name} = {self.operation}" if self.operation else self.name


class _Signs(Markup):
    def sign(self, text: str) -> str:
        return SIGNS.get(text, text)


class _CaptionPrinter(Printer):
    """Writes an op with mathematical signs, and leaves its attributes to the line below."""

    markup = _Signs()

    def call(self, function: Any, *arguments: Any) -> Piece:
        positional = [x for x in arguments if getattr(x, "form", "") != "keyword"]
        return super().call(function, *positional)


_known: WeakKeyDictionary[Node, Caption] = WeakKeyDictionary()  # Every step asks for some.


def caption(graph: Graph, node: Node) -> Caption:
    if node not in _known:
        _known[node] = _caption(graph, node)
    return _known[node]


def _caption(graph: Graph, node: Node) -> Caption:
    names = [value.name for value in node.values]
    stem = _common_stem(names) if len(names) > 1 else ""
    joined = ", ".join(name.removeprefix(f"{stem}.") for name in names[:12])
    name = shorten(joined, _LONGEST_NAME)
    is_listed = len(names) == 1 or (len(names) <= _MOST_NAMES and name == joined)
    part = node.part
    if part is None:
        kind = node.values[0].kind
        role: str = "earlier" if kind == "result" else kind
        if is_listed:
            detail = "computed outside the tape" if kind == "outside" else stem
            return Caption(role, name, "", detail)
        noun = {"constant": "constant", "result": "value"}.get(kind, "input")
        return Caption(role, count_of(len(names), noun), "", shorten(stem, _LONGEST_NAME) or name)
    if (record := node.record) is None:
        name = name if is_listed else count_of(len(names), "value")
        title = shorten(fold_title(part), _LONGEST_EXPRESSION)
        return Caption("fold", name, title, count_of(part.size, "op"))
    is_shown_otherwise = record.op in (pack_op, replicate_op) or record.op.notation is not None
    attrs = {} if is_shown_otherwise else chosen_attrs(record.op, record.attr_values)
    if attrs.get("shape") == shape_text(node.values[0].data.shape):
        del attrs["shape"]  # The node shows its value's shape anyway.
    detail = ", ".join(f"{key}={text}" for key, text in attrs.items())
    if (origin := graph.origins.get(part.start)) is not None:
        detail = f"from {graph.results[origin][0].name} = {_operation(graph, origin)}"
    role = "backward" if part.start in graph.origins else "op"
    return Caption(role, name, _operation(graph, part.start), shorten(detail, 34))


def _common_stem(names: list[str]) -> str:
    """What names such as layers[0].Wq and layers[0].Wk share, so that their ends are enough."""
    stems = {re.sub(r"\.\w+$", "", name) for name in names}
    roots = {re.split(r"[.\[]", name)[0] for name in names}
    return next((found.pop() for found in (stems, roots) if len(found) == 1), "")


def fold_title(part: Part) -> str:
    if part.is_slice:
        return f"{part.label} #{part.iterations[0]:,}–{part.iterations[-1]:,}"
    if part.kind == "loop":
        return f"{part.label} × {len(part.iterations):,}"
    if part.kind == "run":
        return f"ops {part.start + 1:,}–{part.stop:,}"
    return f"{part.label} #{part.iterations[0]}" if part.iterations else part.label


def _operation(graph: Graph, position: int) -> str:
    """The op with its operands if that is short, as in `a − b`. Bare numbers are always there."""
    record = graph.records[position]
    pairs = list(zip(record.inputs, graph.operands[position], strict=True))

    def write(name_of: Callable[[Value], str]) -> str:
        operands = [name_of(value) if value else number(x) for x, value in pairs]
        return shorten(write_op(record.op, operands, record.attr_values, _CaptionPrinter()), 80)

    if len(pairs) <= _MOST_OPERANDS:
        if len(text := write(lambda value: value.name)) <= _LONGEST_NAMED_EXPRESSION:
            return text
        has_numbers = not all(graph.operands[position])
        if has_numbers and len(text := write(lambda _: "·")) <= _LONGEST_EXPRESSION:
            return text
    return shorten(record.op.label, _LONGEST_NAME)
