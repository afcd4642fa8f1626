"""Tensors, and the dispatch that every op on them goes through.

    x = ad.tensor(3.0)
    y = x * 2          # Tensor.__mul__ calls apply(Mul, (x, 2), {}).

`apply` starts a record of the op, and hands it to the innermost context. With no tape open that
is `Eager`, which runs the op's NumPy kernel and wraps the result in a new tensor.

A `Tensor` never changes. An array that users can write to is a `Variable`: it points to a
tensor, its current version, and `u[0] = 1` points it to a new one. Contexts see only versions,
so a later write cannot spoil an earlier gradient.
"""

from __future__ import annotations

import itertools
import operator
import sys
import weakref
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from autodiff.core.errors import InputError, explained
from autodiff.core.record import PLAIN_ARRAY, Record
from autodiff.core.rules import Array as Array
from autodiff.guards import unseen
from autodiff.guards.snapshots import unshare
from autodiff.interop.conversion_hints import refuse_keywords
from autodiff.interop.operands import (
    NUMBERS,
    NUMBERS_BUT_COMPLEX,
    PLAIN,
    as_operand,
    holds_tensor,
    numeric_array,
)
from autodiff.interop.protocols import UFUNCS, ArrayLike, WritableArrayLike, call_ufunc
from autodiff.provenance.sites import Site

if TYPE_CHECKING:
    from autodiff.core.op import OpDef

Inputs = tuple[Any, ...]
AttrValues = dict[str, Any]

OPS: dict[str, OpDef] = {}
"""Every op, by name."""

# Unlike an address, a serial number is never reused, and it tells which tensor came first.
next_serial = itertools.count().__next__
_new, _ndarray = object.__new__, np.ndarray


def _unary(name: str) -> Callable[[Tensor], Any]:
    return lambda x: apply(OPS[name], (x,), {})


def _binary(name: str) -> Callable[[Tensor, Array], Any]:
    return lambda a, b: apply(op := OPS[name], (a, b), op.defaults)


def _reflected(name: str) -> Callable[[Tensor, Array], Any]:
    return lambda b, a: apply(op := OPS[name], (a, b), op.defaults)


def _comparison(name: str) -> Callable[[Tensor, object], Any]:
    return lambda a, b: (
        NotImplemented if isinstance(b, str | None) else apply(OPS[name], (a, b), {})
    )


class Overwrite(NamedTuple):
    """Marks a version that a write made: u(2) has `number` 2, and replaced u(1)."""

    previous: int  # The serial number of the version that it replaced.
    first: int  # That of the variable's first version.
    number: int


class Tensor(ArrayLike):
    """An array that tapes can differentiate. Make one with `ad.tensor`."""

    __slots__ = (
        "__weakref__",
        "_birth",
        "_value",
        "_variable",
        "is_constant",
        "overwrites",
        "serial",
    )

    _value: Any
    serial: int
    overwrites: Overwrite | None
    is_constant: bool  # True of what `autodiff.numpy` makes. Tapes take it for a plain array.
    _birth: tuple[str | None, Site | None] | None  # The name and line given by `ad.tensor`.
    _variable: weakref.ref[Variable] | None  # What the user was handed for this version.

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise InputError("Make a tensor with ad.tensor(data), in lower case.")

    @staticmethod
    def wrap(value: Any, kind: type[Tensor] | None = None) -> Tensor:
        """A new version around a value that nobody will write to. Nothing is copied or checked."""
        version = _new(kind or Tensor)
        version._value = value
        version.serial = next_serial()
        version.overwrites = version._birth = version._variable = None
        version.is_constant = False
        return version

    __add__, __radd__ = _binary("Add"), _reflected("Add")
    __sub__, __rsub__ = _binary("Sub"), _reflected("Sub")
    __mul__, __rmul__ = _binary("Mul"), _reflected("Mul")
    __truediv__, __rtruediv__ = _binary("Div"), _reflected("Div")
    __floordiv__, __rfloordiv__ = _binary("FloorDiv"), _reflected("FloorDiv")
    __mod__, __rmod__ = _binary("Remainder"), _reflected("Remainder")
    __pow__, __rpow__ = _binary("Pow"), _reflected("Pow")
    __rmatmul__ = _reflected("MatMul")
    __and__, __rand__ = _binary("And"), _reflected("And")
    __or__, __ror__ = _binary("Or"), _reflected("Or")
    __xor__, __rxor__ = _binary("Xor"), _reflected("Xor")
    __lt__, __le__ = _binary("Less"), _binary("LessEqual")
    __gt__, __ge__ = _binary("Greater"), _binary("GreaterEqual")
    __eq__, __ne__ = _comparison("Equal"), _comparison("NotEqual")
    __neg__, __pos__ = _unary("Neg"), _unary("Identity")
    __abs__, __invert__ = _unary("Abs"), _unary("Invert")
    __hash__ = ArrayLike.__hash__

    def __matmul__(self, other: Array) -> Any:
        if getattr(other, "__array_ufunc__", True) is None:  # It asks to do the product itself.
            return NotImplemented
        return apply(op := OPS["MatMul"], (self, other), op.defaults)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        """NumPy calls this for `np.sin(t)` and `array * t`."""
        op = UFUNCS.get(ufunc)
        if op is None or options or method != "__call__":
            return call_ufunc(ufunc, method, inputs, options)
        return apply(op, inputs, op.defaults)

    def _read(self, how: str) -> Any:
        """The value, for Python to look at. A context may note that, or refuse it."""
        current.get().on_read(self, how)
        return self._value

    def _plain_value(self) -> Any:
        """The value, unless this is a placeholder."""
        return self._value if type(self) is Tensor else None

    def _layout(self) -> Any:
        """An array with this tensor's strides, if there is one. Its elements must not be read."""
        return self._value

    def _is_array(self) -> bool:
        return type(self._value) is _ndarray

    def _is_differentiated(self) -> bool:
        return bool(current.get().differentiates(version_of(self)))

    def _prepare(self, record: Record) -> Record:
        """A placeholder's chance to change an op's inputs before any context sees them."""
        return record

    def __reduce__(self) -> tuple[Any, ...]:
        value = self._leave("pickling")
        return (tensor, (value,)) if isinstance(self, Variable) else (as_tensor, (value[()],))


