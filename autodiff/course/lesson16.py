"""The graders of lesson 16: inside a real model. They use a toy model of three tokens."""

from functools import partial
from typing import Any

import numpy as np

import autodiff as ad
from autodiff.course.feedback import Case, Function, Wrong, exercise
from autodiff.course.marking import Mistakes, compare, compare_grads, draw_cases, formula
from autodiff.course.patterns import close

_E, _W = np.random.default_rng(16).normal(size=(5, 4)), np.array([0.2, -0.5, 0.7])
_logits = formula("x", "E @ tanh(w @ x)", E=_E, w=_W)
_score = formula("x", "(E @ tanh(w @ x))[2]", E=_E, w=_W)


@exercise
def log_probability(answer: Function) -> str:
    def solution(logits_of: Function, embeddings: Any, token: int) -> Any:
        return ad.nn.log_softmax(logits_of(embeddings))[token]

    rng = np.random.default_rng(0)
    cases = [(_logits, rng.normal(size=(3, 4)), token) for token in range(5)]
    mistakes: Mistakes = {
        "That is only the logit. A probability also depends on all the other logits.": (
            lambda logits_of, embeddings, token: logits_of(embeddings)[token]
        ),
        "That is the probability itself. Return its log.": (
            lambda f, x, token: np.exp(solution(f, x, token))
        ),
    }
    method = "it is the token's logit minus the log-sum-exp of all the logits."
    compare(answer, solution, cases, mistakes, method=method)
    _, embeddings, token = cases[0]
    if not close(answer(lambda x: _logits(x) - 1000, embeddings, token), solution(*cases[0])):
        raise Wrong(
            "It fails when every logit is lowered by 1000, where `exp` underflows to 0. In float32 "
            "that starts near -104. Use `ad.nn.logsumexp` or `ad.nn.log_softmax`."
        )
    compare_grads(answer, solution, cases, 1)
    return "Shifting all the logits now changes neither the value nor its gradient."


_PER_FEATURE = "That is a number for each feature. A token is a row, so sum over `axis=1`."


@exercise
def signed_scores(answer: Function) -> str:
    def solution(f: Function, embeddings: Any, axis: int = 1) -> Any:
        return np.sum(ad.grad(f)(embeddings) * embeddings, axis)

    cases = draw_cases(lambda rng: (_score, rng.normal(size=(3, 4))))
    method = "take the gradient, multiply it by the embeddings, and sum each row."
    compare(answer, solution, cases, {_PER_FEATURE: partial(solution, axis=0)}, method=method)
    return "A positive score says that scaling this token's embedding up would raise `f`."


@exercise
def integrated_gradients(answer: Function) -> str:
    def mean_gradient(f: Function, end: Any, start: Any, steps: int, offset: Any = 0.5) -> Any:
        fractions = (np.arange(steps) + offset) / steps
        return np.mean([ad.grad(f)(start + t * (end - start)) for t in fractions], axis=0)

    def solution(
        f: Function, embeddings: Any, baseline: Any, steps: int, offset: Any = 0.5, axis: int = 1
    ) -> Any:
        gradient = mean_gradient(f, embeddings, baseline, steps, offset)
        return np.sum(gradient * (embeddings - baseline), axis)

    rng = np.random.default_rng(0)
    cases: list[Case] = [(_score, *rng.normal(size=(2, 3, 4)), steps) for steps in (2, 5, 12)]
    method = "the midpoints are `baseline + (k + 0.5) / steps * (embeddings - baseline)`."
    mistakes: Mistakes = {
        _PER_FEATURE: partial(solution, axis=0),
        "Multiply by the displacement, `embeddings - baseline`, not by the embeddings.": (
            lambda *case: np.sum(mean_gradient(*case) * case[1], axis=1)
        ),
        f"You use the start of each interval, but {method}": partial(solution, offset=0),
        f"You use the end of each interval, but {method}": partial(solution, offset=1),
        f"Your points include both ends of the line, but {method}": (
            lambda f, end, start, steps: solution(f, end, start, steps, np.linspace(0, 1, steps))
        ),
    }
    compare(answer, solution, cases, mistakes, method=method)
    f, embeddings, baseline, _ = cases[-1]
    total, change = solution(*cases[-1]).sum(), f(embeddings) - f(baseline)
    return f"With 12 steps the scores add up to {total:.3f}, and `f` changes by {change:.3f}."
