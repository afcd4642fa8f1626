import gc
import itertools
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autodiff as ad


def test_the_textbook_example():
    x1, x2 = ad.tensor(2.0), ad.tensor(5.0)
    with ad.Tape() as tape:
        y = np.log(x1) + x1 * x2 - np.sin(x2)
    gradient = tape.gradient(y, {"x1": x1, "rest": (x2,)})
    assert_allclose([y, gradient["x1"], gradient["rest"][0]], [11.652, 5.5, 1.716], atol=5e-4)
    assert [record.op.name for record in tape] == ["Log", "Mul", "Add", "Sin", "Sub"]


def test_a_tape_answers_again_and_records_again():
    x = ad.tensor(3.0)
    with ad.Tape() as tape:
        y = x * x * x
    assert tape.gradient(y, x) == tape.gradient(y, x) == 27
    with tape:
        z = 2 * y
    assert tape.gradient(z, [x, y, z]) == [54, 2, 1]


def test_seeds_and_several_targets():
    x = ad.tensor([1.0, 2.0])
    with ad.Tape() as tape:
        y, z = x * x, x.sum()
    assert tape.gradient(y, x, seed=[10, 100]).tolist() == [20, 400]
    assert tape.gradient([y, z, z], x).tolist() == [4, 6]
    with pytest.raises(ad.ShapeError, match=r"seed has shape \(3,\)"):
        tape.gradient(y, x, seed=np.ones(3))


def test_a_gradient_has_its_sources_shape_and_dtype():
    x = ad.tensor(np.ones((3, 1), np.float32))
    with ad.Tape() as tape:
        y = x * np.ones((2, 3, 4))
    gradient = tape.gradient(y, x)
    assert (gradient.dtype, gradient.tolist()) == (np.float32, [[8]] * 3)


@pytest.mark.parametrize(
    "flat", [ad.stop_gradient, np.floor, lambda x: (x > 0) * 2.0, lambda x: x.astype(int) * 2.0]
)
def test_a_path_through_a_flat_op_gives_zeros(flat):
    x = ad.tensor(1.5)
    with ad.Tape() as tape:
        y = flat(x)
    assert tape.gradient(y, x) == 0


def test_no_path_is_an_error_unless_zeros_are_asked_for():
    x, other = ad.tensor(1.0), ad.tensor([1.0, 2.0])
    with ad.Tape() as tape:
        y = x * 2
    with pytest.raises(ad.UnconnectedError, match="other"):
        tape.gradient(y, [x, other])
    assert tape.gradient(y, other, unconnected="zeros").tolist() == [0, 0]


def test_only_watched_tensors_are_followed():
    x, w = ad.tensor(2.0), ad.tensor(3.0)
    with ad.Tape(watch_all=False) as tape:
        tape.watch({"x": x})
        y = x * w + float(w * w)
    assert (len(tape), tape.gradient(y, x)) == (2, 3)
    with pytest.raises(ad.UnconnectedError, match="watch"):
        tape.gradient(y, w)


@pytest.mark.parametrize(
    ("target", "source", "message"),
    [
        (ad.tensor(1.0), ad.tensor(1), "int64"),
        (ad.tensor(1.0), np.ones(2), "plain ndarray"),
        (1.0, ad.tensor(1.0), "target must be a tensor"),
    ],
)
def test_what_cannot_be_differentiated_is_named(target, source, message):
    with pytest.raises(ad.InputError, match=message):
        ad.Tape().gradient(target, source)


def test_a_gradient_is_recorded_by_outer_tapes_and_by_its_own():
    x = ad.tensor(3.0)
    with ad.Tape() as outer, ad.Tape() as inner:
        slope = inner.gradient(x**3, x)
    assert outer.gradient(slope, x) == inner.gradient(slope, x) == 18


