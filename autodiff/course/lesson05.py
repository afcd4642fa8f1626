"""Graders for lesson 5: reverse mode."""

import autodiff as ad
from autodiff.course.feedback import Wrong, close, exercise, exercise_in_parts, require_gradients


@exercise_in_parts
def copy_and_swap(tape, gradients):
    require_gradients(tape, gradients)
    return "Six derivatives, for one multiplication or one copy each."


@exercise_in_parts
def route(tape, gradients):
    if gradients["w"] is not ... and close(gradients["w"], 2):
        raise Wrong("A maximum passes its gradient only to the larger input. Is that `w`?")
    require_gradients(tape, gradients)
    return "`w` lost, so a small change in it changes nothing."


@exercise
def backward_pass(backward):
    # The learner's own forward lines are recorded, so that a diagnosis can quote them.
    w, b = ad.tensor(0.7, name="w"), ad.tensor(-0.4, name="b")
    with ad.Tape() as tape:
        loss, gradients = backward(w, b, 1.9, -0.6)
    require_gradients(tape, gradients, loss)
    return "Subtract a little of each gradient from `w` and `b`, and the model begins to learn."
