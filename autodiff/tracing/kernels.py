"""The source of an op comes from its kernel, so a new op needs nothing here.

The kernel runs on symbols, which write down what is done to them. Its branches on attributes and
shapes are thereby settled, and what is left reads `X.T @ g`. A kernel that is more than one
expression, or that looks at values, is copied into the source as a helper function instead.
"""

from __future__ import annotations

from collections.abc import Hashable
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from autodiff.core.record import as_tuple
from autodiff.interop.protocols import UFUNCS
from autodiff.tracing import terms
from autodiff.tracing.graph import Node, Operand, Variable, content
from autodiff.tracing.helpers import Helpers, library_name
from autodiff.tracing.terms import ATOM, Term, Unwritable, term

_REDUCTIONS = {"sum", "mean", "prod", "max", "min", "any", "all", "argmax", "argmin"}
_NEVER_VIEWS = _REDUCTIONS | {"astype", "copy", "where", "stack", "concatenate", "cumsum", "dot"}
_DEFAULTS = {"keepdims": False, "dtype": None}
_OUTLINE = ("shape", "dtype", "ndim", "size")

Patterns = dict[Hashable, tuple[list[Operand], Term]]
"""For each kind of node seen so far, some inputs and the expression for them."""


def term_of(node: Node, helpers: Helpers, patterns: Patterns) -> Term:
    """An expression for a node's result."""
    op = node.op
    if op.builtin:
        try:
            return _from_pattern(node, patterns)
        except Exception:  # Whatever a kernel does on symbols, it will run well on arrays.
            pass
        with suppress(Unwritable):
            return terms.call(library_name(op.kernel), *node.inputs, **node.attrs)
        with suppress(Unwritable):
            return terms.call(helpers.include(op.kernel), *node.inputs, **node.attrs)
    use = op, content(node.attrs), *[(y.shape, y.dtype) for y in node.outputs]
    name = helpers.stub(op.name, partial(_run_checked, node), use)
    return terms.call(name, *node.inputs)


def _run_checked(node: Node, *inputs: Any) -> Any:
    result = node.op.kernel(*inputs, **node.attrs)
    node.check(as_tuple(result))
    return result


def _from_pattern(node: Node, patterns: Patterns) -> Term:
    """A loop repeats a few kinds of node, and the kernel has to run only once for each."""
    outlines = [(x.shape, x.dtype) if isinstance(x, Variable) else repr(x) for x in node.inputs]
    kind = node.op, content(node.attrs), *outlines
    if kind not in patterns:
        blanks = [Variable(x.shape, x.dtype) if isinstance(x, Variable) else x for x in node.inputs]
        patterns[kind] = blanks, _inlined(node._replace(inputs=tuple(blanks)))
    blanks, pattern = patterns[kind]
    return pattern.renamed(dict(zip(blanks, node.inputs, strict=True)))


def _inlined(node: Node) -> Term:
    code = getattr(node.op.kernel, "__code__", None)
    if code is not None and code.co_exceptiontable:  # A `try` or a `with` leaves no trace.
        raise Unwritable
    steps: list[Symbol] = []
    inputs = [Symbol(term(x), steps) if isinstance(x, Variable) else x for x in node.inputs]
    result = node.op.kernel(*inputs, **node.attrs)
    if not isinstance(result, Symbol) or not steps:
        raise Unwritable
    written = result.as_term()
    if any(step.uses != 1 for step in steps):
        raise Unwritable
    return written


class Symbol(NDArrayOperatorsMixin):
    """Stands for an array in a kernel. Only an input knows its shape and dtype."""

    def __init__(self, expression: Term, steps: list[Symbol]) -> None:
        self._expression = expression
        self._steps = steps  # Every symbol that this run of the kernel has computed.
        self.uses = 0

    def as_term(self) -> Term:
        self.uses += 1
        return self._expression

    def _step(self, expression: Term, name: str = "", **options: Any) -> Symbol:
        if "out" in options:
            raise Unwritable
        if name in _NEVER_VIEWS and "copy" not in options:
            expression = expression._replace(is_fresh=True)
        self._steps.append(Symbol(expression, self._steps))
        return self._steps[-1]

    def __array_ufunc__(self, ufunc: Any, method: Any, *inputs: Any, **options: Any) -> Symbol:
        op = UFUNCS.get(ufunc)
        name = "np.abs" if ufunc is np.abs else library_name(ufunc)
        if method != "__call__" or options:
            name += "" if method == "__call__" else f".{method}"
            return self._step(terms.call(name, *inputs, **_needed(options)), **options)
        operands = tuple(map(term, inputs))
        if op is not None and op.symbol:
            written = terms.operator(op.symbol, *operands)
        else:
            written = terms.call(name, *operands)
        is_simple = ufunc.signature is None and ufunc.nout == 1
        return self._step(
            Term(written.parts, written.binding, True, ufunc if is_simple else None, operands)
        )

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        name = function.__name__
        if name in _OUTLINE and len(args) == 1:
            return getattr(self, name)
        if function is np.result_type:
            return function(*[x.dtype if isinstance(x, Symbol) else x for x in args])
        path = library_name(function)
        return self._step(terms.call(path, *args, **_needed(options)), name, **options)

    def __getattr__(self, name: str) -> Any:
        variable = self._expression.variable
        if name in _OUTLINE and variable is not None:
            return getattr(variable, name)
        if name in ("T", "mT"):
            is_matrix = variable is not None and variable.ndim == 2
            return self._step(
                Term((*self.as_term().within(ATOM), ".T" if is_matrix else f".{name}"))
            )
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
        return self._step(
            terms.method(self.as_term(), name, *args, **_needed(options)), name, **options
        )

    def __getitem__(self, index: Any) -> Symbol:
        return self._step(terms.subscript(self.as_term(), index))

    def __len__(self) -> int:
        return int(self.shape[0])

    def _refuse(self, *args: Any, **options: Any) -> NoReturn:
        raise Unwritable

    __array__ = __bool__ = __iter__ = _refuse


def _needed(options: dict[str, Any]) -> dict[str, Any]:
    return {name: x for name, x in options.items() if _DEFAULTS.get(name, ...) is not x}
