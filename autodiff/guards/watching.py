"""A tape's bookkeeping: which tensors it watches, and what enters or leaves it on the way.

`core/tape.py` is the tape itself. What is here lets it tell when a gradient would be wrong.
"""

from __future__ import annotations

import sys
from typing import Self

from autodiff.core.contexts import Context
from autodiff.core.record import NUMBER, PLAIN_ARRAY, Record, Step
from autodiff.core.rules import FLAT
from autodiff.core.tensor import Array, Tensor, version_of
from autodiff.core.tree import Tree, leaves
from autodiff.guards import connections, questions, retention, unseen
from autodiff.guards.registry import GradientRegistry
from autodiff.guards.snapshots import Snapshots
from autodiff.provenance.sites import CallTracker, Site

_NO_OVERRIDES = GradientRegistry()


class Watcher(Context):
    """The state of a tape, and all that it does besides recording and sweeping."""

    recomputing = 0  # During `recompute`: the serial number at which its call began.
    is_secret = False  # Only plain arrays went in, and only plain arrays will come out.
    selects = False  # Whether an op has left out elements of a result, as `where` does.
    runs_user_code = False  # Whether some op's rules may print or log, and so must run only once.
    _handed_over = 0  # How many records `hand_over_history` has dealt with.

    def __init__(
        self,
        *,
        watch_all: bool = True,
        registry: GradientRegistry | None = None,
        _keeps_all: bool = True,
    ) -> None:
        self.watch_all = watch_all
        # Otherwise it keeps only what a single backward pass will read.
        self.keeps_all = self.notes_lines = _keeps_all
        self.has_large = False  # Whether it has met an array that is worth letting go of.
        self.entries: list[Record] = []  # Oldest first. They hold versions, never variables.
        self.watched: set[int] = set()  # Serial numbers, with those of all recorded results.
        self.inputs: dict[int, unseen.Use] = {}  # The tensors that came from outside.
        self.exits: list[tuple[Tensor, str, Site]] = []  # Uses of .item() and .numpy().
        self.snapshots = Snapshots(_keeps_all)
        self.registry = registry or (GradientRegistry() if _keeps_all else _NO_OVERRIDES)
        if _keeps_all:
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

    def _admit(self, record: Record) -> bool:
        """Whether to record an op that has inputs from outside. If so, note or copy those."""
        if record.op.gradient is FLAT and not self.keeps_all:
            return False
        is_watched = not self.watched.isdisjoint(filter(None, record.serials))
        if not is_watched and not (self.watch_all and any(map(self.is_watching, record.inputs))):
            return False
        for position, serial in enumerate(record.serials):
            if serial in self.watched:
                continue
            x = record.inputs[position]
            if serial != PLAIN_ARRAY:
                self._note_input(x)
            elif x.nbytes > retention.LARGE and not self.keeps_all:
                self.has_large = True
            else:
                record.swap_array(position, self.snapshots.take(x))
        return True

    def _note_input(self, x: Tensor) -> None:
        if not x.is_constant:
            if x.serial not in self.inputs and x.dtype.kind in "fc":
                self.inputs[x.serial] = unseen.first_use(x)
            if self.watch_all:
                self.watched.add(x.serial)

    def _note_unusual(self, record: Record) -> bool:
        """Whether to keep an op that is flat, selects, has several outputs, or is a user's."""
        op, output = record.op, record.output
        if op.gradient is FLAT and not self.keeps_all:
            return False
        if op.selection == "selects" and not self.selects:
            self.selects = max(record.serials) > self.opened_at
        if op.runs_user_code:
            self.runs_user_code = True
            if op.bind_rules:  # The rules run later, but must see their outer values as of now.
                record.op = op.bind_rules(op)
        if type(output) is tuple:
            self.watched.update([y.serial for y in output])
        else:
            self.watched.add(output.serial)
        return True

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

    def __enter__(self) -> Self:
        Context.__enter__(self)
        self.watched.add(NUMBER)  # While it records, so that a number is no input from outside.
        if self.keeps_all:
            self._calls.start(sys._getframe(1))
        return self

    def close(self) -> None:
        Context.close(self)
        self.watched.discard(NUMBER)
        self.snapshots.clear()
        if self.keeps_all:
            self._calls.stop()
        self.hand_over_history()
        for use in self.inputs.values() if self.is_secret else ():
            unseen.note_escape(use.tensor, "a transform that returned plain arrays")

    def hand_over_history(self) -> None:
        """Its results may outlive the tape, and must then still know what they came from."""
        if self.inputs or not self.is_secret:
            unseen.know([use.tensor for use in self.inputs.values()])
            unseen.remember_records(self.entries[self._handed_over :])
            self._handed_over = len(self.entries)
