"""Solutions to lesson 5. Each section replaces the cell of one exercise."""

# ruff: noqa: F821

# %% copy-and-swap
# Going forward, e = -6 and d = 4. Going back, L = d * f swaps, d = e + c copies, e = a * b swaps.
gradients = {"f": 4, "d": -2, "c": -2, "e": -2, "b": -2 * 2, "a": -2 * -3}

check.copy_and_swap(ad.record(chain, 2.0, -3.0, 10.0, -2.0), gradients)

# %% route
# z is the larger, so it takes the whole gradient. A small change in w changes nothing.
gradients = {"product": 2, "larger": 2, "x": 2 * -4, "y": 2 * 3, "z": 2, "w": 0}

check.route(ad.record(circuit, 3.0, -4.0, 2.0, -1.0), gradients)


# %% backward-pass
def backward(w, b, x, t):
    z = w * x + b
    y = np.tanh(z)
    loss = 0.5 * (y - t) ** 2

    y_bar = y - t
    z_bar = y_bar * (1 - y**2)
    w_bar = z_bar * x
    b_bar = z_bar
    return loss, {"y": y_bar, "z": z_bar, "w": w_bar, "b": b_bar}


check.backward_pass(backward)