def _of_version(name: str) -> Any:
    return property(operator.attrgetter(f"version.{name}"))


class Variable(WritableArrayLike, Tensor):
    """A tensor that can be written to. It stands for its current version."""

    __slots__ = ("version",)

    version: Tensor
    _value, serial, overwrites = map(_of_version, ["_value", "serial", "overwrites"])
    is_constant, _birth, _read = map(_of_version, ["is_constant", "_birth", "_read"])
    dtype, ndim, size = map(_of_version, ["dtype", "ndim", "size"])
    shape = _of_version("shape").setter(Tensor.shape.fset)

    def stands_for(self, version: Tensor) -> bool:
        return self.version is version


def variable(version: Tensor) -> Variable:
    made = _new(Variable)
    made.version = version
    return made


def version_of(x: Array) -> Any:
    return x.version if isinstance(x, Variable) else x


def for_user(version: Tensor) -> Tensor:
    """As in NumPy, an array can be written to and a scalar cannot."""
    if not (type(version._value) is _ndarray if type(version) is Tensor else version._is_array()):
        return version
    made = _new(Variable)
    made.version, version._variable = version, weakref.ref(made)
    return made


def tensor(data: Any, dtype: Any = None, name: str | None = None, **habits: Any) -> Tensor:
    """Make a tensor from a number, an array or nested lists. As with `np.array`, it is a copy.

    Given a tensor, or a list that holds tensors, the gradient flows back to them.
    """
    refuse_keywords("ad.tensor", habits)
    if name is not None and not isinstance(name, str):
        raise InputError(f"A tensor's name must be a string, not {name!r}.")
    if holds_tensor(data):
        copy = +data if isinstance(data, Tensor) else as_operand(data)
        version = version_of(copy if dtype is None or copy.dtype == dtype else copy.astype(dtype))
    else:
        version = Tensor.wrap(numeric_array(data, dtype, copy=True)[()])
    made = variable(version)
    version._birth = (name, Site.of_frame(sys._getframe(1)))
    version._variable, version.is_constant = weakref.ref(made), False
    return made


def as_tensor(x: Any) -> Tensor:
    """The current version of a tensor, or a tensor around a copy of anything else."""
    x = version_of(as_operand(x))
    return x if isinstance(x, Tensor) else Tensor.wrap(np.array(x)[()])


def as_version(x: Array) -> Tensor:
    """Like `as_tensor` for a value of our own, which needs no copy."""
    x = version_of(x)
    return x if isinstance(x, Tensor) else Tensor.wrap(x)


