"""A widget that follows a block cache as it works, and replays its reads under other settings."""

import threading
from typing import Any

import anywidget
import traitlets

from autodiff.display.storage import assets, cache_view
from cache import BlockCache, CachingFileSystem, default_filesystem

SECONDS_BETWEEN_FRAMES = 0.15


class CacheMonitor(anywidget.AnyWidget):
    """`block_size` and `max_bytes` are the replay's settings. The real cache is never changed."""

    _esm = assets.script("cache_view.js", "monitor.js")
    _css = assets.STYLES

    block_size = traitlets.Int(1, min=1).tag(sync=True)
    max_bytes = traitlets.Int(1, min=1).tag(sync=True)
    live: Any = traitlets.Dict().tag(sync=True)
    replayed: Any = traitlets.Dict().tag(sync=True)

    def __init__(self, cache: BlockCache) -> None:
        super().__init__(block_size=cache.block_size or 1, max_bytes=cache.max_bytes or 1)
        self._cache = cache
        self._frame_due = threading.Lock()
        self._drawing = threading.RLock()
        self.refresh()
        self.observe(self._replay, ["block_size", "max_bytes"])
        cache.subscribe(self._schedule_frame)

    def __repr__(self) -> str:
        return f"<CacheMonitor: {self._cache.stats}>"

    def refresh(self) -> None:
        """Catch up now. The widget does so by itself shortly after every read."""
        self._show_live()
        self._replay()

    def _schedule_frame(self) -> None:
        """Runs inside every read, so it leaves the work to a timer."""
        if self.comm is not None and self._frame_due.acquire(blocking=False):
            timer = threading.Timer(SECONDS_BETWEEN_FRAMES, self._frame)
            timer.daemon = True
            timer.start()

    def _frame(self) -> None:
        self._frame_due.release()
        if self._show_live():
            self._schedule_frame()
        else:
            self._replay()  # It costs more, so it waits for a quiet moment.

    def _show_live(self) -> bool:
        """Whether anything had changed."""
        with self._drawing:
            cache, before = self._cache, self.live
            self.live = cache_view.describe(cache.snapshot(), cache.block_size, cache.max_bytes)
            return bool(self.live != before)

    def _replay(self, _: object = None) -> None:
        with self._drawing:
            reads = self._cache.snapshot().reads
            settings = (self.block_size, self.max_bytes, self._cache.block_size)
            self.replayed = cache_view.what_if(reads, *settings)


def watch_cache(fs: CachingFileSystem | BlockCache | None = None) -> CacheMonitor:
    """Watch a file system's cache: by default, the one that checkpoints share."""
    watched = default_filesystem() if fs is None else fs
    if not isinstance(watched, CachingFileSystem | BlockCache):
        raise TypeError(
            f"watch_cache takes a CachingFileSystem or a BlockCache, not a {type(fs).__name__}."
        )
    return CacheMonitor(watched if isinstance(watched, BlockCache) else watched.cache)
