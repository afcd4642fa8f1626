import numpy as np
import pytest
from numpy.testing import assert_allclose

import autodiff as ad

device = ad.ParallelDevice(2)


def values(tensor, on=device):
    return [part.tolist() for part in on.unpack(tensor)]


@pytest.mark.parametrize(
    ("op", "given", "result"),
    [
        ("sum", (1, 2), 3),
        ("prod", (7, 9), 63),
        ("mean", (1, 2), 1.5),
        ("min", (7, 9), 7),
        ("max", (7, 9), 9),
    ],
)
def test_every_replica_gets_the_reduction(op, given, result):
    assert values(ad.all_reduce(device.pack(given), op)) == [result, result]


def test_an_ordinary_tensor_is_replicated():
    variable = ad.tensor(20.0)
    variable += device.pack([3.0, -2.0])
    assert values(variable) == [23, 18]
    assert repr(variable) == f"{device.name}(tensor(23.), tensor(18.))"


def test_devices_nest():
    inner = ad.ParallelDevice(2)

    def triple(w, last):
        pair, single = device.unpack(device.pack([inner.pack([1.0, 2.0]), last]) * w)
        return ad.tensor([*inner.unpack(pair), single])

    assert triple(3, 3.0).tolist() == [3, 6, 9]
    for mode in "reverse", "forward":
        by_w, by_last = ad.jacobian(triple, (0, 1), mode)(3.0, 3.0)
        assert (by_w.tolist(), by_last.tolist()) == ([1, 2, 3], [0, 0, 3])


def test_a_parallel_source_gets_a_parallel_gradient_and_an_ordinary_one_the_sum():
    w, x, unused = ad.tensor(3.0), device.pack([1.0, 2.0]), device.pack([1.0, 2.0])
    with ad.Tape() as tape:
        y = w * x + w + x
    by_w, by_x, by_unused = tape.gradient(y, [w, x, unused], unconnected="zeros")
    assert (by_w, values(by_x), values(by_unused)) == (5, [4, 4], [0, 0])


@pytest.mark.parametrize("op", ["sum", "mean", "prod", "min", "max"])
def test_collectives_differentiate_like_the_plain_reduction(op):
    x = np.array([[0.0, 2.0, 3.0], [4.0, 2.0, -1.0]])

    def on_replicas(x):
        first, second = device.unpack(np.sin(ad.all_reduce(device.pack(x), op)))
        return (first + 2 * second).sum()

    def plainly(x):
        return 3 * np.sin(getattr(np, op)(x, axis=0)).sum()

    for derive in ad.grad, ad.hessian, lambda f: ad.jacobian(f, mode="forward"):
        assert_allclose(derive(on_replicas)(x), derive(plainly)(x), atol=1e-12)


@pytest.mark.parametrize("rows", [4, 20_000])
def test_a_data_parallel_step_equals_the_whole_batch(rows):
    rng = np.random.default_rng(0)
    W, X, labels = rng.normal(size=(3, 2)), rng.normal(size=(rows, 3)), rng.integers(2, size=rows)

    def loss(W, X, labels):
        return np.tanh(X @ W + W[0])[np.arange(len(X)), labels].mean()

    def on_replicas(W):
        local = loss(W, device.pack(np.split(X, 2)), device.pack(np.split(labels, 2)))
        return device.unpack(ad.all_reduce(local, "mean"))[0]

    expected = ad.grad(loss)(W, X, labels)
    assert_allclose(ad.grad(on_replicas)(W), expected)
    assert_allclose(ad.vmap(ad.grad(ad.recompute(on_replicas)))(W[None])[0], expected)


def test_an_operation_can_be_placed_and_knows_its_replica():
    operation = ad.Operation("Sum").add_input(np.ones((2, 3))).set_attr_int("axis", 1)
    (y,) = operation.set_device(device).execute()
    assert values(y + device.replica_index) == [[3, 3], [4, 4]]


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda x: ad.ParallelDevice(0), "not 0"),
        (lambda x: device.pack([1.0]), "2 replicas.*1 values"),
        (lambda x: device.pack([1.0, np.float32(1)]), "float64, float32"),
        (lambda x: device.pack([[1.0], [1.0, 2.0]]), r"\(1,\), \(2,\)"),
        (lambda x: device.pack([x, 1.0]), "already"),
        (lambda x: device.unpack(ad.tensor(1.0)), "ordinary"),
        (lambda x: ad.ParallelDevice(2).unpack(x), device.name),
        (lambda x: x + ad.ParallelDevice(2).pack([1.0, 2.0]), "two devices"),
        (lambda x: ad.all_reduce(ad.tensor(1.0)), r"device\.pack"),
        (lambda x: ad.all_reduce(x, "median"), "'sum', 'mean'"),
        (lambda x: x.item(), "unpack"),
        (lambda x: ad.Operation("Neg").set_device("cpu"), "ParallelDevice"),
    ],
)
def test_misuse_is_named(attempt, message):
    with pytest.raises(ad.AutodiffError, match=message):
        attempt(device.pack([1.0, 2.0]))


def test_a_failure_names_its_replica_and_leaves_the_device_usable():
    with pytest.raises(ad.NumericsError, match="replica 1"):
        ad.check_numerics(device.pack([1.0, np.nan]))
    assert values(ad.check_numerics(device.pack([1.0, 2.0]))) == [1, 2]
