"""The tape: a list of the ops that ran, from which gradients are read off backwards.

    with ad.Tape() as tape:
        y = np.sin(x) * 2      # `execute` appends two records.
    tape.gradient(y, x)        # `backward` sweeps over them, newest first.

`ad.grad` uses the same tape. Since nobody will look at that one, it keeps less: see `_retained`.
"""

from __future__ import annotations

import importlib
import sys
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from itertools import repeat
from typing import Any, Literal, Self

import numpy as np

from autodiff.core.backward import sweep
from autodiff.core.contexts import Context, is_eager, open_contexts
from autodiff.core.errors import InputError
from autodiff.core.op import OpDef
from autodiff.core.placeholders import Dropped, in_form_of
from autodiff.core.record import Record, Step, descendants
from autodiff.core.rules import FLAT
from autodiff.core.tensor import (
    Array,
    AttrValues,
    Inputs,
    Tensor,
    computed_from,
    for_user,
    version_of,
)
from autodiff.core.tree import Tree, leaves, tree_map
from autodiff.guards import connections, questions, unseen, unselected
from autodiff.guards.registry import GradientRegistry
from autodiff.guards.snapshots import Snapshots
from autodiff.interop.operands import NUMBERS
from autodiff.provenance.sites import CallTracker, Site

LARGE = 8192  # Elements. Holding a smaller array costs less than working out whether to.

_make, _ndarray = tuple.__new__, np.ndarray


