"""Each thread's chain of contexts. An op passes down it, to the eager one at the bottom."""

from __future__ import annotations

import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from autodiff.core.errors import ContextError, ShapeError
from autodiff.core.placeholders import Placeholder
from autodiff.core.tensor import Tensor, as_node, new_object, next_serial

if TYPE_CHECKING:
    from autodiff.core.op import OpDef
    from autodiff.core.record import Entry, Step

Inputs = tuple[Any, ...]
AttrValues = dict[str, Any]
Values = tuple[Any, ...] | None
"""The inputs with each tensor replaced by its array. None if one has no single value."""

_open_contexts: list[Context] = []  # Those of all threads.


class Context:
    """A layer that sees each op on its way down. By default it only asks its parent."""

    parent: Context
    thread: int | None = None  # The thread in which it is open.
    freezes: str | None = None  # Names a transform under which one run stands for many.

    def execute(self, op: OpDef, inputs: Inputs, attrs: AttrValues, values: Values) -> Any:
        return self.parent.execute(op, inputs, attrs, values)

    def secure(self, array: np.ndarray, op: OpDef) -> np.ndarray:
        """A plain input of `op`, or a copy if this context or one around it is about to keep it."""
        return self.parent.secure(array, op)

    def follows(self, tensor: Tensor) -> bool:
        """Whether this context, or one around it, may need a derivative of this float tensor."""
        return self.parent.follows(tensor)

    def owns(self, tensor: Tensor) -> bool:
        """Whether this context produced the tensor and has to see every op on it."""
        return False

    def is_example(self, tensor: Tensor) -> bool:
        """Whether the tensor's value merely stands for those of later calls."""
        return False

    def on_op_elsewhere(self, inputs: Inputs, output: Any) -> None:
        """Another thread has run an op, on inputs that this context does not own."""

    def on_read(self, tensor: Tensor, how: str) -> None:
        """Python is about to see a tensor's value."""
        self.parent.on_read(tensor, how)

    def step_logs(self) -> list[list[Step]]:
        """The lists that are to get each step of a backward sweep inside this context."""
        return self.parent.step_logs()

    def adopt(self, entries: list[Entry], unrecorded: set[int]) -> None:
        """A backward sweep over these entries is about to run inside this context."""
        self.parent.adopt(entries, unrecorded)

    def __enter__(self) -> Self:
        if self.thread is not None:
            raise ContextError("This tape is already open. To nest tapes, make a second one.")
        self.parent, state.context = state.context, self
        self.thread = threading.get_ident()
        _open_contexts.append(self)
        state.eager.open_above += 1
        return self

    def __exit__(self, *exception: object) -> None:
        if state.context is self:
            state.context = self.parent
        else:  # Generators can close contexts out of order.
            for context in open_contexts():
                if context.parent is self:
                    context.parent = self.parent
        state.eager.open_above -= 1
        _open_contexts.remove(self)
        self.thread = None
        del self.parent


class Eager(Context):
    """The bottom of a thread's chain: it runs the op's kernel on the values."""

    def __init__(self) -> None:
        self.open_above = 0

    def execute(self, op: OpDef, inputs: Inputs, attrs: AttrValues, values: Values) -> Any:
        has_company = len(_open_contexts) != self.open_above
        if has_company:
            check_thread(inputs)
        if values is None:
            return next(x for x in inputs if isinstance(x, Placeholder))._execute(op, inputs, attrs)
        try:
            result = op.kernel(*values, **attrs) if attrs else op.kernel(*values)
        except ValueError as error:
            raise explained(error, op, values) from error.__cause__
        output: Any
        if op.outputs == 1:
            output = new_object(Tensor)  # Tensor.wrap(result), without the cost of the call.
            output._value = result
            output.serial = next_serial()
        else:
            output = tuple(map(as_node, result))
        if has_company:
            for context in _contexts_elsewhere():
                context.on_op_elsewhere(inputs, output)
        return output

    def secure(self, array: np.ndarray, op: OpDef) -> np.ndarray:
        return array

    def follows(self, tensor: Tensor) -> bool:
        return False

    def on_read(self, tensor: Tensor, how: str) -> None:
        pass

    def step_logs(self) -> list[list[Step]]:
        return []

    def adopt(self, entries: list[Entry], unrecorded: set[int]) -> None:
        pass


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.eager = Eager()
        self.context: Context = self.eager


state = _ThreadState()


def is_eager() -> bool:
    """Whether no context is open in this thread."""
    return state.context is state.eager


def is_example(tensor: Tensor) -> bool:
    return any(context.is_example(tensor) for context in _open_contexts.copy())


def open_contexts() -> Iterator[Context]:
    """This thread's contexts, innermost first."""
    context = state.context
    while context is not state.eager:
        yield context
        context = context.parent


@contextmanager
def unobserved() -> Iterator[None]:
    """Hide a block from every open context, as when drawing a tape that is still recording."""
    context, state.context = state.context, state.eager
    try:
        yield
    finally:
        state.context = context


def check_thread(inputs: Sequence[Any]) -> None:
    """Refuse a tensor that another thread's context produced, since it would miss this op."""
    if len(_open_contexts) == state.eager.open_above:
        return
    for context in _contexts_elsewhere():
        if any(isinstance(x, Tensor) and context.owns(x) for x in inputs):
            raise ContextError(
                "This tensor is being differentiated in another thread, which cannot see what "
                "happens in this one. Compute with it in that thread, or pass t.numpy()."
            )


def _contexts_elsewhere() -> list[Context]:
    here = threading.get_ident()
    return [context for context in _open_contexts.copy() if context.thread not in (here, None)]


def explained(error: ValueError, op: OpDef, values: Sequence[Any]) -> ValueError:
    """A kernel's error, with the op's name and, if they are at fault, the shapes."""
    is_about_shapes = any(word in str(error) for word in ("shape", "dimension", "size", "axes"))
    if op.builtin and type(error) is ValueError and is_about_shapes:
        shapes = " and ".join(str(np.shape(value)) for value in values[:8])
        reason = (
            "the inner sizes differ"
            if re.search("mismatch in its core|not aligned", str(error))
            else str(error).rstrip(". ")
        )
        return ShapeError(f"{op.name} cannot take shapes {shapes}: {reason}.")
    error.add_note(f"This happened in the op {op.name}.")
    return error
