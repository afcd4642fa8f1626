"""Following a NaN or an infinity back to the op that made it."""

from dataclasses import replace

import numpy as np

from autodiff.analysis.arrays import value_of
from autodiff.analysis.records import arrival, dense_contribution, input_of, kink_at, op_label
from autodiff.analysis.words import number
from autodiff.core.record import Record, Step, as_tuple
from autodiff.core.tensor import Array, Tensor
from autodiff.provenance.names import key_of
from autodiff.tutor.elements import Index, first_true, halve, only
from autodiff.tutor.finding import (
    TEST_RULE,
    Finding,
    arithmetic,
    finding_at,
    operand_index,
    operands_at,
    quote,
)
from autodiff.tutor.graph import BackwardGraph
from autodiff.tutor.poles import critical_input, is_at_pole, keep_away, slope_overflows
from autodiff.tutor.probes import before_summing, fed_by, local_slope, map_upstream, pull

_SMALLER = "Scale the inputs down, work with logarithms, or use a wider dtype."
_SMALLER_EXP = (
    "Subtract the largest value before np.exp, or use ad.nn.softmax, logsumexp, sigmoid or "
    "softplus, which never overflow."
)


def trace_gradient(graph: BackwardGraph, x: Tensor, index: Index) -> Finding:
    """Walk up the backward pass from a bad element, to the edge where the trouble begins."""
    while True:
        steps = graph.into.get(x.serial, [])
        step = next((s for s in steps if not np.isfinite(dense_contribution(s)[index])), None)
        if step is None:
            return _in_the_total(graph, x, index)
        above = _bad_upstream(graph, step, index)
        if above is None:
            return _on_the_edge(graph, step, index)
        x, index = above


def trace_value(graph: BackwardGraph, x: Array, index: Index) -> Finding:
    """Walk back along the forward pass from a bad element, to the op that first made one."""
    while (record := graph.producers.get(key_of(x))) is not None:
        earlier = _bad_operand(record, index)
        if earlier is None:
            return _in_the_kernel(graph, record, index)
        x, index = earlier
    users = [record for record in graph.records if any(a is x for a in record.inputs)]
    value = value_of(x)[index]
    what = f"`{graph.names.element(x, index)}`" if graph.names.variable(x) else "An input"
    repair = "Clean the data, or find the earlier step that made it with `ad.check_numerics`."
    if value == -np.inf:
        repair += " If it is a mask, use a finite number such as -1e9."
    return Finding(
        "bad_input",
        f"{what} is {number(value)} before any recorded op touches it.",
        repair,
        quote(users[0].site) if users else None,
        element=index,
        serial=x.serial if isinstance(x, Tensor) else None,
        phase="forward",
    )


def _bad_upstream(graph: BackwardGraph, step: Step, index: Index) -> tuple[Tensor, Index] | None:
    """The element above this edge that hands it a bad gradient, if there is one."""
    record, x = step.record, input_of(step)
    if record.op.family == "elementwise" and x.shape == record.outputs[0].shape:
        return None if np.isfinite(step.upstream[index]) else (record.output, index)
    for y, g in zip(record.outputs, as_tuple(step.upstream), strict=True):
        if g is not None and not np.isfinite(g).all():
            bad = ~np.isfinite(g) & fed_by(record, step.position, only(index, x.shape), y)
            if bad.any():
                return y, _culprit(graph, step, index, y, bad)
    return None


def _culprit(graph: BackwardGraph, step: Step, index: Index, y: Tensor, bad: Array) -> Index:
    """Of the bad elements above, one that reaches `index`."""
    if step.record.op.family != "general" or isinstance(step.upstream, tuple):
        return first_true(bad)

    def reaches(mask: Array) -> bool:
        dyed = np.where(mask, np.nan, 1).astype(y.dtype)
        return not np.isfinite(pull(graph, step, dyed)[index])

    return halve(bad, reaches)


def _bad_operand(record: Record, index: Index) -> tuple[Array, Index] | None:
    operands = list(enumerate(record.inputs))
    if record.op.name == "Where":
        operands = [operands[1 if operands_at(record, index)[0] else 2]]
    candidates = []
    for position, x in operands:
        value = value_of(x)
        if record.op.family == "elementwise":
            at = operand_index(index, value.shape)
            if not np.isfinite(value[at]):
                candidates.append((x, at))
        elif not np.isfinite(value).all():
            feeding = _feeding(record, position, ~np.isfinite(value), index)
            if feeding is not None:
                candidates.append((x, feeding))
    # An infinity can be meant, as in a mask of -inf. A NaN never is.
    return max(candidates, key=lambda pair: np.isnan(value_of(pair[0])[pair[1]]), default=None)


def _feeding(record: Record, position: int, bad: Array, index: Index) -> Index | None:
    """One of the `bad` elements of an input that goes into this element of the result."""
    y = record.outputs[0]

    def feeds(mask: Array) -> bool:
        return len(record.outputs) > 1 or bool(fed_by(record, position, mask, y)[index])

    return halve(bad, feeds) if feeds(bad) else None


def _in_the_total(graph: BackwardGraph, x: Tensor, index: Index) -> Finding:
    name = graph.names.element(x, index)
    if x.serial in graph.seeds and not np.isfinite(graph.seeds[x.serial][index]):
        message = f"The seed for `{name}` is {number(graph.seeds[x.serial][index])}."
        return Finding("bad_input", message, "Give a finite seed.", element=index, serial=x.serial)
    message = f"Each contribution to `{name}` is finite, but their sum is too large for {x.dtype}."
    return finding_at(graph.into[x.serial][-1].record, "overflow", message, _SMALLER)


