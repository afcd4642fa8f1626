"""Typical wrong answers to lesson 4, each with words of its diagnosis."""

# ruff: noqa: F821

# %% other-seed: for the seed on `x1`
tangents = {"v1": 0.5, "v2": 2, "v3": 0.284, "v4": 2.5, "y": 2.216}

check.other_seed(tangents)

# %% other-seed: subtracted
tangents = {"v1": 0, "v2": 2, "v3": 0.284, "v4": 2, "y": 2.284}

check.other_seed(tangents)


# %% dual-rules: multiply it by `a.tangent`
def exp(a):
    return Dual(np.exp(a.value), np.exp(a.value))


def divide(a, b):
    return Dual(a.value / b.value, a.tangent / b.value - a.value / b.value**2 * b.tangent)


check.dual_rules(Dual, exp, divide)


# %% dual-rules: `b` as a constant
def exp(a):
    return Dual(np.exp(a.value), np.exp(a.value) * a.tangent)


def divide(a, b):
    return Dual(a.value / b.value, a.tangent / b.value)


check.dual_rules(Dual, exp, divide)


# %% forward-gradient: sum of the partial derivatives
def forward_gradient(f, x):
    return ad.jvp(f, (x,), (np.ones(len(x)),))[1]


check.forward_gradient(forward_gradient)


# %% forward-gradient: the value of `f`
def forward_gradient(f, x):
    return [ad.jvp(f, (x,), (seed,))[0] for seed in np.eye(len(x))]


check.forward_gradient(forward_gradient)
