"""Typical wrong answers to lesson 1, each with words of its diagnosis."""

# ruff: noqa: F811, F821


# %% central-difference: twice the slope
def slope(f, x, h):
    return (f(x + h) - f(x - h)) / h


# %% central-difference: one-sided
def slope(f, x, h):
    return (f(x + h) - f(x)) / h


# %% central-difference: parentheses
def slope(f, x, h):
    return (f(x + h) - f(x - h)) / 2 * h


# %% central-difference: The line `return (f(x + step) - f(x - step)) / (2 * step)` raised NameError
def slope(f, x, h):
    return (f(x + step) - f(x - step)) / (2 * step)


# %% numerical-gradient: every element at once
def numerical_gradient(f, x, h=1e-5):
    return [(f(x + h) - f(x - h)) / (2 * h) for _ in x]


# %% numerical-gradient: changed `x`
def numerical_gradient(f, x, h=1e-5):
    gradient = []
    for i in range(len(x)):
        x[i] += h
        above = f(x)
        x[i] -= 2 * h
        gradient.append((above - f(x)) / (2 * h))
    return gradient


# %% by-calculus: the derivative of the inner `3b`
def partials(a, b, c):
    return -3 * a**2 - 0.5 / np.sqrt(a), np.cos(3 * b) + 2.5 * b**1.5, 1 / c**2


# %% by-calculus: sign is flipped
def partials(a, b, c):
    return -3 * a**2 - 0.5 / np.sqrt(a), 3 * np.cos(3 * b) + 2.5 * b**1.5, -1 / c**2


# %% numerical-gradient: one-sided
def numerical_gradient(f, x, h=1e-5):
    return [(f(x + h * e) - f(x)) / h for e in np.eye(len(x))]


# %% by-calculus: Look again at the derivative with respect to `a`
def partials(a, b, c):
    return -3 * 2 * a - 0.5 / np.sqrt(a), 3 * np.cos(3 * b) + 2.5 * b**1.5, 1 / c**2


# %% by-calculus: rules out `grad`
partials = ad.grad(lambda a, b, c: -(a**3) + np.sin(3 * b) - 1 / c + b**2.5 - a**0.5, (0, 1, 2))


# %% by-calculus: only an approximation
def partials(a, b, c):
    df_dc = (1 / (c - 1e-5) - 1 / (c + 1e-5)) / 2e-5
    return -3 * a**2 - 0.5 / np.sqrt(a), 3 * np.cos(3 * b) + 2.5 * b**1.5, df_dc


# %% numerical-gradient: needs parentheses
def numerical_gradient(f, x, h=1e-5):
    return [(f(x + h * e) - f(x - h * e)) / 2 * h for e in np.eye(len(x))]
