"""Solutions to lesson 7. Each section replaces the cell of one exercise."""

# ruff: noqa: F821


# %% scale-rows
def scale_backward(g, X, s):
    X_bar = g * s
    # s was stretched along axis 1. Sum over it, and keep it, so that the shape is (n, 1).
    s_bar = np.sum(g * X, axis=1, keepdims=True)
    return X_bar, s_bar


check.scale_rows(scale, scale_backward)


# %% embedding
def embed_backward(g, E, words):
    E_bar = np.zeros_like(E)
    np.add.at(E_bar, words, g)
    return E_bar


check.embedding(embed, embed_backward)


# %% unbroadcast
def unbroadcast(g, shape):
    added = tuple(range(g.ndim - len(shape)))
    stretched = tuple(axis for axis, size in enumerate(shape) if size == 1)
    return g.sum(axis=added).sum(axis=stretched, keepdims=True)


check.unbroadcast(unbroadcast)
