"""The context under which one run of a function stands for all later calls, and its graph."""

import sys
from collections.abc import Sequence
from functools import lru_cache, partial
from operator import attrgetter
from types import FrameType
from typing import Any

import numpy as np

from autodiff.core.contexts import open_contexts
from autodiff.core.errors import ContextError, FrozenValueError, InputError
from autodiff.core.op import OpDef
from autodiff.core.record import Record, as_tuple
from autodiff.core.rules import FLAT
from autodiff.core.tape import Tape
from autodiff.core.tensor import (
    EAGER,
    AttrValues,
    Inputs,
    Tensor,
    as_version,
    current,
    next_serial,
    run,
    version_of,
)
from autodiff.guards.snapshots import Snapshots
from autodiff.interop.conversion_hints import no_single_result
from autodiff.interop.placeholders import Placeholder, outline_of
from autodiff.ops.elementwise.arithmetic import add, power
from autodiff.ops.elementwise.identity import cast
from autodiff.provenance.names import key_of
from autodiff.provenance.sites import Call, CallTracker, Site
from autodiff.tracing.graph import (
    Backward,
    Constant,
    Graph,
    Node,
    Value,
    is_python_number,
)
from autodiff.transforms.call import Composite
from autodiff.transforms.custom import custom_op
from autodiff.transforms.parallel import Parallel

MAX_CUSTOM_DEPTH = 4
"""A backward function may call one with a custom gradient, even its own, so this has to end."""

_NO_DEVICES = (
    "A trace cannot hold a tensor of a parallel device. Trace the work of one replica, and call "
    "that function on parallel tensors."
)


@lru_cache(maxsize=256)
def _outline_only(shape: tuple[int, ...], dtype: np.dtype) -> Any:
    return Placeholder(outline_of(shape, dtype))


def _of_example(name: str) -> Any:
    return property(attrgetter(f"example.{name}"))


