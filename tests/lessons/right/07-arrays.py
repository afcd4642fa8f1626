"""Other right answers to lesson 7."""

# ruff: noqa: C408, E402, F811, F821, RUF100


# %% scale-rows: by einsum
def scale_backward(g, X, s):
    return s * g, np.einsum("ij,ij->i", g, X)[:, None]


# %% scale-rows: in place
def scale_backward(g, X, s):
    X *= g
    g *= s
    return [g, X @ np.ones((X.shape[1], 1))]


# %% embedding: a loop
def embed_backward(g, E, words):
    E_bar = np.zeros(E.shape)
    for row, word in zip(g, words, strict=True):
        E_bar[word] += row
    return E_bar


# %% embedding: a one-hot matrix
def embed_backward(g, E, words):
    return np.eye(len(E))[words].T @ g


# %% unbroadcast: an axis at a time
def unbroadcast(g, shape):
    while g.ndim > len(shape):
        g = g.sum(0)
    for axis, size in enumerate(shape):
        if size != g.shape[axis]:
            g = g.sum(axis, keepdims=True)
    return g


# %% unbroadcast: one sum and a reshape
def unbroadcast(g, shape):
    padded = (1,) * (g.ndim - len(shape)) + shape
    return np.sum(g, tuple(i for i, n in enumerate(padded) if n == 1)).reshape(shape)
