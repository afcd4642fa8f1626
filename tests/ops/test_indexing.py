"""Indexing under vmap, over random indices, and what `.at` promises beyond NumPy's assignment."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autodiff as ad

SHAPE = (3, 3, 3, 3)
BATCH = 2


def random_index(rng):
    """The parts of a valid index into SHAPE. An integer array comes with a batch axis."""
    while True:
        parts = []
        for _ in range(rng.integers(1, 5)):
            arrays = [rng.integers(-3, 3, (BATCH, *shape)) for shape in [(), (2,), (4, 1)]]
            choices = [1, slice(None), slice(1, None), None, ..., np.array([True, False, True])]
            parts.append([*choices, *arrays][rng.integers(9)])
        try:
            np.zeros(SHAPE)[tuple(part[0] if holds_integers(part) else part for part in parts)]
        except IndexError:
            continue
        return parts


def holds_integers(part):
    return isinstance(part, np.ndarray) and part.dtype.kind == "i"


@pytest.mark.parametrize("seed", range(300))
def test_any_index_with_any_inputs_mapped_matches_a_loop(seed):
    rng = np.random.default_rng(seed)
    parts = random_index(rng)
    arrays = list(filter(holds_integers, parts))

    def index(arrays):
        remaining = iter(arrays)
        return tuple(next(remaining) if holds_integers(part) else part for part in parts)

    def f(x, values, *arrays):
        x = ad.tensor(x)
        return x[index(arrays)], x.at[index(arrays)].set(values), x.at[index(arrays)].add(values)

    picked = np.zeros(SHAPE)[index([array[0] for array in arrays])].shape
    values = rng.standard_normal((BATCH, *picked[rng.integers(len(picked) + 1) :]))
    stacks = [rng.standard_normal((BATCH, *SHAPE)), values, *arrays]
    mapped = rng.random(len(stacks)) < 0.5
    mapped[rng.integers(len(stacks))] = True

    def example(i):
        return [stack[i * is_mapped] for stack, is_mapped in zip(stacks, mapped, strict=True)]

    inputs = [x if is_mapped else x[0] for x, is_mapped in zip(stacks, mapped, strict=True)]
    results = ad.vmap(f, [0 if is_mapped else None for is_mapped in mapped])(*inputs)
    for i in range(BATCH):
        for result, expected in zip(results, f(*example(i)), strict=True):
            assert_allclose(result[i], expected.numpy(), strict=True)


def test_vmap_does_not_loop_over_indexing():
    def f(x, i):
        return np.sort(x.at[i].set(x[i] + 1).at[i].add(2)).cumprod().argmax()

    def ops_recorded(batch):
        with ad.Tape() as tape:
            ad.vmap(f)(np.ones((batch, 4)), np.zeros(batch, int))
        return len(tape)

    assert ops_recorded(2) == ops_recorded(20)


def test_the_last_of_repeated_indices_wins_whatever_the_layout():
    index = np.asfortranarray([[0, 1], [1, 0]])
    values = np.asfortranarray([[1.0, 2.0], [3.0, 4.0]])
    value, pullback = ad.vjp(lambda v: ad.tensor(np.zeros(2)).at[index].set(v), values)
    assert_array_equal(value, [4, 3])
    assert_array_equal(pullback(np.ones(2))[0], [[0, 0], [1, 1]])


@pytest.mark.parametrize("update", ["set", "add"])
def test_floats_keep_their_precision_and_integers_widen(update):
    single = ad.tensor([1, 2], np.float32)
    assert getattr(single.at[0], update)(np.float64(0.5)).dtype == np.float32
    assert ad.grad(lambda v: getattr(ad.tensor([1, 2]).at[0], update)(v).sum())(0.5) == 1


def test_an_update_leaves_the_original_alone():
    x = ad.tensor([1.0, 2.0])
    assert x.at[0].set(5).at[1].add(1).tolist() == [5, 3]
    assert x.tolist() == [1, 2]


@pytest.mark.parametrize(
    "f",
    [
        lambda x, i: x[i],
        lambda x, i: np.take(x, i),
        lambda x, i: np.take_along_axis(x, i, 0),
        lambda x, i: x.at[i].set(0),
    ],
)
def test_changing_an_index_array_afterwards_changes_no_gradient(f):
    x, index = ad.tensor([1.0, 2.0]), np.array([0, 0])
    expected = ad.grad(lambda x: f(x, index).sum())(x.numpy())
    with ad.Tape() as tape:
        y = f(x, index)
    index[:] = 1
    assert_array_equal(tape.gradient(y, x), expected)
