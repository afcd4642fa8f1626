"""Why is my gradient NaN?"""

# The value is fine, but the gradient is not.
# The Tutor tab says why.
import numpy as np

import autodiff as ad


def distance(p, q):
    squares = (p - q) ** 2
    d = np.sqrt(np.sum(squares))
    return d


point = np.array([1.0, 2.0])
tape = ad.record(distance, point, point.copy())
print(ad.grad(distance)(point, point.copy()))
