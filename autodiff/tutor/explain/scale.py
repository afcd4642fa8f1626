"""Why a gradient is tiny or huge: what each op along its main path multiplies it by."""

import math
from collections import defaultdict
from itertools import chain
from typing import NamedTuple

import numpy as np

from autodiff.analysis.arrays import is_number, value_of
from autodiff.analysis.records import dense_contribution
from autodiff.analysis.words import count_of, number
from autodiff.core.record import Record, descendants, first_serial
from autodiff.core.tensor import Array, Tensor
from autodiff.provenance.names import key_of
from autodiff.tutor import elements
from autodiff.tutor.elements import Index, largest, largest_finite, peak_of
from autodiff.tutor.experiments import (
    dependents,
    instead,
    on_operand,
    run,
    uneven_vjp,
)
from autodiff.tutor.explain import repairs
from autodiff.tutor.explain.nearby import Nearby
from autodiff.tutor.explain.origins import is_product
from autodiff.tutor.findings import TEST_RULE, Change, Finding, Repairs, on_line, place_of
from autodiff.tutor.inquiry import Inquiry

STEP_SIZE = "If earlier updates made it so, suspect the step size."


class Link(NamedTuple):
    """One op of a path. Sizes are powers of ten."""

    record: Record
    position: int  # The input through which the path goes.
    result: Tensor
    at: Index
    size: float  # After the op.
    gain: float


def main_path(graph: Inquiry, x: Tensor, index: Index) -> list[Link]:
    """The edges that bring the most to one element of a gradient, from the target down."""
    links, size = [], abs(graph.gradients[x.serial][index])
    while steps := graph.steps_into(x):
        step = max(steps, key=lambda step: abs(dense_contribution(step)[index]))
        record, mask = step.record, elements.only(index, x.shape)
        x = max(record.outputs, key=lambda y: largest(graph.gradients.get(y.serial, 0.0)))
        reached = dependents(record, step.position, mask, x)
        upstream = np.where(reached, graph.gradients[x.serial], 0)
        above = abs(upstream[index := peak_of(upstream)])
        if not (0 < above < math.inf and 0 < size < math.inf):
            break
        gain = math.log10(size) - math.log10(above)
        links.append(Link(record, step.position, x, index, math.log10(size), gain))
        size = above
    return links[::-1]


def why_scaled(question: repairs.Question, path: list[Link]) -> Finding:
    graph, total = question.graph, sum(link.gain for link in path)
    if total == 0:
        return Finding("unclear", "No op on the way accounts for this size.")
    strongest = max(path, key=lambda link: link.gain / total)
    if total < 0 and Nearby(question).gradient_grows():
        cause = _near_cancellation(graph, strongest) or along_chain(graph, path, "the gradient")
        cause = cause or _strong_factor(graph, strongest)
        near = "It grows quickly when the source moves, so this is close to a stationary point."
        return cause.adding(near, cause="stationary", repair="")
    if total < 0 and (finding := hidden_saturation(question)):
        return finding
    steep = [link for link in path if link.gain < -1.5 and can_be_saturated(link.record, link.at)]
    if sum(link.gain for link in steep) < total / 2 < 0:
        worst = min(steep, key=lambda link: link.gain)
        return saturated(graph, worst.record, worst.at)
    found = along_chain(graph, path, "the gradient") or _near_cancellation(graph, strongest)
    return found or _one_op(graph, strongest)


def _near_cancellation(graph: Inquiry, link: Link) -> Finding | None:
    """A gradient may shrink at an op that has no small factor, because its terms almost cancel."""
    x, steps = link.record.inputs[link.position], graph.steps_of(link.record)
    terms = max(largest(uneven_vjp(graph, s)) for s in steps if s.position == link.position)
    total = largest(graph.gradients[x.serial])
    if link.gain >= 0 or math.log10(terms / total or 1) < -link.gain / 2:
        return None
    message = f"The contributions to {graph.code(x)} almost cancel: they leave {number(total)}."
    return Finding("cancellation", message).at(link.record)


