"""The checks around a user's kernel and rules: a slip is an error, and never a wrong number."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from autodiff.builder.attributes import Attr
from autodiff.core.contexts import Context, is_eager
from autodiff.core.errors import InputError, OpDefinitionError, RuleError
from autodiff.core.op import OpDef
from autodiff.core.rules import Gradient, Joint
from autodiff.core.tensor import EAGER, Array, Tensor, Variable, current
from autodiff.core.tree import tree_map
from autodiff.guards.outer_values import OuterValues
from autodiff.guards.snapshots import read_only
from autodiff.interop.operands import numeric_array
from autodiff.provenance.sites import Site

_ndarray = np.ndarray

kernel_context: ContextVar[Any] = ContextVar("kernel_context", default=EAGER)
"""The context that called the running kernel. In it, `autodiff.numpy` is plain NumPy."""

is_rehearsal: ContextVar[bool] = ContextVar("is_rehearsal", default=False)
"""Whether rules are being tried on made-up gradients, which no log should see."""


class Isolated:
    """Keeps a user's function from writing to our arrays, or to its results after it returns."""

    def __init__(self, role: str, name: str, function: Callable[..., Any]) -> None:
        self.role, self.name, self.__wrapped__ = role, name, function
        self._protect: Any = None

    def __call__(self, /, *args: Any, **attrs: Any) -> Any:
        if self._protect is None:  # In some NumPys, `np.add.at` writes even to a read-only array.
            self._protect = np.array if "at" in OuterValues(self.__wrapped__).names else read_only
        try:
            result = self.__wrapped__(*_each_array(self._protect, args), **attrs)
        except ValueError as error:
            if "read-only" not in str(error) or isinstance(error, RuleError):
                raise
            raise RuleError(
                f"The {self.role} of {self.name} writes to a read-only array. Other ops still need "
                "its arguments, so write `g = g * 2` instead of `g *= 2`, or change a copy."
            ) from error
        return np.array(result) if type(result) is _ndarray else _each_array(np.array, [result])[0]


def _each_array(function: Callable[..., Any], values: Sequence[Any]) -> list[Any]:
    mapped = []
    for x in values:
        if isinstance(x, _ndarray):
            x = function(x)
        elif isinstance(x, (tuple, list)):
            x = (tuple if isinstance(x, tuple) else list)(_each_array(function, x))
        elif isinstance(x, Variable):
            x = x.version
        mapped.append(x)
    return mapped


class UserKernel:
    def __init__(self, name: str, kernel: Callable[..., Any], outputs: int | None) -> None:
        self.name, self.__wrapped__, self.outputs = name, kernel, outputs
        self._run = Isolated("kernel", name, kernel).__call__

    def __call__(self, /, *inputs: Any, **attrs: Any) -> Any:
        token = kernel_context.set(current.get())
        try:
            result = self._run(*inputs, **attrs)
        finally:
            kernel_context.reset(token)
        if self.outputs == 1 and type(result) is _ndarray and result.dtype.kind == "f":
            return result if result.ndim else result[()]
        parts = result if isinstance(result, tuple) else (result,)
        if result is None or self.outputs not in (None, len(parts)):
            raise InputError(
                f"The kernel of {self.name} returned {0 if result is None else len(parts)} values, "
                f"but the op is declared with outputs={self.outputs}."
            )
        arrays = tuple([numeric_array(part)[()] for part in parts])
        return arrays[0] if self.outputs == 1 else arrays


class UserRules:
    """The rules that a user gave for one op."""

    def __init__(self, name: str, inputs: Sequence[str], rules: Sequence[Any]) -> None:
        if not rules or not all(rule is None or callable(rule) for rule in rules):
            raise OpDefinitionError(f"The rules of {name} must be functions `rule(g, y, *inputs)`.")
        takes_list = any(input_name.startswith("*") for input_name in inputs)
        self.is_joint = len(rules) == 1 and rules[0] is not None and (len(inputs) > 1 or takes_list)
        if not self.is_joint and (len(rules) != len(inputs) or takes_list):
            raise OpDefinitionError(
                f"{name} takes the inputs ({', '.join(inputs)}), but got {len(rules)} rules. Give "
                "one per input, or a single rule that returns a gradient for each."
            )
        self.name, self.functions = name, rules
        self.rules = [None if f is None else Isolated("rule", name, f) for f in rules]
        self.gradient = self._gradient(None)
        self._latest: tuple[OuterValues, OpDef, OpDef] | None = None

    def bind(self, op: OpDef) -> OpDef:
        """The op with these rules, which will see their outer values as they are now."""
        latest = self._latest
        if latest is None or latest[1] is not op or not latest[0].is_current():
            outer = OuterValues(*self.functions)
            is_pure = not outer.saved and op.gradient is self.gradient
            bound = op if is_pure else replace(op, gradient=self._gradient(outer), bind_rules=None)
            latest = self._latest = outer, op, bound
        return latest[2]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_latest": None}

    def _gradient(self, outer: OuterValues | None) -> Gradient:
        if self.is_joint:
            return Joint(partial(_joint_rule, self.name, self.rules[0], outer))
        return tuple([rule and partial(_rule, self.name, rule, outer) for rule in self.rules])


