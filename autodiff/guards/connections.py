"""Whether the recorded paths from a source to a target are all that there are, and if none, why.

`ad.explain` gives the same answers.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from autodiff.core.contexts import open_contexts
from autodiff.core.errors import UnconnectedError
from autodiff.core.record import Record, ancestors, descendants
from autodiff.core.rules import FLAT
from autodiff.core.tensor import Tensor
from autodiff.core.tree import Tree, leaves
from autodiff.guards import unseen
from autodiff.provenance.names import variable_names
from autodiff.provenance.sites import Site

if TYPE_CHECKING:
    from autodiff.core.tape import Tape
    from autodiff.guards.watching import Watcher


class Gap(NamedTuple):
    """What stands between a source and a target."""

    cause: str
    reason: str
    repair: str
    site: Site | None = None
    tensor: Tensor | None = None  # Where the path breaks off.


class FlatResults:
    """The results on a tape that no gradient can flow through, worked out when asked for."""

    def __init__(self) -> None:
        self._serials: set[int] = set()
        self._records_seen = 0

    def of(self, tape: Watcher) -> set[int]:
        fresh = tape.entries[self._records_seen :]
        self._records_seen += len(fresh)
        for record in fresh:
            if tape.registry.gradient_of(record.op) == FLAT or not any(
                tape.is_watching(x) and x.dtype.kind in "fc" and x.serial not in self._serials
                for x in record.inputs
            ):
                self._serials.update(y.serial for y in record.outputs)
        return self._serials


def computed_from(
    result: Tensor, tensors: list[Tensor], line: unseen.Line | None = None, gradient_of: Any = None
) -> Tensor:
    """A result that no op made, such as a gradient, with a note of where it came from."""
    result = Tensor.wrap(result._value) if type(result) is Tensor else result
    unseen.remember(result, tensors, line or unseen.this_line(), gradient_of)
    return result


def refuse_if_unconnected(tape: Tape, target: Tree, source: Tensor) -> None:
    """For a source that got no gradient. That is in order only if a flat op is in the way."""
    if tape.is_watching(source) and source.serial in ancestors(tape.entries, leaves(target)):
        return
    names = variable_names(tape, also=[source])
    gap = find_gap(tape, leaves(target), source, names)
    raise UnconnectedError(
        f"No recorded path leads from {names.get(source.serial, 'the source')} to the target: "
        f'{gap.reason}. {gap.repair} If a zero gradient is what you mean, pass unconnected="zeros".'
    )


def refuse_unseen_work(tape: Tape, target: Tree, differentiated: Collection[int]) -> None:
    """Refuse a target that depends on what is `differentiated` by a path that is not recorded."""
    strays = [unseen.Use(y, None) for y in leaves(target) if y.serial not in tape.watched]
    inputs = [*tape.inputs.values(), *strays]
    for outer in open_contexts() if tape.keeps_all and inputs else ():
        if outer is not tape and isinstance(outer, type(tape)):
            outer.is_secret = False
            outer.hand_over_history()
    suspects = unseen.unseen_inputs(inputs, differentiated)
    if suspects:
        used = ancestors(tape.entries, leaves(target), through_flat=False)
        for use in suspects:
            if use.tensor.serial in used:
                raise unseen.refuse_input(use, tape.opened_at)
    unseen.check_escapes(tape, differentiated)


def find_gap(tape: Tape, targets: list[Tensor], source: Tensor, names: dict[int, str]) -> Gap:
    """The best-supported cause. What the tape cannot know is said with an "if"."""
    name = names.get(source.serial, "the source")
    watch = f"Call tape.watch({names.get(source.serial, '...')}) before using it."
    if source.is_constant:
        reason = "it stands for a plain array, such as one from np.zeros, and so is a constant"
        return Gap("unwatched", reason, "Make it with ad.tensor.")
    if not tape.is_watching(source):
        return Gap("unwatched", "this tape does not watch it", watch)

    results = {y.serial for record in tape.entries for y in record.outputs}
    behind = ancestors(tape.entries, targets)
    used = [record for record in tape.entries if any(y.serial in behind for y in record.outputs)]
    operands = [*targets, *[x for record in used for x in record.inputs]]
    roots = [x for x in operands if getattr(x, "serial", None) not in results]
    reached = descendants(tape.entries, [source.serial], {})
    exits = [read for read in tape.exits if read[0].serial in reached]
    outsiders = [x for x in roots if _was_computed(x) and x.serial > source.serial]
    is_rebound = any(names.get(serial) == name for serial in behind)

    # A read may be only for printing. One whose value came back as a constant is not.
    for tensor, how, site in exits[:20]:
        if any(_same_value(tensor, x) for x in roots):
            reason = f"its value left the tape through {how}{site.where}"
            return Gap("left_tape", reason, "Keep it a tensor.", site, tensor)
    if not tape.watch_all and any(
        x.serial > tape.opened_at and unseen.comes_from(x, {source.serial}, source.serial)
        for x in outsiders
    ):
        return Gap("unwatched", "it was used before the tape began to watch it", watch)
    if not is_rebound and any(y.serial in ancestors(tape.entries, [source]) for y in targets):
        reason = f"the arguments seem to be swapped, since {name} was computed from the target"
        return Gap("swapped", reason, "Give the target first and the source second.")
    is_unrecorded = all(y.serial not in results and _was_computed(y) for y in targets)
    if is_unrecorded and (tape.watch_all or not exits):
        reason = "the target was not computed on this tape"
        return Gap("outside_tape", reason, "Move that work into its `with` block.")
    if is_rebound and not any(names.get(x.serial) == name for x in outsiders):
        reason = f"the target was computed from another tensor that was also called {name}"
        return Gap("rebound", reason, "Rebinding a name makes a new tensor: use two names.")
    for tensor, how, site in exits:
        reason = f"its value left the tape through {how}{site.where}"
        repair = "If the target was computed from that value, keep it a tensor."
        return Gap("left_tape", reason, repair, site, tensor)
    for x in outsiders:
        outsider = names.get(x.serial, "a tensor")
        reason = f"the target uses {outsider}, which was computed outside the tape"
        repair = f"If it came from {name}, move that work into the `with` block."
        return Gap("outside_tape", reason, repair, _first_use(used, x), x)
    if len(reached) == 1 and source.serial not in results:
        repair = "Compute the target from this tensor itself, inside the `with` block."
        return Gap("unused", "no recorded op uses it", repair)
    repair = f"Check that the target's formula uses {name}, or a value computed from it."
    return Gap("unused", "the target was not computed from it", repair)


def _was_computed(x: Any) -> bool:
    """Whether this is a float tensor that came from an op, and not from `ad.tensor`."""
    return isinstance(x, Tensor) and x.dtype.kind == "f" and not x._birth and not x.is_constant


def _same_value(tensor: Tensor, other: Any) -> bool:
    is_older = isinstance(other, Tensor) and other.serial < tensor.serial
    return not is_older and np.array_equal(tensor._value, getattr(other, "_value", other))


def _first_use(records: list[Record], tensor: Tensor) -> Site | None:
    sites = (record.site for record in records if any(x is tensor for x in record.inputs))
    return next(sites, None)