def hidden_saturation(question: repairs.Question) -> Finding | None:
    """A sigmoid or a softmax that is written out has no one flat op. So try smaller inputs."""
    graph, places = question.graph, defaultdict(list)
    reached = descendants(graph.records, [question.source.serial], graph.overrides)
    for r in graph.records:
        if r.op.saturates and first_serial(r) in reached and largest_finite(r.inputs[0]) > 6:
            places[place_of(r)].append(r)
    # To shrink only one of two terms that cancel would give a gradient, and prove nothing.
    together = [record for records in places.values() for record in records]
    if len(places) > 1 and question.cured_by(_shrunk_inputs(together)) is None:
        return None
    for records in list(places.values())[:4]:
        if question.cured_by(_shrunk_inputs(records)) is not None:
            record = max(records, key=lambda record: largest_finite(record.inputs[0]))
            shown = record.inputs[0] if record.op.family == "elementwise" else record.output
            return saturated(graph, record, peak_of(value_of(shown)))
    return None


def can_be_saturated(record: Record, index: Index) -> bool:
    """A small slope near 0, as at the minimum of gelu, has some other cause."""
    if not record.op.saturates:
        return False
    is_elementwise = record.op.family == "elementwise"
    inputs = elements.operands_at(record, index) if is_elementwise else record.inputs[:1]
    return any(largest(value_of(x)) > 2 for x in inputs)


def saturated(graph: Inquiry, record: Record, index: Index) -> Finding:
    label, z = graph.label(record), repairs.argument_of(graph, record)
    matches = repairs.stable_forms(graph, record)
    if matches and matches[0].result is not record.output:
        label = f"The {matches[0].code.partition('(')[0].rpartition('.')[2]} written here"
    reason, rescaled = why_extreme(graph, z)
    shrunk = _shrunk_inputs(repairs.same_place(graph, record))
    untried = chain(rescaled, [(f"Scale {graph.code(z)} down to a size of about 1.", shrunk)])
    message = f"{label} is saturated: it is flat at {graph.arithmetic(record, index)}."
    return Finding("saturated", message, "", untried).adding(reason).at(record, index)


def why_extreme(graph: Inquiry, x: Array, sign: int = 1) -> tuple[str, Repairs]:
    """A sentence on where a value became large, or with `sign=-1` small, and repairs for it."""
    path, start = list[Link](), x
    while (record := graph.producer(start)) and sign * _size(start) > 0.5:
        arrays = [(i, a) for i, a in enumerate(record.inputs) if not is_number(a)]
        sizes = [(_size(a), i) for i, a in arrays if elements.is_inexact(a)]
        if not sizes:
            break
        size, i = min(sizes) if is_product(record) and sign < 0 else max(sizes)
        path.insert(0, Link(record, i, start, (), _size(start), _size(start) - size))
        start = record.inputs[i]
    size, name = _size(start), graph.code(start)
    if sign * _size(x) < 0.7 or is_number(start):
        return "", ()
    if size / _size(x) > 0.5 or not path:
        words = f"The size comes from {name}, whose largest element is {_power(size)}."
        words += f" {STEP_SIZE}" if size > 4 and may_be_updated(graph, start) else ""
        change = {key_of(start): value_of(start) / 10**size}
        return words, [(f"Divide {name} by {_power(size)}.", change)]
    if finding := along_chain(graph, path, "the values"):
        return finding.message, finding.untried
    worst = max(path, key=lambda link: sign * link.gain)
    words = f"The size comes from {graph.code(worst.result)}{on_line(worst.record)}."
    if (runs := sum(place_of(link.record) == place_of(worst.record) for link in path)) > 2:
        return f"{words} It has built up over {runs} runs of that line.", ()
    return words, _rescaled(graph, [worst] if is_product(worst.record) else [], worst.size)


