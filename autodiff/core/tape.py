"""The tape: a list of the ops that ran, from which gradients are read off backwards.

    with ad.Tape() as tape:
        y = np.sin(x) * 2      # `execute` appends two records.
    tape.gradient(y, x)        # `backward` sweeps over them, newest first.

`ad.grad` uses the same tape. Since nobody will look at that one, it keeps less: see `execute`.
The checks on what enters and leaves a tape are in its base class, in `guards/watching.py`.
"""

from __future__ import annotations

import importlib
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from itertools import repeat, starmap
from typing import Any, Literal

import numpy as np
from numpy import ndarray

from autodiff.core.backward import sweep
from autodiff.core.contexts import is_eager, open_contexts
from autodiff.core.errors import InputError
from autodiff.core.record import Record, Step, descendants
from autodiff.core.tensor import Array, Tensor
from autodiff.core.tree import Tree, flatten, leaves, tree_map
from autodiff.guards import connections, questions, retention
from autodiff.guards.unselected import NO_MASKS, all_finite
from autodiff.guards.watching import Watcher


class Tape(Watcher):
    """Records the ops that run inside its `with` block.

    It watches every float tensor or, with `watch_all=False`, those given to `watch`.
    `registry` swaps in other derivative rules for this tape alone.
    """

    target: Tree = None  # With `sources` and `seed`, the last question. Pictures show it.
    sources: Tree = None
    seed: Tree = None

    def execute(self, record: Record) -> bool:
        """Let the parent run the op, and keep its record if an input is being watched."""
        is_remembered: bool = self.parent.execute(record)
        if self.thread is None:  # An asyncio task has outlived the tape that it inherited.
            return is_remembered
        # Usually each input is watched or is a number. `_admit` decides the other cases.
        if not self.watched.issuperset(record.serials) and not self._admit(record):
            return is_remembered
        output = record.output
        if record.op.is_ordinary:
            self.watched.add(output.serial)
        elif not self._note_unusual(record):
            return is_remembered
        if self.keeps_all:
            if self.registry.overrides:
                self._bound_rules.append(self.registry.bind(record.op, output))
            record = self._calls.located(record)
        elif self.has_large or (
            type(output) is Tensor
            and type(output._value) is ndarray
            and output._value.nbytes > retention.LARGE
        ):
            record = retention.without_unread(record, self)
        self.entries.append(record)
        return True

    def backward(
        self, seeds: dict[int, Array], needed: Collection[int], kept: Collection[int] = ()
    ) -> dict[int, Array]:
        """One backward pass. Gives the gradients of the sources and of `kept`, by serial number."""
        if self.selects and (totals := self._without_skipping(seeds, needed, kept)) is not None:
            return totals
        records = self.entries
        if self.keeps_all:  # A copy: if this tape is open, the sweep adds to its records.
            newest_first: Iterable[Record] = records[::-1]
        else:  # Pop the records one by one, which frees their values as the sweep passes.
            newest_first = starmap(records.pop, repeat((), len(records)))
        logs = None if is_eager() else step_logs()
        on_step = partial(_append_to_each, logs) if logs else None
        masks = None if self.selects else NO_MASKS
        sweep(newest_first, seeds, needed, kept, self.registry.overrides, on_step, masks)
        return seeds

    def _without_skipping(
        self, seeds: dict[int, Array], needed: Collection[int], kept: Collection[int]
    ) -> dict[int, Array] | None:
        """Skipping unselected elements is slow, and changes nothing unless one is not finite."""
        if not is_eager() or self.registry.overrides or self.runs_user_code:
            return None
        with np.errstate(all="ignore"):
            sweep(reversed(self.entries), totals := dict(seeds), needed, kept, masks=NO_MASKS)
            return totals if all_finite(totals.values()) else None

    def gradient(
        self,
        target: Tree,
        sources: Tree,
        seed: Tree = None,
        unconnected: Literal["error", "zeros"] = "error",
    ) -> Tree:
        """The gradient of `target` with respect to each source, in the structure of `sources`.

        A source is a tensor, or the name of its variable. `seed` is the target's own gradient.
        It defaults to ones, so that an array, or several targets, act as their sum.
        """
        if unconnected not in ("error", "zeros"):
            raise InputError(f'unconnected must be "error" or "zeros", not {unconnected!r}.')
        target = questions.checked_target(self, target)
        sources = questions.checked_sources(self, sources, target)
        seed = questions.checked_seed(target, seed)
        self.target, self.sources, self.seed = target, sources, seed
        versions, unflatten = flatten(sources)
        wanted = {x.serial for x in versions if self.is_watching(x)}
        # Only what depends on a source needs a gradient.
        needed = descendants(self.entries, wanted, self.registry.overrides)
        connections.refuse_unseen_work(self, target, needed)
        seeds = questions.seeds(target, seed)  # By default, the target's own gradient is 1.
        totals = self.backward(seeds, needed, kept=wanted - self.inputs.keys())

        found = [totals.get(x.serial) if x.serial in wanted else None for x in versions]
        for x, total in zip(versions, found, strict=True):
            if total is None and unconnected == "error":
                connections.refuse_if_unconnected(self, target, x)
        return unflatten(questions.answers(found, versions, leaves((target, seed))))

    @property
    def records(self) -> list[Record]:
        """The ops that ran, oldest first. An unchanged array is the very one that you hold."""
        return [
            r._replace(inputs=tuple(map(_as_held, r.inputs)), output=tree_map(_as_held, r.output))
            for r in self.entries
        ]

    def __len__(self) -> int:
        return len(self.entries)

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Record]:
        return iter(self.records)

    def __repr__(self) -> str:
        return f"<Tape of {len(self)} op{'' if len(self) == 1 else 's'}>"

    def _repr_mimebundle_(self, **options: Any) -> Any:
        view = importlib.import_module("autodiff").view  # Pictures load on first use.
        return view(self)._repr_mimebundle_(**options) if self.entries else {}


def step_logs() -> list[list[Step]]:
    """The open tapes that can be looked at note each step of a backward pass."""
    logs = []
    for context in open_contexts():
        if isinstance(context, Tape) and context.keeps_all:
            logs.append(context.recorded_steps)
            if context.freezes:  # A trace hides its ops from the contexts around it.
                break
    return logs


def _append_to_each(logs: list[list[Step]], step: Step) -> None:
    for log in logs:
        log.append(step)


def _as_held(x: Array) -> Array:
    held = x._variable() if isinstance(x, Tensor) and x._variable else None
    return held if held is not None and held.stands_for(x) else x
