"""Other right answers to lesson 16."""

# ruff: noqa: C408, E402, F811, F821, RUF100


# %% log_probability: by log_softmax
def log_probability(logits_of, embeddings, token):
    return ad.nn.log_softmax(logits_of(embeddings))[token]


# %% log_probability: shifted by hand
def log_probability(logits_of, embeddings, token):
    logits = logits_of(embeddings)
    weights = np.exp(logits - logits.max())
    return np.log(weights[token] / weights.sum())


# %% signed_scores: a list
def signed_scores(f, embeddings):
    return [g @ x for g, x in zip(ad.grad(f)(embeddings), embeddings, strict=True)]


# %% signed_scores: by scaling each token
def signed_scores(f, embeddings):
    return ad.grad(lambda scales: f(scales[:, None] * embeddings))(np.ones(len(embeddings)))


# %% integrated_gradients: a running total
def integrated_gradients(f, embeddings, baseline, steps):
    step, total = (embeddings - baseline) / steps, 0
    baseline += step / 2
    for _ in range(steps):
        total += np.einsum("ij,ij->i", ad.grad(f)(baseline), step)
        baseline += step
    return total


# %% integrated_gradients: with vmap
def integrated_gradients(f, embeddings, baseline, steps):
    path = np.linspace(baseline, embeddings, 2 * steps + 1)[1::2]
    return (ad.vmap(ad.grad(f))(path).mean(0) * (embeddings - baseline)).sum(-1)
