"""With `autodiff.numpy`, code that asks what kind of value it has takes NumPy's branch."""

import functools
import numbers

import numpy
import pytest

import autodiff as ad
import autodiff.numpy as np

X = np.array([1.5, -2.0])
KINDS = [
    numpy.ndarray,
    np.ndarray,
    float,
    int,
    complex,
    np.generic,
    np.floating,
    np.integer,
    np.bool_,
]
KINDS += [numbers.Number, numbers.Real, numbers.Integral, list]


@functools.singledispatch
def kind_of(x):
    return "other"


kind_of.register(numpy.ndarray, lambda x: "array")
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
    assert not isinstance(x, numpy.ndarray) and not np.isscalar(x.sum())
    assert len({x.sum(), x.sum()}) == 2


def test_a_float_with_no_gradient_is_found_by_its_value():
    assert ad.grad(lambda x: {1.0: 5, -1.0: 7}.get(np.sign(x), 0) * x)(-2.0) == 7


def test_a_memo_keeps_equal_arguments_apart():
    square = functools.cache(lambda x: x**2)
    assert ad.grad(lambda p: square(p[0]) + square(p[1]))(np.full(2, 3.0)).tolist() == [6, 6]


def test_a_key_from_before_the_tape_is_still_found():
    key = ad.tensor(X)[0]
    table = {key: 5.0}
    assert ad.grad(lambda x: x * table.get(key, 0.0))(1.0) == 5


def test_plain_numpy_code_is_not_sent_into_item():
    f = eval("lambda x: x * (x.item() if isinstance(x, np.generic) else x)", {"np": numpy})
    assert ad.grad(f)(0.7) == 1.4


def test_all_names_can_be_imported():
    scope = {}
    exec("from autodiff.numpy import *", scope)
    assert scope.keys() >= set(numpy.__all__)


def test_tensors_that_users_made_stay_keys():
    x, y = ad.tensor(2.0), ad.tensor(2.0)
    weights = {x: 3, y: 4}
    with ad.Tape() as tape:
        total = sum(weight * t for t, weight in weights.items()) + weights[x] * x
    assert [g.item() for g in tape.gradient(total, [x, y])] == [6, 4]
