"""Tapes to draw, shared by the tests and the benchmark."""

import numpy as np

import autodiff as ad


def baydin():
    x1 = ad.tensor(2.0)
    x2 = ad.tensor(5.0)
    with ad.Tape() as tape:
        y = np.log(x1) + x1 * x2 - np.sin(x2)
    tape.gradient(y, [x1, x2])
    return tape


def softmax(z):
    e = np.exp(z - z.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def mlp():
    random = np.random.default_rng(0)
    x = random.normal(size=(4, 3)).round(1)
    labels = np.array([0, 1, 1, 0])

    def loss(W1, b1, W2):
        h = np.tanh(x @ W1 + b1)
        p = softmax(h @ W2)
        return -np.log(p[np.arange(4), labels]).mean()

    shapes = [(3, 4), (4,), (4, 2)]
    return ad.record(loss, *[random.normal(size=shape).round(1) for shape in shapes])


def rnn(steps=100):
    random = np.random.default_rng(0)
    xs = random.normal(size=(steps, 4))

    def cell(h, x, W, U):
        return np.tanh(h @ W + x @ U)

    def loss(W, U, h):
        for x in xs:
            h = cell(h, x, W, U)
        return (h**2).sum()

    return ad.record(loss, random.normal(size=(8, 8)) / 3, random.normal(size=(4, 8)), np.zeros(8))


def two_layers():
    """A network of eleven ops, written without functions."""
    random = np.random.default_rng(0)
    X, Y = random.normal(size=(5, 3)), random.normal(size=(5, 2))

    def loss(W1, b1, W2, b2, W3, b3):
        h1 = np.tanh(X @ W1 + b1)
        h2 = np.tanh(h1 @ W2 + b2)
        prediction = h2 @ W3 + b3
        return np.mean((prediction - Y) ** 2)

    shapes = [(3, 4), (4,), (4, 4), (4,), (4, 2), (2,)]
    return ad.record(loss, *[random.normal(size=shape) for shape in shapes])


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def lstm(steps=8):
    random = np.random.default_rng(0)
    xs = random.normal(size=(steps, 3))

    def cell(x, h, c, p):
        i = sigmoid(x @ p["Wi"] + h @ p["Ui"] + p["bi"])
        f = sigmoid(x @ p["Wf"] + h @ p["Uf"] + p["bf"])
        o = sigmoid(x @ p["Wo"] + h @ p["Uo"] + p["bo"])
        g = np.tanh(x @ p["Wg"] + h @ p["Ug"] + p["bg"])
        c = f * c + i * g
        return o * np.tanh(c), c

    def loss(p, h, c):
        for x in xs:
            h, c = cell(x, h, c, p)
        return np.sum((h - 0.5) ** 2)

    shapes = {"W": (3, 4), "U": (4, 4), "b": (4,)}
    p = {kind + gate: random.normal(size=shapes[kind]) for gate in "ifog" for kind in shapes}
    return ad.record(loss, p, np.zeros(4), np.zeros(4))


def exploding(steps=30):
    """The loss is the last thing that each iteration computes, and its gradient stays 1."""

    def cell(h, w):
        return h * w

    def run(h, w):
        loss = 0.0
        for _ in range(steps):
            h = cell(h, w)
            loss = loss + np.sum((h - 0.5) ** 2)
        return loss

    return ad.record(run, np.array([1e-3, 2e-3]), 1.4)


def logistic():
    X, y = np.array([[1.0, 2.0], [-1.0, 0.5], [0.5, -1.0]]), np.array([1.0, 0.0, 1.0])

    def loss(w, b):
        z = X @ w + b
        p = 1 / (1 + np.exp(-z))
        return -np.mean(y * np.log(p) + (1 - y) * np.log(1 - p))

    return ad.record(loss, np.array([0.5, -0.5]), 0.1)


def transformer(blocks=6, width=32, length=16):
    random = np.random.default_rng(0)

    def layer_norm(x, gain):
        centred = x - x.mean(axis=-1, keepdims=True)
        return gain * centred / np.sqrt((centred**2).mean(axis=-1, keepdims=True) + 1e-5)

    def attention(x, p):
        q, k, v = x @ p["Wq"], x @ p["Wk"], x @ p["Wv"]
        weights = softmax(q @ k.T / width**0.5)
        return weights @ v @ p["Wo"]

    def feed_forward(x, p):
        return np.maximum(x @ p["W1"] + p["b1"], 0) @ p["W2"]

    def block(x, p):
        x = x + attention(layer_norm(x, p["g1"]), p)
        return x + feed_forward(layer_norm(x, p["g2"]), p)

    def loss(embedding, layers, tokens):
        x = embedding[tokens[:-1]]
        for p in layers:
            x = block(x, p)
        probabilities = softmax(x @ embedding.T)
        return -np.log(probabilities[np.arange(length), tokens[1:]]).mean()

    def layer():
        matrices = ["Wq", "Wk", "Wv", "Wo", "W1", "W2"]
        weights = {name: random.normal(size=(width, width)) / width for name in matrices}
        return weights | {name: np.ones(width) for name in ["b1", "g1", "g2"]}

    embedding = random.normal(size=(50, width)) / 4
    tokens = random.integers(50, size=length + 1)
    return ad.record(loss, embedding, [layer() for _ in range(blocks)], tokens)


def scalar_loop(ops=10_000):
    def run(w, b, h):
        for _ in range(ops // 3):
            h = np.tanh(h * w + b)
        return h

    return ad.record(run, 0.9, 0.1, 0.5)


def unstructured(ops=1000):
    """Straight-line code in which each op takes two earlier values at random. It has no file."""
    random = np.random.default_rng(0)
    lines = ["def f(a0, a1):"]
    for i in range(2, ops + 2):
        other = random.integers(i)
        forms = [f"a{i - 1} - a{other}", f"np.sin(a{i - 1})", f"a{i - 1} * a{other}"]
        lines.append(f"    a{i} = {forms[i % 3]}")
    namespace = {"np": np}
    exec("\n".join([*lines, f"    return a{ops + 1}"]), namespace)
    return ad.record(namespace["f"], 0.3, 0.7)


def two_replicas():
    device = ad.ParallelDevice(2)
    w = ad.tensor(3.0)
    with ad.Tape() as tape:
        x = device.pack([1.0, 2.0])
        local = (w * x) ** 2
        total = ad.all_reduce(local)
        loss, _ = device.unpack(total)
    tape.gradient(loss, w)
    return tape


def data_parallel():
    """The example of lesson 15."""
    device = ad.ParallelDevice(2)
    w = ad.tensor(3.0)
    x = device.pack([1.0, 2.0])
    with ad.Tape() as tape:
        copy = device.place(w)
        y = copy * x
        local = y**2
        shared = ad.all_reduce(local, "mean")
        loss, _ = device.unpack(shared)
    tape.gradient(loss, w)
    return tape


def two_blocks():
    return transformer(2)


MODELS = [two_layers, mlp, rnn, lstm, two_blocks]
