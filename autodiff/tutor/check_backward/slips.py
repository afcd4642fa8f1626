"""Naming the slip behind a wrong gradient: make each usual mistake, and see which one fits.

A slip is named only if it gives every element of the answer, at every point that we can try.
"""

import heapq
import math
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from autodiff.analysis.records import arrival, dense_contribution, input_of
from autodiff.analysis.words import number
from autodiff.core.backward import sweep
from autodiff.core.errors import RuleError
from autodiff.core.record import Record, Step, as_tuple
from autodiff.core.tensor import Array, Tensor
from autodiff.ops.elementwise.activations import sigmoid
from autodiff.ops.elementwise.arithmetic import add, mul, sub
from autodiff.ops.elementwise.transcendental import tanh
from autodiff.ops.reductions.softmax import softmax
from autodiff.provenance.names import key_of
from autodiff.tutor.check_backward import mistakes
from autodiff.tutor.elements import largest
from autodiff.tutor.experiments import masks_of, vjp
from autodiff.tutor.inquiry import Inquiry

SLIPS = {
    "swapped": "gradients in the wrong order",
    "transpose": "transposed",
    "diagonal": "cross terms left out",
    "not_cleared": "gradient for overwritten elements",
    "missing_sum": "missing sum",
    "wrong_axis": "wrong axis",
    "shape": "wrong shape",
    "missing_inner": "missing inner derivative",
    "overwrite": "terms not added up",
    "sign": "wrong sign",
    "factor": "constant factor",
    "missing_upstream": "missing upstream gradient",
    "wrong_upstream": "wrong upstream gradient",
    "wrong_operand": "wrong operand",
    "missing_local": "missing local derivative",
    "function_for_derivative": "the function for its derivative",
    "input_for_output": "input and output mixed up",
    "power": "wrong power",
    "inverted": "inverted derivative",
    "wrong_mask": "wrong mask",
    "elementwise": "elementwise for matrix product",
    "product_rule": "product rule",
}
"""Each slip and its title. Where several give the same numbers, the first listed is named."""

_NEAREST = 48  # How many tensors between two answers are searched, and how many uses of each.
_LONGEST_FORMULA = 8
_NEIGHBOURS = 12  # How many nearby gradients might be mistaken for one another.


class Slip(NamedTuple):
    kind: str
    message: str
    record: Record | None = None
    factor: str = ""  # The ratio of the answer, or of its wrong term, to the truth.
    is_fitted: bool = False  # Nothing on the tape suggests it. It only fits the numbers.


_FLIPPED = Slip("sign", "The sign is flipped. Look for a lost or an extra minus.")


def confirmed(at_each_point: Sequence[list[Slip]]) -> list[Slip]:
    """One slip of each kind that fits at all points, the likeliest first."""
    shared = set.intersection(*[{(s.message, s.factor) for s in slips} for slips in at_each_point])
    found = [slip for slip in at_each_point[0] if (slip.message, slip.factor) in shared]
    by_kind = {s.kind: s for s in reversed([s for s in found if not s.is_fitted] or found[:1])}
    return sorted(by_kind.values(), key=lambda s: (s is not _FLIPPED, [*SLIPS].index(s.kind)))


