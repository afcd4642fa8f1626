import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import scipy.special
from numpy.testing import assert_array_equal

import autodiff as ad


def by_tape(f, x):
    x = ad.tensor(x)
    with ad.Tape() as tape:
        y = f(x)
    return tape.gradient(y, x).numpy()


DERIVATIVES = {
    "tape": by_tape,
    "grad": lambda f, x: ad.grad(f)(x),
    "vjp": lambda f, x: ad.vjp(f, x)[1](1.0)[0],
    "recompute": lambda f, x: ad.grad(ad.recompute(f))(x),
    "forward": lambda f, x: ad.jacobian(f, mode="forward")(x),
}
in_every_way = pytest.mark.parametrize("derive", DERIVATIVES.values(), ids=DERIVATIVES)


@in_every_way
@pytest.mark.parametrize(
    ("make", "use"),
    [
        (lambda: np.array([2.0, 3.0]), lambda x, plain: x * plain),
        (lambda: np.array([[2.0, 3.0], [4.0, 7.0]]), lambda x, plain: plain.T @ x),
        (lambda: np.array([2.0, 3.0]), lambda x, plain: x**plain),
        (lambda: np.array([1, 1]), lambda x, plain: x[plain]),
        (lambda: np.array([True, False]), lambda x, plain: x[plain]),
        (lambda: np.array([True, False]), lambda x, plain: np.where(plain, x, 0)),
        (lambda: [1, 1], lambda x, plain: x[plain]),
        (lambda: [1, 2], lambda x, plain: x.reshape(plain) * [[1], [2]]),
    ],
)
def test_changing_a_plain_operand_later_changes_nothing(derive, make, use):
    def f(x):
        plain = make()
        y = use(x, plain).sum()
        plain[0] = plain[1] = 0
        return y

    x = np.array([1.0, 2.0])
    assert_array_equal(derive(f, x), ad.grad(lambda x: use(x, make()).sum())(x))


@pytest.mark.parametrize("size", [100, 3000, 20_000])
def test_grad_copies_a_changing_operand_of_any_size(size):
    plain = np.zeros(size)

    def f(x):
        total = 0
        for step in range(1, 5):
            plain[-1] = step
            total = total + (x * plain + plain).sum()
        plain[-1] = 100
        return total

    assert ad.grad(f)(np.ones(size))[-1] == 1 + 2 + 3 + 4


@in_every_way
def test_a_buffer_that_is_refilled_is_copied_each_time(derive):
    buffer = np.zeros(100)
    frozen = buffer.view()
    frozen.flags.writeable = False

    def f(x):
        total = 0
        for value in 1, 2, 4:
            buffer[-1] = value
            total = total + (x * frozen).sum()
        return total

    assert derive(f, 1.0) == 7


@in_every_way
def test_changing_the_argument_itself_changes_nothing(derive):
    argument = np.array([3.0])

    def f(x):
        y = (x * x).sum()
        argument[0] = 0
        return y

    assert derive(f, argument) == 6


def test_an_unchanged_operand_is_held_once():
    A, x = np.eye(3), ad.tensor(np.ones(3))
    with ad.Tape() as tape:
        for _ in range(10):
            x = A.T @ (A @ x)
    assert len({id(record.inputs[0]) for record in tape}) == 2


def test_a_result_is_never_a_view_of_a_plain_operand():
    table = np.ones((2, 2))
    row = ad.op_def("GetItem")
    operation = ad.Operation(row.name).add_input(table).set_attr_index("index", ad.tensor(0))
    _, same = ad.op_def("IdentityN")(ad.tensor(1.0), table)
    table[:] = 5
    assert (operation.execute()[0].sum(), same.sum()) == (2, 4)


THE_IMPORT = r"would lose its gradient\. Write `import autodiff\.numpy as np`"


def add_in_place(x):
    plain = np.zeros(())
    plain += x


def assign(x):
    np.zeros(2)[0] = x


@pytest.mark.parametrize(
    "derive", [by_tape, DERIVATIVES["grad"], lambda f, x: ad.jvp(f, (x,), (x,))]
)
@pytest.mark.parametrize(
    ("leave", "remedy"),
    [
        (lambda x: math.sin(x), r"np\.sin"),
        (lambda x: math.exp(x * 2), r"np\.exp"),
        (float, r"\.numpy\(\)"),
        (lambda x: "%f" % x, "f-string"),  # noqa: UP031
        (np.asarray, THE_IMPORT),
        (np.float32, r"\.numpy\(\)"),
        (lambda x: np.float32(x), r"t\.astype"),
        (lambda x: np.array([x, x]), THE_IMPORT),
        (lambda x: np.mean([x, x]), THE_IMPORT),
        (lambda x: np.ones(1).dot(x[None]), "@"),
        (add_in_place, THE_IMPORT),
        (assign, THE_IMPORT),
        (lambda x: np.sin(x, out=np.zeros(())), "out="),
        (lambda x: np.sin(x, where=np.array(False)), "where="),
        (lambda x: np.histogram(x[None]), r"np\.histogram.*define_op"),
        (pickle.dumps, r"\.numpy\(\)"),
    ],
)
def test_implicit_conversion_is_refused(derive, leave, remedy):
    with pytest.raises((ad.LeavesTapeError, ValueError)) as caught:
        derive(leave, 1.0)
    error = caught.value.__cause__ or caught.value
    assert isinstance(error, ad.LeavesTapeError)
    with pytest.raises(ad.LeavesTapeError, match=remedy):
        raise error


