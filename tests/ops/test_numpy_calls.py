"""Our functions take NumPy's arguments, refuse what they lack, and go by NumPy's names."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import autodiff as ad
import autodiff.numpy
from autodiff.interop.protocols import FUNCTIONS

MATRIX = np.arange(6.0).reshape(2, 3)


def positional(function):
    parameters = inspect.signature(function).parameters.values()
    return [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


def test_parameters_have_the_names_and_order_of_numpys():
    compared = 0
    for theirs, ours in FUNCTIONS.items():
        if inspect.isfunction(getattr(theirs, "__wrapped__", None)):  # Those written in Python.
            compared += 1
            for expected, found in zip(positional(theirs), positional(ours), strict=False):
                name = {"newshape": "shape"}.get(expected.name, expected.name)  # In NumPy 2.0.
                assert found.name == name or expected.kind is expected.POSITIONAL_ONLY, ours
    assert compared > 100


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) >= "2.1.0", reason="NumPy renamed it")
def test_reshape_takes_its_older_keyword():
    assert np.reshape(ad.tensor(MATRIX), newshape=-1).shape == (MATRIX.size,)


@pytest.mark.parametrize(
    ("name", "f"),
    [
        ("var", np.var),
        ("std", lambda x: x.std(0)),
        ("median", np.median),
        ("tile", lambda x: np.tile(x, 2)),
        ("trace", np.linalg.trace),
        ("subtract.outer", lambda x: np.subtract.outer(x, x)),
        ("maximum.accumulate", np.maximum.accumulate),
    ],
)
def test_a_composed_function_is_recorded_under_its_own_name(name, f):
    tape = ad.record(f, MATRIX)
    assert len(tape) > 1
    assert {record.site.library_call.code.co_name for record in tape} == {name}


LACKING = [
    ("out=", lambda x: np.sum(x, out=np.zeros(()))),
    ("out=", lambda x: np.mean(x, out=np.zeros(()))),
    ("out=", lambda x: np.max(x, None, np.zeros(()))),
    ("out=", lambda x: np.std(x, out=np.zeros(()))),
    ("out=", lambda x: x.cumsum(out=np.zeros(6))),
    ("out=", lambda x: np.add.reduce(x, out=np.zeros(3))),
    ("out=", lambda x: np.concatenate([x], out=np.zeros((2, 3)))),
    ("out=", lambda x: np.clip(x, 0, 1, np.zeros((2, 3)))),
    ("out=", lambda x: np.exp(x, np.zeros((2, 3)))),
    ("where=", lambda x: np.divide(1, x, out=np.zeros((2, 3)), where=x != 0)),
    ("order='K'", lambda x: x.ravel("K")),
    ("mode='mean'", lambda x: np.pad(x, 1, "mean")),
    ("reflect_type=", lambda x: np.pad(x, 1, "reflect", reflect_type="odd")),
    ("method='nearest'", lambda x: np.percentile(x, 50, method="nearest")),
    ("period=", lambda x: np.interp(x, [0, 1], [0, 1], period=2)),
    ("edge_order=", lambda x: np.gradient(x[0], edge_order=2)),
    ("initial=", lambda x: np.logaddexp.reduce(x, initial=1)),
    ("initial=", lambda x: np.nanmax(x, initial=9)),
]


@pytest.mark.parametrize(("option", "f"), LACKING)
def test_an_option_that_we_lack_is_named_when_a_gradient_is_at_stake(option, f):
    with pytest.raises(ad.LeavesTapeError, match=option):
        ad.record(f, MATRIX)
    assert_array_equal(f(ad.tensor(MATRIX)), f(MATRIX))


def test_a_ufunc_refuses_a_cast_that_numpy_refuses():
    with pytest.raises(TypeError, match="Cannot cast"):
        np.add(ad.tensor(MATRIX), 1, dtype=int)


ROWS = np.array([[2], [0]])
WRITES = [
    lambda a, v: np.put(a, [1, 4], v),
    lambda a, v: np.put_along_axis(a, ROWS, v, 1),
    lambda a, v: np.place(a, MATRIX > 3, v),
    lambda a, v: np.putmask(a, MATRIX > 3, v),
    lambda a, v: np.copyto(a, v),
    lambda a, v: np.add.at(a, [0, 0], v),
    lambda a, v: np.subtract.at(a, [0, 0], v),
]


@pytest.mark.parametrize("write", WRITES)
def test_writing_a_tensor_into_an_array_gives_advice_that_works(write):
    expected, v = MATRIX.copy(), ad.tensor(9.0)
    write(expected, v)
    assert (expected != MATRIX).any()
    with ad.Tape():
        with pytest.raises(ad.LeavesTapeError, match=r"import autodiff\.numpy as np"):
            write(MATRIX.copy(), v)
        write(advised := autodiff.numpy.array(MATRIX), v)
    assert_array_equal(advised, expected)


MISTAKES = [
    lambda x: x.sum(2),
    lambda x: x.sum((0, 0)),
    lambda x: x.cumsum(-3),
    lambda x: np.sort(x, -3),
    lambda x: np.argmax(x, -3),
    lambda x: x[:0].max(),
    lambda x: np.max(x, where=MATRIX > 0),
    lambda x: x.reshape(4),
    lambda x: x.squeeze(0),
    lambda x: x.transpose(0, 0),
    lambda x: np.flip(x, -3),
    lambda x: np.broadcast_to(x, 3),
    lambda x: np.stack([x, x], -4),
    lambda x: np.stack([x, x.T]),
    lambda x: np.concatenate([x, x], -3),
    lambda x: np.concatenate([x, x[0]]),
    lambda x: np.block([x, [x]]),
    lambda x: np.split(x, 2, 1),
    lambda x: np.pad(x, -1),
    lambda x: np.repeat(x, -1),
    lambda x: np.tile(x, -1),
    lambda x: np.diag(x[None]),
    lambda x: np.diff(x, -1),
    lambda x: np.where(x > 0, x),
    lambda x: np.quantile(x, 1.5),
    lambda x: np.partition(x, 3),
    lambda x: np.convolve(x, [1]),
    lambda x: np.average(x, 1, [1, 2]),
    lambda x: np.choose([0, -1, 0], x),
    lambda x: np.lib.stride_tricks.sliding_window_view(x, 4, 1),
    lambda x: x[2],
    lambda x: x[0, 0, 0],
    lambda x: x[:, [3]],
    lambda x: x[[True, False, True]],
    lambda x: np.take(x, 6),
    lambda x: np.take_along_axis(x, np.array([0]), 1),
]


@pytest.mark.parametrize("f", MISTAKES)
def test_what_numpy_refuses_we_refuse_even_under_vmap(f):
    """A stray axis or index must not land on the batch axis."""
    with pytest.raises((ValueError, IndexError)):
        f(MATRIX)
    with pytest.raises((ValueError, IndexError)):
        ad.record(f, MATRIX)
    with pytest.raises((ValueError, IndexError)):
        ad.vmap(f)(np.stack([MATRIX] * 3))


def test_questions_about_values_give_plain_answers_under_a_tape():
    x = ad.tensor(MATRIX)
    with ad.Tape():
        assert np.allclose(x * 2, MATRIX + MATRIX) is True
        assert np.array_equal(x, x + 1) is False
        assert type(np.flatnonzero(x)) is np.ndarray


def test_an_array_in_the_likeness_of_a_tensor_is_a_constant_that_can_be_filled():
    def f(x):
        total = np.zeros_like(x)
        total += x * x
        return np.sum(total.at[0].set(0) + np.ones_like(x))

    assert_array_equal(ad.grad(f)(np.array([1.0, 2.0])), [0, 4])


@pytest.mark.parametrize("f", [np.matmul, np.linalg.solve])
def test_inner_sizes_that_differ_are_named(f):
    with pytest.raises(ad.ShapeError, match=r"\(2, 2\) and \(3, 2\): the inner sizes differ"):
        f(ad.tensor(np.eye(2)), np.ones((3, 2)))


def test_the_mean_of_a_number_has_no_axis():
    with pytest.raises(np.exceptions.AxisError):
        ad.tensor(2.0).mean(axis=0)
