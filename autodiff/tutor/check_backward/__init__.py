"""`ad.check_backward`: gradients that were derived by hand, against those of a tape."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from autodiff.core.contexts import unobserved
from autodiff.core.errors import InputError
from autodiff.core.tape import Tape
from autodiff.core.tensor import Tensor
from autodiff.core.tree import Tree
from autodiff.tutor.check_backward.answers import is_blank, read_answer
from autodiff.tutor.check_backward.marking import Marker
from autodiff.tutor.check_backward.report import BackwardCheck
from autodiff.tutor.elements import is_inexact
from autodiff.tutor.inquiry import Inquiry


def check_backward(
    tape: Tape,
    gradients: Mapping[Any, Any],
    target: Tree = None,
    *,
    rtol: float | None = None,
    reveal: bool = True,
) -> BackwardCheck:
    """Check gradients derived by hand, given by variable name, and name the likely slip.

    An answer of None or `...` counts as not answered yet. `reveal=False` keeps the right
    numbers out of the report, for exercises.
    """
    with unobserved(), np.errstate(all="ignore"):
        graph = Inquiry(tape, target)
        if is_blank(gradients):
            return BackwardCheck({})
        if not isinstance(gradients, Mapping):
            raise InputError('Give the gradients in a dict, by variable name: {"x": dx, "W": dW}.')
        tensors: dict[str, Tensor] = {}
        for key in gradients:
            x = _asked_for(graph, key)
            tensors[key if isinstance(key, str) else graph.unique_name(x, tensors)] = x
        if len({x.serial for x in tensors.values()}) < len(gradients):
            raise InputError("Two of the answers are for the same tensor. Give each one once.")
        given = dict(zip(tensors, map(read_answer, tensors, gradients.values()), strict=True))
        graph.differentiate(tensors.values())
        return BackwardCheck(Marker(graph, tensors, given, rtol).mark(), reveal)


def _asked_for(graph: Inquiry, key: Any) -> Tensor:
    x = graph.named(key)
    if isinstance(x, np.ndarray):
        raise InputError(
            f"{key} is a plain array, so the tape has no gradient for it. "
            f"Write {key} = ad.tensor(...) before computing with it."
        )
    if not isinstance(x, Tensor):
        raise InputError(f"An answer's key must be a variable's name or a tensor, not {key!r}.")
    if not is_inexact(x) or not graph.tape.is_watching(x):
        why = "the tape does not watch it" if is_inexact(x) else f"its dtype is {x.dtype}"
        raise InputError(f"{graph.name(x)} has no gradient to check: {why}.")
    return x
