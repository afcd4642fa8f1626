"""The forms that a derivative rule takes.

A rule is plain NumPy code, `rule(g, y, *inputs, **attrs)`: given the gradient `g` of the output
`y`, it returns the gradient of one input. An op has one rule per input, or one `Joint` rule.
With several outputs, `y` and `g` are tuples, and `g` holds None where no gradient arrived.
"""

import dis
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any

from autodiff.core.tensor import Array

Rule = Callable[..., Any]


@dataclass(frozen=True)
class Joint:
    """One rule for all inputs: `rule(needed, g, y, *inputs, **attrs)` gives a gradient for each.

    `needed` says which inputs lead to a source; the others may get None.
    """

    rule: Callable[..., Sequence[Any]]


@dataclass(slots=True)
class Scattered:
    """A gradient that is zero except for `values` at `index`. The zeros are never built."""

    index: tuple[Any, ...]
    values: Array


Gradient = tuple[Rule | None, ...] | Joint
"""An input whose rule is None, or that comes after the last rule, gets no gradient."""

FLAT: Gradient = ()
"""The gradient of an op whose derivative is zero, such as `floor` or a comparison."""


Edges = tuple[tuple[int, Rule], ...]


def edges_of(gradient: Gradient | None) -> Edges | None:
    """The position and rule of each input that has one. None for a joint rule, or for no rule."""
    if not isinstance(gradient, tuple):
        return None
    return tuple([(position, rule) for position, rule in enumerate(gradient) if rule is not None])


def saved_for_backward(gradient: Gradient | None, needed: Sequence[bool]) -> Sequence[bool]:
    """For the output and then each input, whether a needed rule reads its elements."""
    if gradient is None or isinstance(gradient, Joint):
        return [True] * (1 + len(needed))
    return _read_by(gradient, tuple(needed))


@lru_cache(maxsize=1024)
def _read_by(gradient: tuple[Rule | None, ...], needed: tuple[bool, ...]) -> tuple[bool, ...]:
    saved = [False] * (1 + len(needed))
    for rule, is_needed in zip(gradient, needed, strict=False):
        if rule is not None and is_needed:
            unread = _unread_parameters(rule)
            saved = [was or position not in unread for position, was in enumerate(saved, start=1)]
    return tuple(saved)


def _unread_parameters(rule: Rule) -> frozenset[int]:
    """The positions of the parameters that the rule's code uses at most for shape and dtype."""
    if not inspect.isfunction(rule):
        return frozenset()
    code = rule.__code__
    instructions = list(dis.get_instructions(code))
    read = set(code.co_cellvars)
    for instruction, following in pairwise(instructions):
        if "FAST" in instruction.opname:
            names = instruction.argval
            names = list(names) if isinstance(names, tuple) else [names]
            if following.opname == "LOAD_ATTR" and following.argval in _OUTLINE:
                names.pop()
            read.update(names)
    parameters = code.co_varnames[: code.co_argcount]
    return frozenset(position for position, name in enumerate(parameters) if name not in read)


_OUTLINE = ("shape", "dtype", "ndim", "size")
