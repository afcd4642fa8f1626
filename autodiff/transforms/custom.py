"""`custom_gradient`: a function that brings its own backward pass.

The function's body runs and is recorded as usual, so that values which `backward` closes over
keep their own derivatives. One last op then passes the result on unchanged, and sends the
gradient through `backward` straight to the arguments.
"""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import numpy as np

from autodiff.builder.attributes import Attr
from autodiff.core.errors import InputError, RuleError
from autodiff.core.op import OpDef
from autodiff.core.placeholders import in_form_of
from autodiff.core.rules import Joint
from autodiff.core.tensor import (
    Array,
    AttrValues,
    Inputs,
    Tensor,
    as_node,
    as_tensor,
)
from autodiff.core.tree import Tree, leaves, matching, rebuild, tree_map
from autodiff.guards.closures import Snapshot
from autodiff.guards.registry import one_each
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

    @wraps(f)
    def with_custom_gradient(*args: Any, **options: Any) -> Tree:
        guard = _ArgumentsOnly(
            f"{name} has a custom gradient, but uses a tensor that is being differentiated and is "
            "not one of its positional arguments. Pass it as one, or apply ad.stop_gradient to it "
            "first."
        )
        args = tree_map(_own, args)  # Made after the guard, so they do not count as outsiders.
        passed, args = args, tree_map(lambda x: as_node(x) if isinstance(x, Tensor) else x, args)
        with guard:
            value, backward = _value_and_backward(name, f(*passed, **options))
            for y in leaves(value):
                guard.check(y)
        sources = [x for x in leaves(args) if isinstance(x, Tensor)]
        if not sources:
            return value
        values = leaves(value)
        outputs = custom_op(
            *map(as_tensor, values),
            *sources,
            name=name,
            results=len(values),
            backward=_Backward(name, backward, passed, value),
        )
        return rebuild(value, outputs)

    return with_custom_gradient


class _ArgumentsOnly(NoOutsiders):
    """`backward` gives gradients for the arguments alone. Others may come in through a stop."""

    def execute(self, op: OpDef, inputs: Inputs, attrs: AttrValues) -> Any:
        if op is stop:
            return self.parent.execute(op, inputs, attrs)
        return super().execute(op, inputs, attrs)


class _Backward:
    """The user's `backward`, made to take and give flat lists."""

    def __init__(self, name: str, backward: Transformed, args: Tree, value: Tree) -> None:
        self.name, self.args, self.value = name, args, value
        self.snapshot = Snapshot(backward, name)
        results = {id(y): position for position, y in enumerate(leaves(value))}
        self.result_variables = {
            variable: results[id(x)]
            for variable, x in self.snapshot.variables.items()
            if id(x) in results and hasattr(x, "shape") and not any(x is a for a in leaves(args))
        }

    def __call__(self, upstream: Sequence[Tensor], outputs: Sequence[Array]) -> list[Array]:
        # Where `backward` uses the result, as in `g * y`, that has the custom derivative too.
        results = {
            variable: outputs[position]
            for variable, position in self.result_variables.items()
            if isinstance(outputs[position], Tensor)
        }
        returned = self.snapshot.restored(results)(rebuild(self.value, upstream))
        if len(self.args) == 1 and isinstance(self.args[0], (tuple, list)):
            is_wrapped = isinstance(returned, tuple) and len(returned) == 1 != len(self.args[0])
            returned = returned if is_wrapped else (returned,)
        gradients = []
        for arg, given in zip(
            self.args, one_each(self.name, returned, len(self.args)), strict=True
        ):
            parts = leaves(arg)
            found = [None] * len(parts) if given is None else matching(arg, given, "The gradient")
            for x, g in zip(parts, found, strict=True):
                if isinstance(x, Tensor):
                    gradients.append(None if g is None else self._checked(as_tensor(g), x))
        return gradients

    def _checked(self, g: Tensor, x: Tensor) -> Tensor:
        if g.shape != x.shape:
            raise RuleError(
                f"The backward function of {self.name} returned a gradient of shape {g.shape} for "
                f"an argument of shape {x.shape}. Is a sum over broadcast axes missing?"
            )
        return g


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
    upstream = [in_form_of(output, part) for part, output in zip(g, y, strict=True)]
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
