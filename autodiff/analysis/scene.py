"""What one picture shows of a graph: one level of the learner's code, folded until it fits."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum

from autodiff.analysis.arrays import is_parallel
from autodiff.analysis.folds import Part, by_statement, fold, group
from autodiff.analysis.graph import Graph, Value
from autodiff.core.errors import InputError, suggest
from autodiff.core.record import Record

ALL_OPS_UP_TO = 40
"""The `max_nodes` of the pictures that are meant to show each op, whether or not they fit."""

_MOST_UNFOLDED = 32  # A tape with no more ops than this is shown op by op, if they fit.
_MOST_PARTS = 40  # More than this many never fit, so they are not laid out to find out.
_MOST_UNSTRUCTURED = 200  # Even with `max_nodes`, more parts than this are cut into runs.
_MOST_ITERATIONS = 12
_RUNS = 6
_MANY_INPUTS = 7


class Bundling(Enum):
    """Which of the values that enter a scene share one node."""

    MANY = "many that go to the same nodes"
    ALIKE = "any that go to the same nodes"
    CROWDED = "any that go to the same node first"


@dataclass(eq=False, slots=True, weakref_slot=True)
class Node:
    """An op or a fold with the values that it gives out, or, without a part, values coming in."""

    index: int
    values: list[Value]
    part: Part | None = None
    record: Record | None = None  # If it is a single op.
    operands: Sequence[Value | None] = ()  # Those of that op, with None for a bare number.

    @property
    def is_fold(self) -> bool:
        return self.part is not None and self.record is None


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
    is_whole: bool  # Whether it shows the whole tape, and not the inside of a fold.
    nodes: list[Node] = field(default_factory=list)  # Each comes after all that it uses.
    edges: list[Edge] = field(default_factory=list)

    @property
    def folds(self) -> list[Part]:
        return [node.part for node in self.nodes if node.part and node.is_fold]

    @property
    def inputs(self) -> list[Value]:
        return [value for node in self.nodes if not node.part for value in node.values]

    def node_of(self, value: Value) -> Node | None:
        """The node that shows a value, or the fold that hides it."""
        for node in self.nodes:
            if value in node.values or (node.part and node.part.holds(value.producer)):
                return node
        return None


class Folding:
    """Chooses the scenes of a graph.

    With `max_nodes`, folds are opened level by level for as long as that many ops allow. Without
    it, a scene is the most detailed one whose `legibility` is 1 or more, or else the most legible.
    """

    def __init__(
        self,
        graph: Graph,
        max_nodes: int | None,
        legibility: Callable[[Scene], float] = lambda _: 1,
    ) -> None:
        if max_nodes is not None and (type(max_nodes) is not int or max_nodes < 1):
            raise InputError(f"max_nodes must be a whole number of 1 or more, not {max_nodes!r}.")
        self.graph, self.root = graph, fold(graph)
        self.max_nodes, self._legibility = max_nodes, legibility
        self._scenes: dict[Part, Scene] = {}

    def scene(self, part: Part | None = None) -> Scene:
        """The inside of a fold, or by default the whole tape."""
        part = part or self.root
        if part not in self._scenes:
            self._scenes[part] = self._choose(part)
        return self._scenes[part]

    def _choose(self, part: Part) -> Scene:
        if self.max_nodes is not None:
            return self._scene(part, _opened(part, self.max_nodes), Bundling.MANY)
        tried = {}
        for parts in self._foldings_finest_first(part):
            apart = self._scene(part, parts, Bundling.MANY)
            if any(is_parallel(node.values[0].data) for node in apart.nodes):
                return apart  # Lanes take room, but they are what such a picture is for.
            for scene in self._bundlings_finest_first(apart, parts):
                is_worth_trying = len(scene.nodes) <= _MOST_PARTS
                tried[scene] = self._legibility(scene) if is_worth_trying else 0
                if tried[scene] >= 1:
                    return scene
        if len(scene.nodes) - len(parts) > _MANY_INPUTS:
            scene = self._scene(part, parts, Bundling.CROWDED)
            tried[scene] = self._legibility(scene)
        return max(tried, key=tried.__getitem__)

    def _bundlings_finest_first(self, apart: Scene, parts: list[Part]) -> Iterator[Scene]:
        yield apart
        together = self._scene(apart.part, parts, Bundling.ALIKE)
        if len(together.nodes) < len(apart.nodes):
            yield together

    def down_to(self, inside: int | str | None) -> list[Scene]:
        """The whole tape's scene, then that of each fold on the way to what `inside` names."""
        scenes = [self.scene()]
        if inside is None:
            return scenes
        wanted = _locate(self.root, inside)
        start, size = (wanted, 1) if isinstance(wanted, int) else (wanted.start, wanted.size)
        while around := [p for p in scenes[-1].folds if p.holds(start) and p.size >= size]:
            scenes.append(self.scene(around[0]))
        if isinstance(wanted, Part) and scenes[-1].part.size != wanted.size:
            scenes.append(self.scene(wanted))
        return scenes

    def _foldings_finest_first(self, part: Part) -> Iterator[list[Part]]:
        parts = _one_level(part, _MOST_ITERATIONS)
        if part is self.root:
            *_, deepest = _levels(parts, _MOST_UNFOLDED)
            if deepest != parts and not any(map(_can_open, deepest)):
                yield deepest
        if len(parts) <= _MOST_PARTS:
            yield parts
        if part.kind == "loop":
            parts = part.children
        elif 1 < len(statements := by_statement(parts)) < len(parts):
            parts = statements
            if len(parts) <= _MOST_PARTS:
                yield parts
        if len(parts) > _RUNS:
            yield _runs(part, parts, math.ceil(len(parts) / _RUNS))

    def _scene(self, part: Part, parts: list[Part], bundling: Bundling) -> Scene:
        graph = self.graph
        uses = [uses_of(graph, child) for child in parts]
        scene = Scene(part, part is self.root)

        users: dict[Value, list[int]] = defaultdict(list)
        for index, used in enumerate(uses):
            for value in dict.fromkeys(value for value, _ in used):
                if not part.holds(value.producer):
                    users[value].append(index)
        if scene.is_whole:
            users.update({y: users[y] for y in graph.targets if y.producer is None})
        for values in _bundles(users, bundling):
            scene.nodes.append(Node(len(scene.nodes), values))
        first_part = len(scene.nodes)
        for child in parts:
            node = Node(len(scene.nodes), outputs_of(graph, child), child)
            if child.kind == "op":
                node.record, node.operands = graph.records[child.start], graph.operands[child.start]
            scene.nodes.append(node)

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


