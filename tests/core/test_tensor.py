import collections
import copy
import math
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


def test_equality_is_elementwise_and_hashing_is_by_identity():
    a, b = ad.tensor([1.0, 2.0]), ad.tensor([1.0, 3.0])
    assert (a == b).tolist() == [True, False]
    assert len({a: 1, b: 2, +a: 3}) == 3
    assert a not in (None, "a")


def test_an_operand_with_a_field_called_version_is_no_variable():
    class Table(list):
        version = 7.0

    assert (ad.tensor([1.0, 1.0]) * Table([2.0, 3.0])).tolist() == [2, 3]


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
        (lambda: ad.tensor(np.array([1j]), dtype=float), "Complex"),
        (lambda: ad.grad(np.sin)(1j), "real number"),
        (lambda: ad.tensor("one"), "numbers or bools"),
        (lambda: ad.Tensor(np.ones(2)), r"ad.tensor\(data\)"),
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


def test_a_deep_copy_is_a_new_input_unless_it_is_being_differentiated():
    w = ad.tensor(3.0)
    target = copy.deepcopy(w)
    with ad.Tape() as tape:
        loss = (w - (1 + 0.9 * target)) ** 2
        with pytest.raises(ad.InputError, match="stop_gradient"):
            copy.deepcopy(w)
    assert tape.gradient(loss, w).item() == pytest.approx(-1.4)


def test_an_integer_is_found_in_a_set_by_its_value():
    def f(x):
        return x[0] * {0: 2, 1: 5}[np.argmax(x)] * (np.argmax(x) in {1, 2})

    assert ad.grad(f)(np.array([1.0, 2.0])).tolist() == [5, 0]
    with pytest.raises(ad.FrozenValueError, match="set or dict"):
        ad.vmap(f)(np.eye(2))


@pytest.mark.parametrize(
    ("f", "slope"),
    [
        (lambda t: 0 if math.isnan(t) or not math.isfinite(t) else t * t, 3),
        (lambda t: t * math.floor(t) * math.ceil(t), 2),
        (lambda t: t * [7, 8, 9][round(t)], 9),
        (lambda t: divmod(5.0, t)[1], -3),
        (lambda t: sum(np.stack([t, t * t]).tolist()), 4),
    ],
)
def test_python_may_ask_what_loses_no_gradient(f, slope):
    assert ad.grad(f)(1.5) == slope


class Attributes(dict):
    def __init__(self, **items):
        super().__init__(items)
        self.__dict__ = self


@pytest.mark.parametrize("kind", [collections.OrderedDict, Attributes])
def test_a_dict_subclass_keeps_its_type(kind):
    gradient = ad.grad(lambda p: p["w"] * getattr(p, "w", p["w"]))(kind(w=3.0))
    assert (type(gradient), gradient) == (kind, {"w": 6})


@pytest.mark.parametrize(
    ("habit", "hint"),
    [
        (lambda t: ad.tensor(1.0, requires_grad=True), "every float tensor"),
        (lambda t: t.data, r"\.item\(\)"),
        (lambda t: t.tanh(), r"np\.tanh\(t\)"),
        (lambda t: t.view(-1), "reshape"),
        (lambda t: t.unsqueeze(0), "expand_dims"),
        (lambda t: t.sum(dim=0), "axis="),
        (lambda t: t.size(0), r"t\.shape\[0\]"),
        (lambda t: t.zero_grad(), "nothing to zero"),
        (lambda t: ad.no_grad(), "stop_gradient"),
        (lambda t: ad.nn.Linear(2, 2), r"x @ W \+ b"),
        (lambda t: ad.sin(t), r"'sin'\. Write np\.sin"),
    ],
)
def test_a_habit_from_another_library_gets_its_hint(habit, hint):
    with pytest.raises((AttributeError, TypeError), match=hint):
        ad.grad(habit)(np.ones(2))
