"""The graders of lesson 10."""

import numpy as np

import autodiff as ad
from autodiff.course.feedback import Wrong, close, exercise, require, returned


@exercise
@np.errstate(all="ignore")
def entropy(answer):
    p = np.array([0.25, 0.0, 0.75])
    value = returned(answer(p))
    expected = -0.25 * np.log(0.25) - 0.75 * np.log(0.75)
    if not close(value, expected):
        raise Wrong(f"The entropy of `{p}` is {expected:.4f}, and you give `{value}`.")
    gradient = ad.grad(answer)(p)
    if not np.isfinite(gradient).all():
        message = "The log of 0 is still computed. Guard the input of `np.log`."
        raise Wrong(message, ad.explain(ad.record(answer, p)))
    if gradient[1] != 0:
        raise Wrong(
            f"The impossible outcome gets a gradient of {gradient[1]:.3g}. A small constant hides "
            "the NaN, but the gradient then depends on the constant. Use `np.where` on the input."
        )
    require(ad.check_grad(answer, np.array([0.2, 0.3, 0.5])))
    return "The log never sees a 0, so there is no infinity to multiply."


@exercise
@np.errstate(all="ignore")
def logsumexp(answer):
    scores = np.array([1.0, -2.0, 3.0])
    value, expected = returned(answer(scores)), ad.nn.logsumexp(scores)
    if any(close(value + shift, expected) for shift in [scores.max(), scores.mean()]):
        raise Wrong("You took a number from every score. Now add it back to the result.")
    if not close(value, expected):
        raise Wrong(f"For `{scores}` the value is {expected:.4f}, and you give `{value}`.")
    for extreme in [np.array([2000.0, 1999.0, -2000.0]), np.array([-2000.0, -2001.0])]:
        value, gradient = ad.value_and_grad(answer)(extreme)
        if not np.isfinite(value):
            message = f"For `{extreme}`, `exp` overflows or underflows. Make the top score 0."
            raise Wrong(message, ad.explain(ad.record(answer, extreme)))
        if not close(value, ad.nn.logsumexp(extreme)):
            raise Wrong(f"For `{extreme}` you give {value:g}. Shift the scores; do not clip them.")
        if not close(gradient, ad.nn.softmax(extreme)):
            raise Wrong("The value is right, but not its gradient.", ad.check_grad(answer, extreme))
    return "Its gradient is the softmax of the scores, at any size."


@exercise
@np.errstate(all="ignore")
def trainable(answer):
    scores, labels = np.array([-0.5, 1.0, -60.0, 60.0]), np.array([1.0, -1.0, 1.0, -1.0])
    returned(answer(scores, labels))
    push = -ad.grad(answer)(scores, labels) * labels
    if not np.isfinite(push).all():
        tape = ad.record(answer, scores, labels, argnums=0)
        raise Wrong("For a score of ±60, the gradient is not finite.", ad.explain(tape))
    if not push.any():
        raise Wrong("The gradient is still zero: comparisons and `np.sign` are flat.")
    if (push < 0).any():
        raise Wrong("Descent would push a wrong score away from its label. Check the sign.")
    if not push[:2].all():
        raise Wrong("One of the two labels gets no push. Work with `scores * labels`.")
    if push[2:].min() < 1e-3 * push[:2].min():
        raise Wrong(
            "Your loss saturates: a score that is wrong by 60 gets almost no push. "
            "It must keep growing as the score gets worse."
        )
    return "The logistic loss, `softplus(-scores * labels)`, and the hinge loss are the usual two."
