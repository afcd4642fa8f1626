"""Typical wrong answers to lesson 5, each with words of its diagnosis."""

# ruff: noqa: F821

# %% copy-and-swap: missing upstream gradient
gradients = {"f": 4, "d": -2, "c": -2, "e": -2, "b": 2, "a": -3}

check.copy_and_swap(ad.record(chain, 2.0, -3.0, 10.0, -2.0), gradients)

# %% copy-and-swap: wrong factor of a product
gradients = {"f": 4, "d": -2, "c": -2, "e": -2, "b": 6, "a": ...}

check.copy_and_swap(ad.record(chain, 2.0, -3.0, 10.0, -2.0), gradients)

# %% route: only to the larger input
gradients = {"product": 2, "larger": 2, "x": -8, "y": 6, "z": 2, "w": 2}

check.route(ad.record(circuit, 3.0, -4.0, 2.0, -1.0), gradients)


# %% backward-pass: Likely slip in `z` (missing upstream gradient)
def backward(w, b, x, t):
    z = w * x + b
    y = np.tanh(z)
    y_bar = y - t
    z_bar = 1 - y**2
    return 0.5 * (y - t) ** 2, {"y": y_bar, "z": z_bar, "w": ..., "b": ...}


check.backward_pass(backward)
