"""The context under which one run of a function has to stand for all its later calls."""

import sys
from collections.abc import Hashable
from types import FrameType
from typing import Any

import numpy as np

from autodiff.core.contexts import open_contexts
from autodiff.core.errors import ContextError, FrozenValueError
from autodiff.core.op import OpDef
from autodiff.core.placeholders import Placeholder, outline_of
from autodiff.core.record import Record, as_tuple
from autodiff.core.rules import FLAT
from autodiff.core.tape import Tape
from autodiff.core.tensor import EAGER, AttrValues, Inputs, Tensor, as_node, current, next_serial
from autodiff.guards.snapshots import Snapshots
from autodiff.ops.elementwise.identity import cast
from autodiff.provenance.sites import Call, CallTracker, Site
from autodiff.tracing.graph import is_python_number
from autodiff.transforms.call import Composite
from autodiff.transforms.parallel import Parallel

_NO_DEVICES = (
    "A trace cannot hold a tensor of a parallel device. Trace the work of one replica, and call "
    "that function on parallel tensors."
)


class Traced(Placeholder):
    """A result that its tracer has to see every use of. Meanwhile its value is an example."""

    __slots__ = ("tracer",)

    tracer: "Tracer | None"  # None once the trace is over.

    def _check_in_trace(self) -> None:
        if self.tracer is None:
            raise ContextError(
                "This tensor belongs to a trace that is over, and held only an example value. "
                "Return it from the traced function instead of storing it."
            )
        if self.tracer not in open_contexts():
            raise ContextError(
                "This tensor is being traced in another thread, which cannot see what happens in "
                "this one. Compute with it in that thread."
            )

    def _prepare(self, op: OpDef, inputs: Inputs) -> Inputs:
        if self.tracer is None:
            self._check_in_trace()
        return inputs

    def _read(self, how: str) -> Any:
        self._check_in_trace()
        return Tensor._read(self, how)

    def _execute(self, op: OpDef, inputs: Inputs, attrs: AttrValues) -> Any:
        self._check_in_trace()
        raise FrozenValueError(f"{op.name} cannot run on this traced tensor outside its trace.")

    def _is_array(self) -> bool:
        return type(self._value) is np.ndarray

    def _text(self, spec: str | None) -> str:
        """The caveat keeps the value from being parsed out of its text, and so frozen."""
        if self.tracer is None:
            return super()._text(spec)
        caveat = " (example)" if self.serial in self.tracer._varying else ""
        return Tensor._text(self, spec) + caveat


def _on_examples(op: OpDef, inputs: Inputs, attrs: AttrValues) -> Any:
    examples = [Tensor.wrap(x._value) if type(x) is Traced else x for x in inputs]
    return EAGER.execute(op, tuple(examples), attrs)


