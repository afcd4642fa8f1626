"""All that the stepper knows of a graph, as JSON: one scene for the tape and one for each fold."""

import heapq
from itertools import chain, count
from typing import Any

from autodiff.analysis.costs import Cost, reverse_cost
from autodiff.analysis.folds import Part
from autodiff.analysis.graph import Graph, Value
from autodiff.analysis.scene import Folding, Scene
from autodiff.analysis.tangents import Tangents, tangents_along
from autodiff.analysis.words import count_of
from autodiff.display.view.page import script_data
from autodiff.display.view.scene_writer import Json, SceneWriter

# A page holds the insides of folds, outermost first, until one of these is spent.
_MOST_BYTES = 1_200_000
_MOST_NODES = 2200
_MOST_ELEMENTS_READ = 100_000_000
_NODES_PER_LAYOUT = 6  # Laying a scene out takes as long as writing this many nodes.
_OPS_PER_NODE = 6  # A long tape has used up time already: this many ops cost as much as a node.

_MOST_SEEDS = 8
_MOST_TANGENTS = 4000
_MOST_TANGENT_ELEMENTS = 250_000


def document_of(
    folding: Folding,
    inside: int | str | None = None,
    wrt: Value | None = None,
    with_tangents: bool = True,
) -> Json:
    graph = folding.graph
    seeds = list(dict.fromkeys([wrt, *graph.sources] if wrt else graph.sources))
    seeds = seeds[: _affordable_seeds(graph)] if with_tangents and not graph.is_forward_only else []
    tangents = [tangents_along(graph, source) for source in seeds]
    writer = SceneWriter(graph, tangents)
    scenes, start = _scenes(writer, folding, folding.down_to(inside))
    reverse = reverse_cost(graph) if seeds and graph.steps else None
    return {
        "scenes": scenes,
        "start": start,
        "notes": list(dict.fromkeys(chain(graph.notes, *[each.notes for each in tangents]))),
        "targets": [writer.value_id(value) for value in graph.targets[:8]],
        "seeds": [
            {
                "name": each.source.name,
                "meaning": f"A dot marks a tangent: {each.meaning}.",
                "costs": _costs(graph, reverse, tangents, each) if graph.steps else None,
            }
            for each in tangents
        ],
        **writer.tables,
    }


def _scenes(writer: SceneWriter, folding: Folding, path: list[Scene]) -> tuple[list[Json], int]:
    """The scenes that the page has room for, and the index of the last one on the path."""
    ready = {scene.part: scene for scene in path}
    scenes: list[Json] = []
    start = size = 0
    nodes = min(len(writer.graph.records) // _OPS_PER_NODE, _MOST_NODES * 2 // 3)
    order = count()
    waiting: list[tuple[int, int, Part, int | None, Json]]
    waiting = [(0, next(order), path[0].part, None, {})]
    while waiting:
        rank, _, part, parent, opener = heapq.heappop(waiting)
        is_full = nodes > _MOST_NODES or size > _MOST_BYTES
        if part not in ready and (is_full or writer.summaries.elements_read > _MOST_ELEMENTS_READ):
            break
        scene = ready.get(part) or folding.scene(part)
        written: Json = writer.write(scene) | {"parent": parent}
        opener["scene"] = index = len(scenes)
        start = index if part in ready else start
        scenes.append(written)
        nodes += max(len(scene.nodes), len(scene.edges)) + _NODES_PER_LAYOUT
        size += len(script_data([written, writer.new_rows()]).encode())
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
    by_elements = _MOST_TANGENT_ELEMENTS // (elements + 1)
    return max(1, min(_MOST_SEEDS, by_ops, by_elements))


def _costs(
    graph: Graph, reverse: Cost | None, every: list[Tangents], chosen: Tangents
) -> list[Any]:
    """The rows of a table: what each mode takes to find all the derivatives."""

    def row(name: str, passes: int, ops: int | None = None) -> list[str]:
        counted = f"{passes:,} pass{'es' * (passes != 1)}"
        return [name, counted, "" if ops is None else count_of(ops, "op")]

    rows = [row("the function itself", 1, len(graph.records))]
    rows += [row("reverse mode", *reverse)] if reverse else []
    known = {each.source: each.cost for each in every if each.cost}
    if set(known) == set(graph.sources):
        return [*rows, row("forward mode", *map(sum, zip(*known.values(), strict=True)))]
    rows.append(row("forward mode", sum(value.data.size for value in graph.sources)))
    if chosen.cost:
        rows.append(row(f"forward mode, for {chosen.source.name} alone", *chosen.cost))
    return rows
