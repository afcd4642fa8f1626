"""What happens close to the point at which a gradient is zero.

The numbers on the tape do not tell `x * x` at 0 from `x * 0`: each has a factor of 0. Moving `x` a
little does. The first factor then moves too, so that point is stationary, and the second stays 0.
"""

from contextlib import suppress
from functools import cached_property
from itertools import pairwise

import numpy as np

from autodiff.analysis.arrays import value_of
from autodiff.core.record import Record
from autodiff.core.tensor import Array
from autodiff.provenance.names import key_of
from autodiff.tutor.elements import is_inexact, largest, precision
from autodiff.tutor.experiments import moved, plain, rounding_noise, run
from autodiff.tutor.explain.repairs import Question
from autodiff.tutor.findings import Change


class Nearby:
    """The program after ever smaller steps of the source's elements in question."""

    def __init__(self, question: Question) -> None:
        self.question, self.graph, self.source = question, question.graph, question.source
        self.eps = precision([self.source])
        steps = [self.eps**0.25 / k for k in (1, 8, 512)]
        self.points = [moved(self.source, question.asked, step) for step in steps]

    def moving(self, x: Array) -> Array:
        """A mask of the elements that change with the source, and not by a jump."""
        if not is_inexact(x) or any(key_of(x) not in values for values in self._values):
            return np.zeros(value_of(x).shape, bool)
        changes = [abs(values[key_of(x)] - value_of(x)) for values in self._values]
        return np.any([(near > 0) & (near < far / 2) for far, near in pairwise(changes)], axis=0)

    def stays(self, x: Array, mask: Array) -> bool:
        """Whether these elements are known to keep their values when the source changes."""
        after = self._values[0].get(key_of(x))
        return after is not None and np.array_equal(np.asarray(after)[mask], value_of(x)[mask])

    def inputs_of(self, record: Record) -> dict[int, Array]:
        """By position, the new values of those inputs of an op that come from the source."""
        values = self._values[0]
        return {i: values[key_of(x)] for i, x in enumerate(record.inputs) if key_of(x) in values}

    def gradient_jumps(self) -> bool:
        """Whether the gradient stays away from 0 however small the step is, as at a kink."""
        far, near = self._gradient_sizes
        return near > far / 2 > 0

    def gradient_grows(self) -> bool:
        """Whether the gradient grows as a power of the step, as it does at a stationary point."""
        far, near = self._gradient_sizes
        here = largest(self.question.gradient[self.question.asked])
        return near > 10 * here and 4 * near < far < 5000 * near

    def gradient_size(self, change: Change) -> float | None:
        """0 if the changed program's gradient is only rounding, and None if it cannot be run."""
        if (replayed := self.question.replayed(change)) is None:
            return None
        size = largest(replayed[0][self.question.asked])
        return 0.0 if size <= self._noise else size

    def elsewhere(self) -> tuple[str, Change]:
        name = self.graph.code(self.source)
        words = f"If this point is not the answer, start {name} a little way off."
        return words, {self.source.serial: moved(self.source, True, 0.1)}

    @cached_property
    def _gradient_sizes(self) -> list[float]:
        return [self.gradient_size({self.source.serial: x}) or 0 for x in self.points[:2]]

    @cached_property
    def _noise(self) -> float:
        noise = rounding_noise(self.graph, self.eps, trials=2).get(self.source.serial, 0.0)
        return 10 * largest(noise * self.question.asked)

    @cached_property
    def _values(self) -> list[dict[int, Array]]:
        """At each point, the values that are computed from the source, as far as the ops run."""
        runs = [{self.source.serial: point} for point in self.points]
        for values in runs:
            with suppress(Exception):  # An op may refuse the new numbers.
                for record in self.graph.records:
                    if any(key_of(x) in values for x in record.inputs):
                        inputs = [values.get(key_of(x), plain(x)) for x in record.inputs]
                        values |= _results(record, inputs)
        return runs


def _results(record: Record, inputs: list[Array]) -> dict[int, Array]:
    """An op's results on other inputs. One whose shape changes, as under a mask, is an error."""
    output = run(record, *inputs)
    pairs = zip(record.outputs, [output] if record.op.outputs == 1 else output, strict=True)
    return {y.serial: np.reshape(plain(result), y.shape) for y, result in pairs}
