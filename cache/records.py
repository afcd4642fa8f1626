"""What a cache reports about itself."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Literal


@dataclass
class Stats:
    """Hits, misses and evictions count blocks in memory. Joining a fetch under way is a hit.

    A miss is served from the disk tier if it can be, and is otherwise fetched from its source.
    """

    hits: int = 0
    misses: int = 0
    evictions: int = 0
    fetches: int = 0
    bytes_fetched: int = 0
    bytes_from_disk: int = 0

    @property
    def hit_rate(self) -> float:
        return self.hits / max(self.hits + self.misses, 1)


@dataclass
class Read:
    """One recorded read. A streamed read bypassed the cache; one made ahead was the cache's own."""

    name: Hashable
    size: int | None
    is_local: bool
    ranges: tuple[tuple[int, int], ...]
    kind: Literal["cached", "streamed", "ahead"]
    hits: int = 0
    misses: int = 0
    evictions: int = 0
    bytes_from_disk: int = 0
    error: str | None = None
    """The name of the exception that ended the read, if it failed."""

    def __post_init__(self) -> None:
        self.nbytes = sum(length for _, length in self.ranges)


@dataclass(frozen=True)
class Snapshot:
    """A cache at one moment. `blocks` holds (file, index, length), the next to be evicted first."""

    stats: Stats
    blocks: list[tuple[Hashable, int, int]]
    bytes_in_flight: int
    reads: list[Read]

    @property
    def bytes_held(self) -> int:
        return sum(length for _, _, length in self.blocks)
