"""Noticing that a function makes an unseeded generator.

One that it makes and drops leaves no state to compare, and Python does not announce a request for
the system's randomness. So the three ways to ask for it are wrapped for a moment.
"""

import os
import random
import threading
from collections.abc import Iterable
from typing import Any


class Entropy:
    """Counts the requests for the system's randomness that are made inside a `with` block."""

    # NumPy and `secrets` go through `random._urandom`. A seeded Random counts too, harmlessly.
    _DOORS = ((os, "urandom"), (random, "_urandom"), (random.Random, "seed"))

    def __init__(self) -> None:
        self.requests = 0
        self._lock = threading.Lock()
        self._open_blocks = 0  # Traces nest, and run in several threads.
        self._originals: list[Any] = []

    def __enter__(self) -> None:
        with self._lock:
            if not self._open_blocks:
                self._originals = [getattr(owner, name) for owner, name in self._DOORS]
                self._install(map(self._counted, self._originals))
            self._open_blocks += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._open_blocks -= 1
            if not self._open_blocks:
                self._install(self._originals)

    def _install(self, functions: Iterable[Any]) -> None:
        for (owner, name), function in zip(self._DOORS, functions, strict=True):
            setattr(owner, name, function)

    def _counted(self, function: Any) -> Any:
        def counted(*args: Any, **options: Any) -> Any:
            self.requests += 1
            return function(*args, **options)

        return counted


entropy = Entropy()
