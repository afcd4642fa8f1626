"""Typical wrong answers to lesson 12, each with words of its diagnosis."""

# ruff: noqa: F811, F821


# %% reverse_hvp: inside
def reverse_hvp(f, p, v):
    def slope_along_v(p):
        return np.sum(ad.grad(f)(p))

    return ad.grad(slope_along_v)(p) * v


# %% reverse_hvp: constant
def reverse_hvp(f, p, v):
    def slope_along_v(q):
        return ad.grad(f)(p) @ v

    return ad.grad(slope_along_v)(p)


# %% safe_rate: eigenvalue itself
def largest_safe_rate(f, p):
    v = np.random.default_rng(0).normal(size=p.shape)
    for _ in range(100):
        v = hvp(f, p, v / np.linalg.norm(v))
    return np.linalg.norm(v)


# %% safe_rate: length 1
def largest_safe_rate(f, p):
    v = np.random.default_rng(0).normal(size=p.shape)
    for _ in range(100):
        v = hvp(f, p, v)
    return 2 / np.linalg.norm(v)


# %% after_training: not its derivative with respect to `rate`
def loss_after_training(rate, f, p):
    for _ in range(5):
        p = p - rate * ad.stop_gradient(ad.grad(f)(p))
    return f(p)


# %% after_training: uphill
def loss_after_training(rate, f, p):
    for _ in range(5):
        p = p + rate * ad.grad(f)(p)
    return f(p)


# %% reverse_hvp: rules out `hessian`
def reverse_hvp(f, p, v):
    return ad.hessian(f)(p) @ v


# %% reverse_hvp: rules out `jvp`
reverse_hvp = hvp


# %% safe_rate: rules out `hessian`
def largest_safe_rate(f, p):
    return 2 / np.linalg.eigvalsh(ad.hessian(f)(p)).max()


# %% safe_rate: before you scale it
def largest_safe_rate(f, p):
    v = np.random.randn(len(p))
    for _ in range(100):
        v = hvp(f, p, v)
        v = v / np.linalg.norm(v)
    return 2 / np.linalg.norm(v)


# %% after_training: after 4 steps
def loss_after_training(rate, f, p):
    for _ in range(1, 5):
        p = p - rate * ad.grad(f)(p)
    return f(p)
