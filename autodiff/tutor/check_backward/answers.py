"""Reading what a learner hands in as a gradient, and comparing it with the right numbers."""

from typing import Any

import numpy as np

from autodiff.analysis.arrays import value_of
from autodiff.core.errors import InputError
from autodiff.core.tensor import Array
from autodiff.core.tree import tree_map
from autodiff.tutor.elements import is_inexact, largest, largest_finite, precision


def is_blank(answer: Any) -> bool:
    """Whether an exercise's placeholder is still there."""
    return answer is None or answer is Ellipsis


def read_answer(name: str, answer: Any) -> np.ndarray | None:
    """A copy of an answer as an array, or None while any of it is blank."""
    if any(map(is_blank, _elements(answer))):
        return None
    try:
        array = np.array(tree_map(value_of, answer))
    except ValueError:
        array = np.array(None)
    if array.dtype.kind not in "fciub":
        raise InputError(
            f"The gradient of {name} must be a number or an array of numbers, "
            f"not this {type(answer).__name__}."
        )
    return array if is_inexact(array) else array.astype(float)


def is_same(given: np.ndarray, expected: Array, rtol: float, noise: float, rounded: bool) -> bool:
    """With `rounded`, a number that was worked out on paper counts too, as 1.716 for 1.71634."""
    if given.shape != np.shape(expected):
        return False
    # An element that should be 0 inherits some rounding error from the larger ones.
    noise = max(noise, 4 * precision([given, np.asarray(expected)]) * largest_finite(expected))
    if np.allclose(given, expected, rtol, noise, equal_nan=True):
        return True
    if not (rounded and largest(given - expected) <= 0.03 * largest(expected)):
        return False
    return any(np.allclose(given, np.round(expected, digits), 1e-12, 0) for digits in range(2, 9))


def _elements(answer: Any) -> list[Any]:
    if isinstance(answer, np.ndarray) and answer.dtype == object:
        return list(answer.flat)
    if isinstance(answer, (list, tuple)):
        return [element for part in answer for element in _elements(part)]
    return [answer]
