"""Contexts. Each wraps the one that was innermost when it opened, and sees every op on its way.

    with ad.Tape() as outer, ad.Tape() as inner:
        y = x * x

Here the multiplication goes from `inner` to `outer` to `Eager`, and each tape records it as the
result comes back. Forward mode, batching and tracing are contexts too, so all nest in any order.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from operator import attrgetter
from typing import Any, Self

from autodiff.core.errors import ContextError
from autodiff.core.record import Record
from autodiff.core.tensor import EAGER, Tensor, current, next_serial
from autodiff.guards import unseen
from autodiff.guards.interrupts import CallsClose


class Context:
    """By default a context only passes each question on to its parent."""

    parent: Any = None  # Set as it opens.
    thread: int | None = None  # The thread in which it is open.
    opened_at = 0  # A tensor with a lower serial number is older than the context.
    notes_lines = False  # Whether an op that no tape keeps is remembered with its source line.
    freezes: str | None = None  # Names a transform under which one run stands for many.

    def execute(self, record: Record) -> bool:
        """See that the record gets its output. Gives whether its history is taken care of."""
        return self.parent.execute(record)  # type: ignore[no-any-return]

    def owns(self, tensor: Tensor) -> bool:
        """Whether this context may need a derivative of the tensor."""
        return False

    def differentiates(self, tensor: Tensor) -> bool:
        """Whether this context, or one around it, owns the tensor."""
        return self.owns(tensor) or bool(self.parent.differentiates(tensor))

    def on_read(self, tensor: Tensor, how: str) -> None:
        """Python is about to see a tensor's value."""
        self.parent.on_read(tensor, how)

    def __enter__(self) -> Self:
        if self.thread is not None:
            raise ContextError("This tape is already open. To nest tapes, make a second one.")
        self.parent = innermost()
        self.opened_at = self.opened_at or next_serial()
        self.thread = threading.get_ident()
        unseen.OPEN[self] = ()
        current.set(self)
        return self

    def close(self) -> None:
        if current.get() is self:
            current.set(self.parent)
        else:  # Generators can close contexts out of order.
            for context in open_contexts():
                if context.parent is self:
                    context.parent = self.parent
        self.thread = None
        self.escapes += unseen.OPEN.pop(self, ())

    escapes: tuple[unseen.Use, ...] = ()  # What other threads turned into plain values meanwhile.
    __exit__ = CallsClose()


def innermost() -> Any:
    """The innermost open context. An asyncio task may have inherited one that has closed since."""
    context = current.get()
    while context is not EAGER and context.thread is None:
        context = context.parent
    return context


def is_eager() -> bool:
    """Whether no context is open."""
    return current.get() is EAGER or innermost() is EAGER


def is_frozen() -> bool:
    """Whether one run stands for many, as under `vmap` or `trace`."""
    return any(map(attrgetter("freezes"), open_contexts()))


def open_contexts() -> Iterator[Context]:
    """The open contexts, innermost first."""
    context = current.get()
    while context is not EAGER:
        if context.thread is not None:
            yield context
        context = context.parent


class unobserved:
    """Hide a block from every open context, as when drawing a tape that is still recording."""

    def __enter__(self) -> None:
        self.hidden = current.get()
        current.set(EAGER)

    def __exit__(self, *exception: object) -> None:
        current.set(self.hidden)
