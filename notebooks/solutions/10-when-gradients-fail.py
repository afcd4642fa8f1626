"""Solutions to lesson 10. Each section replaces the cell of one exercise."""

# ruff: noqa: F821


# %% entropy
def entropy(p):
    safe = np.where(p > 0, p, 1.0)
    return -np.sum(p * np.log(safe))


check.entropy(entropy)


# %% logsumexp
def logsumexp(scores):
    top = np.max(scores)
    return top + np.log(np.sum(np.exp(scores - top)))


check.logsumexp(logsumexp)


# %% trainable
def trainable_loss(scores, labels):
    return np.mean(ad.nn.softplus(-scores * labels))


check.trainable(trainable_loss)