@in_every_way
@pytest.mark.parametrize(
    "leave",
    [
        lambda x: x.item(),
        lambda x: x.numpy(),
        lambda x: math.sqrt(ad.stop_gradient(x) ** 2),
        lambda x: int(x),
        lambda x: float(x > 0) * 3,
        lambda x: 3 if x else 0,
    ],
)
def test_explicit_and_flat_ways_out_work(derive, leave):
    assert derive(lambda x: x * leave(x), 3.0) == 3


@in_every_way
def test_computing_in_another_thread_is_refused(derive):
    with ThreadPoolExecutor(1) as pool:
        closing_over = lambda t: ad.vmap(lambda s: s * t)(np.ones(1))  # noqa: E731
        traced = ad.trace(np.sin, np.ones(1))
        for work in (
            np.sin,
            np.asarray,
            lambda t: float(t[0]),
            ad.vmap(np.sin),
            closing_over,
            traced,
        ):
            with pytest.raises(ad.UnseenWorkError, match="another thread"):
                derive(lambda x: np.sum(x + pool.submit(work, x * np.ones(1)).result()), 1.0)  # noqa: B023


def test_threads_share_inputs_but_not_tapes():
    shared = ad.tensor(2.0)

    def slope(power):
        with ad.Tape() as tape:
            y = shared
            for _ in range(200):
                y = y + shared**power
        return len(tape), tape.gradient(y, shared).item()

    with ad.Tape() as outer, ThreadPoolExecutor(3) as pool:
        assert list(pool.map(slope, [1, 2, 3])) == [(400, 201), (400, 801), (400, 2401)]
    assert len(outer) == 0


@pytest.mark.parametrize("kind", ["tensor", "float", "float_list", "tensor_list"])
def test_a_followed_tensor_is_refused_as_an_attribute(kind):
    scale = ad.define_op("Scale", lambda x, by: x, attrs={"by": ad.Attr(kind)})
    with pytest.raises(ad.LeavesTapeError):
        ad.grad(lambda x: scale(x, by=[x] if "list" in kind else x))(1.0)


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_an_exception_leaves_no_context_open(error):
    def kernel(x):
        raise error

    in_kernel = ad.define_op("FailsForward", kernel)
    in_rule = ad.define_op("FailsBackward", lambda x: x, lambda g, y, x: kernel(g))
    for f in kernel, in_kernel, in_rule:
        with pytest.raises(error), ad.Tape():
            ad.vmap(ad.hessian(ad.recompute(f)))(np.ones(2))
        assert type(ad.grad(np.sin)(0.0)) is np.ndarray
        assert float(ad.tensor(1.0)) == 1


def test_a_detour_through_another_thread_is_refused():
    x, other = ad.tensor(2.0), ad.tensor(3.0)
    with ad.Tape() as tape, ThreadPoolExecutor(1) as pool:
        y = other * x * pool.submit(lambda: np.sin(x * x)).result()
    assert tape.gradient(y, other) == 2 * np.sin(4)
    with pytest.raises(ad.ContextError, match="another thread"):
        tape.gradient(y, x)


@pytest.mark.parametrize(
    "spread", [lambda b: np.zeros((5000, 2), "f2") + b, lambda b: b[[0, 1] * 5000]]
)
def test_sums_in_half_precision_do_not_stall(spread):
    gradient = ad.grad(lambda b: spread(b).astype("f4").sum())(np.zeros(2, "f2"))
    assert (gradient.dtype, gradient.tolist()) == ("f2", [5000, 5000])


@pytest.mark.parametrize(
    ("leave", "remedy"),
    [
        (lambda x: np.r_[x, x], THE_IMPORT),
        (lambda x: np.full(2, x[0]), THE_IMPORT),
        (lambda x: np.divide(1, x, out=np.zeros(2), where=[True, False]), THE_IMPORT),
        (lambda x: scipy.special.spence(x), r"uses scipy\.special\.spence.*define_op"),
        (lambda x: scipy.special.softmax(x), r"autodiff\.scipy\.special\.softmax"),
    ],
)
def test_the_advice_fits_the_line(leave, remedy):
    with pytest.raises(ad.LeavesTapeError, match=remedy):
        ad.grad(leave)(np.ones(2))


def test_pandas_leaves_the_arithmetic_to_us():
    table, targets = pd.DataFrame([[1.0, 2.0]]), pd.Series([3.0])
    assert ad.grad(lambda w: (targets - table.to_numpy() @ w).sum())(np.ones(2)).tolist() == [
        -1,
        -2,
    ]


@pytest.mark.parametrize("derive", list(DERIVATIVES.values())[1:], ids=list(DERIVATIVES)[1:])
def test_a_result_that_left_the_tape_is_not_given_a_gradient_of_zero(derive):
    with pytest.raises(ad.LeavesTapeError, match=r"plain value, and \.item\(\)"):
        derive(lambda x: 2 * (x * x).item(), 3.0)
    assert derive(lambda x: 2.0, 3.0) == 0
