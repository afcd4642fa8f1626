"""The largest paths from a target to a source, found without listing them all."""

from collections import defaultdict
from math import inf, log
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from autodiff.analysis.records import arrival, dense_contribution, input_of
from autodiff.analysis.words import count_of
from autodiff.core.record import Step, as_tuple
from autodiff.core.tensor import Tensor
from autodiff.tutor.elements import largest
from autodiff.tutor.graph import BackwardGraph
from autodiff.tutor.probes import pull_along

_SHOWN = 3
_ENDS = 4  # A long path is named by this many tensors at each end.


class Path(NamedTuple):
    names: tuple[str, ...]  # From the source to the target.
    contribution: np.ndarray


def largest_paths(graph: BackwardGraph, source: Tensor) -> tuple[list[Path], int]:
    """The few largest paths with what each contributes, and the number of paths in all.

    A best path to a tensor extends a best path to the one above it, so each tensor keeps only
    its top few. For arrays, ranking by the size of each edge is an estimate; the values are exact.
    """
    counts: dict[int, int] = defaultdict(int, dict.fromkeys(graph.seeds, 1))
    # A trail is (log of its size, last step, the trail before that).
    best: dict[int, list[Any]] = defaultdict(list)
    best.update({serial: [(_log_size(seed), None, None)] for serial, seed in graph.seeds.items()})
    for step in graph.steps:
        serial = input_of(step).serial
        for y, g in zip(step.record.outputs, as_tuple(step.upstream), strict=True):
            counts[serial] += counts[y.serial]
            gain = -inf if g is None else _log_size(dense_contribution(step)) - _log_size(g)
            if -inf < gain < inf:
                trails = best[serial] + [(trail[0] + gain, step, trail) for trail in best[y.serial]]
                best[serial] = sorted(trails, key=itemgetter(0), reverse=True)[:_SHOWN]
    routes = [steps for trail in best[source.serial] if (steps := _steps(trail))]
    paths = [_path(graph, steps) for steps in routes]
    return sorted(paths, key=lambda path: -largest(path.contribution)), counts[source.serial]


def _log_size(g: Any) -> float:
    size = largest(g)
    return log(size) if size > 0 else -inf


def _steps(trail: Any) -> list[Step]:
    steps = []
    while trail[1] is not None:
        steps.append(trail[1])
        trail = trail[2]
    return steps[::-1]


def _path(graph: BackwardGraph, steps: list[Step]) -> Path:
    seed = tuple(graph.seeds.get(y.serial) for y in steps[0].record.outputs)
    target, _ = arrival(steps[0])
    tensors = [*map(input_of, reversed(steps)), target]
    if len(tensors) > 2 * _ENDS + 1:
        between = f"… {count_of(len(tensors) - 2 * _ENDS, 'tensor')} …"
        names = [*map(graph.names, tensors[:_ENDS]), between, *map(graph.names, tensors[-_ENDS:])]
    else:
        names = list(map(graph.names, tensors))
    return Path(tuple(names), pull_along(graph, steps, seed))
