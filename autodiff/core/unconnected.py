"""Why no recorded path leads from a source to a target."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from autodiff.core.names import variable_names
from autodiff.core.record import Entry, as_tuple
from autodiff.core.sweep import descendants
from autodiff.core.tensor import Tensor
from autodiff.core.tree import Tree, leaves

if TYPE_CHECKING:
    from autodiff.core.tape import Tape


def ancestors(entries: Sequence[Entry], targets: Iterable[Tensor]) -> set[int]:
    """The serial numbers of the targets and of all that they were computed from."""
    found = {y.serial for y in targets}
    for _, inputs, _, output, _, _ in reversed(entries):
        if any(y.serial in found for y in as_tuple(output)):
            found.update(x.serial for x in inputs if isinstance(x, Tensor))
    return found


def why_unconnected(tape: Tape, target: Tree, source: Tensor) -> str:
    name = variable_names(tape, also=[source]).get(source.serial, "the source")
    return (
        f"No recorded path leads from {name} to the target: {_cause(tape, target, source, name)} "
        'If a zero gradient is what you mean, pass unconnected="zeros".'
    )


def _cause(tape: Tape, target: Tree, source: Tensor, name: str) -> str:
    if not tape.is_watching(source):
        return f"this tape does not watch it. Call tape.watch({name}) before using it."
    results = {y.serial for record in tape for y in record.outputs}
    if results.isdisjoint(y.serial for y in leaves(target)):
        return "the target was not computed on this tape. Move that work into its `with` block."
    reached = descendants(tape.entries, [source.serial], {})
    for tensor, how, site in tape.exits:
        if tensor.serial in reached:
            return f"its value left the tape through {how}{site.where}. Keep it a tensor."
    if len(reached) == 1 and source.serial not in results:
        return (
            "no recorded op uses it. Work on it that was done before the tape opened is not "
            "recorded, and rebinding its name makes a different tensor."
        )
    return "the target was not computed from it."
