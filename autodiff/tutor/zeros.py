"""Why a gradient is zero: naming the cause at each edge that stops it."""

import numpy as np

from autodiff.analysis.arrays import value_of
from autodiff.analysis.records import dense_contribution, input_of, kink_at, op_label, sweep_records
from autodiff.core.record import Step, as_tuple
from autodiff.core.tensor import Array, Tensor
from autodiff.tutor.elements import first_true, largest
from autodiff.tutor.finding import (
    TEST_RULE,
    Finding,
    arithmetic,
    finding_at,
    is_learners_op,
)
from autodiff.tutor.graph import BackwardGraph
from autodiff.tutor.probes import local_slope, map_upstream, pull
from autodiff.tutor.stops import (
    CANCELS,
    Stop,
    is_flat,
    is_relu,
    places_where_it_stops,
    step_of,
)

SATURATING = (
    "Tanh",
    "Sigmoid",
    "Softmax",
    "LogSoftmax",
    "CrossEntropy",
    "Softplus",
    "Exp",
    "GeluTanh",
    "NormalCdf",
    "LogSumExp",
    "LogAddExp",
)
UNSATURATE = "Bring its input nearer to 0: start from smaller weights, or normalise the input."
_CHOOSING = ("Where", "Max", "Min", "Maximum", "Minimum", "MaxPool", "Clip", "SetAt")
_MOST_EXAMINED = 40

Reason = tuple[str, str, str]
"""A cause, its message and its repair."""


def why_zero(
    graph: BackwardGraph, source: Tensor, mask: Array, noise: dict[int, float]
) -> list[Finding]:
    """One finding for each thing that stops the gradient of the masked elements."""
    found: dict[str, Finding] = {}
    examined = 0
    for place in places_where_it_stops(graph, source, mask, noise):
        if isinstance(place, Stop) and (examined := examined + 1) > _MOST_EXAMINED:
            break
        finding = place if isinstance(place, Finding) else _examine(graph, place)
        found.setdefault(finding.cause, finding)
    # A mask or an index always passes over something, so these count only if nothing else does.
    telling = [f for f in found.values() if f.cause not in ("comparison", "not_used")]
    return telling or list(found.values())


def _examine(graph: BackwardGraph, stop: Stop) -> Finding:
    record, y = stop.record, stop.result
    element = graph.names.element(stop.input, first_true(stop.starved))
    if not stop.elements.any():
        message = f"`{element}` is not among the elements that `{graph.names(y)}` takes."
        return finding_at(record, "not_used", message, "If it should count, check the index.")
    index = first_true(stop.elements)
    at = arithmetic(graph, record, y, index)
    cause, message, repair = (
        _why_no_slope(graph, stop, at)
        or _why_lost_in_passing(graph, stop, at, element)
        or _why_zero_slope(graph, stop, at, element)
    )
    return finding_at(record, cause, message, repair, index)


def _why_no_slope(graph: BackwardGraph, stop: Stop, at: str) -> Reason | None:
    """The op passes no gradient, whatever its inputs."""
    record, x, y, name = stop.record, stop.input, stop.result, stop.record.op.name
    if name == "StopGradient":
        message = f"stop_gradient makes `{graph.names(x)}` a constant from here on."
        return "stop_gradient", message, "If the gradient should flow, remove it."
    if name == "Cast" and y.dtype.kind != "f":
        message = f"`{graph.names(x)}` is cast to {y.dtype}, which has no gradient: {at}."
        return "integer", message, "Keep it a float."
    if y.dtype.kind == "b" or (name == "Where" and stop.position == 0):
        message = f"{at} is a yes or a no, which a small change does not move."
        return "comparison", message, "Use a smooth stand-in, such as `ad.nn.sigmoid(a - b)`."
    if is_flat(graph, record, stop.position) or y.dtype.kind != "f":
        repair = (
            "Use a smooth stand-in (softmax for argmax, tanh for sign), or pass the gradient "
            "straight through, as in `x + ad.stop_gradient(np.round(x) - x)`."
        )
        return "flat", f"{op_label(record)} is flat: a small change does not move {at}.", repair
    return None


