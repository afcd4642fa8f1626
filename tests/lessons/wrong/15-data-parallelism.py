"""Typical wrong answers to lesson 15, each with words of its diagnosis."""

# ruff: noqa: F811, F821


# %% combine: mean of the means
def combine(gradients, rows):
    return sum(gradients) / len(gradients)


# %% combine: summed loss
def combine(gradients, rows):
    total = sum(count * gradient for gradient, count in zip(gradients, rows, strict=True))
    return total


# %% replica_step: drifted apart
def replica_step(loss, w, x, y, rate):
    own = ad.grad(loss)(w, x, y)
    return w - rate * own


# %% replica_step: 3 times too long
def replica_step(loss, w, x, y, rate):
    own = ad.grad(loss)(w, x, y)
    return w - rate * ad.all_reduce(own, "sum")


# %% synced_norm: own mean
def synced_norm(x):
    centred = x - ad.all_reduce(np.mean(x, axis=0), "mean")
    variance = ad.all_reduce(np.var(x, axis=0), "mean")
    return centred / np.sqrt(variance + 1e-5)


# %% synced_norm: only its own rows
def synced_norm(x):
    return (x - np.mean(x, axis=0)) / np.sqrt(np.var(x, axis=0) + 1e-5)


# %% synced_norm: The epsilon is missing
def synced_norm(x):
    centred = x - ad.all_reduce(np.mean(x, axis=0), "mean")
    return centred / np.sqrt(ad.all_reduce(np.mean(centred**2, axis=0), "mean"))
