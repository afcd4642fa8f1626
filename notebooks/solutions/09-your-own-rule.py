"""Solutions to lesson 9. Each section replaces the cell of one exercise."""

# ruff: noqa: F821


# %% softsign
def softsign_rule(g, y, x):
    return g / (1 + np.abs(x)) ** 2


check.softsign(softsign_rule)


# %% softmax
def softmax_rule(g, y, x):
    return y * (g - np.sum(g * y))


check.softmax(softmax_rule)


# %% kepler
def kepler(M, e):
    E = M
    for _ in range(60):
        E = M + e * np.sin(E)

    def backward(g):
        # dE - e cos(E) dE - sin(E) de = dM
        M_bar = g / (1 - e * np.cos(E))
        return M_bar, M_bar * np.sin(E)

    return E, backward


check.kepler(kepler)


# %% valve
def valve(x):
    def backward(g):
        return np.clip(g, -1, 1)

    return x, backward


check.valve(valve)
