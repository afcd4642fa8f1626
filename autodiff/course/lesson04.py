"""Graders for lesson 4: forward mode."""

import numpy as np

import autodiff as ad
from autodiff.course.feedback import Wrong, close, exercise, returned

# For each value: its tangent with the seed on x1, with the seed on x2, and a hint.
_TANGENTS = {
    "v1": (0.5, 0, "`v1 = log(x1)`, and `x1` stands still."),
    "v2": (5, 2, "`v2 = x1 * x2`: each factor's tangent is multiplied by the other's value."),
    "v3": (0, np.cos(5), "`v3 = sin(x2)`: take the cosine of `x2`, in radians."),
    "v4": (5.5, 2, "`v4 = v1 + v2`, so their tangents are added."),
    "y": (5.5, 2 - np.cos(5), "`y = v4 - v3`, so the tangent of `v3` is subtracted."),
}


@exercise
def other_seed(tangents):
    for name, (by_x1, by_x2, hint) in _TANGENTS.items():
        if close(tangents[name], by_x2, atol=1e-3):
            continue
        is_mixed_up = close(tangents[name], by_x1, atol=1e-3)
        fault = "is the one for the seed on `x1`" if is_mixed_up else "is the first that is wrong"
        raise Wrong(f"The tangent of `{name}` {fault}. {hint}")
    return "Two inputs, two passes: you now have the whole gradient, (5.5, 1.716)."


@exercise
def dual_rules(Dual, exp, divide):
    a, b = Dual(1.5, 0.7), Dual(2.5, -0.3)

    given = returned(returned(exp(a)).tangent)
    if close(given, np.exp(a.value)):
        raise Wrong("In `exp` you have the local slope. Now multiply it by `a.tangent`.")
    if not close(given, np.exp(a.value) * a.tangent):
        raise Wrong("In `exp`, take the slope of `exp` at `a.value`, times the speed of `a`.")

    given = returned(returned(divide(a, b)).tangent)
    through_a, through_b = a.tangent / b.value, -a.value * b.tangent / b.value**2
    if close(given, through_a + through_b):
        return "Each rule is a sum over the inputs, of a local slope times a tangent."
    if close(given, through_a):
        raise Wrong("`divide` treats `b` as a constant. Add a term for `b.tangent`.")
    if close(given, through_a - through_b) or close(given, -through_a - through_b):
        raise Wrong(
            "A sign is flipped in `divide`. The quotient rises with `a`, and falls with `b`."
        )
    raise Wrong("In `divide`, the local slopes are `1 / b` by `a`, and `-a / b**2` by `b`.")


@exercise
def forward_gradient(gradient):
    runs = []

    def f(x):
        runs.append(x)
        return np.sum(x**2) * x[0]

    x = np.array([1.0, 2.0, 3.0, 4.0])
    given = returned(gradient(f, x))
    passes = len(runs)
    value, right = ad.value_and_grad(f)(x)
    if close(given, right):
        return f"It ran `f` {passes} times for {len(x)} inputs."
    if np.allclose(np.ravel(given), right.sum()):
        raise Wrong(
            "A seed of all ones gives the sum of the partial derivatives. Use one 1 a pass."
        )
    if np.any(np.ravel(given) == value):
        raise Wrong(
            "That holds the value of `f`. `ad.jvp` gives `(value, tangent)`: keep the second."
        )
    raise Wrong(f"At {x} you give {np.asarray(given)}, and the gradient is {right}.")
