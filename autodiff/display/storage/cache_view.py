"""The pictures of a cache: its two tiers as they are, and its reads under other settings."""

import math
from collections.abc import Hashable, Iterable, Sequence

from autodiff.analysis.words import count_of
from autodiff.display.storage.charts import BLUE, GREY, ORANGE, Axis, Chart
from autodiff.display.storage.elements import (
    Markup,
    counting_order,
    figure,
    heading,
    join,
    note,
    percent,
    short_names,
    size,
    table,
    tag,
)
from cache import BlockCache, DiskCache, Read, Snapshot, Stats, replay
from cache.errors import redact
from cache.sources import FileKey
from cache.spans import block_range, merge

MOST_FILES = 6
MOST_CELLS = 128
MOST_NUMBERED_CELLS = 40
RECENT_READS = 6
QUEUE_ENDS = 4
MOST_REPLAYED_BLOCKS = 40_000


def tiers_pane(cache: BlockCache, snapshot: Snapshot) -> Markup:
    stats, disk = snapshot.stats, cache.disk
    failures = sum(read.error is not None for read in _requested(snapshot.reads))
    counters = _counters(
        stats,
        disk is not None and figure("from disk", size(stats.bytes_from_disk)),
        failures > 0 and figure("failed reads", f"{failures:,}", is_alarming=True),
    )
    budgets = [
        _budget("Memory", snapshot.bytes_held, snapshot.bytes_in_flight, cache.max_bytes),
        disk and _budget("Disk", disk.bytes_used, 0, disk.max_bytes),
        disk and disk.problem and note(f"The last write to disk was skipped: {disk.problem}."),
    ]
    top = join(
        tag("div.title", tag("b", "Block cache"), note(f"blocks of {size(cache.block_size)}")),
        tag("div.columns", counters, tag("div.budgets", budgets)),
    )
    if not snapshot.reads and not snapshot.blocks:
        return join(top, note("No reads yet. They will appear here as they happen."))
    if not cache.block_size:
        return top

    ranks: dict[Hashable, dict[int, int]] = {}
    for rank, (name, index, _) in enumerate(reversed(snapshot.blocks), start=1):
        ranks.setdefault(name, {})[index] = rank
    latest, labels = _requested(snapshot.reads)[-1:], _labels(snapshot)
    names = list(dict.fromkeys([*(read.name for read in latest), *ranks]))
    sizes = {read.name: read.size for read in snapshot.reads}
    strips = []
    for name in sorted(names[:MOST_FILES], key=counting_order):
        strip = _Strip(sizes.get(name), ranks.get(name, {}), cache.block_size)
        touched = [each for read in latest if read.name == name for each in read.ranges]
        strips.append(strip.draw(labels[name], len(snapshot.blocks), touched, _on_disk(disk, name)))
    hidden = len(names) - MOST_FILES
    key = tag(
        "div.key",
        ["in memory: oldest ", tag("i.ages"), " most recently used (1) "],
        any(_on_disk(disk, name) for name in names[:MOST_FILES]) and [tag("i.on-disk"), "on disk "],
        [tag("i.latest"), "the latest read"],
    )
    return join(
        top,
        heading("Blocks in file order, coloured by most recent use"),
        strips,
        hidden > 0 and note(f"and {count_of(hidden, 'file')} used less recently"),
        key,
        heading("Eviction order in memory, by block number"),
        _eviction_order(snapshot, labels),
    )


def reads_pane(snapshot: Snapshot, has_disk: bool) -> Markup:
    labels, rows = _labels(snapshot), []
    for read in reversed(_requested(snapshot.reads)[-RECENT_READS:]):
        first, ranges = read.ranges[0][0], len(read.ranges)
        place = f"in {ranges:,} ranges" if ranges > 1 else f"at {first:,}"
        what = f"{size(read.nbytes)} {place}{', streamed' if read.kind == 'streamed' else ''}"
        counts = [f"{count:,}" for count in (read.hits, read.misses, read.evictions)]
        counts += [size(read.bytes_from_disk)] * has_disk
        outcome = [tag("td", text) for text in counts]
        if read.error:
            outcome = [tag("td.failed", f"failed: {read.error}", colspan=len(counts))]
        rows.append(tag("tr", tag("td", labels[read.name]), tag("td", what), outcome))
    head = ["File", "Read", "Hits", "Misses", "Evictions", *["From disk"] * has_disk]
    return join(heading("Latest reads, newest first"), table("reads", head, rows))


