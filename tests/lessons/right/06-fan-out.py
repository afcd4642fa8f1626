"""Other right answers to lesson 6."""

# ruff: noqa: C408, E402, F811, F821, RUF100

# %% add-the-shares: the quotient rule, with the math module
import math


def staged(x, y):
    s, t = 1 / (1 + math.exp(-x)), 1 / (1 + math.exp(-y))
    top, bottom = x + t, s + (x + y) ** 2
    x_bar = (bottom - top * (s * (1 - s) + 2 * (x + y))) / bottom**2
    y_bar = (t * (1 - t) * bottom - top * 2 * (x + y)) / bottom**2
    return top / bottom, {"x": x_bar, "y": y_bar}


# %% add-the-shares: with +=
def staged(x, y):
    sig_x, sig_y = ad.nn.sigmoid(x), ad.nn.sigmoid(y)
    bottom = sig_x + (x + y) ** 2
    out = (x + sig_y) / bottom
    x_bar = y_bar = -out / bottom * 2 * (x + y)
    x_bar += 1 / bottom
    x_bar -= out / bottom * (sig_x - sig_x**2)
    y_bar += (sig_y - sig_y**2) / bottom
    return out, {"x": x_bar, "y": y_bar}


# %% safe-order: the long branch first
order = ["y", "d", "b", "c", "a"]

# %% safe-order: a string
order = "ycdba"


# %% sweep: it skips what has no gradient
def sweep(records, target):
    gradients = {target: 1}
    for output, edges in records[::-1]:
        if output not in gradients:
            continue
        for name, local in edges:
            gradients.setdefault(name, 0)
            gradients[name] += local * gradients[output]
    return gradients


# %% sweep: it uses up the records
from collections import defaultdict


def sweep(records, target):
    gradients = defaultdict(float, {target: 1.0})
    while records:
        output, edges = records.pop()
        for name, local in edges:
            gradients[name] += gradients[output] * local
    return gradients
