"""Typical wrong answers to lesson 8, each with words of its diagnosis."""

# ruff: noqa: F821

# %% choose-a-mode: `wing` has 3 inputs and 50,000 outputs
modes = {"training": "reverse", "wing": "reverse", "saliency": "reverse", "fitting": "reverse"}

check.choose_a_mode(modes)


# %% jacobian: transpose
def jacobian(f, x):
    return np.array([ad.jvp(f, (x,), (seed,))[1] for seed in np.eye(len(x))])


check.jacobian(jacobian)


# %% jacobian: forward mode needs only
def jacobian(f, x):
    y, pull_back = ad.vjp(f, x)
    return np.array([pull_back(seed)[0] for seed in np.eye(len(y))])


check.jacobian(jacobian)


# %% jacobian: reverse mode needs only
def jacobian(f, x):
    return np.array([ad.jvp(f, (x,), (seed,))[1] for seed in np.eye(len(x))]).T


check.jacobian(jacobian)


# %% no-matrix: shape (5, 5)
def outer_vjp(v, u):
    return u @ np.outer(v, v)


check.no_matrix(outer_vjp)


# %% no-matrix: only the diagonal
def outer_vjp(v, u):
    return u * v * v


check.no_matrix(outer_vjp)
