"""Other right answers to lesson 1."""

# ruff: noqa: C408, E402, F811, F821, RUF100


# %% central-difference: the mean of two one-sided differences
def slope(f, x, h):
    right, left = (f(x + h) - f(x)) / h, (f(x) - f(x - h)) / h
    return float(right + left) / 2


# %% central-difference: by NumPy
def slope(f, x, h):
    return np.gradient([f(x - h), f(x), f(x + h)], h)[1]


# %% numerical-gradient: it changes x and restores it
def numerical_gradient(f, x, h=1e-5):
    gradient = np.empty_like(x)
    for i, old in enumerate(x.tolist()):
        x[i] = old + h
        above = f(x)
        x[i] = old - h
        gradient[i] = (above - f(x)) / 2 / h
        x[i] = old
    return gradient


# %% numerical-gradient: in one line
def numerical_gradient(f, x, h=1e-6):
    return tuple(0.5 * (f(x + h * e) - f(x - h * e)) / h for e in np.identity(x.size))


# %% by-calculus: with the math module
import math


def partials(a, b, c):
    return [
        -3 * a * a - 1 / (2 * math.sqrt(a)),
        3 * math.cos(3 * b) + 5 * b * math.sqrt(b) / 2,
        c**-2,
    ]


# %% by-calculus: as an array
def partials(a, b, c):
    return np.array(
        [-(6 * a**2.5 + 1) / 2 / a**0.5, np.cos(b * 3) * 3 + 2.5 * b ** (3 / 2), 1 / c / c]
    )
