"""Naming the slip behind a wrong gradient: make each usual mistake, and see which one fits."""

import itertools
import math
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from typing import NamedTuple, TypeVar

import numpy as np

from autodiff.core.errors import RuleError
from autodiff.core.record import Record, Step
from autodiff.core.rules import Scattered
from autodiff.core.tensor import Array, Tensor
from autodiff.insight.arrays import twin, value_of
from autodiff.insight.backward import dense_contribution
from autodiff.insight.records import input_of, sweep_records, with_input
from autodiff.insight.tutor.graph import Graph
from autodiff.insight.tutor.numbers import largest
from autodiff.insight.tutor.probes import before_summing, local_slope, pull
from autodiff.insight.words import number

T = TypeVar("T")

Agrees = Callable[[Array], bool]
"""Whether a prediction is the learner's answer."""

# Where several slips give the same numbers, the one that is listed first is named.
SLIPS = (
    "sign",
    "transpose",
    "missing_sum",
    "wrong_axis",
    "shape",
    "overwrite",
    "factor",
    "missing_upstream",
    "wrong_operand",
    "missing_local",
)
_ABOUT_SUMS = ("missing_sum", "wrong_axis")
_NEAREST = 48  # How many tensors between two answers are searched.
_ADD_UP = "Add the terms of all uses, with += and not =."
_FACTOR_HINT = (
    "Look for a lost or an extra constant, such as the 1/N of a mean or the 2 of a square."
)


class Slip(NamedTuple):
    kind: str
    message: str
    record: Record | None = None
    is_fitted: bool = False  # It took a freely chosen number to fit, which is weaker evidence.


def slips_in_value(given: np.ndarray, expected: np.ndarray, agrees: Agrees) -> Iterator[Slip]:
    """The slips that show in the two arrays alone."""
    if agrees(-expected):
        yield Slip("sign", "The sign is flipped. Look for a lost or an extra minus.")
    is_reshaped = given.shape != expected.shape and given.size == expected.size
    if any(agrees(turned) for turned in _transposes(expected)):
        yield Slip("transpose", "This is the transpose of the gradient.")
    elif is_reshaped and agrees(expected.reshape(given.shape)):
        message = f"The numbers are right, but the shape must be {expected.shape}."
        yield Slip("shape", f"{message} Check keepdims and reshape.")
    if given.size > expected.size:
        for axes in _axis_sets(given.ndim):
            summed = given.sum(axis=axes)
            fits = np.squeeze(summed).shape == np.squeeze(expected).shape
            if fits and largest(summed.ravel() - expected.ravel()) <= 1e-4 * largest(expected):
                yield Slip("missing_sum", f"A sum is missing: add up over {_axes(axes)}.")
    if given.shape == expected.shape and (factor := _factor(given, expected, 0.0, agrees)):
        message = f"It is {_times(factor)} the gradient. {_FACTOR_HINT}"
        yield Slip("factor", message, is_fitted=isinstance(factor, float) or given.size == 1)


