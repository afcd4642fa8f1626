"""Typical wrong answers to lesson 16, each with words of its diagnosis."""

# ruff: noqa: F811, F821


# %% log_probability: only the logit
def log_probability(logits_of, embeddings, token):
    logits = logits_of(embeddings)
    return logits[token]


# %% log_probability: underflows
def log_probability(logits_of, embeddings, token):
    logits = logits_of(embeddings)
    return logits[token] - np.log(np.sum(np.exp(logits)))


# %% signed_scores: each feature
def signed_scores(f, embeddings):
    return np.sum(ad.grad(f)(embeddings) * embeddings, axis=0)


# %% signed_scores: multiply
def signed_scores(f, embeddings):
    return np.sum(ad.grad(f)(embeddings), axis=1)


# %% integrated_gradients: an extra factor of `steps`
def integrated_gradients(f, embeddings, baseline, steps):
    move = embeddings - baseline
    fractions = (np.arange(steps) + 0.5) / steps
    gradients = [ad.grad(f)(baseline + fraction * move) for fraction in fractions]
    return np.sum(np.sum(gradients, axis=0) * move, axis=1)


# %% integrated_gradients: not by the embeddings
def integrated_gradients(f, embeddings, baseline, steps):
    move = embeddings - baseline
    fractions = (np.arange(steps) + 0.5) / steps
    gradients = [ad.grad(f)(baseline + fraction * move) for fraction in fractions]
    return np.sum(np.mean(gradients, axis=0) * embeddings, axis=1)


# %% integrated_gradients: midpoints
def integrated_gradients(f, embeddings, baseline, steps):
    move = embeddings - baseline
    fractions = np.arange(steps) / steps
    gradients = [ad.grad(f)(baseline + fraction * move) for fraction in fractions]
    return np.sum(np.mean(gradients, axis=0) * move, axis=1)


# %% integrated_gradients: both ends of the line
def integrated_gradients(f, embeddings, baseline, steps):
    d = embeddings - baseline
    g = np.mean([ad.grad(f)(baseline + t * d) for t in np.linspace(0, 1, steps)], axis=0)
    return (g * d).sum(1)
