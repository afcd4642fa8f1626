"""Other right answers to lesson 9."""

# ruff: noqa: C408, E402, F811, F821, RUF100


# %% softsign: from the output
def softsign_rule(g, y, x):
    return g * np.square(1 - abs(y))


# %% softsign: by cases
def softsign_rule(g, y, x):
    return g * np.where(x >= 0, 1 + x, 1 - x) ** -2.0


# %% softmax: with the matrix
def softmax_rule(g, y, x):
    return g @ (np.diag(y) - np.outer(y, y))


# %% softmax: with loops
def softmax_rule(g, y, x):
    result = np.zeros(len(y))
    for i, j in np.ndindex(len(y), len(y)):
        result[j] += g[i] * y[i] * ((i == j) - y[j])
    return result


# %% kepler: Newton's method, and the math module
import math


def kepler(M, e):
    E = M
    for _ in range(20):
        E -= (E - e * math.sin(E) - M) / (1 - e * math.cos(E))
    slope = 1 - e * math.cos(E)
    return E, lambda g: [g / slope, g * math.sin(E) / slope]


# %% kepler: by iterating the adjoint
def kepler(M, e):
    E = M
    for _ in range(60):
        E = M + e * np.sin(E)

    def backward(g):
        total = g
        for _ in range(80):
            total = g + total * e * np.cos(E)
        return total, total * (E - M) / e

    return E, backward


# %% valve: minimum and maximum
def valve(x):
    return 1 * x, lambda g: np.maximum(-1, np.minimum(g, 1))


# %% valve: by sign, in a tuple
def valve(x):
    return x, lambda g: (np.where(abs(g) > 1, np.sign(g), g),)
