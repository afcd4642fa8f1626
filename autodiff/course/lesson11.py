"""The graders of lesson 11."""

from types import SimpleNamespace

import numpy as np

import autodiff as ad
from autodiff.course.feedback import (
    Wrong,
    exercise,
    exercise_in_parts,
    require,
    require_gradients,
    returned,
)


def _mark(answer, tape, recorded, upstream, names):
    """Mark one stretch of the backward pass. It starts from true gradients, so it stands alone."""
    values = {name: np.array(value) for name, value in vars(recorded).items()}
    given = [tape.gradient(recorded.loss, getattr(recorded, name)).numpy() for name in upstream]
    d = answer(SimpleNamespace(**values), *given)
    if not isinstance(d, dict):
        raise Wrong("Return the dict `d`, with a gradient for each name.")
    require_gradients(tape, {name: d.get(name, ...) for name in names}, recorded.loss)


@exercise_in_parts
def head(answer, tape, recorded):
    names = ["logits", "b2", "W2", "hidden", "scaled"]
    _mark(answer, tape, recorded, [], names)
    return "Each row of `d['logits']` sums to 0: what the right character gains, the others lose."


@exercise_in_parts
def batch_norm(answer, tape, recorded):
    names = ["shift", "gain", "normed", "spread", "variance", "centred", "mean", "mixed"]
    _mark(answer, tape, recorded, ["scaled"], names)
    return "Put the last five lines into one another, and you get `normalise_backward`."


@exercise_in_parts
def embedding(answer, tape, recorded):
    names = ["W1", "joined", "embedded", "table"]
    _mark(answer, tape, recorded, ["mixed"], names)
    return "A lookup on the way forward is a scatter that adds on the way back."


@exercise
def by_hand(answer, train, loss_of, initial, contexts, following):
    X, Y = contexts[::40], following[::40]
    _, gradients = returned(answer(ad.tree_map(np.copy, initial), X, Y))
    if not isinstance(gradients, dict) or gradients.keys() != initial.keys():
        raise Wrong(f"The optimiser needs a dict with the same keys as `params`: `{[*initial]}`.")
    require(ad.check_grad(lambda params: loss_of(params, X, Y), initial, gradient=gradients))

    ends = []
    for value_and_gradient in [answer, ad.value_and_grad(loss_of)]:
        params, _ = train(value_and_gradient, initial, contexts, following, steps=200)
        ends.append(loss_of(params, contexts, following))
    summary = f"After 200 steps your loss is {ends[0]:.4f}, and the engine's is {ends[1]:.4f}."
    if not abs(ends[0] - ends[1]) < 1e-3:
        raise Wrong(f"{summary} Do your functions use only their arguments?")
    return summary
