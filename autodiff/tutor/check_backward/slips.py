"""Naming the slip behind a wrong gradient: make each usual mistake, and see which one fits.

A slip is named only if it gives every element of the answer, at every point that we can try.
"""

import math
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TypeVar

import numpy as np

from autodiff.analysis.records import arrival, dense_contribution, input_of
from autodiff.core.backward import sweep
from autodiff.core.errors import RuleError
from autodiff.core.record import Record, Step, as_tuple
from autodiff.core.tensor import Array, Tensor
from autodiff.ops.elementwise.activations import sigmoid
from autodiff.ops.elementwise.arithmetic import add, mul, sub
from autodiff.ops.elementwise.transcendental import tanh
from autodiff.ops.reductions.softmax import softmax
from autodiff.tutor.check_backward.mistakes import (
    SLIPS,
    Slip,
    axes_text,
    axis_sets,
    fraction,
    mistakes_in_function,
    mistakes_on_edge,
    no_upstream,
    transposes,
    wrong_powers,
)
from autodiff.tutor.elements import largest
from autodiff.tutor.experiments import local_slope
from autodiff.tutor.inquiry import Inquiry

T = TypeVar("T")

Agrees = Callable[[Array], bool]
"""Whether a prediction is the learner's answer."""

_NEAREST = 48  # How many tensors between two answers are searched.
_LONGEST_FORMULA = 8
_ADD_UP = "Add the terms of all uses, with += and not =."


def confirmed(at_each_point: Sequence[list[Slip]]) -> list[Slip]:
    """One slip of each kind that fits at all points, the likeliest first."""
    first, *others = at_each_point
    later = [{(slip.message, slip.factor) for slip in slips} for slips in others]
    found = [slip for slip in first if all((slip.message, slip.factor) in fits for fits in later)]
    found = [slip for slip in found if not slip.is_fitted] or found[:1]
    by_kind = {slip.kind: slip for slip in reversed(found)}
    return [by_kind[kind] for kind in SLIPS if kind in by_kind]


