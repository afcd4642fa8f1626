"""Other right answers to lesson 19."""

# ruff: noqa: F811, F821


# %% minimum: from the Hessian
def minimum_derivative(cost, x, a):
    H = ad.hessian(lambda z: cost(z[0], z[1]))(np.array([x, a]))
    return -H[0, 1] / H[0, 0]


# %% minimum: the mixed derivative in the other order
def minimum_derivative(cost, x, a):
    return -ad.grad(ad.grad(cost, 1), 0)(x, a) / ad.grad(ad.grad(cost))(x, a)


# %% solve: with the inverse
def solve_backward(g, A, b):
    inverse = np.linalg.inv(A)
    return -(g @ inverse)[:, None] * (inverse @ b), g @ inverse


# %% solve: both solves at once
def solve_backward(g, A, b):
    x, adjoint = np.linalg.solve(np.stack([A, A.T]), np.stack([b, g])[..., None])
    return adjoint @ -x.T, adjoint.ravel()


# %% euler: the VJP of a whole step
def euler_backward(f, states, p, dt, g):
    p_bar = 0
    for k in range(len(states) - 2, -1, -1):
        g, term = ad.vjp(lambda y, p: y + dt * f(y, p), states[k], p)[1](g)
        p_bar += term
    return g, p_bar


# %% euler: in place, using up the states
def euler_backward(f, states, p, dt, g):
    p_bar = np.zeros(len(p))
    states.pop()
    while states:
        dy, dp = ad.vjp(f, states.pop(), p)[1](g)
        p_bar += dt * dp
        g += dt * dy
    return g, p_bar
