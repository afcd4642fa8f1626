"""Why a gradient is zero: follow its zero elements toward the target, to the ops that block it."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from autodiff.analysis.arrays import is_number, plain, value_of
from autodiff.analysis.records import arrival, dense_contribution, input_of, kink_at
from autodiff.analysis.words import number
from autodiff.core.backward import sweep
from autodiff.core.record import Record, Step, ancestors, first_serial
from autodiff.core.rules import FLAT
from autodiff.core.tensor import Array, Tensor
from autodiff.ops.arrays.sorting import sort_op
from autodiff.ops.elementwise.activations import leaky_relu, relu
from autodiff.ops.elementwise.arithmetic import div, mul, sub
from autodiff.ops.elementwise.identity import cast, stop
from autodiff.ops.elementwise.piecewise import clip_op, maximum, minimum, where_op
from autodiff.ops.families import axes_of
from autodiff.ops.networks.pooling import max_pool
from autodiff.ops.reductions.basic import max_op, min_op
from autodiff.provenance.names import key_of, without_iteration
from autodiff.transforms.custom import custom_op
from autodiff.tutor.elements import (
    Index,
    bisect,
    is_inexact,
    largest,
    only,
    peak_of,
    precision,
)
from autodiff.tutor.experiments import (
    dependency,
    dependents,
    instead,
    moved,
    run,
    uneven_vjp,
    vjp,
    vjp_with,
)
from autodiff.tutor.explain import repairs, scale
from autodiff.tutor.explain.nearby import Nearby
from autodiff.tutor.explain.origins import is_product, trail_of
from autodiff.tutor.findings import TEST_RULE, Finding, on_line
from autodiff.tutor.inquiry import Inquiry

_MOST_EXAMINED = 40
_MOST_NESTED = 3  # How often the search may start again, with an earlier value as its target.
_CHOOSERS = (where_op, maximum, minimum, clip_op, relu, max_op, min_op, sort_op, max_pool)
_SMOOTH = "Look for a smooth function in its place."


def why_zero(question: repairs.Question, noise: dict[int, Array], depth: int = 0) -> list[Finding]:
    """One finding for each thing that stops the gradient. Gradients within `noise` count as 0."""
    search = _Search(question, noise, depth)
    findings = list(islice(search.findings(), _MOST_EXAMINED))
    found = {finding.cause: finding for finding in reversed(findings)}
    if "cancellation" in found and question.symptom != "healthy" and not depth:
        found["cancellation"] = _why_it_cancels(search.nearby, found["cancellation"])
    # A mask or an index always passes over something, so these count only if nothing else does.
    telling = [f for f in found.values() if f.cause not in ("comparison", "not_used")]
    return list({f.cause: f for f in telling or found.values()}.values())[::-1]


def differentiate_from(graph: Inquiry, sources: list[Tensor]) -> None:
    """The values behind flat ops get gradients too, to show what those ops hold back."""
    reached = {x.serial: x for x in sources}
    for record in graph.records:
        has_rule = graph.tape.registry.gradient_of(record.op) is not None
        if has_rule and any(key_of(x) in reached for x in record.inputs):
            reached.update({y.serial: y for y in record.outputs})
    graph.differentiate(reached.values())


class _Search:
    """`zeros` masks the elements that depend on the source and whose own gradient is zero."""

    def __init__(self, question: repairs.Question, noise: dict[int, Array], depth: int) -> None:
        self.question, self.graph, self.noise = question, question.graph, noise
        self.nearby, self.depth = Nearby(question), depth
        self.zeros: dict[int, Array] = {question.source.serial: question.asked}

    def findings(self) -> Iterator[Finding]:
        graph, zeros = self.graph, self.zeros
        behind = ancestors(list(map(_without_body, graph.records)), graph.target_tensors)
        yield from self._at_tensor(self.question.source)
        for place, record in enumerate(graph.records):
            for y in [y for y in record.outputs if y.serial in behind]:
                for position, x in enumerate(record.inputs):
                    if isinstance(x, Tensor) and x.serial in zeros:
                        yield from self._across(record, position, y)
                if y.serial in zeros:
                    yield from self._at_tensor(y)
            for value in graph.operands[place]:  # Or every version of an array would keep a mask.
                if value and graph.last_use[value] == place:
                    zeros.pop(value.key, None)

    def _above_noise(self, x: Tensor, g: Array, mask: Array) -> Array:
        noise = largest(self.noise[x.serial] * mask) if x.serial in self.noise else 0
        return mask & (abs(g) > noise)

    def _contributes(self, step: Step) -> bool:
        x = input_of(step)
        return bool(self._above_noise(x, dense_contribution(step), self.zeros[x.serial]).any())

    def _across(self, record: Record, position: int, y: Tensor) -> Iterator[Finding]:
        """Extend the mask of zeros to `y`, and say why if a gradient gets no further than `y`."""
        graph, x = self.graph, record.inputs[position]
        mask = self.zeros[x.serial]
        reached = dependents(record, position, mask, y)
        steps = [step for step in graph.steps_of(record) if step.position == position]
        rules = graph.tape.registry.gradient_of(record.op)
        lacks_rule = isinstance(rules, tuple) and not any(rules[position : position + 1])
        if not reached.any():
            name = graph.code(x, peak_of(mask))
            message = f"{graph.code(y)} does not take {name}."
            found = Finding("not_used", message, "Check the index.")
            if y.overwrites and y.overwrites.previous == x.serial:
                found = Finding(
                    "overwritten", f"{without_iteration(name)} is overwritten{on_line(record)}."
                )
            yield _dead_relu(graph, record, x, mask) or found.at(record)
        elif rules == FLAT or lacks_rule or not is_inexact(y):
            yield _without_slope(graph, record, x, y, peak_of(reached)).at(record, peak_of(reached))
        else:
            blocked = self._above_noise(y, graph.gradients.get(y.serial, 0.0), reached)
            if (reached & ~blocked).any():
                self.zeros[y.serial] = (reached & ~blocked) | self.zeros.get(y.serial, False)
            # A contribution that does arrive is cancelled at `x`, and is reported there.
            if blocked.any() and not any(map(self._contributes, steps)):
                found = self._why_blocked(record, position, y, peak_of(blocked), steps)
                yield found if found.op else found.at(record, peak_of(blocked))

    def _at_tensor(self, x: Tensor) -> Iterator[Finding]:
        graph, mask = self.graph, self.zeros[x.serial]
        steps = graph.steps_into(x)
        if x.serial in graph.seeds and not steps:
            message = f"The seed of {graph.code(x, peak_of(mask))} is 0."
            yield Finding("zero_seed", message, "Check the seed.", serial=x.serial)
        if len(steps) > 1 and (nonzero := [s for s in steps if self._contributes(s)]):
            at = peak_of(dense_contribution(nonzero[0]) * mask)
            terms = [(dense_contribution(step)[at], arrival(step)[0]) for step in nonzero[:4]]
            listed = ", ".join(f"{number(term)} through {graph.code(y)}" for term, y in terms)
            message = f"The contributions to {graph.code(x, at)} cancel: {listed}"
            finding = Finding("cancellation", message + (", ..." if nonzero[4:] else "."))
            hidden = [_one_element_axis(graph, step.record) for step in nonzero]
            hidden.append(_dead_relu(graph, nonzero[0].record, x, mask))
            yield next(filter(None, hidden), finding.at(nonzero[0].record, at))

    def _why_blocked(
        self, record: Record, position: int, y: Tensor, index: Index, steps: list[Step]
    ) -> Finding:
        """A gradient reaches the result, and the op is not flat. Yet nothing comes through."""
        graph, x, label = self.graph, record.inputs[position], self.graph.label(record)
        mask, at = self.zeros[x.serial], graph.arithmetic(record, index, y)
        by_rule = Finding("rule", f"The rule of {label} gives no gradient at {at}.", TEST_RULE)
        if record.op.name in graph.overrides and record.op.gradient is not None:
            totals = {y.serial: (g := graph.gradients[y.serial])}
            sweep([record], totals, [x.serial])
            if largest(totals.get(x.serial, 0.0) * mask) > 1e-6 * largest(g):
                return by_rule  # The op's own rule lets through what the registry's does not.
        found = _one_element_axis(graph, record) or _dead_relu(graph, record, x, mask)
        if found := found or (_lost_in_passing(graph, steps[0], mask) if steps else None):
            return found
        if scale.can_be_saturated(record, index):
            is_along_axis = record.op.family != "elementwise" and x.shape == y.shape
            return scale.saturated(graph, record, peak_of(mask) if is_along_axis else index)
        if not record.op.builtin or record.op is custom_op:
            return by_rule
        found = self._zero_factor(steps[0]) if steps and is_product(record) else None
        return found or self._zero_slope(record, position, y, index, steps)

    def _zero_factor(self, step: Step) -> Finding | None:
        """A factor that is 0 here. If it moves with the source, this point is stationary."""
        graph, record, x = self.graph, step.record, input_of(step)
        for i, factor in enumerate(record.inputs):
            if i == step.position or not (is_zero := value_of(factor) == 0).any():
                continue
            at = self._blocking_element(step, i, is_zero & self.nearby.moving(factor))
            if at is not None and not trail_of(graph, factor, at)[-1].is_rounded:
                message = (
                    f"The local derivative of this product is {graph.code(factor, at)}"
                    if record.op is mul
                    else f"The gradient is multiplied by {graph.code(factor, at)}"
                )
                message += ", which is 0 at this point but not nearby."
                return Finding("stationary", message, "", [self.nearby.elsewhere()])
            if (at := self._blocking_element(step, i, is_zero)) is not None:
                zeros = f"zeros in {graph.code(factor)}" if is_zero.ndim else "zero"
                is_divisor = record.op is div and step.position == 1
                a = graph.code(x)
                does = f"divides {zeros} by {a}" if is_divisor else f"multiplies {a} by {zeros}"
                message = f"The forward pass {does}{on_line(record)}."
                finding = Finding("times_zero", message, "Check that factor.")
                return _origin_of_zero(graph, factor, at, finding)
        return None

    def _blocking_element(self, step: Step, position: int, zeros: Array) -> Index | None:
        """One of a factor's zeros that would let a gradient through if it were another number."""
        factor = 1.0 * value_of(step.record.inputs[position])
        mask = self.zeros[input_of(step).serial]

        def blocks(part: Array, rest: Array = None) -> bool:
            return bool(vjp_with(self.graph, step, {position: moved(factor, part, 1)})[mask].any())

        return bisect(zeros, blocks) if zeros.any() and blocks(zeros) else None

    def _zero_slope(
        self, record: Record, position: int, y: Tensor, index: Index, steps: list[Step]
    ) -> Finding:
        """The op's own derivative is 0. Move its input, to see whether that is so only here."""
        graph, x, label = self.graph, record.inputs[position], self.graph.label(record)
        mask, at = self.zeros[x.serial], graph.arithmetic(record, index, y)
        value, small = value_of(x), precision([x]) ** 0.5
        name = graph.code(x, dependency(record, position, mask, index) or peak_of(mask))

        def has_slope(inputs: dict[int, Array]) -> bool:
            return any(vjp_with(graph, step, inputs)[mask].any() for step in steps)

        # These keep each zero and each sign. The first also keeps the sizes, and the second not.
        similar, moderate = (moved(np.zeros_like(value), True, k) + 1 for k in (0.01, 0.1))
        similar, moderate = {position: similar * value}, {position: moderate * np.sign(value)}
        around = ({position: moved(x, mask, k)} for k in (small, -small))
        if convention := _kink_of(record, index):
            finding = Finding("kink", f"{at}{on_line(record)} is a kink: {convention}.")
        elif record.op in _CHOOSERS:
            message = f"{label} passes a gradient only to the values that it chooses."
            if not graph.is_internal(x):
                message += f" In {at}, it does not choose {name}."
            return Finding("not_chosen", message, "Check that this is meant.")
        elif not record.op.kink and not has_slope(similar) and has_slope(moderate):
            message = f"The local derivative at {at} is too small for {x.dtype}."
            return Finding("underflow", message, "", repairs.wider_dtype(graph, x))
        elif any(map(has_slope, around)) or has_slope(self.nearby.inputs_of(record)):
            finding = Finding("stationary", f"The local derivative is 0 at {at}{on_line(record)}.")
        else:
            message = f"No gradient passes through {label} to {name}, at this point or close to it."
            return Finding("flat", message, "Check whether its result should depend on that.")
        finding = replace(finding, untried=[self.nearby.elsewhere()])
        zero = dependency(record, position, mask & (value == 0), index)
        if zero is not None and (
            trail_of(graph, x, zero)[-1].is_rounded or not self.nearby.moving(x)[mask].any()
        ):
            found = _origin_of_zero(graph, x, zero, finding)
            if found.cause != finding.cause:
                return found
        return self._why_constant(x, mask) or finding

    def _why_constant(self, x: Tensor, mask: Array) -> Finding | None:
        """If an op's input does not change with the source, the gradient is stopped before it."""
        if self.depth >= _MOST_NESTED or not self.nearby.stays(x, mask):
            return None
        self.depth += 1
        graph = Inquiry(self.graph.tape, x, moved(np.zeros(x.shape, x.dtype), mask, 1))
        differentiate_from(graph, [self.question.source])
        question = replace(self.question, graph=graph)
        earlier = why_zero(question, {}, self.depth) if question.symptom == "zero" else []
        if earlier and earlier[0].cause == "cancellation":  # Its numbers are for our own seed.
            message = f"{graph.code(x)} does not change with the source, since its terms cancel."
            return replace(earlier[0], message=message)
        return next(iter(earlier), None)