class Derivation:
    """The part of the backward pass that the learner did in one go, to arrive at one answer."""

    def __init__(
        self, graph: Inquiry, steps: Iterable[Step], x: Tensor, answered: Collection[int] = ()
    ) -> None:
        self.graph, self.x, self.into = graph, x, defaultdict[int, list[Step]](list)
        for step in steps:
            self.into[input_of(step).serial].append(step)
        self.inner: dict[int, Tensor] = {}  # `x`, and the unanswered tensors above it.
        self.upstream: dict[int, tuple[Tensor, Array, Record]] = {}  # Those that pass one down.
        waiting = deque([x])
        while waiting and len(self.inner) < _NEAREST:
            self.inner[waiting[0].serial] = waiting[0]
            for step in self.into[waiting.popleft().serial]:
                for y, g in zip(step.record.outputs, as_tuple(step.upstream), strict=True):
                    if g is not None and y.serial not in self.upstream:
                        self.upstream[y.serial] = (y, g, step.record)
                        if y.serial not in answered:
                            waiting.append(y)
        self.steps = [step for serial in self.inner for step in self.into[serial]]
        positions = sorted({graph.position(step.record) for step in self.steps})
        self.records, self.masks = [graph.records[i] for i in positions], masks_of(self.steps)

    def effect(self, tensor: Tensor, g: Array, on: Tensor | None = None) -> Array:
        """What a gradient at this tensor adds to the gradient of `x`, or of another tensor."""
        g = g if tensor.dtype.kind == "c" else np.real(g)  # A slip may leave it complex.
        totals, end = {tensor.serial: g}, (self.x if on is None else on).serial
        records = reversed(self.records if tensor.serial != end else [])
        sweep(records, totals, self.inner, [end], self.graph.overrides, masks=self.masks)
        return totals.get(end, 0.0)

    def slips(
        self, given: Array, expected: Array, agrees: Callable[[Array], bool], one_point: bool
    ) -> list[Slip]:
        """Every slip that `agrees` with the answer. `one_point`: no second point will be tried."""
        found = list(self._multiples(given, expected, one_point))
        if agrees(-expected):
            found.append(_FLIPPED)
        for record, tensor, right, (kind, message, wrong) in self._mistakes():
            # With one number, these would fit a sum or a product only by chance.
            is_weak = kind in ("power", "function_for_derivative") and record.op in (add, sub, mul)
            with suppress(ValueError, IndexError, RuleError):  # The learner would have met it too.
                if tensor is self.x and len(self.into[tensor.serial]) == 1:
                    predicted = wrong
                else:
                    predicted = expected - self.effect(tensor, right) + self.effect(tensor, wrong)
                if agrees(predicted) and not (one_point and is_weak and not _is_varied(right)):
                    factor = _fraction(_ratio(wrong, right)) if kind == "factor" else ""
                    is_fitted = is_weak or kind == "wrong_upstream"
                    found.append(Slip(kind, message, record, factor, is_fitted))
        if any(map(agrees, mistakes.transposes(expected))):
            found.append(Slip("transpose", "This is the transpose of the gradient."))
        elif given.size == expected.size and agrees(expected.reshape(given.shape)):
            message = f"The numbers are right, but the shape must be {expected.shape}."
            found.append(Slip("shape", f"{message} Check keepdims and reshape."))
        for axes in mistakes.axis_sets(given.ndim) if given.size > expected.size else ():
            summed, right = np.squeeze(given.sum(axis=axes)), np.squeeze(expected)
            if summed.shape == right.shape and largest(summed - right) <= 1e-4 * largest(right):
                found.append(Slip("missing_sum", f"Add this up over {mistakes.axes_text(axes)}."))
        return found

    def _mistakes(self) -> Iterator[tuple[Record, Tensor, Array, tuple[str, str, Array]]]:
        """Each mistake, with the op and the tensor where it enters, and the right term."""
        graph = self.graph
        for serial, x in self.inner.items():
            terms = [(step, dense_contribution(step)) for step in _ends(self.into[serial])]
            for step, term in terms:
                yield from ((step.record, x, term, m) for m in mistakes.on_edge(graph, step, term))
            for y, g, record in self._formulas_of(x):
                term = self.effect(y, g, on=x)
                yield from ((record, x, term, m) for m in self._in_formula(x, y, g, record, term))
            if (count := len(self.into[serial])) < 2:
                continue
            total, used = sum(map(dense_contribution, self.into[serial])), graph.code(x)
            slopes = sum(vjp(graph, step, np.ones_like) for step, _ in terms)
            message = mistakes.no_upstream(graph, arrival(terms[0][0])[0])
            yield terms[0][0].record, x, total, ("missing_upstream", message, slopes)
            for step, term in terms:
                why = f"{used} is used {count} times, so its terms add up, with += and not =. But"
                through = f"the term through {graph.code(arrival(step)[0])}"
                yield step.record, x, total, ("overwrite", f"{why} only {through} is here.", term)
                yield step.record, x, term, ("overwrite", f"{why} {through} is missing.", 0 * term)
        for y, g, record in _ends(self.upstream.values()):
            yield record, y, g, ("missing_upstream", mistakes.no_upstream(graph, y), 0 * g + 1)
            message = f"The term through {graph.code(y)} has the wrong sign."
            yield record, y, g, ("sign", message, -g)
        named = [each for each in self.upstream.values() if graph.names.variable(each[0])]
        for y, g, record in named[:_NEIGHBOURS]:
            for other, wrong in self._variables_like(y):
                if _is_simple_multiple(wrong, g):  # A lost factor or sign would look the same.
                    continue
                message = f"The gradient of {graph.code(other)} is used in place of that of "
                yield record, y, g, ("wrong_upstream", f"{message}{graph.code(y)}.", wrong)

    def _variables_like(self, y: Tensor) -> Iterator[tuple[Tensor, Array]]:
        """The nearby variables that have the shape of `y`, each with its gradient."""
        nearest = heapq.nsmallest(_NEIGHBOURS, self.into, lambda serial: abs(serial - y.serial))
        for serial in sorted(nearest, reverse=True):  # Of equal gradients, the original is newest.
            if steps := self.into[serial]:
                other = input_of(steps[0])
                is_alike = other is not self.x and other.shape == y.shape
                if is_alike and self.graph.names.variable(other):
                    yield other, sum(map(dense_contribution, steps))

    def _formulas_of(self, x: Tensor) -> Iterator[tuple[Tensor, Array, Record]]:
        """The nearby results that take several ops, and whose gradient all goes through `x`."""
        made = {x.serial}
        for record in self.records:
            y, inputs = record.outputs[0], list(map(input_of, self.graph.steps_of(record)))
            is_next = y.serial in self.upstream and made.issuperset(map(key_of, inputs))
            if is_next and len(made) <= _LONGEST_FORMULA:
                made.add(y.serial)
                is_one_op = len(inputs) == 1 and inputs[0] is x and record.op.builtin
                if y.shape == x.shape and not is_one_op:
                    yield self.upstream[y.serial]

    def _in_formula(
        self, x: Tensor, y: Tensor, g: Array, record: Record, term: Array
    ) -> mistakes.Mistakes:
        yield from mistakes.in_function(self.graph, x, y, g)
        yield from mistakes.in_power(self.graph, x, y, term)
        # A function that is written out has the usual slips of the op that computes the same.
        softmaxes = [(softmax, {"axis": axis}) for axis in range(x.ndim)]
        for op, attrs in [(sigmoid, {}), (tanh, {}), *softmaxes]:
            if x.dtype.kind == "f" and np.allclose(op(x._value, **attrs), y._value, 1e-6, 0):
                fused = Step(Record.of(op, (x,), attrs, y), 0, g, term, None, range(0))
                yield from mistakes.on_edge(self.graph, fused, term)
        if record.op is mul and record.inputs[0] is record.inputs[1]:
            yield "factor", f"The 2 in the derivative of {self.graph.code(y)} is missing.", term / 2
        elif record.op is mul and all(key_of(a) in self.inner for a in record.inputs):
            a, b = (self.effect(factor, np.ones(factor.shape), on=x) for factor in record.inputs)
            yield "product_rule", "A product's derivative is a'b + ab', and not a'b'.", g * a * b

    def _multiples(self, given: Array, expected: Array, one_point: bool) -> Iterator[Slip]:
        """Whether the answer, or one of its terms, is some k times what it should be."""
        branches = [(input_of(s), dense_contribution(s), s.record) for s in _ends(self.steps)]
        candidates = [(self.x, expected, None), *branches, *_ends(self.upstream.values())]
        for tensor, g, record in candidates:
            term = np.asarray(self.effect(tensor, g))
            if given.shape != term.shape or not 0 < largest(term) < math.inf:
                continue
            k = 1 + _ratio(excess := given - expected, term)
            part = f"The term through {self.graph.code(record.outputs[0])}" if record else "It"
            misfit = largest(excess - (k - 1) * term) / largest(term)
            is_fit = misfit <= 2e-5 * min(abs(k - 1), abs(k))
            if record and largest(given - term) <= 1e-6 * largest(term):
                yield Slip("overwrite", f"{part} is the only one here.", record, is_fitted=True)
            elif record and given.any() and largest(excess + term) <= 1e-6 * largest(term):
                yield Slip("overwrite", f"{part} is missing.", record, is_fitted=True)
            # One number is always some multiple of another.
            elif is_fit and k and abs(k - 1) > 1e-3 and (not one_point or _is_varied(term)):
                message = f"{part} is off by a constant factor, the same for every number tried."
                yield Slip("factor", message, record, _fraction(k), is_fitted=True)


