"""The worked examples of well-known courses give the numbers that their students expect."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import autodiff as ad
from autodiff.analysis.graph import Graph


def check(f, point, value, gradient, decimals=12):
    """Both modes give these figures, once rounded as the course prints them."""
    point = np.array(point, float)
    assert_allclose(f(*point), value, 0, 0.5 * 10.0**-decimals)
    for mode in ("reverse", "forward"):
        found = ad.jacobian(lambda x: f(*x), mode=mode)(point)
        assert_allclose(found, gradient, 0, 0.5 * 10.0**-decimals)


def sigmoid_op_by_op(x):
    return 1 / (1 + np.exp(-x))


def test_cs231n_first_circuit():
    check(lambda x, y, z: (x + y) * z, (-2, 5, -4), -12, (-4, -4, 3))


def test_cs231n_neuron_op_by_op_and_fused():
    for sigmoid in (sigmoid_op_by_op, ad.nn.sigmoid):

        def neuron(w0, w1, w2, x0, x1, sigmoid=sigmoid):
            return sigmoid(w0 * x0 + w1 * x1 + w2)

        check(neuron, (2, -3, -3, -1, -2), 0.73, (-0.20, -0.39, 0.20, 0.39, -0.59), decimals=2)


def test_cs231n_gates():
    check(lambda x, y, z, w: 2 * (x * y + np.maximum(z, w)), (3, -4, 2, -1), -20, (-8, 6, 2, 0))


def test_cs231n_staged_example():
    def f(x, y):
        return (x + ad.nn.sigmoid(y)) / (ad.nn.sigmoid(x) + (x + y) ** 2)

    check(f, (3, -4), 1.5456, (2.0596, 1.5922), decimals=4)


def test_micrograd_expression():
    check(lambda a, b, c, f: (a * b + c) * f, (2, -3, 10, -2), -8, (6, -4, -2, 4))


def test_micrograd_neuron():
    def neuron(x1, x2, w1, w2, b):
        return np.tanh(x1 * w1 + x2 * w2 + b)

    check(neuron, (2, 0, -3, 1, 6.8813735870195432), 0.7071, (-1.5, 0.5, 1, 0, 0.5), decimals=4)


def test_micrograd_value_used_twice():
    check(lambda a: a + a, (3,), 6, (2,))


def test_micrograd_calculus_exercise():
    def f(a, b, c):
        return -(a**3) + np.sin(3 * b) - 1 / c + b**2.5 - np.sqrt(a)

    check(f, (2, 3, 4), 6.33636, (-12.35355, 10.25699, 0.0625), decimals=5)


def test_micrograd_softmax_exercise():
    def by_hand(*logits):
        counts = [np.exp(logit) for logit in logits]
        return -np.log(counts[3] / sum(counts))

    def fused(*logits):
        return -np.log(ad.nn.softmax(np.stack(logits))[3])

    for loss in (by_hand, fused):
        check(loss, (0, 3, -2, 1), 2.17552, (0.04177, 0.83902, 0.00565, -0.88645), decimals=5)


def test_makemore_embedding_and_paired_indexing():
    contexts, labels = np.array([[0, 0], [2, 0]]), np.array([1, 0])

    def loss(table):
        logits = table[contexts].sum(1)
        counts = np.exp(logits - logits.max(1, keepdims=True))
        probabilities = counts * counts.sum(1, keepdims=True) ** -1
        return -np.log(probabilities)[range(2), labels].mean()

    assert_allclose(ad.grad(loss)(np.zeros((3, 2))), [[0.25, -0.25], [0, 0], [-0.25, 0.25]])


def test_csc413_jacobian_and_its_products():
    v, x, ones = np.array([1.0, 2, 3]), np.array([0.5, -1, 2]), np.ones(3)

    def f(x):
        return np.outer(v, v) @ x

    assert_array_equal(ad.jacobian(f)(x), np.outer(v, v))
    assert_array_equal(ad.vjp(f, x)[1](ones)[0], (6, 12, 18))
    assert_array_equal(ad.jvp(lambda x: v * (v @ x), (x,), (ones,))[1], (6, 12, 18))


def test_d2l_dot_product_and_detach():
    x = np.arange(4.0)
    assert_array_equal(ad.grad(lambda x: 2 * np.dot(x, x))(x), (0, 4, 8, 12))
    assert_array_equal(ad.grad(lambda x: np.sum(ad.stop_gradient(x * x) * x))(x), x * x)


def test_d2l_control_flow_that_depends_on_the_data():
    def f(a):
        b = a * 2
        while np.linalg.norm(b) < 1000:
            b = b * 2
        return b if b.sum() > 0 else 100 * b

    check(f, (3,), 1536, (512,))
    check(f, (-3,), -153600, (51200,))


def test_baydin_tables():
    def nodes(x1, x2):
        v1 = np.log(x1)
        v2 = x1 * x2
        v3 = np.sin(x2)
        v4 = v1 + v2
        v5 = v4 - v3
        return [x1, x2, v1, v2, v3, v4, v5]

    values, tangents = ad.jvp(nodes, (2.0, 5.0), (1.0, 0.0))
    assert_array_equal(np.round(values, 3), (2, 5, 0.693, 10, -0.959, 10.693, 11.652))
    assert_array_equal(tangents, (1, 0, 0.5, 5, 0, 5.5, 5.5))

    with ad.Tape() as tape:
        v = nodes(ad.tensor(2.0), ad.tensor(5.0))
    assert_array_equal(np.round(tape.gradient(v[-1], v), 3), (5.5, 1.716, 1, 1, -1, 1, 1))

    steps = Graph(tape).steps
    for x, partial_sums in ((v[0], (5, 5.5)), (v[1], (-0.284, 1.716))):
        totals = [
            step.total for step in steps if step.record.inputs[step.position].serial == x.serial
        ]
        assert_array_equal(np.round(totals, 3), partial_sums)
