"""One row of the op table. Each file in `cases/` lists its rows in `CASES`; see `test_table.py`."""

import functools
import importlib
import sys
import zlib
from pathlib import Path

import numpy as np


class Case:
    """A call `function(*args, **kwargs)` to check in every mode.

    Each NumPy array or scalar in `args` becomes a tensor, and the floats among them are
    differentiated. Everything else is passed as it is. The result may be nested.

    reference: gives the expected result from plain arrays; by default, `function` itself.
    smooth=False: finite differences do not apply here, so only the value and vmap are checked.
    vmap=False: the result's shape depends on values, so vmap must refuse.
    mixed=False: the call needs every array to be a tensor, as `a.dot(b)` does.
    float32=False: skip the run in single precision.
    tolerance: relative, against finite differences.
    since: the first release of NumPy that accepts the call.
    """

    def __init__(
        self,
        function,
        /,
        *args,
        reference=None,
        name=None,
        smooth=True,
        vmap=True,
        mixed=True,
        float32=True,
        tolerance=1e-6,
        since="2.0.0",
        **kwargs,
    ):
        self.function = function
        self.reference = reference or function
        self.args = args
        self.kwargs = kwargs
        self.smooth = smooth
        self.vmap = vmap
        self.mixed = mixed
        self.float32 = float32
        self.tolerance = tolerance
        self.is_in_numpy = function is not None and np.lib.NumpyVersion(np.__version__) >= since
        self.positions = [i for i, x in enumerate(args) if isinstance(x, (np.ndarray, np.generic))]
        self.arrays = [args[i] for i in self.positions]
        self.floats = [i for i, x in enumerate(self.arrays) if x.dtype.kind == "f"]
        caller = sys._getframe(1)
        label = name or getattr(function, "__name__", None) or getattr(function, "name", "")
        self.name = f"{Path(caller.f_code.co_filename).stem}:{caller.f_lineno}-{label.strip('<>')}"

    def __call__(self, *arrays):
        """The call, with these in place of `self.arrays`."""
        return self.function(*self._filled(arrays), **self.kwargs)

    def expected(self, *arrays):
        return self.reference(*self._filled(arrays), **self.kwargs)

    def _filled(self, arrays):
        given = dict(zip(self.positions, arrays, strict=True))
        return [given.get(i, x) for i, x in enumerate(self.args)]

    def __repr__(self):
        return self.name


@functools.cache
def all_cases():
    topics = sorted(path.stem for path in Path(__file__).with_name("cases").glob("*.py"))
    modules = [importlib.import_module(f"tests.ops.cases.{topic}") for topic in topics]
    return [case for module in modules for case in module.CASES if case.is_in_numpy]


def newer(name):
    """A function that NumPy gained after 2.0. Without it, its case is left out."""
    return getattr(np, name, None)


def normal(*shape):
    return _generator().standard_normal(shape)


def positive(*shape):
    return _generator().uniform(0.5, 2.0, shape)


def between(low, high, *shape):
    return _generator().uniform(low, high, shape)


def _generator():
    """One stream for each calling file, so that its numbers do not depend on the other files."""
    return _stream(Path(sys._getframe(2).f_code.co_filename).name)


@functools.cache
def _stream(name):
    return np.random.default_rng(zlib.crc32(name.encode()))
