import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import autodiff as ad


def test_a_tensor_shares_no_memory_that_can_be_written():
    data = np.array([1.0, 2.0])
    t = ad.tensor(data)
    data[0] = 9
    t.numpy()[1] = 9
    with pytest.raises(ValueError, match="read-only"):
        np.asarray(t)[0] = 9
    assert t.tolist() == [1, 2]


@pytest.mark.parametrize(
    "write",
    [
        lambda t: t.__setitem__(0, 9.0),
        lambda t: np.add.at(t, [0], 9.0),
        lambda t: np.add(t, 1, out=t),
        lambda t: np.copyto(t, 9.0),
    ],
)
def test_a_tensor_cannot_be_written(write):
    t = ad.tensor([1.0, 2.0])
    with pytest.raises((TypeError, ValueError), match=r"changed in place|read-only"):
        write(t)
    assert t.tolist() == [1, 2]


def test_augmented_assignment_rebinds():
    original = t = ad.tensor([1.0])
    t += 1
    assert (original.item(), t.item()) == (1, 2)


def test_equality_is_elementwise_and_hashing_is_by_identity():
    a, b = ad.tensor([1.0, 2.0]), ad.tensor([1.0, 3.0])
    assert (a == b).tolist() == [True, False]
    assert len({a: 1, b: 2, +a: 3}) == 3
    assert a not in (None, "a")


def test_promotion_is_numpys():
    single = ad.tensor([1.0], dtype=np.float32)
    assert (single * 2.5).dtype == np.float32
    assert (single * np.ones(1)).dtype == np.float64
    assert (ad.tensor([1]) / 2).dtype == np.float64


@pytest.mark.parametrize(
    "combine",
    [
        lambda a, b: ad.tensor([[a, 1.0], [b, a * b]]),
        lambda a, b: ad.tensor(np.ones((2, 2))) * [[a, 1.0], [b, a * b]],
        lambda a, b: np.multiply([[a, 1.0], [b, a * b]], ad.tensor(1.0)),
    ],
)
def test_lists_of_tensors_are_stacked_differentiably(combine):
    assert ad.grad(lambda a, b: combine(a, b).sum(), (0, 1))(2.0, 3.0) == (4, 3)


def test_tensor_of_a_tensor_is_a_differentiable_identity():
    assert ad.grad(lambda x: ad.tensor(x, dtype=np.float32, name="y") * 3)(2.0) == 3


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ad.tensor(1j), "Complex"),
        (lambda: ad.tensor(np.array([1j]), dtype=float), "Complex"),
        (lambda: ad.tensor(1.0) * 1j, "Complex"),
        (lambda: ad.grad(np.sin)(1j), "Complex"),
        (lambda: ad.tensor("one"), "floats, integers or bools"),
        (lambda: ad.Tensor(np.ones(2)), "lower case"),
        (lambda: ad.tensor(None), "NoneType"),
        (lambda: ad.tensor([1.0]) * np.ma.array([1.0], mask=[True]), "MaskedArray"),
        (lambda: len(ad.tensor(1.0)), "0-d"),
        (lambda: range(ad.tensor(1.0)), r"int\(t\)"),
    ],
)
def test_bad_data_is_named(make, message):
    with pytest.raises(ad.InputError, match=message):
        make()


@pytest.mark.parametrize("combine", [np.add, np.matmul, lambda a, b: np.concatenate([a, b])])
def test_mismatched_shapes_are_named(combine):
    with pytest.raises(ad.ShapeError, match=r"\(2, 3\) and \(4, 5\)"):
        combine(ad.tensor(np.ones((2, 3))), np.ones((4, 5)))


def test_printing_works_on_a_tape():
    with ad.Tape():
        t = ad.tensor([1.0, 2.5], dtype=np.float32, name="t")
        assert repr(t) == "tensor([1. , 2.5], dtype=float32, name='t')"
        assert f"{t[1]:.2f} {t:.1f}" == "2.50 [1.0 2.5]"


def test_copies_keep_the_gradient_and_pickles_are_new_tensors():
    assert ad.grad(lambda x: copy.deepcopy({"x": x})["x"] * copy.copy(x))(3.0) == 6
    t = ad.tensor([1.0, 2.0])
    twin = pickle.loads(pickle.dumps(t))
    with ad.Tape() as tape:
        y = t * twin
    assert_array_equal(tape.gradient(y, t), [1, 2])


def test_any_numpy_function_runs_on_tensors_that_are_not_followed():
    t = ad.tensor([1.0, 2.0, 2.0])
    assert np.fft.fft(t)[0] == 5
    plain = np.zeros(3)
    plain += t
    assert_array_equal(plain, t)


def test_tensors_go_into_matplotlib():
    from matplotlib.figure import Figure

    x = ad.tensor(np.linspace(0, 1, 5))
    axes = Figure().subplots()
    (line,) = axes.plot(x, np.sin(x))
    axes.scatter(x, x, c=x)
    axes.imshow(x[:, None] * x)
    axes.hist(x)
    axes.bar(range(5), x)
    axes.plot([x[0], x[1]])
    axes.figure.draw_without_rendering()
    assert_array_equal(line.get_xydata()[:, 1], np.sin(x.numpy()))