class Stretch:
    """The part of the backward pass that the learner did in one go, to arrive at one answer."""

    def __init__(
        self, graph: Graph, into: dict[int, list[Step]], x: Tensor, answered: Collection[int]
    ) -> None:
        self.graph, self.into, self.x = graph, into, x
        self.inner: dict[int, Tensor] = {}  # `x`, and the unanswered tensors above it.
        self.upstream: dict[int, tuple[Tensor, Array]] = {}  # Those that pass a gradient down.
        waiting = deque([x])
        while waiting and len(self.inner) < _NEAREST:
            tensor = waiting.popleft()
            self.inner[tensor.serial] = tensor
            for step in into.get(tensor.serial, ()):
                parts = step.upstream if isinstance(step.upstream, tuple) else (step.upstream,)
                for y, g in zip(step.record.outputs, parts, strict=True):
                    if g is not None and y.serial not in self.upstream:
                        self.upstream[y.serial] = (y, g)
                        waiting.extend([] if y.serial in answered else [y])
        self.steps = [step for serial in self.inner for step in into.get(serial, ())]
        records = {step.record.outputs[0].serial: step.record for step in self.steps}
        self._records = [records[serial] for serial in sorted(records, reverse=True)]

    def effect(self, tensor: Tensor, g: Array) -> Array:
        """What a gradient at this tensor adds to the gradient of `x`."""
        if tensor.serial == self.x.serial:
            return g
        gradients = {tensor.serial: g}
        sweep_records(self._records, gradients, self.inner, [self.x.serial], self.graph.overrides)
        return gradients.get(self.x.serial, 0.0)

    def slips(self, given: np.ndarray, expected: np.ndarray, agrees: Agrees) -> list[Slip]:
        """Every kind of slip that would give this answer, the likeliest first."""
        found = list(slips_in_value(given, expected, agrees))
        by_shape = []
        for slip, tensor, right, mistaken in self._mistakes():
            if np.shape(mistaken) == given.shape != self.x.shape and slip.kind in _ABOUT_SUMS:
                by_shape.append(
                    slip._replace(message=f"{slip.message} (Going by its shape alone.)")
                )
            with suppress(ValueError, IndexError, RuleError):  # The learner would have met it too.
                if tensor.serial == self.x.serial and len(self.into[tensor.serial]) == 1:
                    predicted = mistaken
                else:
                    predicted = (
                        expected - self.effect(tensor, right) + self.effect(tensor, mistaken)
                    )
                if agrees(predicted):
                    found.append(slip)
        found += self._lone_branches(agrees)
        if given.shape == expected.shape and not found:
            found += self._scaled_branches(given, expected, agrees)
        found = found or by_shape
        by_kind = {slip.kind: slip for slip in reversed(found)}
        if "missing_sum" in by_kind:  # The graph's version can say why the sum is needed.
            by_kind["missing_sum"] = [slip for slip in found if slip.kind == "missing_sum"][-1]
        return sorted(by_kind.values(), key=lambda slip: (slip.is_fitted, SLIPS.index(slip.kind)))

    def _mistakes(self) -> Iterator[tuple[Slip, Tensor, Array, Array]]:
        """Each slip, with where it enters and the term as it should be and as it would be."""
        name = self.graph.names
        for y, g in _ends(self.upstream.values()):
            record = self.graph.producers[y.serial]
            yield self._no_upstream(record), y, g, np.ones_like(g)
            yield (
                Slip("sign", f"The term through `{name(y)}` has the wrong sign.", record),
                y,
                g,
                -g,
            )
        for serial, tensor in self.inner.items():
            steps = self.into.get(serial, [])
            terms = [dense_contribution(step) for step in steps]
            for step, term in _ends(zip(steps, terms, strict=True)):
                for slip, mistaken in self._mistakes_on_edge(step, term):
                    yield slip, tensor, term, mistaken
            if len(steps) < 2:
                continue
            total = sum(terms)
            slopes = sum(local_slope(self.graph, step) for step in steps)
            yield self._no_upstream(steps[0].record), tensor, total, slopes
            used = f"`{name(tensor)}` is used {len(steps)} times, so its gradient is a sum"
            for step, term in _ends(zip(steps, terms, strict=True)):
                through = f"the term through `{name(step.record.outputs[0])}`"
                message = f"{used}, but only {through} is here. {_ADD_UP}"
                yield Slip("overwrite", message, step.record), tensor, total, term
                message = f"{used}, but {through} is missing. Was it overwritten?"
                yield Slip("overwrite", message, step.record), tensor, total, total - term

    def _mistakes_on_edge(self, step: Step, term: Array) -> Iterator[tuple[Slip, Array]]:
        record, x, name = step.record, input_of(step), self.graph.names
        through = f"The term through `{name(record.outputs[0])}`"

        def slip(kind: str, message: str) -> Slip:
            return Slip(kind, message, record)

        if (
            record.op.name != "Mul" or record.inputs[0] is not record.inputs[1]
        ):  # x * x is one term.
            yield slip("sign", f"{through} has the wrong sign."), -term
        yield self._no_upstream(record), local_slope(self.graph, step)
        for turned in _transposes(np.asarray(term)):
            if turned.shape == x.shape:
                yield slip("transpose", f"{through} is transposed."), turned

        if (uses := before_summing(self.graph, step)) is not None:
            right = _broadcast_axes(x.shape, uses.shape)
            why = f"`{name(x)}` was broadcast from {x.shape} to {uses.shape}, so its gradient"
            missing = slip("missing_sum", f"{why} must be summed over {_axes(right)}.")
            yield missing, uses
            for axes in _axis_sets(uses.ndim):
                wrong = f"{why} is a sum over {_axes(right)}. This is a sum over {_axes(axes)}."
                is_partial = set(axes) < set(right)
                summed = uses.sum(axis=axes)
                forms = [summed, np.expand_dims(summed, axes)]
                forms += [summed.reshape(x.shape)] if summed.size == x.size else []
                for form in forms if axes != right else ():
                    yield missing if is_partial else slip("wrong_axis", wrong), form

        if isinstance(step.contribution, Scattered):
            written = np.zeros(x.shape, x.dtype)
            written[step.contribution.index] = step.contribution.values
            message = "An index is repeated, and its terms overwrite each other. Use np.add.at."
            yield slip("overwrite", message), written
        is_square = x.ndim == 2 and x.shape[0] == x.shape[1]
        if record.op.family == "reduction" and is_square and np.size(step.upstream) == len(x):
            slopes, g = local_slope(self.graph, step), np.ravel(step.upstream)
            message = f"{through} is spread along the wrong axis. Keep the reduced axis."
            for spread in (g[:, None], g[None, :]):
                yield slip("wrong_axis", message), slopes * spread
        if record.op.name == "MatMul":
            other = value_of(record.inputs[1 - step.position])
            if other.ndim > 1 and other.shape[-1] == other.shape[-2]:
                turned_record = with_input(record, 1 - step.position, other.mT)
                message = f"{through} needs the other matrix transposed: `g @ B.T` or `A.T @ g`."
                mistaken = pull(self.graph, step._replace(record=turned_record), step.upstream)
                yield slip("transpose", message), mistaken
        if record.op.name == "Mul" and x.shape == record.output.shape:
            message = f"{through} must be multiplied by the other factor, not by `{name(x)}`."
            own = with_input(record, 1 - step.position, twin(x, x._value))
            yield (
                slip("wrong_operand", message),
                pull(self.graph, step._replace(record=own), step.upstream),
            )
        if record.op.family == "elementwise" and x.shape == record.outputs[0].shape:
            message = f"{through} is passed on as it came. Multiply it by the local derivative."
            yield slip("missing_local", message), step.upstream

    def _lone_branches(self, agrees: Agrees) -> Iterator[Slip]:
        """One line may use `x` several times, and then overwrites the others with all its terms."""
        if len(self.into.get(self.x.serial, ())) > 2:
            for y, g in _ends(self.upstream.values()):
                if agrees(self.effect(y, g)):
                    message = f"Only the terms through `{self.graph.names(y)}` are here. {_ADD_UP}"
                    yield Slip("overwrite", message, self.graph.producers[y.serial])

    def _scaled_branches(self, given: Array, expected: Array, agrees: Agrees) -> Iterator[Slip]:
        terms = [
            (step.record, input_of(step), dense_contribution(step)) for step in _ends(self.steps)
        ]
        terms += [(self.graph.producers[y.serial], y, g) for y, g in _ends(self.upstream.values())]
        for record, tensor, term in terms:
            branch = np.asarray(self.effect(tensor, term))
            if factor := _factor(given, branch, expected - branch, agrees):
                through = self.graph.names(record.outputs[0])
                message = f"The term through `{through}` is {_times(factor)} what it should be."
                yield Slip("factor", f"{message} {_FACTOR_HINT}", record)

    def _no_upstream(self, record: Record) -> Slip:
        message = (
            "The local derivative is there, but the chain rule also multiplies it by the "
            f"gradient of `{self.graph.names(record.outputs[0])}`."
        )
        return Slip("missing_upstream", message, record)


