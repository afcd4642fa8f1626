"""Typical wrong answers to lesson 7, each with words of its diagnosis."""

# ruff: noqa: F811, F821


# %% scale-rows: missing sum
def scale_backward(g, X, s):
    return g * s, g * X


# %% scale-rows: keepdims
def scale_backward(g, X, s):
    return g * s, np.sum(g * X, axis=1)


# %% embedding: np.add.at
def embed_backward(g, E, words):
    E_bar = np.zeros_like(E)
    E_bar[words] += g
    return E_bar


# %% unbroadcast: size 1
def unbroadcast(g, shape):
    return g.sum(axis=tuple(range(g.ndim - len(shape))))


# %% unbroadcast: a mean
def unbroadcast(g, shape):
    added = tuple(range(g.ndim - len(shape)))
    stretched = tuple(axis for axis, size in enumerate(shape) if size == 1)
    return g.mean(axis=added).mean(axis=stretched, keepdims=True)


# %% embedding: works in place, such as `np.add.at`
def embed_backward(g, E, words):
    return np.add.at(np.zeros_like(E), words, g)
