"""The graders of lesson 16."""

import numpy as np

import autodiff as ad
from autodiff.course.feedback import Wrong, close, exercise, require, returned

_rng = np.random.default_rng(16)
_EMBEDDINGS, _BASELINE = _rng.normal(size=(2, 3, 4))
_VOCABULARY = _rng.normal(size=(5, 4))


def _logits(embeddings):
    return _VOCABULARY @ np.tanh(np.array([0.2, -0.5, 0.7]) @ embeddings)


def _score(embeddings):
    return _logits(embeddings)[2]


def _per_token(answer):
    scores = np.asarray(returned(answer))
    if scores.shape == (4,):
        raise Wrong("That is a number for each feature. A token is a row, so sum over `axis=1`.")
    if scores.shape != (3,):
        raise Wrong(f"Three tokens need shape `(3,)`, and yours is `{scores.shape}`.")
    return scores


@exercise
def log_probability(answer):
    given = returned(answer(_logits, _EMBEDDINGS, 2))
    expected = ad.nn.log_softmax(_logits(_EMBEDDINGS))[2]
    if close(given, _score(_EMBEDDINGS)):
        raise Wrong("That is only the logit. A probability also depends on all its rivals.")
    if close(given, np.exp(expected)):
        raise Wrong("That is the probability itself. Return its log.")
    if not close(given, expected):
        raise Wrong(
            f"Expected {expected:.4f}: the token's logit, less the log-sum-exp of them all."
        )
    with np.errstate(all="ignore"):
        shifted = answer(lambda embeddings: _logits(embeddings) - 1000, _EMBEDDINGS, 2)
    if not close(shifted, expected):
        raise Wrong(
            "With very negative logits `exp` underflows to 0, in float32 from about -104. "
            "Use `ad.nn.logsumexp` or `ad.nn.log_softmax`."
        )
    require(ad.check_grad(lambda embeddings: answer(_logits, embeddings, 2), _EMBEDDINGS))
    return "Shifting all the logits now changes neither the value nor its gradient."


@exercise
def signed_scores(answer):
    given = _per_token(answer(_score, _EMBEDDINGS.copy()))
    gradient = ad.grad(_score)(_EMBEDDINGS)
    expected = np.vecdot(gradient, _EMBEDDINGS)
    if close(given, expected):
        return "A positive score says that a little more of this token would raise `f`."
    if close(np.abs(given), np.abs(expected)):
        raise Wrong("The sizes are right. Keep the signs as the dot product gives them.")
    raise Wrong("Take the gradient, multiply it by the embeddings, and sum each row.")


@exercise
def integrated_gradients(answer):
    steps, move = 20, _EMBEDDINGS - _BASELINE
    given = _per_token(answer(_score, _EMBEDDINGS.copy(), _BASELINE.copy(), steps))
    midpoints = (np.arange(steps) + 0.5) / steps
    mean = np.mean([ad.grad(_score)(_BASELINE + t * move) for t in midpoints], axis=0)
    expected = np.vecdot(mean, move)
    change = _score(_EMBEDDINGS) - _score(_BASELINE)
    totals = f"Your scores add up to {given.sum():.3f}, and `f` changes by {change:.3f}."
    if close(given, expected):
        return totals
    if close(given, steps * expected):
        raise Wrong("You added the gradients up. For their mean, divide by `steps`.")
    if close(given, np.vecdot(mean, _EMBEDDINGS)):
        raise Wrong("Multiply by the move, `embeddings - baseline`, not by the embeddings.")
    raise Wrong(
        f"{totals} The midpoints are `baseline + (k + 0.5) / steps * (embeddings - baseline)`."
    )