@pytest.mark.parametrize("watch_all", [True, False])
def test_a_tape_that_missed_the_forward_pass_says_so(watch_all):
    x = ad.tensor(0.5)
    with ad.Tape() as first:
        y = x * np.exp(x)
    with ad.Tape(watch_all=watch_all) as second:
        second.watch(x)
        slope = first.gradient(y, x)
    with pytest.raises(ad.UnseenWorkError, match=r"y = x \* np.exp\(x\).*before the tape opened"):
        second.gradient(slope, x)


def test_work_that_no_tape_recorded_is_noticed_too():
    x, w = ad.tensor(0.5), ad.tensor(2.0)
    with ad.Tape(watch_all=False) as first:
        first.watch(x)
        y = x * w * np.sin(w)
    with ad.Tape() as second:
        slope = first.gradient(y, x)
    with pytest.raises(ad.UnconnectedError, match="before the tape opened"):
        second.gradient(slope, w)


def test_a_failed_op_leaves_the_tape_usable():
    x = ad.tensor([1.0, 2.0])
    with ad.Tape() as tape:
        with pytest.raises(ad.ShapeError):
            x + np.ones(3)
        y = x * x
    assert (len(tape), tape.gradient(y, x).tolist()) == (1, [2, 4])


def test_a_tape_cannot_be_opened_twice_at_once():
    with ad.Tape() as tape, pytest.raises(ad.ContextError, match="already open"), tape:
        pass


def test_tapes_may_close_out_of_order():
    x, first, second = ad.tensor(1.0), ad.Tape(), ad.Tape()
    first.__enter__()
    second.__enter__()
    first.__exit__()
    x * 2
    second.__exit__()
    assert (len(first), len(second), float(x)) == (0, 1, 1)


def test_a_long_chain_needs_no_recursion():
    y = x = ad.tensor(0.0)
    with ad.Tape() as tape:
        for _ in range(100_000):
            y = y + 1
    assert tape.gradient(y, x) == 1
    assert repr(tape) == "<Tape of 100000 ops>"


def test_a_tape_is_freed_without_the_cycle_collector():
    def step():
        x = ad.tensor(1.0)
        with ad.Tape() as tape:
            hidden = (lambda: np.sin(x))()
            tape.gradient(hidden * hidden.item(), x)
        return weakref.ref(hidden)

    gc.disable()
    try:
        assert step()() is None
    finally:
        gc.enable()


def test_scattered_and_dense_contributions_add_without_touching_the_seed():
    x, seed = ad.tensor(np.zeros(3)), ad.tensor([1.0, 2.0, 3.0])
    with ad.Tape() as tape:
        y = x[0] + x[[1, 1, 2]] + x + x + x
    assert tape.gradient(y, x, seed=seed).tolist() == [9, 9, 12]
    assert seed.tolist() == [1, 2, 3]


@pytest.mark.parametrize("order", list(itertools.permutations(range(4))))
def test_every_kind_of_contribution_to_a_scalar_adds_in_any_order(order):
    uses = [lambda x: x[None][0], lambda x: x[...], lambda x: x * 1, lambda x: np.where(True, x, 0)]
    assert ad.grad(lambda x: sum(uses[i](x) for i in order * 2))(1.0) == 8


def test_sources_may_be_names_or_any_iterable():
    w, b = ad.tensor(2.0), ad.tensor(3.0)
    with ad.Tape() as tape:
        h = w * w
        y = h * b
    assert tape.gradient(y, ["w", "h"]) == [12, 3]
    assert (
        tape.gradient(y, (p for p in (w, b))) == tape.gradient(y, {0: w, 1: b}.values()) == [12, 4]
    )
    with pytest.raises(ad.InputError, match="No tensor on this tape is called 'k'"):
        tape.gradient(y, "k")


def test_records_hold_the_arrays_that_the_user_holds():
    x = ad.tensor([1.0, 2.0])
    with ad.Tape() as tape:
        y = x[1:] * x
    sliced, product = tape.records
    assert sliced.inputs[0] is x and product.inputs[0] is sliced.output and product.output is y
