"""The source of an op comes from its kernel, so a new op needs nothing here.

The kernel runs on symbols, which write down what is done to them. Its branches on attributes and
shapes are thereby settled, and what is left reads `X.T @ g`. A kernel that is more than one
expression, or that looks at values, is called by name instead.
"""

from __future__ import annotations

import base64
import math
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from autodiff import kernels
from autodiff.core.record import as_tuple
from autodiff.interop.indices import join_index
from autodiff.interop.protocols import UFUNCS
from autodiff.notation import Binds, Expression, Piece, Printer, call, expression_of, leaf
from autodiff.ops.arrays.indexing import add_at_op, get_item, set_at_op
from autodiff.tracing.graph import Constant, Node, Value, content
from autodiff.tracing.namespace import Namespace, Unwritable, library_name

MAX_LISTED = 256
"""An array with more elements than this is written as bytes."""

_REDUCTIONS = {"sum", "mean", "prod", "max", "min", "any", "all", "argmax", "argmin"}
_NEVER_VIEWS = _REDUCTIONS | {"astype", "copy", "where", "stack", "concatenate", "cumsum", "dot"}
_DEFAULTS = {"keepdims": False, "dtype": None}
_OUTLINE = ("shape", "dtype", "ndim", "size")


class Template(NamedTuple):
    """The source of one kind of node, such as `%s.T @ %s`, with holes for its inputs."""

    text: str
    holes: list[tuple[int, Binds]]  # Which input fills each, and how tightly that has to bind.
    binds: Binds
    is_fresh: bool = False  # Its value is certainly a new array, and no view of another.
    ufunc: np.ufunc | None = None  # If its last step is a ufunc, that and its operands.
    operands: tuple[Template, ...] = ()
    is_update: bool = False  # It changes the result in place, as `y[i] += v` does. `y` is input -1.

    @property
    def position(self) -> int | None:
        """The input that is the whole of this template, if one is."""
        return self.holes[0][0] if self.text == "%s" else None


class _SourcePrinter(Printer):
    """Every value enters the source through `literal`. Text is quoted, so it cannot become code."""

    def __init__(self) -> None:
        self.holes: list[tuple[int, Binds]] = []

    def leaf(self, meaning: int, needs: Binds) -> Piece:
        self.holes.append((meaning, needs))
        return "\0", Binds.ATOM

    def literal(self, value: Any) -> Piece:
        kind = type(value)
        if kind is float and not math.isfinite(value):
            return repr(value).replace("inf", "np.inf").replace("nan", "np.nan"), Binds.UNARY
        if kind in (float, int, bool, str, tuple, list) or value is None or value is ...:
            return super().literal(value)
        if kind is complex:
            return self.call("complex", value.real, value.imag)
        if kind is slice:
            return self.call("slice", value.start, value.stop, value.step)
        is_scalar_type = kind is type and issubclass(value, (np.generic, float, int, complex))
        if is_scalar_type or isinstance(value, np.dtype):
            dtype = np.dtype(value)
            return f"np.{dtype.type.__name__ if is_long_double(dtype) else dtype.name}", Binds.ATOM
        if isinstance(value, np.generic) and not is_long_double(value.dtype):
            return self.call(self.write(value.dtype), value.item())
        raise Unwritable


def _template(expression: Any, **facts: Any) -> Template:
    printer = _SourcePrinter()
    text, binds = printer.piece(expression)
    return Template(text.replace("%", "%%").replace("\0", "%s"), printer.holes, binds, **facts)


def literal(value: Any) -> str:
    return _SourcePrinter().write(value)


def array_source(x: Constant) -> str:
    """Return an expression that makes a constant anew."""
    array, fill = x.value, x.fill
    dtype = {} if x.dtype == np.float64 else {"dtype": x.dtype}
    if is_long_double(x.dtype) or (fill is None and x.size > MAX_LISTED):
        data = call("base64.b64decode", base64.b64encode(array.tobytes()).decode())
        return literal(call(call("np.frombuffer", data, x.dtype.str).attribute("reshape"), x.shape))
    if x.ndim == 0:
        return literal(array[()])
    if x.size == 0 or (fill is not None and not any(fill.tobytes())):
        return literal(call("np.zeros", x.shape, **dtype))
    if x.dtype == np.int64 and np.array_equal(array, np.arange(x.size)):
        return literal(call("np.arange", x.size))
    if fill is None:
        return literal(call("np.array", array.tolist(), **dtype))
    filled = ("np.ones", x.shape) if fill == 1 else ("np.full", x.shape, fill.item())
    return literal(call(*filled, **dtype))


def is_long_double(dtype: np.dtype) -> bool:
    """Such a value has to be written as bytes, since no Python number can hold it."""
    return dtype.char in "gG"


def template_of(node: Node, namespace: Namespace) -> Template:
    op = node.op
    inputs: list[Any] = [leaf(i) if isinstance(x, Value) else x for i, x in enumerate(node.inputs)]
    if op is add_at_op or op is set_at_op:
        return _update(node, inputs, namespace)
    if not op.name:  # It comes from lowering, which gives its source as its notation.
        with suppress(Unwritable):
            return _template(call(namespace.include(op.kernel), *inputs), is_fresh=True)
        return _template(expression_of(op, inputs, node.attrs), is_fresh=True)
    if op.builtin:
        with suppress(Exception):  # A kernel that fails on symbols is called by name instead.
            return _inlined(node)
        for name_of in library_name, namespace.include:
            with suppress(Unwritable):
                return _template(call(name_of(op.kernel), *inputs, **node.attrs))
    use = op, content(node.attrs), *[(y.shape, y.dtype) for y in node.outputs]
    return _template(call(namespace.stub(op.name, partial(_run_checked, node), use), *inputs))


