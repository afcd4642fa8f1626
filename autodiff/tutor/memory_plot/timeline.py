"""The memory that `ad.grad` holds at each moment, worked out from a tape's records.

Time counts ops: op `i` of `n` runs at time `i`, and the sweep passes it at time `2n - 1 - i`.
Every array is alive over some intervals of that time, and the curves add them up.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from autodiff.analysis.arrays import value_of
from autodiff.analysis.tidying import restored_records
from autodiff.core.record import Record, descendants
from autodiff.core.rules import FLAT
from autodiff.core.tape import Tape
from autodiff.core.tensor import Array, Tensor
from autodiff.core.tree import leaves
from autodiff.provenance.names import key_of


class Curve(NamedTuple):
    """Bytes at each moment."""

    values: np.ndarray
    gradients: np.ndarray
    held: int  # Values kept when the forward pass is over.
    replayed: int  # Ops that run a second time.

    @property
    def total(self) -> np.ndarray:
        total: np.ndarray = self.values + self.gradients
        return total

    @property
    def peak(self) -> int:
        return int(self.total.max())


class Timeline:
    def __init__(self, tape: Tape) -> None:
        self.records = restored_records(tape)
        self.end = 2 * len(self.records) - 1
        self.sources = {x.serial: x for x in tape.sources}
        self.targets = leaves(tape.target)
        self.followed = descendants(self.records, self.sources, {})
        self.owner: dict[int, int] = {}  # A view takes no memory, but keeps its owner alive.
        self.born = dict.fromkeys(self.sources, 0)
        self.size = {serial: x.nbytes for serial, x in self.sources.items()}
        for time, record in enumerate(self.records):
            for y in record.outputs:
                bases = [x for x in record.inputs if _is_view(y, x)]
                if bases:
                    self.owner[y.serial] = self._owner(bases[0])
                else:
                    self.born[y.serial], self.size[y.serial] = time, y.nbytes
            # The caller's own tensors cost nothing more, but a plain array has to be copied.
            for x in self._saved(record):
                if isinstance(x, np.ndarray):
                    self.born.setdefault(key_of(x), time)
                    self.size[key_of(x)] = x.nbytes
        saved = {self._owner(x) for record in self.records for x in self._saved(record)}
        self.saved_results = saved & {y.serial for r in self.records for y in r.outputs}

    def curve(self, pieces: Sequence[Hashable]) -> Curve:
        """`pieces` gives each op's recomputed segment, or None."""
        members = defaultdict(list)
        for time, piece in enumerate(pieces):
            members[piece].append(time)
        last_use = dict(self.born)
        kept_until = dict.fromkeys([*self.sources, *map(self._owner, self.targets)], self.end)
        for time, (record, piece) in enumerate(zip(self.records, pieces, strict=True)):
            last_use.update(dict.fromkeys(map(self._owner, record.inputs), time))
            # A segment keeps what came from outside it, until the sweep has left it.
            start = time if piece is None else members[piece][0]
            needs = self._saved(record) if piece is None else record.inputs
            for owner in map(self._owner, needs):
                is_outside = owner < 0 or owner in self.sources or self.born.get(owner, 0) < start
                if piece is None or is_outside:
                    kept_until[owner] = max(kept_until.get(owner, 0), self.end - start)

        intervals = []
        for owner, size in self.size.items():
            born = self.born[owner]
            until = kept_until.get(owner, last_use[owner])
            intervals.append((born, until, size))
            if owner in self.saved_results and pieces[born] is not None:  # A replay remakes it.
                first, last = members[pieces[born]][0], members[pieces[born]][-1]
                intervals.append((max(self.end - last, until + 1), self.end - first, size))
        held = sum(size for owner, size in self.size.items() if owner in kept_until)
        replayed = sum(piece is not None for piece in pieces)
        return Curve(self._add_up(intervals), self._add_up(self._gradients()), held, replayed)

    def _gradients(self) -> list[tuple[int, int, int]]:
        """A gradient lives from its first contribution until its own op has passed it on."""
        arrives = {y.serial: len(self.records) for y in self.targets}
        intervals = []
        for time, record in reversed(list(enumerate(self.records))):
            reached = [y for y in record.outputs if y.serial in arrives]
            intervals += [(arrives[y.serial], self.end - time, y.nbytes) for y in reached]
            for x in record.inputs if reached and record.op.gradient != FLAT else ():
                if isinstance(x, Tensor) and x.serial in self.followed:
                    arrives.setdefault(x.serial, self.end - time)
        sources = [x for x in self.sources.values() if x.serial in arrives]
        return intervals + [(arrives[x.serial], self.end, x.nbytes) for x in sources]

    def _saved(self, record: Record) -> list[Array]:
        """What the op's rules will read."""
        needed = [isinstance(x, Tensor) and x.serial in self.followed for x in record.inputs]
        if not any(needed) or record.op.gradient == FLAT:
            return []
        output, *inputs = record.op.saved_for_backward(tuple(needed))
        saved = [x for x, is_read in zip(record.inputs, inputs, strict=True) if is_read]
        return [*saved, *(record.outputs if output else ())]

    def _owner(self, x: Array) -> int:
        return self.owner.get(key_of(x), key_of(x))

    def _add_up(self, intervals: list[tuple[int, int, int]]) -> np.ndarray:
        changes = np.zeros(self.end + 2, np.int64)
        for first, last, size in intervals:
            if first <= last:
                changes[first] += size
                changes[last + 1] -= size
        return np.cumsum(changes)[:-1]


def _is_view(y: Tensor, x: Array) -> bool:
    return isinstance(x, Tensor) and np.may_share_memory(value_of(y), value_of(x))
