"""All that the stepper knows of a graph, as JSON: one scene for the tape and one for each fold."""

import heapq
import json
from itertools import chain, count
from typing import Any

from autodiff.analysis.costs import Cost, reverse_cost
from autodiff.analysis.folds import Part, fold
from autodiff.analysis.graph import Graph, Value
from autodiff.analysis.scene import scene_of, scenes_down_to
from autodiff.analysis.tangents import Tangents, tangents_by
from autodiff.display.view.scene_writer import SceneWriter

# A page holds the insides of folds, outermost first, until one of these is spent.
_MOST_BYTES = 1_200_000
_MOST_NODES = 2600
_OPS_PER_NODE = 6  # A long tape has used up time already: this many ops cost as much as a node.

_MOST_SEEDS = 8
_MOST_TANGENTS = 4000
_MOST_ELEMENTS = 250_000


def document_of(
    graph: Graph,
    max_nodes: int,
    inside: int | str | None = None,
    wrt: Value | None = None,
    with_tangents: bool = True,
) -> dict[str, Any]:
    sources = graph.sources
    seeds = list(dict.fromkeys([wrt, *sources] if wrt else sources)) if with_tangents else []
    seeds = seeds[: _affordable_seeds(graph)]
    tangents = [tangents_by(graph, source) for source in seeds]
    writer = SceneWriter(graph, tangents)
    scenes, start = _scenes(writer, max_nodes, inside)
    return {
        "scenes": scenes,
        "start": start,
        "ops": len(graph.records),
        "notes": list(dict.fromkeys(chain(graph.notes, *[each.notes for each in tangents]))),
        "targets": [writer.value_id(value) for value in graph.targets[:8]],
        "sources": [writer.value_id(value) for value in sources[:8]],
        "sourceCount": len(sources),
        "seeds": [writer.value_id(value) for value in seeds],
        "costs": _costs(graph, tangents) if seeds and graph.steps else None,
        **writer.tables,
    }


def _scenes(writer: SceneWriter, max_nodes: int, inside: int | str | None) -> tuple[list[Any], int]:
    graph = writer.graph
    path = scenes_down_to(graph, fold(graph), inside, max_nodes)
    ready = {scene.part: scene for scene in path}
    scenes: list[dict[str, Any]] = []
    start = size = 0
    nodes = min(len(graph.records) // _OPS_PER_NODE, _MOST_NODES * 2 // 3)
    order = count()
    waiting: list[tuple[int, int, Part, int | None, dict[str, Any]]]
    waiting = [(0, next(order), path[0].part, None, {})]
    while waiting:
        rank, _, part, parent, opener = heapq.heappop(waiting)
        if part not in ready and (nodes > _MOST_NODES or size > _MOST_BYTES):
            break
        scene = ready.get(part) or scene_of(graph, part, max_nodes)
        before = writer.table_lengths()
        written: dict[str, Any] = writer.write(scene) | {"parent": parent}
        opener["scene"] = index = len(scenes)
        start = index if part in ready else start
        scenes.append(written)
        nodes += len(scene.nodes)
        size += len(json.dumps([written, writer.rows_since(before)], separators=(",", ":")))
        folds = [node for node in scene.nodes if node.part and node.is_fold]
        for place, node in enumerate(folds):
            assert node.part
            from_an_end = min(place, len(folds) - 1 - place)  # A loop's ends matter most.
            priority = 0 if node.part in ready else rank + 1 + from_an_end
            entry = (priority, next(order), node.part, index, written["nodes"][node.index])
            heapq.heappush(waiting, entry)
        if len(path) > 1 and part is path[-2].part and path[-1].part not in scene.folds:
            heapq.heappush(waiting, (0, next(order), path[-1].part, index, {}))
    return scenes, start


def _affordable_seeds(graph: Graph) -> int:
    """How many inputs forward mode offers. Each takes a pass, and room for every tangent."""
    elements = sum(value.data.size for value in graph.values.values())
    by_ops = _MOST_TANGENTS // (len(graph.records) + 1)
    by_elements = _MOST_ELEMENTS // (elements + 1)
    return max(1, min(_MOST_SEEDS, by_ops, by_elements))


def _costs(graph: Graph, tangents: list[Tangents]) -> dict[str, Any]:
    seeds = [each.source for each in tangents]
    forward = [each.cost for each in tangents]
    known = [cost for cost in forward if cost]
    is_complete = len(known) == len(seeds) and set(seeds) == set(graph.sources)
    total = Cost(sum(cost.passes for cost in known), sum(cost.ops for cost in known))
    return {
        "reverse": reverse_cost(graph),
        "forward": total if is_complete else None,
        "bySeed": forward,
        "inputs": sum(value.data.size for value in graph.sources),
    }