def _kink_of(record: Record, index: Index) -> str | None:
    """The convention at a kink, if this element of the result is at one and not just another."""
    if (kink := record.op.kink) is None or record.op.outputs != 1:
        return kink_at(record)
    where = kink.where(*map(plain, (record.output, *record.inputs)), **record.attr_values)
    is_each = record.op.family == "elementwise" or np.shape(where) == record.output.shape
    found = np.broadcast_to(where, record.output.shape)[index] if is_each else np.any(where)
    return kink.convention if found else None


def _without_body(record: Record) -> Record:
    """The gradient of a custom-gradient function bypasses its body, flat ops and all."""
    results = record.attr_values["results"] if record.op is custom_op else 0
    return record._replace(inputs=record.inputs[results:])


def _without_slope(graph: Inquiry, record: Record, x: Tensor, y: Tensor, index: Index) -> Finding:
    runs, at = repairs.same_place(graph, record), graph.arithmetic(record, index, y)
    removed = instead(runs, lambda record, x, *others: x)
    if record.op is stop:
        message = f"stop_gradient makes {graph.code(x)} a constant from here on."
        untried = [("If the gradient should flow, remove it.", removed)]
        return Finding("stop_gradient", message, "", untried)
    if record.op is cast:
        message = f"{graph.code(x)} is cast to {y.dtype}, which has no gradient: {at}."
        return Finding("integer", message, "", [("Keep it a float.", removed)])
    if bool in (x.dtype, y.dtype):
        return Finding("comparison", f"{at} is a Boolean, which has no derivative.", _SMOOTH)
    words = "Pass the gradient straight through, as in `x + ad.stop_gradient(np.round(x) - x)`."
    change = instead(runs, lambda r, x, *others: x + stop(run(r, x, *others) - x))
    message = f"{graph.label(record)} is flat at {at}: a small change gives the same result."
    if _kink_of(record, index):
        message = f"{graph.label(record)} is flat except where it jumps, as it does at {at}."
    return Finding("flat", message, _SMOOTH, [(words, change)] if y.dtype == x.dtype else [])


