"""Tensors, and the dispatch that every op on them goes through.

    x = ad.tensor(3.0)
    y = x * 2          # The operator, made by `_binary`, hands Mul, x and 2 to `dispatch`.

`dispatch` starts a record of the op, and passes it to the innermost context. With no tape open
that is `Eager`, which runs the op's NumPy kernel and wraps the result in a new tensor.

A `Tensor` never changes. An array that users can write to is a `Variable`: it points to a
tensor, its current version, and `u[0] = 1` points it to a new one. Contexts see only versions,
so a later write cannot spoil an earlier gradient. A *placeholder* is a tensor that has a shape but
no single value, as under `vmap`; skip those on a first reading.
"""

from __future__ import annotations

import itertools
import operator
import sys
import weakref
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from types import NoneType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import ndarray

from autodiff.core.errors import InputError, explained
from autodiff.core.record import NUMBER, PLAIN_ARRAY, Record, serials_of
from autodiff.core.rules import Array as Array
from autodiff.guards import unseen
from autodiff.guards.snapshots import unshare
from autodiff.interop.conversion_hints import refuse_keywords
from autodiff.interop.operands import (
    NUMBERS,
    PLAIN,
    as_operand,
    holds_tensor,
    numeric_array,
)
from autodiff.interop.protocols import UFUNCS, ArrayLike, WritableArrayLike, call_ufunc
from autodiff.provenance.sites import Site

if TYPE_CHECKING:
    from autodiff.core.op import OpDef
    from autodiff.interop.views import Overwrite

Inputs = tuple[Any, ...]
AttrValues = dict[str, Any]

OPS: dict[str, OpDef] = {}
"""Every op, by name."""

# Unlike an address, a serial number is never reused, and it tells which tensor came first.
next_serial = itertools.count(1).__next__
_new = object.__new__


def _unary(name: str) -> Callable[[Tensor], Any]:
    return lambda x: apply(OPS[name], (x,), {})


def _binary(name: str) -> Callable[[Array, Array], Any]:
    def operator(a: Array, b: Array) -> Any:
        """`apply`, with the usual operands taken apart here to save two calls."""
        op = OPS[name]
        if type(a) is Variable:
            a = a.version
        if type(b) is Variable:
            b = b.version
        if type(a) is Tensor:
            if type(b) is Tensor:
                return dispatch(op, (a, b), (a.serial, b.serial), (a._value, b._value), op.defaults)
            if type(b) in NUMBERS:
                return dispatch(op, (a, b), (a.serial, NUMBER), (a._value, b), op.defaults)
        if getattr(b, "__array_ufunc__", True) is None:  # It asks to do the operation itself.
            return NotImplemented
        return apply(op, (a, b), op.defaults)

    return operator


def _reflected(name: str) -> Callable[[Tensor, Array], Any]:
    return lambda b, a: apply(op := OPS[name], (a, b), op.defaults)


def _comparison(name: str) -> Callable[[Tensor, object], Any]:
    return lambda a, b: (
        NotImplemented if isinstance(b, str | None) else apply(OPS[name], (a, b), {})
    )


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

    _prepare: Any = None  # With `_prepare(op, inputs)`, a placeholder can change an op's inputs.

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise InputError("Make a tensor with ad.tensor(data), not ad.Tensor(data).")

    @staticmethod
    def wrap(value: Any) -> Tensor:
        """A new version around a value that nobody will write to. Nothing is copied or checked."""
        version = _new(Tensor)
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
    __matmul__, __rmatmul__ = _binary("MatMul"), _reflected("MatMul")
    __and__, __rand__ = _binary("And"), _reflected("And")
    __or__, __ror__ = _binary("Or"), _reflected("Or")
    __xor__, __rxor__ = _binary("Xor"), _reflected("Xor")
    __lt__, __le__ = _binary("Less"), _binary("LessEqual")
    __gt__, __ge__ = _binary("Greater"), _binary("GreaterEqual")
    __eq__, __ne__ = _comparison("Equal"), _comparison("NotEqual")
    __neg__, __pos__ = _unary("Neg"), _unary("Identity")
    __abs__, __invert__ = _unary("Abs"), _unary("Invert")
    __hash__ = ArrayLike.__hash__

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
        return type(self._value) is ndarray

    def _plain_type(self) -> type | None:
        """In a tape or transform, the NumPy type that this tensor stands for."""
        if current.get() is EAGER:
            return None
        return ndarray if issubclass(type(self), Variable) or self.ndim else self.dtype.type

    def _is_flat_scalar(self) -> bool:
        """Whether this is a scalar result with no gradient, such as `np.sign(x)` under `grad`."""
        if current.get() is EAGER or isinstance(self, Variable):
            return False
        return self.serial > current.get().opened_at and not self._is_differentiated()

    def _is_differentiated(self) -> bool:
        return bool(current.get().differentiates(version_of(self)))

    def __reduce__(self) -> tuple[Any, ...]:
        value = self._leave("pickling")
        return (tensor, (value,)) if isinstance(self, Variable) else (as_tensor, (value[()],))


def _of_version(name: str) -> Any:
    return property(operator.attrgetter(f"version.{name}"))


