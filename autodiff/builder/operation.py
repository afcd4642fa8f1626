"""The builder: name an op, give it inputs and typed attributes, and execute it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

import numpy as np

from autodiff.builder.attributes import INFERRED, Attrs, BoundOp, attrs_of, declaration, infer
from autodiff.core.errors import AttrKindError, AttrValueError, InputError
from autodiff.core.op import op_def
from autodiff.core.tensor import Array, Tensor, apply, as_tensor, version_of
from autodiff.interop.indices import Slot, split_index
from autodiff.interop.operands import as_operand, holds_tensor


def _setter(kind: str) -> Callable[[Operation, str, Any], Operation]:
    def set_attr(self: Operation, name: str, value: Any) -> Operation:
        attr = declaration(self.op, name)
        if kind not in attr.kinds or (value is not None and attr.kind_of(value) != kind):
            wanted = " or ".join(f"set_attr_{declared}" for declared in attr.kinds)
            raise AttrKindError(
                f"The attribute {name!r} of {self.name} is of kind {attr.kind}, but "
                f"set_attr_{kind} was given {value!r}. Use {wanted}, with a value of that kind."
            )
        self._attrs[name] = attr.check(value, self.name, name)
        return self

    set_attr.__doc__ = f"Set an attribute of kind {kind}, replacing any earlier value."
    return set_attr


class Operation:
    """Builds one call of an op. Every method but `execute` returns the builder."""

    def __init__(self, name: str) -> None:
        self.reset(name)

    def reset(self, name: str) -> Self:
        """Start again with another op, with no inputs, attributes or device."""
        self.op = op_def(name)
        self.device: Any = None
        self._inputs: list[Array] = []
        self._attrs: dict[str, Any] = {}
        return self

    @property
    def name(self) -> str:
        return self.op.name

    @property
    def inputs(self) -> tuple[Array, ...]:
        return tuple(self._inputs)

    @property
    def attrs(self) -> Attrs:
        """A snapshot of the attributes: those set, the defaults, and those the inputs decide."""
        return attrs_of(self.op, self._inputs, self._attrs)

    def add_input(self, tensor: Array) -> Self:
        if len(self._inputs) >= len(self.op.inputs):
            self.op.check_input_count(len(self._inputs) + 1)
        operand = as_operand(tensor)
        operand = operand.copy() if type(operand) is np.ndarray else version_of(operand)
        self._inputs.append(operand)
        return self

    def add_input_list(self, tensors: Iterable[Array]) -> Self:
        if not self.op.takes_list or len(self._inputs) < len(self.op.inputs) - 1:
            raise InputError(
                f"{self.name} takes the inputs ({', '.join(self.op.inputs)}), and the next one "
                "is not a list. Use add_input."
            )
        self._inputs += [as_tensor(tensor) for tensor in tensors]
        return self

    set_attr_string, set_attr_string_list = _setter("string"), _setter("string_list")
    set_attr_int, set_attr_int_list = _setter("int"), _setter("int_list")
    set_attr_float, set_attr_float_list = _setter("float"), _setter("float_list")
    set_attr_bool, set_attr_bool_list = _setter("bool"), _setter("bool_list")
    set_attr_type, set_attr_type_list = _setter("type"), _setter("type_list")
    set_attr_shape, set_attr_shape_list = _setter("shape"), _setter("shape_list")
    set_attr_tensor, set_attr_tensor_list = _setter("tensor"), _setter("tensor_list")
    set_attr_function, set_attr_function_list = _setter("function"), _setter("function_list")

    def set_attr_index(self, name: str, index: Any) -> Self:
        """Set an index, as in `np.s_[1:, 0]`. Arrays in it become the op's next inputs."""
        template, arrays = split_index(index)
        _setter("index")(self, name, template)
        return self.add_input_list(arrays) if Slot.ARRAY in template else self

    def add_attrs(self, attrs: Mapping[str, Any]) -> Self:
        """Take over another op's attributes, except those already set or decided by inputs."""
        checked = {
            name: self.op.attr(name).check(value, self.name, name)
            for name, value in attrs.items()
            if name in self.op.attrs or name not in INFERRED
        }
        self._attrs = checked | self._attrs
        return self

    def set_device(self, device: Any) -> Self:
        """Run the op on each replica of a `ParallelDevice`."""
        if device is not None and not hasattr(device, "place"):
            raise InputError(f"A device is an ad.ParallelDevice or None, not {device!r}.")
        self.device = device
        return self

    def execute(self) -> tuple[Tensor, ...]:
        """Run the op in the current context. The builder can be executed again."""
        op, inputs = self.op, tuple(self._inputs)
        op.check_input_count(len(inputs))
        attrs = {}
        for name, given in self._attrs.items():
            if name in op.attrs:
                attrs[name] = given
            elif given != (actual := infer(op, inputs).get(name)):
                raise AttrValueError(
                    f"The attribute {name!r} of {op.name} was set to {given}, but its inputs "
                    f"make it {actual}. Leave it unset, or change the inputs."
                )
        if not holds_tensor(inputs):
            inputs = tuple(map(as_tensor, inputs))
        if self.device is not None:
            inputs = tuple([self.device.place(x) if hasattr(x, "shape") else x for x in inputs])
        result = apply(op, inputs, op.complete(attrs))
        return result if type(result) is tuple else (result,)

    def as_function(self) -> BoundOp:
        """The op with the attributes set so far, as a function attribute holds it."""
        return BoundOp(Attrs(self.op, self._attrs))

    def __repr__(self) -> str:
        return f"<Operation {self.attrs!r} with {len(self._inputs)} inputs>"
