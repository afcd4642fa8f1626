"""A scene as the shapes and arrows to lay out, with a lane for each replica and no long arrows."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Literal

from autodiff.analysis.arrays import is_parallel
from autodiff.analysis.scene import Edge, Node, Scene
from autodiff.transforms.parallel import all_reduce_op, pack_op, replicate_op

COLLECTIVES = (pack_op, replicate_op, all_reduce_op)
MOST_ROOMY_NODES = 16  # A larger scene always gets the compact plan.

# Graphviz's time goes on the ranks that arrows pass, so these bound it.
_LONGEST_ARROW, _LONGEST_COMPACT_ARROW = 8, 5
_MOST_RANKS_PASSED = 250

Side = Literal["above", "below"]
_SIDES: tuple[Side, ...] = ("above", "below")


@dataclass(eq=False, slots=True)
class Shape:
    """A node's box; the hub of a collective; or a stub, which repeats the name of a distant box."""

    id: str
    kind: Literal["box", "hub", "stub"]
    node: Node
    lane: int | None = None


@dataclass(eq=False, slots=True)
class Arrow:
    tail: Shape
    head: Shape
    edge: Edge | None  # None from a hub to its lanes.
    side: Side | None = None  # Where its tail stands, if not before its head.

    @property
    def ends(self) -> tuple[str, str]:
        """Within a rank Graphviz puts an edge's start first, so one from below is turned round."""
        ids = (self.tail.id, self.head.id)
        return ids[::-1] if self.side == "below" else ids

    @property
    def lane(self) -> int | None:
        """The replica whose number the arrow carries."""
        return self.tail.lane if self.edge else self.head.lane

    @property
    def layout_attributes(self) -> dict[str, str]:
        # Heavy arrows come out straight, so a chain of ops does not stair-step past its inputs.
        is_heavy = self.tail.node.part and self.tail.kind != "stub"
        return {"weight": "6" if is_heavy else "1", "minlen": "0" if self.side else "1"}


@dataclass
class Plan:
    shapes: list[Shape] = field(default_factory=list)
    arrows: list[Arrow] = field(default_factory=list)

    @property
    def lanes(self) -> dict[int | None, list[Shape]]:
        lanes = defaultdict(list)
        for shape in self.shapes:
            lanes[shape.lane].append(shape)
        return lanes

    @property
    def has_lanes(self) -> bool:
        """If so, Graphviz needs `newrank`, or it packs each lane without regard to the others."""
        return any(shape.lane is not None for shape in self.shapes)

    def add(self, kind: Literal["box", "hub", "stub"], node: Node, lane: int | None) -> Shape:
        self.shapes.append(Shape(f"n{len(self.shapes)}", kind, node, lane))
        return self.shapes[-1]


def plan_of(scene: Scene, is_compact: bool = False) -> Plan:
    plan = Plan()
    entries: dict[Node, list[Shape]] = {}
    exits: dict[Node, list[Shape]] = {}
    incoming = defaultdict(list)
    for edge in scene.edges:
        incoming[edge.head].append(edge)
    for node in scene.nodes:
        lanes = _lanes(node)
        hubs = [plan.add("hub", node, None)] if has_hub(node) else []
        exits[node] = [plan.add("box", node, lane) for lane in lanes]
        entries[node] = hubs or exits[node]
        plan.arrows += [
            Arrow(tail, head, edge)
            for edge in incoming[node]
            for tail in exits[edge.tail]
            for head in entries[node]
            if tail.lane is None or head.lane is None or tail.lane == head.lane
        ]
        plan.arrows += [Arrow(hub, box, None) for hub in hubs for box in exits[node]]
    ranks = _ranks(plan)
    _cut_long_arrows(plan, ranks, is_compact)
    if is_compact:
        _place_inputs_sideways(plan, ranks)
        _place_hubs_between_lanes(plan, ranks)
    return plan


def has_hub(node: Node) -> bool:
    return node.record is not None and node.record.op in COLLECTIVES


def _lanes(node: Node) -> list[int | None]:
    if all(is_parallel(value.data) for value in node.values):
        return list(range(len(node.values[0].data.components)))
    return [None]


def _ranks(plan: Plan) -> dict[Shape, int]:
    """About which column Graphviz will put each shape in."""
    ranks = dict.fromkeys(plan.shapes, 0)
    for arrow in plan.arrows:
        ranks[arrow.head] = max(ranks[arrow.head], ranks[arrow.tail] + 1)
    # Graphviz moves a side branch up to where it is first used.
    first_uses: dict[Shape, int] = {}
    for arrow in reversed(plan.arrows):
        rank = ranks[arrow.head] - 1
        ranks[arrow.tail] = first_uses[arrow.tail] = min(rank, first_uses.get(arrow.tail, rank))
    return ranks


def _cut_long_arrows(plan: Plan, ranks: dict[Shape, int], is_compact: bool) -> None:
    longest = _LONGEST_COMPACT_ARROW if is_compact else _LONGEST_ARROW
    spans = {arrow: ranks[arrow.head] - ranks[arrow.tail] for arrow in plan.arrows}
    while sum(span - 1 for span in spans.values() if span <= longest) > _MOST_RANKS_PASSED:
        longest -= 1
    # An input that is needed all along, like a weight in a loop, reads best if named at each use.
    far = Counter(arrow.tail for arrow, span in spans.items() if span > longest)
    reaches = Counter(tail for tail, _ in {(arrow.tail, span) for arrow, span in spans.items()})
    for arrow, span in spans.items():
        is_everywhere = far[arrow.tail] > 1 or (is_compact and reaches[arrow.tail] > 3)
        if span > longest or (span > 1 and is_everywhere and arrow.tail.node.part is None):
            arrow.tail = plan.add("stub", arrow.tail.node, arrow.head.lane)


def _place_inputs_sideways(plan: Plan, ranks: dict[Shape, int]) -> None:
    """Put a weight next to the op that uses it, as textbooks do, so that the two stay together."""
    uses = Counter(arrow.tail for arrow in plan.arrows)
    arriving = defaultdict(list)
    for arrow in plan.arrows:
        arriving[arrow.head].append(arrow)
    in_column = Counter(ranks[head] for head in arriving)
    for head, arrows in arriving.items():
        leaves = [a for a in arrows if a.tail not in arriving and uses[a.tail] == 1]
        # Graphviz keeps no order within a rank for the shapes of a lane.
        if any(shape.lane is not None for shape in (head, *(a.tail for a in leaves))):
            continue
        if (head.kind == "hub" or len(leaves) < len(arrows)) and in_column[ranks[head]] <= 2:
            for arrow, side in zip(leaves, _SIDES, strict=False):
                arrow.side = side


def _place_hubs_between_lanes(plan: Plan, ranks: dict[Shape, int]) -> None:
    """An all-reduce of two lanes shares the column of its two results, if they are alone there."""
    in_column = Counter(ranks.values())
    for arrow in plan.arrows:
        record = arrow.head.node.record
        if arrow.tail.kind == "hub" and record and record.op is all_reduce_op:
            is_alone = in_column[ranks[arrow.tail]] == 1 and in_column[ranks[arrow.head]] == 2
            arrow.side = "above" if is_alone else None
