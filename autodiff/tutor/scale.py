"""Why a gradient is tiny or huge: what each op along its main route multiplies it by."""

import math
from collections import defaultdict
from typing import NamedTuple

from autodiff.analysis.records import arrival, dense_contribution, op_label
from autodiff.analysis.words import count_of, number
from autodiff.core.record import Record, Step
from autodiff.core.tensor import Tensor
from autodiff.tutor.elements import largest, peak_of
from autodiff.tutor.finding import Finding, arithmetic, finding_at
from autodiff.tutor.graph import BackwardGraph
from autodiff.tutor.poles import POLES
from autodiff.tutor.zeros import SATURATING, UNSATURATE

_CHAIN_REPAIRS = {
    "decay": "Keep each factor near 1: scale the initial weights, normalise, shorten the chain, "
    "or add skip connections as in `h = h + f(h)`.",
    "growth": "Keep each factor near 1: scale the initial weights down, normalise, clip the "
    "gradient, or shorten the chain.",
}


class Link(NamedTuple):
    """One edge of the route. Sizes are powers of ten."""

    step: Step
    size: float  # Of the gradient after the edge.
    gain: float


def main_route(graph: BackwardGraph, source: Tensor) -> list[Link]:
    """The edges that bring the most to `source`, from the target down."""
    links: list[Link] = []
    x, size = source, largest(graph.gradients[source.serial])
    while steps := graph.into.get(x.serial):
        step = steps[0]
        if len(steps) > 1:
            step = max(steps, key=lambda step: largest(dense_contribution(step)))
        x = step.record.output
        if isinstance(x, tuple):
            x = max(x, key=lambda y: largest(graph.gradients.get(y.serial, 0.0)))
        above = largest(graph.gradients[x.serial])
        if not (0 < above < math.inf and 0 < size < math.inf):
            break
        links.append(Link(step, math.log10(size), math.log10(size) - math.log10(above)))
        size = above
    return links[::-1]


def why_scaled(graph: BackwardGraph, route: list[Link], is_tiny: bool) -> Finding:
    total = sum(link.gain for link in route)
    if not route or total == 0:
        return Finding("unclear", "No op on the way accounts for this size.")
    worst = max(route, key=lambda link: link.gain / total)
    steep = [link for link in route if link.step.record.op.name in SATURATING and link.gain < -1.5]
    if is_tiny and sum(link.gain for link in steep) < total / 2:
        return _saturated(graph, min(steep, key=lambda link: link.gain), len(steep))
    if worst.gain / total > 0.5:
        return _one_edge(graph, worst, is_tiny)
    return _chain(route, total, "decay" if is_tiny else "growth")


def _at(graph: BackwardGraph, link: Link) -> str:
    record, (y, _) = link.step.record, arrival(link.step)
    contribution = dense_contribution(link.step)
    lined_up = record.op.family == "elementwise" and contribution.shape == y.shape
    return arithmetic(graph, record, y, peak_of(contribution if lined_up else y._value))


def _saturated(graph: BackwardGraph, link: Link, count: int) -> Finding:
    record = link.step.record
    message = (
        f"{op_label(record)} is saturated: at {_at(graph, link)} it is nearly flat, and "
        f"multiplies the gradient by {_power(link.gain)}."
    )
    message += f" The gradient passes {count} such units." if count > 1 else ""
    return finding_at(record, "saturated", message, UNSATURATE)


def _one_edge(graph: BackwardGraph, link: Link, is_tiny: bool) -> Finding:
    record = link.step.record
    message = f"One op does most of it: {_at(graph, link)} multiplies it by {_power(link.gain)}."
    if not is_tiny and _is_near_pole(link.step):
        message += f" That is close to a point where the slope of {op_label(record)} is infinite."
        return finding_at(record, "singular", message, POLES[record.op.name].repair)
    repair = "If that factor is meant, nothing is wrong. Otherwise rescale this op's inputs."
    return finding_at(record, "scale", message, repair)


def _is_near_pole(step: Step) -> bool:
    name = step.record.op.name
    if name == "Pow":
        return step.position == 0 and float(abs(step.record.inputs[0]._value).min()) < 1e-3
    return name in POLES and (name != "Div" or isinstance(step.record.inputs[1], Tensor))


def _chain(route: list[Link], total: float, cause: str) -> Finding:
    by_place: dict[object, list[Link]] = defaultdict(list)
    for link in route:
        by_place[_place(link.step.record)].append(link)
    links = max(by_place.values(), key=lambda links: sum(link.gain for link in links) / total)
    gain = sum(link.gain for link in links)
    message = (
        f"No single op is to blame. Along a chain of {count_of(len(route), 'op')}, the factors "
        f"multiply up to {_power(total)}."
    )
    if len(links) > 1:
        message += (
            f" This one runs {len(links):,} times, and each time multiplies the gradient by "
            f"about {_power(gain / len(links))}."
        )
    else:
        message += f" The strongest is this one, {_power(gain)}."
    return finding_at(links[0].step.record, cause, message, _CHAIN_REPAIRS[cause])


def _place(record: Record) -> object:
    site = record.site and record.site.learner
    return (site.call.code, site.offset) if site else record.op


def _power(exponent: float) -> str:
    return number(10**exponent, 3) if abs(exponent) < 300 else f"1e{exponent:+.0f}"