def replay_pane(reads: Sequence[Read], block_size: int, max_bytes: int, actual_size: int) -> Markup:
    """The outcome under these settings, and the hit rate over a range of budgets."""
    block_sizes = list(dict.fromkeys(each for each in (block_size, actual_size) if each))
    reads = [read for read in reads if not read.error]
    replayed = _latest_affordable(reads, min(block_sizes))
    is_partial = len(replayed) < len(reads)
    if not _requested(replayed):
        too_many = "The latest read has too many blocks to replay. Try larger ones."
        return note(too_many if is_partial else "Nothing to replay yet.")
    largest = max(block_sizes)
    # With room for everything that is ever fetched, a larger budget changes nothing.
    enough = replay(replayed, block_size=largest, max_bytes=2**62).bytes_fetched
    powers = range(min(block_sizes).bit_length() - 1, max(enough, largest).bit_length() + 2)
    budgets = sorted({max_bytes, *(2**power for power in powers)})
    outcomes = [
        {budget: replay(replayed, block_size=each, max_bytes=budget) for budget in budgets}
        for each in block_sizes
    ]
    key = [[tag("i.solid"), f"blocks of {size(block_size)} "]]
    key += [[tag("i.dashed"), f"blocks of {size(each)} (this cache)"] for each in block_sizes[1:]]
    which = "The latest " * is_partial + count_of(len(_requested(replayed)), "read")
    return join(
        _counters(outcomes[0][max_bytes], traffic="missed"),
        _hit_rate_chart(outcomes, max_bytes),
        tag("div.key", key),
        note(f"{which}, replayed from an empty memory tier."),
    )