class Tape(Context):
    """Records the ops that run inside its `with` block.

    It watches every float tensor or, with `watch_all=False`, those given to `watch`.
    `registry` swaps in other derivative rules for this tape alone.
    """

    def __init__(
        self,
        *,
        watch_all: bool = True,
        registry: GradientRegistry | None = None,
        keep: Literal["all", "needed"] = "all",
    ) -> None:
        self.watch_all = watch_all
        self.registry = registry or GradientRegistry()
        self.keeps_all = keep == "all"  # Otherwise only what a single backward pass will read.
        self.entries: list[Record] = []  # Oldest first. They hold versions, never variables.
        self.watched: set[int] = set()  # Serial numbers, with those of all recorded results.
        self.inputs: dict[int, unseen.Use] = {}  # The tensors that came from outside.
        self.has_large = False
        self._bound_rules: list[object] = []
        self._snapshots = Snapshots(always_share=self.keeps_all)
        self._calls = CallTracker() if self.keeps_all else None
        if self.keeps_all:
            self.exits: list[tuple[Tensor, str, Site]] = []  # Uses of .item() and .numpy().
            self.recorded_steps: list[Step] = []  # Of the backward passes that ran on this tape.
            self._flat: set[int] = set()  # The results that no gradient can flow through.
            self._flat_known = 0  # For so many records.

    recomputing = 0  # During `recompute`: the serial number at which its call began.
    target: Tree = None  # With `sources` and `seed`, the last question. Pictures show it.
    sources: Tree = None
    seed: Tree = None

    def execute(self, op: OpDef, inputs: Inputs, attrs: AttrValues) -> Any:
        output = self.parent.execute(op, inputs, attrs)
        is_watched = has_outsider = False
        for x in inputs:
            if type(x) not in NUMBERS:
                if type(x) is not _ndarray and x.serial in self.watched:
                    is_watched = True
                else:
                    has_outsider = True
        if not is_watched and not (self.watch_all and any(map(self.is_watching, inputs))):
            return output
        if self.thread is None or (op.gradient is FLAT and not self.keeps_all):
            return output
        if op.bind_rules:  # A user's rules run later, but must see their outer values as of now.
            op = op.bind_rules(op)
        if self.registry.overrides:
            self._bound_rules.append(self.registry.bind(op, output))
        call, offset = self._calls.here() if self._calls else (None, 0)
        record = _make(Record, (op, inputs, attrs, output, call, offset))
        if type(output) is tuple:
            self.watched.update([y.serial for y in output])
        else:
            self.watched.add(output.serial)
            if type(output) is not Tensor or output._value.size > LARGE:
                self.has_large |= output.size > LARGE
        self.entries.append(self._retained(record) if has_outsider or self.has_large else record)
        return output

    def _retained(self, record: Record) -> Record:
        """The record with copies of plain arrays. For `grad`, it drops large unread values."""
        op, inputs, attrs, output, call, offset = record
        operands, saved = [output, *inputs], None
        for position, x in enumerate(operands):
            if type(x) in NUMBERS or type(x) is tuple:
                continue
            if type(x) is not _ndarray and x.serial not in self.watched:
                self._note_input(x, record.site)
            if not self.keeps_all and x.size > LARGE:
                self.has_large = True
                saved = saved or self._saved(record)
                if not saved[position]:
                    operands[position] = Dropped(x)
                    continue
            if type(x) is _ndarray:
                operands[position] = self._snapshots.take(x)
        return _make(Record, (op, tuple(operands[1:]), attrs, operands[0], call, offset))

    def _saved(self, record: Record) -> tuple[bool, ...]:
        needed = tuple([getattr(x, "serial", None) in self.watched for x in record.inputs])
        if not self.recomputing:
            return record.op.saved_for_backward(needed)
        # A replay starts from what came from outside its segment, and remakes the rest.
        pairs = zip(record.inputs, needed, strict=True)
        outside = [not is_needed or x.serial < self.recomputing for x, is_needed in pairs]
        return (not record.op.builtin, *outside)

    def _note_input(self, x: Tensor, site: Site | None) -> None:
        if x.dtype.kind in "fc" and not x.is_constant and x.serial not in self.inputs:
            self.private = ()
            self.inputs[x.serial] = unseen.Use(x, site.learner if site else Site.here())
            if self.watch_all:
                self.watched.add(x.serial)

    def backward(
        self,
        seeds: Mapping[int, Array],
        needed: Collection[int],
        kept: Collection[int] = (),
        masks: Mapping[int, Array] | None = None,
    ) -> dict[int, Array]:
        """One backward pass. Gives the gradients of the sources and of `kept`, by serial number."""
        records, overrides = self.entries, self.registry.overrides
        logs = step_logs()
        on_step = partial(_append_to_each, logs) if logs else None
        if masks is None and not unselected.may_skip(records):
            masks = {}
        elif masks is None and is_eager() and not overrides and unselected.may_repeat(records):
            # Skipping an element changes nothing unless it holds NaN or infinity, so try without.
            with np.errstate(all="ignore"):
                sweep(reversed(records), totals := dict(seeds), needed, kept, masks={})
                if unselected.all_finite(totals.values()):
                    return totals
        newest_first: Any = records[::-1]  # A copy: if this tape is open, the sweep adds records.
        if not self.keeps_all and masks == {}:  # Free each record as the sweep passes it.
            newest_first = map(list.pop, repeat(records, len(records)))
        sweep(newest_first, totals := dict(seeds), needed, kept, overrides, on_step, masks)
        return totals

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
        needed = descendants(self.entries, wanted, self.registry.overrides)
        connections.refuse_unseen_work(self, target, needed)
        totals = self.backward(questions.seeds(target, seed), needed, kept=wanted)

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
            self._flat_results().discard(x.serial)

    def watch_new(self, sources: list[Tensor], is_private: bool = False) -> None:
        """Watch a transform's own copies of its arguments."""
        for x in sources:
            self.watched.add(x.serial)
            if type(x) is not Tensor or x._value.size > LARGE:
                self.has_large |= x.size > LARGE
        if is_private:
            self.private = self.watched

    def is_watching(self, x: Array) -> bool:
        if not isinstance(x, Tensor):
            return False
        return x.serial in self.watched or (self.watch_all and not x.is_constant)

    def owns(self, tensor: Tensor) -> bool:
        is_watched = self.thread is not None and self.is_watching(tensor)
        return is_watched and not (self.keeps_all and tensor.serial in self._flat_results())

    def _flat_results(self) -> set[int]:
        fresh = self.entries[self._flat_known :]
        self._flat_known += len(fresh)
        for record in fresh:
            if self.registry.gradient_of(record.op) == FLAT or not any(
                self.is_watching(x) and x.dtype.kind in "fc" and x.serial not in self._flat
                for x in record.inputs
            ):
                self._flat.update(y.serial for y in record.outputs)
        return self._flat

    def on_read(self, tensor: Tensor, how: str) -> None:
        self.parent.on_read(tensor, how)
        if self.keeps_all and how in (".item()", ".numpy()") and self.is_watching(tensor):
            self.exits.append((tensor, how, Site.here()))

    @property
    def records(self) -> list[Record]:
        """The ops that ran, oldest first. An unchanged array is the very one that you hold."""
        return [
            r._replace(inputs=tuple(map(_as_held, r.inputs)), output=tree_map(_as_held, r.output))
            for r in self.entries
        ]

    def __enter__(self) -> Self:
        super().__enter__()
        if self._calls:
            self._calls.start(sys._getframe(1))
        return self

    def close(self) -> None:
        super().close()
        self._snapshots.clear()
        if self._calls:
            self._calls.stop()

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
    gradient = in_form_of(source, questions.conjugate(total))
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
