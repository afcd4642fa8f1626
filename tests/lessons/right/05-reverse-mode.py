"""Other right answers to lesson 5."""

# ruff: noqa: C408, E402, F811, F821, RUF100

# %% copy-and-swap: with the seed as well
gradients = {"L": 1, "a": 6.0, "b": -4.0, "c": -2.0, "d": -2.0, "e": -2.0, "f": 4.0}

# %% copy-and-swap: step by step
gradients = {"f": 2 * -3 + 10, "d": -2}
gradients["c"] = gradients["e"] = gradients["d"]
gradients["a"], gradients["b"] = gradients["e"] * np.array([-3, 2])

# %% route: floats
gradients = {"w": 0.0, "z": 2.0, "y": 6.0, "x": -8.0, "larger": 2.0, "product": 2.0}

# %% route: with comparisons
gradients = dict(product=2, larger=2, x=-8, y=6, z=2 * (2 > -1), w=2 * (-1 > 2))

# %% backward-pass: with the math module
import math


def backward(w, b, x, t):
    z = w * x + b
    error = math.tanh(z) - t
    z_bar = error / math.cosh(z) ** 2
    return error * error / 2, {"y": error, "z": z_bar, "w": x * z_bar, "b": z_bar}


# %% backward-pass: with more gradients than were asked for
def backward(w, b, x, t):
    y = np.tanh(w * x + b)
    d = {"loss": 1.0, "t": t - y, "y": y - t}
    d["b"] = d["z"] = d["y"] * (1 - y) * (1 + y)
    d["w"], d["x"] = d["z"] * x, d["z"] * w
    return 0.5 * (y - t) ** 2, d
