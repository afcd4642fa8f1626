"""A tape's backward pass as plain data. Every picture and diagnosis is a view of this."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from autodiff.analysis.arrays import twin
from autodiff.analysis.records import input_of, sweep_records
from autodiff.core.contexts import unobserved
from autodiff.core.errors import InputError
from autodiff.core.paths import descendants
from autodiff.core.placeholders import Recomputable, Restorer
from autodiff.core.record import Record, Step, as_record, as_tuple
from autodiff.core.rules import Scattered
from autodiff.core.seeds import seeds
from autodiff.core.tape import Tape
from autodiff.core.tensor import Array, Tensor
from autodiff.core.tree import Tree, leaves, tree_map
from autodiff.interop.indices import add_at


@dataclass(frozen=True)
class BackwardPass:
    records: list[Record]  # Oldest first, with the values that `recompute` dropped put back.
    targets: list[Tensor]
    seeds: dict[int, Array]  # By serial number.
    steps: list[Step]  # In the order of the sweep.
    gradients: dict[int, Array]  # By serial number, for every tensor that one reached.


def backward_pass(tape: Tape, target: Tree = None, sources: Tree = None) -> BackwardPass:
    """Run the real sweep and keep each step. The tape, and any open context, are left as they are.

    `sources` defaults to every float tensor that the tape follows.
    """
    target = default_target(tape) if target is None else target
    with unobserved(), np.errstate(all="ignore"):
        records = restored_records(tape)
        if sources is None:
            sources = [x for r in records for x in (*r.inputs, *r.outputs) if isinstance(x, Tensor)]
        followed = {x.serial for x in leaves(sources) if tape.is_watching(x)}
        needed = descendants(records, followed, tape.registry.overrides)
        start = seeds(target, tape.seed if target is tape.target else None)
        gradients = dict(start)
        steps: list[Step] = []
        sweep_records(
            reversed(records), gradients, needed, needed, tape.registry.overrides, steps.append
        )
    return BackwardPass(records, leaves(target), start, steps, gradients)


def default_target(tape: Tape) -> Tree:
    """The target that was last differentiated, or else the last result."""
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
    return as_record(tape.entries[-1]).outputs[0]


def restored_records(tape: Tape) -> list[Record]:
    """The tape's records, with the values that `recompute` dropped computed again."""
    if not any(type(as_tuple(entry[3])[0]) is Recomputable for entry in tape.entries):
        return tape.records
    restorer = Restorer()

    def restore(x: Any) -> Any:
        replayed = restorer(x)
        if replayed is x or replayed.serial == x.serial:
            return replayed
        return twin(x, replayed._value)

    with unobserved():
        return [
            r._replace(inputs=tree_map(restore, r.inputs), output=tree_map(restore, r.output))
            for r in tape
        ]


def dense_contribution(step: Step) -> Array:
    """What a step adds, in its input's shape even where the rule only named a few elements."""
    if not isinstance(step.contribution, Scattered):
        return step.contribution
    x = input_of(step)
    dense = np.zeros(x.shape, x.dtype)
    add_at(dense, step.contribution.index, step.contribution.values)
    return dense
