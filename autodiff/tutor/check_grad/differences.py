"""Finite differences that know their own error and notice a kink, set beside a gradient.

A wrong gradient almost surely gives a wrong slope in a random direction, which takes two calls
of the function to see. Only then is it worth looking at single elements.
"""

import math
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from autodiff.analysis.arrays import norm
from autodiff.core.tensor import Array
from autodiff.tutor.check_grad.problem import Point, Problem, moved, random_like
from autodiff.tutor.elements import (
    Index,
    bisect,
    largest_finite,
    only,
    peak_of,
    precision,
    subscript,
)

_FEW = 64  # With no more elements in all than this, directions would save nothing.
_EVERY_ELEMENT_UP_TO, _SAMPLED, _ENOUGH_WRONG = 256, 24, 4
_MOST_SERIOUS_FIRST = ("wrong shape", "differs", "not finite", "unclear", "kink", "agrees")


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


class Probe(NamedTuple):
    """The slope along one element of an argument, or along a random direction."""

    name: str
    element: Index | None  # None for a direction.
    claimed: float
    numeric: float
    error: float  # Relative.
    status: str
    slope: Slope
    unit: complex = 1  # 1j for an imaginary part.


class Comparison(NamedTuple):
    """One argument in one mode."""

    name: str
    mode: str
    variable: int
    size: int
    probes: list[Probe]
    status: str
    worst: Probe | None


def most_serious(comparisons: list[Comparison]) -> Comparison:
    return min(comparisons, key=_rank)


def _rank(outcome: Comparison | Probe) -> int:
    return _MOST_SERIOUS_FIRST.index(outcome.status)


def dot(g: Array, direction: Array) -> float:
    """The slope that a gradient claims. A complex number counts as two real ones."""
    return float(np.sum(np.real(np.conj(g) * direction), where=np.asarray(direction) != 0))