def computed_from(result: Tensor, tensors: list[Tensor], gradient_of: Any = None) -> Tensor:
    """A result that no op made, such as a gradient, with a note of where it came from."""
    result = Tensor.wrap(result._value) if type(result) is Tensor else result
    unseen.remember(result, tensors, gradient_of)
    return result


def apply(op: OpDef, given: Inputs, attrs: AttrValues) -> Any:
    """The dispatch: run an op in the innermost context. Gives a tensor, or a tuple of several."""
    record = Record()
    record.op, record.attr_values, record.call, record.offset = op, attrs, None, 0
    record.inputs, record.serials, record.values = _operands(given)
    if record.values is None:  # Some input is a placeholder.
        record = _prepared(record)

    # The contexts run the op, and say whether one of them has noted where its output came from.
    is_remembered = current.get().execute(record)

    output = record.output
    if not is_remembered:
        unseen.remember_op(record)  # So that a later tape can tell that it missed this op.
    elif record.call is None and type(output) is Tensor:  # No picture will ask for its variable.
        return variable(output) if type(output._value) is _ndarray else output
    return tuple(map(for_user, output)) if type(output) is tuple else for_user(output)


def _operands(given: Inputs) -> tuple[Inputs, Sequence[int], Any]:
    """The inputs as versions, the serial numbers among them, and their values if all have one."""
    # Most ops take one or two tensors, or a tensor and a number. Those are spared the loop.
    if len(given) == 2:
        a, b = given
        a, b = getattr(a, "version", a), getattr(b, "version", b)
        if type(b) is Tensor:
            if type(a) is Tensor:
                return (a, b), (a.serial, b.serial), (a._value, b._value)
            if type(a) in NUMBERS_BUT_COMPLEX:
                return (a, b), (b.serial,), (a, b._value)
        elif type(a) is Tensor and type(b) in NUMBERS:
            return (a, b), (a.serial,), (a._value, b)
    elif len(given) == 1 and type(a := getattr(given[0], "version", given[0])) is Tensor:
        return (a,), (a.serial,), (a._value,)

    inputs, serials, values = [], [], []
    for x in given:
        if type(x) is Variable:
            x = x.version
        elif not (type(x) is _ndarray and x.dtype.kind in "fiubc"):
            x = _converted(x, given)
        if type(x) is Tensor:
            serials.append(x.serial)
            values.append(x._value)
        elif type(x) is _ndarray:
            serials.append(PLAIN_ARRAY)
            values.append(x)
        elif type(x) in NUMBERS:
            values.append(x)
        else:  # A placeholder has no value.
            serials.append(x.serial)
        inputs.append(x)
    return tuple(inputs), serials, tuple(values) if len(values) == len(inputs) else None


def _converted(x: Any, given: Inputs) -> Array:
    if isinstance(x, Tensor):
        return getattr(x, "version", x)
    if type(x) is complex and getattr(given[-1], "dtype", None) == "d":
        return np.complex128(x)  # Python would answer 1j * np.float64(2) with a number of its own.
    return version_of(as_operand(x))


def _prepared(record: Record) -> Record:
    for x in record.inputs:
        if type(x) not in PLAIN:
            record = x._prepare(record)
    return record


def run(context: Any, op: OpDef, inputs: Inputs, attrs: AttrValues) -> Any:
    """For a context that hands another op to its parent. Gives the output, as versions."""
    record = Record.of(op, inputs, attrs)
    context.execute(record)
    return record.output


class Eager:
    """The outermost context, which is always there. It runs an op's kernel on the values."""

    def execute(self, record: Record) -> bool:
        op, values, attrs = record.op, record.values, record.attr_values
        if values is None:
            for x in record.inputs:
                if isinstance(x, Tensor) and type(x) is not Tensor:
                    record.output = x._execute(op, record.inputs, attrs)  # type: ignore[attr-defined]
                    return False
            values = tuple([x._value if type(x) is Tensor else x for x in record.inputs])
        try:
            record.output = op.wrap(op.kernel(*values, **attrs) if attrs else op.kernel(*values))
        except ValueError as error:
            raise explained(error, op, values) from error.__cause__
        if op.may_share and PLAIN_ARRAY in record.serials:
            unshare(record.output, record.inputs)
        return False

    def differentiates(self, tensor: Tensor) -> bool:
        return False

    def on_read(self, tensor: Tensor, how: str) -> None:
        pass


EAGER = Eager()

current: ContextVar[Any] = ContextVar("context", default=EAGER)
"""The innermost context. Each thread and each asyncio task has its own."""
