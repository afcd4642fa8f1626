"""Solutions to lesson 18. Each section replaces the cell of one exercise."""

# ruff: noqa: F821


# %% write
def write_backward(g, u, index, v):
    # The overwritten elements of u never reach the result, and v takes their place.
    u_bar = g.copy()
    u_bar[index] = 0
    v_bar = g[index]
    return u_bar, v_bar


check.write(write, write_backward)


# %% heat-step
def heat_step_backward(g, u, r):
    # += keeps the old values, so all of g passes through. Then each slice gets its contribution.
    inner = g[1:-1]
    u_bar = g.copy()
    u_bar[2:] += r * inner
    u_bar[1:-1] -= 2 * r * inner
    u_bar[:-2] += r * inner
    r_bar = np.sum(inner * (u[2:] - 2 * u[1:-1] + u[:-2]))
    return u_bar, r_bar


check.heat_step(heat_step, heat_step_backward)


# %% spring
def spring(stiffness, damping, dt, steps):
    positions = np.zeros(steps)
    x, v = 1.0, 0.0
    for step in range(steps):
        v -= dt * (stiffness * x + damping * v)
        x += dt * v
        positions[step] = x
    return positions


check.spring(spring)