def _why_lost_in_passing(graph: BackwardGraph, stop: Stop, at: str, element: str) -> Reason | None:
    """The op has a slope here, and yet nothing comes through."""
    step = step_of(graph, stop.record, stop.position)
    if step is None:
        return None
    if _cancels_inside(graph, step, stop.starved):
        reaches = f"`{element}` reaches several elements of `{graph.names(stop.result)}`"
        return "cancellation", f"{reaches}, and their terms cancel.", CANCELS
    if stop.record.op.name not in SATURATING and _underflows(graph, step, stop.starved):
        message = f"The gradient has shrunk until it is too small for {stop.input.dtype}, at {at}."
        return "decay", message, "Keep each factor near 1, or work with logarithms."
    return None


def _why_zero_slope(graph: BackwardGraph, stop: Stop, at: str, element: str) -> Reason:
    record, x, y = stop.record, stop.input, stop.result
    name, label = record.op.name, op_label(record)
    by_its_rule = "rule", f"The rule of {label} returns no gradient, or zero, at {at}.", TEST_RULE
    if _swapped_rule_blocks(graph, stop):
        return by_its_rule
    if is_relu(record, stop.position):
        message = f"The relu is off, and so has slope 0: {at}."
        if y.size > 1:
            message += f" {np.count_nonzero(value_of(y) == 0)} of its {y.size} units are off."
        repair = "Try a lower learning rate, a positive bias, or `ad.nn.leaky_relu`."
        return "dead_relu", message, repair
    if name in SATURATING:
        return "saturated", f"{label} is saturated: at {at} its slope rounds to 0.", UNSATURATE
    if name in _CHOOSING:
        message = f"{label} passes a gradient only to its choice: at {at}, not `{element}`."
        return "not_chosen", message, "If all should learn, use a soft choice such as softmax."
    if record.op.family == "bilinear" or name == "Mul" or (name == "Div" and stop.position == 0):
        others = [a for i, a in enumerate(record.inputs) if i != stop.position]
        if others and all(a is not x for a in others):
            zero = f"zeros in `{graph.names(others[0])}`" if value_of(others[0]).ndim else "zero"
            message = f"`{graph.names(x)}` is multiplied by {zero}: {at}."
            return "times_zero", message, "If those are weights, start them at random values."
    if is_learners_op(record):
        return by_its_rule
    if convention := kink_at(record):
        return "kink", f"{at} is a kink: {convention}.", "Start a little away from it."
    repair = "Nothing is broken. To get moving, start from another point."
    return "stationary", f"The local derivative is 0 at {at}.", repair


def _swapped_rule_blocks(graph: BackwardGraph, stop: Stop) -> bool:
    """Whether the op's own rule lets through what the one in the tape's registry does not."""
    op, x, y = stop.record.op, stop.input, stop.result
    upstream = graph.gradients.get(y.serial)
    if op.name not in graph.overrides or op.gradient is None or upstream is None:
        return False
    gradients = {y.serial: upstream}
    sweep_records([stop.record], gradients, [x.serial], ())
    return largest(gradients.get(x.serial, 0.0) * stop.starved) > 1e-6 * largest(upstream)


def _cancels_inside(graph: BackwardGraph, step: Step, starved: Array) -> bool:
    """Whether unequal upstream gradients of the same size would have come through."""
    random = np.random.default_rng(0)
    uneven = map_upstream(step, lambda g: (g * random.uniform(1, 2, np.shape(g))).astype(g.dtype))
    through = largest(pull(graph, step, uneven) * starved)
    scale = max(largest(g) for g in as_tuple(step.upstream) if g is not None)
    return through > max(100 * largest(dense_contribution(step) * starved), 1e-12 * scale)


def _underflows(graph: BackwardGraph, step: Step, starved: Array) -> bool:
    smallest = np.sqrt(np.finfo(input_of(step).dtype).tiny)
    is_faint = all(g is None or largest(g) < smallest for g in as_tuple(step.upstream))
    return is_faint and largest(local_slope(graph, step) * starved) > 0
