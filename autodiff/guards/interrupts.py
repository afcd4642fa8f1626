"""Closing a context even when Ctrl-C arrives between its block and its `__exit__`."""

import weakref
from functools import partial
from typing import Any

from autodiff.interop.conversion_hints import add_hint


class CallsClose:
    """An `__exit__` that calls the context's `close`, which must be safe to call twice.

    Python can raise KeyboardInterrupt before the first line of any function, so no `try` inside
    `__exit__` is enough. But a `with` statement fetches `__exit__` before it enters, and lets go
    of it however the block ends. A weak reference notices that, and closes the context.
    """

    def __get__(self, context: Any, owner: Any = None) -> Any:
        if context is None:
            return _exit
        bound = partial(_exit, context)
        if context.thread is None:
            context._if_interrupted = weakref.ref(bound, partial(_exit, context))
        return bound


def _exit(context: Any, kind: Any = None, error: Any = None, traceback: Any = None) -> None:
    context.close()
    context._if_interrupted = None
    if error is not None:
        add_hint(error)
