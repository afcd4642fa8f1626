"""Typical wrong answers to lesson 19, each with words of its diagnosis."""

# ruff: noqa: F811, F821


# %% minimum: not the cost but its derivative
def minimum_derivative(cost, x, a):
    dF_dx, dF_da = ad.grad(cost, (0, 1))(x, a)
    return -dF_da / dF_dx


# %% minimum: sign is flipped
def minimum_derivative(cost, x, a):
    dF_dx, dF_da = ad.grad(ad.grad(cost), (0, 1))(x, a)
    return dF_da / dF_dx


# %% solve: transposed matrix
def solve_backward(g, A, b):
    adjoint = np.linalg.solve(A, g)
    return -np.outer(adjoint, np.linalg.solve(A, b)), adjoint


# %% solve: sign
def solve_backward(g, A, b):
    adjoint = np.linalg.solve(A.T, g)
    return np.outer(adjoint, np.linalg.solve(A, b)), adjoint


# %% euler: one step too many
def euler_backward(f, states, p, dt, g):
    p_bar = 0
    for y in reversed(states):
        to_y, to_p = ad.vjp(f, y, p)[1](dt * g)
        g, p_bar = g + to_y, p_bar + to_p
    return g, p_bar


# %% euler: state after each step
def euler_backward(f, states, p, dt, g):
    p_bar = 0
    for y in reversed(states[1:]):
        to_y, to_p = ad.vjp(f, y, p)[1](dt * g)
        g, p_bar = g + to_y, p_bar + to_p
    return g, p_bar


# %% euler: You walk forward
def euler_backward(f, states, p, dt, g):
    p_bar = 0
    for y in states[:-1]:
        g, contribution = ad.vjp(lambda y, p: y + dt * f(y, p), y, p)[1](g)
        p_bar = p_bar + contribution
    return g, p_bar
