"""Other right answers to lesson 8."""

# ruff: noqa: C408, E402, F811, F821, RUF100

# %% choose-a-mode: in capitals
modes = {"training": "Reverse", "wing": "Forward", "saliency": "Reverse", "fitting": "Forward"}

# %% choose-a-mode: computed
sizes = dict(training=(1e7, 1), wing=(3, 5e4), saliency=(784, 10), fitting=(4, 500))
modes = {name: "reverse" if n > m else "forward" for name, (n, m) in sizes.items()}


# %% jacobian: it starts with vjp, and fills an array
def jacobian(f, x):
    y, pullback = ad.vjp(f, x)
    J = np.zeros((len(y), len(x)))
    for i, seed in enumerate(np.eye(min(J.shape))):
        if len(x) <= len(y):
            J[:, i] = ad.jvp(f, (x,), (seed,))[1]
        else:
            (J[i],) = pullback(seed)
    return J


# %% jacobian: with vmap
def jacobian(f, x):
    n, m = len(x), len(f(x))
    if n < m:
        return ad.vmap(lambda v: ad.jvp(f, (x,), (v,))[1])(np.eye(n)).T
    return ad.vmap(ad.vjp(f, x)[1])(np.eye(m))[0]


# %% no-matrix: plain NumPy, filling an array
def outer_vjp(v, u):
    total = float(np.dot(np.asarray(u), np.asarray(v)))
    result = np.zeros(len(v))
    for j in range(len(v)):
        result[j] = total * v[j]
    return result


# %% no-matrix: plain Python
def outer_vjp(v, u):
    total = sum(a * b for a, b in zip(u, v, strict=True))
    return [total * each for each in v]
