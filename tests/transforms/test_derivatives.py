import itertools
from collections import namedtuple

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose

import autodiff as ad

X = np.array([0.3, -1.2, 2.0])


def forward(f):
    return lambda x: ad.jvp(f, (x,), (1.0,))[1]


def by_tape(f):
    def derivative(x):
        x = ad.tensor(x)
        with ad.Tape() as tape:
            y = f(x)
        return tape.gradient(y, x, unconnected="zeros")

    return derivative


def batched(f):
    return lambda x: ad.vmap(ad.grad(f))(ad.tensor([x, 2 * x]))[0]


def through_vmap(f):
    return ad.grad(lambda x: ad.vmap(ad.recompute(f))(ad.tensor([x, x])).mean())


WAYS = [ad.grad, forward, by_tape, batched, through_vmap]


@pytest.mark.parametrize("ways", list(itertools.product(WAYS, repeat=3)))
def test_transforms_nest_in_any_order(ways):
    def f(x):
        return x * np.exp(2 * x)

    for way in ways:
        f = way(f)
    assert_allclose(f(0.5), 16 * np.e)


@pytest.mark.parametrize(("outer", "inner"), list(itertools.product(WAYS, repeat=2)))
def test_nested_derivatives_do_not_confuse_their_variables(outer, inner):
    assert outer(lambda x: x * inner(lambda y: x + y)(1.0))(1.0) == 1
    assert outer(lambda x: x * inner(lambda y: x * y)(x))(3.0) == 6


def test_each_argument_is_a_new_node():
    x = ad.tensor(3.0)
    assert ad.grad(lambda a, b: a * b * b, (0, 1))(x, x) == (9, 18)


def test_nested_arguments_integers_and_unused_ones():
    Layer = namedtuple("Layer", "w b")
    gradient = ad.grad(lambda p: p["layer"].w ** 2)({"layer": Layer(2, [np.ones(2)]), "no": None})
    assert (gradient["layer"].w, gradient["layer"].w.dtype, gradient["no"]) == (4, float, None)
    assert gradient["layer"].b[0].tolist() == [0, 0]


def test_aux_and_keywords():
    def f(x, *, scale):
        return scale * x * x, {"double": 2 * x, "note": "text"}

    assert ad.grad(f, has_aux=True)(3.0, scale=2) == (12, {"double": 6, "note": "text"})
    assert ad.value_and_grad(f, has_aux=True)(3.0, scale=2)[0][0] == 18
    assert ad.jvp(lambda x: f(x, scale=2), (3.0,), (1.0,), has_aux=True)[1:] == ad.grad(
        f, has_aux=True
    )(3.0, scale=2)


@pytest.mark.parametrize(
    "call",
    [
        lambda a, b: ad.grad(lambda a, b: ((a + b) * X).sum(), (0, 1))(a, b),
        lambda a, b: ad.grad(lambda a, b: a.sum(), (0, 1))(a, b),
        lambda a, b: ad.vjp(lambda a, b: a + b, a, b)[1](a),
        lambda a, b: ad.jvp(lambda x: x, (a,), (b,)),
        lambda a, b: ad.vmap(lambda x, y: (x, x, y))(a, b),
        lambda a, b: ad.jacobian(lambda a, b: a + b, (0, 1))(a, b),
    ],
)
def test_arrays_in_give_unshared_writable_arrays_and_tensors_in_give_tensors(call):
    a, b = np.ones(3), np.ones(3)
    results = call(a, b)
    assert all(type(result) is np.ndarray and result.flags.writeable for result in results)
    pairs = itertools.combinations([a, b, X, *results], 2)
    assert not any(np.shares_memory(*pair) for pair in pairs)
    assert all(isinstance(result, ad.Tensor) for result in call(ad.tensor(a), b))
    with ad.Tape():
        assert all(isinstance(result, ad.Tensor) for result in call(a, b))


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: ad.grad(np.sin)(X), r"shape \(3,\).*jacobian"),
        (lambda: ad.grad(lambda x: None)(1.0), "return"),
        (lambda: ad.grad(lambda x: (x, x))(1.0), "has_aux"),
        (lambda: ad.grad(np.sin, has_aux=True)(1.0), "pair"),
        (lambda: ad.grad(np.sin, 1)(1.0), "argnums=1 is out of range"),
        (lambda: ad.grad(np.add, (0, -2))(1.0, 1.0), "twice"),
        (lambda: ad.jvp(np.sin, X, X), "tuples"),
        (lambda: ad.jvp(np.sin, (X,), (1.0,)), r"shape \(\)"),
        (lambda: ad.jvp(np.sin, ({"a": 1},), ({"b": 1},)), "keys"),
        (lambda: ad.jacobian(np.sin, mode="fast"), "mode"),
    ],
)
def test_misuse_is_named(attempt, message):
    with pytest.raises(ad.AutodiffError, match=message):
        attempt()


