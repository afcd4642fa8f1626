"""`vmap`: run code written for one example on a whole batch, by giving each op an extra axis."""

from collections.abc import Sequence
from functools import partial, wraps
from typing import Any

import numpy as np
from numpy import ndarray

from autodiff.core.contexts import Context, is_eager, open_contexts
from autodiff.core.errors import ContextError, FrozenValueError, InputError, ShapeError, explained
from autodiff.core.op import OpDef
from autodiff.core.record import Record, as_tuple
from autodiff.core.tensor import (
    EAGER,
    Array,
    AttrValues,
    Inputs,
    Tensor,
    as_tensor,
    as_version,
    current,
    for_user,
    next_serial,
    version_of,
)
from autodiff.core.tree import Tree, is_leaf, leaves, paired_children, rebuild, tree_map
from autodiff.guards import unseen
from autodiff.guards.connections import computed_from
from autodiff.guards.randomness import DrawWatch
from autodiff.interop.conversion_hints import no_single_result
from autodiff.interop.placeholders import Placeholder, outline_of
from autodiff.transforms.arguments import Transformed, finish, is_plain, own_arguments

_ESCAPED = (
    "This tensor belongs to a vmap call that has finished, or that runs in another thread. "
    "Return it from the mapped function instead of storing it."
)


class Batched(Placeholder):
    """Looks like one example, and stands for all those stacked along the first axis."""

    __slots__ = ("_prepare", "level", "stacked")

    def __init__(self, stacked: Array, level: "Level") -> None:
        # A tensor or, if no context can see it, a bare array.
        self.stacked = stacked = stacked if type(stacked) is ndarray else as_version(stacked)
        # A batch of parallel tensors has a say in an op's inputs, and in the form of its gradient.
        self._prepare = getattr(stacked, "_prepare", None)
        self._value = outline_of(stacked.shape[1:], stacked.dtype)
        self.serial, self.level, self.is_constant = next_serial(), level, False
        self.overwrites = self._birth = self._variable = None

    def _layout(self) -> Any:
        stacked = self.stacked._layout() if isinstance(self.stacked, Tensor) else self.stacked
        is_known = type(stacked) is np.ndarray and stacked.ndim > 2 and len(stacked)
        return np.empty_like(stacked[0], np.uint8) if is_known else None

    def _lift(self, x: Tensor) -> Tensor:
        return self.stacked._lift(x) if isinstance(self.stacked, Placeholder) else x

    def _execute(self, op: OpDef, inputs: Inputs, attrs: AttrValues) -> Any:
        raise ContextError(_ESCAPED)

    def _read(self, how: str) -> Any:
        if not any(getattr(context, "level", None) is self.level for context in open_contexts()):
            raise ContextError(_ESCAPED)
        usual = (
            "Write np.where instead of an `if` or a mask, and ad.tensor(table)[i] to index a "
            "plain array."
        )
        raise FrozenValueError(
            f"Under vmap this tensor stands for a whole batch, so {no_single_result(how, usual)}"
        )


class Level:
    """One call of `vmap`. Its tensors are told from those of a nested call by this object."""

    def __init__(self, size: int) -> None:
        self.size = size

    def holds(self, x: Any) -> bool:
        x = version_of(x)
        return isinstance(x, Batched) and x.level is self

    def stack_of(self, x: Array) -> Array:
        """The values for all examples, even if they are all the same."""
        return (
            as_version(version_of(x).stacked)
            if self.holds(x)
            else np.broadcast_to(x, (self.size, *np.shape(x)))
        )


class Mapped(list[bool]):
    """For each input of an op, whether it has the batch axis of `level`."""

    __slots__ = ("level",)

    level: Level


class Batching(Context):
    """Swaps each op on batched tensors for ops on their stacks, run in the parent context."""

    freezes = "vmap"

    def __init__(self, level: Level, is_secret: bool = False) -> None:
        self.level = level
        self.is_secret = is_secret  # No user's code runs in it, so its results need no history.

    def execute(self, record: Record) -> bool:
        op, inputs, attrs = record.op, record.inputs, record.attr_values
        if record.values is not None:  # No input is a placeholder.
            return super().execute(record)
        raw = self.parent is EAGER  # If nobody is watching, the rule can have raw arrays.
        level, mapped, stacks = self.level, Mapped(), []
        for x in inputs:
            if is_mapped := type(x) is Batched and x.level is level:
                x = x.stacked
            mapped.append(is_mapped)
            stacks.append(x._value if type(x) is Tensor and raw else x)
        if True not in mapped:
            return super().execute(record)
        mapped.level = level
        innermost = current.get()
        try:
            current.set(self.parent)
            result = op.batch(op, mapped, *stacks, **attrs) if op.batch else NotImplemented
            if result is NotImplemented:
                result = self._loop(op, mapped, stacks, attrs)
        except ValueError as error:
            raise explained(error, op, inputs) from error.__cause__
        finally:
            current.set(innermost)
        if op.outputs == 1:
            record.output = Batched(result if raw else as_version(result), level)
        else:
            record.output = tuple([Batched(as_version(y), level) for y in result])
        if not self.is_secret:
            unseen.remember_quickly(record)
        return True

    def differentiates(self, tensor: Any) -> bool:
        inner = as_version(tensor.stacked) if self.level.holds(tensor) else tensor
        return bool(self.parent.differentiates(inner))

    def _loop(self, op: OpDef, mapped: Sequence[bool], stacks: list[Any], attrs: AttrValues) -> Any:
        """The batch rule of last resort."""
        pairs = list(zip(stacks, mapped, strict=True))
        if self.level.size == 0:  # One made-up example tells the shape of the empty result.
            pairs = [(np.ones((1, *x.shape[1:]), x.dtype) if m else x, m) for x, m in pairs]
        results = [
            as_tuple(op(*[x[i] if is_mapped else x for x, is_mapped in pairs], **attrs))
            for i in range(self.level.size or 1)
        ]
        stacked = [np.stack(parts) for parts in zip(*results, strict=True)]
        stacked = stacked if self.level.size else [y[:0] for y in stacked]
        return stacked[0] if op.outputs == 1 else stacked


