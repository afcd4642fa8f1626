"""A parallel device: tensors with one value per replica, and the ops that cross between replicas.

Any other op simply runs once on each replica. An ordinary tensor first goes through Replicate,
whose derivative is the sum over replicas: that sum is the all-reduce of data-parallel training.
"""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from autodiff.builder.attributes import Attr
from autodiff.core.errors import DeviceError, FrozenValueError
from autodiff.core.op import OpDef, op_def
from autodiff.core.record import as_tuple
from autodiff.core.rules import Joint
from autodiff.core.tensor import (
    EAGER,
    Array,
    AttrValues,
    Inputs,
    Tensor,
    as_tensor,
    as_version,
    run,
    version_of,
)
from autodiff.interop.placeholders import Placeholder, in_form_of, outline_of
from autodiff.ops.define import declare, linear
from autodiff.ops.families import map_all
from autodiff.transforms.batching import Batched

_device_numbers = itertools.count()


class ParallelDevice:
    """A virtual device of `replicas` parts, which all live in this process."""

    def __init__(self, replicas: int) -> None:
        if not isinstance(replicas, (int, np.integer)) or replicas < 1:
            raise DeviceError(
                f"The number of replicas must be a positive integer, not {replicas!r}."
            )
        self.replicas = int(replicas)
        self.name = f"parallel:{next(_device_numbers)}"

    def pack(self, tensors: Iterable[Array]) -> Tensor:
        """One tensor out of a value for each replica, all of one shape and dtype."""
        values = [as_tensor(x) for x in tensors]
        if len(values) != self.replicas:
            raise DeviceError(
                f"{self.name} has {self.replicas} replicas, but pack got {len(values)} values. "
                "Give one for each."
            )
        return _pack(values, self.name)

    def unpack(self, tensor: Tensor) -> tuple[Tensor, ...]:
        """The value on each replica, in order."""
        on = _parallel_part(tensor)
        if on is None or on.device != self.name:
            raise DeviceError(
                f"unpack needs a tensor on {self.name}, but this one is "
                f"{'ordinary. Use it as it is' if on is None else f'on {on.device}'}."
            )
        return unpack_op(tensor)  # type: ignore[no-any-return]

    @property
    def replica_index(self) -> Tensor:
        """An integer tensor that is 0 on the first replica, 1 on the second, and so on."""
        return self.pack(range(self.replicas))

    def place(self, x: Array) -> Tensor:
        """`x` on this device: an ordinary value is copied to each replica."""
        return _place(as_tensor(x), self.name, self.replicas)

    def __repr__(self) -> str:
        return f"<ParallelDevice {self.name} of {self.replicas} replicas>"


class Parallel(Placeholder):
    """A value on each replica. A component may itself be on another device."""

    __slots__ = ("components", "device")

    def __init__(self, components: Sequence[Array], device: str) -> None:
        self.components = tuple(map(as_version, components))
        self.device = device
        for quality, remedy in _MUST_AGREE.items():
            found = [getattr(x, quality) for x in self.components]
            if len(set(found)) > 1:
                raise DeviceError(
                    f"All replicas must have one {quality}, but theirs are "
                    f"{', '.join(map(str, found))}. {remedy}"
                )
        super().__init__(outline_of(self.components[0].shape, self.components[0].dtype))

    def _lift(self, x: Tensor) -> Tensor:
        x = _place(x, self.device, len(self.components))
        if any(isinstance(part, Parallel) for part in self.components):
            pairs = zip(self.components, unpack_op(x), strict=True)
            parts = [
                like._lift(part) if isinstance(like, Parallel) else part for like, part in pairs
            ]
            x = _pack(parts, self.device)
        return x

    def _prepare(self, op: OpDef, inputs: Inputs) -> Inputs:
        if op in _BETWEEN_REPLICAS:
            return inputs
        # Constants and integers have no gradient to sum, so they need no Replicate on the tape.
        return tuple(
            as_version(self._lift(x))
            if isinstance(x, Tensor) and x is not self and _is_liftable(x)
            else x
            for x in inputs
        )

    def _execute(self, op: OpDef, inputs: Inputs, attrs: AttrValues) -> Any:
        if op in _BETWEEN_REPLICAS:
            return tuple(map(as_version, op.kernel(*inputs, **attrs)))
        per_replica = []
        for replica in range(len(self.components)):
            local = tuple([x.components[replica] if isinstance(x, Parallel) else x for x in inputs])
            try:
                per_replica.append(as_tuple(run(EAGER, op, local, attrs)))
            except Exception as error:
                error.add_note(f"This happened on replica {replica} of {self.device}.")
                raise
        outputs = [Parallel(parts, self.device) for parts in zip(*per_replica, strict=True)]
        return outputs[0] if op.outputs == 1 else tuple(outputs)

    def _read(self, how: str) -> Any:
        raise FrozenValueError(
            f"This tensor has a value on each replica of {self.device}, so {how} has no single "
            "result. Take it apart with device.unpack(t)."
        )

    def _text(self, spec: str | None) -> str:
        return f"{self.device}({', '.join(part._text(spec) for part in self.components)})"


_MUST_AGREE = {
    "dtype": "Convert them with .astype.",
    "shape": "For shards of different sizes, use ad.data_parallel.",
}
_REDUCTIONS = {"sum": "Sum", "mean": "Mean", "prod": "Prod", "min": "Min", "max": "Max"}


