"""Typical wrong answers to lesson 9, each with words of its diagnosis."""

# ruff: noqa: F811, F821


# %% softsign: A factor of `g` is missing
def softsign_rule(g, y, x):
    return 1 / (1 + np.abs(x)) ** 2


# %% softsign: negative
def softsign_rule(g, y, x):
    return g / (1 + x) ** 2


# %% softmax: diagonal
def softmax_rule(g, y, x):
    return g * y * (1 - y)


# %% kepler: both sides
def kepler(M, e):
    E = M
    for _ in range(60):
        E = M + e * np.sin(E)

    def backward(g):

        M_bar = g
        return M_bar, M_bar * np.sin(E)

    return E, backward


# %% kepler: sign
def kepler(M, e):
    E = M
    for _ in range(60):
        E = M + e * np.sin(E)

    def backward(g):

        M_bar = g / (1 - e * np.cos(E))
        return M_bar, -M_bar * np.sin(E)

    return E, backward


# %% valve: value must pass
def valve(x):
    def backward(g):
        return np.clip(g, -1, 1)

    return np.clip(x, -1, 1), backward


# %% valve: from below
def valve(x):
    def backward(g):
        return np.minimum(g, 1)

    return x, backward


# %% kepler: so divide by it
def kepler(M, e):
    E = M
    for _ in range(60):
        E = M + e * np.sin(E)

    def backward(g):
        return g * (1 - e * np.cos(E)), g * np.sin(E) * (1 - e * np.cos(E))

    return E, backward


# %% softsign: the rule for tanh
def softsign_rule(g, y, x):
    return g * (1 - y**2)


# %% softsign: the denominator as a constant
def softsign_rule(g, y, x):
    return g / (1 + abs(x))


# %% softsign: right where `y` is positive
def softsign_rule(g, y, x):
    return g * (1 - y) ** 2


# %% softsign: with `y` in place of `x`
def softsign_rule(g, y, x):
    return g / (1 + np.abs(y)) ** 2


# %% softmax: with `x` in place of `y`
def softmax_rule(g, y, x):
    return x * (g - np.sum(g * x))


# %% kepler: is right for the gradient of `e`
def kepler(M, e):
    E = M
    for _ in range(60):
        E = M + e * np.sin(E)
    slope = 1 / (1 - e * np.cos(E))
    return E, lambda g: (g * slope * np.sin(E), g * slope)
