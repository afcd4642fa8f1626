"""Finding what stops a gradient: follow the starved elements forward, to where the flow ends."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from autodiff.core.record import Record, Step, as_tuple
from autodiff.core.rules import FLAT
from autodiff.core.tensor import Array, Tensor
from autodiff.core.unconnected import ancestors
from autodiff.insight.arrays import value_of
from autodiff.insight.backward import dense_contribution
from autodiff.insight.records import input_of, kink_at, op_label
from autodiff.insight.tutor.finding import Finding, arithmetic, finding_at
from autodiff.insight.tutor.graph import Graph
from autodiff.insight.tutor.numbers import anywhere, first_true, largest
from autodiff.insight.tutor.probes import fed_by, local_slope, map_upstream, pull
from autodiff.insight.words import number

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


class _Stop(NamedTuple):
    """An edge that the gradient does not cross."""

    record: Record
    position: int
    elements: Array  # A mask of the op's result.
    starved: Array  # A mask of the input.


def why_zero(graph: Graph, source: Tensor, mask: Array, noise: dict[int, float]) -> list[Finding]:
    """One finding for each thing that stops the gradient of the masked elements."""
    found: dict[str, Finding] = {}
    examined = 0
    for place in _places(graph, source, mask, noise):
        if isinstance(place, _Stop) and (examined := examined + 1) > _MOST_EXAMINED:
            break
        finding = place if isinstance(place, Finding) else _examine(graph, place)
        found.setdefault(finding.cause, finding)
    # A mask or an index always passes over something, so these count only if nothing else does.
    telling = [f for f in found.values() if f.cause not in ("comparison", "not_used")]
    return telling or list(found.values())


def _places(
    graph: Graph, source: Tensor, mask: Array, noise: dict[int, float]
) -> Iterator[Finding | _Stop]:
    behind = ancestors([_without_body(record) for record in graph.records], graph.targets)
    starved = {source.serial: mask}
    yield from _at_tensor(graph, source, mask, noise)
    for record in graph.records:
        for y in [y for y in record.outputs if y.serial in behind]:
            for position, x in enumerate(record.inputs):
                if isinstance(x, Tensor) and x.serial in starved:
                    stop, onward = _cross(graph, record, position, y, starved[x.serial], noise)
                    if stop is not None:
                        yield stop
                    if onward is not None:
                        starved[y.serial] = onward | starved.get(y.serial, False)
            if y.serial in starved:
                yield from _at_tensor(graph, y, starved[y.serial], noise)


def _without_body(record: Record) -> Record:
    """The gradient of a custom-gradient function goes round its body, flat ops and all."""
    if record.op.name != "CustomGradient":
        return record
    return record._replace(inputs=record.inputs[record.attr_values["results"] :])


def _cross(
    graph: Graph, record: Record, position: int, y: Tensor, starved: Array, noise: dict[int, float]
) -> tuple[_Stop | None, Array]:
    """Whether this edge stops a gradient, and which elements of `y` had none to give."""
    fed = fed_by(record, position, starved, y)
    if _is_flat(graph, record, position) or y.dtype.kind != "f" or not anywhere(fed):
        return _Stop(record, position, fed, starved), None
    quiet = fed & (abs(graph.gradients.get(y.serial, 0.0)) <= noise.get(y.serial, 0.0))
    if _is_relu(record, position):  # One that is off often silences the next op too, as in h * h.
        quiet = quiet & (y._value != 0)
    onward = quiet if anywhere(quiet) else None
    if not anywhere(blocked := fed & ~quiet):
        return None, onward
    step = _step_of(graph, record, position)
    if step is not None and anywhere(_loud(step, starved, noise)):
        return None, onward  # It arrives, and is then cancelled.
    return _Stop(record, position, blocked, starved), onward


def _is_flat(graph: Graph, record: Record, position: int) -> bool:
    rules = graph.overrides.get(record.op.name, record.op.gradient)
    if rules == FLAT:
        return True
    return isinstance(rules, tuple) and (position >= len(rules) or rules[position] is None)


def _step_of(graph: Graph, record: Record, position: int) -> Step | None:
    steps = graph.into.get(record.inputs[position].serial, ())
    return next(
        (s for s in steps if s.record.output is record.output and s.position == position), None
    )


def _loud(step: Step, mask: Array, noise: dict[int, float]) -> Array:
    return mask & (abs(dense_contribution(step)) > noise.get(input_of(step).serial, 0.0))


def _at_tensor(graph: Graph, x: Tensor, mask: Array, noise: dict[int, float]) -> Iterator[Finding]:
    steps = graph.into.get(x.serial, [])
    if x.serial in graph.seeds and not steps:
        message = f"The seed of `{graph.names.element(x, first_true(mask))}` is 0."
        yield Finding(
            "zero_seed", message, "Give that element a seed other than 0.", serial=x.serial
        )
    loud = [step for step in steps if _loud(step, mask, noise).any()] if len(steps) > 1 else []
    if loud:
        index = first_true(_loud(loud[0], mask, noise))
        terms = [
            f"{number(dense_contribution(step)[index])} "
            f"through `{graph.names(step.record.outputs[0])}`"
            for step in loud[:4]
        ]
        listed = ", ".join(terms) + (f" and {len(loud) - 4} more" if len(loud) > 4 else "")
        message = f"The contributions to `{graph.names.element(x, index)}` cancel: {listed}."
        yield finding_at(loud[0].record, "cancellation", message, _CANCELS, index)


_CANCELS = (
    "This may well be right: to first order the target does not change with this value. "
    "If the target is an array, remember that a seed of ones differentiates its sum."
)


def _examine(graph: Graph, stop: _Stop) -> Finding:
    record, y = stop.record, stop.record.outputs[0]
    x, name, label = record.inputs[stop.position], record.op.name, op_label(record)
    if not stop.elements.any():
        element = graph.names.element(x, first_true(stop.starved))
        message = f"`{element}` is not among the elements that `{graph.names(y)}` takes."
        return finding_at(record, "not_used", message, "If it should count, check the index.")
    index = first_true(stop.elements) if len(record.outputs) == 1 else (0,) * y.ndim
    at = arithmetic(graph, record, index)

    def finding(cause: str, message: str, repair: str) -> Finding:
        return finding_at(record, cause, message, repair, index)

    if name == "StopGradient":
        message = f"stop_gradient makes `{graph.names(x)}` a constant from here on."
        return finding("stop_gradient", message, "If the gradient should flow, remove it.")
    if name == "Cast" and y.dtype.kind != "f":
        message = f"`{graph.names(x)}` is cast to {y.dtype}, which has no gradient: {at}."
        return finding("integer", message, "Keep it a float.")
    if y.dtype.kind == "b" or (name == "Where" and stop.position == 0):
        message = f"{at} is a yes or a no, which a small change does not move."
        return finding(
            "comparison", message, "Use a smooth stand-in, such as `ad.nn.sigmoid(a - b)`."
        )
    if _is_flat(graph, record, stop.position) or y.dtype.kind != "f":
        repair = (
            "Use a smooth stand-in (softmax for argmax, tanh for sign), or pass the gradient "
            "straight through, as in `x + ad.stop_gradient(np.round(x) - x)`."
        )
        return finding("flat", f"{label} is flat: a small change does not move {at}.", repair)

    step = _step_of(graph, record, stop.position)
    if step is not None and _cancels_inside(graph, step, stop.starved):
        element = graph.names.element(x, first_true(stop.starved))
        message = (
            f"`{element}` reaches several elements of `{graph.names(y)}`, and their terms cancel."
        )
        return finding("cancellation", message, _CANCELS)
    if step is not None and name not in SATURATING and _underflows(graph, step, stop.starved):
        message = f"The gradient has shrunk until it is too small for {x.dtype}, at {at}."
        return finding("decay", message, "Keep each factor near 1, or work with logarithms.")
    if _is_relu(record, stop.position):
        off = (
            f"{np.count_nonzero(value_of(y) == 0)} of its {y.size} units are off. "
            if y.size > 1
            else ""
        )
        repair = "Try a lower learning rate, a positive bias, or `ad.nn.leaky_relu`."
        return finding(
            "dead_relu", f"The relu is off, and so has slope 0: {at}. {off}".strip(), repair
        )
    if name in SATURATING:
        return finding(
            "saturated", f"{label} is saturated: at {at} its slope rounds to 0.", UNSATURATE
        )
    if name in _CHOOSING:
        element = graph.names.element(x, first_true(stop.starved))
        message = f"{label} passes a gradient only to its choice: at {at}, not `{element}`."
        return finding(
            "not_chosen", message, "If all should learn, use a soft choice such as softmax."
        )
    if record.op.family == "bilinear" or name == "Mul" or (name == "Div" and stop.position == 0):
        others = [a for i, a in enumerate(record.inputs) if i != stop.position]
        if others and all(a is not x for a in others):
            within = f"s in `{graph.names(others[0])}`" if value_of(others[0]).ndim else ""
            message = f"`{graph.names(x)}` is multiplied by zero{within}: {at}."
            return finding(
                "times_zero", message, "If those are weights, start them at random values."
            )
    if not record.op.builtin or name == "CustomGradient":
        message = f"The rule of {label} returns no gradient, or zero, at {at}."
        return finding("rule", message, "Test that rule with `ad.check_grad`.")
    if record.op.kink and kink_at(record):
        return finding(
            "kink", f"{at} is a kink: {record.op.kink.convention}.", "Start a little away from it."
        )
    message = f"The local derivative is 0 at {at}."
    return finding(
        "stationary", message, "Nothing is broken. To get moving, start from another point."
    )


def _is_relu(record: Record, position: int) -> bool:
    """It may be written `relu(x)`, `np.maximum(x, 0)` or `x * (x > 0)`."""
    if record.op.name not in ("Maximum", "Mul"):
        return record.op.name == "Relu"
    x, other = value_of(record.inputs[position]), value_of(record.inputs[1 - position])
    if record.op.name == "Maximum":
        return not other.any()
    return other.dtype.kind == "b" and np.array_equal(other, x > 0)


def _cancels_inside(graph: Graph, step: Step, starved: Array) -> bool:
    """Whether unequal upstream gradients of the same size would have come through."""
    random = np.random.default_rng(0)
    uneven = map_upstream(step, lambda g: (g * random.uniform(1, 2, np.shape(g))).astype(g.dtype))
    through = largest(pull(graph, step, uneven) * starved)
    scale = max(largest(g) for g in as_tuple(step.upstream) if g is not None)
    return through > max(100 * largest(dense_contribution(step) * starved), 1e-12 * scale)


def _underflows(graph: Graph, step: Step, starved: Array) -> bool:
    smallest = np.sqrt(np.finfo(input_of(step).dtype).tiny)
    is_faint = all(g is None or largest(g) < smallest for g in as_tuple(step.upstream))
    return is_faint and largest(local_slope(graph, step) * starved) > 0
