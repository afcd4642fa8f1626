"""The records that a graph is made from: all values present, and only the learner's own ops."""

import copy
import os
from itertools import chain
from typing import Any

from autodiff import transforms
from autodiff.analysis.arrays import twin
from autodiff.core.contexts import unobserved
from autodiff.core.errors import InputError
from autodiff.core.record import Record, first_serial
from autodiff.core.tape import Tape
from autodiff.core.tensor import Tensor
from autodiff.core.tree import Tree, leaves, tree_map
from autodiff.interop.placeholders import Recomputable, Restorer
from autodiff.ops.elementwise.identity import identity
from autodiff.provenance.names import key_of

_TRANSFORMS = os.path.dirname(transforms.__file__)


def default_target(tape: Tape) -> Tree:
    """The target that was last differentiated, or else the last result that is a float."""
    if not isinstance(tape, Tape):
        raise InputError(
            f"This needs a tape, not a {type(tape).__name__}. Record one with "
            "`with ad.Tape() as tape:` or `tape = ad.record(f, *args)`."
        )
    if tape.target is not None:
        return tape.target
    if not len(tape):
        raise InputError(
            "The tape is empty. Compute with ad.tensor values inside its `with` block."
        )
    results = (y for record in reversed(tape.entries) for y in record.outputs)
    last = next(results)
    return next((y for y in chain([last], results) if y.dtype.kind in "fc"), last)


def restored_records(tape: Tape) -> list[Record]:
    """The tape's records, with the values that `recompute` dropped computed again."""
    if not any(type(record.outputs[0]) is Recomputable for record in tape.entries):
        return list(tape.entries)
    restorer = Restorer()

    def restore(x: Any) -> Any:
        replayed = restorer(x)
        if replayed is x or replayed.serial == x.serial:
            return replayed
        return twin(x, replayed._value)

    with unobserved():
        return [
            r._replace(inputs=tree_map(restore, r.inputs), output=tree_map(restore, r.output))
            for r in tape.entries
        ]


def without_noise(tape: Tape, targets: list[Tensor]) -> tuple[Tape, dict[int, Tensor]]:
    """A copy of the tape without its noise, and the tensor that replaces each dropped identity.

    The noise is the identities that transforms put on arguments, and a backward pass at the
    very end that was recorded only because the tape was still open.
    """
    kept = {x.serial for x in [*targets, *leaves(tape.sources)]}
    aliases: dict[int, Tensor] = {}
    entries: list[Record] = []
    for record in tape.entries:
        if not aliases.keys().isdisjoint(record.serials):
            inputs = tuple([aliases.get(key_of(x), x) for x in record.inputs])
            record = record._replace(inputs=inputs)
        call, output = record.call, record.output
        by_transform = record.op is identity and call and _TRANSFORMS in call.code.co_filename
        if by_transform and output.serial not in kept and not output._birth:
            aliases[output.serial] = record.inputs[0]
        else:
            entries.append(record)

    backward = {serial for step in tape.recorded_steps for serial in step.serials}
    newest = max(kept)
    while entries and newest < first_serial(entries[-1]) in backward:
        entries.pop()
    tidy = copy.copy(tape)
    tidy.entries = entries
    return tidy, aliases