class _Strip:
    """A file as a row of cells. Rank 1 is the most recently used block of the whole cache."""

    def __init__(self, file_size: int | None, ranks: dict[int, int], block_size: int) -> None:
        self._size, self._ranks = file_size, ranks
        self._blocks = math.ceil(file_size / block_size) if file_size else max(ranks, default=0) + 1
        self._per_cell = math.ceil(self._blocks / MOST_CELLS)
        self._cell_bytes = self._per_cell * block_size

    def draw(
        self,
        label: str,
        blocks_held: int,
        touched: list[tuple[int, int]],
        on_disk: Sequence[tuple[int, int]],
    ) -> Markup:
        ranks: list[list[int]] = [[] for _ in range(0, self._blocks, self._per_cell)]
        for index, rank in self._ranks.items():
            ranks[index // self._per_cell].append(rank)
        was_read, stored = self._bytes_by_cell(touched), self._bytes_by_cell(on_disk)
        cells = [
            self._cell(position, each, blocks_held, position in was_read, stored.get(position, 0))
            for position, each in enumerate(ranks)
        ]
        facts = [
            size(self._size) if self._size is not None else "",
            f"{len(self._ranks):,} of {count_of(self._blocks, 'block')} in memory",
            f"{size(sum(stored.values()))} on disk" if stored else "",
            f"{self._per_cell:,} blocks per cell" if self._per_cell > 1 else "",
        ]
        title = tag("div.title", tag("span", label), note(" · ".join(filter(None, facts))))
        return tag("div.file", title, tag("div.strip", cells))

    def _bytes_by_cell(self, ranges: Iterable[tuple[int, int]]) -> dict[int, int]:
        totals: dict[int, int] = {}
        for offset, length in ranges:
            for cell in block_range(offset, length, self._cell_bytes):
                start, stop = cell * self._cell_bytes, (cell + 1) * self._cell_bytes
                totals[cell] = totals.get(cell, 0) + min(stop, offset + length) - max(start, offset)
        return totals

    def _cell(
        self, position: int, ranks: list[int], blocks_held: int, was_read: bool, stored: int
    ) -> Markup:
        first = position * self._per_cell
        last = min(first + self._per_cell, self._blocks) - 1
        title = f"Block {first}: " if first == last else f"Blocks {first} to {last}: "
        parts = []
        if not ranks:
            title += "not in memory"
        else:
            rank = min(ranks)
            title += f"{len(ranks)} in memory, number {rank} by recent use"
            recency = 1 - (rank - 1) / max(blocks_held - 1, 1)
            height = max(100 * len(ranks) / (last - first + 1), 20)
            opacity = 0.22 + 0.63 * recency
            parts.append(tag("i", style=f"height: {height:.0f}%; opacity: {opacity:.2f}"))
            if self._blocks <= MOST_NUMBERED_CELLS and rank < 1000:
                parts.append(tag("span", str(rank)))
        if stored:
            room = min(self._cell_bytes, (self._size or 0) - position * self._cell_bytes)
            width = max(100 * stored / max(room, stored), 20)
            parts.append(tag("b.on-disk", style=f"width: {width:.0f}%"))
            title += f"; {size(stored)} on disk"
        return tag("div.cell.touched" if was_read else "div.cell", parts, title=title)


def _requested(reads: Sequence[Read]) -> list[Read]:
    """The reads that the user made, without the cache's own read-ahead."""
    return [read for read in reads if read.kind != "ahead"]


def _labels(snapshot: Snapshot) -> dict[Hashable, str]:
    names = {*(read.name for read in snapshot.reads), *(name for name, _, _ in snapshot.blocks)}
    paths = {name: redact(str(name)) for name in names}
    short = short_names(paths.values())
    return {name: short[path] for name, path in paths.items()}


def _on_disk(disk: DiskCache | None, name: Hashable) -> Sequence[tuple[int, int]]:
    disk_name = name.disk_name if isinstance(name, FileKey) else None
    return merge(disk.ranges(disk_name)) if disk and disk_name else ()


def _counters(stats: Stats, *more: Markup | bool, traffic: str = "fetched") -> Markup:
    counts = {"hits": stats.hits, "misses": stats.misses, "evictions": stats.evictions}
    return tag(
        "div.figures",
        [figure(label, f"{count:,}") for label, count in counts.items()],
        figure("hit rate", percent(stats.hit_rate)),
        figure(traffic, size(stats.bytes_fetched)),
        more,
    )


def _budget(tier: str, held: int, arriving: int, budget: int) -> Markup:
    parts = {"i.held" if tier == "Memory" else "i.on-disk": held, "i.arriving": arriving}
    bar = [tag(kind, style=f"width: {100 * n / max(budget, 1):.2f}%") for kind, n in parts.items()]
    coming = f", {size(arriving)} arriving" if arriving else ""
    words = note(f"{tier}: {size(held)} held{coming}, of a budget of {size(budget)}")
    return tag("div.budget", tag("div", bar), words)


def _eviction_order(snapshot: Snapshot, labels: dict[Hashable, str]) -> Markup:
    """Both ends of the order, as runs of consecutive blocks."""
    runs: list[tuple[Hashable, int, int]] = []
    for name, index, _ in snapshot.blocks:
        continues = runs and runs[-1][0] == name and runs[-1][2] == index - 1
        runs.append((name, runs.pop()[1] if continues else index, index))
    is_long = len(runs) > 2 * QUEUE_ENDS
    ends = [*runs[:QUEUE_ENDS], *runs[-QUEUE_ENDS:]] if is_long else runs
    has_several_files = len({name for name, _, _ in ends}) > 1
    chips = [
        tag(
            "span.chip",
            has_several_files and tag("small", labels[name].removesuffix(".safetensors"), " "),
            f"#{first}" if first == last else f"#{first}–{last}",
        )
        for name, first, last in ends
    ]
    if is_long:
        chips.insert(QUEUE_ENDS, tag("span", "…"))
    return tag("div.queue", note("evicted next"), chips, note("evicted last"))


def _latest_affordable(reads: Sequence[Read], block_size: int) -> Sequence[Read]:
    """As many of the latest reads as can be replayed quickly."""
    blocks = 0
    for start in reversed(range(len(reads))):
        blocks += sum(len(block_range(*each, block_size)) for each in reads[start].ranges)
        if blocks > MOST_REPLAYED_BLOCKS:
            return reads[start + 1 :]
    return reads


def _hit_rate_chart(outcomes: list[dict[int, Stats]], max_bytes: int) -> Markup:
    low, high = math.log2(min(outcomes[0])), math.log2(max(outcomes[0]))
    powers = range(math.ceil(low), math.floor(high) + 1, max(math.ceil((high - low) / 5), 1))
    x_axis = Axis(low, high, {power: size(2**power) for power in powers})
    y_axis = Axis(0, 1, {rate: percent(rate) for rate in (0, 0.25, 0.5, 0.75, 1)})
    chart = Chart("Hit rate by budget", x_axis, y_axis, "hit rate by budget", 460, 190)
    styles = [
        {"stroke": BLUE, "stroke_width": 2.5},
        {"stroke": GREY, "stroke_width": 1.5, "stroke_dasharray": "5 4"},
    ]
    curves = [
        chart.line([(math.log2(budget), each.hit_rate) for budget, each in curve.items()], **style)
        for curve, style in zip(outcomes, styles, strict=False)
    ]
    x, y = chart.x(math.log2(max_bytes)), chart.y(outcomes[0][max_bytes].hit_rate)
    return chart.draw(curves, tag("circle", cx=x, cy=y, r=5, fill=ORANGE))
