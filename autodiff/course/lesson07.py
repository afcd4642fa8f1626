"""Graders for lesson 7: broadcasting, reductions and indexing."""

import numpy as np

import autodiff as ad
from autodiff.course.feedback import Wrong, close, exercise, require_gradients, returned

# A shape, what it was broadcast to, and what that case teaches.
_BROADCASTS = [
    ((3,), (2, 3), "Sum away the axes that were added in front."),
    ((2, 1), (2, 3), "Sum over each axis whose size 1 was stretched, with `keepdims=True`."),
    ((2, 3), (2, 3), "Nothing was broadcast, so `g` should come back as it is."),
    ((), (2, 3), "A single number was used everywhere, so every axis is summed."),
    ((3,), (3, 3), "Shapes line up from the right, so the new axis is the first."),
    ((3, 1), (2, 3, 4), "Remove the axes in front first, so that the others line up."),
    ((1, 3, 1), (5, 2, 3, 4), "More than one axis of size 1 may have been stretched."),
]


@exercise
def scale_rows(scale, scale_backward):
    rng = np.random.default_rng(0)
    g, X, s = rng.normal(size=(3, 4)), rng.normal(size=(3, 4)), rng.normal(size=(3, 1))
    tape = _recorded(scale, g, X, s)
    X_bar, s_bar = scale_backward(g, X, s)
    require_gradients(tape, {"X": X_bar, "s": s_bar})
    return "The product swapped, and the broadcast became a sum."


@exercise
def embedding(embed, embed_backward):
    rng = np.random.default_rng(0)
    g, E, words = rng.normal(size=(4, 3)), rng.normal(size=(5, 3)), np.array([1, 4, 1, 0])
    tape = _recorded(lambda E: embed(E, words), g, E)
    require_gradients(tape, {"E": returned(embed_backward(g, E, words))})
    return "A repeated word collects all its shares, and a word that is absent gets zeros."


def _recorded(f, g, *inputs):
    """The tape of one call, whose result has the upstream gradient `g`."""
    tape = ad.record(f, *inputs)
    tape.gradient(tape.target, tape.sources, seed=g)
    return tape


@exercise
def unbroadcast(undo):
    rng = np.random.default_rng(0)
    for shape, stretched, hint in _BROADCASTS:
        g = rng.normal(size=stretched)
        given = returned(undo(g.copy(), shape))
        x = ad.tensor(np.zeros(shape))
        with ad.Tape() as tape:
            y = np.broadcast_to(x, stretched)
        right = tape.gradient(y, x, seed=g).numpy()
        if close(given, right):
            continue
        case = f"From {stretched} back to {shape}"
        if np.shape(given) != shape:
            raise Wrong(f"{case}, you give the shape {np.shape(given)}. {hint}")
        if close(given, right * right.size / g.size):
            raise Wrong(f"{case}, you take a mean. Each use adds a whole share, so take a sum.")
        raise Wrong(f"{case}, the shape is right but the numbers are not. {hint}")
    return f"It undoes all {len(_BROADCASTS)} kinds of broadcast that we tried."
