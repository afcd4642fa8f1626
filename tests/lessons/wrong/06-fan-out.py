"""Typical wrong answers to lesson 6, each with words of its diagnosis."""

# ruff: noqa: F811, F821


# %% add-the-shares: the term through `sig_x` is missing
def staged(x, y):
    sig_x, sig_y = ad.nn.sigmoid(x), ad.nn.sigmoid(y)
    bottom = sig_x + (x + y) ** 2
    out = (x + sig_y) / bottom
    both_bar = -out / bottom * 2 * (x + y)
    x_bar = 1 / bottom + both_bar
    y_bar = both_bar + sig_y * (1 - sig_y) / bottom
    return out, {"x": x_bar, "y": y_bar}


# %% safe-order: `a` goes before `b`
order = ["y", "c", "a", "d", "b"]

# %% safe-order: Find another
order = ["y", "d", "c", "b", "a"]


# %% sweep: only one of its two contributions
def sweep(records, target):
    gradients = {target: 1.0}
    for output, edges in reversed(records):
        for name, local in edges:
            gradients[name] = gradients.get(output, 0.0) * local
    return gradients


# %% sweep: newest record first
def sweep(records, target):
    gradients = {target: 1.0}
    for output, edges in records:
        for name, local in edges:
            gradients[name] = gradients.get(name, 0.0) + gradients.get(output, 0.0) * local
    return gradients


# %% sweep: does not lead to the target
def sweep(records, target):
    gradients = {target: 1.0}
    for output, edges in reversed(records):
        for name, local in edges:
            gradients[name] = gradients.get(name, 0.0) + gradients[output] * local
    return gradients


# %% sweep: need not be the last record
def sweep(records, target):
    gradients = {records[-1][0]: 1.0}
    for output, edges in reversed(records):
        for name, local in edges:
            gradients[name] = gradients.get(name, 0.0) + gradients.get(output, 0.0) * local
    return gradients


# %% add-the-shares: The gradient of `bottom` is used in place of that of `sig_y`
def staged(x, y):
    sig_x, sig_y = ad.nn.sigmoid(x), ad.nn.sigmoid(y)
    bottom = sig_x + (x + y) ** 2
    out = (x + sig_y) / bottom
    both_bar = -out / bottom * 2 * (x + y)
    return out, {"y": both_bar - out / bottom * sig_y * (1 - sig_y)}
