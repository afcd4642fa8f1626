"""Typical wrong answers to lesson 8, each with words of its diagnosis."""

# ruff: noqa: F811, F821

# %% choose-a-mode: `wing` has 3 inputs and 50,000 outputs
modes = {"training": "reverse", "wing": "reverse", "saliency": "reverse", "fitting": "reverse"}


# %% jacobian: transpose
def jacobian(f, x):
    return np.array([ad.jvp(f, (x,), (seed,))[1] for seed in np.eye(len(x))])


# %% jacobian: forward mode needs only
def jacobian(f, x):
    y, pull_back = ad.vjp(f, x)
    return np.array([pull_back(seed)[0] for seed in np.eye(len(y))])


# %% jacobian: reverse mode needs only
def jacobian(f, x):
    return np.array([ad.jvp(f, (x,), (seed,))[1] for seed in np.eye(len(x))]).T


# %% no-matrix: builds the matrix
def outer_vjp(v, u):
    return u @ np.outer(v, v)


# %% no-matrix: only the diagonal
def outer_vjp(v, u):
    return u * v * v


# %% jacobian: rules out `jacobian`
def jacobian(f, x):
    return ad.jacobian(f, mode="forward" if len(x) < len(f(x)) else "reverse")(x)


# %% jacobian: there is an extra axis
def jacobian(f, x):
    n, m = len(x), len(f(x))
    if n < m:
        return np.array([ad.jvp(f, (x,), (e,))[1] for e in np.eye(n)]).T
    _, back = ad.vjp(f, x)
    return np.array([back(e) for e in np.eye(m)])


# %% no-matrix: with `v` and `u` swapped
def outer_vjp(v, u):
    return (u @ v) * u
