"""Setting a claimed gradient beside finite differences, element by element."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from autodiff.tutor.differences import Differences, Slope
from autodiff.tutor.elements import Index, largest, peak_of, subscript
from autodiff.tutor.problem import Point, Problem

EVERY_ELEMENT_UP_TO = 256
_SAMPLED = 24
STATUSES = ("misshapen", "differs", "not finite", "unclear", "kink", "agrees")
"""The gravest first."""


class Probe(NamedTuple):
    """One element of one argument."""

    name: str
    element: Index
    claimed: float
    numeric: float
    error: float  # Relative.
    status: str
    step: float
    sides: tuple[float, float] | None  # At a kink, the slopes on its left and right.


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
    problem: Problem,
    point: Point,
    mode: str,
    gradients: Point,
    forward: Callable[[int, Index], float] | None,
    rtol: float,
    random: np.random.Generator,
) -> list[Comparison]:
    """With `forward`, that gives the claim for each element, and `gradients` only their scale."""
    differences = Differences(problem, point, rtol)
    comparisons = []
    for variable, (name, x, gradient) in enumerate(
        zip(problem.names, point, gradients, strict=True)
    ):
        fits = gradient.shape == x.shape
        gradient = gradient if fits else np.zeros(x.shape)
        scale = largest(gradient[np.isfinite(gradient)])
        probes = []
        for index in _elements(differences, variable, gradient, random):
            if not np.isfinite(x[index]):  # A mask of -inf, or a missing value, cannot be nudged.
                continue
            claimed = forward(variable, index) if forward else float(gradient[index])
            slope = differences.slope(variable, index, claimed)
            tolerance = max(rtol, 100 * float(np.finfo(gradient.dtype).eps), 100 * problem.eps)
            probes.append(_probe(name + subscript(index), index, claimed, slope, scale, tolerance))
        worst = min(probes, key=lambda p: (STATUSES.index(p.status), -p.error), default=None)
        status = "agrees" if worst is None else worst.status
        if not fits:
            status, worst = "misshapen", None
        comparisons.append(Comparison(name, mode, variable, x.size, probes, status, worst))
    return comparisons


def gravest(comparisons: list[Comparison]) -> Comparison:
    return min(comparisons, key=lambda comparison: STATUSES.index(comparison.status))


def _elements(
    differences: Differences, variable: int, gradient: np.ndarray, random: np.random.Generator
) -> list[Index]:
    if gradient.size <= EVERY_ELEMENT_UP_TO:
        return list(np.ndindex(gradient.shape))
    chosen = np.unravel_index(random.choice(gradient.size, _SAMPLED, replace=False), gradient.shape)
    sample = [tuple(map(int, index)) for index in zip(*chosen, strict=True)]
    return sorted({*sample, peak_of(gradient), differences.suspect(variable, gradient, random)})


def _probe(
    name: str, index: Index, claimed: float, slope: Slope, scale: float, rtol: float
) -> Probe:
    size = max(abs(claimed), abs(slope.value))
    difference = abs(claimed - slope.value)
    # An element far below the others is the remainder of a cancellation, with few digits left.
    allowed = rtol * (size + 1e-3 * scale) + 4 * slope.error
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