def _ratio(a: Array, b: Array) -> float:
    """The k for which k * b is closest to a."""
    unit = b / largest(b)
    return float(np.real(np.vdot(unit, a) / np.vdot(unit, b)))


def _is_simple_multiple(a: Array, b: Array) -> bool:
    """Whether one is a small whole number of times the other."""
    return any(
        largest(k * one - other) <= 1e-6 * largest(other)
        for one, other in [(a, b), (b, a)]
        for k in (-1, 2, -2, 3, -3, 4, -4)
    )


def _fraction(k: float) -> str:
    inverse = number(1 / abs(k))
    return f"{'-' * (k < 0)}1/{inverse}" if abs(k) < 1 and inverse.isdigit() else number(k)


def _is_varied(term: Array) -> bool:
    """Whether an array holds two different numbers other than 0."""
    values = np.ravel(term)[np.ravel(np.abs(term) > 1e-3 * largest(term))]
    return values.size > 1 and largest(values - values[0]) > 1e-3 * largest(term)


def _ends(items: Iterable[Any]) -> list[Any]:
    """All of a short list. Of a long one, such as the uses of a weight in a loop, both ends."""
    listed = list(items)
    return listed if len(listed) <= 2 * _NEAREST else listed[:_NEAREST] + listed[-_NEAREST:]
