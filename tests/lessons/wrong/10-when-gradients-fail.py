"""Typical wrong answers to lesson 10, each with words of its diagnosis."""

# ruff: noqa: F811, F821


# %% entropy: still computed
def entropy(p):
    return -np.sum(np.where(p > 0, p * np.log(p), 0))


# %% entropy: Keep it out of the log
def entropy(p):
    return -np.sum(p * np.log(p + 1e-12))


# %% logsumexp: add it back
def logsumexp(scores):
    top = np.max(scores)
    return np.log(np.sum(np.exp(scores - top)))


# %% logsumexp: overflows
def logsumexp(scores):
    top = np.mean(scores)
    return top + np.log(np.sum(np.exp(scores - top)))


# %% trainable: saturates
def trainable_loss(scores, labels):
    return np.mean(ad.nn.sigmoid(-scores * labels))


# %% trainable: away from
def trainable_loss(scores, labels):
    return np.mean(ad.nn.softplus(scores * labels))


# %% trainable: flat
def trainable_loss(scores, labels):
    return np.mean(scores * labels < 0)


# %% logsumexp: rules out `logsumexp`
logsumexp = ad.nn.logsumexp


# %% logsumexp: rules out `log_softmax`
def logsumexp(scores):
    return scores[0] - ad.nn.log_softmax(scores)[0]


# %% trainable: costs no more than the right score
def trainable_loss(scores, labels):
    return np.mean(scores**2)