def all_reduce(tensor: Tensor, op: str = "sum") -> Tensor:
    """Give each replica the "sum", "mean", "prod", "min" or "max" of the values on all."""
    return all_reduce_op(as_tensor(tensor), op=op)[0]  # type: ignore[no-any-return]


def _parallel_part(x: Any) -> Parallel | None:
    x = version_of(x)
    while isinstance(x, Batched):
        x = x.stacked
    return x if isinstance(x, Parallel) else None


def _is_liftable(x: Tensor) -> bool:
    return x.dtype.kind in "fc" or _parallel_part(x) is not None


def _place(x: Tensor, device: str, replicas: int) -> Tensor:
    on = _parallel_part(x)
    if on is None:
        return replicate_op(x, device=device, replicas=replicas)[0]  # type: ignore[no-any-return]
    if on.device != device:
        raise DeviceError(
            f"One op cannot take tensors from two devices, {on.device} and {device}. "
            "Unpack one of them, and pack its values on the other."
        )
    return x


def _pack(values: Sequence[Array], device: str) -> Tensor:
    return pack_op(*values, device=device)[0]  # type: ignore[no-any-return]


def _fresh(x: Array) -> Array:
    """The same value as a node of its own."""
    if isinstance(x, Parallel):
        return Parallel([_fresh(part) for part in x.components], x.device)
    return x._read("pack") if isinstance(x, Placeholder) else getattr(x, "_value", x)


def _components(x: Array, doing: str) -> tuple[Tensor, ...]:
    if not isinstance(x, Parallel):
        raise DeviceError(
            f"{doing} needs a tensor on a parallel device. Make one with device.pack."
        )
    return x.components


def _pack_kernel(*values: Array, device: str) -> tuple[Parallel]:
    """One parallel tensor out of a value for each replica."""
    if any(getattr(x, "device", None) == device for x in values):
        raise DeviceError(f"A value to pack is on {device} already. Unpack it first.")
    return (Parallel([_fresh(x) for x in values], device),)


def _unpack_kernel(x: Array) -> list[Array]:
    """The value on each replica."""
    return [_fresh(part) for part in _components(x, "Unpack")]


def _replicate_kernel(x: Array, device: str, replicas: int) -> tuple[Parallel]:
    """The same value on every replica."""
    return _pack_kernel(*[x] * replicas, device=device)


def _all_reduce_kernel(x: Array, op: str) -> tuple[Parallel]:
    """The replicas' values, combined and handed to each of them."""
    stacked = np.stack([part.numpy() for part in _components(x, "all_reduce")])
    return _replicate_kernel(getattr(stacked, op)(axis=0), x.device, len(stacked))


def _sum_over_replicas(g: Array) -> Array:
    first, *others = unpack_op(g)
    return sum(others, first)


def _unpack_rule(g: Sequence[Array], y: Sequence[Array], x: Array) -> Array:
    parts = [in_form_of(output, part) for output, part in zip(y, g, strict=True)]
    return _pack(parts, _parallel_part(x).device)  # type: ignore[union-attr]


def _all_reduce_rule(g: Sequence[Array], y: Sequence[Array], x: Array, op: str) -> Array:
    """The gradients of all copies add up, and go back through the ordinary reduction's rule."""
    if op in ("sum", "mean"):
        return all_reduce(g[0], op)
    (rule,) = op_def(_REDUCTIONS[op]).gradient  # type: ignore[misc]
    stacked, reduced = np.stack(unpack_op(x)), unpack_op(y[0])[0]
    per_replica = rule(_sum_over_replicas(g[0]), reduced, stacked, axis=0, keepdims=False)  # type: ignore[misc]
    return _pack(list(per_replica), _parallel_part(x).device)  # type: ignore[union-attr]


def _batch(op: OpDef, mapped: Sequence[bool], /, *inputs: Array, **attrs: Any) -> Any:
    return op(*map_all(inputs, mapped), **attrs)


def _linear_tangent(op: OpDef, tangents: Any, y: Any, /, *inputs: Array, **attrs: Any) -> Any:
    pairs = zip(inputs, tangents, strict=True)
    return op(*[in_form_of(x, tangent) for x, tangent in pairs], **attrs)


_COMMON: dict[str, Any] = {"outputs": None, "batch": _batch}

pack_op = linear(
    "Pack",
    _pack_kernel,
    Joint(lambda needed, g, y, *values, device: unpack_op(g[0])),
    attrs={"device": Attr("string")},
    tangent=_linear_tangent,
    **_COMMON,
)
unpack_op: OpDef = linear(
    "Unpack", _unpack_kernel, _unpack_rule, tangent=_linear_tangent, **_COMMON
)
replicate_op = linear(
    "Replicate",
    _replicate_kernel,
    lambda g, y, x, device, replicas: _sum_over_replicas(g[0]),
    attrs={"device": Attr("string"), "replicas": Attr("int")},
    tangent=_linear_tangent,
    **_COMMON,
)
all_reduce_op = declare(
    "AllReduce",
    _all_reduce_kernel,
    _all_reduce_rule,
    attrs={"op": Attr("string", "sum", allowed=tuple(_REDUCTIONS))},
    label="all_reduce",
    **_COMMON,
)
_BETWEEN_REPLICAS = (pack_op, unpack_op, replicate_op, all_reduce_op)
