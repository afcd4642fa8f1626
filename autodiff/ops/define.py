"""`define_op`, the door for every op, and the short forms of it that the built-in ops use."""

import inspect
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from autodiff.builder.attributes import Attr
from autodiff.core.errors import OpDefinitionError, suggest
from autodiff.core.op import Kink, OpDef, Selection, Singularity, register_op
from autodiff.core.rules import FLAT, Gradient, Joint, Rule
from autodiff.guards.user_rules import UserKernel, UserRules
from autodiff.interop.protocols import UFUNCS
from autodiff.ops.families import FAMILIES

_PREFIX = re.compile("^(NumPy|SciPy|Internal)")
"""A new built-in op's name has one of these, so that it cannot be one that users have taken."""


def define_op(
    name: str,
    kernel: Callable[..., Any],
    *rules: Rule | Joint | None,
    inputs: Sequence[str] | None = None,
    attrs: Mapping[str, Attr] | None = None,
    outputs: int | None = 1,
    family: str = "general",
    differentiable: bool = True,
    broadcasts: bool = False,
    reads: str | Sequence[str] | None = None,
    selection: Selection | None = None,
    writes: bool = False,
    tangent: Callable[..., Any] | None = None,
    batch: Callable[..., Any] | None = None,
    label: str | None = None,
    symbol: str | None = None,
    notation: Callable[..., Any] | None = None,
    kink: Kink | None = None,
    singularity: Singularity | None = None,
    saturates: bool = False,
    doc: str | None = None,
    builtin: bool = False,
) -> OpDef:
    """Declare an op, and return it to be called. Defining a name again replaces it.

    `kernel(*inputs, **attrs)` computes on plain arrays; its parameters name the inputs.
    Each `rule(g, y, *inputs, **attrs)` gives one input's gradient, in NumPy code. A single rule
    may give them all. `differentiable=False` says that the derivative is zero.

    `family` ("elementwise", "reduction", "linear" or "bilinear") supplies forward mode and
    batching. Without one, forward mode transposes the rules and `vmap` loops.

    `reads` names the values whose elements the rules read, as in "y" or, rule by rule, ("b", "a").
    By default they may read all. `grad` lets go of the large values that no rule reads.

    `notation(*inputs, **attrs)` says how formulas write the op, as in `lambda x: x**3`.
    """
    if not isinstance(name, str) or not name or not callable(kernel):
        raise OpDefinitionError("define_op takes a name, a kernel function, and then the rules.")
    if family not in FAMILIES:
        raise OpDefinitionError(
            f"{family!r} is not a family.{suggest(family, FAMILIES)} Use {', '.join(FAMILIES)}."
        )
    attrs = dict(attrs or {})
    if not all(isinstance(attr, Attr) for attr in attrs.values()):
        raise OpDefinitionError(f'Declare the attributes of {name} as in ad.Attr("float", 1.0).')
    if family == "reduction" and not attrs.keys() >= {"axis", "keepdims"}:
        raise OpDefinitionError(f"The reduction {name} needs the attributes axis and keepdims.")
    inputs = _input_names(name, kernel, attrs) if inputs is None else tuple(inputs)
    users = UserRules(name, inputs, rules) if rules and differentiable and not builtin else None
    op = OpDef(
        name,
        inputs,
        attrs,
        kernel if builtin else UserKernel(name, kernel, outputs),
        users.gradient if users else _gradient(rules) if differentiable else FLAT,
        tangent=tangent or FAMILIES[family].tangent,
        batch=batch or FAMILIES[family].batch,
        outputs=outputs,
        family=family,
        broadcasts=broadcasts or family == "elementwise",
        reads=(reads,) if isinstance(reads, str) else reads and tuple(reads),  # type: ignore[arg-type]
        selection=FAMILIES[family].selection if selection is None else selection,
        writes=writes,
        label=label or (_PREFIX.sub("", name).lower() if builtin else name),
        symbol=symbol,
        notation=notation,
        kink=kink,
        singularity=singularity,
        saturates=saturates,
        doc=doc or (inspect.isfunction(kernel) and inspect.getdoc(kernel)) or "",
        builtin=builtin,
        bind_rules=users.bind if users else None,
    )
    return register_op(op)


declare = partial(define_op, builtin=True)
"""For our own ops, whose names are reserved and whose code needs no checks around it."""

linear = partial(declare, family="linear")
bilinear = partial(declare, family="bilinear")

AXIS = Attr("int|int_list", None)
reduction = partial(
    declare, family="reduction", attrs={"axis": AXIS, "keepdims": Attr("bool", False)}
)

# On NumPy scalars an operator is ten times quicker than the ufunc that it stands for.
_OPERATORS: dict[Any, tuple[str, Callable[..., Any]]] = {
    np.add: ("+", operator.add),
    np.subtract: ("-", operator.sub),
    np.multiply: ("*", operator.mul),
    np.divide: ("/", operator.truediv),
    np.floor_divide: ("//", operator.floordiv),
    np.remainder: ("%", operator.mod),
    np.power: ("**", operator.pow),
    np.negative: ("-", operator.neg),
    np.less: ("<", operator.lt),
    np.less_equal: ("<=", operator.le),
    np.greater: (">", operator.gt),
    np.greater_equal: (">=", operator.ge),
    np.equal: ("==", operator.eq),
    np.not_equal: ("!=", operator.ne),
    np.bitwise_and: ("&", operator.and_),
    np.bitwise_or: ("|", operator.or_),
    np.bitwise_xor: ("^", operator.xor),
    np.invert: ("~", operator.invert),
}


def elementwise(name: str, kernel: Any, *rules: Rule | None, **options: Any) -> OpDef:
    """An op on each element by itself. If the kernel is a ufunc, that ufunc reaches the op."""
    if not isinstance(kernel, np.ufunc):
        return declare(name, kernel, *rules, family="elementwise", **options)
    symbol, quick_kernel = _OPERATORS.get(kernel, (None, kernel))
    options = {"label": kernel.__name__, "inputs": _input_names(name, kernel, {}), **options}
    op = UFUNCS[kernel] = declare(
        name, quick_kernel, *rules, family="elementwise", symbol=symbol, **options
    )
    return op


flat = partial(elementwise, differentiable=False)
"""An elementwise op whose derivative is zero wherever it has one."""


def _input_names(name: str, kernel: Any, attrs: Mapping[str, Attr]) -> tuple[str, ...]:
    if isinstance(kernel, np.ufunc):
        return ("x",) if kernel.nin == 1 else tuple("abcdefgh"[: kernel.nin])
    try:
        parameters = inspect.signature(kernel).parameters.values()
    except ValueError:
        raise OpDefinitionError(f'Name the inputs of {name}, as in inputs=["x"].') from None
    return tuple(
        f"*{p.name}" if p.kind is p.VAR_POSITIONAL else p.name
        for p in parameters
        if p.name not in attrs and p.default is p.empty and p.kind is not p.VAR_KEYWORD
    )


def _gradient(rules: Any) -> Gradient | None:
    if not rules:
        return None
    return rules[0] if isinstance(rules[0], Joint) else tuple(rules)
