"""Solutions to lesson 1. Each section replaces the cell of one exercise."""

# ruff: noqa: F821


# %% central-difference
def slope(f, x, h):
    # The two points are 2h apart.
    return (f(x + h) - f(x - h)) / (2 * h)


check.central_difference(slope)


# %% numerical-gradient
def numerical_gradient(f, x, h=1e-5):
    gradient = []
    for i in range(len(x)):
        delta = np.zeros(len(x))
        delta[i] = h
        gradient.append((f(x + delta) - f(x - delta)) / (2 * h))
    return gradient


check.numerical_gradient(numerical_gradient)


# %% by-calculus
def partials(a, b, c):
    df_da = -3 * a**2 - 0.5 / np.sqrt(a)
    df_db = 3 * np.cos(3 * b) + 2.5 * b**1.5  # The chain rule brings out the 3.
    df_dc = 1 / c**2
    return df_da, df_db, df_dc


check.by_calculus(partials)