class Derivation:
    """The part of the backward pass that the learner did in one go, to arrive at one answer."""

    def __init__(
        self, graph: Inquiry, into: Mapping[int, list[Step]], x: Tensor, answered: Collection[int]
    ) -> None:
        self.graph, self.into, self.x = graph, into, x
        self.inner: dict[int, Tensor] = {}  # `x`, and the unanswered tensors above it.
        self.upstream: dict[int, tuple[Tensor, Array, Record]] = {}  # Those that pass one down.
        waiting = deque([x])
        while waiting and len(self.inner) < _NEAREST:
            tensor = waiting.popleft()
            self.inner[tensor.serial] = tensor
            for step in into.get(tensor.serial, ()):
                for y, g in zip(step.record.outputs, as_tuple(step.upstream), strict=True):
                    if g is not None and y.serial not in self.upstream:
                        self.upstream[y.serial] = (y, g, step.record)
                        if y.serial not in answered:
                            waiting.append(y)
        self.steps = [step for serial in self.inner for step in into.get(serial, ())]
        positions = sorted({graph.position(step.record) for step in self.steps})
        self.records = [graph.records[position] for position in positions]

    def effect(self, tensor: Tensor, g: Array, on: Tensor | None = None) -> Array:
        """What a gradient at this tensor adds to the gradient of `x`, or of another tensor."""
        end = (self.x if on is None else on).serial
        gradients = {tensor.serial: g}
        if tensor.serial != end:
            sweep(reversed(self.records), gradients, self.inner, [end], self.graph.overrides)
        return gradients.get(end, 0.0)

    def slips(self, given: Array, expected: Array, agrees: Agrees, alone: bool) -> list[Slip]:
        """Every slip that would give this answer. `alone` says that there is no second point."""
        found = []
        if agrees(-expected):
            found.append(Slip("sign", "The sign is flipped. Look for a lost or an extra minus."))
        for slip, tensor, right, mistaken in self._mistakes():
            with suppress(ValueError, IndexError, RuleError):  # The learner would have met it too.
                if tensor is self.x and len(self.into[tensor.serial]) == 1:
                    predicted = mistaken
                elif np.shape(right) == np.shape(mistaken):
                    predicted = expected + self.effect(tensor, mistaken - right)
                else:
                    predicted = (
                        expected - self.effect(tensor, right) + self.effect(tensor, mistaken)
                    )
                is_evidence = not (alone and slip.is_fitted) or _is_varied(right)
                if is_evidence and agrees(predicted):
                    found.append(slip)
        if len(self.into.get(self.x.serial, ())) > 2:
            # One line may use `x` several times, and then overwrite the others with all its terms.
            for y, g, record in _ends(self.upstream.values()):
                if agrees(self.effect(y, g)):
                    message = f"Only the terms through {self.graph.element(y)} are here. {_ADD_UP}"
                    found.append(Slip("overwrite", message, record))
        found += _in_the_shape(given, expected, agrees)
        if given.shape == expected.shape:
            found = [*self._fitted_factors(given, expected, alone), *found]
        return found

    def _mistakes(self) -> Iterator[tuple[Slip, Tensor, Array, Array]]:
        """Each slip, with where it enters and the term as it should be and as it would be."""
        graph = self.graph
        for serial, x in self.inner.items():
            steps = _ends(self.into.get(serial, []))
            terms = [dense_contribution(step) for step in steps]
            for step, term in zip(steps, terms, strict=True):
                for slip, mistaken in mistakes_on_edge(graph, step, term):
                    yield slip, x, term, mistaken
            for y, g, record in self._formulas_of(x):
                term = self.effect(y, g, on=x)
                for slip, mistaken in self._in_formula(x, y, g, record, term):
                    yield slip, x, term, mistaken
            if len(steps) < 2:
                continue
            total = sum(map(dense_contribution, self.into[serial]))
            slopes = sum(local_slope(graph, step) for step in steps)
            yield no_upstream(graph, steps[0].record, arrival(steps[0])[0]), x, total, slopes
            used = f"{graph.element(x)} is used {len(self.into[serial])} times, so its terms add up"
            for step, term in zip(steps, terms, strict=True):
                through = f"the term through `{graph.name_above(step)}`"
                message = f"{used}, but only {through} is here. {_ADD_UP}"
                yield Slip("overwrite", message, step.record), x, total, term
                message = f"{used}, but {through} is missing."
                yield Slip("overwrite", message, step.record), x, total, total - term
        for y, g, record in _ends(self.upstream.values()):
            yield no_upstream(graph, record, y), y, g, np.ones_like(g)
            message = f"The term through {graph.element(y)} has the wrong sign."
            yield Slip("sign", message, record), y, g, -g

    def _formulas_of(self, x: Tensor) -> Iterator[tuple[Tensor, Array, Record]]:
        """The nearby results that take several ops, and whose gradient all goes through `x`."""
        made = {x.serial}
        for record in self.records:
            steps = self.graph.steps_at[self.graph.position(record)]
            y = record.outputs[0]
            if all(input_of(step).serial in made for step in steps) and y.serial in self.upstream:
                made.add(y.serial)
                is_formula = len(steps) > 1 or input_of(steps[0]).serial != x.serial
                if y.shape == x.shape and (is_formula or not record.op.builtin):
                    yield self.upstream[y.serial]
                if len(made) > _LONGEST_FORMULA:
                    return

    def _in_formula(
        self, x: Tensor, y: Tensor, g: Array, record: Record, term: Array
    ) -> Iterator[tuple[Slip, Array]]:
        graph = self.graph
        yield from mistakes_in_function(graph, x, y, g, record)
        for slip, mistaken in wrong_powers(graph, x, term, record):
            yield slip._replace(is_fitted=True), mistaken
        # A function that is written out has the usual slips of the op that computes the same.
        known = [(sigmoid, {}), (tanh, {}), *[(softmax, {"axis": i}) for i in range(x.ndim)]]
        for op, attrs in known if x.dtype.kind == "f" else ():
            if np.allclose(op(x._value, **attrs), y._value, rtol=1e-6, atol=0):
                fused = record._replace(op=op, inputs=(x,), attr_values=attrs, output=y)
                step = self.steps[0]._replace(
                    record=fused, position=0, upstream=g, contribution=term
                )
                yield from mistakes_on_edge(graph, step, term)
        if record.op in (mul, add, sub) and all(isinstance(a, Tensor) for a in record.inputs):
            a, b = record.inputs
            if record.op is mul and a is b:
                message = f"The 2 from the square in {graph.element(y)} is missing."
                yield Slip("factor", message, record, "1/2"), term / 2
            elif record.op is mul and a.shape == b.shape == x.shape:
                message = "The derivative of a product is `a' * b + a * b'`, and not `a' * b'`."
                slopes = [self.effect(part, np.ones_like(g), on=x) for part in (a, b)]
                yield Slip("product_rule", message, record), g * slopes[0] * slopes[1]

    def _fitted_factors(self, given: Array, expected: Array, alone: bool) -> Iterator[Slip]:
        """Any k for which the answer, or one of its terms, is k times what it should be."""
        terms: list[tuple[Record | None, Array]] = [(None, expected)]
        terms += [
            (s.record, self.effect(input_of(s), dense_contribution(s))) for s in _ends(self.steps)
        ]
        terms += [(record, self.effect(y, g)) for y, g, record in _ends(self.upstream.values())]
        for record, term in terms:
            # One number is always some multiple of another.
            if not 0 < largest(term) < math.inf or (alone and not _is_varied(term)):
                continue
            unit, excess = term / largest(term), given - expected
            k = 1 + float(np.real(np.vdot(unit, excess) / np.vdot(unit, term)))
            misfit = largest(excess - (k - 1) * term)
            if record and given.any() and largest(excess + term) <= 1e-6 * largest(term):
                message = f"The term through {self.graph.element(record.outputs[0])} is missing."
                yield Slip("overwrite", message, record, is_fitted=True)
            elif (
                k and misfit <= 2e-5 * min(largest(excess), largest(k * term)) and abs(k - 1) > 1e-3
            ):
                part = (
                    f"The term through {self.graph.element(record.outputs[0])}" if record else "It"
                )
                message = f"{part} is off by a constant factor, the same for every number tried."
                yield Slip("factor", message, record, fraction(k), is_fitted=True)