def _rule(name: str, rule: Any, outer: OuterValues | None, /, *args: Any, **attrs: Any) -> Array:
    if outer is None and current.get() is EAGER and not is_rehearsal.get():
        return one_each(name, rule(*args, **attrs), 1)[0]
    return _joint_rule(name, rule, outer, (True,), *args, **attrs)[0]


def _joint_rule(
    name: str, rule: Any, outer: Any, needed: Sequence[bool], /, *args: Any, **attrs: Any
) -> Sequence[Array]:
    returned, reads = run_rule(name, partial(rule, *args, **attrs), rule.__wrapped__, outer)
    return after_reads(name, one_each(name, returned, len(needed)), reads)


def one_each(name: str, gradients: Any, count: int) -> Sequence[Any]:
    """Check that a rule returned `count` gradients. A lone gradient needs no tuple."""
    if gradients is None:
        raise RuleError(f"The rule of {name} returned None. Is a `return` missing?")
    if not isinstance(gradients, (tuple, list)):
        gradients = (gradients,)
    if len(gradients) != count:
        raise RuleError(
            f"The rule of {name} returned {len(gradients)} gradient(s) for {count} input(s). "
            "Return one for each, with None for an input that has none."
        )
    return gradients  # type: ignore[no-any-return]


Reads = list[tuple[Tensor, str]]
"""Tensors that were turned into plain numbers while being differentiated, and how and where."""


class NotesReads(Context):
    def __init__(self) -> None:
        self.reads: Reads = []

    def on_read(self, tensor: Tensor, how: str) -> None:
        self.parent.on_read(tensor, how)
        is_float = how in (".item()", ".numpy()") and tensor.dtype.kind in "fc"
        if is_float and self.parent.differentiates(tensor):
            self.reads.append((tensor, how + Site.here().where))


def run_rule(
    name: str, call: Callable[[], Any], function: Any, outer: OuterValues | None, swaps: Any = None
) -> tuple[Any, Reads]:
    """Make the `call` to a user's `function`. Without `outer`, its forward pass has just run."""
    if outer is not None:
        call = partial(outer.run, name, call, swaps)
    if is_rehearsal.get():
        call = partial(OuterValues(function).rehearse, name, call)
    if current.get() is EAGER or is_eager():
        return call(), []
    with NotesReads() as context:
        return call(), context.reads


def after_reads(name: str, gradients: Sequence[Array], reads: Reads) -> Sequence[Array]:
    """Gradients that may depend on plain numbers are right, but their derivatives would not be."""
    if not reads:
        return gradients
    tensors = [tensor for tensor, _ in reads]
    message = (
        f"Forward mode or a higher derivative has to differentiate the rule of {name}, but the "
        f"rule may use a plain value from {reads[0][1]}, whose derivative is lost. Write the rule "
        "with NumPy or autodiff.scipy functions of g, the arguments and the result. To print a "
        "value or use it as a constant, write np.asarray(ad.stop_gradient(t))."
    )
    return tree_map(lambda g: _first_order_only(g, *tensors, message=message), list(gradients))  # type: ignore[no-any-return]


def _refuse_if_needed(
    needed: Sequence[bool], g: Array, y: Array, gradient: Array, *read: Array, message: str
) -> list[Array]:
    if any(needed[1:]):
        raise RuleError(message)
    return [_first_order_only(g, *read, message=message)]


_first_order_only = OpDef(
    "FirstOrderOnly",
    ("gradient", "*read"),
    {"message": Attr("string")},
    lambda gradient, *read, message: np.asarray(gradient)[()],
    Joint(_refuse_if_needed),
    label="first_order_only",
    builtin=True,
)
