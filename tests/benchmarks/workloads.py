"""The programs that the engine benchmark differentiates, each written once for every engine.

A workload takes a scale (1, or 10 for ten times the work) and gives `(loss, params, data)`.
`loss(xp, params, *data)` takes its functions from `xp`, which holds each engine's best idiom.
"""

from itertools import pairwise

import numpy as np

rng = np.random.default_rng(0)


def normal(*shape, dtype=np.float32):
    return (rng.standard_normal(shape) / np.sqrt(shape[0] if shape else 1)).astype(dtype)


def examples(*shape, dtype=np.float32):
    return rng.standard_normal(shape).astype(dtype)


def scalar_loop(scale):
    def loss(xp, params):
        x, w, b = params
        for _ in range(50 * scale):
            x = (x * w + b) * 0.5 + x * x * 0.25
        return x

    return loss, [np.float64(0.3), np.float64(0.8), np.float64(0.1)], ()


def spring(scale):
    """A second scalar loop. It also subtracts, divides and raises to a power."""

    def loss(xp, params):
        x, stiffness, damping = params
        v = 0.0
        for _ in range(33 * scale):
            v = v - (stiffness * x + damping * v + x**3) / 100
            x = x + v / 100
        return x

    return loss, [np.float64(0.3), np.float64(0.8), np.float64(0.1)], ()


def logistic_regression(scale):
    def loss(xp, params, X, y):
        w, b = params
        p = xp.sigmoid(X @ w + b)
        return -(y * xp.log(p) + (1 - y) * xp.log(1 - p)).mean()

    X = examples(100 * scale, 10)
    return loss, [normal(10), normal(1)], (X, (X[:, 0] > 0).astype(np.float32))


def _layers(*sizes):
    return [p for m, n in pairwise(sizes) for p in (normal(m, n), normal(n))]


def _small_mlp_loss(xp, params, X, y):
    W1, b1, W2, b2, W3, b3 = params
    h = xp.tanh(xp.affine(xp.tanh(xp.affine(X, W1, b1)), W2, b2))
    return ((xp.affine(h, W3, b3) - y) ** 2).mean()


def small_mlp(scale):
    """2-16-16-1"""
    rows = 32 * scale
    return _small_mlp_loss, _layers(2, 16, 16, 1), (examples(rows, 2), examples(rows, 1))


def rnn(scale):
    def loss(xp, params, xs, h):
        Wx, Wh, b = params
        for x in xs:
            h = xp.tanh(xp.affine(x, Wx, b) + h @ Wh)
        return (h**2).mean()

    params = [normal(8, 32), 1.1 * normal(32, 32), normal(32)]
    return loss, params, (examples(20 * scale, 4, 8) / 8, examples(4, 32))


def lstm(scale):
    def loss(xp, params, xs, h, c):
        Wx, Wh, b = params
        total = 0
        for x in xs:
            i, f, o, g = xp.quarters(xp.affine(x, Wx, b) + h @ Wh)
            c = xp.sigmoid(f) * c + xp.sigmoid(i) * xp.tanh(g)
            h = xp.sigmoid(o) * xp.tanh(c)
            total = total + h
        return (total**2).mean()

    params = [normal(8, 128), normal(32, 128), normal(128)]
    return loss, params, (examples(20 * scale, 4, 8), examples(4, 32), examples(4, 32))


def attention(scale):
    def loss(xp, params, x):
        Wq, Wk, Wv, Wo = params
        weights = xp.softmax((x @ Wq) @ (x @ Wk).T / 8)
        return ((x + weights @ (x @ Wv) @ Wo) ** 2).mean()

    tokens = 32 if scale == 1 else 192
    return loss, [normal(64, 64) for _ in range(4)], (examples(tokens, 64),)


def wide_mlp(scale):
    """784-256-10"""

    def loss(xp, params, X, labels):
        W1, b1, W2, b2 = params
        return xp.cross_entropy(xp.affine(xp.relu(xp.affine(X, W1, b1)), W2, b2), labels)

    rows = 64 * scale
    return loss, _layers(784, 256, 10), (examples(rows, 784), rng.integers(10, size=rows))


