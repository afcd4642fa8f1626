"""One neuron"""

# Going backward, a sum copies the gradient,
# and a product swaps its inputs.
import numpy as np

import autodiff as ad


def neuron(w, x, b):
    score = w * x + b
    y = np.tanh(score)
    loss = (y - 1) ** 2
    return loss


tape = ad.record(neuron, 0.5, -2.0, 1.5)
