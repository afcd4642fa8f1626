"""The graders of lesson 12."""

import numpy as np

import autodiff as ad
from autodiff.course.feedback import Wrong, close, exercise, require, returned


def _coupled(p):
    return np.sum(np.sin(p[:-1] * p[1:])) + np.sum(p**2)


@exercise
def reverse_hvp(answer):
    p, v = np.array([0.5, -1.0, 2.0]), np.array([1.0, 3.0, -2.0])
    given = returned(answer(_coupled, p.copy(), v.copy()))
    hessian = ad.hessian(_coupled)(p)
    if close(given, hessian @ v):
        return "This gives `v @ H`, which is `H @ v` because a Hessian is symmetric."
    if np.shape(given) != p.shape:
        raise Wrong(f"`H @ v` has the shape of `p`, `{p.shape}`. Yours is `{np.shape(given)}`.")
    if not np.any(given):
        raise Wrong(
            "All zeros: to the outer `ad.grad`, your inner gradient is a constant. "
            "Take it at the inner function's own argument."
        )
    if close(given, hessian.sum(axis=0) * v):
        raise Wrong("`v` must go inside: dot it with the gradient, then differentiate.")
    raise Wrong(f"Expected `{np.round(hessian @ v, 3)}`, the gradient of `ad.grad(f)(p) @ v`.")


@exercise
@np.errstate(all="ignore")
def safe_rate(answer):
    for size, largest in [(4, 8.0), (200, 5.0)]:
        curvatures = np.append(np.linspace(1, 3, size - 1), largest)

        def bowl(p, curvatures=curvatures):
            return np.sum(curvatures * p * p) / 2

        given = returned(answer(bowl, np.zeros(size)))
        if close(given, largest, rtol=1e-3):
            raise Wrong("That is the eigenvalue itself. The rate is 2 divided by it.")
        if close(given, 1 / largest, rtol=1e-3):
            raise Wrong("That rate is safe, but twice as much would still be.")
        if not close(given, 2 / largest, rtol=1e-3):
            raise Wrong(
                f"The largest eigenvalue here is {largest:g}, so the rate is {2 / largest:g}, not "
                f"`{given}`. Scale the vector to length 1 before each product, then measure it."
            )
    return "A hundred products, and no matrix: the same code works for a million weights."


def _descend(rate, p):
    for _ in range(5):
        p = p - rate * ad.grad(_coupled)(p)
    return _coupled(p)


@exercise
def after_training(answer):
    p = np.array([0.5, -1.0, 2.0])
    given = returned(answer(0.1, _coupled, p.copy()))
    if close(given, _descend(-0.1, p)):
        raise Wrong("Your steps go uphill. Subtract the gradient.")
    if not close(given, _descend(0.1, p)):
        raise Wrong(f"Five steps should end at a loss of {_descend(0.1, p):.4f}, not `{given}`.")

    def by_rate(rate):
        return answer(rate, _coupled, p.copy())

    message = "Each step's gradient depends on `rate` too, so second derivatives must get through."
    require(ad.check_grad(by_rate, 0.1), message)
    slope = ad.grad(by_rate)(0.1)
    return f"At a rate of 0.1 the slope is {slope:.2f}, so a larger rate would do better."
