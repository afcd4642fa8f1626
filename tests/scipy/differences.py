"""Central differences, laid out as `ad.jacobian` lays out its result."""

import numpy as np


def differences(f, x, step=1e-6):
    steps = step * np.eye(x.size).reshape(-1, *x.shape)
    columns = [(f(x + h) - f(x - h)) / (2 * step) for h in steps]
    return np.stack(columns, -1).reshape(np.shape(columns[0]) + x.shape)
