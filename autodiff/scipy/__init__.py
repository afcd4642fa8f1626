"""SciPy, with the same module paths and signatures, and functions that also take tensors.

A module here defines the functions that we can differentiate, and hands every other name on to
SciPy's module of the same path. With no tensor in sight, each function is SciPy's own.
"""

import importlib
import sys

from autodiff.scipy import special as special
from autodiff.scipy.mirroring import MirrorFinder, mirror

sys.meta_path.append(MirrorFinder())
__getattr__, __dir__ = mirror(__name__)


def declare_ops() -> None:
    """Import each module that declares ops, as loading a saved function that names one needs."""
    for name in ("fft", "linalg", "signal", "solvers", "sparse.linalg", "stats"):
        importlib.import_module(f"{__name__}.{name}")