class Differences:
    """The slopes of a problem at one point. `here` holds the terms of its value there."""

    def __init__(self, problem: Problem, point: Point, rtol: float, seed: int) -> None:
        self.problem, self.point, self.random = problem, point, np.random.default_rng([seed, 1])
        self.here, self.rtol = problem.terms(problem.result(point)), max(rtol, 100 * problem.eps)
        self.rounding = problem.eps * float(np.abs(self.here).sum())
        # A mask of -inf, or a missing value, cannot be perturbed.
        self.directions = [np.where(np.isfinite(x), random_like(self.random, x), 0) for x in point]
        self.at_random = cache(lambda i, step: self.along(i, self.directions[i], step))

    def along(self, variable: int, direction: Array, step: float) -> Slope:
        points = [moved(self.point, variable, sign * step * direction) for sign in (-1, 1)]
        try:
            below, above = map(self.problem.terms, map(self.problem.result, points))
        except (ValueError, ArithmeticError):  # A step outside the domain, as for math.log.
            return Slope(math.nan, math.nan, math.inf, step)
        left, right = np.sum(self.here - below) / step, np.sum(above - self.here) / step
        return Slope(float(left), float(right), self.rounding / step, step)

    def compare(self, mode: str, gradients: Point) -> list[Comparison]:
        """Forward mode computes each slope by itself, and `gradients` gives only its scale."""
        comparisons, overall = list[Comparison](), max(map(largest_finite, gradients))
        is_small = sum(x.size for x in self.point) <= _FEW
        for i, (name, x) in enumerate(zip(self.problem.names, self.point, strict=True)):
            g, probes = gradients[i], []
            if g.shape != x.shape:
                comparisons.append(Comparison(name, mode, i, x.size, [], "wrong shape", None))
                continue
            forward = partial(self.problem.forward_mode, self.point, i)
            claim = forward if mode == "forward" else partial(dot, g)
            if x.size and not is_small:
                probe = self._in_a_direction(i, claim(self.directions[i]), g, overall)
                # Single elements are searched only for the first argument that differs.
                is_located = any(comparison.status == "differs" for comparison in comparisons)
                if probe.status == "agrees" or (probe.status == "differs" and is_located):
                    probes = [probe]
            for probe in () if probes else self._by_element(i, g, claim):
                probes.append(probe)
                if not is_small and sum(p.status == "differs" for p in probes) == _ENOUGH_WRONG:
                    break
            worst = min(probes, key=lambda p: (_rank(p), -p.error), default=None)
            status = worst.status if worst else "agrees"
            comparisons.append(Comparison(name, mode, i, x.size, probes, status, worst))
        return comparisons

    def _in_a_direction(self, variable: int, claimed: float, g: Array, overall: float) -> Probe:
        """A short step passes between kinks, and a long one lifts a small slope above rounding."""
        scale, rtol = largest_finite(g), max(self.rtol, 100 * precision([g]))
        probe = Probe("", None, claimed, math.nan, 0, "unclear", self.at_random(variable, 1e-6))
        for step in (1e-6, 1e-4, 1e-8, 1e-2):
            slope = self.at_random(variable, step)
            noise, difference = 16 * slope.error, abs(claimed - slope.value)
            is_sharp = noise <= 1e-3 * scale or (step == 1e-2 and noise <= 1e-7 * overall)
            if is_sharp and slope.gap <= 1e-2 * norm(g) + noise:
                error = difference / max(scale, noise / rtol, 1e-300)
                if difference <= rtol * scale + noise:
                    return Probe("", None, claimed, slope.value, error, "agrees", slope)
                if difference > 10 * slope.gap:
                    probe = Probe("", None, claimed, slope.value, error, "differs", slope)
        return probe

    def _by_element(self, variable: int, g: Array, claim: Callable[..., float]) -> Iterator[Probe]:
        x, scale, eps = self.point[variable], largest_finite(g), precision([g])
        if x.size <= _EVERY_ELEMENT_UP_TO:
            indices = list(np.ndindex(x.shape))
        else:
            sample = [np.unravel_index(i, x.shape) for i in self.random.choice(x.size, _SAMPLED)]
            indices = [self._suspect(variable, g), peak_of(g)]
            indices += [tuple(map(int, index)) for index in sample]
        parts = {1: ""} if np.isrealobj(x) else {1: ".real", 1j: ".imag"}
        for index in [index for index in dict.fromkeys(indices) if np.isfinite(x[index])]:
            for unit, part in parts.items():
                claimed = claim(direction := unit * only(index, x.shape))
                slope = self._slope(variable, direction, float(abs(x[index])), claimed)
                error, status = _judge(claimed, slope, scale, max(self.rtol, 100 * eps), eps)
                name = self.problem.names[variable] + subscript(index) + part
                yield Probe(name, index, claimed, slope.value, error, status, slope, unit)

    def _slope(self, variable: int, direction: Array, size: float, claimed: float) -> Slope:
        """The slope along an element of this size. If the first try fits, that is enough."""

        def fits(slope: Slope) -> bool:
            return math.isclose(slope.value, claimed, rel_tol=self.rtol) and math.isfinite(claimed)

        first = self.along(variable, direction, 1e-6 * max(size, 1))
        if fits(first) and first.gap <= 1e-3 * abs(first.value):
            return first
        # A long step meets curvature and nearby kinks, and a short one rounding. Try them all.
        smallest = 8 + (min(round(-math.log10(size)), 300) if 0 < size < 1 else 0)
        exponents = sorted({*range(2, 9), *range(max(smallest - 6, 2), smallest + 1)})
        tries = [self.along(variable, direction, max(size, 1) / 10.0**k) for k in exponents]
        if len(tries := [slope for slope in tries if math.isfinite(slope.value)]) < 2:
            return Slope(math.nan, math.nan, math.inf, first.step)
        # The gap between the one-sided slopes shrinks with the step, except at a kink.
        clear = [slope for slope in tries if slope.gap > 1000 * slope.error]
        if len(clear) > 1 and (last := clear[-1]).gap > 0.6 * clear[-2].gap:
            following = tries[tries.index(last) :][:2]
            if all(slope.gap > 0.3 * last.gap for slope in following):
                return last._replace(is_kink=True)
        judged = [b._replace(error=b.error + abs(a.value - b.value)) for a, b in pairwise(tries)]
        best = min(judged, key=lambda slope: slope.error)
        return next(filter(fits, tries), best) if claimed else best

    def _suspect(self, variable: int, g: Array) -> Index:
        """The element to look at in a large array: halve it, keeping the half that fits worse."""
        direction = self.directions[variable]

        def misfit(mask: Array) -> float:
            part = direction * mask
            return abs(self.along(variable, part, 1e-6).value - dot(g, part))

        return bisect(direction != 0, lambda half, rest: misfit(half) >= misfit(rest))


def _judge(
    claimed: float, slope: Slope, scale: float, rtol: float, eps: float
) -> tuple[float, str]:
    """The relative error of one element of a gradient whose largest is `scale`, and its status."""
    size, difference = max(abs(claimed), abs(slope.value)), abs(claimed - slope.value)
    error, noise = difference / size if size else 0.0, 4 * slope.error
    if not math.isfinite(difference):
        return error, "not finite"
    if slope.is_kink:
        low, high = sorted((slope.left, slope.right))
        margin = 1e-3 * max(abs(claimed), min(abs(low), abs(high))) + noise + 10 * slope.step
        return error, "kink" if low - margin <= claimed <= high + margin else "differs"
    # An element far below the others is the remainder of a cancellation, with few digits left.
    if difference > rtol * (size + 1e-3 * scale) + noise + 8 * eps * scale:
        return error, "differs"
    if difference > rtol * size and slope.error > max(1e-3 * max(size, scale), 1e-7):
        return error, "unclear"
    return difference / max(size, scale, noise / rtol, 1e-300), "agrees"
