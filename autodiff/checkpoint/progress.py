"""The line that a long read shows."""

import sys
import time

from autodiff.checkpoint.summary import format_bytes

QUIET_SECONDS = 1.0
SECONDS_BETWEEN_UPDATES = 0.2


class ProgressLine:
    """A bar on standard error. With `show=None` it appears only once a read has become long."""

    def __init__(self, total: int, show: bool | None) -> None:
        self._total = total
        self._done = 0
        self._visible = False
        delay = {True: 0.0, None: QUIET_SECONDS, False: float("inf")}[show]
        self._next_update = time.monotonic() + delay

    def __enter__(self) -> "ProgressLine":
        return self

    def __exit__(self, *_: object) -> None:
        if self._visible:
            self._draw(end="\n")

    def advance(self, count: int) -> None:
        self._done += count
        if time.monotonic() >= self._next_update:
            self._next_update = time.monotonic() + SECONDS_BETWEEN_UPDATES
            self._visible = True
            self._draw(end="")

    def _draw(self, end: str) -> None:
        share = self._done / max(self._total, 1)
        bar = ("#" * round(24 * share)).ljust(24, ".")
        amounts = f"{format_bytes(self._done):>10} of {format_bytes(self._total)}"
        print(f"\rReading [{bar}] {share:4.0%} {amounts}", end=end, file=sys.stderr, flush=True)