class Traced(Placeholder):
    """A result that its tracer has to see every use of. Meanwhile its value is an example."""

    __slots__ = ("dtype", "example", "is_differentiable", "is_number", "shape", "tracer", "varies")

    _value, ndim, size = map(_of_example, ["_value", "ndim", "size"])
    _layout, _is_array = map(_of_example, ["_layout", "_is_array"])

    def __init__(
        self, tracer: "Tracer", example: Tensor, varies: bool, is_differentiable: bool
    ) -> None:
        self.tracer: Tracer | None = tracer  # None once the trace is over.
        self.example, self.shape, self.dtype = example, example.shape, example.dtype
        self.varies = varies  # It is different in each call.
        self.is_differentiable = is_differentiable  # A gradient may have to pass through it.
        self.is_number = False  # It stands for a Python number.
        self.serial, self.is_constant = next_serial(), False
        self.overwrites = self._birth = self._variable = None

    def _check_in_trace(self) -> None:
        if self.tracer is None:
            raise ContextError(
                "This tensor belongs to a trace that has finished, and held only an example value. "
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

    def _text(self, spec: str | None) -> str:
        """The caveat keeps the value from being parsed out of its text, and so frozen."""
        if self.tracer is None:
            return super()._text(spec)
        caveat = " (example)" if self.varies else ""
        return Tensor._text(self, spec) + caveat


class Tracer(Tape):
    """Runs ops on example values and records them. The contexts around it see none of them."""

    freezes = "trace"

    def __init__(self, earlier: list[Any], keeps_sites: bool) -> None:
        """`earlier` holds what the kernels gave in the first run, which fills it."""
        super().__init__()
        self._earlier, self._keeps_sites = earlier, keeps_sites
        self._copies = Snapshots(always_share=True)
        self._kernel_calls = 0
        self._has_numbers = False
        self.first_serial = next_serial()
        # By serial number. Holding these also keeps `recompute` from running their ops again.
        self.tensors: dict[int, Tensor] = {}
        self.frames: set[FrameType] = set()  # Those that ran an op.

    def placeholder(self, example: Any, is_number: bool = False) -> Tensor:
        tensor: Any = self._result(Tensor.wrap(example), varies=True, is_differentiable=True)
        tensor.is_number = is_number
        self._has_numbers |= is_number
        return tensor  # type: ignore[no-any-return]

    def _result(self, example: Tensor, varies: bool, is_differentiable: bool) -> Tensor:
        if isinstance(example, Placeholder):
            self.admit(example)
        is_differentiable = is_differentiable and example.dtype.kind in "fc"
        if varies or is_differentiable:
            example = Traced(self, example, varies, is_differentiable)
        self.tensors[example.serial] = example
        return example

    def execute(self, record: Record) -> bool:
        record.output = self._trace(record.op, record.inputs, record.attr_values)
        return False

    def _trace(self, op: OpDef, inputs: Inputs, attrs: AttrValues) -> Any:
        if np.ndarray in map(type, inputs):
            inputs = tuple([self._copies.take(x) if type(x) is np.ndarray else x for x in inputs])
        if self._has_numbers and op.family == "elementwise" and len(inputs) > 1:
            inputs = self._promote_numbers(op, inputs)
        varies, is_differentiable, examples = not op.builtin, False, []
        for x in inputs:
            if type(x) is Traced and x.tracer is self:
                varies |= x.varies
                is_differentiable |= x.is_differentiable
                x = x.example
            elif isinstance(x, Tensor) and x.serial not in self.tensors:
                self.admit(x)
                is_differentiable |= self.differentiates(x)
                x = x.example if type(x) is Traced else x
            examples.append(x)
        evaluate = self._run_once if varies and op.builtin else partial(run, EAGER)
        output = evaluate(op, tuple(examples), attrs)
        if isinstance(op, Composite):
            return self._expand(op, inputs, attrs)

        is_differentiable = is_differentiable and op.gradient is not FLAT
        if type(output) is tuple:
            output = tuple([self._result(y, varies, is_differentiable) for y in output])
        else:
            output = self._result(output, varies, is_differentiable)
        if self._has_numbers and varies and op.symbol and all(map(_is_number, inputs)):
            output.is_number = True
        call, offset = self._site(sys._getframe(1)) if self._keeps_sites else (None, 0)
        self.entries.append(Record.of(op, inputs, attrs, output, call, offset))
        return output

    def _run_once(self, op: OpDef, examples: Inputs, attrs: AttrValues) -> Any:
        """Python cannot read a varying value, so a later run need not compute it again."""
        position, self._kernel_calls = self._kernel_calls, self._kernel_calls + 1
        kind = op, attrs, [getattr(x, "shape", None) for x in examples]
        if position == len(self._earlier):
            self._earlier.append((None, None))
        if op.runs_user_code or self._earlier[position][0] != kind:
            self._earlier[position] = kind, run(EAGER, op, examples, attrs)
        return self._earlier[position][1]

    def admit(self, tensor: Tensor) -> None:
        """Refuse a tensor that has no one value to copy in, such as one of an enclosing vmap."""
        if isinstance(tensor, Parallel):
            raise FrozenValueError(_NO_DEVICES)
        is_foreign = isinstance(tensor, Placeholder) and tensor.serial not in self.tensors
        if is_foreign or tensor.serial < self.first_serial:
            tensor._read("copying it into a trace as a constant")

    def owns(self, tensor: Tensor) -> bool:
        return type(tensor) is Traced and tensor.tracer is self

    def differentiates(self, tensor: Tensor) -> bool:
        if tensor.serial < self.first_serial:
            return bool(self.parent.differentiates(tensor))
        return type(tensor) is Traced and tensor.is_differentiable

    def on_read(self, tensor: Tensor, how: str) -> None:
        if type(tensor) is Traced and tensor.tracer is self and tensor.varies:
            usual = (
                "Write np.where instead of an `if` or a mask, and ad.tensor(table)[i] to index a "
                "plain array. Close over a setting, such as a flag or a size, instead of passing "
                "it as an argument."
            )
            raise FrozenValueError(
                "Under trace this tensor stands for the values of every later call, so "
                + no_single_result(how, usual, Site.here().where)
            )
        self.parent.on_read(tensor, how)

    def close(self) -> None:
        super().close()
        for tensor in self.tensors.values():
            if type(tensor) is Traced:
                tensor.example, tensor.tracer = _outline_only(tensor.shape, tensor.dtype), None

    def _site(self, frame: Any) -> tuple[Call | None, int]:
        while frame.f_code.co_name == "execute":  # The contexts inside this one.
            frame = frame.f_back
        calls: CallTracker = self._calls
        frame = calls.move_to(frame)
        self.frames.add(frame)
        return calls.call, frame.f_lasti

    def _expand(self, op: Composite, inputs: Inputs, attrs: AttrValues) -> Any:
        """Record the ops inside a composite one, so that the source needs nothing but NumPy."""
        tensors = [x if isinstance(x, Tensor) else Tensor.wrap(np.asarray(x)[()]) for x in inputs]
        innermost = current.get()
        try:
            current.set(self)
            outputs = tuple([as_version(+y) for y in as_tuple(op.expand(*tensors, **attrs))])
        finally:
            current.set(innermost)
        return outputs[0] if op.outputs == 1 else outputs

    def _promote_numbers(self, op: OpDef, inputs: Inputs) -> Inputs:
        """NumPy gives a Python number the other operand's dtype, so `rate * g` stays float32."""
        dtypes = [x.dtype for x in inputs if not _is_number(x)]
        exponent = inputs[1] if op is power and not dtypes else 0
        if any(dtype.kind in "fc" for dtype in dtypes):
            is_complex = any(type(x) is Traced and x.dtype.kind == "c" for x in inputs)
            dtype = np.result_type(*dtypes, 1j if is_complex else 1.0)
        elif isinstance(exponent, Tensor) or exponent < 0:
            dtype = np.dtype(float)  # Python has a 10 ** 20 and a 2 ** -1, which int64 has not.
        elif not dtypes and op is add and all(map(_is_bool, inputs)):
            dtype = np.dtype(int)  # In Python, True + True is 2.
        else:
            return inputs
        converted = list(inputs)
        for position, x in enumerate(inputs):
            if isinstance(x, Tensor) and _is_number(x) and x.dtype != dtype:
                converted[position] = self._trace(cast, (x,), {"dtype": dtype})
                converted[position].is_number = not dtypes
        return tuple(converted)


def _is_number(x: Any) -> bool:
    return x.is_number if type(x) is Traced else is_python_number(x)


def _is_bool(x: Any) -> bool:
    return x.dtype.kind == "b" if isinstance(x, Tensor) else type(x) is bool


class GraphBuilder:
    """Makes one graph: that of the function, or of a custom backward function inside it."""

    def __init__(self, tracer: Tracer, outer: list[dict[int, Value]]) -> None:
        self.tracer = tracer
        self.outer = outer  # The variables of the graphs around this one.
        self.variables: dict[int, Value] = {}  # By `key_of`.
        self.closed_over: list[Tensor] = []  # Those of `outer` that become further parameters.

    def graph(
        self, parameters: Sequence[Tensor], entries: list[Record], results: Sequence[Tensor]
    ) -> Graph:
        declared = list(map(self._define, parameters))
        nodes = list(map(self._node, entries))
        for y in results:
            self.tracer.admit(version_of(y))
        returned = list(map(self._operand, results))
        further = [self.variables[x.serial] for x in self.closed_over]
        return Graph(declared + further, nodes, returned, {})

    def _define(self, x: Tensor) -> Value:
        variable = self.variables[x.serial] = Value(x.shape, x.dtype)
        return variable

    def _operand(self, x: Any) -> Any:
        if type(x) is Traced and x.serial in self.variables:
            return self.variables[x.serial]
        if is_python_number(x):
            return x
        x = version_of(x)
        key = key_of(x)
        if key not in self.variables:
            if key >= 0 and any(key in variables for variables in self.outer):
                self.closed_over.append(x)
                return self._define(x)
            if isinstance(x, Traced):
                raise InputError("It uses a tensor that is computed after its call.")
            self.variables[key] = Constant(x, is_closed_over=0 <= key < self.tracer.first_serial)
        return self.variables[key]

    def _node(self, record: Record) -> Node:
        op, inputs, attrs = record.op, record.inputs, record.attr_values
        output, call, offset = record.output, record.call, record.offset
        if op is custom_op:
            backward, closed_over = self._backward(record)
            inputs, attrs = (*inputs, *closed_over), attrs | {"backward": backward}
        operands = tuple(map(self._operand, inputs))
        outputs = tuple(map(self._define, as_tuple(output)))
        return Node(op, operands, attrs, outputs, "", False, Site(call, offset) if call else None)

    def _backward(self, record: Record) -> tuple[Backward | str, list[Tensor]]:
        """Trace a custom backward function now, while the tensors that it closes over are alive."""
        if len(self.outer) == MAX_CUSTOM_DEPTH:
            return f"its custom gradient was traced only to order {MAX_CUSTOM_DEPTH}.", []
        tracer, start = self.tracer, len(self.tracer.entries)
        outputs = [tracer.tensors[y.serial] for y in record.outputs]
        upstream = [tracer.placeholder(np.ones(y.shape, y.dtype)[()]) for y in outputs]
        inner = GraphBuilder(tracer, [*self.outer, self.variables])
        try:
            with np.errstate(all="ignore"):
                gradients = record.attr_values["backward"](upstream, outputs)
            given = {i: g for i, g in enumerate(gradients, len(outputs)) if g is not None}
            entries = tracer.entries[start:]
            graph = inner.graph([*upstream, *outputs, *record.inputs], entries, [*given.values()])
        except Exception as error:  # It matters only if a gradient is ever asked for.
            return f"its backward function could not be traced ({error})", []
        finally:
            del tracer.entries[start:]
        return Backward(graph, tuple(given)), inner.closed_over
