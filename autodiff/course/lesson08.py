"""Graders for lesson 8: Jacobians, and what each mode costs."""

import numpy as np

import autodiff as ad
from autodiff.course.feedback import Wrong, close, exercise, returned

_INPUTS_AND_OUTPUTS = {
    "training": (10_000_000, 1),
    "wing": (3, 50_000),
    "saliency": (784, 10),
    "fitting": (4, 500),
}


@exercise
def choose_a_mode(modes):
    for name, (n, m) in _INPUTS_AND_OUTPUTS.items():
        if modes[name] not in ("forward", "reverse"):
            raise Wrong(f'For `{name}`, answer `"forward"` or `"reverse"`.')
        if modes[name] != ("forward" if n < m else "reverse"):
            raise Wrong(
                f"`{name}` has {n:,} inputs and {m:,} output{'s' * (m > 1)}, "
                f"so {modes[name]} mode would take {max(n, m):,} passes."
            )
    return "Start from the narrow end."


@exercise
def jacobian(learner_jacobian):
    for n, m in [(2, 7), (7, 2)]:
        _try_jacobian(learner_jacobian, n, m)
    return "A tall Jacobian is cheapest by columns, and a wide one by rows."


def _try_jacobian(learner_jacobian, n, m):
    rng = np.random.default_rng(0)
    W, x = rng.normal(size=(m, n)), rng.normal(size=n)
    passes = []

    @ad.custom_gradient
    def counted(y):
        """The identity, whose rule runs once in each pass of either mode."""

        def backward(g):
            passes.append(g)
            return g

        return y, backward

    def f(x):
        return counted(np.tanh(W @ x))

    given = returned(learner_jacobian(f, x))
    right = (1 - np.tanh(W @ x) ** 2)[:, None] * W
    case = f"With {n} inputs and {m} outputs"
    if close(given, right.T):
        raise Wrong(f"{case}, you give the transpose. A JVP is a column, and a VJP is a row.")
    if np.shape(given) != right.shape:
        raise Wrong(
            f"{case}, the shape is {np.shape(given)}, not {right.shape}. Remember that `ad.jvp` "
            "gives `(value, tangent)`, and a pullback gives a tuple with one gradient in it."
        )
    if not close(given, right):
        raise Wrong(f"{case}, the numbers are wrong. Seed each pass with a row of `np.eye`.")
    if len(passes) > min(n, m):
        better = "forward" if n < m else "reverse"
        raise Wrong(f"{case}, you took {len(passes)} passes, and {better} mode needs only 2.")


@exercise
def no_matrix(outer_vjp):
    v, u = map(ad.tensor, np.random.default_rng(0).normal(size=(2, 5)))
    with ad.Tape() as tape:
        given = returned(outer_vjp(v, u))
    if close(given, u * v * v):
        raise Wrong("That uses only the diagonal of the Jacobian. Every output reads every input.")
    if not close(given, u @ np.outer(v, v)):
        raise Wrong("That is not `u @ np.outer(v, v)`. Write it as a sum, and factor `v[j]` out.")
    for record in tape:
        shape = record.outputs[0].shape
        if np.prod(shape) > len(v):
            raise Wrong(
                f"The value is right, but for n = 5 you made an array of shape {shape}. "
                "Which product could you do first, to get a single number?"
            )
    return "Two steps of n operations each. Every derivative rule is a shortcut of this kind."
