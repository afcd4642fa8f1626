"""Reading what a learner hands in as a gradient."""

from typing import Any

import numpy as np

from autodiff.analysis.arrays import value_of
from autodiff.core.errors import InputError
from autodiff.core.tree import tree_map


def is_blank(answer: Any) -> bool:
    """Whether an exercise's placeholder is still there."""
    return answer is None or answer is Ellipsis


def read_answer(name: str, answer: Any) -> np.ndarray | None:
    """A copy of an answer as an array, or None while any of it is blank."""
    if is_blank(answer) or any(map(is_blank, _elements(answer))):
        return None
    try:
        array = np.array(tree_map(value_of, answer))
    except ValueError:
        array = np.array(None)
    if array.dtype.kind not in "fiub":
        raise InputError(
            f"The gradient of {name} must be a number or an array of numbers, "
            f"not this {type(answer).__name__}."
        )
    return array if array.dtype.kind == "f" else array.astype(float)


def _elements(answer: Any) -> list[Any]:
    if isinstance(answer, np.ndarray) and answer.dtype == object:
        return list(answer.flat)
    if isinstance(answer, (list, tuple)):
        return [element for part in answer for element in _elements(part)]
    return [answer]
