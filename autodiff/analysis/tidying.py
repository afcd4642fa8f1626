"""The tape that a picture is made from, without the ops that the learner did not write."""

import copy
import os
from typing import Any

from autodiff import transforms
from autodiff.core.record import Entry, first_serial
from autodiff.core.tape import Tape
from autodiff.core.tensor import Tensor
from autodiff.core.tree import leaves
from autodiff.provenance.names import key_of
from autodiff.tracing.program import Program

_TRANSFORMS = os.path.dirname(transforms.__file__)


def tape_of(subject: Any) -> Any:
    """A traced function or an explorer stands for its tape."""
    tape = getattr(subject, "tape", subject)
    if isinstance(subject, Program):  # Only its parameters are inputs. The rest is constant.
        results = [y for record in tape for y in record.outputs if y.dtype.kind == "f"]
        tape.watch_all = False
        tape.watch(tape.sources, results)
    return tape


def without_noise(tape: Tape, targets: list[Tensor]) -> tuple[Tape, dict[int, Tensor]]:
    """A copy of the tape without its noise, and the tensor that replaces each dropped identity.

    The noise is the identities that transforms put on arguments, and a backward pass at the
    very end that was recorded only because the tape was still open.
    """
    kept = {x.serial for x in [*targets, *leaves(tape.sources)]}
    aliases: dict[int, Tensor] = {}
    entries: list[Entry] = []
    for op, inputs, attrs, output, call, offset, _ in tape.entries:
        if aliases:
            inputs = tuple([aliases.get(key_of(x), x) for x in inputs])
        by_transform = op.name == "Identity" and call and _TRANSFORMS in call.code.co_filename
        if by_transform and output.serial not in kept and not hasattr(output, "_birth"):
            aliases[output.serial] = inputs[0]
        else:
            entries.append((op, inputs, attrs, output, call, offset, None))

    backward = {serial for step in tape.recorded_steps for serial in step.serials}
    newest = max(kept)
    while entries and newest < first_serial(entries[-1]) in backward:
        entries.pop()
    quiet = copy.copy(tape)
    quiet.entries = entries
    return quiet, aliases
