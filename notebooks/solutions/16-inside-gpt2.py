"""Solutions to lesson 16. Each section replaces the cell of one exercise."""

# ruff: noqa: F821


# %% log_probability
def log_probability(logits_of, embeddings, token):
    logits = logits_of(embeddings)
    return logits[token] - ad.nn.logsumexp(logits)


check.log_probability(log_probability)


# %% signed_scores
def signed_scores(f, embeddings):
    return np.sum(ad.grad(f)(embeddings) * embeddings, axis=1)


check.signed_scores(signed_scores)


# %% integrated_gradients
def integrated_gradients(f, embeddings, baseline, steps):
    move = embeddings - baseline
    fractions = (np.arange(steps) + 0.5) / steps
    gradients = [ad.grad(f)(baseline + fraction * move) for fraction in fractions]
    return np.sum(np.mean(gradients, axis=0) * move, axis=1)


check.integrated_gradients(integrated_gradients)
