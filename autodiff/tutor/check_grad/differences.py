"""Finite differences that know their own error, and notice a kink."""

import math
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from autodiff.core.tensor import Array
from autodiff.tutor.check_grad.problem import Point, Problem, dot, moved, random_like
from autodiff.tutor.elements import Index, halve, only


class Slope(NamedTuple):
    """(f(x + h) - f(x - h)) / 2h, and the two one-sided slopes whose mean it is."""

    left: float
    right: float
    error: float
    step: float
    is_kink: bool = False

    @property
    def value(self) -> float:
        return (self.left + self.right) / 2

    @property
    def gap(self) -> float:
        return abs(self.right - self.left)


class Differences:
    def __init__(
        self, problem: Problem, point: Point, rtol: float, random: np.random.Generator
    ) -> None:
        self.problem, self.point, self.rtol, self.random = problem, point, rtol, random
        self.here = problem.terms(point)
        self.rounding = problem.eps * float(np.abs(self.here).sum())
        # A mask of -inf, or a missing value, cannot be nudged.
        self.directions = [np.where(np.isfinite(x), random_like(random, x), 0) for x in point]
        self.at_random = cache(lambda i, step: self.along(i, self.directions[i], step))

    def along(self, variable: int, direction: Array, step: float) -> Slope:
        try:
            below = self.problem.terms(moved(self.point, variable, -step * direction))
            above = self.problem.terms(moved(self.point, variable, step * direction))
        except (ValueError, ArithmeticError):  # A step outside the domain, as for math.log.
            return Slope(math.nan, math.nan, math.inf, step)
        left, right = np.sum(self.here - below) / step, np.sum(above - self.here) / step
        return Slope(float(left), float(right), self.rounding / step, step)

    def slope(self, variable: int, index: Index, unit: complex, claimed: float) -> Slope:
        """The slope along one element. If the first try bears out the claim, that is enough."""
        x = self.point[variable]
        direction, size = unit * only(index, x.shape), float(abs(x[index]))
        first = self.along(variable, direction, 1e-6 * max(size, 1))
        if self._is_near(first.value, claimed) and first.gap <= 1e-3 * abs(first.value):
            return first

        # A long step meets curvature and nearby kinks, and a short one rounding. Try them all.
        smallest = 8 + (min(round(-math.log10(size)), 300) if 0 < size < 1 else 0)
        exponents = sorted({*range(2, 9), *range(max(smallest - 6, 2), smallest + 1)})
        tries = [self.along(variable, direction, max(size, 1) / 10.0**k) for k in exponents]
        tries = [slope for slope in tries if math.isfinite(slope.value)]
        pairs = list(pairwise(tries))
        if not pairs:
            return Slope(math.nan, math.nan, math.inf, first.step)
        if kink := self._kink(tries):
            return kink
        for slope in tries:
            if claimed and self._is_near(slope.value, claimed):
                return slope
        judged = [b._replace(error=b.error + abs(a.value - b.value)) for a, b in pairs]
        return min(judged, key=lambda slope: slope.error)

    def suspect(self, variable: int, claimed: np.ndarray) -> Index:
        """The element to look at in a large array: halve it, keeping the half that fits worse."""
        direction = self.directions[variable]
        remaining = direction != 0

        def misfit(mask: Array) -> float:
            slope = self.along(variable, direction * mask, 1e-6)
            return abs(slope.value - dot(claimed, direction * mask))

        def fits_worse(half: Array) -> bool:
            nonlocal remaining
            rest = remaining & ~half
            remaining = half if misfit(half) >= misfit(rest) else rest
            return remaining is half

        return halve(remaining, fits_worse)

    def _is_near(self, a: float, b: float) -> bool:
        return abs(a - b) <= self.rtol * max(abs(a), abs(b)) < math.inf

    def _kink(self, tries: list[Slope]) -> Slope | None:
        """Curvature parts the two sides by less as the step shrinks. A kink does not."""
        clear = [slope for slope in tries if slope.gap > 1000 * slope.error]
        if len(clear) < 2:
            return None
        longer, shorter = clear[-2:]
        after = tries[tries.index(shorter) + 1 :]
        if shorter.gap > 0.6 * longer.gap and all(s.gap > 0.3 * shorter.gap for s in after[:1]):
            return shorter._replace(is_kink=True)
        return None
