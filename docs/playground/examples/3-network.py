"""A small network"""

# A gradient has the shape of its value.
import numpy as np

import autodiff as ad

X = np.array([[1.0, 2.0], [-1.0, 0.5]])
target = np.array([1.0, 0.0])


def network(W, v):
    hidden = np.maximum(X @ W, 0)
    error = hidden @ v - target
    loss = np.mean(error**2)
    return loss


W = np.array([[0.5, -1.0], [0.25, 1.0]])
v = np.array([1.0, -0.5])
tape = ad.record(network, W, v)