class Tracer(Tape):
    """Runs ops on example values and records them. The contexts around it see none of them."""

    freezes = "trace"

    def __init__(self, products: dict[Hashable, Any], keeps_sites: bool) -> None:
        super().__init__()
        self._keeps_sites = keeps_sites
        self._copies = Snapshots(always_share=True)
        self._products = products  # The results of costly ops, shared between runs.
        self.first_serial = next_serial()
        # The sets hold serial numbers.
        self._varying: set[int] = set()  # Different in each call.
        self._followed: set[int] = set()  # A gradient may have to pass through these.
        self._numbers: set[int] = set()  # Varying tensors that stand for Python numbers.
        # Holding these also keeps `recompute` from running their ops a second time.
        self.tensors: dict[int, Tensor] = {}
        self.frames: set[FrameType] = set()  # Those that ran an op.

    def placeholder(self, example: Any, is_number: bool = False) -> Tensor:
        tensor = self._traced(example, varies=True, is_followed=True)
        if is_number:
            self._numbers.add(tensor.serial)
        return tensor

    def _traced(self, value: Any, varies: bool, is_followed: bool) -> Tensor:
        is_followed = is_followed and value.dtype.kind in "fc"
        tensor = Tensor.wrap(value, Traced if varies or is_followed else Tensor)
        if type(tensor) is Traced:
            tensor.tracer = self
        self.tensors[tensor.serial] = tensor
        if varies:
            self._varying.add(tensor.serial)
        if is_followed:
            self._followed.add(tensor.serial)
        return tensor

    def execute(self, op: OpDef, inputs: Inputs, attrs: AttrValues) -> Any:
        if np.ndarray in map(type, inputs):
            inputs = tuple([self._copies.take(x) if type(x) is np.ndarray else x for x in inputs])
        if self._numbers and op.family == "elementwise" and len(inputs) > 1:
            inputs = self._promote_numbers(op, inputs)
        varies, is_followed = not op.builtin, False
        for x in inputs:
            if not isinstance(x, Tensor):
                continue
            if x.serial in self.tensors:
                varies |= x.serial in self._varying
                is_followed |= x.serial in self._followed
            else:
                self.admit(x)
                is_followed |= self.differentiates(x)
        if varies and op.name == "MatMul":
            output = self._product(op, inputs, attrs)
        else:
            output = _on_examples(op, inputs, attrs)
        if isinstance(op, Composite):
            return self._expand(op, inputs, attrs)

        for y in as_tuple(output):
            self.admit(y)
        is_followed = is_followed and op.gradient != FLAT
        outputs = tuple([self._traced(y._value, varies, is_followed) for y in as_tuple(output)])
        output = outputs[0] if op.outputs == 1 else outputs
        if op.symbol and self._numbers and all(map(self._is_number, inputs)):
            self._numbers.add(outputs[0].serial)

        call, offset = self._site(sys._getframe(1)) if self._keeps_sites else (None, 0)
        self.entries.append(Record(op, inputs, attrs, output, call, offset))
        return output

    def admit(self, tensor: Tensor) -> None:
        """Refuse a tensor that has no one value to copy in, such as one of an enclosing vmap."""
        if isinstance(tensor, Parallel):
            raise FrozenValueError(_NO_DEVICES)
        is_foreign = isinstance(tensor, Placeholder) and tensor.serial not in self.tensors
        if is_foreign or tensor.serial < self.first_serial:
            tensor._read("copying it into a trace as a constant")

    def owns(self, tensor: Tensor) -> bool:
        return tensor.serial in self._varying or tensor.serial in self._followed

    def differentiates(self, tensor: Tensor) -> bool:
        if tensor.serial < self.first_serial:
            return bool(self.parent.differentiates(tensor))
        return tensor.serial in self._followed

    def on_read(self, tensor: Tensor, how: str) -> None:
        if tensor.serial in self._varying:
            raise FrozenValueError(
                f"Under trace this tensor stands for the values of every later call, so {how} has "
                f"no one answer{Site.here().where}. Write np.where for an "
                "`if` or a mask, and ad.tensor(table)[i] to index a plain array. Close over a "
                "setting, such as a flag or a size, instead of passing it as an argument."
            )
        self.parent.on_read(tensor, how)

    def close(self) -> None:
        super().close()
        for tensor in self.tensors.values():
            if type(tensor) is Traced:
                tensor._value, tensor.tracer = outline_of(tensor.shape, tensor.dtype), None

    def _site(self, frame: Any) -> tuple[Call | None, int]:
        while frame.f_code.co_name == "execute":  # The contexts inside this one.
            frame = frame.f_back
        calls: CallTracker = self._calls  # type: ignore[assignment]
        frame = calls.move_to(frame)
        self.frames.add(frame)
        return calls.call, frame.f_lasti

    def _product(self, op: OpDef, inputs: Inputs, attrs: AttrValues) -> Any:
        """Python cannot read a varying value, so a later run need not compute it again."""
        place = len(self.tensors), *attrs.values(), *[getattr(x, "shape", ()) for x in inputs]
        if place not in self._products:
            self._products[place] = _on_examples(op, inputs, attrs)._value
        return Tensor.wrap(self._products[place])

    def _expand(self, op: Composite, inputs: Inputs, attrs: AttrValues) -> Any:
        """Record the ops inside a composite one, so that the source needs nothing but NumPy."""
        tensors = [x if isinstance(x, Tensor) else Tensor.wrap(np.asarray(x)[()]) for x in inputs]
        innermost = current.get()
        try:
            current.set(self)
            outputs = tuple([as_node(+y) for y in as_tuple(op.expand(*tensors, **attrs))])
        finally:
            current.set(innermost)
        return outputs[0] if op.outputs == 1 else outputs

    def _is_number(self, x: Any) -> bool:
        return is_python_number(x) or getattr(x, "serial", None) in self._numbers

    def _promote_numbers(self, op: OpDef, inputs: Inputs) -> Inputs:
        """NumPy gives a Python number the other operand's dtype, so `rate * g` stays float32."""
        dtypes = [x.dtype for x in inputs if not self._is_number(x)]
        exponent = inputs[1] if op.name == "Pow" and not dtypes else 0
        if any(dtype.kind == "f" for dtype in dtypes):
            dtype = np.result_type(*dtypes)
        elif isinstance(exponent, Tensor) or exponent < 0:
            dtype = np.dtype(float)  # Python has a 10 ** 20 and a 2 ** -1, which int64 has not.
        elif not dtypes and op.name == "Add" and all(map(_is_bool, inputs)):
            dtype = np.dtype(int)  # In Python, True + True is 2.
        else:
            return inputs
        converted = list(inputs)
        for position, x in enumerate(inputs):
            if isinstance(x, Tensor) and self._is_number(x) and x.dtype != dtype:
                converted[position] = self.execute(cast, (x,), {"dtype": dtype})
                if not dtypes:
                    self._numbers.add(converted[position].serial)
        return tuple(converted)


def _is_bool(x: Any) -> bool:
    return x.dtype.kind == "b" if isinstance(x, Tensor) else type(x) is bool