def _on_the_edge(graph: BackwardGraph, step: Step, index: Index) -> Finding:
    """A finite gradient comes in along this edge, and a bad one goes out."""
    record, x, (y, upstream) = step.record, input_of(step), arrival(step)
    at, slope = _result_element(graph, step, index)
    made = number(dense_contribution(step)[index])
    edge = f"On the edge from `{graph.names.element(y, at)}` to `{graph.names.element(x, index)}`"
    g = upstream[at]
    product = f"upstream × local derivative is `{number(g)} × {number(slope)} = {made}`"
    if record.op.family != "elementwise":
        product = f"a finite gradient comes in and {made} goes out"

    if g == 0 and (where := _discarding_where(graph, y, at)):
        message = (
            f"np.where discards a branch, but that branch still runs: "
            f"{arithmetic(graph, record, y, at)}. Its gradient is 0, which does not cancel "
            f"{number(slope)}. {edge}, {product}."
        )
        return finding_at(record, "where_leak", message, _double_where(graph, where), at)
    bad_value = (y, at) if not np.isfinite(value_of(y)[at]) else _bad_operand(record, at)
    if bad_value is not None:
        origin = trace_value(graph, *bad_value)
        message = f"{origin.message} The backward pass then uses it. {edge}, {product}."
        return replace(origin, message=message)
    if convention := kink_at(record):
        message = f"{op_label(record)} has no derivative here: {convention}."
        return finding_at(record, "singular", f"{message} {edge}, {product}.", keep_away(record))
    if record.op.name in graph.overrides and not np.isfinite(slope) and not is_at_pole(record, at):
        message = (
            f"The value {arithmetic(graph, record, y, at)} is fine, but the registry's rule for "
            f"{op_label(record)} gives no finite slope there. {edge}, {product}."
        )
        return finding_at(record, "rule", message, TEST_RULE, at)
    if not np.isfinite(slope) and not slope_overflows(record, at):
        message = (
            f"The value {arithmetic(graph, record, y, at)} is fine, but {op_label(record)} has no "
            f"finite slope there. {edge}, {product}."
        )
        return finding_at(record, "singular", message, keep_away(record), at)
    message = f"The forward pass is finite, but the gradient outgrows {x.dtype}. {edge}, {product}."
    return finding_at(record, "overflow", message, _SMALLER, at)


def _result_element(graph: BackwardGraph, step: Step, index: Index) -> tuple[Index, float]:
    """The element of the result at which an edge goes bad, and the local derivative there."""
    record, (y, _) = step.record, arrival(step)
    fed = fed_by(record, step.position, only(index, input_of(step).shape), y)
    uses = before_summing(graph, step) if record.op.family == "elementwise" else None
    if uses is None:
        bad = fed & ~np.isfinite(value_of(y))
        return first_true(bad if bad.any() else fed), float(local_slope(graph, step)[index])
    bad = fed & ~np.isfinite(uses)
    at = first_true(bad if bad.any() else fed)
    slopes = before_summing(graph, step._replace(upstream=map_upstream(step, np.ones_like)))
    return at, float(np.asarray(slopes)[at])


def _discarding_where(graph: BackwardGraph, y: Tensor, index: Index) -> Step | None:
    """The edge of the `where` that gave this element its zero gradient, if one did."""
    waiting, seen = [(y, only(index, y.shape))], {y.serial}
    while waiting:
        x, mask = waiting.pop()
        for step in graph.into.get(x.serial, ()):
            record = step.record
            if isinstance(step.upstream, tuple):
                continue
            fed = fed_by(record, step.position, mask, record.output)
            if record.op.name == "Where":
                taken = value_of(record.inputs[0]).astype(bool) == (step.position == 1)
                if np.any(fed & ~taken):
                    return step
            starved = fed & (step.upstream == 0)
            if np.any(starved) and record.output.serial not in seen:
                seen.add(record.output.serial)
                waiting.append((record.output, starved))
    return None


def _double_where(graph: BackwardGraph, step: Step) -> str:
    condition = graph.names(step.record.inputs[0])
    safe = f"np.where({condition}, {'x, 1.0' if step.position == 1 else '1.0, x'})"
    return f"Use np.where twice: in that branch, replace the unsafe input `x` by `{safe}`."


def _in_the_kernel(graph: BackwardGraph, record: Record, index: Index) -> Finding:
    """This op made a bad value out of good ones."""
    name, y = record.op.name, record.outputs[0]
    if len(record.outputs) > 1:
        message = f"In the forward pass, {op_label(record)} gives a result that is not finite."
        return finding_at(record, "unclear", message, keep_away(record), phase="forward")
    message = f"In the forward pass, {arithmetic(graph, record, y, index)}"
    repair = keep_away(record)
    if not record.op.builtin:
        cause, message = "unclear", f"{message}. The tape cannot see inside this op."
    elif is_at_pole(record, index):
        cause, message = "singular", f"{message}.{_rounded_to_zero(graph, record, index)}"
    elif np.isnan(value_of(y)[index]):
        cause, message = "domain", f"{message}: {op_label(record)} is not defined there."
        repair = f"Find out why the argument is out of range. {repair}"
    else:
        cause, message = "overflow", f"{message}: the result is too large for {y.dtype}."
        repair = _SMALLER_EXP if name == "Exp" else _SMALLER
    return finding_at(record, cause, message, repair, index, "forward")


def _rounded_to_zero(graph: BackwardGraph, record: Record, index: Index) -> str:
    """A sentence, if the offending zero is a tiny positive number that was rounded away."""
    x = record.inputs[critical_input(record)]
    earlier = graph.producers.get(key_of(x))
    if earlier is None or earlier.op.name not in ("Exp", "Softmax", "Sigmoid"):
        return ""
    return f" That 0 is a result of {op_label(earlier)} that was too small for {x.dtype}."
