"""The numbers behind the cache widget."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import asdict
from typing import Any

from autodiff.display.storage.ordering import counting_order
from cache import Read, Snapshot, Stats, replay
from cache.errors import redact
from cache.spans import block_range

MOST_FILES = 6
MOST_CELLS = 128
RECENT_READS = 6
QUEUE_ENDS = 4
MOST_REPLAYED_BLOCKS = 40_000


def describe(snapshot: Snapshot, block_size: int, max_bytes: int) -> dict[str, Any]:
    ranks: dict[Hashable, dict[int, int]] = {}
    for rank, (name, index, _) in enumerate(reversed(snapshot.blocks), start=1):
        ranks.setdefault(name, {})[index] = rank
    sizes = {read.name: read.size for read in snapshot.reads}
    asked = [read for read in snapshot.reads if read.kind != "ahead"]
    names = list(dict.fromkeys([*(read.name for read in asked[-1:]), *ranks]))
    files = [
        _file_strip(name, sizes.get(name), ranks.get(name, {}), asked[-1:], block_size)
        for name in sorted(names[:MOST_FILES], key=counting_order)
    ]
    return {
        **_counters(snapshot.stats),
        "block_size": block_size,
        "max_bytes": max_bytes,
        "bytes_held": snapshot.bytes_held,
        "bytes_in_flight": snapshot.bytes_in_flight,
        "blocks_held": len(snapshot.blocks),
        "files": files if block_size else [],
        "more_files": max(len(names) - MOST_FILES, 0),
        "queue": _queue(snapshot),
        "reads": [_read_row(read) for read in reversed(asked[-RECENT_READS:])],
    }


def what_if(
    reads: Sequence[Read], block_size: int, max_bytes: int, actual_block_size: int
) -> dict[str, Any]:
    """The outcome under these settings, and the hit rate over a range of budgets."""
    block_sizes = list(dict.fromkeys(size for size in (block_size, actual_block_size) if size))
    replayed = _latest_affordable(reads, min(block_sizes))
    largest = max(block_sizes)
    # With room for everything that is ever fetched, a larger budget changes nothing.
    enough = replay(replayed, block_size=largest, max_bytes=2**62).bytes_fetched
    powers = range(min(block_sizes).bit_length() - 1, max(enough, largest).bit_length() + 2)
    budgets = sorted({max_bytes, *(2**power for power in powers)})
    outcomes = {
        size: [replay(replayed, block_size=size, max_bytes=budget) for budget in budgets]
        for size in block_sizes
    }
    return {
        **_counters(outcomes[block_size][budgets.index(max_bytes)]),
        "block_size": block_size,
        "max_bytes": max_bytes,
        "reads": sum(read.kind != "ahead" for read in replayed),
        "is_partial": len(replayed) < len(reads),
        "budgets": budgets,
        "curves": [
            {"block_size": size, "hit_rates": [stats.hit_rate for stats in each]}
            for size, each in outcomes.items()
        ],
    }


def _latest_affordable(reads: Sequence[Read], block_size: int) -> Sequence[Read]:
    blocks = 0
    for start in reversed(range(len(reads))):
        blocks += sum(len(block_range(*each, block_size)) for each in reads[start].ranges)
        if blocks > MOST_REPLAYED_BLOCKS:
            return reads[start + 1 :]
    return reads


def _counters(stats: Stats) -> dict[str, Any]:
    return {**asdict(stats), "hit_rate": stats.hit_rate}


def _file_strip(
    name: Hashable, size: int | None, ranks: dict[int, int], latest: list[Read], block_size: int
) -> dict[str, Any]:
    """A file as a row of cells. Rank 1 is the most recently used block of the whole cache."""
    block_size = max(block_size, 1)
    blocks = math.ceil(size / block_size) if size else max(ranks, default=0) + 1
    per_cell = math.ceil(blocks / MOST_CELLS)
    cells: list[dict[str, Any]] = [
        {"held": 0, "rank": None, "touched": False} for _ in range(0, blocks, per_cell)
    ]
    for index, rank in ranks.items():
        cell = cells[index // per_cell]
        cell["held"] += 1
        cell["rank"] = min(cell["rank"] or rank, rank)
    for read in latest:
        for offset, length in read.ranges if read.name == name else ():
            touched = block_range(offset, length, block_size * per_cell)
            for cell in cells[touched.start : touched.stop]:
                cell["touched"] = True
    return {
        "label": redact(str(name)),
        "size": size,
        "blocks": blocks,
        "held": len(ranks),
        "per_cell": per_cell,
        "cells": cells,
    }


def _queue(snapshot: Snapshot) -> list[dict[str, Any] | None]:
    """Both ends of the eviction order, as runs of consecutive blocks. None marks the middle."""
    runs: list[list[Any]] = []
    for name, index, _ in snapshot.blocks:
        if runs and runs[-1][0] == name and runs[-1][2] == index - 1:
            runs[-1][2] = index
        else:
            runs.append([name, index, index])
    ends = runs if len(runs) <= 2 * QUEUE_ENDS else [*runs[:QUEUE_ENDS], [], *runs[-QUEUE_ENDS:]]
    return [
        {"label": redact(str(run[0])), "first": run[1], "last": run[2]} if run else None
        for run in ends
    ]


def _read_row(read: Read) -> dict[str, Any]:
    return {
        "label": redact(str(read.name)),
        "offset": read.ranges[0][0],
        "ranges": len(read.ranges),
        "bytes": sum(length for _, length in read.ranges),
        "streamed": read.kind == "streamed",
        "hits": read.hits,
        "misses": read.misses,
        "evictions": read.evictions,
    }
