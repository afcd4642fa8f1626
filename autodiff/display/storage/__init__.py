"""Widgets that look inside checkpoints and the block cache."""

from autodiff.display.storage.browser import CheckpointBrowser, browse
from autodiff.display.storage.monitor import CacheMonitor, watch_cache

__all__ = ["CacheMonitor", "CheckpointBrowser", "browse", "watch_cache"]
