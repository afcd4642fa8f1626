"""Why a gradient is NaN or infinite: where the first such number appears, and what led to it."""

from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from autodiff.analysis.arrays import is_number, value_of
from autodiff.analysis.records import arrival, dense_contribution, input_of, kink_at
from autodiff.analysis.words import number
from autodiff.core.record import Record, Step, as_tuple
from autodiff.core.tensor import Array, Tensor
from autodiff.ops.elementwise.arithmetic import div
from autodiff.ops.reductions.basic import sum_op
from autodiff.provenance.names import key_of
from autodiff.tutor import elements
from autodiff.tutor.elements import Index, largest, only, peak_of
from autodiff.tutor.experiments import dependents, for_each_use, on_operand, vjp
from autodiff.tutor.explain import repairs, scale
from autodiff.tutor.explain.origins import Element, bad_operand, trail_of
from autodiff.tutor.findings import TEST_RULE, Finding, on_line
from autodiff.tutor.inquiry import Inquiry


def why_bad_gradient(graph: Inquiry, x: Tensor, index: Index) -> Finding:
    """Walk up the backward pass from a bad element, to the edge where the trouble begins."""
    while bad := [s for s in graph.steps_into(x) if not np.isfinite(dense_contribution(s)[index])]:
        if (above := _bad_upstream(graph, bad[0], index)) is None:
            return _on_the_edge(graph, bad[0], index)
        x, index = above
    name = graph.code(x, index)
    if x.serial in graph.seeds and not np.isfinite(seed := graph.seeds[x.serial][index]):
        return Finding("bad_input", f"The seed for {name} is {number(seed)}.", serial=x.serial)
    message = f"Each contribution to {name} is finite, but their sum overflows {x.dtype}."
    return _backward_overflow(graph, graph.steps_into(x)[-1], message)


def why_bad_value(graph: Inquiry, x: Array, index: Index, later: Record | None = None) -> Finding:
    """The origin of a NaN or an infinity, which may bring a `later` op to a singular point."""
    trail = trail_of(graph, x, index)
    y, at, record = origin = trail[-1]
    nans = [element for element in trail if np.isnan(element.value)]
    sequel = f"Then {nans[-1].described(graph)}." if nans and nans[-1] is not origin else ""
    if record is None:
        return replace(_bad_input(graph, trail).adding(sequel), phase="forward")
    message = f"In the forward pass, {graph.arithmetic(record, at, y)}."
    finding = Finding("unclear", message, phase="forward").at(record, at)
    if not record.op.builtin or len(record.outputs) > 1:
        return finding.adding("The tape cannot see inside this op.")
    if _is_singular(record, at):
        return _why_singular(graph, record, at, finding).adding(sequel)
    if np.isnan(origin.value) and not record.op.saturates:
        return _outside_domain(graph, record, at, finding)
    reason, rescaled = scale.why_extreme(graph, max(record.inputs, key=elements.largest_finite))
    rewrites = repairs.stable_rewrites(graph, record, later)
    untried = chain(rewrites, repairs.wider_dtype(graph, y), rescaled)
    finding = finding.adding(f"That overflows {y.dtype}. {reason}")
    return finding.adding(sequel, cause="overflow", untried=untried)


def _bad_upstream(graph: Inquiry, step: Step, index: Index) -> tuple[Tensor, Index] | None:
    """The element above this edge that hands it a bad gradient, if there is one."""
    record, mask = step.record, only(index, input_of(step).shape)

    def reaches(part: Array, rest: Array) -> bool:
        marked = np.where(part, np.nan, 1)
        return not np.isfinite(vjp(graph, step, lambda g: marked.astype(g.dtype))[index])

    for y, g in zip(record.outputs, as_tuple(step.upstream), strict=True):
        bad = np.False_ if g is None else ~np.isfinite(g)
        if bad.any() and (bad := bad & dependents(record, step.position, mask, y)).any():
            is_known = record.op.family != "general" or isinstance(step.upstream, tuple)
            return y, peak_of(bad) if is_known else elements.bisect(bad, reaches)
    return None


def _on_the_edge(graph: Inquiry, step: Step, index: Index) -> Finding:
    """A finite gradient comes in along this edge, and a bad one goes out."""
    record, x, (y, g) = step.record, input_of(step), arrival(step)
    reached = dependents(record, step.position, only(index, x.shape), y)
    label = graph.label(record)
    if record.op.family == "elementwise":
        slopes = vjp(graph, for_each_use(step, y.shape), np.ones_like)
        slope = slopes[at := peak_of(reached * (2 - np.isfinite(g * slopes)))]
        edge = f"upstream * local derivative is `{number(g[at])} * {number(slope)}`"
    else:
        at = peak_of(reached * (2 - np.isfinite(value_of(y))))
        slope = vjp(graph, step, np.ones_like)[index]
        edge = f"the gradient of {graph.code(y)} is the last finite one"
    edge = f"In the backward pass of {label}{on_line(record)}, {edge}."
    if bad := bad_operand(record, at) if np.isfinite(value_of(y)[at]) else (y, at):
        # It is worth saying that even a gradient of 0 does not cancel such a value.
        return why_bad_value(graph, *bad).adding(edge if g[at] == 0 else "")
    message = f"{graph.arithmetic(record, at, y)} is fine, but {label} has no finite slope there."
    finding = Finding("singular", f"{message} {edge}").at(record, at)
    if _is_singular(record, at):
        return _why_singular(graph, record, at, finding)
    if graph.has_learners_rule(record) and not np.isfinite(slope):
        return finding.adding("That is what its rule says.", cause="rule", repair=TEST_RULE)
    if (convention := kink_at(record)) or np.isnan(slope):
        return finding.adding(f"This is a kink: {convention}." if convention else "")
    return _backward_overflow(graph, step, f"The gradient overflows {x.dtype}. {edge}")


