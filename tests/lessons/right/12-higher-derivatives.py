"""Other right answers to lesson 12."""

# ruff: noqa: C408, E402, F811, F821, RUF100


# %% reverse_hvp: in one line
def reverse_hvp(f, p, v):
    return ad.grad(lambda q: np.sum(v * ad.grad(f)(q)))(p)


# %% reverse_hvp: by a VJP
def reverse_hvp(f, p, v):
    return ad.vjp(ad.grad(f), p)[1](v)[0]


# %% safe_rate: from the first axis
def largest_safe_rate(f, p):
    v = np.zeros(len(p))
    v[0] = 1
    for _ in range(100):
        v = hvp(f, p, v)
        length = np.sqrt(v @ v)
        v /= length
    return 2 / length


# %% safe_rate: from ones, with the Rayleigh quotient
def largest_safe_rate(f, p):
    v = np.ones_like(p)
    for _ in range(100):
        product = hvp(f, p, v)
        v = product / np.linalg.norm(product)
    return float(2 / (v @ hvp(f, p, v)))


# %% after_training: by recursion
def loss_after_training(rate, f, p, steps=5):
    return loss_after_training(rate, f, p - ad.grad(f)(p) * rate, steps - 1) if steps else f(p)


# %% after_training: with the values
def loss_after_training(rate, f, p):
    for _ in range(6):
        value, gradient = ad.value_and_grad(f)(p)
        p = p + -rate * gradient
    return value
