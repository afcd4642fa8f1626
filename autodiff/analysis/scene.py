"""What one picture shows of a graph: as many of a fold's parts as stay readable."""

import math
from collections import defaultdict
from dataclasses import dataclass, field

from autodiff.analysis.folds import Part, group
from autodiff.analysis.graph import Graph, Value
from autodiff.core.errors import InputError, suggest

MAX_NODES = 40
"""Folds are opened for as long as a picture has no more ops than this."""

_MOST_UNSTRUCTURED = 200  # Beyond this, ops with nothing to fold them by are cut into runs.
_RUN = 25
_MOST_TURNS = 30
_BUNDLE = 7  # This many inputs that go the same way share one node.


@dataclass(eq=False, slots=True)
class Node:
    """An op or a fold with the values that it gives out, or, without a part, values coming in."""

    index: int
    values: list[Value]
    part: Part | None = None

    @property
    def is_fold(self) -> bool:
        return self.part is not None and self.part.kind != "op"


@dataclass(eq=False, slots=True)
class Edge:
    """Values on their way to a node. `position` is the op's input, if it is exactly one."""

    index: int
    tail: Node
    head: Node
    values: list[Value]
    position: int | None = None


@dataclass(eq=False)
class Scene:
    part: Part
    nodes: list[Node] = field(default_factory=list)  # Each comes after all that it uses.
    edges: list[Edge] = field(default_factory=list)

    @property
    def folds(self) -> list[Part]:
        return [node.part for node in self.nodes if node.part and node.is_fold]

    def node_of(self, value: Value) -> Node | None:
        """The node that shows a value, or the fold that hides it."""
        for node in self.nodes:
            if value in node.values or (node.part and _holds(node.part, value.producer)):
                return node
        return None


def scene_of(graph: Graph, part: Part, max_nodes: int = MAX_NODES) -> Scene:
    if type(max_nodes) is not int or max_nodes < 1:
        raise InputError(f"max_nodes must be a whole number of 1 or more, not {max_nodes!r}.")
    parts = _visible_parts(part, max_nodes)
    uses = [_uses(graph, child) for child in parts]
    scene = Scene(part)

    users: dict[Value, list[int]] = defaultdict(list)
    for index, used in enumerate(uses):
        for value in dict.fromkeys(value for value, _ in used):
            if not _holds(part, value.producer):
                users[value].append(index)
    if part.size == len(graph.records):
        users.update({y: users[y] for y in graph.targets if y.producer is None})
    for values in _bundles(users):
        scene.nodes.append(Node(len(scene.nodes), values))
    first_part = len(scene.nodes)
    for child in parts:
        scene.nodes.append(Node(len(scene.nodes), _outputs_of(graph, child), child))

    homes = {value: node for node in scene.nodes for value in node.values}
    for head, used in zip(scene.nodes[first_part:], uses, strict=True):
        by_tail = defaultdict(list)
        for value, position in used:
            by_tail[homes[value]].append((value, position))
        for tail, pairs in by_tail.items():
            if head.is_fold or len(pairs) > 3:
                values = list(dict.fromkeys(value for value, _ in pairs))
                scene.edges.append(Edge(len(scene.edges), tail, head, values))
            else:
                for value, position in pairs:
                    scene.edges.append(Edge(len(scene.edges), tail, head, [value], position))
    return scene


def _outputs_of(graph: Graph, part: Part) -> list[Value]:
    """What a part makes that is used after it, or else its last result."""
    if part.kind == "op":
        return graph.results[part.start]
    targets = set(graph.targets)
    return [
        value
        for results in graph.results[part.start : part.stop]
        for value in results
        if graph.last_use.get(value, -1) >= part.stop or value in targets
    ] or graph.results[part.stop - 1]


