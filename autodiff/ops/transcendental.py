"""Exponentials, logarithms, and trigonometric and hyperbolic functions."""

import numpy as np

from autodiff.ops.define import elementwise

exp = elementwise("Exp", np.exp, lambda g, y, x: g * y)
log = elementwise("Log", np.log, lambda g, y, x: g / x)
log1p = elementwise("Log1p", np.log1p, lambda g, y, x: g / (1 + x))

sin = elementwise("Sin", np.sin, lambda g, y, x: g * np.cos(x))
cos = elementwise("Cos", np.cos, lambda g, y, x: g * -np.sin(x))
tanh = elementwise("Tanh", np.tanh, lambda g, y, x: g * (1 - y * y))
