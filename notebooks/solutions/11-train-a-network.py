"""Solutions to lesson 11. Each section replaces the cell of one exercise."""

# ruff: noqa: F821


# %% head
def head_backward(v):
    d = {}
    d["logits"] = (ad.nn.softmax(v.logits) - ad.nn.one_hot(v.Y, 18)) / len(v.Y)
    d["b2"] = d["logits"].sum(axis=0)
    d["W2"] = v.hidden.T @ d["logits"]
    d["hidden"] = d["logits"] @ v.W2.T
    d["scaled"] = d["hidden"] * (1 - v.hidden**2)
    return d


check.head(head_backward, tape, recorded)


# %% batch_norm
def norm_backward(v, d_scaled):
    n = len(v.X)
    d = {}
    d["shift"] = d_scaled.sum(axis=0)
    d["gain"] = np.sum(d_scaled * v.normed, axis=0)
    d["normed"] = d_scaled * v.gain
    d["spread"] = -np.sum(d["normed"] * v.centred, axis=0) / v.spread**2
    d["variance"] = d["spread"] / (2 * v.spread)
    d["centred"] = d["normed"] / v.spread + d["variance"] * 2 * v.centred / n
    d["mean"] = -d["centred"].sum(axis=0)
    d["mixed"] = d["centred"] + d["mean"] / n
    return d


check.batch_norm(norm_backward, tape, recorded)


# %% embedding
def embedding_backward(v, d_mixed):
    d = {}
    d["W1"] = v.joined.T @ d_mixed
    d["joined"] = d_mixed @ v.W1.T
    d["embedded"] = d["joined"].reshape(v.embedded.shape)
    d["table"] = np.zeros_like(v.table)
    np.add.at(d["table"], v.X, d["embedded"])
    return d


check.embedding(embedding_backward, tape, recorded)


# %% by_hand
def by_hand(params, X, Y):
    v = forward(X, Y, **params)
    d = head_backward(v)
    d |= norm_backward(v, d["scaled"])
    d |= embedding_backward(v, d["mixed"])
    return v.loss, {name: d[name] for name in params}


check.by_hand(by_hand, train, loss_of, initial, contexts, following)
