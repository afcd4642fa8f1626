"""Solutions to lesson 4. Each section replaces the cell of one exercise."""

# ruff: noqa: F821

# %% other-seed
# v1 does not depend on x2, and v2 = x1 * x2 moves x1 = 2 times as fast as x2 does.
tangents = {"v1": 0, "v2": 2, "v3": np.cos(5), "v4": 0 + 2, "y": 2 - np.cos(5)}

check.other_seed(tangents)


# %% dual-rules
def exp(a):
    return Dual(np.exp(a.value), np.exp(a.value) * a.tangent)


def divide(a, b):
    # One term for each input: its local derivative times its tangent.
    return Dual(a.value / b.value, a.tangent / b.value - a.value / b.value**2 * b.tangent)


check.dual_rules(Dual, exp, divide)


# %% forward-gradient
def forward_gradient(f, x):
    # Each seed moves one element and holds the others fixed.
    return np.array([ad.jvp(f, (x,), (seed,))[1] for seed in np.eye(len(x))])


check.forward_gradient(forward_gradient)
