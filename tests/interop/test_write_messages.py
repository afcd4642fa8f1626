"""A refusal names what the user wrote, and its remedy works."""

import math

import numpy as np
import pytest

import autodiff as ad
import autodiff.numpy as anp

X = np.array([1.0, 2.0])


def one_element(u, t):
    u[0] = t[0]


def a_slice(u, t):
    u[:] = t


def a_list(u, t):
    u[:] = [t[0], t[1]]


def add_to_an_element(u, t):
    u[0] += t[0]


def add_to_the_array(u, t):
    u += t


def writing(write, make):
    def f(t):
        u = make(X)
        write(u, t)
        return np.sum(u)

    return f


WAYS = {
    "grad": lambda f: ad.value_and_grad(f)(X)[0],
    "jvp": lambda f: ad.jvp(f, (X,), (X,))[0],
    "vmap": lambda f: ad.vmap(f)(X[None])[0],
    "trace": lambda f: ad.trace(f, X)(X),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    "write", [one_element, a_slice, a_list, add_to_an_element, add_to_the_array]
)
def test_a_write_into_a_plain_array_is_named_and_the_import_cures_it(way, write):
    with pytest.raises((ValueError, ad.LeavesTapeError, ad.FrozenValueError)) as caught:
        WAYS[way](writing(write, np.array))
    message = str(caught.value)
    assert "writing it into a plain array" in message and "import autodiff.numpy" in message
    assert "float()" not in message and "sequence" not in message
    assert WAYS[way](writing(write, anp.array)) == writing(write, np.array)(X)


def test_float_is_named_only_where_it_was_written():
    with pytest.raises(ad.LeavesTapeError, match=r"and float\(\) would"):
        ad.grad(lambda t: float(t))(1.0)
    with pytest.raises(ad.LeavesTapeError, match="and conversion to a Python number would"):
        ad.grad(lambda t: math.exp(t))(1.0)


def test_a_name_is_refused_as_the_target():
    x = ad.tensor(1.0)
    with ad.Tape() as tape:
        y = x * x
    with pytest.raises(ad.InputError, match="only sources can be given by name"):
        tape.gradient("y", x)
    assert tape.gradient(y, "x") == 2


@pytest.mark.parametrize("look", [np.array2string, lambda t: np.testing.assert_allclose(t, 1)])
def test_a_function_that_only_looks_is_offered_the_plain_value_alone(look):
    with pytest.raises(ad.LeavesTapeError, match=r"its gradient\. To treat the tensor as a"):
        ad.grad(look)(np.ones(2))
