"""`custom_gradient`: a function that brings its own backward pass.

The function's body runs and is recorded as usual, so that values which `backward` closes over
keep their own derivatives. One last op then passes the result on unchanged, and sends the
gradient through `backward` straight to the arguments.
"""

from collections.abc import Callable, Container, Sequence
from functools import partial, wraps
from itertools import repeat
from types import CellType, NoneType
from typing import Any

import numpy as np

from autodiff.builder.attributes import Attr
from autodiff.core.contexts import Context
from autodiff.core.errors import InputError, RuleError
from autodiff.core.op import OpDef
from autodiff.core.record import Record
from autodiff.core.rules import Joint
from autodiff.core.tensor import (
    EAGER,
    Array,
    Tensor,
    Variable,
    apply,
    as_tensor,
    current,
    for_user,
    next_serial,
    version_of,
)
from autodiff.core.tree import Tree, leaves, matching, rebuild, tree_map
from autodiff.guards.outer_values import OuterValues
from autodiff.guards.retention import LARGE
from autodiff.guards.user_rules import NotesReads, Reads, after_reads, one_each, run_rule
from autodiff.interop.placeholders import in_form_of
from autodiff.ops.define import declare
from autodiff.ops.elementwise.identity import stop
from autodiff.ops.families import map_all
from autodiff.transforms.arguments import NoOutsiders, Transformed
from autodiff.transforms.batching import Batched, Batching, Level, Mapped


def custom_gradient(f: Transformed) -> Transformed:
    """Decorate `f(*args)`, which returns `(value, backward)`, to return just the value.

    `backward(g)` returns one gradient per argument (None for none), and replaces the derivative
    of `f`'s body in every mode and at every order.
    """
    name = getattr(f, "__name__", "the function")
    outsider = (
        f"{name} has a custom gradient, but uses a tensor that is being differentiated and is not "
        "one of its positional arguments. Pass it as one, or apply ad.stop_gradient to it first."
    )

    @wraps(f)
    def with_custom_gradient(*args: Any, **options: Any) -> Tree:
        given = leaves(args)
        body = _Body(outsider, lambda: OuterValues(f, passed, options))
        has_tensor = any(map(isinstance, given, repeat(Tensor)))
        # A large array is lent and not copied, since a function may read only one row of it.
        large = [x for x in given if has_tensor and type(x) is np.ndarray and x.nbytes > LARGE]
        lent = OuterValues(*large) if large else None
        passed: list[Any] = [x if large and id(x) in map(id, large) else _own(x) for x in given]
        versions = list(map(version_of, passed))
        try:
            with body:
                value, backward = _value_and_backward(name, f(*_like(args, passed), **options))
                values = leaves(value)
                for y in values:
                    body.check(version_of(y))
            if not has_tensor:
                return value
            results = [y.version if type(y) is Variable else as_tensor(y) for y in values]
            bound = _Backward(name, backward, _like(args, versions), value, body)
        finally:
            if lent:
                lent.put_back()
        sources = [x for x in versions if isinstance(x, Tensor)]
        attrs = {"name": name, "results": len(results), "backward": bound}
        return _like(value, apply(custom_op, (*results, *sources), attrs))

    return with_custom_gradient


_SIMPLE = frozenset({Tensor, Variable, np.ndarray, float, int})


def _like(template: Tree, new_leaves: Sequence[Any]) -> Tree:
    """`rebuild`, but quick for one value or a plain tuple of them."""
    if isinstance(template, Tensor):
        return new_leaves[0]
    is_flat = type(template) is tuple and _SIMPLE.issuperset(map(type, template))
    return tuple(new_leaves) if is_flat else rebuild(template, new_leaves)