@pytest.mark.parametrize("mode", ["reverse", "forward"])
def test_jacobians_of_nested_values(mode):
    def f(p):
        return {"outer": p["a"][:, None] * p["b"], "total": p["b"].sum()}

    J = ad.jacobian(f, mode=mode)({"a": X, "b": X[:2].astype(np.float32)})
    assert_allclose(J["outer"]["a"], np.einsum("ik,j->ijk", np.eye(3), X[:2]), rtol=1e-6)
    assert_allclose(J["outer"]["b"], np.einsum("i,jk->ijk", X, np.eye(2)), rtol=1e-6)
    assert (J["total"]["a"].tolist(), J["total"]["b"].tolist()) == ([0, 0, 0], [1, 1])
    assert J["outer"]["b"].dtype == np.float32


@pytest.mark.parametrize("derive", [ad.grad, forward, by_tape, ad.jacobian])
def test_python_control_flow_follows_the_values(derive):
    def f(x):
        while x < 10:
            x = x * x if x > 2 else 2 * x
        return x

    assert derive(f)(1.5) == 16 * 4 * 1.5**3


def test_scipy_minimises_with_our_derivatives():
    def rosenbrock(x):
        return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    result = scipy.optimize.minimize(ad.value_and_grad(rosenbrock), np.zeros(4), jac=True)
    assert_allclose(result.x, 1, atol=1e-5)
    assert_allclose(ad.hessian(rosenbrock)(X), scipy.optimize.rosen_hess(X))


def test_a_pullback_called_on_a_later_tape_needs_that_tape_to_have_seen_the_forward_pass():
    x = ad.tensor(0.5)
    _, pullback = ad.vjp(lambda x: x * np.exp(x), x)
    with ad.Tape() as tape:
        (slope,) = pullback(1.0)
    with pytest.raises(ad.UnseenWorkError, match="before the tape opened"):
        tape.gradient(slope, x)
    with ad.Tape() as tape:
        (slope,) = ad.vjp(lambda x: x * np.exp(x), x)[1](1.0)
    assert_allclose(tape.gradient(slope, x), 2.5 * np.exp(0.5))


def test_record_names_its_arguments_and_leaves_labels_alone():
    def loss(params, scale, labels):
        return scale * params["W"][labels].sum()

    tape = ad.record(loss, {"W": X}, 2, np.array([0, 0]))
    assert [source.name for source in tape.sources] == ["W", "scale"]
    assert tape.gradient(tape.target, tape.sources)[0].tolist() == [4, 0, 0]


def test_forward_mode_by_transposing_is_not_taken_for_a_backward_pass():
    cube = ad.define_op("Cube", lambda x: x**3, lambda g, y, x: g * 3 * x**2)
    with ad.Tape() as tape:
        _, slope = ad.jvp(cube, (ad.tensor(2.0),), (1.0,))
    assert slope == 12
    assert cube not in [step.record.op for step in tape.recorded_steps]
