"""`recompute`: trade memory for time by dropping values and replaying their records later."""

import weakref
from collections import defaultdict
from functools import wraps
from typing import Any

from autodiff.core.contexts import open_contexts
from autodiff.core.dispatch import apply
from autodiff.core.placeholders import Dropped, Recomputable
from autodiff.core.record import Entry, Recorder, as_tuple, first_serial
from autodiff.core.rules import saved_for_backward
from autodiff.core.tensor import Tensor, next_serial
from autodiff.core.tree import tree_map
from autodiff.transforms.arguments import Transformed


def recompute(f: Transformed) -> Transformed:
    """Like `f`, but tapes keep none of its intermediate values; the backward pass remakes them.

    `f` is called only once. What is replayed is its records, with their constants, so random
    masks and closures cannot come out differently.
    """

    @wraps(f)
    def forgetful(*args: Any, **kwargs: Any) -> Any:
        tapes = {c: c.recomputing for c in open_contexts() if isinstance(c, Recorder)}
        start = next_serial()
        for tape in tapes:
            tape.recomputing = start
        try:
            return f(*args, **kwargs)
        finally:
            for tape, enclosing in tapes.items():
                tape.recomputing = enclosing
                _forget(tape.entries, start)

    return forgetful


class Segment:
    """The records of one call, with only the values that came from outside it."""

    def __init__(self, entries: list[Entry]) -> None:
        outputs = [y for entry in entries for y in as_tuple(entry[3])]
        # A user's kernel might be random, so its results are kept alive and never replayed.
        self._held: list[Any] = [entry[3] for entry in entries if not entry[0].builtin]
        self._survivors: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary(
            {y.serial: y for y in outputs if not isinstance(y, Dropped)}
        )
        for inner in {y.segment for y in outputs if type(y) is Recomputable}:
            self._held += inner._held
            self._survivors.update(inner._survivors)
        self._program = _replace(entries, {y.serial: Dropped(y) for y in outputs})

    def replay(self, everything: bool) -> dict[int, Tensor]:
        """The values that the ops' own rules read, or all. Open contexts see the ops run again."""
        values = dict(self._survivors)
        done_with = {} if everything else self._unread_by_last_use()
        for time, (op, inputs, attrs, output, *_) in enumerate(self._program):
            serials = [y.serial for y in as_tuple(output)]
            if not all(serial in values for serial in serials):
                operands = tuple([values[x.serial] if type(x) is Dropped else x for x in inputs])
                for serial, y in zip(serials, as_tuple(apply(op, operands, attrs)), strict=True):
                    values.setdefault(serial, y)
            for serial in done_with.get(time, ()):
                del values[serial]
        return values

    def _unread_by_last_use(self) -> dict[int, list[int]]:
        last_use: dict[int, int] = {}
        read: set[int] = set()
        for time, (op, inputs, _, output, *_) in enumerate(self._program):
            saved = saved_for_backward(op.gradient, [isinstance(x, Tensor) for x in inputs])
            for operand, is_saved in zip((output, *inputs), saved, strict=True):
                serials = [x.serial for x in as_tuple(operand) if type(x) is Dropped]
                last_use.update(dict.fromkeys(serials, time))
                read.update(serials if is_saved else ())
        unread = defaultdict(list)
        for serial in last_use.keys() - read:
            unread[last_use[serial]].append(serial)
        return unread


def _forget(entries: list[Entry], since_serial: int) -> None:
    start = len(entries)
    while start and first_serial(entries[start - 1]) > since_serial:
        start -= 1
    recent = entries[start:]
    segment = Segment(recent)
    outputs = [y for entry in recent for y in as_tuple(entry[3])]
    entries[start:] = _replace(recent, {y.serial: Recomputable(y, segment) for y in outputs})


def _replace(entries: list[Entry], stand_ins: dict[int, Any]) -> list[Entry]:
    def swap(x: Any) -> Any:
        return stand_ins.get(x.serial, x) if isinstance(x, Tensor) else x

    return [
        (op, tree_map(swap, inputs), attrs, tree_map(swap, output), call, offset, None)
        for op, inputs, attrs, output, call, offset, _ in entries
    ]