class _Body(NoOutsiders, NotesReads):
    """`backward` gives gradients for the arguments alone. Others may come in through a stop."""

    def __init__(self, message: str, outer_values: Any) -> None:
        super().__init__(message)
        self.reads = []
        self.outer_values = outer_values
        self.before_reads: OuterValues | None = None
        self.clean: set[int] = set()  # Later tensors that no value which was read went into.

    def execute(self, record: Record) -> bool:
        for x in record.inputs:
            if isinstance(x, Tensor) and x.serial < self.first_serial and record.op is not stop:
                self.check(x)
        is_remembered: bool = self.parent.execute(record)
        if self.before_reads and not any(map(self._may_come_from_a_read, record.inputs)):
            self.clean.update(y.serial for y in record.outputs)
        return is_remembered

    def on_read(self, tensor: Tensor, how: str) -> None:
        super().on_read(tensor, how)
        if self.reads and self.before_reads is None:
            self.before_reads, self.read_at = self.outer_values(), next_serial()

    def reads_behind(self, outer: OuterValues, results: Container[int]) -> Reads:
        """The body's reads, if `backward` can reach any float, but a result, made since then."""
        if self.before_reads is None:
            return []
        changed = self.before_reads.changed()
        for x in outer.reached.values():
            is_refilled = isinstance(x, np.ndarray) and id(x) in changed
            if id(x) not in results and (is_refilled or self._may_come_from_a_read(x)):
                return self.reads
        return []

    def _may_come_from_a_read(self, x: Any) -> bool:
        if isinstance(x, Variable) or id(x) in self.before_reads.reached:  # type: ignore[union-attr]
            return False
        if isinstance(x, (Tensor, np.ndarray, np.generic)):
            is_known = isinstance(x, Tensor) and (x.serial < self.read_at or x.serial in self.clean)
            return x.dtype.kind in "fc" and not is_known
        return not (callable(x) or hasattr(x, "__dict__") or isinstance(x, _NO_FLOATS))


_NO_FLOATS = (int, str, NoneType, slice, range, tuple, list, dict, set, CellType, np.dtype)


class _Unremembered(Context):
    """Like no context at all, but quicker: no tape will ask where these results came from."""

    parent = EAGER

    def execute(self, record: Record) -> bool:
        EAGER.execute(record)
        return True


_UNREMEMBERED = _Unremembered()


class _Backward:
    """The user's `backward`, made to take and give flat lists."""

    def __init__(
        self, name: str, backward: Transformed, args: Tree, value: Tree, body: _Body
    ) -> None:
        self.name, self.backward, self.args, self.value = name, backward, args, value
        self.outer = OuterValues(backward)
        self.returned = list(map(_identity_of, leaves(value)))
        self.reads = body.reads and body.reads_behind(self.outer, set(map(id, self.returned)))
        del self.outer.reached, self.outer.passed_over

    def __call__(self, upstream: Sequence[Tensor], outputs: Sequence[Array]) -> list[Array]:
        swaps = None if current.get() is EAGER else self._swaps(outputs)
        call = partial(self._run, _like(self.value, list(map(for_user, upstream))))
        returned, reads = run_rule(self.name, call, self.backward, self.outer, swaps)
        if len(self.args) == 1 and isinstance(self.args[0], (tuple, list)):
            is_wrapped = isinstance(returned, tuple) and len(returned) == 1 != len(self.args[0])
            returned = returned if is_wrapped else (returned,)
        gradients = []
        for arg, given in zip(
            self.args, one_each(self.name, returned, len(self.args)), strict=True
        ):
            if isinstance(arg, Tensor):
                gradients.append(self._checked(given, arg))
                continue
            parts = leaves(arg)
            found = [None] * len(parts) if given is None else matching(arg, given, "The gradient")
            pairs = zip(found, parts, strict=True)
            gradients += [self._checked(g, x) for g, x in pairs if isinstance(x, Tensor)]
        if self.reads:
            reads += [read for read in self.reads if read[0]._is_differentiated()]
        return list(after_reads(self.name, gradients, reads))

    def _swaps(self, outputs: Sequence[Array]) -> dict[int, Tensor]:
        """Where `backward` uses the result, as in `g * y`, that has the custom derivative too."""
        arguments = list(map(id, leaves(self.args)))
        return {
            id(y): output
            for y, output in zip(self.returned, outputs, strict=True)
            if isinstance(output, Tensor) and not isinstance(y, int) and id(y) not in arguments
        }

    def _run(self, g: Tree) -> Tree:
        context = current.get()
        try:
            if context is EAGER and "Tape" not in self.outer.names:
                current.set(_UNREMEMBERED)
            returned = self.backward(g)
        finally:
            current.set(context)
        return returned.version if type(returned) is Variable else tree_map(_settled, returned)

    def _checked(self, g: Array, x: Tensor) -> Array:
        if g is None:
            return None
        g = g if type(g) is Tensor else as_tensor(g)
        if g.shape != x.shape:
            raise RuleError(
                f"The backward function of {self.name} returned a gradient of shape {g.shape} for "
                f"an argument of shape {x.shape}. Is a sum over broadcast axes missing?"
            )
        return g


