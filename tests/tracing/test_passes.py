"""What the optimiser does, and what it must leave alone."""

import random
import tracemalloc

import numpy as np
import pytest

import autodiff as ad
from tests.ops.programs import random_program
from tests.tracing.agreement import assert_same

X = np.array([0.5, -1.0, 2.0])
AWKWARD = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, 1e308, -5e-324, 1.5])


def test_each_pass_does_its_part():
    three = ad.tensor(3.0)

    def f(x):
        np.cos(x)
        return np.sin(x * 1) * np.sqrt(three) + np.sin(x)

    fn = ad.trace(f, X)
    assert [(step.name, step.after.ops) for step in fn.passes] == [
        ("fold_constants", ["Cos", "Mul", "Sin", "Mul", "Sin", "Add"]),
        ("simplify", ["Cos", "Sin", "Mul", "Sin", "Add"]),
        ("share_subexpressions", ["Cos", "Sin", "Mul", "Add"]),
        ("remove_dead_code", ["Sin", "Mul", "Add"]),
        ("vectorize_loops", ["Sin", "Mul", "Add"]),
        ("reuse_temporaries", ["Sin", "Mul", "Add"]),
    ]
    idle = [step.name for step in fn.passes if step.before.source == step.after.source]
    assert idle == ["vectorize_loops"]
    plain = ad.trace(f, X, optimize=False)
    assert plain.source == fn.passes[0].before.source and plain.passes == []


@pytest.mark.parametrize(
    ("f", "ops"),
    [
        (lambda x: 1 * x / 1.0 - 0, []),
        (lambda x: x**1 + -0.0, []),
        (lambda x: np.negative(-x) * np.ones(8), []),
        (lambda x: x.reshape(2, 4).T.T.reshape(8).astype(float), []),
        (lambda x: x * -1, ["Neg"]),
        (lambda x: -x + x[::-1], ["GetItem", "Sub"]),
        (lambda x: x - -x, ["Add"]),
        (lambda x: x * np.broadcast_to(x[1], (8,)), ["GetItem", "Mul"]),
        (ad.grad(lambda x: np.logaddexp(0, x).sum()), ["Sigmoid"]),
        (lambda x: x + 0, ["Add"]),
        (lambda x: x - -0.0, ["Sub"]),
        (lambda x: x * 0, ["Mul"]),
        (lambda x: x - x, ["Sub"]),
        (lambda x: x / x, ["Div"]),
        (lambda x: x * 2 / 2, ["Mul", "Div"]),
        (lambda x: np.log(np.exp(x)), ["Exp", "Log"]),
        (lambda x: x * np.ones((2, 8)), ["Mul"]),
        (lambda x: x * np.array([0.0, -0.0] * 4), ["Mul"]),
        (lambda x: (x > 0) * 1.0, ["Greater", "Mul"]),
        (lambda x: x.astype("f4") * np.float64(1), ["Cast", "Mul"]),
        (lambda x: np.stack([x * 0.0, x * -0.0]), ["Mul", "Mul", "Stack"]),
        (lambda x: x + -(x > 0).astype("u1"), ["Greater", "Cast", "Neg", "Add"]),
    ],
)
def test_simplifications_keep_nan_infinity_and_the_sign_of_zero(f, ops):
    fn = ad.trace(f, np.ones(8))
    with np.errstate(all="ignore"):
        actual, expected = fn(AWKWARD), f(AWKWARD)
    assert fn.ops == ops
    assert actual.dtype == expected.dtype and repr(actual.tolist()) == repr(expected.tolist())


@pytest.mark.parametrize("seed", range(40))
def test_programs_with_poles_give_the_same_nans(seed):
    program = random_program(seed, hazards=True)
    gradient = ad.value_and_grad(program.function, tuple(range(len(program.args))))
    with np.errstate(all="ignore"):
        fn = ad.trace(gradient, *[np.full_like(x, 0.5) for x in program.args])
        assert_same(fn(*program.args), gradient(*program.args))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_loss_and_its_gradient_share_one_softmax(dtype):
    logits, labels = np.array([[0, -np.inf, 1], [900, 0, 2]], dtype), np.array([0, 1])
    gradient = ad.value_and_grad(ad.nn.cross_entropy)
    fn = ad.trace(gradient, logits, labels)
    assert fn.source.count("np.exp(") == 1
    assert_same(fn(logits, labels), gradient(logits, labels))
    with pytest.raises(IndexError, match="labels must be from 0 to 2"):
        fn(logits, -labels)


def test_a_check_is_not_dead_code():
    def f(x):
        ad.check_numerics(x, "the input")
        return x * 2

    with pytest.raises(ad.NumericsError, match="the input: found nan"):
        ad.trace(f, X)(X * np.nan)


