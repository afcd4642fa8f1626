"""Why a gradient is zero: follow the elements without one forward, to the edges that stop it."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from autodiff.analysis.arrays import is_number, value_of
from autodiff.analysis.records import dense_contribution, kink_at, with_input
from autodiff.analysis.words import number
from autodiff.core.backward import sweep
from autodiff.core.record import Record, Step, ancestors, as_tuple
from autodiff.core.rules import FLAT
from autodiff.core.tensor import Array, Tensor
from autodiff.ops.elementwise.activations import leaky_relu, relu
from autodiff.ops.elementwise.identity import cast, stop
from autodiff.ops.elementwise.piecewise import where_op
from autodiff.ops.families import axes_of
from autodiff.transforms.custom import custom_op
from autodiff.tutor.elements import Index, is_inexact, largest, only, peak_of
from autodiff.tutor.experiments import (
    Gradients,
    fed_by,
    feeding,
    instead,
    local_slope,
    map_upstream,
    pull,
    run_kernel,
)
from autodiff.tutor.explain.origins import is_product, is_rounded, trail_of
from autodiff.tutor.explain.question import Question
from autodiff.tutor.explain.repairs import Formula, recognise, same_place, wider_dtype
from autodiff.tutor.explain.scale import along_chain, hidden_saturation, main_route, saturated
from autodiff.tutor.findings import TEST_RULE, Finding, Repair, finding_at, on_line
from autodiff.tutor.inquiry import Inquiry

_MOST_EXAMINED = 40
_RELU = Formula("ad.nn.relu({})", relu)


class Stop(NamedTuple):
    """An edge that the gradient does not cross."""

    record: Record
    position: int
    result: Tensor
    blocked: Array  # A mask of the result.
    starved: Array  # A mask of the input.


def why_zero(question: Question, noise: Gradients) -> list[Finding]:
    """One finding for each thing that stops the gradient. Gradients within `noise` count as 0."""
    found: dict[str, Finding] = {}
    for finding in islice(_Search(question, noise).findings(), _MOST_EXAMINED):
        found.setdefault(finding.cause, finding)
    if "cancellation" in found and question.symptom != "healthy":
        found["cancellation"] = _why_it_cancels(question, found["cancellation"])
    # A mask or an index always passes over something, so these count only if nothing else does.
    telling = [f for f in found.values() if f.cause not in ("comparison", "not_used")]
    return list({f.cause: f for f in telling or found.values()}.values())


class _Search:
    def __init__(self, question: Question, noise: Gradients) -> None:
        self.question, self.graph, self.noise = question, question.graph, noise

    def findings(self) -> Iterator[Finding]:
        graph, source = self.graph, self.question.source
        behind = ancestors(list(map(_without_body, graph.records)), [y.data for y in graph.targets])
        starved = {source.serial: self.question.asked}
        yield from self._at_tensor(source, starved[source.serial])
        for record in graph.records:
            for y in [y for y in record.outputs if y.serial in behind]:
                for position, x in enumerate(record.inputs):
                    if isinstance(x, Tensor) and x.serial in starved:
                        edge, onward = self._cross(record, position, y, starved[x.serial])
                        if edge is not None:
                            yield self._examine(edge)
                        if onward is not None and onward.any():
                            starved[y.serial] = onward | starved.get(y.serial, False)
                if y.serial in starved:
                    yield from self._at_tensor(y, starved[y.serial])

    def _cross(
        self, record: Record, position: int, y: Tensor, starved: Array
    ) -> tuple[Stop | None, Array]:
        """Whether this edge stops a gradient, and which elements of `y` had none to give."""
        fed = fed_by(record, position, starved, y)
        if _is_flat(self.graph, record, position) or not is_inexact(y) or not fed.any():
            return Stop(record, position, y, fed, starved), None
        upstream = self.graph.gradients.get(y.serial, 0.0)
        quiet = fed & (abs(upstream) <= largest(self.noise.get(y.serial, 0.0) * fed))
        step = self._step(record, position)
        if not (fed & ~quiet).any() or (step and self._loud(step, starved).any()):
            return None, quiet  # What does arrive is cancelled.
        return Stop(record, position, y, fed & ~quiet, starved), quiet

    def _step(self, record: Record, position: int) -> Step | None:
        steps = self.graph.steps_at.get(self.graph.position(record), ())
        return next((step for step in steps if step.position == position), None)

    def _loud(self, step: Step, mask: Array) -> Array:
        x = step.record.inputs[step.position]
        return mask & (
            abs(dense_contribution(step)) > largest(self.noise.get(x.serial, 0.0) * mask)
        )

    def _at_tensor(self, x: Tensor, mask: Array) -> Iterator[Finding]:
        graph = self.graph
        steps = graph.steps_into(x)
        if x.serial in graph.seeds and not steps:
            message = f"The seed of {graph.element(x, peak_of(mask))} is 0."
            yield Finding("zero_seed", message, "Check the seed.", serial=x.serial)
        loud = [step for step in steps if self._loud(step, mask).any()] if len(steps) > 1 else []
        if loud:
            index = peak_of(self._loud(loud[0], mask))
            terms = [
                f"{number(dense_contribution(step)[index])} through `{graph.name_above(step)}`"
                for step in loud[:4]
            ]
            listed = ", ".join(terms) + (f" and {len(loud) - 4} more" if len(loud) > 4 else "")
            message = f"The contributions to {graph.element(x, index)} cancel: {listed}."
            hidden = (_one_element_axis(graph, step.record) for step in loud)
            yield (
                next(filter(None, hidden), None)
                or _dead_relu(graph, loud[0].record, x, mask)
                or finding_at(loud[0].record, "cancellation", message, element=index)
            )

    def _examine(self, edge: Stop) -> Finding:
        graph, (record, position, y, blocked, starved) = self.graph, edge
        x, label = record.inputs[position], graph.label(record)
        element = graph.element(x, peak_of(starved))
        if not blocked.any():
            message = f"{element} is not among the elements that {graph.element(y)} takes."
            return _dead_relu(graph, record, x, starved) or finding_at(
                record, "not_used", message, "If it should count, check the index."
            )
        index = peak_of(blocked)
        at = graph.arithmetic(record, index, y)
        if _is_flat(graph, record, position) or not is_inexact(y):
            return _without_slope(graph, edge, at)
        by_rule = f"The rule of {label} returns no gradient, or zero, at {at}."
        if _swapped_rule_blocks(graph, edge):
            return finding_at(record, "rule", by_rule, TEST_RULE, element=index)
        step = self._step(record, position)
        found = (
            _one_element_axis(graph, record)
            or _dead_relu(graph, record, x, starved)
            or (step and _lost_in_passing(graph, edge, step, at))
        )
        if found:
            return found
        if record.op.saturates:
            return saturated(graph, record, index)
        if not record.op.builtin or record.op is custom_op:
            return finding_at(record, "rule", by_rule, TEST_RULE, element=index)
        return self._why_no_slope_here(edge, index, at, element)

    def _why_no_slope_here(self, edge: Stop, index: Index, at: str, element: str) -> Finding:
        graph, (record, position, y, _, starved) = self.graph, edge
        x = record.inputs[position]
        for i, factor in enumerate(record.inputs if is_product(record) else ()):
            zero = None if factor is x else feeding(record, i, value_of(factor) == 0, index)
            if zero is not None:
                zeros = f"zeros in {graph.element(factor)}" if np.ndim(value_of(factor)) else "zero"
                message = f"{graph.element(x)} is multiplied by {zeros}{on_line(record)}."
                finding = finding_at(record, "times_zero", message, "Check that factor.")
                return _origin_of_zero(graph, factor, zero, finding, is_factor=True)

        nudged = [value_of(x) + k * starved * (1 + abs(value_of(x))) for k in (-1e-3, 1e-3)]
        results = [run_kernel(with_input(record, position, a)) for a in nudged]
        if len(record.outputs) == 1 and all(
            np.asarray(r)[index] == value_of(y)[index] for r in results
        ):
            message = (
                f"{graph.label(record)} passes a gradient only to what it chooses, and at {at} "
                f"that is not {element}."
            )
            return finding_at(record, "not_chosen", message, "Check that this is meant.")
        cause, message = "stationary", f"The local derivative is 0 at {at}{on_line(record)}."
        if convention := kink_at(record):
            cause, message = "kink", f"{at}{on_line(record)} is a kink: {convention}."
        finding = finding_at(record, cause, message, untried=[_elsewhere(self.question)])
        zero = feeding(record, position, starved & (value_of(x) == 0), index)
        return finding if zero is None else _origin_of_zero(graph, x, zero, finding)


def _without_body(record: Record) -> Record:
    """The gradient of a custom-gradient function goes round its body, flat ops and all."""
    if record.op is not custom_op:
        return record
    return record._replace(inputs=record.inputs[record.attr_values["results"] :])


def _is_flat(graph: Inquiry, record: Record, position: int) -> bool:
    rules = graph.tape.registry.gradient_of(record.op)
    if rules == FLAT:
        return True
    return isinstance(rules, tuple) and (position >= len(rules) or rules[position] is None)


def _without_slope(graph: Inquiry, edge: Stop, at: str) -> Finding:
    """The op passes no gradient, whatever its inputs."""
    record, y, runs = edge.record, edge.result, same_place(graph, edge.record)
    x = graph.element(record.inputs[edge.position])
    unchanged = instead(runs, lambda record, x, *others: x)
    if record.op is stop:
        message = f"stop_gradient makes {x} a constant from here on."
        repair = Repair("If the gradient should flow, remove it.", unchanged)
        return finding_at(record, "stop_gradient", message, untried=[repair])
    if record.op is cast:
        message = f"{x} is cast to {y.dtype}, which has no gradient: {at}."
        return finding_at(
            record, "integer", message, untried=[Repair("Keep it a float.", unchanged)]
        )
    if y.dtype == bool or record.op is where_op:
        message = f"{at} is a yes or a no, which a small change does not move."
        return finding_at(record, "comparison", message, "Look for a smooth function in its place.")
    message = f"{graph.label(record)} is flat: a small change does not move {at}."
    repair = Repair(
        "Pass the gradient straight through, as in `x + ad.stop_gradient(np.round(x) - x)`.",
        instead(runs, lambda r, x, *others: x + stop(r.op(x, *others, **r.attr_values) - x)),
    )
    untried = [repair] if record.op.family == "elementwise" else []
    advice = "Look for a smooth function in its place."
    return finding_at(record, "flat", message, advice, untried=untried)


def _lost_in_passing(graph: Inquiry, edge: Stop, step: Step, at: str) -> Finding | None:
    """The op has a slope here, and yet nothing comes through."""
    record, x, random = edge.record, edge.record.inputs[edge.position], np.random.default_rng(0)
    uneven = map_upstream(step, lambda g: (g * random.uniform(1, 2, np.shape(g))).astype(g.dtype))
    through = largest(pull(graph, step, uneven) * edge.starved)
    scale = max(largest(g) for g in as_tuple(step.upstream) if g is not None)
    if through > max(100 * largest(dense_contribution(step) * edge.starved), 1e-12 * scale):
        element = graph.element(x, peak_of(edge.starved))
        message = f"{element} reaches several elements of {graph.element(edge.result)}"
        return finding_at(record, "cancellation", f"{message}, and their terms cancel.")
    is_faint = scale < np.sqrt(np.finfo(x.dtype).tiny)
    if not is_faint or not largest(local_slope(graph, step) * edge.starved):
        return None
    message = f"The gradient becomes too small for {x.dtype} at {at}."
    route = main_route(graph, edge.result, peak_of(edge.blocked))
    if len(route) <= 4:
        return finding_at(record, "underflow", message, untried=wider_dtype(graph, x))
    chain = along_chain(graph, route, "the gradient")
    return replace(chain, message=f"{chain.message} {message}")


def _swapped_rule_blocks(graph: Inquiry, edge: Stop) -> bool:
    """Whether the op's own rule lets through what the one in the tape's registry does not."""
    op, x, y = edge.record.op, edge.record.inputs[edge.position], edge.result
    upstream = graph.gradients.get(y.serial)
    if op.name not in graph.overrides or op.gradient is None or upstream is None:
        return False
    gradients = {y.serial: upstream}
    sweep([edge.record], gradients, [x.serial], ())
    return largest(gradients.get(x.serial, 0.0) * edge.starved) > 1e-6 * largest(upstream)


def _dead_relu(graph: Inquiry, record: Record, z: Array, mask: Array) -> Finding | None:
    """If the ops around a record make a relu of `z`, and it is off for the masked elements."""
    if not isinstance(z, Tensor) or z.dtype.kind != "f":
        return None
    inputs = value_of(z)[mask]
    if not (np.all(inputs <= 0) and inputs.any()):
        return None
    found = [y for y, _ in recognise(graph, record, z, [_RELU])]
    unit = graph.producer(found[0]) if found else None
    if unit is None:
        return None
    index = peak_of(mask)
    message = f"This relu is off: {graph.element(z, index)} is {number(value_of(z)[index])}."
    if z.size > 1:
        off = np.count_nonzero(value_of(z) <= 0)
        message += (
            f" Of its {z.size:,} inputs, {'all' if off == z.size else f'{off:,}'} are 0 or less."
        )
    leaky = {}
    for run in same_place(graph, unit):
        # Each run of the formula has its input at the same distance on the tape.
        reader = graph.records[graph.position(run) + graph.position(record) - graph.position(unit)]
        argument = (
            reader.inputs[[x is z for x in record.inputs].index(True)]
            if reader.op is record.op
            else None
        )
        if argument is not None:
            leaky[run.outputs[0].serial] = lambda replay, x=argument: leaky_relu(replay(x))
    repair = Repair("Use `ad.nn.leaky_relu`, whose units cannot die.", leaky)
    advice = "Look at the bias and at the step size."
    return finding_at(unit, "dead_relu", message, advice, element=index, untried=[repair])


def _one_element_axis(graph: Inquiry, record: Record) -> Finding | None:
    """A softmax or a normalisation of one element gives a constant."""
    x, op = record.inputs[0], record.op
    if is_number(x) or op.family not in ("general", "reduction") or not x.ndim:
        return None
    axis = record.attr_values.get("axis", -1 if op.saturates else None)
    if axis is None or any(x.shape[i] > 1 for i in axes_of(axis, x.ndim)):
        return None
    message = (
        f"{graph.label(record)} works along axis {axis} of {graph.element(x)}, which has shape "
        f"{x.shape}. That axis has one element, so each value is compared only with itself."
    )
    longest = int(np.argmax(x.shape))
    alike = [r for r in graph.records if r.attr_values.get("axis") == axis]
    alike = [r for r in alike if np.shape(value_of(r.inputs[0])) == x.shape]
    change = instead(alike, lambda r, *xs: r.op(*xs, **(r.attr_values | {"axis": longest})))
    repair = Repair(f"If you meant the other axis, write `axis={longest}`.", change)
    advice = "Check the axis and the shape."
    return finding_at(record, "one_element_axis", message, advice, untried=[repair])


def _origin_of_zero(
    graph: Inquiry, x: Array, index: Index, finding: Finding, is_factor: bool = False
) -> Finding:
    """A finding is about a value that is 0. Say instead what made it 0, if that tells more."""
    trail = trail_of(graph, x, index)
    for y, at, maker in trail:
        for z in [z for z in maker.inputs if getattr(z, "shape", None) == y.shape] if maker else ():
            if maker and (dead := _dead_relu(graph, maker, z, only(at, z.shape))):
                return replace(dead, message=f"{dead.message} {finding.message}")
    origin, record = trail[-1], trail[-1].record
    if record and is_rounded(origin) and record.op.saturates:
        flat = saturated(graph, record, origin.at)
        return replace(flat, message=f"{flat.message} {finding.message}")
    if record and is_rounded(origin):
        message = f"{graph.arithmetic(record, origin.at)} is too small for {origin.array.dtype}."
        untried = wider_dtype(graph, origin.array)
        return finding_at(record, "underflow", f"{message} {finding.message}", untried=untried)
    if record:
        start = f"{graph.arithmetic(record, origin.at, origin.array)}{on_line(record)}"
        return replace(finding, message=f"{finding.message} That 0 comes from {start}.")
    is_factor = is_factor or any(e.record and is_product(e.record) for e in trail)
    if is_number(origin.array) or value_of(origin.array).any() or not is_factor:
        return finding
    weights, random = origin.array, np.random.default_rng(0)
    zeros = [
        value
        for value in graph.values.values()
        if value.producer is None and is_inexact(value.data) and not value_of(value.data).any()
        if value.data.ndim >= weights.ndim and type(value.data) is type(weights)
    ]
    names = ", ".join(graph.element(value.data) for value in zeros[:4]) + ", ..." * (len(zeros) > 4)
    change = {v.key: random.normal(0, 0.3, v.data.shape).astype(v.data.dtype) for v in zeros}
    repair = Repair(f"If these are weights, start them at small random values: {names}.", change)
    message = f"{graph.element(weights)} is {'all zeros' if weights.ndim else 0}. {finding.message}"
    cause = "zero_weights" if isinstance(weights, Tensor) and weights.ndim else "times_zero"
    return replace(finding, cause=cause, message=message, untried=[repair])


def _why_it_cancels(question: Question, finding: Finding) -> Finding:
    """Terms may cancel everywhere, at this point alone, or since a softmax has saturated."""
    if saturation := hidden_saturation(question):
        return saturation
    elsewhere = _elsewhere(question)
    if question.cured_by(elsewhere.change) is None:
        message = f"{finding.message} The gradient vanishes at another point that was tried, too."
        advice = "Check whether the target should depend on this value. An array counts as its sum."
        return replace(finding, message=message, repair=advice)
    message = f"{finding.message} They do so only at this point, which may be a minimum."
    return replace(finding, cause="stationary", message=message, untried=[elsewhere])


def _elsewhere(question: Question) -> Repair:
    x = value_of(question.source)
    moved = x + np.random.default_rng(0).uniform(0.05, 0.15, x.shape) * (1 + abs(x))
    name = question.graph.element(question.source)
    words = f"If this point is not the answer, start {name} a little way off."
    return Repair(words, {question.source.serial: moved.astype(x.dtype)})
