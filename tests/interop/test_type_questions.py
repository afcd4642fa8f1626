"""Code that asks what kind of value it has takes the branch that it takes in plain NumPy."""

import functools
import numbers

import numpy as np
import pytest

import autodiff as ad

X = np.array([1.5, -2.0])
KINDS = [np.ndarray, float, int, complex, np.generic, np.floating, np.integer, np.bool_]
KINDS += [numbers.Number, numbers.Real, numbers.Integral, list]


@functools.singledispatch
def kind_of(x):
    return "other"


kind_of.register(np.ndarray, lambda x: "array")
kind_of.register(float, lambda x: "float")


def answers(x):
    values = [x, x[0], x[:1], x[0, ...], x.sum(), x > 0, x[0] > 0, np.argmax(x), np.sign(x)]
    values += [x.sum() * 1j, x.astype(np.float32)[0]]
    return [([isinstance(v, kind) for kind in KINDS], np.isscalar(v), kind_of(v)) for v in values]


def on_a_tape(f):
    x = ad.tensor(X)
    with ad.Tape():
        f(x)


WAYS = {
    "tape": on_a_tape,
    "grad": lambda f: ad.grad(f)(X),
    "jvp": lambda f: ad.jvp(f, (X,), (X,)),
    "hessian": lambda f: ad.hessian(f)(X),
    "vmap": lambda f: ad.vmap(f)(np.stack([X, X])),
    "trace": lambda f: ad.trace(f, X),
}


@pytest.mark.parametrize("way", WAYS)
def test_isinstance_and_isscalar_get_numpys_answers(way):
    found = []

    def f(x):
        found.append(answers(x))
        assert isinstance(x, ad.Tensor)
        return x.sum()

    WAYS[way](f)
    assert found and all(each == answers(X) for each in found)


def test_the_gradient_is_that_of_numpys_branch():
    def f(x):
        return np.sum(x**2) if isinstance(x, np.ndarray) else 3 * x if np.isscalar(x) else 0.0

    assert ad.grad(f)(X).tolist() == [3, -4]
    assert ad.grad(f)(2.0) == 3


def test_outside_a_tape_a_tensor_is_only_a_tensor():
    x = ad.tensor(X)
    assert not isinstance(x, np.ndarray) and not np.isscalar(x.sum())
    assert len({x.sum(), x.sum()}) == 2


def test_a_float_with_no_gradient_is_found_by_its_value():
    assert ad.grad(lambda x: {1.0: 5, -1.0: 7}.get(np.sign(x), 0) * x)(-2.0) == 7


def test_a_float_that_is_being_differentiated_is_no_key():
    with pytest.raises(ad.LeavesTapeError, match=r"float\(ad.stop_gradient\(t\)\)"):
        ad.grad(lambda x: 5 * x if x in {2.0} else x)(2.0)
    assert ad.grad(lambda x: 5 * x if float(ad.stop_gradient(x)) in {2.0} else x)(2.0) == 5


def test_tensors_that_users_made_stay_keys():
    x, y = ad.tensor(2.0), ad.tensor(2.0)
    weights = {x: 3, y: 4}
    with ad.Tape() as tape:
        total = sum(weight * t for t, weight in weights.items()) + weights[x] * x
    assert [g.item() for g in tape.gradient(total, [x, y])] == [6, 4]
