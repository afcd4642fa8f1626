"""The graders of lesson 7: broadcasting, reductions and indexing."""

from typing import Any

import numpy as np

import autodiff as ad
from autodiff.course.assignments import grade_gradients
from autodiff.course.feedback import Feedback, Wrong, answered, exercise
from autodiff.course.marking import ENGINE, Case, Function, close, difference, forbid

# A shape, what it was broadcast to, and what that case teaches.
_BROADCASTS = [
    ((3,), (2, 3), "Sum over the axes that were added in front."),
    ((2, 1), (2, 3), "Sum over each axis whose size 1 was stretched, with `keepdims=True`."),
    ((2, 3), (2, 3), "Nothing was broadcast, so `g` should come back as it is."),
    ((), (2, 3), "A single number was used everywhere, so every axis is summed."),
    ((3,), (3, 3), "Shapes line up from the right, so the new axis is the first."),
    ((3, 1), (2, 3, 4), "Remove the axes in front first, so that the others line up."),
    ((1, 3, 1), (5, 2, 3, 4), "More than one axis of size 1 may have been stretched."),
    ((4,), (2, 3, 4), "More than one axis may have been added in front."),
    ((1, 2), (1, 1, 2), "An axis of size 1 may also be left as it is."),
]


@exercise
def scale_rows(scale: Function, scale_backward: Function) -> Feedback:
    def draw(rng: np.random.Generator) -> Case:
        n, m = rng.choice([2, 3, 4, 5], 2, replace=False)
        return rng.normal(size=(n, m)), rng.normal(size=(n, 1))

    feedback = grade_gradients(scale_backward, scale, draw, ["X", "s"], reveal=False)
    return feedback.with_praise("The product swapped its inputs, and the broadcast became a sum.")


@exercise
def embedding(embed: Function, embed_backward: Function) -> Feedback:
    def draw(rng: np.random.Generator) -> Case:
        rows, columns = rng.integers([5, 2], [9, 5])
        # Some word must be repeated, and the last row of the table is never used.
        return rng.normal(size=(rows, columns)), rng.integers(rows - 1, size=rows + 2)

    feedback = grade_gradients(embed_backward, embed, draw, ["E"], reveal=False)
    return feedback.with_praise("A repeated word accumulates, and an absent word gets zeros.")


@exercise
def unbroadcast(undo: Function) -> str:
    forbid(undo, (np.ones((2, 3)), (3,)), ENGINE, "Write the sums yourself.")
    rng = np.random.default_rng(0)
    for shape, stretched, hint in _BROADCASTS:
        g = rng.normal(size=stretched)
        given = answered(undo(g.copy(), shape))
        expected = _pull_back(g, shape)
        if close(given, expected):
            continue
        case = f"From {stretched} back to {shape}"
        if close(given, expected * expected.size / g.size):
            raise Wrong(f"{case}, you take a mean. Each use contributes in full, so take a sum.")
        raise Wrong(f"{case}, you give {difference(given, expected)} {hint}")
    return f"It undoes all {len(_BROADCASTS)} kinds of broadcast that we tried."


def _pull_back(g: Any, shape: tuple[int, ...]) -> Any:
    return ad.grad(lambda x: np.sum(x * g))(np.zeros(shape))
