"""`recompute`: trade memory for time by dropping values and replaying their records later."""

import weakref
from collections import defaultdict
from functools import wraps
from typing import Any

from autodiff.core.contexts import open_contexts
from autodiff.core.record import Record, as_tuple, first_serial
from autodiff.core.tape import Tape
from autodiff.core.tensor import Tensor, apply, as_version, next_serial
from autodiff.core.tree import tree_map
from autodiff.interop.placeholders import Dropped, Recomputable
from autodiff.transforms.arguments import Transformed


def recompute(f: Transformed) -> Transformed:
    """Like `f`, but tapes keep none of its intermediate values; the backward pass remakes them.

    `f` is called only once. What is replayed is its records, with their constants, so random
    masks and closures cannot come out differently.
    """

    @wraps(f)
    def forgetful(*args: Any, **kwargs: Any) -> Any:
        tapes = {c: c.recomputing for c in open_contexts() if isinstance(c, Tape)}
        start = next_serial()
        for tape in tapes:
            tape.recomputing = start
        try:
            return f(*args, **kwargs)
        finally:
            for tape, enclosing in tapes.items():
                tape.recomputing = enclosing
                tape.hand_over_history()
                _forget(tape.entries, start)

    return forgetful


class Segment:
    """The records of one call, with only the values that came from outside it."""

    def __init__(self, records: list[Record]) -> None:
        outputs = [y for record in records for y in record.outputs]
        # A user's kernel might be random, so its results are kept alive and never replayed.
        self._held: list[Any] = [record.output for record in records if not record.op.builtin]
        self._survivors: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary(
            {y.serial: y for y in outputs if not isinstance(y, Dropped)}
        )
        for inner in {y.segment for y in outputs if type(y) is Recomputable}:
            self._held += inner._held
            self._survivors.update(inner._survivors)
        self._program = _replace(records, {y.serial: Dropped(y) for y in outputs})

    def replay(self, everything: bool) -> dict[int, Tensor]:
        """The values that the ops' own rules read, or all. Open contexts see the ops run again."""
        values = dict(self._survivors)
        done_with = {} if everything else self._unread_by_last_use()
        for time, record in enumerate(self._program):
            op, inputs, attrs = record.op, record.inputs, record.attr_values
            serials = [y.serial for y in record.outputs]
            if not all(serial in values for serial in serials):
                operands = tuple([values[x.serial] if type(x) is Dropped else x for x in inputs])
                for serial, y in zip(serials, as_tuple(apply(op, operands, attrs)), strict=True):
                    values.setdefault(serial, as_version(y))
            for serial in done_with.get(time, ()):
                del values[serial]
        return values

    def _unread_by_last_use(self) -> dict[int, list[int]]:
        last_use: dict[int, int] = {}
        read: set[int] = set()
        for time, record in enumerate(self._program):
            op, inputs, output = record.op, record.inputs, record.output
            saved = op.saved_for_backward(tuple([isinstance(x, Tensor) for x in inputs]))
            for operand, is_saved in zip((output, *inputs), saved, strict=True):
                serials = [x.serial for x in as_tuple(operand) if type(x) is Dropped]
                last_use.update(dict.fromkeys(serials, time))
                read.update(serials if is_saved else ())
        unread = defaultdict(list)
        for serial in last_use.keys() - read:
            unread[last_use[serial]].append(serial)
        return unread


def _forget(records: list[Record], since_serial: int) -> None:
    start = len(records)
    while start and first_serial(records[start - 1]) > since_serial:
        start -= 1
    recent = records[start:]
    segment = Segment(recent)
    outputs = [y for record in recent for y in record.outputs]
    records[start:] = _replace(recent, {y.serial: Recomputable(y, segment) for y in outputs})


def _replace(records: list[Record], placeholders: dict[int, Any]) -> list[Record]:
    def swap(x: Any) -> Any:
        return placeholders.get(x.serial, x) if isinstance(x, Tensor) else x

    return [
        record._replace(inputs=tree_map(swap, record.inputs), output=tree_map(swap, record.output))
        for record in records
    ]
