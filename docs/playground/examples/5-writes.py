"""Filling an array"""

# With this import, np.zeros makes an array that
# can hold a gradient. Each write is an op.
import autodiff as ad
import autodiff.numpy as np


def balance(rate):
    money = np.zeros(3)
    money[0] = 100
    for year in range(1, 3):
        money[year] = money[year - 1] * (1 + rate)
    return money[-1]


tape = ad.record(balance, 0.05)
print(ad.grad(balance)(0.05))