def _lost_in_passing(graph: Inquiry, step: Step, mask: Array) -> Finding | None:
    """Whether the op has a slope, and its terms cancel or are too small for their dtype."""
    x, (y, g), uneven = input_of(step), arrival(step), uneven_vjp(graph, step)
    noise = max(100 * largest(dense_contribution(step) * mask), 1e-12 * largest(g))
    if largest(uneven * mask) > noise:
        reaches = f"{graph.code(x, peak_of(mask))} reaches several elements of {graph.code(y)}"
        return Finding("cancellation", f"{reaches}, and their terms cancel.")
    scaled_up = vjp(graph, step, lambda g: g / (largest(g) or 1))
    if largest(dense_contribution(step) * mask) or not largest(scaled_up * mask):
        return None
    message = f"The gradient becomes too small for {x.dtype}{on_line(step.record)}."
    if chain := scale.along_chain(graph, scale.main_path(graph, y, peak_of(g)), "the gradient"):
        return chain.adding(message)
    return Finding("underflow", message, "", repairs.wider_dtype(graph, x))


def _dead_relu(graph: Inquiry, record: Record, z: Array, mask: Array) -> Finding | None:
    """If the ops around a record make a relu of `z`, and it is off for the masked elements."""
    value, at = value_of(z), peak_of(mask)
    is_off = value.dtype.kind == "f" and np.all(value[mask] <= 0) and value[mask].any()
    found = repairs.recognise(graph, record, z, {"relu": relu}) if is_off else []
    if not found or (unit := graph.producer(found[0].result)) is None:
        return None
    message = f"This relu is off: {graph.code(z, at)} is {number(value[at])}."
    share = f"{np.count_nonzero(value <= 0):,} of its {z.size:,} inputs are 0 or less."
    finding = Finding("dead_relu", message).adding(share if z.size > 1 else "").at(unit, at)
    if not any(value_of(y).any() for y in graph.target_tensors):
        return finding.adding("If it is a hinge loss, every margin is met and nothing is wrong.")
    # Each run of the formula has its input at the same distance on the tape.
    runs, i = repairs.same_place(graph, record), [x is z for x in record.inputs].index(True)
    distance, leaky = graph.position(unit) - graph.position(record), {}
    for reader in runs:
        if (end := graph.position(reader) + distance) < len(graph.records):
            serial = first_serial(graph.records[end])
            leaky[serial] = lambda replay, x=reader.inputs[i]: leaky_relu(replay(x))
    return replace(finding, untried=[("Use `ad.nn.leaky_relu`, whose units cannot die.", leaky)])


