"""A tape's ops grouped as the learner wrote them: by call, by loop iteration, and by statement."""

from __future__ import annotations

import ast
import dis
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby
from types import CodeType
from typing import Literal

from autodiff.analysis.graph import Graph
from autodiff.analysis.records import op_label
from autodiff.provenance.sites import Call, Site, once_per_code
from autodiff.provenance.syntax import node_at
from autodiff.transforms.custom import custom_op

Kind = Literal["op", "function", "call", "loop", "iteration", "statement", "run"]

_BACKWARD = "backward pass"


@dataclass(eq=False, slots=True)
class Part:
    """One op, or a fold of consecutive ones: the records from `start` up to `stop`.

    A "function" is one of ours, such as `np.var`, or has a custom gradient: to the learner it is a
    single op. A "call" is of the learner's own code. A "run" has no structure of its own.
    """

    kind: Kind
    label: str
    start: int
    stop: int
    site: Site | None
    children: list[Part] = field(default_factory=list)
    iterations: range = range(0)  # Which iterations of a loop it holds, counted from 1.
    function: str = ""  # The name of a method, whose label is that of its class.
    is_slice: bool = False  # Whether those are only some of the loop's iterations.

    @property
    def size(self) -> int:
        return self.stop - self.start

    def holds(self, position: int | None) -> bool:
        return position is not None and self.start <= position < self.stop

    def walk(self) -> Iterator[Part]:
        pending = [self]
        while pending:
            part = pending.pop()
            yield part
            pending.extend(reversed(part.children))


def fold(graph: Graph) -> Part:
    """The whole tape as one part."""
    stack: list[tuple[Call | None, list[Part]]] = [(None, [])]
    depths: dict[Call | None, int] = {None: 0}

    def leave_to(depth: int) -> None:
        while len(stack) > depth + 1:
            call, parts = stack.pop()
            assert call is not None
            del depths[call]
            stack[-1][1].extend(_finish(graph, call, parts))

    for position, record in enumerate(graph.records):
        site = record.site
        if site and position in graph.origins:
            site = site.learner  # Which of our rules ran an op is told by its origin.
        entered, call = [], site.call if site else None
        while call is not None and call not in depths:
            entered.append(call)
            call = call.parent
        leave_to(depths[call])
        for call in reversed(entered):
            depths[call] = len(stack)
            stack.append((call, []))
        stack[-1][1].append(Part("op", record.op.label, position, position + 1, site))
    leave_to(0)
    return Part("call", "tape", 0, len(graph.records), None, stack[0][1])


def group(kind: Kind, label: str, parts: list[Part], iterations: range = range(0)) -> Part:
    return Part(kind, label, parts[0].start, parts[-1].stop, parts[-1].site, parts, iterations)


def by_statement(parts: list[Part]) -> list[Part]:
    """The parts, with those of each statement folded under the text of its last expression."""
    folded = []
    for statement, run in groupby(parts, _statement):
        *earlier, last = members = list(run)
        if earlier and statement and last.site and (span := last.site.learner.span):
            members = [group("statement", " ".join(span.text.split()), members)]
        folded += members
    return folded


def _statement(part: Part) -> ast.AST | None:
    node = node_at(part.site.learner) if part.site else None
    while node is not None and not isinstance(node, ast.stmt):
        node = getattr(node, "parent", None)
    return node


def _finish(graph: Graph, call: Call, parts: list[Part]) -> list[Part]:
    """What a call that has returned adds to its caller."""
    name = call.code.co_name
    if graph.origins:
        parts = _group_backward_passes(graph, parts)
    if not call.in_library:
        parts = _roll_loops(call.code, parts)
    last = graph.records[parts[-1].start]
    if call.parent is None:
        return parts
    if call.in_library and parts[-1].kind == "op" and last.op is custom_op:
        parts = [group("function", op_label(last), parts)]
    elif not call.in_library:
        if not name.startswith("<") or name == "<lambda>":  # A comprehension is just a loop.
            parts = [replace(group("call", _label_of(call.code), parts), function=name)]
    elif _is_composed_function(call, parts):
        parts = [group("function", name.lstrip("_"), parts)]
    for part in parts:
        part.site = call.site
    return parts


def _label_of(code: CodeType) -> str:
    """A function's name. Every layer has a `forward`, so such a method goes by its class."""
    *owners, name = code.co_qualname.split(".")
    is_layer = name in ("__call__", "forward") and owners and owners[-1] != "<locals>"
    return owners[-1] if is_layer else name.strip("<>")


def _is_composed_function(call: Call, parts: list[Part]) -> bool:
    """Whether the learner called this function of ours, and it ran only ops: more than one."""
    caller = call.parent
    is_helper = caller is not None and caller.in_library and caller.parent is not None
    is_context = call.code.co_name == "execute"  # As when vmap turns one op into several.
    has_only_ops = all(part.kind in ("op", "function") for part in parts)
    return len(parts) > 1 and has_only_ops and not is_helper and not is_context


def _group_backward_passes(graph: Graph, parts: list[Part]) -> list[Part]:
    grouped = []
    for is_backward, run in groupby(parts, lambda p: p.kind == "op" and p.start in graph.origins):
        ops = list(run)
        grouped += [group("call", _BACKWARD, ops)] if is_backward else ops
    return grouped


def _offset(part: Part) -> int:
    return part.site.offset if part.site else -1


def _roll_loops(code: CodeType, parts: list[Part]) -> list[Part]:
    if len({_offset(part) for part in parts}) == len(parts):
        return parts
    # One instruction can loop too, as `sum(terms)` does.
    parts = [rolled for _, run in groupby(parts, _offset) for rolled in _roll(list(run))]
    for body in _loop_bodies(code):
        rolled = []
        for is_inside, run in groupby(parts, lambda part: _offset(part) in body):  # noqa: B023
            members = list(run)
            rolled += _roll(members) if is_inside else members
        parts = rolled
    return parts


def _roll(parts: list[Part]) -> list[Part]:
    """Parts from one loop's body, as a single loop if the body ran more than once."""
    if len(parts) < 2:
        return parts
    iterations: list[list[Part]] = []
    seen: set[tuple[int, str]] = set()
    for part in parts:
        place = (_offset(part), part.label)
        if not iterations or place in seen or place[0] < _offset(iterations[-1][-1]):
            iterations.append([])
            seen.clear()
        iterations[-1].append(part)
        seen.add(place)
    if len(iterations) < 2:
        return parts
    # A loop goes by the name of the one function that does most of its work.
    calls = [part for part in parts if part.kind == "call" and part.label != _BACKWARD]
    is_most = 2 * sum(call.size for call in calls) >= parts[-1].stop - parts[0].start
    if is_most and len({call.label for call in calls}) == 1:
        label = calls[0].label
    elif len(iterations) == len(parts):
        label = parts[-1].label
    else:
        label = "loop"
    children = [
        iteration[0] if len(iteration) == 1 else group("iteration", label, iteration)
        for iteration in iterations
    ]
    for number, child in enumerate(children, start=1):
        if child.kind != "loop":
            child.iterations = range(number, number + 1)
    return [group("loop", label, children, range(1, len(iterations) + 1))]


@once_per_code
def _loop_bodies(code: CodeType) -> list[range]:
    """The offsets that each loop covers, innermost first. Bytecode is there when source is not."""
    ends = {
        instruction.argval: instruction.offset
        for instruction in dis.get_instructions(code)
        if "JUMP_BACKWARD" in instruction.opname
    }
    return sorted((range(start, end + 1) for start, end in ends.items()), key=len)
