"""Other right answers to lesson 15."""

# ruff: noqa: C408, E402, F811, F821, RUF100


# %% combine: a matrix product
def combine(gradients, rows):
    return np.array(rows) / np.sum(rows) @ np.stack(gradients)


# %% combine: a running mean, in place
def combine(gradients, rows):
    mean, seen = gradients[0], rows[0]
    for gradient, count in zip(gradients[1:], rows[1:], strict=True):
        seen += count
        mean += (gradient - mean) * count / seen
    return mean


# %% replica_step: it averages the new weights
def replica_step(loss, w, x, y, rate):
    return ad.all_reduce(w - rate * ad.grad(loss)(w, x, y), "mean")


# %% replica_step: it counts the replicas
def replica_step(loss, w, x, y, rate):
    _, gradient = ad.value_and_grad(loss)(w, x, y)
    return w - rate * ad.all_reduce(gradient, "sum") / ad.all_reduce(0 * w + 1, "sum")


# %% synced_norm: from the mean square
def synced_norm(x):
    mean = ad.all_reduce(x.mean(0), "mean")
    variance = ad.all_reduce((x * x).mean(0), "mean") - mean**2
    return (x - mean) * (variance + 1e-5) ** -0.5


# %% synced_norm: variance within and between the shards
def synced_norm(x):
    own = np.mean(x, axis=0, keepdims=True)
    mean = ad.all_reduce(own, "mean")
    variance = ad.all_reduce(np.var(x, axis=0) + (own - mean) ** 2, "mean")
    return (x - mean) / np.sqrt(1e-5 + variance)
