"""The rules of a record, and their arguments, where the sweep cannot take them as they stand.

A rule may be overridden by a registry, serve all inputs at once, or have elements to skip. Its
arguments may have to be tensors, or be values that the tape let go of.
"""

from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

from autodiff.core.errors import no_gradient
from autodiff.core.record import Record
from autodiff.core.rules import Edges, Gradient, Joint, edges_of
from autodiff.core.tensor import Array, version_of
from autodiff.guards.registry import as_recorded
from autodiff.guards.unselected import skipping
from autodiff.interop.placeholders import Restorer


class RulesInForce:
    """Serves one backward pass."""

    __slots__ = ("masks", "needed", "overrides", "raw", "restorer")

    def __init__(
        self,
        needed: Collection[int],
        overrides: Mapping[str, Gradient] | None,
        masks: Mapping[int, Array],
        raw: bool,
    ) -> None:
        self.needed, self.overrides, self.masks = needed, overrides, masks
        self.raw = raw
        self.restorer: Restorer | None = None

    def edges_and_arguments(self, record: Record, g: Any) -> tuple[Edges, tuple[Any, ...]]:
        self.restorer = self.restorer or Restorer(everything=bool(self.overrides))
        arguments = (version_of(g), *self.restorer.operands(record, self.raw))
        op = record.op
        gradient, edges = op.gradient, op.edges
        if self.overrides and op.name in self.overrides:
            gradient = as_recorded(self.overrides[op.name], record)
            edges = edges_of(gradient)
        if edges is None:
            edges = self._split(gradient, record, arguments)
        if self.masks and (mask := self.masks.get(record.outputs[0].serial)) is not None:
            edges = tuple([(position, partial(skipping, mask, rule)) for position, rule in edges])
        return edges, arguments

    def _split(self, joint: Gradient | None, record: Record, arguments: tuple[Any, ...]) -> Edges:
        """Run a joint rule, and give each input a rule that returns its part of the result."""
        pairs = zip(record.serials, record.inputs, strict=True)
        wanted = [serial in self.needed and x.dtype.kind in "fc" for serial, x in pairs]
        if not any(wanted):
            return ()
        if not isinstance(joint, Joint):
            raise no_gradient(record.op.name)
        results = joint.rule(wanted, *arguments, **record.attr_values)
        return tuple([(position, partial(_given, g)) for position, g in enumerate(results)])


def _given(gradient: Array, /, *arguments: Any, **attrs: Any) -> Array:
    return gradient
