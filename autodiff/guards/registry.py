"""A registry swaps in a user's rules for those of some ops, on the tapes that are given it."""

from typing import Any
from weakref import WeakValueDictionary

from autodiff.core.errors import OpDefinitionError, no_gradient
from autodiff.core.op import OpDef, op_def
from autodiff.core.record import Record, as_tuple, first_serial
from autodiff.core.rules import FLAT, Gradient, Rule
from autodiff.guards.user_rules import UserRules


class BoundRules:
    """A registry's rules for one record, with their outer values. The tape keeps this alive."""

    def __init__(self, gradient: Gradient | None) -> None:
        self.gradient = gradient


_bound: WeakValueDictionary[tuple[int, int], BoundRules] = WeakValueDictionary()


class GradientRegistry:
    """Rules that replace the ops' own on the tapes that are given this registry."""

    def __init__(self) -> None:
        self.overrides: dict[str, Gradient] = {}
        self._rules: dict[str, UserRules] = {}

    def register(self, name: str, *rules: Rule | None, replace: bool = False) -> None:
        """Use `rule(g, y, *inputs, **attrs)` for the op of this name.

        Give one rule per input, or a single rule that returns a gradient for each input.
        """
        checked = UserRules(name, op_def(name).inputs, rules)
        self._add(name, checked.gradient, replace)
        self._rules[name] = checked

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

    def bind(self, op: OpDef, output: Any) -> BoundRules | None:
        """Save the outer values of the rules for an op that has just run."""
        if op.name not in self._rules:
            return None
        rules = self._rules[op.name]
        key = as_tuple(output)[0].serial, id(rules.gradient)
        return _bound.setdefault(key, BoundRules(rules.bind(op).gradient))


def as_recorded(gradient: Gradient | None, record: Record) -> Gradient | None:
    """A registry's rules, among the outer values that they had when this op ran."""
    bound = _bound.get((first_serial(record), id(gradient)))
    return bound.gradient if bound else gradient
