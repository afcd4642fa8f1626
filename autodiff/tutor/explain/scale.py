"""Why a gradient is tiny or huge: what each op along its main route multiplies it by."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from autodiff.analysis.arrays import is_number, value_of
from autodiff.analysis.records import dense_contribution
from autodiff.analysis.words import count_of, number
from autodiff.core.record import Record, descendants
from autodiff.core.tensor import Array, Tensor
from autodiff.ops.elementwise.arithmetic import div
from autodiff.provenance.names import key_of
from autodiff.tutor.elements import Index, is_inexact, largest, largest_finite, only, peak_of
from autodiff.tutor.experiments import fed_by, instead
from autodiff.tutor.explain.origins import is_product
from autodiff.tutor.explain.question import Question
from autodiff.tutor.explain.repairs import (
    argument_of,
    away_from_pole,
    recognise,
    same_place,
    shrunk_inputs,
    stable_formulas,
)
from autodiff.tutor.findings import TEST_RULE, Finding, Repair, finding_at, on_line, place_of
from autodiff.tutor.inquiry import Inquiry, operands_at

STEP_SIZE = "If earlier updates made it so, suspect the step size."


class Link(NamedTuple):
    """One op of a route. Sizes are powers of ten."""

    record: Record
    position: int  # The input through which the route goes.
    at: Index  # The element of the op's result.
    size: float  # After the op.
    gain: float


def main_route(graph: Inquiry, x: Tensor, index: Index) -> list[Link]:
    """The edges that bring the most to one element of a gradient, from the target down."""
    links: list[Link] = []
    size = abs(graph.gradients[x.serial][index])
    while steps := graph.steps_into(x):
        step = steps[0]
        if len(steps) > 1:
            step = max(steps, key=lambda step: abs(dense_contribution(step)[index]))
        record, mask = step.record, only(index, x.shape)
        x = max(record.outputs, key=lambda y: largest(graph.gradients.get(y.serial, 0.0)))
        upstream = np.where(fed_by(record, step.position, mask, x), graph.gradients[x.serial], 0)
        index = peak_of(upstream)
        above = abs(upstream[index])
        if not (0 < above < math.inf and 0 < size < math.inf):
            break
        gain = math.log10(size) - math.log10(above)
        links.append(Link(record, step.position, index, math.log10(size), gain))
        size = above
    return links[::-1]


def why_scaled(question: Question, route: list[Link]) -> Finding:
    graph, total = question.graph, sum(link.gain for link in route)
    if total < 0 and (finding := hidden_saturation(question)):
        return finding
    if total == 0:
        return Finding("unclear", "No op on the way accounts for this size.")
    worst = max(route, key=lambda link: link.gain / total)
    steep = [link for link in route if link.record.op.saturates and link.gain < -1.5]
    if sum(link.gain for link in steep) < total / 2 < 0:
        worst = min(steep, key=lambda link: link.gain)
        return saturated(graph, worst.record, worst.at)
    if worst.gain / total > 0.5:
        return _one_op(graph, worst)
    return along_chain(graph, route, "the gradient")


def hidden_saturation(question: Question) -> Finding | None:
    """A sigmoid or a softmax that is written out has no one flat op. So try smaller inputs."""
    graph = question.graph
    reached = descendants(graph.records, [question.source.serial], graph.overrides)
    places = defaultdict(list)
    for record in graph.records:
        is_on_the_way = record.op.saturates and record.outputs[0].serial in reached
        if is_on_the_way and largest_finite(record.inputs[0]) > 6:
            places[place_of(record)].append(record)
    for records in list(places.values())[:4]:
        if question.cured_by(shrunk_inputs(records)) is not None:
            record = max(records, key=lambda record: largest_finite(record.inputs[0]))
            shown = record.inputs[0] if record.op.family == "elementwise" else record.output
            return saturated(graph, record, peak_of(value_of(shown)))
    return None


def saturated(graph: Inquiry, record: Record, index: Index) -> Finding:
    label, z = graph.label(record), argument_of(graph, record)
    if record.op.family == "elementwise" and isinstance(z, Tensor):
        for y, formula in recognise(graph, record, z, stable_formulas(z))[:1]:
            if y is not record.output:
                label = f"The {formula.code.partition('(')[0].rpartition('.')[2]} written here"
    origin, repairs = why_large(graph, z)
    message = f"{label} is saturated: at {graph.arithmetic(record, index)} it is flat. {origin}"
    words = f"Scale {graph.element(z)} down to a size of about 1."
    untried = chain(repairs, [Repair(words, shrunk_inputs(same_place(graph, record)))])
    return finding_at(record, "saturated", message.strip(), element=index, untried=untried)


def why_large(graph: Inquiry, x: Array) -> tuple[str, Iterator[Repair]]:
    """A sentence on where a large value gets its size, and the repairs that go with it."""
    route, start = _forward_route(graph, x, grows=True)
    size, total = _size(start), _size(x)
    if total < 0.7:
        return "", iter(())
    if size > total / 2 and graph.producer(start) is None and not is_number(start):
        name = graph.element(start)
        words = f"{name} reaches {_power(size)} before any recorded op."
        if size > 4 and may_be_updated(graph, start):
            words += f" {STEP_SIZE}"
        elif start is x:
            words = ""
        change = {key_of(start): value_of(start) / 10**size}
        return words, iter([Repair(f"Scale {name} down by a factor of {_power(size)}.", change)])
    if not route:
        return "", iter(())
    worst = max(route, key=lambda link: link.gain)
    if worst.gain < (total - size) / 2 and len(route) > 4:
        finding = along_chain(graph, route, "the values")
        return finding.message, iter(finding.untried)
    name = graph.element(worst.record.outputs[0])
    words = (
        f"The size comes from {name}{on_line(worst.record)}, which reaches {_power(worst.size)}."
    )
    return words, _rescaled(graph, [worst], worst.size)


def may_be_updated(graph: Inquiry, x: Array) -> bool:
    """Whether a value is a tensor that was computed before the tape opened, as parameters are."""
    value = graph.values.get(key_of(x))
    return value is not None and value.kind == "outside"


def along_chain(graph: Inquiry, route: list[Link], what: str) -> Finding:
    """The finding for many small factors, at the expression that adds up to the most."""
    total = sum(link.gain for link in route)
    by_place = defaultdict(list)
    for link in route:
        by_place[place_of(link.record)].append(link)
    links = max(by_place.values(), key=lambda links: sum(link.gain for link in links) / total)
    record, each = links[0].record, sum(link.gain for link in links) / len(links)
    message = (
        f"No single op is to blame. A chain of {count_of(len(route), 'op')} multiplies {what} by "
        f"{_power(total)}. The strongest, {graph.label(record)}{on_line(record)},"
    )
    if len(links) > 1:
        message += f" runs {len(links):,} times with a factor of about {_power(each)} each."
    else:
        message += f" has a factor of {_power(each)}."
    products = [link for link in route if link.record.op.family == "bilinear"] or [
        link for link in links if is_product(link.record)
    ]
    untried = _rescaled(graph, products, total)
    return finding_at(record, "decay" if total < 0 else "growth", message, untried=untried)


def _one_op(graph: Inquiry, link: Link) -> Finding:
    record, at = link.record, link.at
    y = max(record.outputs, key=lambda y: largest(graph.gradients.get(y.serial, 0.0)))
    message = (
        f"One op does most of it: {graph.arithmetic(record, at, y)} multiplies the gradient by "
        f"{_power(link.gain)}."
    )
    if link.gain > 0 and (pole := record.op.singularity):
        x = operands_at(record, at)[pole.position]
        is_near = min(abs(x - point) for point in pole.points) < 1e-2
        if is_near and isinstance(record.inputs[pole.position], Tensor):
            message += f" That is close to where the slope of {graph.label(record)} is infinite."
            return finding_at(record, "singular", message, untried=away_from_pole(graph, record))
    if graph.has_learners_rule(record):
        return finding_at(record, "scale", message, TEST_RULE)

    # The factor is the other operand of a product, or else depends on the op's own input.
    has_partner = is_product(record) and len(record.inputs) == 2
    factor = record.inputs[1 - link.position if has_partner else link.position]
    route, start = _forward_route(graph, factor, grows=link.gain > 0)
    total = sum(each.gain for each in route)
    if len(route) > 4 and max(abs(each.gain) for each in route) < abs(total) / 2 > 1:
        finding = along_chain(graph, route, "the values")
        message += f" That is the size of {graph.element(factor)}. {finding.message}"
        return replace(finding, message=message)
    is_square = has_partner and factor is record.inputs[link.position]
    if link.gain < 0 and (is_square or not has_partner) and record.op.family == "elementwise":
        message += " Its slope is nearly 0, so this is close to a stationary point."
        return finding_at(record, "stationary", message, "If this is a minimum, nothing is wrong.")
    origin, untried = why_large(graph, factor) if link.gain > 0 else ("", iter(()))
    if has_partner and not origin and not is_number(start) and record.op is not div:
        origin = f"The largest element of {graph.element(start)} is {_power(_size(start))}."
    untried = chain(untried, _rescaled(graph, [link] if has_partner else [], link.gain))
    advice = "If that factor is meant, nothing is wrong."
    return finding_at(record, "scale", f"{message} {origin}".strip(), advice, untried=untried)


def _forward_route(graph: Inquiry, x: Array, grows: bool) -> tuple[list[Link], Array]:
    """The ops through which a value became large or small, and the value that it started from."""
    links = []
    while (record := graph.producer(x)) and (_size(x) > 0.5 if grows else _size(x) < -1):
        operands = [
            (_size(a), i) for i, a in enumerate(record.inputs) if is_inexact(a) and not is_number(a)
        ]
        if not operands:
            break
        size, position = min(operands) if is_product(record) and not grows else max(operands)
        links.append(Link(record, position, (), _size(x), _size(x) - size))
        x = record.inputs[position]
    return links[::-1], x


def _rescaled(graph: Inquiry, links: list[Link], total: float) -> Iterator[Repair]:
    """Undo a total gain, in equal parts at these ops. Nonlinear ops between them blur the sum."""
    if not links or any(graph.is_internal(link.record.outputs[0]) for link in links):
        return
    places = {place_of(link.record): link.record for link in links}
    records = [record for record in graph.records if place_of(record) in places]
    spots = [f"{graph.label(record)}{on_line(record)}" for record in places.values()]
    where = " and ".join(dict.fromkeys(spots)) if len(spots) < 3 else f"these {len(spots)} products"
    for share in (1, 0.7, 1.5, 2.5):
        factor = float(_power(-share * total / len(links)))
        yield Repair(
            f"Multiply the result of {where} by {number(factor)}, as by scaling its weights.",
            instead(records, lambda r, *xs, k=factor: k * r.op(*xs, **r.attr_values)),
        )


def _size(x: Array) -> float:
    return math.log10(largest_finite(x) or 1)


def _power(exponent: float) -> str:
    return number(10**exponent, 3) if abs(exponent) < 300 else f"1e{exponent:+.0f}"