def _locate(root: Part, inside: int | str) -> int | Part:
    """What `inside=` names: the position of an op counted from 1, or a function's first call."""
    if isinstance(inside, str):
        folds = [part for part in root.walk() if part.kind in ("call", "function")]
        for part in folds:
            if part.label == inside:
                return part
        names = {part.label for part in folds}
        raise InputError(f"No function named {inside!r} ran on this tape.{suggest(inside, names)}")
    if type(inside) is not int or not 1 <= inside <= root.size:
        raise InputError(
            f"inside must be a function's name or an op's number from 1 to {root.size}, "
            f"not {inside!r}."
        )
    return inside - 1


def scenes_down_to(
    graph: Graph, root: Part, inside: int | str | None, max_nodes: int
) -> list[Scene]:
    """The whole tape's scene, then that of each fold on the way to what `inside` names."""
    scenes = [scene_of(graph, root, max_nodes)]
    if inside is None:
        return scenes
    wanted = _locate(root, inside)
    start, size = (wanted, 1) if isinstance(wanted, int) else (wanted.start, wanted.size)
    while around := [p for p in scenes[-1].folds if _holds(p, start) and p.size >= size]:
        scenes.append(scene_of(graph, around[0], max_nodes))
    if isinstance(wanted, Part) and scenes[-1].part.size != wanted.size:
        scenes.append(scene_of(graph, wanted, max_nodes))
    return scenes


def _holds(part: Part, position: int | None) -> bool:
    return position is not None and part.start <= position < part.stop


def _uses(graph: Graph, part: Part) -> list[tuple[Value, int]]:
    """What a part takes from outside itself, each with its position among its op's inputs."""
    return [
        (value, position)
        for operands in graph.operands[part.start : part.stop]
        for position, value in enumerate(operands)
        if value and (value.producer is None or value.producer < part.start)
    ]


def _visible_parts(whole: Part, max_nodes: int) -> list[Part]:
    parts = whole.children
    while len(parts) == 1 and parts[0].kind == "call":
        parts = parts[0].children
    if whole.kind == "loop" and len(parts) > max(_MOST_TURNS, max_nodes):
        return _tens_of_turns(whole)
    if len(parts) > max(_MOST_UNSTRUCTURED, max_nodes):
        return _runs(parts)
    while True:
        # All calls of a function open together, so that like things look alike.
        alike = defaultdict(list)
        for part in parts:
            if part.kind not in ("op", "function"):
                alike[part.kind, part.label].append(part)
        room = max_nodes - len(parts)
        fitting = [folds for folds in alike.values() if _growth(folds) <= room]
        if not fitting:
            return parts
        opened = set(min(fitting, key=_growth))
        parts = [new for part in parts for new in (part.children if part in opened else [part])]


def _growth(folds: list[Part]) -> int:
    """How many more nodes it takes to open these. A loop opens only if its ops can all be seen."""
    return sum(_op_count(p) - 1 if p.kind == "loop" else len(p.children) - 1 for p in folds)


def _op_count(part: Part) -> int:
    """The ops in a part as the learner counts them."""
    pending, total = [part], 0
    while pending:
        part = pending.pop()
        if part.kind in ("op", "function"):
            total += 1
        else:
            pending += part.children
    return total


def _tens_of_turns(loop: Part) -> list[Part]:
    length = 10
    while len(loop.children) > length * _MOST_TURNS:
        length *= 10
    return [
        group("loop", loop.label, loop.children[i : i + length], loop.turns[i : i + length])
        for i in range(0, len(loop.children), length)
    ]


def _runs(parts: list[Part]) -> list[Part]:
    length = max(_RUN, math.ceil(len(parts) / MAX_NODES))
    return [group("run", "ops", parts[i : i + length]) for i in range(0, len(parts), length)]


def _bundles(users: dict[Value, list[int]]) -> list[list[Value]]:
    """The values that enter a scene, as the contents of its first nodes."""
    is_crowded = len(users) > _MOST_UNSTRUCTURED
    alike = defaultdict(list)
    for value, indices in users.items():
        alike[value.kind, tuple(indices[:1] if is_crowded else indices)].append(value)
    bundles = []
    for (kind, _), values in alike.items():
        if len(values) >= (4 if kind == "constant" else _BUNDLE):
            bundles.append(values)
        else:
            bundles += [[value] for value in values]
    return bundles
