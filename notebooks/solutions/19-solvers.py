"""Solutions to lesson 19. Each section replaces the cell of one exercise."""

# ruff: noqa: F821


# %% minimum
def minimum_derivative(cost, x, a):
    # At a minimum the slope is 0, so the slope is the F of the implicit function theorem.
    slope = ad.grad(cost)
    dF_dx, dF_da = ad.grad(slope, argnums=(0, 1))(x, a)
    return -dF_da / dF_dx


check.minimum(minimum_derivative)


# %% solve
def solve_backward(g, A, b):
    x = np.linalg.solve(A, b)
    # dF/dx is A, so the adjoint solves a system with A transposed. dF/db is minus the identity.
    b_bar = np.linalg.solve(A.T, g)
    A_bar = -np.outer(b_bar, x)
    return A_bar, b_bar


check.solve(solve, solve_backward)


# %% euler
def euler_backward(f, states, p, dt, g):
    y_bar, p_bar = g, np.zeros_like(p)
    # The last state is not the input of any step.
    for y in reversed(states[:-1]):
        _, pullback = ad.vjp(f, y, p)
        to_y, to_p = pullback(dt * y_bar)
        y_bar = y_bar + to_y
        p_bar = p_bar + to_p
    return y_bar, p_bar


check.euler(euler_backward)
