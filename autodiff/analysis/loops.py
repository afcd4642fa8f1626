"""A loop's state, and how the size of its gradient changes from one iteration to the next."""

from collections import defaultdict
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from autodiff.analysis.arrays import norm
from autodiff.analysis.folds import Part
from autodiff.analysis.graph import Graph, Value
from autodiff.analysis.records import op_label
from autodiff.analysis.scene import outputs_of, uses_of

_MOST_ITERATIONS = 100  # A longer loop is sampled evenly.


class Trend(NamedTuple):
    """The norm of one state variable's gradient, by the iteration that computed the variable."""

    name: str
    norms: dict[int, float]


def trends_of(graph: Graph, loop: Part) -> list[Trend]:
    """A trend for each variable that one iteration hands to the next, if a gradient reaches it."""
    last = len(loop.children) - 1
    sampled = np.linspace(0, last, min(last, _MOST_ITERATIONS) + 1).round().astype(int).tolist()
    state: dict[Hashable, str] = {}
    norms: dict[Hashable, dict[int, float]] = defaultdict(dict)
    for i in sampled:
        iteration = loop.children[i]
        handed_on = {x for x, _ in uses_of(graph, loop.children[i + 1])} if i < last else set()
        # The last iteration hands nothing on, so any of its results may be the state.
        results = graph.results[iteration.start : iteration.stop]
        found = outputs_of(graph, iteration) if i < last else [y for ys in results for y in ys]
        for value in sorted(found, key=handed_on.__contains__):
            key, name = _variable(graph, value)
            if value in handed_on:
                state.setdefault(key, name)
            if value.key in graph.gradients and key in state:
                norms[key][loop.iterations[i]] = norm(graph.gradients[value.key])
    return [Trend(name, norms[key]) for key, name in state.items() if len(norms[key]) > 1]


def _variable(graph: Graph, value: Value) -> tuple[Hashable, str]:
    """What a value has in common with its like in other iterations, and the name for them all."""
    if value.is_named:
        name = value.name.partition("⁽")[0]
        return name, name
    assert value.producer is not None
    record = graph.records[value.producer]
    place, site = [], record.site
    while site:
        place.append((id(site.call.code), site.offset))
        site = site.call.site
    return (*place, graph.results[value.producer].index(value)), f"{op_label(record)}(…)"
