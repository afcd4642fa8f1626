"""The tape: a list of the ops that ran, from which gradients are read off backwards."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from typing import Any, Literal, Self

from autodiff.core.backward import sweep
from autodiff.core.contexts import AttrValues, Inputs, Values, is_eager, state
from autodiff.core.errors import ContextError, InputError, UnconnectedError
from autodiff.core.op import OpDef
from autodiff.core.paths import ancestors, descendants
from autodiff.core.placeholders import in_form_of
from autodiff.core.record import Entry, Record, Recorder, Step, as_record, as_tuple, first_serial
from autodiff.core.rules import FLAT
from autodiff.core.seeds import checked_seed, seeds
from autodiff.core.tensor import Tensor, next_serial
from autodiff.core.tree import Tree, leaves, rebuild
from autodiff.guards.registry import GradientRegistry
from autodiff.guards.unconnected import why_unconnected
from autodiff.provenance.sites import CallTracker, Site

_get_frame = sys._getframe


class Tape(Recorder):
    """Records the ops that run inside its `with` block.

    It follows every float tensor or, with `watch_all=False`, those given to `watch`.
    `registry` swaps in other derivative rules for this tape alone.
    """

    display: Callable[[Tape], Any]  # What a notebook shows; the package's face provides it.

    def __init__(self, *, watch_all: bool = True, registry: GradientRegistry | None = None) -> None:
        super().__init__()
        self.watch_all = watch_all
        self.registry = registry or GradientRegistry()
        # The last question asked of the tape, which is what pictures show by default.
        self.target: Tree = None
        self.sources: Tree = None
        self.seed: Tree = None
        self.exits: list[tuple[Tensor, str, Site]] = []  # Uses of .item() and .numpy().
        self.recorded_steps: list[Step] = []  # Of the backward sweeps that ran on this tape.
        self.opened_at = 0  # A tensor with a lower serial number is older than the recording.
        self._calls = CallTracker()
        # The sets hold serial numbers.
        self._watched: set[int] = set()  # With all that was computed from them.
        self._passed_over: set[int] = set()  # Inputs of the ops that were not recorded.
        self._partly_seen: set[int] = set()  # Those of the tapes whose records were adopted.
        self._carries_gradient: dict[int, bool] = {}  # For each result; filled on demand.
        self._entries_indexed = 0
        # The inputs and outputs of the ops that other threads ran meanwhile.
        self._elsewhere: list[tuple[list[int], list[int]]] = []

    def watch(self, *tensors: Tree) -> None:
        """Follow these tensors, or nested dicts, lists and tuples of them, from now on."""
        for tensor in _float_tensors(tensors, "watch"):
            self._watched.add(tensor.serial)
            if tensor.serial in self._results():
                self._carries_gradient[tensor.serial] = True

    def execute(self, op: OpDef, inputs: Inputs, attrs: AttrValues, values: Values) -> Any:
        output = self.parent.execute(op, inputs, attrs, values)
        if self.watch_all or self._extend_watch(inputs, output):
            frame = _get_frame(2)  # Past this method and the operator that called it.
            calls = self._calls
            if frame is not calls.frame:
                frame = calls.move_to(frame)
            self.entries.append((op, inputs, attrs, output, calls.call, frame.f_lasti, values))
        return output

    def gradient(
        self,
        target: Tree,
        sources: Tree,
        seed: Tree = None,
        unconnected: Literal["error", "zeros"] = "error",
    ) -> Tree:
        """The gradient of `target` by each source, as tensors in the structure of `sources`.

        `seed` is the target's own gradient. It defaults to ones, so that an array, or several
        targets, act as their sum.
        """
        if unconnected not in ("error", "zeros"):
            raise InputError(f'unconnected must be "error" or "zeros", not {unconnected!r}.')
        wanted = _float_tensors(sources, "differentiate by")
        seed = checked_seed(target, seed)
        gradients = seeds(target, seed)
        entries = self.entries.copy()  # If this tape is open, the sweep will add to them.
        serials = {x.serial for x in wanted if self.is_watching(x)}
        needed = descendants(entries, serials, self.registry.overrides)
        if not self._partly_seen.isdisjoint(needed):
            raise UnconnectedError(
                "This tape saw a backward pass whose forward pass ran before it opened, on a tape "
                "that did not watch this source. Open this tape around the forward pass too."
            )
        if self._elsewhere:
            self._refuse_detour(serials, ancestors(entries, leaves(target)))
        if not is_eager():
            state.context.adopt(entries, self._passed_over | self._partly_seen)
        self.target, self.sources, self.seed = target, sources, seed
        sweep(reversed(entries), gradients, needed, serials, self.registry.overrides)

        missing = [x for x in wanted if x.serial not in gradients or x.serial not in serials]
        if missing and unconnected == "error":
            connected = ancestors(entries, leaves(target))
            for x in missing:
                if x.serial not in connected or x.serial not in serials:
                    raise UnconnectedError(why_unconnected(self, target, x))
        found = {serial: gradients.get(serial) for serial in serials}
        return rebuild(sources, [in_form_of(x, found.get(x.serial)) for x in wanted])

    def is_watching(self, tensor: Tensor) -> bool:
        return self.watch_all or tensor.serial in self._watched

    @property
    def records(self) -> list[Record]:
        """The ops that ran, oldest first."""
        return list(map(as_record, self.entries))

    def __len__(self) -> int:
        return len(self.entries)

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Record]:
        return iter(self.records)

    def __repr__(self) -> str:
        return f"<Tape of {len(self)} op{'' if len(self) == 1 else 's'}>"

    def _repr_mimebundle_(self, **options: Any) -> Any:
        return Tape.display(self)._repr_mimebundle_(**options) if self.entries else {}

    # The rest is how a tape takes part in the chain of contexts.

    def __enter__(self) -> Self:
        super().__enter__()
        self.opened_at = self.opened_at or next_serial()
        self._calls.start(_get_frame(1))
        return self

    def __exit__(self, *exception: object) -> None:
        super().__exit__(*exception)
        self._calls.stop()

    def follows(self, tensor: Tensor) -> bool:
        carries = self._results().get(tensor.serial, self.is_watching(tensor))
        return carries or self.parent.follows(tensor)

    def owns(self, tensor: Tensor) -> bool:
        return self._results().get(tensor.serial, False)

    def on_read(self, tensor: Tensor, how: str) -> None:
        self.parent.on_read(tensor, how)
        if how in (".item()", ".numpy()") and self.is_watching(tensor):
            self.exits.append((tensor, how, Site.of_learner(_get_frame())))

    def on_op_elsewhere(self, inputs: Inputs, output: Any) -> None:
        used = [x.serial for x in inputs if isinstance(x, Tensor) and x.dtype.kind == "f"]
        self._elsewhere.append((used, [y.serial for y in as_tuple(output)]))

    def step_logs(self) -> list[list[Step]]:
        return [self.recorded_steps, *self.parent.step_logs()]

    def adopt(self, entries: list[Entry], unrecorded: set[int]) -> None:
        """A backward pass uses forward values, so its derivative needs their records too."""
        self.parent.adopt(entries, unrecorded)
        known = self._results()
        missed = [entry for entry in entries if first_serial(entry) not in known]
        if not self.watch_all:
            missed = [entry for entry in missed if self._extend_watch(entry[1], entry[3])]
        if missed:
            self._partly_seen |= unrecorded
            self.entries = sorted(self.entries + missed, key=first_serial)
            self._entries_indexed = 0

    def _refuse_detour(self, sources: set[int], used_by_target: set[int]) -> None:
        reached = set(sources)
        for inputs, outputs in self._elsewhere.copy():
            if not reached.isdisjoint(inputs):
                reached.update(outputs)
        if not used_by_target.isdisjoint(reached - sources):
            raise ContextError(
                "The target uses a value that another thread computed from a source, and a tape "
                "records only its own thread. Compute it in this one or, if it is meant as a "
                "constant, from source.numpy()."
            )

    def _extend_watch(self, inputs: Inputs, output: Any) -> bool:
        serials = [x.serial for x in inputs if isinstance(x, Tensor)]
        if self._watched.isdisjoint(serials):
            self._passed_over.update(serials)
            return False
        self._watched.update([y.serial for y in as_tuple(output)])
        return True

    def _results(self) -> dict[int, bool]:
        """For each result, whether a gradient can flow through it. Recording does not need this."""
        carries = self._carries_gradient
        fresh = self.entries[self._entries_indexed :]
        indexed = self._entries_indexed + len(fresh)
        for op, inputs, _, output, *_ in fresh:
            flows = self.registry.gradient_of(op) != FLAT and any(
                carries.get(x.serial, x.dtype.kind == "f" and self.is_watching(x))
                for x in inputs
                if isinstance(x, Tensor)
            )
            for y in as_tuple(output):
                carries[y.serial] = y.dtype.kind == "f" and (flows or carries.get(y.serial, False))
        self._entries_indexed = indexed
        return carries


def _float_tensors(tree: Tree, verb: str) -> list[Tensor]:
    tensors = leaves(tree)
    for x in tensors:
        if not isinstance(x, Tensor):
            raise InputError(
                f"A tape can only {verb} tensors, not a plain {type(x).__name__}. "
                "Wrap it in ad.tensor before computing with it."
            )
        if x.dtype.kind != "f":
            raise InputError(
                f"A tape cannot {verb} a tensor of dtype {x.dtype}: integers and bools have no "
                "gradient. Make it a float, as in ad.tensor(2.0) or ad.tensor(data, dtype=float)."
            )
    return tensors
