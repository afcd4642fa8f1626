"""Comparing nested results, and running sources where this package cannot be imported."""

import pickle
import subprocess
import sys

import numpy as np

from autodiff.core.tree import leaves

_RUNNER = """
import pickle, sys, traceback
sys.modules["autodiff"] = None
outcomes = []
for source, name, args in pickle.load(sys.stdin.buffer):
    try:
        exec(source, namespace := {})
        outcomes.append(namespace[name](*args))
    except Exception:
        outcomes.append(traceback.format_exc() + source)
pickle.dump(outcomes, sys.stdout.buffer)
"""


def run_in_fresh_interpreter(calls):
    """For each (function, arguments), what its source returns, or the text of its error."""
    jobs = pickle.dumps([(fn.source, fn.name, args) for fn, args in calls])
    done = subprocess.run([sys.executable, "-c", _RUNNER], input=jobs, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return pickle.loads(done.stdout)


def assert_same(actual, expected, tolerance=1e-11):
    assert not isinstance(actual, str), actual
    for got, wanted in zip(leaves(actual), leaves(expected), strict=True):
        got, wanted = np.asarray(got), np.asarray(wanted)
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        if wanted.dtype.kind == "f":
            scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
            limit = max(tolerance, 100 * np.finfo(wanted.dtype).eps) * scale
            if not np.allclose(got, wanted, 0, limit, equal_nan=True):
                np.testing.assert_allclose(got, wanted, 0, limit)
        else:
            assert np.array_equal(got, wanted)