class Variable(WritableArrayLike, Tensor):
    """A tensor that can be written to. It stands for its current version."""

    __slots__ = ("version",)
    if not TYPE_CHECKING:
        __init__ = object.__init__  # Unlike `Tensor()`, `Variable()` is allowed.

    version: Tensor
    _value, serial, overwrites = map(_of_version, ["_value", "serial", "overwrites"])
    is_constant, _birth, _read = map(_of_version, ["is_constant", "_birth", "_read"])
    dtype, ndim, size = map(_of_version, ["dtype", "ndim", "size"])
    shape = _of_version("shape").setter(Tensor.shape.fset)

    def stands_for(self, version: Tensor) -> bool:
        return self.version is version


def variable(version: Tensor) -> Variable:
    made = Variable()
    made.version = version
    return made


def version_of(x: Array) -> Any:
    return x.version if issubclass(type(x), Variable) else x


def for_user(version: Tensor) -> Tensor:
    """As in NumPy, an array can be written to and a scalar cannot."""
    if not (type(version._value) is ndarray if type(version) is Tensor else version._is_array()):
        return version
    made = Variable()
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
    return getattr(x, "version", x) if isinstance(x, Tensor) else Tensor.wrap(x)


def apply(op: OpDef, given: Inputs, attrs: AttrValues) -> Any:
    """Run an op on whatever the user gave it. Gives a tensor, or a tuple of several."""
    inputs: Inputs
    serials: Sequence[int]
    # The first two cases are the third, without its loops. A placeholder's value is None.
    if len(given) == 1:
        x, serial, value = _operand(given[0], given)
        if value is not None:
            return dispatch(op, (x,), (serial,), (value,), attrs)
        inputs, serials = (x,), (serial,)
    elif len(given) == 2:
        a, a_serial, a_value = _operand(given[0], given)
        b, b_serial, b_value = _operand(given[1], given)
        if a_value is not None and b_value is not None:
            return dispatch(op, (a, b), (a_serial, b_serial), (a_value, b_value), attrs)
        inputs, serials = (a, b), (a_serial, b_serial)
    else:
        inputs, serials, values = (
            zip(*[_operand(x, given) for x in given], strict=True) if given else ((), (), ())
        )
        if NoneType not in map(type, values):
            return dispatch(op, inputs, serials, values, attrs)
    for x in inputs:
        if type(x) not in PLAIN and x._prepare:
            inputs = x._prepare(op, inputs)
            serials = serials_of(inputs)
    return dispatch(op, inputs, serials, None, attrs)


def _operand(x: Any, given: Inputs) -> tuple[Array, int, Any]:
    """An input as a record holds it, its serial number, and its value unless it has none."""
    if issubclass(type(x), Variable):
        x = x.version
    if type(x) is Tensor:
        return x, x.serial, x._value
    if type(x) is ndarray and x.dtype.kind in "fiubc":
        return x, PLAIN_ARRAY, x
    if type(x) in NUMBERS:
        if type(x) is complex and getattr(given[-1], "dtype", None) == "d":
            x = np.complex128(x)  # Python would answer 1j * np.float64(2) with a number of its own.
        return x, NUMBER, x
    if isinstance(x, Tensor):
        return x, x.serial, None
    return _operand(as_operand(x), given)


def dispatch(
    op: OpDef, inputs: Inputs, serials: Sequence[int], values: Inputs | None, attrs: AttrValues
) -> Any:
    """Every op comes through here, and goes to the innermost context as a record."""
    record = Record()
    record.op = op
    record.attr_values = attrs
    record.inputs = inputs
    record.serials = serials
    record.values = values
    record.call = None
    record.offset = 0

    # The contexts run the op, and say whether one of them has noted where its output came from.
    if not current.get().execute(record):
        # A later tape must be able to tell that it missed this op.
        unseen.remember_op(record, current.get().notes_lines)
    elif record.call is None and type(output := record.output) is Tensor:
        # No picture will ask for this version's variable.
        return variable(output) if type(output._value) is ndarray else output
    output = record.output
    return tuple(map(for_user, output)) if type(output) is tuple else for_user(output)


def run(context: Any, op: OpDef, inputs: Inputs, attrs: AttrValues) -> Any:
    """For a context that hands another op to its parent. Gives the output, as versions."""
    record = Record.of(op, inputs, attrs)
    context.execute(record)
    return record.output


class Eager:
    """The outermost context, which is always there. It runs an op's kernel on the values."""

    notes_lines = True

    def execute(self, record: Record) -> bool:
        op, values, attrs = record.op, record.values, record.attr_values
        if values is None:
            for x in record.inputs:
                if isinstance(x, Tensor) and type(x) is not Tensor:
                    record.output = x._execute(op, record.inputs, attrs)  # type: ignore[attr-defined]
                    return False
            values = tuple([x._value if type(x) is Tensor else x for x in record.inputs])
        try:
            result = op.kernel(*values, **attrs) if attrs else op.kernel(*values)
        except ValueError as error:
            raise explained(error, op, values) from error.__cause__
        wrap = op.wrap
        record.output = wrap(result)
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
