"""The forms that a derivative rule takes.

    mul = elementwise("Mul", np.multiply, lambda g, y, a, b: g * b, lambda g, y, a, b: g * a)

A rule is plain NumPy code, `rule(g, y, *inputs, **attrs)`: given the gradient `g` of the output
`y`, it returns the gradient of one input, which is a vector-Jacobian product (VJP). An op has one
rule per input, or one `Joint` rule. With several outputs, `y` and `g` are tuples, and `g` holds
None where no gradient arrived.

Rules take no complex conjugates: a holomorphic f has the rule `g * f'(x)`. The seeds and the final
gradients are conjugated instead, so that `z - lr * gradient` descends.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

Array = Any
"""A NumPy array, a number or a tensor. Derivative rules are written to take all three."""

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


@dataclass(slots=True)
class Cleared:
    """The output's `gradient` with zeros at `index`, if any. It is copied only if still in use."""

    gradient: Array
    index: tuple[Any, ...] | None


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