def outputs_of(graph: Graph, part: Part) -> list[Value]:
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


def uses_of(graph: Graph, part: Part) -> list[tuple[Value, int]]:
    """What a part takes from outside itself, each with its position among its op's inputs."""
    return [
        (value, position)
        for operands in graph.operands[part.start : part.stop]
        for position, value in enumerate(operands)
        if value and (value.producer is None or value.producer < part.start)
    ]


def _locate(root: Part, inside: int | str) -> int | Part:
    """What `inside=` names: the position of an op counted from 1, or a function's first call."""
    if isinstance(inside, str):
        folds = [part for part in root.walk() if part.kind in ("call", "function")]
        for part in folds:
            if inside in (part.label, part.function):
                return part
        names = {part.label for part in folds}
        raise InputError(f"No function named {inside!r} ran on this tape.{suggest(inside, names)}")
    if type(inside) is not int or not 1 <= inside <= root.size:
        raise InputError(
            f"inside must be a function's name or an op's number from 1 to {root.size}, "
            f"not {inside!r}."
        )
    return inside - 1


def _one_level(whole: Part, most_iterations: int) -> list[Part]:
    """A fold's own parts. A long loop gives its iterations by the ten, or the hundred."""
    parts = whole.children
    while len(parts) == 1 and parts[0].kind == "call":
        parts = parts[0].children
    if whole.kind != "loop" or len(parts) <= most_iterations:
        return parts
    length = 10
    while len(parts) > length * _MOST_ITERATIONS:
        length *= 10
    return _runs(whole, parts, length)


def _opened(whole: Part, max_nodes: int) -> list[Part]:
    parts = _one_level(whole, max(_MOST_ITERATIONS, max_nodes))
    if len(parts) > max(_MOST_UNSTRUCTURED, max_nodes):
        return _runs(whole, parts, math.ceil(len(parts) / _MOST_PARTS))
    *_, deepest = _levels(parts, max_nodes)
    return deepest


def _levels(parts: list[Part], most: int) -> Iterator[list[Part]]:
    """The parts, then the same with every fold opened, and so on until there would be too many."""
    yield parts
    while any(map(_can_open, parts)):
        parts = [new for part in parts for new in (part.children if _can_open(part) else [part])]
        if len(parts) > most:
            return
        yield parts


def _can_open(part: Part) -> bool:
    """To the learner, a function such as `np.var` is one op. It opens only on request."""
    return part.kind not in ("op", "function")


def _runs(whole: Part, parts: list[Part], length: int) -> list[Part]:
    """The parts of `whole`, in folds of this length. Those of a loop are shorter loops."""
    runs = []
    for start in range(0, len(parts), length):
        run = parts[start : start + length]
        if len(run) == 1:
            runs += run
        elif whole.kind == "loop":
            some = group("loop", whole.label, run, whole.iterations[start : start + length])
            runs.append(replace(some, is_slice=True))
        else:
            runs.append(group("run", "ops", run))
    return runs


def _bundles(users: dict[Value, list[int]], bundling: Bundling) -> list[list[Value]]:
    """The values that enter a scene, as the contents of its first nodes."""
    is_crowded = bundling is Bundling.CROWDED or len(users) > _MOST_UNSTRUCTURED
    alike = defaultdict(list)
    for value, indices in users.items():
        alike[value.kind, tuple(indices[:1] if is_crowded else indices)].append(value)
    bundles = []
    for (kind, _), values in alike.items():
        is_many = len(values) >= (4 if kind == "constant" else _MANY_INPUTS)
        if is_many or bundling is not Bundling.MANY:
            bundles.append(values)
        else:
            bundles += [[value] for value in values]
    return bundles
