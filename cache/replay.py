"""What recorded reads would have cost under another block size or budget."""

from collections.abc import Iterable

from cache.blocks import bypasses_cache
from cache.lru import LruBlocks
from cache.records import Read, Stats
from cache.spans import block_range


def replay(reads: Iterable[Read], *, block_size: int, max_bytes: int) -> Stats:
    """Play the reads, one after another, against an empty cache. No bytes are moved.

    Failed reads are left out. `fetches` and the disk tier are not modelled.
    """
    if block_size <= 0:
        raise ValueError(f"block_size must be positive, not {block_size!r}.")
    held: LruBlocks[range] = LruBlocks()
    stats = Stats()
    for read in reads:
        if read.error:
            continue
        touched = [block_range(offset, length, block_size) for offset, length in read.ranges]
        asked_for = read.kind != "ahead"
        if bypasses_cache(read.nbytes, read.is_local, block_size, max_bytes):
            if asked_for:
                stats.misses += sum(map(len, touched))
                stats.bytes_fetched += read.nbytes
            continue
        indices = sorted(set().union(*touched))
        missing = [index for index in indices if held.use(read.name, index) is None]
        if asked_for:
            stats.hits += len(indices) - len(missing)
            stats.misses += len(missing)
        for index in missing:
            start = index * block_size
            length = block_size if read.size is None else min(block_size, read.size - start)
            stats.evictions += held.shrink_to(max_bytes - length)
            stats.bytes_fetched += length
            held.add(read.name, index, range(length))
    return stats
