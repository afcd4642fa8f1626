"""Typical wrong answers to lesson 18, each with words of its diagnosis."""

# ruff: noqa: F811, F821


# %% write: never reach the result
def write_backward(g, u, index, v):
    return g, g[index]


# %% write: Look again at `v`
def write_backward(g, u, index, v):
    g[index] = 0
    return g, g[index]


# %% heat-step: You applied the forward step to `g`
def heat_step_backward(g, u, r):
    return heat_step(g, r), g[1:-1] @ np.diff(u, 2)


# %% heat-step: rules out `vjp`
def heat_step_backward(g, u, r):
    return ad.vjp(heat_step, u, r)[1](g)


# %% spring: old velocity
def spring(stiffness, damping, dt, steps):
    positions, x, v = np.zeros(steps), 1.0, 0.0
    for step in range(steps):
        x, v = x + dt * v, v - dt * (stiffness * x + damping * v)
        positions[step] = x
    return positions


# %% spring: store a copy
def spring(stiffness, damping, dt, steps):
    positions, x, v = [], np.array(1.0), 0.0
    for _ in range(steps):
        v -= dt * (stiffness * x + damping * v)
        x += dt * v
        positions.append(x)
    return positions


# %% spring: with respect to `damping`
def spring(stiffness, damping, dt, steps):
    positions, x, v = np.zeros(steps), 1.0, 0.0
    for step in range(steps):
        v -= dt * (stiffness * x + ad.stop_gradient(damping) * v)
        positions[step] = x = x + dt * v
    return positions


# %% heat-step: starts as a copy of `g`
def heat_step_backward(g, u, r):
    return r * np.convolve(g[1:-1], [1, -2, 1]), g[1:-1] @ np.diff(u, 2)


# %% heat-step: need the factor `r`
def heat_step_backward(g, u, r):
    return g + np.convolve(g[1:-1], [1, -2, 1]), g[1:-1] @ np.diff(u, 2)


# %% heat-step: look at the boundaries
def heat_step_backward(g, u, r):
    return g + r * np.convolve(g, [1, -2, 1], "same"), g[1:-1] @ np.diff(u, 2)
