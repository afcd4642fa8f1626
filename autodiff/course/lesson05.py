"""The graders of lesson 5: reverse mode."""

from typing import Any

import numpy as np

import autodiff as ad
from autodiff.course.derivations import Derivation, mark_gradients, mark_staged
from autodiff.course.feedback import Feedback, Function, exercise
from autodiff.course.marking import draw_cases


@exercise
def copy_and_swap(tape: ad.Tape, gradients: dict[str, Any]) -> Feedback:
    praise = "Six derivatives, for one multiplication or one copy each."
    return mark_gradients([Derivation(tape, gradients)], list("fdceba"), praise)


@exercise
def route(tape: ad.Tape, gradients: dict[str, Any]) -> Feedback:
    names = ["product", "larger", "x", "y", "z", "w"]
    praise = "`w` is not the maximum, so a small change in it changes nothing."
    feedback = mark_gradients([Derivation(tape, gradients)], names, praise)
    if feedback.report is not None and feedback.report.first_wrong == "w":
        advice = "A maximum passes its gradient only to the larger input. Is that `w`?"
        return Feedback("wrong", advice, parts=feedback.parts)
    return feedback


def _neuron(w: Any, b: Any, x: Any, t: Any) -> Any:
    z = w * x + b
    y = np.tanh(z)
    loss = 0.5 * (y - t) ** 2
    return loss


@exercise
def backward_pass(backward: Function) -> Feedback:
    cases = draw_cases(lambda rng: tuple(rng.uniform(-1.2, 1.2, size=4).tolist()), 3)
    praise = "Subtract a little of each gradient from `w` and `b`, and the model begins to learn."
    return mark_staged(backward, _neuron, cases, ["y", "z", "w", "b"], praise)
