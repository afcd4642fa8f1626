"""What to write instead, when a line would take a tensor off the tape."""

import importlib
import re
import sys

import numpy as np

from autodiff.provenance.sites import Site

_LIBRARIES = re.compile(r"-packages[/\\](scipy|sklearn|pandas|torch)[/\\]")


def own_op(function: str = "function") -> str:
    """How to give a derivative to a function that only takes plain arrays."""
    return (
        f'Build it from NumPy or ad.nn, or give it a rule: op = ad.define_op("Name", lambda x: '
        f"{function}(x), lambda g, y, x: ...), where the second lambda turns the gradient g of the "
        "result y into the gradient of x. Then call op(t)."
    )


# The first pattern that is found in how the value was asked for, or in the source, decides.
_ADVICE = [
    (r"^use as", "Pass it as an input: attributes have no gradient."),
    (r"^np\..*where=", "Write np.where(m, a / np.where(m, b, 1), 0) for a division with where=m."),
    (r"^np\..*out=", "Write `a = a + t` for `a += t`, and use the result in place of out=."),
    (
        r"^float\(\)",
        "Write np.sin(t) for math.sin(t), an f-string for '%f' % t, and "
        "ad.tensor(array).at[i].set(t) for array[i] = t.",
    ),
    (r"^conversion.*np\.[rc]_\[", "Write np.concatenate or np.column_stack for np.r_ or np.c_."),
    (r"^conversion.*np\.full\(", "Write t * np.ones(shape) for np.full(shape, t)."),
    (r"^conversion.*\.normal\(", "Write mean + std * rng.standard_normal(shape)."),
    (
        r"^conversion",
        "Write ad.tensor(t) for np.asarray(t), ad.tensor([a, b]) or np.stack([a, b]) for "
        "np.array([a, b]), np.mean(np.stack(losses)) for np.mean(losses), and array @ t for "
        "array.dot(t).",
    ),
    (r"^(?!\.tolist|pickling|data_parallel)", own_op()),
]


def remedy(how: str) -> str:
    site = Site.of_learner(sys._getframe())
    if library := _LIBRARIES.search(site.call.code.co_filename):
        if library[1] == "scipy":
            return str(importlib.import_module("autodiff.scipy.hints").hint())
        return f"Code in {library[1]} cannot be differentiated. {own_op()}"
    if how.startswith("scipy."):
        return own_op(how.split()[0])
    source = site.span.text if site.span else ""
    called = re.match(r"math\.(\w+)", source)
    if called and hasattr(np, called[1]):
        return f"Write np.{called[1]}(t) for math.{called[1]}(t)."
    evidence = f"{how} {source}"
    return next((advice for pattern, advice in _ADVICE if re.search(pattern, evidence)), "")
