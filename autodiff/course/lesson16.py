"""The graders of lesson 16: inside a real model. They use a toy model of three tokens."""

from typing import Any

import numpy as np

import autodiff as ad
from autodiff.course.feedback import Wrong, answered, exercise
from autodiff.course.marking import Case, Function, close, compare, draw_cases

_VOCABULARY = np.random.default_rng(16).normal(size=(5, 4))


def _logits(embeddings: Any) -> Any:
    """<the toy model>"""
    return _VOCABULARY @ np.tanh(np.array([0.2, -0.5, 0.7]) @ embeddings)


def _score(embeddings: Any) -> Any:
    """<one logit of the toy model>"""
    return _logits(embeddings)[2]


@exercise
def log_probability(answer: Function) -> str:
    def solution(logits_of: Function, embeddings: Any, token: int) -> Any:
        return ad.nn.log_softmax(logits_of(embeddings))[token]

    rng = np.random.default_rng(0)
    cases = [(_logits, rng.normal(size=(3, 4)), token) for token in range(5)]
    mistakes: dict[str, Function] = {
        "That is only the logit. A probability also depends on all the other logits.": (
            lambda logits_of, embeddings, token: logits_of(embeddings)[token]
        ),
        "That is the probability itself. Return its log.": lambda f, x, token: np.exp(
            solution(f, x, token)
        ),
    }
    hint = "It is the token's logit minus the log-sum-exp of all the logits."
    compare(answer, solution, cases, mistakes, hint=hint)
    _, embeddings, token = cases[0]
    if not close(answer(lambda x: _logits(x) - 1000, embeddings, token), solution(*cases[0])):
        raise Wrong(
            "With very negative logits `exp` underflows to 0, in float32 from about -104. "
            "Use `ad.nn.logsumexp` or `ad.nn.log_softmax`."
        )
    hint = "That is the gradient with respect to the embeddings. The value is right."
    compare(ad.grad(answer, 1), ad.grad(solution, 1), cases, hint=hint)
    return "Shifting all the logits now changes neither the value nor its gradient."


def _per_token(answer: Function) -> Function:
    def checked(*case: Any) -> Any:
        scores = answered(answer(*case))
        if np.shape(scores) == (4,):
            raise Wrong(
                "That is a number for each feature. A token is a row, so sum over `axis=1`."
            )
        return scores

    return checked


@exercise
def signed_scores(answer: Function) -> str:
    def solution(f: Function, embeddings: Any) -> Any:
        return np.sum(ad.grad(f)(embeddings) * embeddings, axis=1)

    compare(
        _per_token(answer),
        solution,
        draw_cases(lambda rng: (_score, rng.normal(size=(3, 4)))),
        {"The sizes are right, but the signs are lost.": lambda *case: np.abs(solution(*case))},
        hint="Take the gradient, multiply it by the embeddings, and sum each row.",
    )
    return "A positive score says that scaling this token's embedding up would raise `f`."


@exercise
def integrated_gradients(answer: Function) -> str:
    def mean_gradient(f: Function, embeddings: Any, baseline: Any, steps: int) -> Any:
        path = [baseline + (k + 0.5) / steps * (embeddings - baseline) for k in range(steps)]
        return np.mean([ad.grad(f)(point) for point in path], axis=0)

    def solution(f: Function, embeddings: Any, baseline: Any, steps: int) -> Any:
        return np.sum(mean_gradient(f, embeddings, baseline, steps) * (embeddings - baseline), 1)

    rng = np.random.default_rng(0)
    cases: list[Case] = [(_score, *rng.normal(size=(2, 3, 4)), steps) for steps in (2, 5, 12)]
    mistakes: dict[str, Function] = {
        "You added the gradients up. For their mean, divide by `steps`.": (
            lambda *case: case[3] * solution(*case)
        ),
        "Multiply by the displacement, `embeddings - baseline`, not by the embeddings.": (
            lambda *case: np.sum(mean_gradient(*case) * case[1], axis=1)
        ),
    }
    hint = "The midpoints are `baseline + (k + 0.5) / steps * (embeddings - baseline)`."
    compare(_per_token(answer), solution, cases, mistakes, hint=hint)
    f, embeddings, baseline, _ = cases[-1]
    total, change = solution(*cases[-1]).sum(), f(embeddings) - f(baseline)
    return f"With 12 steps the scores add up to {total:.3f}, and `f` changes by {change:.3f}."
