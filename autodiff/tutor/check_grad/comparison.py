"""Setting a claimed gradient beside finite differences.

A wrong gradient almost surely gives a wrong slope in a random direction, which takes two calls
of the function to see. Only then is it worth looking at single elements.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from autodiff.analysis.arrays import norm
from autodiff.core.tensor import Array
from autodiff.tutor.check_grad.differences import Differences, Slope
from autodiff.tutor.check_grad.problem import Point, dot
from autodiff.tutor.elements import Index, largest_finite, only, peak_of, subscript

_FEW = 64  # With no more elements in all than this, directions would save nothing.
_EVERY_ELEMENT_UP_TO = 256
_SAMPLED = 24
_ENOUGH_WRONG = 4
STATUSES = ("misshapen", "differs", "not finite", "unclear", "kink", "agrees")
"""The gravest first."""


class Probe(NamedTuple):
    """The slope along one element of an argument, or along a random direction."""

    name: str
    element: Index | None  # None for a direction.
    claimed: float
    numeric: float
    error: float  # Relative.
    status: str
    step: float
    sides: tuple[float, float] | None  # At a kink, the slopes on its left and right.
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


def compare(
    differences: Differences,
    mode: str,
    gradients: Point,
    forward: Callable[[int, Array], float] | None,
) -> list[Comparison]:
    """With `forward`, that gives the claim for each direction, and `gradients` only its scale."""
    problem, comparisons = differences.problem, list[Comparison]()
    is_small = sum(x.size for x in differences.point) <= _FEW
    overall = max(map(largest_finite, gradients))
    for variable, (name, x) in enumerate(zip(problem.names, differences.point, strict=True)):
        fits = gradients[variable].shape == x.shape
        gradient = gradients[variable] if fits else np.zeros(x.shape)
        eps = float(np.finfo(gradient.dtype).eps)
        rtol = max(differences.rtol, 100 * eps, 100 * problem.eps)
        scale, probes = largest_finite(gradient), []

        def claim(direction: Array, variable: int = variable, g: Array = gradient) -> float:
            return forward(variable, direction) if forward else dot(g, direction)

        if fits and x.size and not is_small:
            claimed = claim(differences.directions[variable])
            probe = _in_a_direction(differences, variable, claimed, gradient, overall, rtol)
            is_located = any(comparison.status == "differs" for comparison in comparisons)
            if probe.status == "agrees" or (probe.status == "differs" and is_located):
                probes = [probe]
        for index, unit in () if probes or not fits else _elements(differences, variable, gradient):
            claimed = claim(unit * only(index, x.shape))
            slope = differences.slope(variable, index, unit, claimed)
            label = name + subscript(index)
            label += "" if np.isrealobj(x) else ".real" if unit == 1 else ".imag"
            probe = _probe(label, index, claimed, slope, scale, rtol, crumb=8 * eps * scale)
            probes.append(probe._replace(unit=unit))
            if not is_small and sum(p.status == "differs" for p in probes) == _ENOUGH_WRONG:
                break
        worst = min(probes, key=lambda p: (STATUSES.index(p.status), -p.error), default=None)
        status = "misshapen" if not fits else worst.status if worst else "agrees"
        comparisons.append(Comparison(name, mode, variable, x.size, probes, status, worst))
    return comparisons


def gravest(comparisons: list[Comparison]) -> Comparison:
    return min(comparisons, key=lambda comparison: STATUSES.index(comparison.status))


def _in_a_direction(
    differences: Differences, variable: int, claimed: float, g: Array, overall: float, rtol: float
) -> Probe:
    """A shorter step passes between kinks, and a longer one lifts a small slope above rounding."""
    scale, status = largest_finite(g), "unclear"
    for step in (1e-6, 1e-4, 1e-8, 1e-2):
        slope = differences.at_random(variable, step)
        noise, difference = 16 * slope.error, abs(claimed - slope.value)
        is_sharp = noise <= 1e-3 * scale or (step == 1e-2 and noise <= 1e-7 * overall)
        if is_sharp and slope.gap <= 1e-2 * norm(g) + noise:
            if difference <= rtol * scale + noise:
                error = difference / max(scale, noise / rtol, 1e-300)
                return Probe("", None, claimed, slope.value, error, "agrees", step, None)
            status = "differs" if difference > 10 * slope.gap else status
    slope = differences.at_random(variable, 1e-6)
    error = abs(claimed - slope.value) / max(abs(claimed), abs(slope.value), 1e-300)
    return Probe("", None, claimed, slope.value, error, status, slope.step, None)


def _elements(
    differences: Differences, variable: int, gradient: np.ndarray
) -> Iterator[tuple[Index, complex]]:
    x = differences.point[variable]
    if x.size <= _EVERY_ELEMENT_UP_TO:
        indices = list(np.ndindex(x.shape))
    else:
        chosen = np.unravel_index(differences.random.choice(x.size, _SAMPLED, False), x.shape)
        indices = [differences.suspect(variable, gradient), peak_of(gradient)]
        indices += [tuple(map(int, index)) for index in zip(*chosen, strict=True)]
    for index in dict.fromkeys(indices):
        if np.isfinite(x[index]):
            yield from [(index, unit) for unit in ((1,) if np.isrealobj(x) else (1, 1j))]


def _probe(
    name: str, index: Index, claimed: float, slope: Slope, scale: float, rtol: float, crumb: float
) -> Probe:
    size = max(abs(claimed), abs(slope.value))
    difference = abs(claimed - slope.value)
    # An element far below the others is the remainder of a cancellation, with few digits left.
    allowed = rtol * (size + 1e-3 * scale) + 4 * slope.error + crumb
    low, high = sorted((slope.left, slope.right))
    if not math.isfinite(difference):
        status = "not finite"
    elif slope.is_kink:
        margin = (
            1e-3 * max(abs(claimed), min(abs(low), abs(high))) + 4 * slope.error + 10 * slope.step
        )
        status = "kink" if low - margin <= claimed <= high + margin else "differs"
    elif difference > allowed:
        status = "differs"
    elif difference > rtol * size and slope.error > max(1e-3 * max(size, scale), 1e-7):
        status = "unclear"
    else:
        status = "agrees"
    error = difference / size if size else 0.0
    if status == "agrees":
        error = difference / max(size, scale, 4 * slope.error / rtol, 1e-300)
    sides = (slope.left, slope.right) if slope.is_kink else None
    return Probe(name, index, claimed, slope.value, error, status, slope.step, sides)