def may_be_updated(graph: Inquiry, x: Array) -> bool:
    """Whether a value is a tensor that was computed before the tape opened, as parameters are."""
    value = graph.values.get(key_of(x))
    return value is not None and (value.kind == "outside" or bool(getattr(x, "overwrites", None)))


def along_chain(graph: Inquiry, path: list[Link], what: str) -> Finding | None:
    """If no one op accounts for half of a gain, a finding at the expression that does the most."""
    total, by_place = sum(link.gain for link in path), defaultdict(list)
    if not total or max(link.gain / total for link in path) > 0.5:
        return None
    for link in path:
        by_place[place_of(link.record)].append(link)
    links = max(by_place.values(), key=lambda links: sum(link.gain for link in links) / total)
    record, each = links[0].record, sum(link.gain for link in links) / len(links)
    message = (
        f"No single op is to blame. A chain of {count_of(len(path), 'op')} multiplies {what} by "
        f"{_power(total)}. The strongest, {graph.label(record)}{on_line(record)}, runs "
        f"{count_of(len(links), 'time')} with a factor of about {_power(each)}."
    )
    products = [link for link in path if link.record.op.family == "bilinear"]
    untried = _rescaled(graph, products or (links if is_product(record) else []), total)
    return Finding("decay" if total < 0 else "growth", message, "", untried).at(record)


def _strong_factor(graph: Inquiry, link: Link) -> Finding:
    record, _, y, at, _, gain = link
    message = f"One op does most of it: {graph.arithmetic(record, at, y)} multiplies the gradient"
    advice = TEST_RULE if graph.has_learners_rule(record) else "Check that this factor is meant."
    return Finding("scale", f"{message} by {_power(gain)}.", advice).at(record, at)


def _one_op(graph: Inquiry, link: Link) -> Finding:
    record, position, _, at, _, gain = link
    finding = _strong_factor(graph, link)
    singularity = record.op.singularity
    if gain > 0 and singularity and not is_number(record.inputs[singularity.position]):
        x = elements.operands_at(record, at)[singularity.position]
        if any(abs(x - point) < 1e-2 for point in singularity.points):
            near = f"That is close to where the slope of {graph.label(record)} is infinite."
            untried = repairs.away_from_singularity(graph, record)
            return finding.adding(near, cause="singular", untried=untried)

    # The factor is the other operand of a product, or else depends on the op's own input.
    has_partner = is_product(record) and len(record.inputs) == 2
    factor = record.inputs[1 - position if has_partner else position]
    reason, untried = why_extreme(graph, factor, 1 if gain > 0 else -1)
    if reason.startswith("No single op"):
        return finding.adding(reason, cause="growth" if gain > 0 else "decay", untried=untried)
    return finding.adding(reason, untried=untried)


def _rescaled(graph: Inquiry, links: list[Link], total: float) -> Repairs:
    """Undo a total gain, in equal parts at these ops. Nonlinear ops between them blur the sum."""
    if not links or any(graph.is_internal(link.result) for link in links):
        return
    places = {place_of(link.record): link.record for link in links}
    records = [record for record in graph.records if place_of(record) in places]
    spots = dict.fromkeys(graph.label(record) + on_line(record) for record in places.values())
    where = " and ".join(spots) if len(spots) < 3 else f"each of the {len(spots)} products"
    for share in (1, 0.7, 1.5, 2.5):
        factor = _power(-share * total / len(links))
        change = instead(records, lambda r, *x, k=float(factor): k * run(r, *x))
        yield f"Multiply the result of {where} by {factor}, as by scaling its weights.", change


def _shrunk_inputs(records: list[Record]) -> Change:
    return on_operand(records, 0, lambda x: x / max(largest_finite(x), 1))


def _size(x: Array) -> float:
    return math.log10(largest_finite(x) or 1)


def _power(exponent: float) -> str:
    return number(10**exponent, 3) if abs(exponent) < 300 else f"1e{exponent:+.0f}"
