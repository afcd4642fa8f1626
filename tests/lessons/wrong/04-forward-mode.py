"""Typical wrong answers to lesson 4, each with words of its diagnosis."""

# ruff: noqa: F811, F821

# %% other-seed: for the seed on `x1`
tangents = {"v1": 0.5, "v2": 2, "v3": 0.284, "v4": 2.5, "y": 2.216}

# %% other-seed: subtracted
tangents = {"v1": 0, "v2": 2, "v3": 0.284, "v4": 2, "y": 2.284}


# %% dual-rules: multiply it by `a.tangent`
def exp(a):
    return Dual(np.exp(a.value), np.exp(a.value))


def divide(a, b):
    return Dual(a.value / b.value, a.tangent / b.value - a.value / b.value**2 * b.tangent)


# %% dual-rules: `b` as a constant
def exp(a):
    return Dual(np.exp(a.value), np.exp(a.value) * a.tangent)


def divide(a, b):
    return Dual(a.value / b.value, a.tangent / b.value)


# %% forward-gradient: sum of the partial derivatives
def forward_gradient(f, x):
    return ad.jvp(f, (x,), (np.ones(len(x)),))[1]


# %% forward-gradient: the value of `f`
def forward_gradient(f, x):
    return [ad.jvp(f, (x,), (seed,))[0] for seed in np.eye(len(x))]


# %% forward-gradient: rules out `grad`
def forward_gradient(f, x):
    return ad.grad(f)(x)


# %% forward-gradient: rules out `jacobian`
def forward_gradient(f, x):
    return ad.jacobian(f, mode="forward")(x)


# %% forward-gradient: asks for forward mode
def forward_gradient(f, x):
    return [(f(x + e) - f(x - e)) / 2e-5 for e in 1e-5 * np.eye(len(x))]


# %% other-seed: Credit: 4 of 5 parts
tangents = {"v1": 0, "v2": 2, "v3": 0.996, "v4": 2, "y": 1.004}


# %% dual-rules: the square of `b.value`
def exp(a):
    return Dual(np.exp(a.value), np.exp(a.value) * a.tangent)


def divide(a, b):
    return Dual(a.value / b.value, (a.tangent * b.value - a.value * b.tangent) / b.value)
