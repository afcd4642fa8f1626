import os
import signal
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits

import autodiff as ad

rng = np.random.default_rng(0)
W, X, Y = rng.normal(size=3), rng.normal(size=(7, 3)), rng.normal(size=7)


def squared_error(w, x, y):
    return np.mean((x @ w - y) ** 2) + np.sum(w * w)


@pytest.fixture(scope="module")
def threads():
    with ThreadPoolExecutor(2) as pool:
        yield pool


@pytest.fixture(scope="module")
def dask():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture(params=["threads", "dask"])
def executor(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("shards", [1, 3, 20])
def test_it_equals_the_whole_batch(executor, shards):
    step = ad.data_parallel(squared_error, executor, shards=shards)
    value, gradient = step(W, X, Y)
    expected_value, expected_gradient = ad.value_and_grad(squared_error)(W, X, Y)
    assert_allclose(value, expected_value)
    assert_allclose(gradient, expected_gradient)
    assert type(gradient) is np.ndarray
    assert_array_equal(step(W, step.place(X, Y))[1], gradient)
    assert isinstance(step(ad.tensor(W), X, Y)[1], ad.Tensor)


def test_processes_work_too():
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        _, gradient = ad.data_parallel(squared_error, pool)(W, X, Y)
    assert_allclose(gradient, ad.grad(squared_error)(W, X, Y))


def test_submit_returns_at_once_with_its_arguments_copied(threads):
    go = threading.Event()
    w, x = W.copy(), X.copy()
    step = ad.data_parallel(lambda *args: go.wait(10) * squared_error(*args), threads, shards=4)
    future = step.submit(w, x, Y)
    assert not future.done()
    w[:] = x[:] = 0
    go.set()
    assert_allclose(future.result()[1], ad.grad(squared_error)(W, X, Y))


def test_a_failure_names_its_shard_and_leaves_the_executor_usable(executor):
    def loss(w, x):
        if x[0] == 2:
            raise KeyError("bad row")
        return np.mean(w * x)

    step = ad.data_parallel(loss, executor, shards=4)
    with pytest.raises(KeyError, match=r"bad row[\s\S]*shard 2 of 4"):
        step(1.0, np.arange(4))
    assert step(1.0, np.ones(4)) == (1, 1)


def test_misuse_is_named(threads):
    step = ad.data_parallel(squared_error, threads)
    with pytest.raises(ad.ShapeError, match=r"\(7, 3\), \(6,\)"):
        step(W, X, Y[1:])
    with pytest.raises(ad.LeavesTapeError, match="data_parallel"):
        ad.grad(lambda w: step(w, X, Y)[0])(W)
    with pytest.raises(ad.InputError, match="shards"):
        ad.data_parallel(squared_error, threads, shards=0)


def test_a_loss_may_not_close_over_a_followed_tensor(executor):
    scale = ad.tensor(2.0)
    with ad.Tape() as tape:
        with pytest.raises(ad.LeavesTapeError, match="closes over"):
            ad.data_parallel(lambda w, x: np.mean(scale * w * x), executor)(W, X)
        step = ad.data_parallel(squared_error, executor)
        value, _ = step(W, step.place(X, Y))
    assert (len(tape), type(value)) == (0, ad.Tensor)


def test_dropout_cannot_repeat_one_mask_unnoticed(threads):
    step = ad.data_parallel(lambda w, x: ad.nn.dropout(w * x, 0.5, rng).mean(), threads)
    with pytest.raises(ad.AutodiffError, match="data_parallel"):
        step(W, X)


def test_ops_defined_here_work_on_dask(dask):
    cube = ad.define_op("Cube", lambda x: x**3, lambda g, y, x: 3 * g * x**2, family="elementwise")

    def loss(w, x):
        return np.mean(cube(w * x) + ad.Operation("Cube").add_input(w).execute()[0])

    assert ad.data_parallel(loss, dask)(1.0, np.array([1.0, 2.0]))[1] == 16.5


def test_digits_train_to_the_same_weights_everywhere(threads, dask):
    images, labels = load_digits(return_X_y=True)
    batch = images[:501] / 16, labels[:501]

    def loss(params, images, labels):
        return ad.nn.cross_entropy(np.tanh(images @ params["W1"]) @ params["W2"], labels)

    def train(step, *batch):
        rng = np.random.default_rng(0)
        params = {"W1": rng.normal(0, 0.1, (64, 16)), "W2": rng.normal(0, 0.1, (16, 10))}
        for _ in range(20):
            value, gradients = step(params, *batch)
            params = {name: params[name] - gradients[name] for name in params}
        assert value < 1
        return params

    alone = train(ad.value_and_grad(loss), *batch)
    for executor in threads, dask:
        step = ad.data_parallel(loss, executor, shards=4)
        for name, weights in train(step, step.place(*batch)).items():
            assert_allclose(weights, alone[name], atol=1e-12)


def test_a_worker_killed_mid_run_changes_nothing(dask, tmp_path):
    fuse = tmp_path / "fuse"

    def loss(w, x, y):
        if len(x) == 4 and fuse.exists():
            fuse.unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        return np.mean((x @ w - y) ** 2)

    step = ad.data_parallel(loss, dask)
    placed = step.place(X, Y)
    _, before = step(W, placed)
    fuse.touch()
    assert_array_equal(step(W, placed)[1], before)
    assert not fuse.exists()


MASK = np.array([1.0, 1, 1, 1, 1, 0, 0])


def errors(w, x, y):
    return (x @ w - y) ** 2


NOT_MEANS = {
    "masked": lambda w, x, y, m: np.sum(errors(w, x, y) * m) / m.sum(),
    "selected": lambda w, x, y, m: np.sum(errors(w, x, y)[m > 0]) / max(m.sum(), 1),
    "sum": lambda w, x, y, m: np.sum(errors(w, x, y)),
    "root": lambda w, x, y, m: np.sqrt(np.mean(errors(w, x, y))),
    "max": lambda w, x, y, m: np.max(errors(w, x, y)),
    "centred": lambda w, x, y, m: errors(w, x - x.mean(axis=0), y),
    "scaled weights": lambda w, x, y, m: (errors(w, x, y), (1 + m) / (1 + m).sum()),
}


@pytest.mark.filterwarnings("ignore:invalid value", "ignore:divide by zero")
@pytest.mark.parametrize("loss", NOT_MEANS)
@pytest.mark.parametrize("w", [W, 0 * W])
def test_a_loss_that_is_no_plain_mean_is_refused(threads, loss, w):
    step = ad.data_parallel(NOT_MEANS[loss], threads)
    for batch in (X, Y, MASK), (step.place(X, Y, MASK),):
        with pytest.raises(ad.InputError, match=r"not a plain mean.*weights.*per_shard=True"):
            step(w, *batch)


def test_one_masked_row_in_a_later_batch_is_noticed(executor):
    def loss(w, x, m):
        return np.sum(np.logaddexp(0, w * x) * m) / m.sum()

    step, x, mask = ad.data_parallel(loss, executor), np.linspace(1, 2, 1000), np.ones(1000)
    assert_allclose(step(0.0, x, mask), (np.log(2), 0.75))
    mask[417] = 0
    with pytest.raises(ad.InputError, match="not a plain mean"):
        step(0.0, x, mask)


@pytest.mark.parametrize("one_hot", [False, True])
def test_the_weight_of_a_rare_class_is_noticed(threads, one_hot):
    def loss(w, x, labels):
        weights = labels @ by_class if one_hot else by_class[labels]
        return np.sum(w * x * weights) / weights.sum()

    by_class, labels = np.array([1.0, 20.0, 1.0]), np.arange(300) % 2 * 2
    labels[42] = 1
    with pytest.raises(ad.InputError, match="not a plain mean"):
        ad.data_parallel(loss, threads)(
            1.0, np.arange(300.0), np.eye(3)[labels] if one_hot else labels
        )


@pytest.mark.parametrize("shards", [1, 2, 7])
def test_losses_with_weights_give_the_weighted_mean(executor, shards):
    y = np.where(MASK, Y, np.nan)
    step = ad.data_parallel(lambda w, x, y, m: (errors(w, x, y), m), executor, shards)
    expected = ad.value_and_grad(NOT_MEANS["masked"])(W, X, Y, MASK * np.arange(7))
    for found, wanted in zip(step(W, X, y, MASK * np.arange(7)), expected, strict=True):
        assert_allclose(found, wanted)


def test_a_loss_for_each_row_or_token_is_averaged(threads):
    assert ad.data_parallel(lambda w, x: w * x, threads)(1.0, np.arange(5.0)) == (2, 2)
    tokens = np.array([[1, 2, 0], [6, 0, 0], [0, 0, 0]])
    assert ad.data_parallel(lambda w, t: (w * t, t > 0), threads, 3)(1.0, tokens) == (3, 3)


def test_statistics_per_shard_are_a_choice(threads):
    step = ad.data_parallel(lambda w, x: np.var(w * x), threads, per_shard=True)
    assert step(1.0, np.array([0.0, 2, 10, 14])) == (2.5, 5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rounding_at_a_perfect_fit_is_not_refused(threads, dtype):
    x, w = np.random.default_rng(1).normal(0, 1e3, (50, 40)).astype(dtype), np.ones(40, dtype)
    step = ad.data_parallel(lambda *args: errors(*args).mean(), threads)
    value, gradient = step(w, x, x @ w)
    assert (value < 1e-3, gradient.dtype) == (True, dtype)


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (lambda w, x: (w * x, x[:, None]), "shapes"),
        (lambda w, x: (w * x, w * x), "stop_gradient"),
        (lambda w, x: w * np.ones(3), "one for each row"),
        (lambda w, x: np.mean(w * x.reshape(4, 2)), "any number of rows"),
    ],
)
def test_a_faulty_loss_is_named(threads, loss, message):
    with pytest.raises(ad.AutodiffError, match=message):
        ad.data_parallel(loss, threads)(1.0, np.arange(16.0))


def test_threads_take_turns_at_a_layer_with_a_cache(threads):
    cache = {}

    @ad.custom_gradient
    def square(x):
        cache["x"] = x
        time.sleep(0.002)
        return x * x, lambda g: 2 * g * cache["x"]

    step = ad.data_parallel(lambda w, x: square(w * x), threads, shards=4)
    assert step(1.0, np.arange(4.0)) == (3.5, 7)
