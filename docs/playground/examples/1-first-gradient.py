"""A first gradient"""

# Write ordinary NumPy, and record it on a tape.
# Then step forward and backward on the right.
import numpy as np

import autodiff as ad


def f(x1, x2):
    y = np.log(x1) + x1 * x2 - np.sin(x2)
    return y


tape = ad.record(f, 2.0, 5.0)
print("df/dx1 =", ad.grad(f)(2.0, 5.0))