def vmap(f: Transformed, in_axes: Tree = 0, out_axes: Tree = 0) -> Transformed:
    """A function that applies `f` to each slice of its arguments, and stacks the results.

    `in_axes` gives the axis to map over, or None for an argument that all examples share: one for
    all, or a tuple with one per argument, nested as deep as you like. `out_axes` says where that
    axis goes in the results. Keyword arguments are mapped over their first axis.
    """
    mapped = batched(f, in_axes, out_axes)

    @wraps(f)
    def mapped_without_draws(*args: Any, **kwargs: Any) -> Tree:
        watch, run = DrawWatch([f, *args, *kwargs.values()]), partial(mapped, *args, **kwargs)
        result = watch.run(run)
        if watch.drew:
            watch.run(run)  # If `f` sets the seed itself, this run ends in the state that it found.
        if watch.drew:
            raise FrozenValueError(
                f"The function draws random numbers{watch.where}, and under vmap all examples "
                "would share one draw. Draw for the whole batch outside, and map over that array."
            )
        return result

    return mapped_without_draws


def batched(
    f: Transformed, in_axes: Tree = 0, out_axes: Tree = 0, is_secret: bool = False
) -> Transformed:
    """Like `vmap`, for slices that are meant to share any random numbers, as a Jacobian's do."""

    def mapped(*args: Any, **kwargs: Any) -> Tree:
        arguments = (args, kwargs)
        plain = is_plain(arguments)
        axes = _axis_per_leaf((in_axes, 0), arguments, "in_axes")
        inputs = [
            x if axis is None else _axis_first(x, axis)
            for x, axis in zip(leaves(arguments), axes, strict=True)
        ]
        sizes = {len(x) for x, axis in zip(inputs, axes, strict=True) if axis is not None}
        if not sizes:
            raise ShapeError(
                "vmap has no argument to map over. Pass an array, and its axis in in_axes."
            )
        if len(sizes) > 1:
            raise ShapeError(
                "vmap needs the mapped axes to have the same length, but their lengths are "
                f"{sorted(sizes)}. Use in_axes=None for the arguments that all examples share."
            )
        level = Level(sizes.pop())
        shared = own_arguments(
            f, [x if a is None else None for x, a in zip(inputs, axes, strict=True)], plain
        )
        passed = [
            own if axis is None else _example_of(x, level, plain)
            for x, own, axis in zip(inputs, shared, axes, strict=True)
        ]
        args, kwargs = rebuild(arguments, passed)
        with Batching(level, is_secret):
            result = tree_map(version_of, f(*args, **kwargs))
        axes = _axis_per_leaf(out_axes, result, "out_axes")
        outputs = [
            _unbatch(y, axis, level, plain) for y, axis in zip(leaves(result), axes, strict=True)
        ]
        return finish(rebuild(result, outputs), plain)

    return mapped


def _example_of(stacked: Array, level: Level, plain: bool) -> Tensor:
    example = Batched(stacked, level)
    if not plain:
        unseen.remember(example, [as_version(stacked)], unseen.NO_LINE)
    return for_user(example)


def _axis_per_leaf(axes: Tree, tree: Tree, what: str) -> list[int | None]:
    """`axes` may stop short of the leaves: an axis then applies to all that is beneath it."""
    if axes is None or isinstance(axes, (int, np.integer)):
        return [axes if axes is None else int(axes)] * len(leaves(tree))
    if is_leaf(axes) or is_leaf(tree) or tree is None:
        raise InputError(f"{what} must be an integer or None here, not {axes!r}.")
    pairs = paired_children(tree, axes, what)
    return [axis for child, child_axes in pairs for axis in _axis_per_leaf(child_axes, child, what)]


def _axis_first(x: Any, axis: int) -> Array:
    x = as_tensor(x)
    if not -x.ndim <= axis < x.ndim:
        raise ShapeError(
            f"vmap cannot map over axis {axis} of an argument of shape {x.shape}. "
            "Pass an array (a list counts as several arguments), or in_axes=None to share it."
        )
    return x if axis == 0 else np.moveaxis(x, axis, 0)


def _unbatch(y: Any, axis: int | None, level: Level, plain: bool) -> Array:
    if axis is None:
        if level.holds(y):
            raise InputError("out_axes is None for a result that differs between examples.")
        return y
    stacked = level.stack_of(as_tensor(y))
    if is_eager() and level.holds(y):
        stacked = computed_from(stacked, [y], unseen.NO_LINE if plain else None)
    return stacked if axis == 0 else np.moveaxis(stacked, 0, axis)
