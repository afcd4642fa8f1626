"""The graders of lesson 10: when gradients fail."""

from typing import Any, cast

import numpy as np

import autodiff as ad
from autodiff.course.feedback import Case, Function, Wrong, answered, exercise
from autodiff.course.marking import compare, compare_grads, draw_cases, formula, show
from autodiff.course.patterns import close
from autodiff.course.shortcuts import forbid


@exercise
def entropy(answer: Function) -> str:
    solution = formula("p", "-sum(p[p > 0] * log(p[p > 0]))")

    def draw(rng: np.random.Generator) -> Case:
        return (rng.permutation([0, *rng.dirichlet(np.ones(rng.integers(2, 5)))]),)

    cases = [*draw_cases(draw), (np.array([0.0, 1.0, 0.0]),), (np.array([0.999, 0.001]),)]
    compare(answer, solution, cases)
    for (p,) in cases:
        for record in ad.record(answer, p):
            if not all(np.isfinite(x).all() for x in record.outputs):
                raise Wrong(
                    f"For `p = {show(p)}`, a NaN or an infinity is still computed, by the op "
                    f"`{record.op.name}`. Guard its input."
                )
        if (leak := ad.grad(answer)(p)[p == 0]).any():
            raise Wrong(
                f"An outcome of probability 0 gets a gradient of {leak[0]:.3g}, and it should get "
                "0. Keep it out of the log altogether, with `np.where` on the input."
            )
    compare_grads(answer, solution, cases, 0)
    return "The log never sees a 0, so no engine has an infinity to multiply."


@exercise
def logsumexp(answer: Function) -> str:
    def solution(scores: Any) -> Any:
        return ad.nn.logsumexp(scores)

    cases = draw_cases(lambda rng: (3 * rng.normal(size=rng.integers(2, 6)),))
    library = [ad.nn.logsumexp, ad.nn.log_softmax, ad.nn.softmax, ad.nn.cross_entropy]
    forbid(answer, cases[0], cast(list[Function], library), "Write it with NumPy alone.")
    advice = "You subtracted the maximum from every score. Now add it back to the result."
    compare(answer, solution, cases, {advice: lambda scores: solution(scores) - scores.max()})
    for extreme in map(np.array, ([2e3, 1999, -2e3], [-2e3, -2001], [-3e3, 5, 5], [1e6, 0])):
        if not np.isfinite(answer(extreme.copy())):
            raise Wrong(
                f"For `{show(extreme)}` the result is not finite. Shift the scores so that the "
                "largest is 0. Then no `exp` overflows, and their sum is at least 1."
            )
        compare(answer, solution, [(extreme,)], rtol=1e-12)
        cases.append((extreme,))
    compare_grads(answer, solution, cases, 0)
    return "Its gradient is the softmax of the scores, however large they are."


@exercise
def trainable(answer: Function) -> str:
    rng = np.random.default_rng(0)
    sizes = np.repeat([0.05, 0.5, 3, 60], 2) * rng.uniform(0.9, 1.1, size=8)
    labels = np.tile([1.0, -1.0], 4)
    scores = -labels * sizes  # Every one is wrong.
    if np.shape(loss := answered(answer(scores.copy(), labels.copy()))):
        raise Wrong(f"A loss is one number, and yours has shape {np.shape(loss)}. Take the mean.")
    push = -ad.grad(answer)(scores, labels) * labels
    if not (np.isfinite(loss) and np.isfinite(push).all()):
        tape = ad.record(answer, scores, labels, argnums=0)
        raise Wrong(
            "With scores as large as 60, the loss or its gradient is not finite.", ad.explain(tape)
        )
    if not push.any():
        raise Wrong("The gradient is still zero. As a reminder: comparisons are flat.")
    if (push < 0).any():
        raise Wrong(
            "Gradient descent would push a wrong score away from its label. Check the sign."
        )
    if not push[:-2].all():
        raise Wrong("Some wrong scores get no gradient. Every one needs it, for either label.")
    if push[-2:].min() < 1e-3 * push[:4].min():
        raise Wrong(
            "Your loss saturates: a score that is wrong by 60 gets almost no gradient. "
            "The loss must keep growing as the score gets worse."
        )
    for score, label in zip(scores[:, None], labels[:, None], strict=True):
        wrong, right = answer(score.copy(), label.copy()), answer(-score, label.copy())
        if close(wrong, right, rtol=1e-12, atol=0) or not wrong > right:
            raise Wrong(
                f"With the label {label[0]:g}, the wrong score {score[0]:.2g} costs no more than "
                f"the right score {-score[0]:.2g}. Work with `scores * labels`."
            )
    return "The usual choices are the logistic loss, `softplus(-scores * labels)`, and the hinge."
