"""Why a gradient is NaN or infinite: where the first such number appears, and what led to it."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from autodiff.analysis.arrays import is_number, twin, value_of
from autodiff.analysis.records import arrival, dense_contribution, input_of, kink_at, with_input
from autodiff.analysis.words import number
from autodiff.core.record import Record, Step, as_tuple
from autodiff.core.tensor import Array, Tensor
from autodiff.ops.elementwise.arithmetic import div
from autodiff.ops.reductions.basic import sum_op
from autodiff.provenance.names import key_of
from autodiff.tutor.elements import Index, halve, only, operand_index, peak_of, subscript
from autodiff.tutor.experiments import fed_by, local_slope, on_operand, pull
from autodiff.tutor.explain.origins import Element, bad_operand, is_rounded, trail_of
from autodiff.tutor.explain.repairs import away_from_pole, same_place, stable_rewrites, wider_dtype
from autodiff.tutor.explain.scale import (
    STEP_SIZE,
    along_chain,
    main_route,
    may_be_updated,
    why_large,
)
from autodiff.tutor.findings import TEST_RULE, Finding, Repair, finding_at, on_line, quote
from autodiff.tutor.inquiry import Inquiry, operands_at


def why_bad_gradient(graph: Inquiry, x: Tensor, index: Index) -> Finding:
    """Walk up the backward pass from a bad element, to the edge where the trouble begins."""
    while steps := [
        s for s in graph.steps_into(x) if not np.isfinite(dense_contribution(s)[index])
    ]:
        above = _bad_upstream(graph, steps[0], index)
        if above is None:
            return _on_the_edge(graph, steps[0], index)
        x, index = above
    name = graph.element(x, index)
    if x.serial in graph.seeds and not np.isfinite(seed := graph.seeds[x.serial][index]):
        message = f"The seed for {name} is {number(seed)}."
        return Finding("bad_input", message, "Give a finite seed.", element=index, serial=x.serial)
    message = f"Each contribution to {name} is finite, but their sum is too large for {x.dtype}."
    return _backward_overflow(graph, graph.steps_into(x)[-1], message)


def why_bad_value(graph: Inquiry, x: Array, index: Index, pole: Record | None = None) -> Finding:
    """The origin of a NaN or an infinity, or of the value that is a singular point of `pole`."""
    trail = trail_of(graph, x, index)
    origin, record = trail[-1], trail[-1].record
    if record is None:
        return _bad_input(graph, trail)
    y = origin.array
    message = f"In the forward pass, {graph.arithmetic(record, origin.at, y)}"
    finding = finding_at(record, "unclear", "", element=origin.at, phase="forward")
    if not record.op.builtin or len(record.outputs) > 1:
        finding = replace(finding, message=f"{message}. The tape cannot see inside this op.")
    elif _is_at_pole(record, origin.at):
        finding = _at_pole(graph, record, origin.at, replace(finding, message=f"{message}."))
    elif np.isnan(origin.value) and not record.op.saturates:
        finding = _outside_domain(graph, record, origin.at, replace(finding, message=message))
    else:
        reason, rescaled = why_large(
            graph, max(record.inputs, key=lambda x: np.max(abs(value_of(x))))
        )
        message += f": {graph.label(record)} overflows {y.dtype}. {reason}"
        rewrites = stable_rewrites(graph, record, pole) if record.op.saturates else ()
        untried = chain(rewrites, wider_dtype(graph, y), rescaled)
        finding = replace(finding, cause="overflow", message=message.strip(), untried=untried)
    return replace(finding, message=finding.message + _becomes_nan(graph, trail))


def _bad_upstream(graph: Inquiry, step: Step, index: Index) -> tuple[Tensor, Index] | None:
    """The element above this edge that hands it a bad gradient, if there is one."""
    record, x = step.record, input_of(step)
    for y, g in zip(record.outputs, as_tuple(step.upstream), strict=True):
        if g is None or np.isfinite(g).all():
            continue
        bad = ~np.isfinite(g) & fed_by(record, step.position, only(index, x.shape), y)

        def reaches(mask: Array, y: Tensor = y) -> bool:
            dyed = np.where(mask, np.nan, 1).astype(y.dtype)
            return not np.isfinite(pull(graph, step, dyed)[index])

        if bad.any():
            is_known = record.op.family != "general" or isinstance(step.upstream, tuple)
            return y, peak_of(bad) if is_known else halve(bad, reaches)
    return None


def _on_the_edge(graph: Inquiry, step: Step, index: Index) -> Finding:
    """A finite gradient comes in along this edge, and a bad one goes out."""
    record, x, (y, upstream) = step.record, input_of(step), arrival(step)
    fed, label = fed_by(record, step.position, only(index, x.shape), y), graph.label(record)
    made = number(dense_contribution(step)[index])
    if record.op.family == "elementwise":  # A broadcast input has a slope for each of its uses.
        stretched = with_input(record, step.position, twin(x, np.broadcast_to(x._value, y.shape)))
        slopes = local_slope(graph, step._replace(record=stretched))
        at = peak_of(np.where(fed, np.where(np.isfinite(upstream * slopes), 1, 2), 0))
        slope = slopes[at]
        edge = f"upstream * local derivative is `{number(upstream[at])} * {number(slope)} = {made}`"
    else:
        at = peak_of(np.where(fed, np.where(np.isfinite(value_of(y)), 1, 2), 0))
        slope, edge = (
            local_slope(graph, step)[index],
            f"the finite gradient of {graph.element(y)} becomes {made}",
        )
    edge = f"In the backward pass of {label}{on_line(record)}, {edge}."

    is_value_bad = not np.isfinite(value_of(y)[at])
    if bad := (y, at) if is_value_bad else bad_operand(record, at):
        origin = why_bad_value(graph, *bad)
        is_surprising = upstream[at] == 0  # Even a gradient of 0 does not cancel it.
        return replace(origin, message=f"{origin.message} {edge}") if is_surprising else origin
    message = f"The value {graph.arithmetic(record, at, y)} is fine, but"
    if _is_at_pole(record, at):
        message += f" {label} has no finite slope there. {edge}"
        return _at_pole(graph, record, at, finding_at(record, "singular", message, element=at))
    if graph.has_learners_rule(record) and not np.isfinite(slope):
        message += f" the rule of {label} gives no finite slope there. {edge}"
        return finding_at(record, "rule", message, TEST_RULE, element=at)
    if convention := kink_at(record):
        return finding_at(
            record, "singular", f"{label} has no derivative here: {convention}. {edge}"
        )
    if np.isnan(slope):
        return finding_at(record, "singular", f"{message} {label} has no slope there. {edge}")
    message = f"The forward pass is finite, but the gradient overflows {x.dtype}. {edge}"
    return _backward_overflow(graph, step, message)


def _backward_overflow(graph: Inquiry, step: Step, message: str) -> Finding:
    y, upstream = arrival(step)
    route = main_route(graph, y, peak_of(upstream))
    gains, untried = [link.gain for link in route], wider_dtype(graph, input_of(step))
    if len(route) > 4 and max(gains) < sum(gains) / 2:
        growth = along_chain(graph, route, "the gradient")
        message, untried = f"{message} {growth.message}", chain(growth.untried, untried)
    return finding_at(step.record, "overflow", message, untried=untried)


def _is_at_pole(record: Record, index: Index) -> bool:
    pole = record.op.singularity
    return pole is not None and operands_at(record, index)[pole.position] in pole.points


def _argument(record: Record, index: Index) -> tuple[Array, Index]:
    """The element that lies at a singular point of the op, or outside its domain."""
    x = record.inputs[record.op.singularity.position if record.op.singularity else 0]
    return x, operand_index(index, np.shape(value_of(x)))


def _at_pole(graph: Inquiry, pole: Record, index: Index, finding: Finding) -> Finding:
    """An argument seldom lies exactly on a singular point by chance, so ask how it got there."""
    trail = trail_of(graph, *_argument(pole, index))
    origin, record = trail[-1], trail[-1].record
    leads_to = f" That leads to {graph.arithmetic(pole, index)}{on_line(pole)}."
    if not np.isfinite(origin.value):
        finding = why_bad_value(graph, trail[0].array, trail[0].at, pole)
        return replace(finding, message=finding.message + leads_to)
    if record and is_rounded(origin):
        message = (
            f"In the forward pass, {graph.arithmetic(record, origin.at)} is too extreme for "
            f"{origin.array.dtype}, which rounds the small part away.{leads_to}"
        )
        untried = wider_dtype(graph, origin.array)
        if record.op.saturates:
            untried = chain(stable_rewrites(graph, record, pole), away_from_pole(graph, pole))
        advice = "See whether you can work with logarithms."
        return finding_at(record, "underflow", message, advice, phase="forward", untried=untried)

    finding = replace(finding, cause="singular", untried=away_from_pole(graph, pole))
    name, value = graph.element(origin.array, origin.at), value_of(origin.array)
    ops = [element.record.op for element in trail if element.record]
    is_mask = value.dtype == bool or (not record and value.any() and np.isin(value, (0, 1)).all())
    if is_mask and pole.op is div and sum_op in ops and not any(op.singularity for op in ops):
        message = f"The mask is off at {name} and for all else in that sum."
        return replace(finding, cause="masked_row", message=f"{finding.message} {message}")
    visible = [element for element in trail if not graph.is_internal(element.array)][1:]
    if visible and not is_number(visible[-1].array):
        origin, record = visible[-1], visible[-1].record
        name = graph.element(origin.array, origin.at)
        start = f"{graph.arithmetic(record, origin.at)}{on_line(record)}" if record else name
        return replace(finding, message=f"{finding.message} That argument goes back to {start}.")
    return finding


def _outside_domain(graph: Inquiry, record: Record, index: Index, finding: Finding) -> Finding:
    message = f"{finding.message}: {graph.label(record)} is not defined there."
    finding = replace(finding, cause="domain", message=message)
    if record.op.singularity is None:
        return finding
    x, at = _argument(record, index)
    low, high = record.op.singularity.domain
    excess = max(low - value_of(x)[at], value_of(x)[at] - high)
    if earlier := graph.producer(x):
        message += f" The argument comes from {graph.arithmetic(earlier, at, x)}{on_line(earlier)}."
    scale = max(np.max(abs(value_of(a))) for a in (earlier.inputs if earlier else [1]))
    if excess > 1000 * np.finfo(record.output.dtype).eps * scale:
        # Clipping would only hide the mistake.
        return replace(finding, message=message, repair="Find out why it is out of range.")
    message += f" It is out of range by {number(excess, 2)}, which is no more than rounding."
    return replace(finding, message=message, untried=away_from_pole(graph, record))


def _bad_input(graph: Inquiry, trail: list[Element]) -> Finding:
    x, at, _ = trail[-1]
    value = value_of(x)
    user = trail[-2].record if len(trail) > 1 else None
    user = user or next((r for r in graph.records if any(a is x for a in r.inputs)), None)
    name = "A constant" if is_number(x) else graph.element(x, at)
    message = f"{name} is {number(value[at])} before any recorded op touches it."
    finding = Finding(
        "bad_input", message + _becomes_nan(graph, trail), element=at, phase="forward"
    )
    finding = replace(finding, quote=user and quote(user.site), serial=getattr(x, "serial", None))
    is_all_bad = isinstance(x, Tensor) and x.size > 1 and not np.isfinite(value).any()
    if may_be_updated(graph, x) or (is_all_bad and value[at] != -np.inf):
        return replace(finding, cause="diverged", repair=STEP_SIZE)
    if value[at] != -np.inf:
        words = f"Drop or fill the bad elements of {graph.element(x)}, as `np.nan_to_num` does."
        change = {key_of(x): np.nan_to_num(value, posinf=0, neginf=0)}
        return replace(finding, untried=[Repair(words, change)])

    finding = replace(finding, untried=_finite_mask(graph, user, x))
    for element in trail:
        masked, row = value_of(element.array) == -np.inf, element.at[:-1]
        if masked.ndim and masked.shape[-1] > 1 and masked[row].all():
            part = f"row {subscript(row)} of " if row else ""
            message = (
                f"Every element of {part}{graph.element(element.array)} is masked with -inf, so "
                f"there is nothing left to choose from.{_becomes_nan(graph, trail)}"
            )
            return replace(finding, cause="masked_row", message=message)
    return finding


def _finite_mask(graph: Inquiry, user: Record | None, mask: Array) -> Iterator[Repair]:
    if user is not None:
        position = next(i for i, x in enumerate(user.inputs) if x is mask)
        for low in ("-1e9", "-1e4"):
            change = on_operand(
                same_place(graph, user),
                position,
                lambda x, low=low: np.maximum(x, float(low)),  # type: ignore[misc]
            )
            yield Repair(f"Mask with {low} in place of -inf.", change)


def _becomes_nan(graph: Inquiry, trail: list[Element]) -> str:
    """A sentence on the op that turns an infinity into a NaN, if one does."""
    nans = [element for element in trail if np.isnan(element.value)]
    if not nans or nans[-1] is trail[-1] or (record := nans[-1].record) is None:
        return ""
    return f" Then {graph.arithmetic(record, nans[-1].at, nans[-1].array)}{on_line(record)}."
