"""A widget that follows a block cache as it works, and replays its reads under other settings."""

import asyncio
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import traitlets

from autodiff.display.files import bundle
from autodiff.display.storage import cache_view, elements
from autodiff.display.storage.elements import Markup, heading, size, tag
from autodiff.display.widget import Widget
from cache import BlockCache
from cache.opener import default_opener
from cache.threads import start_thread, synchronized

if TYPE_CHECKING:
    from cache import CachingFileSystem

SECONDS_BETWEEN_FRAMES = 0.15


class CacheMonitor(Widget):
    """`block_size` and `max_bytes` are the replay's settings. The real cache is never changed."""

    _esm = bundle("storage/monitor.js")
    _css = elements.STYLES

    block_size = traitlets.Int(1, min=1).tag(sync=True)
    max_bytes = traitlets.Int(1, min=1).tag(sync=True)
    live: Any = traitlets.Dict().tag(sync=True)
    replayed = traitlets.Unicode().tag(sync=True)

    def __init__(self, cache: BlockCache) -> None:
        super().__init__(block_size=cache.block_size or 1, max_bytes=cache.max_bytes or 1)
        self._cache = cache
        self._frame_due = 0.0
        self._lock = threading.RLock()
        self.refresh()
        self.observe(self._replay, ["block_size", "max_bytes"])
        cache.subscribe(self._schedule_frame)

    def __repr__(self) -> str:
        return f"<CacheMonitor: {self._cache.stats}>"

    def refresh(self) -> None:
        """Catch up now. The widget does so by itself shortly after every read."""
        self._show_live()
        self._replay()

    def picture(self) -> str:
        self._show_live()
        title = heading(f"Replay with a budget of {size(self.max_bytes)}")
        halves = [tag("div", Markup(self.live["reads"])), tag("div", title, Markup(self.replayed))]
        return elements.still(Markup(self.live["tiers"]), tag("div.columns.halves", halves))

    def _schedule_frame(self) -> None:
        """This runs inside every read, so it leaves the work for later."""
        if self.comm is None or time.monotonic() < self._frame_due:
            return
        self._frame_due = time.monotonic() + SECONDS_BETWEEN_FRAMES
        if not start_thread(self._frame):
            with suppress(RuntimeError):  # A kernel in a browser has an event loop instead.
                asyncio.get_running_loop().call_later(SECONDS_BETWEEN_FRAMES, self.refresh)

    def _frame(self) -> None:
        time.sleep(SECONDS_BETWEEN_FRAMES)
        self._frame_due = 0.0
        if self._show_live():
            self._schedule_frame()
        else:
            self._replay()  # It costs more, so it waits for a quiet moment.

    @synchronized
    def _show_live(self) -> bool:
        """Return whether anything had changed."""
        snapshot, before = self._cache.snapshot(), self.live
        self.live = {
            "tiers": cache_view.tiers_pane(self._cache, snapshot),
            "reads": cache_view.reads_pane(snapshot, self._cache.disk is not None),
        }
        return bool(self.live != before)

    @synchronized
    def _replay(self, _: object = None) -> None:
        reads = self._cache.snapshot().reads
        settings = (self.block_size, self.max_bytes, self._cache.block_size)
        self.replayed = cache_view.replay_pane(reads, *settings)
        self.update_picture()


def watch_cache(fs: "CachingFileSystem | BlockCache | None" = None) -> CacheMonitor:
    """Watch a file system's cache: by default, the one that checkpoints share."""
    if fs is None or isinstance(fs, BlockCache):
        return CacheMonitor(fs or default_opener().cache)
    from cache import CachingFileSystem

    if not isinstance(fs, CachingFileSystem):
        raise TypeError(
            f"watch_cache takes a CachingFileSystem or a BlockCache, not a {type(fs).__name__}."
        )
    return CacheMonitor(fs.cache)
