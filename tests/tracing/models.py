"""Small models as a learner writes them. Each maker returns a loss and its arguments."""

import numpy as np

import autodiff as ad


def logistic_loss(params, X, y):
    z = X @ params["w"] + params["b"]
    losses = np.logaddexp(0, z) - y * z
    return losses.mean()


def mlp_loss(params, X, labels):
    z = X @ params["W1"] + params["b1"]
    h = ad.nn.relu(z)
    logits = h @ params["W2"] + params["b2"]
    return ad.nn.cross_entropy(logits, labels)


def rnn_loss(params, xs, target):
    h = np.zeros_like(target)
    for x in xs:
        z = x @ params["Wx"] + h @ params["Wh"] + params["b"]
        h = np.tanh(z)
    error = h - target
    return np.mean(error**2)


def attention_loss(params, X, target):
    Q = X @ params["Wq"]
    K = X @ params["Wk"]
    V = X @ params["Wv"]
    scores = Q @ K.T / K.shape[1] ** 0.5
    weights = ad.nn.softmax(scores)
    error = weights @ V - target
    return np.mean(error**2)


def _normal(rng, **shapes):
    return {name: rng.normal(0, 0.1, shape) for name, shape in shapes.items()}


def logistic(examples=256, features=20):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(examples, features)), rng.integers(0, 2, examples).astype(float)
    return logistic_loss, (_normal(rng, w=features, b=()), X, y)


def mlp(examples=64, inputs=16, hidden=32, classes=10):
    rng = np.random.default_rng(0)
    params = _normal(rng, W1=(inputs, hidden), b1=hidden, W2=(hidden, classes), b2=classes)
    X, labels = rng.normal(size=(examples, inputs)), rng.integers(0, classes, examples)
    return mlp_loss, (params, X, labels)


def rnn(steps=20, examples=16, inputs=8, hidden=32):
    rng = np.random.default_rng(0)
    params = _normal(rng, Wx=(inputs, hidden), Wh=(hidden, hidden), b=hidden)
    xs, target = rng.normal(size=(steps, examples, inputs)), rng.normal(size=(examples, hidden))
    return rnn_loss, (params, xs, target)


def attention(tokens=64, width=64):
    rng = np.random.default_rng(0)
    params = _normal(rng, Wq=(width, width), Wk=(width, width), Wv=(width, width))
    return attention_loss, (params, *rng.normal(size=(2, tokens, width)))
