"""Solutions to lesson 15. Each section replaces the cell of one exercise."""

# ruff: noqa: F821


# %% combine
def combine(gradients, rows):
    total = sum(count * gradient for gradient, count in zip(gradients, rows, strict=True))
    return total / sum(rows)


check.combine(combine)


# %% replica_step
def replica_step(loss, w, x, y, rate):
    own = ad.grad(loss)(w, x, y)
    return w - rate * ad.all_reduce(own, "mean")


check.replica_step(replica_step)


# %% synced_norm
def synced_norm(x):
    centred = x - ad.all_reduce(np.mean(x, axis=0), "mean")
    variance = ad.all_reduce(np.mean(centred**2, axis=0), "mean")
    return centred / np.sqrt(variance + 1e-5)


check.synced_norm(synced_norm)
