"""A forked child inherits locks and sockets but not the threads that were using them."""

import os
import weakref
from typing import Protocol


class Resettable(Protocol):
    def _reset(self) -> None: ...


_objects: weakref.WeakSet[Resettable] = weakref.WeakSet()


def reset_after_fork(instance: Resettable) -> None:
    """Call `instance._reset()` now, and again in every forked child."""
    instance._reset()
    _objects.add(instance)


def _reset_all() -> None:
    for instance in list(_objects):
        instance._reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_all)
