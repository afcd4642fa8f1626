"""The tape: a list of the ops that ran, from which gradients are read off backwards.

    with ad.Tape() as tape:
        y = np.sin(x) * 2      # `execute` appends two records.
    tape.gradient(y, x)        # `backward` sweeps over them, newest first.

`ad.grad` uses the same tape. Since nobody will look at that one, it keeps less: see `execute`.
"""

from __future__ import annotations

import importlib
import sys
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from itertools import repeat, starmap
from typing import Any, Literal, Self

import numpy as np

from autodiff.core.backward import sweep
from autodiff.core.contexts import Context, is_eager, open_contexts
from autodiff.core.errors import InputError
from autodiff.core.placeholders import in_form_of
from autodiff.core.record import Record, Step, descendants
from autodiff.core.rules import FLAT
from autodiff.core.tensor import (
    Array,
    Tensor,
    computed_from,
    for_user,
    version_of,
)
from autodiff.core.tree import Tree, leaves, tree_map
from autodiff.guards import connections, questions, retention, unseen, unselected
from autodiff.guards.registry import GradientRegistry
from autodiff.guards.snapshots import Snapshots
from autodiff.interop.operands import NUMBERS, conjugate
from autodiff.provenance.sites import CallTracker, Site

_ndarray, _NO_OVERRIDES = np.ndarray, GradientRegistry()


