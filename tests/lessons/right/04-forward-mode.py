"""Other right answers to lesson 4."""

# ruff: noqa: C408, E402, F811, F821, RUF100

# %% other-seed: rounded
tangents = {"v1": 0, "v2": 2, "v3": 0.284, "v4": 2, "y": 1.716}

# %% other-seed: with the seed, in another order
tangents = {"y": 2 - 0.28366, "v4": 2.0, "v3": 0.28366, "v2": 2.0, "v1": 0.0, "x2": 1}

# %% dual-rules: the quotient rule, and the math module
import math


def exp(a):
    value = math.exp(a.value)
    return Dual(value, a.tangent * value)


def divide(a, b):
    return Dual(a.value / b.value, (a.tangent * b.value - a.value * b.tangent) / b.value**2)


# %% dual-rules: by Dual's own product
def exp(a):
    return Dual(np.exp(a.value), 0) * Dual(1, a.tangent)


def divide(a, b):
    return a * Dual(1 / b.value, -b.tangent / b.value**2)


# %% forward-gradient: a list
def forward_gradient(f, x):
    gradient = []
    for i in range(len(x)):
        seed = np.zeros_like(x)
        seed[i] = 1
        _, tangent = ad.jvp(f, (x,), (seed,))
        gradient.append(float(tangent))
    return gradient


# %% forward-gradient: all seeds at once
def forward_gradient(f, x):
    return ad.vmap(lambda seed: ad.jvp(f, (x,), (seed,))[1])(np.eye(len(x)))
