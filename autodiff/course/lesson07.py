"""The graders of lesson 7: broadcasting, reductions and indexing."""

from typing import Any

import numpy as np

import autodiff as ad
from autodiff.course.assignments import grade_gradients
from autodiff.course.feedback import Case, Feedback, Function, exercise
from autodiff.course.marking import Mistakes, compare
from autodiff.course.shortcuts import forbid

# A shape, what it was broadcast to, and what that case teaches.
_BROADCASTS = [
    ((3,), (2, 3), "sum over the axes that were added in front."),
    ((2, 1), (2, 3), "sum over each axis whose size 1 was stretched, with `keepdims=True`."),
    ((2, 3), (2, 3), "nothing was broadcast, so `g` should come back as it is."),
    ((), (2, 3), "a single number was used everywhere, so every axis is summed."),
    ((3,), (3, 3), "shapes line up from the right, so the new axis is the first."),
    ((3, 1), (2, 3, 4), "remove the axes in front first, so that the others line up."),
    ((1, 3, 1), (5, 2, 3, 4), "more than one axis of size 1 may have been stretched."),
    ((4,), (2, 3, 4), "more than one axis may have been added in front."),
    ((1, 2), (1, 1, 2), "an axis of size 1 may also be left as it is."),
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
    forbid(undo, (np.ones((2, 3)), (3,)))
    rng = np.random.default_rng(0)

    def solution(g: Any, shape: tuple[int, ...]) -> Any:
        return ad.grad(lambda x: np.sum(x * g))(np.zeros(shape))

    advice = "You take a mean. Each use contributes in full, so take a sum."
    mistakes: Mistakes = {advice: lambda g, shape: solution(g, shape) * np.prod(shape) / g.size}
    for shape, stretched, method in _BROADCASTS:
        cases = [(rng.normal(size=stretched), shape)]
        opening = f"We tried a broadcast from {shape} to {stretched}."
        compare(undo, solution, cases, mistakes, opening=opening, method=method)
    return f"It undoes all {len(_BROADCASTS)} kinds of broadcast that we tried."
