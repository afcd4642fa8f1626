"""Typical wrong answers to lesson 16, each with words of its diagnosis."""

# ruff: noqa: F821


# %% log_probability: only the logit
def log_probability(logits_of, embeddings, token):
    logits = logits_of(embeddings)
    return logits[token]


check.log_probability(log_probability)


# %% log_probability: underflows
def log_probability(logits_of, embeddings, token):
    logits = logits_of(embeddings)
    return logits[token] - np.log(np.sum(np.exp(logits)))


check.log_probability(log_probability)


# %% signed_scores: each feature
def signed_scores(f, embeddings):
    return np.sum(ad.grad(f)(embeddings) * embeddings, axis=0)


check.signed_scores(signed_scores)


# %% signed_scores: multiply
def signed_scores(f, embeddings):
    return np.sum(ad.grad(f)(embeddings), axis=1)


check.signed_scores(signed_scores)


# %% integrated_gradients: divide by `steps`
def integrated_gradients(f, embeddings, baseline, steps):
    move = embeddings - baseline
    fractions = (np.arange(steps) + 0.5) / steps
    gradients = [ad.grad(f)(baseline + fraction * move) for fraction in fractions]
    return np.sum(np.sum(gradients, axis=0) * move, axis=1)


check.integrated_gradients(integrated_gradients)


# %% integrated_gradients: not by the embeddings
def integrated_gradients(f, embeddings, baseline, steps):
    move = embeddings - baseline
    fractions = (np.arange(steps) + 0.5) / steps
    gradients = [ad.grad(f)(baseline + fraction * move) for fraction in fractions]
    return np.sum(np.mean(gradients, axis=0) * embeddings, axis=1)


check.integrated_gradients(integrated_gradients)


# %% integrated_gradients: midpoints
def integrated_gradients(f, embeddings, baseline, steps):
    move = embeddings - baseline
    fractions = np.arange(steps) / steps
    gradients = [ad.grad(f)(baseline + fraction * move) for fraction in fractions]
    return np.sum(np.mean(gradients, axis=0) * move, axis=1)


check.integrated_gradients(integrated_gradients)