def _one_element_axis(graph: Inquiry, record: Record) -> Finding | None:
    """A softmax or a normalisation of one element gives a constant."""
    op, shape = record.op, value_of(record.inputs[0]).shape
    axis = record.attr_values.get("axis", -1 if op.saturates else None)
    is_along_axis = op.family in ("general", "reduction") and shape and axis is not None
    if not is_along_axis or any(shape[i] > 1 for i in axes_of(axis, len(shape))):
        return None
    message = (
        f"{graph.label(record)} works along axis {axis} of {graph.code(record.inputs[0])}, which "
        f"has shape {shape}. That axis has one element, so each value is compared only with itself."
    )
    other = int(np.argmax(shape))
    alike = [r for r in graph.records if r.attr_values.get("axis") == axis]
    alike = [r for r in alike if value_of(r.inputs[0]).shape == shape]
    change = instead(alike, lambda r, *x: r.op(*x, **(r.attr_values | {"axis": other})))
    untried = [(f"If you meant the other axis, write `axis={other}`.", change)]
    return Finding("one_element_axis", message, "Check the axis and the shape.", untried).at(record)


def _origin_of_zero(graph: Inquiry, x: Array, index: Index, finding: Finding) -> Finding:
    """A finding is about a value that is 0. Say instead what made it 0, if that tells more."""
    trail = trail_of(graph, x, index)
    makers = [(y, at, record) for y, at, record in trail if record]
    for y, at, maker in makers:
        for z in [z for z in maker.inputs if value_of(z).shape == y.shape]:
            if dead := _dead_relu(graph, maker, z, only(at, y.shape)):
                return dead.adding(finding.message)
    start, at, record = origin = trail[-1]
    if record and origin.is_rounded and record.op.saturates:
        return scale.saturated(graph, record, at).adding(finding.message)
    if record and record.op is sub and record.inputs[0] is record.inputs[1]:
        message = f"{graph.code(record.inputs[0])} is subtracted from itself, which gives 0."
        return Finding("cancellation", message).at(record)
    if record:
        finding = finding.adding(f"That 0 comes from {origin.described(graph)}.")
        wider = repairs.wider_dtype(graph, start)
        return replace(finding, cause="underflow", untried=wider) if origin.is_rounded else finding
    is_factor = finding.cause == "times_zero" or any(is_product(maker) for *_, maker in makers)
    if is_number(start) or value_of(start).any() or not is_factor:
        return finding
    inputs = [v for v in graph.values.values() if v.producer is None and is_inexact(v.data)]
    alike = [v for v in inputs if type(v.data) is type(start) and v.data.ndim >= start.ndim]
    zeros, random = [v for v in alike if not value_of(v.data).any()], np.random.default_rng(0)
    names = ", ".join(graph.code(v.data) for v in zeros[:4]) + ", ..." * (len(zeros) > 4)
    change = {v.key: random.normal(0, 0.3, v.data.shape).astype(v.data.dtype) for v in zeros}
    untried = [(f"If these are weights, start them at small random values: {names}.", change)]
    cause = "zero_weights" if isinstance(start, Tensor) and start.ndim else "times_zero"
    subject = "That factor" if start is x else f"That 0 comes from {graph.code(start)}, which"
    sentence = f"{subject} is 0 in every element." if start.ndim else f"{subject} is given as 0."
    return finding.adding(sentence, cause=cause, untried=untried)


def _why_it_cancels(nearby: Nearby, finding: Finding) -> Finding:
    """Terms may cancel everywhere, at a stationary point or a kink, or in a saturated softmax."""
    if not nearby.gradient_grows() and (saturation := scale.hidden_saturation(nearby.question)):
        return saturation
    words, change = nearby.elsewhere()
    if (size := nearby.gradient_size(change)) == 0:
        advice = "Check whether the target should depend on this value. An array counts as its sum."
        return finding.adding("A replay at another point gives no gradient either.", repair=advice)
    if size is None or not np.isfinite(size):
        return finding
    if nearby.gradient_jumps():
        cause, seen = "kink", "The gradient jumps as soon as the source moves, so this is a kink."
    else:
        cause, seen = "stationary", "A little way off there is a gradient, so this point is a "
        seen += "minimum, a maximum or a saddle."
    return finding.adding(seen, cause=cause, untried=[(words, change)])