def _in_the_shape(given: np.ndarray, expected: np.ndarray, agrees: Agrees) -> Iterator[Slip]:
    if any(agrees(turned) for turned in transposes(expected)):
        yield Slip("transpose", "This is the transpose of the gradient.")
    elif given.size == expected.size and agrees(expected.reshape(given.shape)):
        message = f"The numbers are right, but the shape must be {expected.shape}."
        yield Slip("shape", f"{message} Check keepdims and reshape.")
    for axes in axis_sets(given.ndim) if given.size > expected.size else ():
        summed = given.sum(axis=axes)
        fits = np.squeeze(summed).shape == np.squeeze(expected).shape
        if fits and largest(summed.ravel() - expected.ravel()) <= 1e-4 * largest(expected):
            yield Slip("missing_sum", f"A sum is missing: add up over {axes_text(axes)}.")


def _is_varied(term: Array) -> bool:
    """Whether an array holds two different numbers other than 0."""
    values = np.ravel(term)[np.ravel(np.abs(term) > 1e-3 * largest(term))]
    return values.size > 1 and largest(values - values[0]) > 1e-3 * largest(term)


def _ends(items: Iterable[T]) -> list[T]:
    """All of a short list. Of a long one, such as the uses of a weight in a loop, both ends."""
    listed = list(items)
    return listed if len(listed) <= 2 * _NEAREST else listed[:_NEAREST] + listed[-_NEAREST:]
