"""Typical wrong answers to lesson 11, each with words of its diagnosis."""

# ruff: noqa: F811, F821


# %% head: The 1/N of the mean
def head_backward(v):
    d = {}
    d["logits"] = ad.nn.softmax(v.logits) - ad.nn.one_hot(v.Y, 18)
    d["b2"] = d["logits"].sum(axis=0)
    d["W2"] = v.hidden.T @ d["logits"]
    d["hidden"] = d["logits"] @ v.W2.T
    d["scaled"] = d["hidden"] * (1 - v.hidden**2)
    return d


# %% head: summed over axis 0
def head_backward(v):
    d = {}
    d["logits"] = (ad.nn.softmax(v.logits) - ad.nn.one_hot(v.Y, 18)) / len(v.Y)
    d["b2"] = d["logits"]
    d["W2"] = v.hidden.T @ d["logits"]
    d["hidden"] = d["logits"] @ v.W2.T
    d["scaled"] = d["hidden"] * (1 - v.hidden**2)
    return d


# %% batch_norm: `centred` is used 2 times
def norm_backward(v, d_scaled):
    n = len(v.X)
    d = {}
    d["shift"] = d_scaled.sum(axis=0)
    d["gain"] = np.sum(d_scaled * v.normed, axis=0)
    d["normed"] = d_scaled * v.gain
    d["spread"] = -np.sum(d["normed"] * v.centred, axis=0) / v.spread**2
    d["variance"] = d["spread"] / (2 * v.spread)
    d["centred"] = d["normed"] / v.spread
    d["mean"] = -d["centred"].sum(axis=0)
    d["mixed"] = d["centred"] + d["mean"] / n
    return d


# %% batch_norm: sign
def norm_backward(v, d_scaled):
    n = len(v.X)
    d = {}
    d["shift"] = d_scaled.sum(axis=0)
    d["gain"] = np.sum(d_scaled * v.normed, axis=0)
    d["normed"] = d_scaled * v.gain
    d["spread"] = np.sum(d["normed"] * v.centred, axis=0) / v.spread**2
    d["variance"] = d["spread"] / (2 * v.spread)
    d["centred"] = d["normed"] / v.spread + d["variance"] * 2 * v.centred / n
    d["mean"] = -d["centred"].sum(axis=0)
    d["mixed"] = d["centred"] + d["mean"] / n
    return d


# %% embedding: An index is repeated
def embedding_backward(v, d_mixed):
    d = {}
    d["W1"] = v.joined.T @ d_mixed
    d["joined"] = d_mixed @ v.W1.T
    d["embedded"] = d["joined"].reshape(v.embedded.shape)
    d["table"] = np.zeros_like(v.table)
    d["table"][v.X] += d["embedded"]
    return d


# %% by_hand: same keys
def by_hand(params, X, Y):
    v = forward(X, Y, **params)
    d = head_backward(v)
    d |= norm_backward(v, d["scaled"])
    d |= embedding_backward(v, d["mixed"])
    return v.loss, d


# %% by_hand: disagrees
def by_hand(params, X, Y):
    v = forward(X, Y, **params)
    d = head_backward(v)
    d |= norm_backward(v, d["hidden"])
    d |= embedding_backward(v, d["mixed"])
    return v.loss, {name: d[name] for name in params}


# %% head: not for a batch of 7 or 13
def head_backward(v):
    d = {"logits": (ad.nn.softmax(v.logits) - ad.nn.one_hot(v.Y, 18)) / 32}
    d |= {"b2": d["logits"].sum(0), "W2": v.hidden.T @ d["logits"], "hidden": d["logits"] @ v.W2.T}
    return d | {"scaled": d["hidden"] * (1 - v.hidden**2)}


# %% by_hand: rules out `value_and_grad`
by_hand = ad.value_and_grad(loss_of)


# %% head: is 32, and not 576
def head_backward(v):
    return {"logits": (ad.nn.softmax(v.logits) - ad.nn.one_hot(v.Y, 18)) / v.logits.size}
