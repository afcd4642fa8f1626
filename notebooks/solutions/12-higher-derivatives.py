"""Solutions to lesson 12. Each section replaces the cell of one exercise."""

# ruff: noqa: F821


# %% reverse_hvp
def reverse_hvp(f, p, v):
    def slope_along_v(p):
        return ad.grad(f)(p) @ v

    return ad.grad(slope_along_v)(p)


check.reverse_hvp(reverse_hvp)


# %% safe_rate
def largest_safe_rate(f, p):
    v = np.random.default_rng(0).normal(size=p.shape)
    for _ in range(100):
        v = hvp(f, p, v / np.linalg.norm(v))
    return 2 / np.linalg.norm(v)


check.safe_rate(largest_safe_rate)


# %% after_training
def loss_after_training(rate, f, p):
    for _ in range(5):
        p = p - rate * ad.grad(f)(p)
    return f(p)


check.after_training(loss_after_training)
