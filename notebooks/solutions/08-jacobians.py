"""Solutions to lesson 8. Each section replaces the cell of one exercise."""

# ruff: noqa: F821

# %% choose-a-mode
# Forward mode takes a pass for each input, and reverse mode one for each output.
modes = {"training": "reverse", "wing": "forward", "saliency": "reverse", "fitting": "forward"}

check.choose_a_mode(modes)


# %% jacobian
def jacobian(f, x):
    n, m = len(x), len(f(x))
    if n < m:
        columns = [ad.jvp(f, (x,), (seed,))[1] for seed in np.eye(n)]
        return np.stack(columns, axis=1)
    _, pullback = ad.vjp(f, x)
    return np.stack([pullback(seed)[0] for seed in np.eye(m)])


check.jacobian(jacobian)


# %% no-matrix
def outer_vjp(v, u):
    # Move the parentheses: u (v vᵀ) = (u · v) vᵀ, and u · v is a single number.
    return (u @ v) * v


check.no_matrix(outer_vjp)
