"""Forward mode gives the number that reverse mode gives, or refuses."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autodiff as ad

X = np.array([0.5, -1.0, 2.0])

NOT_LINEAR = {
    "clip": lambda g: np.clip(g, -1, 1),
    "distant clip": lambda g: np.clip(g, -1e9, 1e9),
    "clip by norm": lambda g: g if np.sum(g * g) < 100 else 10 * g / np.sqrt(np.sum(g * g)),
    "guided": lambda g: g * (g > 0),
    "sign": np.sign,
    "forgets g": lambda g: np.ones(3),
    "adds to g": lambda g: g + 1,
    "squashes": np.tanh,
}

FORWARD = {
    "jvp": lambda f: ad.jvp(f, (X,), (X / 100,)),
    "jacobian": lambda f: ad.jacobian(f, mode="forward")(X),
    "vmap": lambda f: ad.vmap(lambda x: ad.jvp(f, (x,), (X,))[1])(np.stack([X, X])),
    "trace": lambda f: ad.trace(lambda x: ad.jvp(f, (x,), (x,))[1], X),
    "traced": lambda f: ad.jvp(ad.trace(f, X), (X,), (X,)),
}


def identity(door, backward):
    if door == "custom_gradient":
        return ad.custom_gradient(lambda x: (x, backward))
    return ad.define_op("Valve", lambda x: x, lambda g, y, x: backward(g), family=door)


each_door = pytest.mark.parametrize("door", ["custom_gradient", "general", "elementwise", "linear"])


@each_door
@pytest.mark.parametrize("rule", NOT_LINEAR)
def test_a_rule_that_is_not_linear_serves_reverse_mode_only(door, rule):
    f = identity(door, NOT_LINEAR[rule])
    assert_allclose(ad.grad(lambda x: f(x) @ (9 * X))(X), NOT_LINEAR[rule](9 * X))
    with pytest.raises(ad.RuleError, match=r"not linear in g.*Use reverse mode"):
        FORWARD["jvp"](f)


@each_door
@pytest.mark.parametrize("way", FORWARD)
def test_it_is_refused_under_other_transforms(door, way):
    FORWARD[way](identity(door, lambda g: g))
    with pytest.raises(ad.RuleError, match="not linear in g"):
        FORWARD[way](identity(door, NOT_LINEAR["clip"]))


@pytest.mark.parametrize(
    ("kernel", "rule", "family"),
    [
        (lambda x: x, lambda g, y, x: -g, "linear"),
        (lambda x: np.cumsum(x), lambda g, y, x: np.cumsum(g[::-1])[::-1], "elementwise"),
    ],
)
def test_a_rule_that_does_not_fit_its_family_is_refused(kernel, rule, family):
    with pytest.raises(ad.RuleError, match=f"family '{family}'"):
        FORWARD["jvp"](ad.define_op("Misfit", kernel, rule, family=family))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("size", [0, 1, 2, 500])
def test_rounding_is_not_taken_for_nonlinearity(dtype, size):
    def softmax(x):
        return np.exp(x) / np.exp(x).sum()

    def rule(g, y, x):
        assert np.all(abs(g) < 1e4), "The gradient has exploded."
        return y * (g - (g * y).sum())

    op, x = ad.define_op("OwnSoftmax", softmax, rule), np.linspace(-1, 1, size, dtype=dtype)
    for t in x, np.ones_like(x), np.zeros_like(x):
        expected = ad.jvp(softmax, (x,), (t,))[1]
        assert_allclose(ad.jvp(op, (x,), (t,))[1], expected, atol=10 * np.finfo(dtype).eps)
