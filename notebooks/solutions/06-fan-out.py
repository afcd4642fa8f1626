"""Solutions to lesson 6. Each section replaces the cell of one exercise."""

# ruff: noqa: F821


# %% add-the-shares
def staged(x, y):
    sig_x, sig_y = ad.nn.sigmoid(x), ad.nn.sigmoid(y)
    both = x + y
    top = x + sig_y
    bottom = sig_x + both**2
    out = top / bottom

    top_bar = 1 / bottom
    bottom_bar = -out / bottom
    both_bar = bottom_bar * 2 * both
    # One term for each use.
    x_bar = top_bar + both_bar + bottom_bar * sig_x * (1 - sig_x)
    y_bar = both_bar + top_bar * sig_y * (1 - sig_y)
    return out, {"top": top_bar, "bottom": bottom_bar, "both": both_bar, "x": x_bar, "y": y_bar}


check.add_the_shares(staged)

# %% safe-order
# y is first and a is last. Between them d must come before b, and c may go anywhere.
order = ["y", "c", "d", "b", "a"]

check.safe_order(order)


# %% sweep
def sweep(records, target):
    gradients = {target: 1.0}
    for output, edges in reversed(records):
        for name, local in edges:
            # A value that does not lead to the target has no gradient to pass on.
            contribution = gradients.get(output, 0.0) * local
            gradients[name] = gradients.get(name, 0.0) + contribution
    return gradients


check.sweep(sweep, two_paths_records)
