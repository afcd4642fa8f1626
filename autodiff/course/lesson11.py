"""The graders of lesson 11: train a network."""

from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

import autodiff as ad
from autodiff.course.derivations import Derivation, mark_gradients
from autodiff.course.feedback import Case, Feedback, Function, Wrong, answered, exercise
from autodiff.course.marking import compare, draw_cases, item_of, run
from autodiff.course.shortcuts import forbid

_WEIGHTS = ("table", "W1", "gain", "shift", "W2", "b2")


def _forward(X: Any, Y: Any, table: Any, W1: Any, gain: Any, shift: Any, W2: Any, b2: Any) -> Any:
    """The lesson's network, so that an answer can be tried on other weights and batches."""
    embedded = table[X]
    joined = embedded.reshape(len(X), -1)
    mixed = joined @ W1
    mean = np.mean(mixed, axis=0)
    centred = mixed - mean
    variance = np.mean(centred**2, axis=0)
    spread = np.sqrt(variance + 1e-5)
    normed = centred / spread
    scaled = normed * gain + shift
    hidden = np.tanh(scaled)
    logits = hidden @ W2 + b2
    loss = ad.nn.cross_entropy(logits, Y)
    return SimpleNamespace(**locals())


def _another_pass(recorded: Any, rows: int) -> tuple[ad.Tape, Any]:
    rng = np.random.default_rng(rows)
    weights = [ad.tensor(rng.normal(0, 0.5, getattr(recorded, name).shape)) for name in _WEIGHTS]
    characters = rng.integers(len(recorded.table), size=(rows, 4))
    with ad.Tape() as tape:
        values = _forward(characters[:, :3], characters[:, 3], *weights)
    return tape, values


def _mark(
    answer: Function, tape: ad.Tape, recorded: Any, upstream: list[str], names: str, praise: str
) -> Feedback:
    """Mark one section of the backward pass. It starts from true gradients, so it stands alone."""

    def derive(tape: ad.Tape, recorded: Any) -> Derivation:
        v = SimpleNamespace(**{name: np.array(value) for name, value in vars(recorded).items()})
        given = [np.array(tape.gradient(recorded.loss, getattr(recorded, x))) for x in upstream]
        forbid(answer, (v, *given))
        return Derivation(tape, run(answer, (v, *given)), recorded.loss)

    if not (feedback := mark_gradients([derive(tape, recorded)], names.split(), praise)):
        return feedback
    others = [derive(*_another_pass(recorded, rows))._replace(is_shown=False) for rows in (7, 13)]
    if not (feedback := mark_gradients(others, names.split(), praise)):
        opening = "It is right for the lesson's batch, but not for a batch of 7 or 13 rows."
        return replace(feedback, message=f"{opening} {feedback.message}")
    return feedback


@exercise
def head(answer: Function, tape: ad.Tape, recorded: Any) -> Feedback:
    praise = "Each row of `d['logits']` sums to 0: what the right character gains, the others lose."
    return _mark(answer, tape, recorded, [], "logits b2 W2 hidden scaled", praise)


@exercise
def batch_norm(answer: Function, tape: ad.Tape, recorded: Any) -> Feedback:
    names = "shift gain normed spread variance centred mean mixed"
    praise = "Substitute the last five lines into one another, and you get `normalise_backward`."
    return _mark(answer, tape, recorded, ["scaled"], names, praise)


@exercise
def embedding(answer: Function, tape: ad.Tape, recorded: Any) -> Feedback:
    praise = "A lookup in the forward pass is a scatter-add in the backward pass."
    return _mark(answer, tape, recorded, ["mixed"], "W1 joined embedded table", praise)


@exercise
def by_hand(
    answer: Function, train: Function, loss_of: Function, initial: Any, X: Any, Y: Any
) -> str:
    def draw(rng: np.random.Generator) -> Case:
        rows = rng.choice(len(X), rng.integers(7, 21))
        return {name: rng.normal(0, 0.5, x.shape) for name, x in initial.items()}, X[rows], Y[rows]

    cases = draw_cases(draw, 2)
    forbid(answer, cases[0], instead="Chain your own three functions.")
    _, gradients = answered(run(answer, cases[0]))
    if not isinstance(gradients, dict) or gradients.keys() != initial.keys():
        raise Wrong(f"The optimiser needs a dict with the same keys as `params`: `{[*initial]}`.")
    compare(item_of(answer, 0), loss_of, cases, opening="Look again at the loss.")
    for name in reversed(initial):
        yours, right = (item_of(item_of(f, 1), name) for f in (answer, ad.value_and_grad(loss_of)))
        opening = f"Your gradient of `{name}` disagrees with the engine's."
        compare(yours, right, cases, opening=opening)
    trained, _ = train(answer, initial, X, Y, steps=200)
    start, end = (loss_of(params, X, Y) for params in (initial, trained))
    return f"In 200 steps, your gradients alone take the loss from {start:.2f} to {end:.2f}."
