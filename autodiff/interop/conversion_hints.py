"""What to write instead, when a line would lose a gradient or was written for another library."""

import ast
import importlib
import math
import re
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from autodiff.core.errors import InputError, LeavesTapeError, suggest
from autodiff.provenance.sites import Site, learner_frame

_LIBRARIES = re.compile(r"-packages[/\\](scipy|sklearn|pandas|torch)[/\\]")
_IMPORT = "Write `import autodiff.numpy as np` in place of `import numpy as np`"
_PLAIN_TARGET = (
    f"{_IMPORT}, so that the arrays made while differentiating can hold gradients. An array made "
    "earlier is still plain: write into np.array(earlier), not into it or its .copy()."
)


def own_op(function: str = "function") -> str:
    """How to give a derivative to a function that only takes plain arrays."""
    return (
        f'Build it from NumPy or ad.nn, or give it a rule: op = ad.define_op("Name", lambda x: '
        f"{function}(x), lambda g, y, x: ...), where the second lambda turns the gradient g of the "
        "result y into the gradient of x. Then call op(t)."
    )


# The first pattern that is found in how the value was asked for, or in the source, decides.
_HINTS = [
    (r"^a look-up", "Compare with `==`, or use float(ad.stop_gradient(t)) or id(t) as the key."),
    (r"^use as", "Pass it as an input: attributes have no gradient."),
    (r"^np\..*(out=|to write into)", _PLAIN_TARGET),
    (r"^np\..*where=", "Give out= too, or write np.where(m, a / np.where(m, b, 1), 0)."),
    (r"^(float|complex)\(\) (float|complex)\(", "Leave out the conversion: keep it a tensor."),
    (r"^float\(\).*%", "Write an f-string for '%f' % t."),
    (r"^(float|complex)\(\)|^conversion.*\]$", _PLAIN_TARGET),
    (r"^conversion.*\.dot\(", "Write array @ t for array.dot(t)."),
    (r"^conversion.*\.normal\(", "Write mean + std * rng.standard_normal(shape)."),
    (r"^conversion", f"{_IMPORT}: its np.array, np.asarray, np.mean and the rest take tensors."),
    (r"^(?!\.tolist|pickling|data_parallel)", own_op()),
]

_NO_STORED_GRADIENT = "Tensors store no gradient. Write tape.gradient(y, x) or ad.grad(f)(x)."
_NO_FLAG = "There is no requires_grad: a tape differentiates every float tensor."
_FUNCTIONS = ["abs", "cos", "exp", "log", "matmul", "sin", "sqrt", "square", "tanh"]
HABITS = {
    "grad": _NO_STORED_GRADIENT,
    "backward": _NO_STORED_GRADIENT,
    "zero_grad": "Tensors store no gradient, so there is nothing to zero. Each tape starts afresh.",
    "no_grad": "Only what runs inside a tape is recorded. Inside one, write ad.stop_gradient(t).",
    "requires_grad": _NO_FLAG,
    "requires_grad_": _NO_FLAG,
    "requires_grad=": _NO_FLAG,
    "detach": "Write ad.stop_gradient(t) for t.detach().",
    "data": "Write t.item() or t.numpy() to read the value, and `t -= step` to update it.",
    "view": "Write t.reshape(shape) for t.view(shape), and t.astype(dtype) for another dtype.",
    "unsqueeze": "Write np.expand_dims(t, axis) or t[:, None] for t.unsqueeze(axis).",
    "permute": "Write t.transpose(axes) for t.permute(axes).",
    "clone": "Write t.copy() for t.clone().",
    "dim": "Write t.ndim for t.dim().",
    "numel": "Write t.size for t.numel().",
    "pow": "Write t ** n for t.pow(n).",
    "dim=": "Write axis= for dim=, as in NumPy.",
    "keepdim=": "Write keepdims= for keepdim=, as in NumPy.",
    **{name: f"Write np.{name}(t) for t.{name}()." for name in _FUNCTIONS},
    **{name: f"Write ad.nn.{name}(t) for t.{name}()." for name in ["relu", "sigmoid", "softmax"]},
}
"""For an attribute or a keyword of PyTorch or micrograd, what to write here."""

