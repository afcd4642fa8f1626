"""Typical wrong answers to lesson 10, each with words of its diagnosis."""

# ruff: noqa: F821


# %% entropy: still computed
def entropy(p):
    return -np.sum(np.where(p > 0, p * np.log(p), 0))


check.entropy(entropy)


# %% entropy: small constant
def entropy(p):
    return -np.sum(p * np.log(p + 1e-12))


check.entropy(entropy)


# %% logsumexp: add it back
def logsumexp(scores):
    top = np.max(scores)
    return np.log(np.sum(np.exp(scores - top)))


check.logsumexp(logsumexp)


# %% logsumexp: overflows
def logsumexp(scores):
    top = np.mean(scores)
    return top + np.log(np.sum(np.exp(scores - top)))


check.logsumexp(logsumexp)


# %% trainable: saturates
def trainable_loss(scores, labels):
    return np.mean(ad.nn.sigmoid(-scores * labels))


check.trainable(trainable_loss)


# %% trainable: away from
def trainable_loss(scores, labels):
    return np.mean(ad.nn.softplus(scores * labels))


check.trainable(trainable_loss)


# %% trainable: flat
def trainable_loss(scores, labels):
    return np.mean(scores * labels < 0)


check.trainable(trainable_loss)
