"""Other right answers to lesson 11."""

# ruff: noqa: C408, E402, F811, F821, RUF100


# %% head: in plain NumPy, in place
def head_backward(v):
    g = np.exp(v.logits)
    g /= g.sum(1, keepdims=True)
    g[range(len(g)), v.Y] -= 1
    g /= len(g)
    hidden = g @ v.W2.T
    scaled = hidden / np.cosh(v.scaled) ** 2
    return {"logits": g, "b2": g.sum(0), "W2": v.hidden.T @ g, "hidden": hidden, "scaled": scaled}


# %% head: by einsum
def head_backward(v):
    errors = ad.nn.softmax(v.logits) - np.eye(18)[v.Y]
    d = {"logits": errors / v.Y.size, "b2": errors.mean(axis=0)}
    d["W2"] = np.einsum("nh,nc->hc", v.hidden, d["logits"])
    d["hidden"] = np.einsum("nc,hc->nh", d["logits"], v.W2)
    d["scaled"] = d["hidden"] - d["hidden"] * np.tanh(v.scaled) ** 2
    return d


# %% batch_norm: the fused formula
def norm_backward(v, d_scaled):
    g = d_scaled * v.gain
    d = {"shift": d_scaled.sum(0), "gain": (d_scaled * v.normed).sum(0), "normed": g}
    d["spread"] = -(g * v.normed).sum(0) / v.spread
    d["variance"] = 0.5 * d["spread"] * (v.variance + 1e-5) ** -0.5
    d["centred"] = (g - v.normed * (g * v.normed).mean(0)) / v.spread
    d["mean"] = -g.sum(0) / v.spread
    d["mixed"] = d["centred"] - d["centred"].mean(0)
    return d


# %% batch_norm: with +=
def norm_backward(v, d_scaled):
    ones = np.ones(len(d_scaled))
    d = {
        "shift": ones @ d_scaled,
        "gain": ones @ (v.normed * d_scaled),
        "normed": v.gain * d_scaled,
    }
    d["centred"] = d["normed"] / v.spread
    d["spread"] = ones @ (d["normed"] * -v.centred / (v.variance + 1e-5))
    d["variance"] = d["spread"] / v.spread / 2
    d["centred"] += 2 / len(ones) * v.centred * d["variance"]
    d["mixed"] = d["centred"].copy()
    d["mean"] = -ones @ d["centred"]
    d["mixed"] += d["mean"] / len(ones)
    return d


# %% embedding: with loops
def embedding_backward(v, d_mixed):
    joined = d_mixed @ v.W1.T
    embedded, table = joined.reshape(-1, 3, 4), 0 * v.table
    for i, j in np.ndindex(v.X.shape):
        table[v.X[i, j]] += embedded[i, j]
    return {"W1": v.joined.T @ d_mixed, "joined": joined, "embedded": embedded, "table": table}


# %% embedding: a one-hot matrix
def embedding_backward(v, d_mixed):
    d = {"W1": (d_mixed.T @ v.joined).T, "joined": (v.W1 @ d_mixed.T).T}
    d["embedded"] = np.stack(np.split(d["joined"], 3, axis=1), axis=1)
    d["table"] = np.eye(18)[v.X.ravel()].T @ d["joined"].reshape(-1, 4)
    return d


# %% by_hand: each gradient by name
def by_hand(params, X, Y):
    v = forward(X, Y, **params)
    head = head_backward(v)
    norm = norm_backward(v, head["scaled"])
    first = embedding_backward(v, norm["mixed"])
    gradients = dict(b2=head["b2"], W2=head["W2"], shift=norm["shift"], gain=norm["gain"])
    return float(v.loss), dict(gradients, W1=first["W1"], table=first["table"])


# %% by_hand: a loop
def by_hand(params, X, Y):
    v = forward(X, Y, **params)
    d = head_backward(v)
    for backward, name in [(norm_backward, "scaled"), (embedding_backward, "mixed")]:
        d.update(backward(v, d[name]))
    return loss_of(params, X, Y), {name: g for name, g in d.items() if name in params}