class Tape(Context):
    """Records the ops that run inside its `with` block.

    It watches every float tensor or, with `watch_all=False`, those given to `watch`.
    `registry` swaps in other derivative rules for this tape alone.
    """

    target: Tree = None  # With `sources` and `seed`, the last question. Pictures show it.
    sources: Tree = None
    seed: Tree = None
    recomputing = 0  # During `recompute`: the serial number at which its call began.
    has_large = False  # Whether it has met an array that is worth letting go of.
    is_secret = False  # Only plain arrays went in, and only plain arrays will come out.
    _handed_over = 0  # How many records `hand_over_history` has dealt with.

    def __init__(
        self,
        *,
        watch_all: bool = True,
        registry: GradientRegistry | None = None,
        _keeps_all: bool = True,
    ) -> None:
        self.watch_all = watch_all
        self.keeps_all = _keeps_all  # Otherwise only what a single backward pass will read.
        self.entries: list[Record] = []  # Oldest first. They hold versions, never variables.
        self.watched: set[int] = set()  # Serial numbers, with those of all recorded results.
        self.inputs: dict[int, unseen.Use] = {}  # The tensors that came from outside.
        self.exits: list[tuple[Tensor, str, Site]] = []  # Uses of .item() and .numpy().
        self.snapshots = Snapshots(self.keeps_all)
        self.registry = registry or (GradientRegistry() if self.keeps_all else _NO_OVERRIDES)
        if self.keeps_all:
            self.recorded_steps: list[Step] = []  # Of the backward passes that ran on this tape.
            self._calls = CallTracker()
            self._bound_rules: list[object] = []
            self._flat = connections.FlatResults()

    @classmethod
    def for_one_pass(cls, sources: list[Tensor], is_secret: bool) -> Self:
        """The tape of `grad`, which watches a transform's own copies of its arguments."""
        tape = cls(watch_all=False, _keeps_all=False)
        tape.is_secret = is_secret
        for x in sources:
            tape.watched.add(x.serial)
            if (x._value if type(x) is Tensor else x).nbytes > retention.LARGE:
                tape.has_large = True
        if not is_secret:
            unseen.know(sources)
        return tape

    def execute(self, record: Record) -> bool:
        """Let the parent run the op, and keep its record if an input is being watched.

        Returns whether any tape kept it.
        """
        is_remembered: bool = self.parent.execute(record)
        if not self.watched.issuperset(record.serials) and not self._admit(record):
            return is_remembered
        op, output = record.op, record.output
        if op.bind_rules:  # A user's rules run later, but must see their outer values as of now.
            record.op = op.bind_rules(op)
        if self.keeps_all:
            if self.thread is None:  # An asyncio task has outlived the tape that it inherited.
                return is_remembered
            if self.registry.overrides:
                self._bound_rules.append(self.registry.bind(record.op, output))
            record = self._calls.located(record)
        elif op.gradient is FLAT:
            return is_remembered
        elif self.has_large or (type(output) is Tensor and output._value.nbytes > retention.LARGE):
            record = retention.without_unread(record, self)
        if type(output) is tuple:
            self.watched.update([y.serial for y in output])
        else:
            self.watched.add(output.serial)
        self.entries.append(record)
        return True

    def _admit(self, record: Record) -> bool:
        """Whether to record an op that has inputs from outside. If so, note or copy those."""
        if record.op.gradient is FLAT and not self.keeps_all:
            return False
        is_watched = not self.watched.isdisjoint(record.serials)
        if not is_watched and not (self.watch_all and any(map(self.is_watching, record.inputs))):
            return False
        for position, x in enumerate(record.inputs):
            if type(x) is _ndarray:
                if x.nbytes > retention.LARGE and not self.keeps_all:
                    self.has_large = True
                else:
                    record.swap_array(position, self.snapshots.take(x))
            elif type(x) not in NUMBERS and x.serial not in self.watched and not x.is_constant:
                if x.serial not in self.inputs and x.dtype.kind in "fc":
                    self.inputs[x.serial] = unseen.first_use(x)
                if self.watch_all:
                    self.watched.add(x.serial)
        return True

    def backward(
        self, seeds: dict[int, Array], needed: Collection[int], kept: Collection[int] = ()
    ) -> dict[int, Array]:
        """One backward pass. Gives the gradients of the sources and of `kept`, by serial number."""
        records, overrides, raw = self.entries, self.registry.overrides, is_eager()
        masks: Any = None if unselected.may_skip(records) else {}
        if masks is None and raw and not overrides and unselected.may_repeat(records):
            # A shortcut: skipping elements changes nothing unless one holds NaN or infinity.
            with np.errstate(all="ignore"):
                sweep(reversed(records), totals := dict(seeds), needed, kept, masks={})
                if unselected.all_finite(totals.values()):
                    return totals
        if self.keeps_all:  # A copy: if this tape is open, the sweep adds to its records.
            newest_first: Iterable[Record] = records[::-1]
        else:  # Popping each record frees its values as soon as the sweep has passed it.
            newest_first = starmap(records.pop, repeat((), len(records)))
        logs = None if raw else step_logs()
        on_step = partial(_append_to_each, logs) if logs else None
        sweep(newest_first, seeds, needed, kept, overrides, on_step, masks)
        return seeds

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
        wanted = {x.serial for x in leaves(sources) if self.is_watching(x)}
        # Only what depends on a source needs a gradient.
        needed = descendants(self.entries, wanted, self.registry.overrides)
        connections.refuse_unseen_work(self, target, needed)
        seeds = questions.seeds(target, seed)  # By default, the target's own gradient is 1.
        totals = self.backward(seeds, needed, kept=wanted - self.inputs.keys())

        def gradient_of(x: Tensor) -> Tensor:
            total = totals.get(x.serial) if x.serial in wanted else None
            if total is None and unconnected == "error":
                connections.refuse_if_unconnected(self, target, x)
            return gradient_for_user(total, x, leaves((target, seed)))

        return tree_map(gradient_of, sources)

    def watch(self, *tensors: Tree) -> None:
        """Watch these tensors, or trees of them, from now on."""
        for given in leaves([questions.as_tree(tree) for tree in tensors]):
            x = version_of(questions.float_tensor(given, "watch"))
            x.is_constant = False
            if x.serial not in self.watched:
                self.inputs[x.serial] = unseen.Use(x, None)
                self.watched.add(x.serial)
            self._flat.of(self).discard(x.serial)

    def is_watching(self, x: Array) -> bool:
        if not isinstance(x, Tensor):
            return False
        return x.serial in self.watched or (self.watch_all and not x.is_constant)

    def owns(self, tensor: Tensor) -> bool:
        is_watched = self.thread is not None and self.is_watching(tensor)
        return is_watched and not (self.keeps_all and tensor.serial in self._flat.of(self))

    def on_read(self, tensor: Tensor, how: str) -> None:
        self.parent.on_read(tensor, how)
        if how in (".item()", ".numpy()") and self.is_watching(tensor):
            if not self.keeps_all:
                self.exits.clear()
            self.exits.append((tensor, how, Site.here()))

    @property
    def records(self) -> list[Record]:
        """The ops that ran, oldest first. An unchanged array is the very one that you hold."""
        return [
            r._replace(inputs=tuple(map(_as_held, r.inputs)), output=tree_map(_as_held, r.output))
            for r in self.entries
        ]

    def __enter__(self) -> Self:
        Context.__enter__(self)
        if self.keeps_all:
            self._calls.start(sys._getframe(1))
        return self

    def close(self) -> None:
        Context.close(self)
        self.snapshots.clear()
        if self.keeps_all:
            self._calls.stop()
        self.hand_over_history()
        for use in self.inputs.values() if self.is_secret else ():
            unseen.note_escape(use.tensor, "a transform of plain arrays")

    def hand_over_history(self) -> None:
        """Its results may outlive the tape, and must then still know what they came from."""
        if self.inputs or not self.is_secret:
            unseen.know([use.tensor for use in self.inputs.values()])
            unseen.remember_records(self.entries[self._handed_over :])
            self._handed_over = len(self.entries)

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


def gradient_for_user(total: Array, source: Tensor, used: list[Tensor]) -> Tensor:
    gradient = in_form_of(source, conjugate(total))
    return for_user(computed_from(gradient, used, source) if is_eager() else gradient)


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