def _backward_overflow(graph: Inquiry, step: Step, message: str) -> Finding:
    (y, g), wider = arrival(step), repairs.wider_dtype(graph, input_of(step))
    finding = Finding("overflow", message, "", wider).at(step.record)
    growth = scale.along_chain(graph, scale.main_path(graph, y, peak_of(g)), "the gradient")
    return finding.adding(growth.message, untried=growth.untried) if growth else finding


def _argument(graph: Inquiry, record: Record, index: Index) -> Element:
    """The element that may lie at a singular point of an elementwise op, or outside its domain."""
    x = record.inputs[record.op.singularity.position if record.op.singularity else 0]
    return Element(x, elements.operand_index(index, value_of(x).shape), graph.producer(x))


def _is_singular(record: Record, index: Index) -> bool:
    if (singularity := record.op.singularity) is None:
        return False
    return elements.operands_at(record, index)[singularity.position] in singularity.points


def _why_singular(graph: Inquiry, singular: Record, index: Index, finding: Finding) -> Finding:
    """An argument seldom lies exactly on a singular point by chance, so ask how it got there."""
    x, at, _ = _argument(graph, singular, index)
    origin = (trail := trail_of(graph, x, at))[-1]
    leads_to = f"That leads to {graph.arithmetic(singular, index)}{on_line(singular)}."
    if not np.isfinite(origin.value):
        return why_bad_value(graph, x, at, singular).adding(leads_to)
    guards = repairs.away_from_singularity(graph, singular)
    if (record := origin.record) and origin.is_rounded:
        rewrites = repairs.stable_rewrites(graph, record, singular)
        wider = repairs.wider_dtype(graph, origin.array)
        untried = chain(rewrites, wider, guards if record.op.saturates else ())
        message = f"{origin.described(graph)} is too extreme for {origin.array.dtype}. {leads_to}"
        advice = "See whether you can work with logarithms."
        return Finding("underflow", message, advice, untried, phase="forward").at(record, origin.at)

    finding, value = replace(finding, cause="singular", untried=guards), value_of(origin.array)
    ops = [element.record.op for element in trail if element.record]
    is_mask = value.dtype == bool or (not record and value.any() and np.isin(value, (0, 1)).all())
    if is_mask and singular.op is div and sum_op in ops and not any(op.singularity for op in ops):
        sentence = f"The mask is off at {origin.described(graph)}, and for all else in that sum."
        return finding.adding(sentence, cause="masked_row")
    seen = [e for e in trail if not graph.is_internal(e.array) and not is_number(e.array)]
    if isinstance(x, np.ndarray) and x.ndim:
        return finding.adding(f"That comes from {graph.code(x, at)}, which is a constant.")
    if seen and (seen[-1].record or seen[-1] is not trail[0]):
        return finding.adding(f"That goes back to {seen[-1].described(graph)}.")
    return finding


def _outside_domain(graph: Inquiry, record: Record, index: Index, finding: Finding) -> Finding:
    finding = finding.adding(f"{graph.label(record)} is not defined there.", cause="domain")
    if record.op.singularity is None:
        return finding
    x, (low, high) = _argument(graph, record, index), record.op.singularity.domain
    finding = finding.adding(f"The argument is {x.described(graph)}." if x.record else "")
    size = max(largest(value_of(a)) for a in (x.record.inputs if x.record else [1]))
    if max(low - x.value, x.value - high) > 1000 * elements.precision(record.outputs) * size:
        # This is more than rounding error, and clipping would only hide it.
        return replace(finding, repair="Find out why it is out of range.")
    untried = repairs.away_from_singularity(graph, record)
    return finding.adding("It is out of range only by rounding.", untried=untried)


def _bad_input(graph: Inquiry, trail: list[Element]) -> Finding:
    x, at, _ = origin = trail[-1]
    message = f"Before any recorded op touches it, {graph.code(x, at)} is {number(origin.value)}."
    user = trail[-2].record if len(trail) > 1 else None
    user = user or next((r for r in graph.records if any(a is x for a in r.inputs)), None)
    if user is None:
        return Finding("bad_input", message)
    finding = replace(Finding("bad_input", message).at(user, at), op=None)
    is_all_bad = isinstance(x, Tensor) and x.size > 1 and not np.isfinite(value_of(x)).any()
    if origin.value != -np.inf and (is_all_bad or scale.may_be_updated(graph, x)):
        return replace(finding, cause="diverged", repair=scale.STEP_SIZE)
    if origin.value != -np.inf:
        words = f"Drop or fill the bad elements of {graph.code(x)}, as `np.nan_to_num` does."
        cleaned = np.nan_to_num(value_of(x), posinf=0, neginf=-np.inf)
        if np.any(cleaned == -np.inf):
            words = "If this is a mask made by `0 * -np.inf`, write `np.where(keep, 0, -np.inf)`."
        return replace(finding, untried=[(words, {key_of(x): cleaned})])

    runs, i = repairs.same_place(graph, user), [a is x for a in user.inputs].index(True)
    masks = {low: on_operand(runs, i, partial(np.maximum, float(low))) for low in ("-1e9", "-1e4")}
    untried = [(f"Mask with {low} in place of -inf.", change) for low, change in masks.items()]
    for y, at, _ in trail:
        if at and y.shape[-1] > 1 and np.all(value_of(y)[at[:-1]] == -np.inf):
            message = f"Every element of {graph.code(y, at[:-1])} is masked with -inf."
            return replace(finding, cause="masked_row", message=message, untried=untried)
    return replace(finding, untried=untried)
