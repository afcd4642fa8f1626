"""Check a backward pass by hand"""

# One of these gradients is wrong.
# Correct it, and run again.
import autodiff as ad


def f(a, b):
    product = a * b
    y = product + a
    return y


tape = ad.record(f, 3.0, -2.0)
mine = {"product": 1, "b": 3, "a": -2}
ad.check_backward(tape, mine)