def _ends(items: Iterable[T]) -> list[T]:
    """All of a short list. Of a long one, such as the uses of a weight in a loop, both ends."""
    listed = list(items)
    return listed if len(listed) <= 2 * _NEAREST else listed[:_NEAREST] + listed[-_NEAREST:]


def _factor(
    given: np.ndarray, term: np.ndarray, rest: Array, agrees: Agrees
) -> Fraction | float | None:
    """The k for which the answer is `rest + k * term`."""
    if not 0 < largest(term) < math.inf or term.shape != given.shape:
        return None
    unit = term / largest(term)
    k = float(np.sum((given - rest) * unit) / np.sum(term * unit))
    if not 1e-12 < abs(k) < 1e12 or abs(k + 1) < 1e-6 or not agrees(rest + k * term):
        return None
    # One number is always some multiple of another, so there only a simple factor is evidence.
    is_pattern = np.count_nonzero(np.abs(unit) > 1e-3) > 1
    above_one = max(abs(k), 1 / abs(k))
    for denominator in (4, 128) if is_pattern else (4,):
        ratio = Fraction(above_one).limit_denominator(denominator)
        simple = (ratio if abs(k) >= 1 else 1 / ratio) * (1 if k > 0 else -1)
        if ratio <= 10_000 and agrees(rest + float(simple) * term):
            return simple
    return k if is_pattern else None


def _times(factor: Fraction | float) -> str:
    return f"{number(factor) if isinstance(factor, float) else factor} times"


def _transposes(array: np.ndarray) -> Iterator[np.ndarray]:
    orders = itertools.permutations(range(array.ndim))
    return (array.transpose(order) for order in itertools.islice(orders, 1, 24))


def _axis_sets(ndim: int) -> Iterator[tuple[int, ...]]:
    for count in range(1, min(ndim, 4) + 1):
        yield from itertools.combinations(range(ndim), count)


def _broadcast_axes(shape: tuple[int, ...], to: tuple[int, ...]) -> tuple[int, ...]:
    padded = (0,) * (len(to) - len(shape)) + shape
    return tuple(axis for axis, size in enumerate(to) if padded[axis] != size)


def _axes(axes: tuple[int, ...]) -> str:
    return f"axis {axes[0]}" if len(axes) == 1 else f"axes {axes}"
