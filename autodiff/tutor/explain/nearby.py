"""What happens close to the point at which a gradient is zero.

The numbers on the tape do not tell `x * x` at 0 from `x * 0`: each has a factor of 0. Moving `x` a
little does. The first factor then moves too, so that point is stationary, and the second stays 0.
"""

from contextlib import suppress
from functools import cache, cached_property
from itertools import pairwise

import numpy as np

from autodiff.analysis.arrays import plain, value_of
from autodiff.core.record import Record, as_tuple
from autodiff.core.tensor import Array, Tensor, as_version
from autodiff.provenance.names import key_of
from autodiff.tutor.elements import is_inexact, largest, precision
from autodiff.tutor.experiments import moved, rounding_noise, run
from autodiff.tutor.explain.repairs import Question
from autodiff.tutor.findings import Change


class Nearby:
    """The program after ever smaller steps of the source's elements in question."""

    def __init__(self, question: Question) -> None:
        self.question, self.graph, self.source = question, question.graph, question.source
        self.eps = precision([self.source])
        steps = [self.eps**0.25 / k for k in (1, 8, 512)]
        self.points = [moved(self.source, question.asked, step) for step in steps]
        # Each of these runs the whole program, so it is done only for the points that need it.
        self._values = cache(lambda i: self._values_at(self.points[i]))
        self._size = cache(lambda i: self._size_after({self.source.serial: self.points[i]}) or 0)

    def moving(self, x: Array) -> Array:
        """A mask of the elements that change with the source, and not by a jump."""
        after = [self._values(i).get(key_of(x)) for i in range(len(self.points))]
        if not is_inexact(x) or any(y is None for y in after):
            return np.zeros(value_of(x).shape, bool)
        changes = [abs(value_of(y) - value_of(x)) for y in after]
        return np.any([(near > 0) & (near < far / 2) for far, near in pairwise(changes)], axis=0)

    def stays(self, x: Array, mask: Array) -> bool:
        """Whether these elements are known to keep their values when the source changes."""
        after = self._values(0).get(key_of(x))
        return after is not None and np.array_equal(value_of(after)[mask], value_of(x)[mask])

    def inputs_of(self, record: Record) -> dict[int, Array]:
        """By position, the new values of those inputs of an op that come from the source."""
        values = self._values(0)
        keys = enumerate(map(key_of, record.inputs))
        return {i: plain(values[key]) for i, key in keys if key in values}

    def gradient_jumps(self) -> bool:
        """Whether the gradient stays away from 0 however small the step is, as at a kink."""
        far, near = self._size(0), self._size(1)
        return near > far / 2 > 0 and min(far, near) > self._noise

    def gradient_grows(self) -> bool:
        """Whether the gradient grows as a power of the step, as it does at a stationary point."""
        here = largest(self.question.gradient[self.question.asked])
        if (near := self._size(1)) <= 10 * here:
            return False
        return 4 * near < self._size(0) < 5000 * near and near > self._noise

    def gradient_size(self, change: Change) -> float | None:
        """0 if the changed program's gradient is only rounding, and None if it cannot be run."""
        size = self._size_after(change)
        return 0.0 if size and size <= self._noise else size

    def elsewhere(self) -> tuple[str, Change]:
        name = self.graph.code(self.source)
        words = f"If this point is not the answer, start {name} a little way off."
        return words, {self.source.serial: moved(self.source, True, 0.1)}

    def _size_after(self, change: Change) -> float | None:
        replayed = self.question.replayed(change)
        return None if replayed is None else largest(replayed[0][self.question.asked])

    @cached_property
    def _noise(self) -> float:
        serial = self.source.serial
        noise = rounding_noise(self.graph, self.eps, 2, [serial]).get(serial, 0.0)
        return 10 * largest(noise * self.question.asked)

    def _values_at(self, point: np.ndarray) -> dict[int, Tensor]:
        """The values that are computed from the source, as far as the ops run."""
        values = {self.source.serial: as_version(point)}
        with suppress(Exception):  # An op may refuse the new numbers.
            for record in self.graph.records:
                if any(key_of(x) in values for x in record.inputs):
                    output = run(record, *[values.get(key_of(x), x) for x in record.inputs])
                    for y, new in zip(record.outputs, as_tuple(output), strict=True):
                        if new.shape != y.shape:  # A mask now selects another number of elements.
                            return values
                        values[y.serial] = as_version(new)
        return values
