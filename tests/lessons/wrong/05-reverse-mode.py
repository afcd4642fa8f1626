"""Typical wrong answers to lesson 5, each with words of its diagnosis."""

# ruff: noqa: F811, F821

# %% copy-and-swap: missing upstream gradient
gradients = {"f": 4, "d": -2, "c": -2, "e": -2, "b": 2, "a": -3}

# %% copy-and-swap: needs the other factor
gradients = {"f": 4, "d": -2, "c": -2, "e": -2, "b": 6, "a": ...}

# %% route: only to the larger input
gradients = {"product": 2, "larger": 2, "x": -8, "y": 6, "z": 2, "w": 2}


# %% backward-pass: Likely slip in `z` (missing upstream gradient)
def backward(w, b, x, t):
    z = w * x + b
    y = np.tanh(z)
    y_bar = y - t
    z_bar = 1 - y**2
    return 0.5 * (y - t) ** 2, {"y": y_bar, "z": z_bar, "w": ..., "b": ...}


# %% copy-and-swap: Credit: 1 of 6 parts
gradients = {"f": 4}

# %% copy-and-swap: Credit: 5 of 6 parts
gradients = {"f": 4, "d": 2, "c": 2, "e": 2, "b": 4, "a": -6}


# %% backward-pass: rules out `grad`
def backward(w, b, x, t):
    z = w * x + b
    z_bar = ad.grad(lambda z: 0.5 * (np.tanh(z) - t) ** 2)(z)
    y_bar = np.tanh(z) - t
    return 0.5 * y_bar**2, {"y": y_bar, "z": z_bar, "w": z_bar * x, "b": z_bar}


# %% backward-pass: starts from a wrong gradient earns its credit
def backward(w, b, x, t):
    z = w * x + b
    y = np.tanh(z)
    dz = (y - t) * (1 - z**2)
    return (y - t) ** 2 / 2, {"y": y - t, "z": dz, "w": x * dz, "b": dz}
