"""Other right answers to lesson 10."""

# ruff: noqa: C408, E402, F811, F821, RUF100


# %% entropy: a mask
def entropy(p):
    possible = p[p != 0]
    return -(possible @ np.log(possible))


# %% entropy: it adds 1 to the zeros
def entropy(p):
    return np.sum(p * np.log(1 / (p + (p == 0)))) + 0.0


# %% logsumexp: a constant shift
def logsumexp(scores):
    top = ad.stop_gradient(scores.max())
    return np.log(np.exp(scores - top).sum()) + top


# %% logsumexp: a pair at a time
def logsumexp(scores):
    total = scores[0]
    for score in scores[1:]:
        total = np.logaddexp(total, score)
    return total


# %% trainable: the hinge loss
def trainable_loss(scores, labels):
    return np.sum(np.maximum(0, 1 - labels * scores))


# %% trainable: the squared error
def trainable_loss(scores, labels):
    return np.mean((scores - labels) ** 2)


# %% trainable: the exponential loss
def trainable_loss(scores, labels):
    return np.exp(-scores * labels).mean()


# %% trainable: the perceptron loss
def trainable_loss(scores, labels):
    return np.mean(ad.nn.relu(-scores * labels))
