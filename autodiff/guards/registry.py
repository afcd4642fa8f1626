"""Rules written by users: the checks around them, and a registry to swap them in."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autodiff.core.errors import OpDefinitionError, RuleError, no_gradient
from autodiff.core.op import OpDef, op_def
from autodiff.core.rules import FLAT, Gradient, Joint, Rule
from autodiff.core.tree import tree_map
from autodiff.guards.snapshots import read_only


class GradientRegistry:
    """Rules that replace the ops' own on the tapes that are given this registry."""

    def __init__(self) -> None:
        self.overrides: dict[str, Gradient] = {}

    def register(self, name: str, *rules: Rule | None, replace: bool = False) -> None:
        """Use `rule(g, y, *inputs, **attrs)` for the op of this name.

        Give one rule per input, or a single rule that returns a gradient for each input.
        """
        op = op_def(name)
        self._add(name, user_gradient(name, op.inputs, rules), replace)

    def register_not_differentiable(self, name: str, *, replace: bool = False) -> None:
        """Let no gradient through the op of this name, without an error."""
        self._add(op_def(name).name, FLAT, replace)

    def lookup(self, name: str) -> Gradient:
        """The rules in force for the op of this name: those registered here, else its own."""
        op = op_def(name)
        gradient = self.gradient_of(op)
        if gradient is None:
            raise no_gradient(op.name)
        return gradient

    def gradient_of(self, op: OpDef) -> Gradient | None:
        return self.overrides.get(op.name, op.gradient)

    def _add(self, name: str, gradient: Gradient, replace: bool) -> None:
        if name in self.overrides and not replace:
            raise OpDefinitionError(
                f"This registry already has a rule for {name}. Pass replace=True to change it."
            )
        self.overrides[name] = gradient


def user_gradient(name: str, inputs: Sequence[str], rules: Sequence[Rule | None]) -> Gradient:
    """A user's rules, wrapped so that a slip in them is an error and never a wrong number."""
    if not rules or not all(rule is None or callable(rule) for rule in rules):
        raise OpDefinitionError(f"The rules of {name} must be functions `rule(g, y, *inputs)`.")
    takes_list = any(input_name.startswith("*") for input_name in inputs)
    if len(rules) == 1 and rules[0] is not None and (len(inputs) > 1 or takes_list):
        return Joint(_checked_joint(name, rules[0]))
    if len(rules) != len(inputs) or takes_list:
        raise OpDefinitionError(
            f"{name} takes the inputs ({', '.join(inputs)}), but got {len(rules)} rules. Give one "
            "per input, or a single rule that returns a gradient for each."
        )
    return tuple(rule and _checked(name, rule) for rule in rules)


def isolated(function: Callable[..., Any]) -> Callable[..., Any]:
    """Keep a user's function from writing to our arrays, or to its results after it returns."""

    def call(*args: Any, **attrs: Any) -> Any:
        return tree_map(_own, function(*tree_map(_protected, list(args)), **attrs))

    call.__wrapped__ = function  # type: ignore[attr-defined]
    return call


def _protected(x: Any) -> Any:
    return read_only(x) if isinstance(x, np.ndarray) else x


def _own(x: Any) -> Any:
    return np.array(x) if isinstance(x, np.ndarray) else x


def one_each(name: str, gradients: Any, count: int) -> Sequence[Any]:
    """Check that a rule returned `count` gradients. A lone gradient needs no tuple."""
    if gradients is None:
        raise RuleError(f"The rule of {name} returned None. Is a `return` missing?")
    if not isinstance(gradients, (tuple, list)):
        gradients = (gradients,)
    if len(gradients) != count:
        raise RuleError(
            f"The rule of {name} returned {len(gradients)} gradient(s) for {count} input(s). "
            "Return one for each, with None for an input that has none."
        )
    return gradients  # type: ignore[no-any-return]


def _checked(name: str, rule: Rule) -> Rule:
    run = isolated(rule)

    def checked(*args: Any, **attrs: Any) -> Any:
        return one_each(name, run(*args, **attrs), 1)[0]

    return checked


def _checked_joint(name: str, rule: Rule) -> Callable[..., Sequence[Any]]:
    run = isolated(rule)

    def checked(needed: Sequence[bool], /, *args: Any, **attrs: Any) -> Sequence[Any]:
        return one_each(name, run(*args, **attrs), len(needed))

    return checked
