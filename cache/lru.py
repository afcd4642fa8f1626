"""The blocks that are held, in order of use. The caller does the locking."""

from collections import OrderedDict
from collections.abc import Hashable, Iterator, Sized
from typing import Generic, TypeVar

Data = TypeVar("Data", bound=Sized)


class LruBlocks(Generic[Data]):
    def __init__(self) -> None:
        self.bytes = 0
        self._blocks: OrderedDict[tuple[Hashable, int], Data] = OrderedDict()
        # Per file, when each block was stored. Dicts keep order, so the oldest comes first.
        self._stored_at: dict[Hashable, dict[int, float]] = {}

    def __iter__(self) -> Iterator[tuple[Hashable, int, int]]:
        """(file, index, length) of each block, from the least to the most recently used."""
        return ((name, index, len(data)) for (name, index), data in self._blocks.items())

    def files(self) -> list[Hashable]:
        return list(self._stored_at)

    def stored_at(self, name: Hashable) -> dict[int, float]:
        return self._stored_at.get(name, {})

    def use(self, name: Hashable, index: int) -> Data | None:
        """The block, if it is held. It becomes the most recently used."""
        data = self._blocks.get((name, index))
        if data is not None:
            self._blocks.move_to_end((name, index))
        return data

    def add(self, name: Hashable, index: int, data: Data, now: float = 0.0) -> None:
        self._stored_at.setdefault(name, {})[index] = now
        self._blocks[name, index] = data
        self.bytes += len(data)

    def repair(self) -> None:
        """Rebuild the totals from the blocks, after Ctrl-C has cut a change short."""
        stored_at: dict[Hashable, dict[int, float]] = {}
        for name, index in self._blocks:
            stored_at.setdefault(name, {})[index] = self.stored_at(name).get(index, 0.0)
        self._stored_at = stored_at
        self.bytes = sum(map(len, self._blocks.values()))

    def shrink_to(self, limit: int) -> int:
        """Evict the least recently used blocks until the rest fit, and return how many went."""
        evicted = 0
        while self.bytes > limit and self._blocks:
            self._remove(*next(iter(self._blocks)))
            evicted += 1
        return evicted

    def remove_file(self, name: Hashable) -> None:
        for index in list(self.stored_at(name)):
            self._remove(name, index)

    def _remove(self, name: Hashable, index: int) -> None:
        self.bytes -= len(self._blocks.pop((name, index), b""))
        del self._stored_at[name][index]
        if not self._stored_at[name]:
            del self._stored_at[name]
