"""`ad.explain`. A cause is a hypothesis, and the tape is a program that can be run again."""

import sys
from typing import Any

import numpy as np

from autodiff.core.contexts import unobserved
from autodiff.core.tape import Tape
from autodiff.core.tensor import Tensor
from autodiff.core.tree import Tree, leaves_with_paths, path_name
from autodiff.tutor.explain.diagnosis import diagnose
from autodiff.tutor.explain.report import Explanation


def explain(
    tape: Tape, target: Tree = None, source: Tree = None, *, index: Any = None
) -> Explanation:
    """Say why a gradient is NaN, infinite, zero, tiny, huge or missing, or where it comes from.

    `target` and `source` are tensors or their names; by default, those last differentiated.
    Several sources get an overview, with the troubled ones explained first. `index` asks about
    one element of the source. A repair is offered only after a replay has shown that it works.
    """
    # A tensor that the tape never saw has a name only among the caller's variables.
    variables = [(name, x) for name, x in sys._getframe(1).f_locals.items() if name[:1] != "_"]
    known = {x.serial: name for name, x in variables if isinstance(x, Tensor)}
    for path, x in leaves_with_paths(source):
        if path and isinstance(path[0], str) and isinstance(x, Tensor):
            known[x.serial] = path_name("", path)
    with unobserved(), np.errstate(all="ignore"):
        return diagnose(tape, target, source, index, known)
