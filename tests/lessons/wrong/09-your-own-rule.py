"""Typical wrong answers to lesson 9, each with words of its diagnosis."""

# ruff: noqa: F821


# %% softsign: does not use `g`
def softsign_rule(g, y, x):
    return 1 / (1 + np.abs(x)) ** 2


check.softsign(softsign_rule)


# %% softsign: negative
def softsign_rule(g, y, x):
    return g / (1 + x) ** 2


check.softsign(softsign_rule)


# %% softmax: diagonal
def softmax_rule(g, y, x):
    return g * y * (1 - y)


check.softmax(softmax_rule)


# %% kepler: both sides
def kepler(M, e):
    E = M
    for _ in range(60):
        E = M + e * np.sin(E)

    def backward(g):

        by_M = g
        return by_M, by_M * np.sin(E)

    return E, backward


check.kepler(kepler)


# %% kepler: sign
def kepler(M, e):
    E = M
    for _ in range(60):
        E = M + e * np.sin(E)

    def backward(g):

        by_M = g / (1 - e * np.cos(E))
        return by_M, -by_M * np.sin(E)

    return E, backward


check.kepler(kepler)


# %% valve: value must pass
def valve(x):
    def backward(g):
        return np.clip(g, -1, 1)

    return np.clip(x, -1, 1), backward


check.valve(valve)


# %% valve: from below
def valve(x):
    def backward(g):
        return np.minimum(g, 1)

    return x, backward


check.valve(valve)