_QUESTIONS = (math.isnan, math.isinf, math.isfinite, math.isclose)


def conversion_hint(how: str) -> str:
    site = Site.here()
    if library := _LIBRARIES.search(site.call.code.co_filename):
        if library[1] == "scipy":
            return str(importlib.import_module("autodiff.scipy.hints").hint())
        return f"Code in {library[1]} cannot be differentiated. {own_op()}"
    if how.startswith("scipy."):
        return own_op(how.split()[0])
    called = _function_being_called()
    if getattr(called, "__module__", None) in ("math", "cmath"):
        name, is_real = called.__name__, called.__module__ == "math"
        cures = ["`import autodiff.math as math` in place of `import math`"] * is_real
        cures += [f"np.{name}(t) for {called.__module__}.{name}(t)"] * hasattr(np, name)
        return f"Write {', or '.join(cures) or 'it with NumPy'}."
    evidence = f"{how} {site.span.text if site.span else ''}"
    return next((hint for pattern, hint in _HINTS if re.search(pattern, evidence, re.DOTALL)), "")


def is_asked_a_question() -> bool:
    """Whether `float` is wanted by a test such as `math.isnan`, whose answer has no derivative."""
    called = _function_being_called()
    return any(called is question for question in _QUESTIONS)


def _function_being_called() -> Any:
    """What the running expression calls, if it is spelt `name(...)` or `module.name(...)`."""
    frame = learner_frame(sys._getframe())
    span = Site.of_frame(frame).span
    try:
        node = ast.parse(span.text if span else "", mode="eval").body
    except SyntaxError:
        return None
    variables = {**frame.f_globals, **frame.f_locals}
    match node:
        case ast.Call(func=ast.Name(id=name)):
            return variables.get(name)
        case ast.Call(func=ast.Attribute(value=ast.Name(id=module), attr=name)):
            owner = variables.get(module)
            return vars(owner).get(name) if isinstance(owner, type(math)) else None
    return None


def refuse_keywords(function: str, keywords: Iterable[str]) -> None:
    for keyword in keywords:
        raise InputError(HABITS.get(f"{keyword}=", f"{function} takes no {keyword}=."))


def add_hint(error: BaseException) -> None:
    """Explain, on its last line, an error that Python or NumPy raised because of a tensor."""
    hint = ""
    if type(error) is ValueError and isinstance(error.__cause__, LeavesTapeError):
        hint = str(error.__cause__)  # NumPy hides it behind "setting an array element with...".
    elif type(error) is TypeError and str(error) == "'int' object is not callable":
        traceback = error.__traceback__
        while traceback and traceback.tb_next:
            traceback = traceback.tb_next
        span = traceback and Site.of_instruction(traceback.tb_frame.f_code, traceback.tb_lasti).span
        if span and ".size(" in span.text:
            hint = "Write t.shape[0] for t.size(0), and t.shape for t.size()."
    if hint and hint not in getattr(error, "__notes__", ()):
        error.add_note(hint)


def hint_for_name(name: str, known: Iterable[str]) -> str:
    """A sentence for a name that one of our modules lacks."""
    if name in ("no_grad", "zero_grad", "backward", "requires_grad"):
        return f" {HABITS[name]}"
    if name in ("Linear", "Module", "Sequential", "Parameter", "Conv2d", "Value"):
        return (
            " There are no layer classes: keep ad.tensor weights in a dict or a class of your "
            "own, and write a linear layer as x @ W + b."
        )
    if name in ("relu", "sigmoid", "softmax"):
        return f" Write ad.nn.{name}(t)."
    if callable(vars(np).get(name)):
        return f" Write np.{name}: NumPy's own functions work on tensors."
    return suggest(name, known)