def convnet(scale):
    def loss(xp, params, images, labels):
        K1, K2, W, b = params
        h = xp.max_pool(xp.relu(xp.conv(images, K1)))
        h = xp.relu(xp.conv(h, K2))
        return xp.cross_entropy(xp.affine(h.reshape(len(labels), -1), W, b), labels)

    rows = 8 * scale
    params = [normal(8, 1, 3, 3), normal(16, 8, 3, 3) / 2, *_layers(16 * 25, 10)]
    return loss, params, (examples(rows, 1, 16, 16), rng.integers(10, size=rows))


def embedding(scale):
    def loss(xp, params, tokens, labels):
        table, W, b = params
        return xp.cross_entropy(xp.affine(xp.lookup(table, tokens).reshape(-1, 48), W, b), labels)

    rows, words = 32 * scale, 1000 * scale
    data = rng.integers(words, size=(rows, 3)), rng.integers(27, size=rows)
    return loss, [examples(words, 16), *_layers(48, 27)], data


def element_loop(scale):
    def loss(xp, params):
        (x,) = params
        total = 0.0
        for i in range(len(x) - 1):
            total = total + x[i] * x[i + 1]
        return total

    return loss, [examples(100 * scale, dtype=float)], ()


def gaussian_process(scale):
    def loss(xp, params, distances, identity, y):
        length, signal, noise = map(xp.exp, params)
        K = signal * xp.exp(-distances / length) + noise * identity
        return y @ xp.solve(K, y) / 2 + xp.log_det(K) / 2

    x = examples(30 if scale == 1 else 100, dtype=float)
    data = (x[:, None] - x) ** 2, np.eye(len(x)), np.sin(3 * x)
    return loss, [np.float64(0.1), np.float64(0.2), np.float64(-2)], data


def hessian(scale):
    """Of Rosenbrock's function, in 100 variables and then 316."""

    def loss(xp, x):
        return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()

    return loss, examples(100 if scale == 1 else 316, dtype=float), ()


def per_example_gradients(scale):
    rows = 32 * scale
    return _small_mlp_loss, _layers(2, 16, 16, 1), (examples(rows, 1, 2), examples(rows, 1, 1))


def pendulum(scale):
    def loss(xp, params):
        angle, gravity = params
        speed = 0.0
        for _ in range(40 * scale):
            speed = speed - 0.01 * gravity * xp.sin(angle)
            angle = angle + 0.01 * speed
        return 1 - xp.cos(angle)

    return loss, [np.float64(1.0), np.float64(9.81)], ()


def matrix_factorisation(scale):
    def loss(xp, params, ratings, seen):
        U, V = params
        return (seen * (U @ V.T - ratings) ** 2).sum() + 0.1 * ((U * U).sum() + (V * V).sum())

    ratings = examples(20 * scale, 30)
    return loss, [normal(20 * scale, 4), normal(30, 4)], (ratings, np.float32(ratings > 0))


def gaussian_mixture(scale):
    def loss(xp, params, x):
        means, log_widths, scores = params
        z = (x - means) * xp.exp(-log_widths)
        weights = xp.exp(scores) / xp.exp(scores).sum()
        return -xp.log(xp.exp(-0.5 * z * z - log_widths) @ weights).mean()

    return (
        loss,
        [examples(3, dtype=float) for _ in range(3)],
        (examples(100 * scale, 1, dtype=float),),
    )


ADDED_AFTER_TUNING = [pendulum, matrix_factorisation, gaussian_mixture]
TUNED = [
    scalar_loop,
    spring,
    logistic_regression,
    small_mlp,
    rnn,
    lstm,
    attention,
    wide_mlp,
    convnet,
    embedding,
    element_loop,
    gaussian_process,
    hessian,
    per_example_gradients,
]
