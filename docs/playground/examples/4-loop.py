"""A loop"""

# Newton's method finds a square root. The tape
# records as many iterations as it takes.
import autodiff as ad


def square_root(a):
    x = a
    while abs(x * x - a) > 1e-6:
        x = (x + a / x) / 2
    return x


tape = ad.record(square_root, 4.0)
print("slope:", ad.grad(square_root)(4.0))
print("exact:", 0.5 / 4.0**0.5)