def peak_bytes(fn, x):
    fn(x)
    tracemalloc.start()
    fn(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize(("step", "arrays"), [(np.sin, 1), (np.cumsum, 2)])
def test_temporaries_are_reused_or_freed(step, arrays):
    def chain(x):
        for _ in range(20):
            x = step(x) / 1e5
        return x

    x = np.ones(50_000)
    assert peak_bytes(ad.trace(chain, x), x) < (arrays + 0.1) * x.nbytes
    assert peak_bytes(ad.trace(chain, x, optimize=False), x) > 20 * x.nbytes


def test_an_array_is_not_overwritten_while_a_view_needs_it():
    def f(x):
        y = np.sin(x)
        view = ad.check_numerics(y[::-1].reshape(2, -1))
        z = np.exp(y)
        return view.ravel() + z, z.at[1:].add(z[:-1])

    x = np.linspace(0, 1, 50_000)
    assert_same(ad.trace(f, x)(x), f(ad.tensor(x)))


def test_many_reads_by_index_fill_one_gradient():
    gradient = ad.grad(lambda x: sum(x[i] * x[i + 1] for i in range(30)))
    x = np.linspace(0, 1, 50_000)
    fn = ad.trace(gradient, x)
    assert_same(fn(x), gradient(x))
    assert peak_bytes(fn, x) < 1.1 * x.nbytes


def test_one_mask_does_for_a_chain_of_rules():
    def f(x, w):
        return np.where(x > 0, np.sqrt(x) * w, np.exp(np.sin(x * w))).sum()

    gradient, x = ad.grad(f, (0, 1)), np.array([-1.0, 0.0, 4.0])
    with np.errstate(all="ignore"):
        fn = ad.trace(gradient, X, X)
        assert_same(fn(x, X), gradient(x, X))
        assert np.isfinite(fn(x, X)).all()
    assert fn.source.count("np.where(") == 2 + 2  # One for each gradient, and two comments.


def test_picking_a_label_in_every_row_needs_no_mask():
    def loss(logits, labels, rows=np.arange(3)):  # noqa: B008
        return -np.log(ad.nn.softmax(np.log(logits))[rows, labels]).mean()

    logits, labels = np.array([[1.0, 2.0], [3.0, 1.0], [1.0, 1.0]]), np.array([0, 1, 1])
    fn = ad.trace(ad.grad(loss), logits, labels)
    assert "where" not in fn.source
    assert_same(fn(logits, 1 - labels), ad.grad(loss)(logits, 1 - labels))

    some = ad.grad(lambda logits, labels: loss(logits, labels, np.array([0, 0, 1])))
    fn, logits[2] = ad.trace(some, logits, labels), 0
    with np.errstate(all="ignore"):
        assert (fn(logits, labels)[2] == 0).all()


@pytest.mark.parametrize("seed", range(40))
def test_nested_choices_give_the_gradients_of_the_tape(seed):
    chance = random.Random(seed)

    def expression(depth):
        if depth == 0:
            return chance.choice(["x", "w", "x[::-1]", "w[0]", "x[:, None]"])
        forms = ["np.where(x > 0, {}, {})", "np.where(w > x, {}, {})", "np.where(x > 0, 1.0, {})"]
        forms += ["np.sqrt({})", "np.log({})", "({} * {})", "({} + {})", "({} / {})", "np.sum({})"]
        return chance.choice(forms).format(expression(depth - 1), expression(depth - 1))

    code = f"lambda x, w: np.sum(np.where(x > 0, {expression(3)}, {expression(3)}) * w * x)"
    gradient = ad.grad(eval(code), (0, 1))
    x, w = np.array([-1.0, 0.0, 4.0, 2.0]), np.array([2.0, 1.0, 3.0, -1.0])
    with np.errstate(all="ignore"):
        assert_same(ad.trace(gradient, np.ones(4), np.ones(4))(x, w), gradient(x, w))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("axis", [None, 0, -1, (0, 1)])
@pytest.mark.parametrize("keepdims", [False, True])
def test_long_sums_keep_their_values_as_products(dtype, axis, keepdims):
    def f(x):
        terms = [x, x**2, x.T**2] + [x.ravel()] * (axis != (0, 1))
        return [total(y, axis, keepdims=keepdims) for y in terms for total in (np.sum, np.mean)]

    x = np.random.default_rng(0).random((9, 8)).astype(dtype)
    fn = ad.trace(f, x)
    assert_same(fn(x), f(x))
    x[2, 3], x[4, 5] = np.inf, np.nan
    with np.errstate(all="ignore"):
        assert_same(fn(x), f(x))


def test_an_element_that_is_masked_gives_no_warning():
    fn = ad.trace(ad.grad(lambda x: np.where(x > 0, np.sqrt(x), x).sum()), X**2)
    with np.errstate(all="raise"):
        assert fn(np.array([0.0, 1.0, 4.0])).tolist() == [1, 0.5, 0.25]


@pytest.mark.parametrize(
    ("factor", "power_of_two", "weight"), [(3e38, 2, 1e-3), (1e-37, 2.0**-20, 1e30)]
)
def test_two_factors_stay_apart_if_their_product_is_out_of_range(factor, power_of_two, weight):
    gradient = ad.grad(lambda x, w: (x * factor * power_of_two * w).sum())
    x, w = np.full(2, 1e-3, np.float32), np.full(2, weight, np.float32)
    expected = factor * power_of_two * weight
    np.testing.assert_allclose(ad.trace(gradient, x, w)(x, w), expected, rtol=1e-6)


def test_wide_numbers_are_added_to_a_narrow_array_before_rounding():
    x = np.ones(3, np.float32)
    traced = ad.trace(lambda x: x.at[:2].add(np.full(2, -1 - 1e-8)), x)
    np.testing.assert_allclose(traced(x), [-1e-8, -1e-8, 1], rtol=1e-6)


def test_merged_masks_keep_the_dtype():
    def f(x):
        return np.where(False, 1 / np.where(~(x > 0), x, x), 0).sum()

    gradient = ad.trace(ad.grad(f), X)(X)
    assert gradient.dtype == X.dtype and not gradient.any()


def test_an_array_of_halves_is_not_taken_for_a_square_root():
    def f(x):
        return x ** np.full(8, 0.5)

    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(ad.trace(f, AWKWARD)(AWKWARD), f(AWKWARD))