def _run_checked(node: Node, *inputs: Any) -> Any:
    result = node.op.kernel(*inputs, **node.attrs)
    node.check(as_tuple(result))
    return result


def _update(node: Node, inputs: list[Any], namespace: Namespace) -> Template:
    """Return the change that turns a copy of the first input into the result."""
    y, (_, values, *arrays), adds = leaf(-1), inputs, node.op is add_at_op
    index = join_index(node.attrs["index"], arrays)
    may_repeat = any(isinstance(x, Value) and x.ndim and x.dtype != bool for x in node.inputs[2:])
    takes_rows = len(index) == 1 and node.output.ndim > 1
    if not may_repeat:
        change = Expression("operator", "+=" if adds else "=", (y[index], values))
    elif adds and node.output.dtype != np.float16 and not takes_rows:
        change = call("np.add.at", y, index[0] if len(index) == 1 else index, values)
    else:
        kernel = namespace.include(kernels.add_at if adds else kernels.set_at)
        change = call(kernel, y, index, values)
    return _template(change, is_fresh=True, is_update=True)


def _inlined(node: Node) -> Template:
    code = getattr(node.op.kernel, "__code__", None)
    if code is not None and code.co_exceptiontable:  # A `try` or a `with` leaves no trace.
        raise Unwritable
    steps: list[Symbol] = []
    inputs = [
        Symbol(leaf(position), steps, x) if isinstance(x, Value) else x
        for position, x in enumerate(node.inputs)
    ]
    result = node.op.kernel(*inputs, **node.attrs)
    expression = _used(result)
    if not steps or steps[-1] is not result or any(step.uses != 1 for step in steps):
        raise Unwritable
    picks_scalar = node.op is get_item and not node.output.ndim and ... not in node.attrs["index"]
    operands = tuple(map(_template, expression.operands)) if result.ufunc else ()
    is_fresh = result.is_fresh or picks_scalar
    return _template(expression, is_fresh=is_fresh, ufunc=result.ufunc, operands=operands)


def _used(value: Any) -> Any:
    """Return an argument with its symbols replaced by their expressions, and count those uses."""
    if type(value) is Symbol:
        value.uses += 1
        return value.expression
    return type(value)(map(_used, value)) if type(value) in (tuple, list) else value


class Symbol(NDArrayOperatorsMixin):
    """A placeholder for an array in a kernel. Only an input knows its shape and dtype."""

    def __init__(self, expression: Expression, steps: list[Symbol], outline: Any = None) -> None:
        self.expression, self._outline = expression, outline
        self._steps = steps  # Every symbol that this run of the kernel has computed.
        self.uses = 0
        self.is_fresh = False
        self.ufunc: np.ufunc | None = None

    def _step(self, expression: Expression, is_fresh: bool = False, ufunc: Any = None) -> Symbol:
        step = Symbol(expression, self._steps)
        step.is_fresh, step.ufunc = is_fresh, ufunc
        self._steps.append(step)
        return step

    def _call(self, function: Any, name: str, args: Any, options: dict[str, Any]) -> Symbol:
        if "out" in options:
            raise Unwritable
        options = {key: _used(x) for key, x in options.items() if _DEFAULTS.get(key, ...) is not x}
        is_fresh = name in _NEVER_VIEWS and "copy" not in options
        return self._step(call(function, *_used(args), **options), is_fresh)

    def __array_ufunc__(self, ufunc: Any, method: Any, *inputs: Any, **options: Any) -> Symbol:
        op = UFUNCS.get(ufunc)
        name = "np.abs" if ufunc is np.abs else library_name(ufunc)
        if method != "__call__" or options:
            return self._call(f"{name}.{method}".removesuffix(".__call__"), "", inputs, options)
        if op is not None and op.symbol:
            written = Expression("operator", op.symbol, _used(inputs))
        else:
            written = call(name, *_used(inputs))
        return self._step(written, True, ufunc if not ufunc.signature and ufunc.nout == 1 else None)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        name = function.__name__
        if name in _OUTLINE and len(args) == 1:
            return getattr(self, name)
        if function is np.result_type:
            return function(*[x.dtype if isinstance(x, Symbol) else x for x in args])
        return self._call(library_name(function), name, args, options)

    def __getattr__(self, name: str) -> Any:
        if name in _OUTLINE and self._outline is not None:
            return getattr(self._outline, name)
        if name in ("T", "mT"):
            is_matrix = self._outline is not None and self._outline.ndim == 2
            return self._step(_used(self).attribute("T" if is_matrix else name))
        if name.startswith("_") or not callable(getattr(np.ndarray, name, None)):
            raise Unwritable
        return partial(self._method, name)

    def _method(self, name: str, /, *args: Any, **options: Any) -> Any:
        if name == "transpose" and args == ((1, 0),):
            return self.T
        if name == "reshape" and len(args) == 1 and type(args[0]) is tuple and args[0]:
            args = args[0]
        if name in _REDUCTIONS and options.get("axis", 0) is None:
            del options["axis"]
        return self._call(_used(self).attribute(name), name, args, options)

    def __getitem__(self, index: Any) -> Symbol:
        return self._step(_used(self)[_used(index)])

    def __len__(self) -> int:
        return int(self.shape[0])

    def _refuse(self, *args: Any, **options: Any) -> NoReturn:
        raise Unwritable

    __array__ = __bool__ = __iter__ = _refuse
