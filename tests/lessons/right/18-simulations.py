"""Other right answers to lesson 18."""

# ruff: noqa: F811, F821


# %% write: with a mask
def write_backward(g, u, index, v):
    return g * ~np.isin(np.arange(len(u)), index), np.take(g, index)


# %% write: in place, an element at a time
def write_backward(g, u, index, v):
    v_bar = []
    for i in index:
        v_bar.append(g[i])
        g[i] = 0
    return g, v_bar


# %% heat-step: with the matrix
def heat_step_backward(g, u, r):
    n = len(u)
    laplacian = np.eye(n, k=1) - 2 * np.eye(n) + np.eye(n, k=-1)
    laplacian[[0, -1]] = 0
    return g + r * g @ laplacian, g @ laplacian @ u


# %% heat-step: as a convolution
def heat_step_backward(g, u, r):
    return g + r * np.convolve(g[1:-1], [1, -2, 1]), float(g[1:-1] @ np.diff(u, 2))


# %% spring: a list
def spring(stiffness, damping, dt, steps):
    xs, v = [1], 0
    while len(xs) <= steps:
        v = v * (1 - dt * damping) - dt * stiffness * xs[-1]
        xs.append(xs[-1] + v * dt)
    return xs[1:]


# %% spring: a state that is updated in place
def spring(stiffness, damping, dt, steps):
    state, history = np.array([1.0, 0.0]), np.empty((steps, 2))
    for row in history:
        state[1] -= dt * np.array([stiffness, damping]) @ state
        state[0] += dt * state[1]
        row[:] = state
    return history[:, 0]
