"""Typical wrong answers to lesson 1, each with words of its diagnosis."""

# ruff: noqa: F821


# %% central-difference: twice the slope
def slope(f, x, h):
    return (f(x + h) - f(x - h)) / h


check.central_difference(slope)


# %% central-difference: one-sided
def slope(f, x, h):
    return (f(x + h) - f(x)) / h


check.central_difference(slope)


# %% central-difference: brackets
def slope(f, x, h):
    return (f(x + h) - f(x - h)) / 2 * h


check.central_difference(slope)


# %% central-difference: The line `return (f(x + step) - f(x - step)) / (2 * step)` raised NameError
def slope(f, x, h):
    return (f(x + step) - f(x - step)) / (2 * step)


check.central_difference(slope)


# %% numerical-gradient: every element at once
def numerical_gradient(f, x, h=1e-5):
    return [(f(x + h) - f(x - h)) / (2 * h) for _ in x]


check.numerical_gradient(numerical_gradient)


# %% numerical-gradient: changed `x`
def numerical_gradient(f, x, h=1e-5):
    gradient = []
    for i in range(len(x)):
        x[i] += h
        above = f(x)
        x[i] -= 2 * h
        gradient.append((above - f(x)) / (2 * h))
    return gradient


check.numerical_gradient(numerical_gradient)


# %% by-calculus: the slope of the inner `3b`
def partials(a, b, c):
    return -3 * a**2 - 0.5 / np.sqrt(a), np.cos(3 * b) + 2.5 * b**1.5, 1 / c**2


check.by_calculus(partials)


# %% by-calculus: sign is flipped
def partials(a, b, c):
    return -3 * a**2 - 0.5 / np.sqrt(a), 3 * np.cos(3 * b) + 2.5 * b**1.5, -1 / c**2


check.by_calculus(partials)
