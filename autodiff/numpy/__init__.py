"""All of NumPy, except that inside a tape or transform the arrays that it makes are tensors.

import autodiff.numpy as np

def f(x):
    u = np.zeros(3)     # A tensor while `f` is being differentiated, and otherwise an array.
    u[0] = x**2         # A plain array could not hold the gradient.
    return np.sum(u)
"""

import sys
from typing import TYPE_CHECKING

import numpy

from autodiff.numpy import draws, functions
from autodiff.numpy.modules import mirror, mirrored

if TYPE_CHECKING:  # For editors.
    from numpy import *  # noqa: F403

_OURS = functions.OURS | draws.OURS

mirror(sys.modules[__name__], _OURS)
for _name in ("linalg", "fft", "random", "lib", "lib.stride_tricks", "polynomial"):
    mirrored(f"numpy.{_name}", _OURS)
__version__ = numpy.__version__  # type: ignore[misc]
__all__ = list(numpy.__all__)
