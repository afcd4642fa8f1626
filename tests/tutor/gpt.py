"""A small GPT with 37 arrays of parameters."""

import numpy as np

from autodiff import nn

TOKENS = np.random.default_rng(0).integers(50, size=(4, 17))
WIDTH, HEADS = 32, 4


def parameters():
    rng = np.random.default_rng(1)

    def dense(rows, columns):
        return {"w": rng.normal(size=(rows, columns)) / np.sqrt(rows), "b": np.zeros(columns)}

    def norm():
        return {"scale": np.ones(WIDTH), "shift": np.zeros(WIDTH)}

    def block():
        layers = {name: dense(WIDTH, WIDTH) for name in ("q", "k", "v", "out")}
        mlp = {"up": dense(WIDTH, 4 * WIDTH), "down": dense(4 * WIDTH, WIDTH)}
        return {"ln1": norm(), **layers, "ln2": norm(), **mlp}

    tables = {"tokens": rng.normal(size=(50, WIDTH)), "places": rng.normal(size=(16, WIDTH))}
    head = dense(WIDTH, 50)["w"]
    return {**tables, "blocks": [block(), block()], "ln": norm(), "head": head}


def dense(x, layer):
    return x @ layer["w"] + layer["b"]


def attention(x, p):
    q, k, v = (dense(x, p[name]).reshape(4, 16, HEADS, -1).swapaxes(1, 2) for name in "qkv")
    scores = np.where(np.tri(16, dtype=bool), q @ k.mT / np.sqrt(WIDTH / HEADS), -np.inf)
    return dense((nn.softmax(scores) @ v).swapaxes(1, 2).reshape(x.shape), p["out"])


def loss(p):
    x = p["tokens"][TOKENS[:, :-1]] + p["places"]
    for block in p["blocks"]:
        x = x + attention(nn.layer_norm(x, **block["ln1"]), block)
        hidden = dense(nn.layer_norm(x, **block["ln2"]), block["up"])
        x = x + dense(nn.gelu(hidden, approximate=True), block["down"])
    return nn.cross_entropy(nn.layer_norm(x, **p["ln"]) @ p["head"], TOKENS[:, 1:])
