"""`ad.check_grad`: a gradient against finite differences."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from autodiff.core.contexts import unobserved
from autodiff.core.errors import InputError
from autodiff.guards.registry import GradientRegistry
from autodiff.transforms.arguments import Argnums
from autodiff.tutor.check_backward.answers import is_blank
from autodiff.tutor.check_grad.checker import ENGINE, Checker
from autodiff.tutor.check_grad.problem import Arguments, Unanswered
from autodiff.tutor.check_grad.report import GradCheck
from autodiff.tutor.findings import Finding


def check_grad(
    f: Callable[..., Any],
    *args: Any,
    backward: Any = ENGINE,
    gradient: Any = ENGINE,
    argnums: Argnums | None = None,
    order: int = 1,
    registry: GradientRegistry | None = None,
    rtol: float = 1e-5,
    seed: int = 0,
    reveal: bool = True,
) -> GradCheck:
    """Check a gradient of `f` at `args` against central differences in float64.

    By default it is the engine's, in both modes, and with `order=2` its own derivative too.
    `backward` checks a plain NumPy layer: `backward(dout, cache)` if `f` returns `(out, cache)`,
    else `backward(dout, *args)`. `gradient` checks `gradient(*args)`, or a ready value.
    `reveal=False` keeps the right numbers out of the report, for exercises.
    """
    is_engine = backward is ENGINE and gradient is ENGINE
    if order not in (1, 2) or (order == 2 and not is_engine):
        raise InputError("order must be 1, or 2 where the engine itself computes the gradient.")
    if backward is not ENGINE and gradient is not ENGINE:
        raise InputError("Give either backward= or gradient=, not both.")
    try:
        if any(map(is_blank, (f, backward, gradient))) or any(x is Ellipsis for x in args):
            raise Unanswered("there is nothing to check yet")
        if not callable(f) or not (backward is ENGINE or callable(backward)):
            raise InputError("check_grad takes functions, not their results: check_grad(f, x).")
        arguments = Arguments(f, args, argnums)
        with unobserved(), np.errstate(all="ignore"):
            checker = Checker(f, arguments, backward, gradient, registry, rtol, seed)
            return replace(checker.run(order), unchecked=arguments.unchecked, reveal=reveal)
    except Unanswered as blank:
        return GradCheck(False, finding=Finding("unanswered", f"Not answered yet: {blank}."))
