"""Quiz yourself"""

# Work out each gradient before it is shown.
import autodiff as ad


def f(w, x, b):
    score = w * x + b
    loss = score**2
    return loss


ad.quiz(ad.record(f, 3.0, -2.0, 4.0), ask="gradients")
