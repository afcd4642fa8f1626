"""The usual slips in a derivation, and those that show in the numbers alone."""

import itertools
import math
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from autodiff.analysis.words import number
from autodiff.core.record import Record
from autodiff.core.tensor import Array
from autodiff.tutor.elements import largest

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
FACTOR_HINT = (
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
    if any(agrees(turned) for turned in transposes(expected)):
        yield Slip("transpose", "This is the transpose of the gradient.")
    elif is_reshaped and agrees(expected.reshape(given.shape)):
        message = f"The numbers are right, but the shape must be {expected.shape}."
        yield Slip("shape", f"{message} Check keepdims and reshape.")
    if given.size > expected.size:
        for axes in axis_sets(given.ndim):
            summed = given.sum(axis=axes)
            fits = np.squeeze(summed).shape == np.squeeze(expected).shape
            if fits and largest(summed.ravel() - expected.ravel()) <= 1e-4 * largest(expected):
                yield Slip("missing_sum", f"A sum is missing: add up over {axes_text(axes)}.")
    if given.shape == expected.shape and (factor := fitted_factor(given, expected, 0.0, agrees)):
        message = f"It is {times(factor)} the gradient. {FACTOR_HINT}"
        yield Slip("factor", message, is_fitted=isinstance(factor, float) or given.size == 1)


def likeliest_slip(given: np.ndarray, expected: np.ndarray) -> Slip | None:
    """For when `expected` comes from finite differences, and so has only a few digits."""

    def agrees(guess: Array) -> bool:
        return np.shape(guess) == given.shape and largest(guess - given) <= 2e-5 * largest(given)

    return next(slips_in_value(given, expected, agrees), None)


def fitted_factor(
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


def times(factor: Fraction | float) -> str:
    return f"{number(factor) if isinstance(factor, float) else factor} times"


def transposes(array: np.ndarray) -> Iterator[np.ndarray]:
    orders = itertools.permutations(range(array.ndim))
    return (array.transpose(order) for order in itertools.islice(orders, 1, 24))


def axis_sets(ndim: int) -> Iterator[tuple[int, ...]]:
    for count in range(1, min(ndim, 4) + 1):
        yield from itertools.combinations(range(ndim), count)


def axes_text(axes: tuple[int, ...]) -> str:
    return f"axis {axes[0]}" if len(axes) == 1 else f"axes {axes}"