def _settled(g: Any) -> Any:
    """A gradient as it is now. It may be an outer value, which is about to be set again."""
    return g.copy() if isinstance(g, np.ndarray) else version_of(g)


def _identity_of(y: Any) -> Any:
    """What a place holds if it holds this result: a variable, for one, holds its version."""
    return y.version if type(y) is Variable else y


class _BatchedBackward:
    """Runs a backward function under the same `vmap` as the tensors that it closes over."""

    def __init__(self, inner: Any, mapped: Sequence[bool], level: Level) -> None:
        self.inner, self.mapped, self.level = inner, mapped, level

    def __call__(self, upstream: Sequence[Tensor], outputs: Sequence[Array]) -> list[Array]:
        level = self.level
        outputs = [Batched(y, level) if isinstance(y, Tensor) else None for y in outputs]
        with Batching(level):
            gradients = self.inner([Batched(g, level) for g in upstream], outputs)
        stacks = [g if g is None else level.stack_of(g) for g in gradients]
        return [
            g if g is None or is_mapped else g.sum(axis=0)
            for g, is_mapped in zip(stacks, self.mapped, strict=True)
        ]


def _results(*values: Array, name: str, results: int, backward: Any) -> Array:
    """The results of a function under `custom_gradient`. Its arguments are the later inputs."""
    return values[:results]


def _through_backward(
    needed: Sequence[bool], g: Any, y: Any, *values: Array, name: str, results: int, backward: Any
) -> list[Array]:
    upstream = [
        Tensor.wrap(part) if type(part) is type(output) is np.ndarray else in_form_of(output, part)
        for part, output in zip(g, y, strict=True)
    ]
    return [*[None] * results, *backward(upstream, y)]


def _batch(op: OpDef, mapped: Mapped, *values: Array, backward: Any, **attrs: Any) -> Any:
    count = attrs["results"]
    batched_backward = _BatchedBackward(backward, mapped[count:], mapped.level)
    results = map_all(values, mapped)[:count]
    return op(*results, *values[count:], backward=batched_backward, **attrs)


custom_op = declare(
    "CustomGradient",
    _results,
    Joint(_through_backward),
    attrs={"name": Attr("string"), "results": Attr("int"), "backward": Attr("callback")},
    outputs=None,
    batch=_batch,
    label="custom_gradient",
)


def _own(x: Any) -> Any:
    """A new node for a tensor argument, and a copy of an array that `backward` may read later."""
    if isinstance(x, Tensor):
        return +x
    return x.copy() if isinstance(x, np.ndarray) else x


def _value_and_backward(name: str, returned: Any) -> tuple[Tree, Callable[..., Any]]:
    if not isinstance(returned, tuple) or len(returned) != 2 or not callable(returned[1]):
        raise InputError(f"Under custom_gradient, {name} must return (value, backward).")
    return returned
