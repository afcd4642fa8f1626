"""What to write instead, when a line would lose a gradient or was written for another library."""

import ast
import dis
import importlib
import math
import re
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from autodiff.core.errors import FrozenValueError, InputError, LeavesTapeError, suggest
from autodiff.provenance.sites import Site, learner_frame

_LIBRARIES = re.compile(r"-packages[/\\](scipy|sklearn|pandas|torch|matplotlib)[/\\]")
_IMPORT = "Write `import autodiff.numpy as np` instead of `import numpy as np`"
_PLAIN_TARGET = (
    f"{_IMPORT}, so that the arrays made while differentiating can hold gradients. If the array "
    "`a` was made earlier, make `b = np.array(a)` inside the function or `with` block, and write "
    "into b; a.copy() is not enough."
)
_WRITE = "writing it into a plain array"
_STORES = {code for name, code in dis.opmap.items() if name in ("STORE_SUBSCR", "STORE_SLICE")}


def own_op(name: str) -> str:
    """How to give a derivative to a function or class that only takes plain arrays."""
    return (
        f"Build it from NumPy or ad.nn, or make it an op. Move the code that uses {name} into a "
        "function such as kernel(a, b), which takes a plain array for each tensor and returns one "
        'array. Then call ad.define_op("MyOp", kernel, rule_a, rule_b)(a, b), with a rule for each '
        "argument: rule_a(g, y, a, b) turns the gradient g of the result y into the gradient of a."
    )


# The first pattern that is found in how the value was asked for, or in the source, decides.
_HINTS = [
    (
        r"^using it as the attribute",
        "Attributes have no gradient: in your own op, make it an input.",
    ),
    (r"^using it as the setting", f"A setting has no derivative. {own_op('this setting')}"),
    (r"^np\.array(2string|_str|_repr)|^conversion.*\bassert_\w+\(", ""),
    (r"^writing|^np\..*(out=|to write into)", _PLAIN_TARGET),
    (r"^np\..*where=", "Give out= too, or write np.where(m, a / np.where(m, b, 1), 0)."),
    (r"^(float|complex)\(\) (float|complex)\(", "Leave out the conversion: keep it a tensor."),
    (r"^float\(\).*%", "Write an f-string instead of '%f' % t."),
    (r"^(float|complex)\(\)", f"If you wrote that call, leave it out. Otherwise: {_PLAIN_TARGET}"),
    (r"^conversion to an array \w+\.(float|complex)\d+\(", "Convert it with t.astype(dtype)."),
    (r"^conversion.*\.dot\(", "Write array @ t instead of array.dot(t)."),
    (r"^conversion.*\.normal\(", "Write mean + std * rng.standard_normal(shape)."),
    (r"^conversion", f"{_IMPORT}: its np.array, np.asarray, np.mean and the rest take tensors."),
]

_NO_STORED_GRADIENT = "Tensors store no gradient. Write tape.gradient(y, x) or ad.grad(f)(x)."
_NO_FLAG = "There is no requires_grad: a tape differentiates every float tensor."
_FUNCTIONS = ["abs", "cos", "exp", "log", "matmul", "sin", "sqrt", "square", "tanh"]
HABITS = {
    "grad": _NO_STORED_GRADIENT,
    "backward": _NO_STORED_GRADIENT,
    "zero_grad": "There is nothing to zero: gradients do not accumulate from one tape to the next.",
    "no_grad": "Only what runs inside a tape is recorded. Inside one, write ad.stop_gradient(t).",
    "requires_grad": _NO_FLAG,
    "requires_grad_": _NO_FLAG,
    "requires_grad=": _NO_FLAG,
    "detach": "Write ad.stop_gradient(t) instead of t.detach().",
    "data": "Write t.item() or t.numpy() to read the value, and `t -= step` to update it.",
    "view": "Write t.reshape(shape) instead of t.view(shape). To convert, write t.astype(dtype).",
    "unsqueeze": "Write np.expand_dims(t, axis) or t[:, None] instead of t.unsqueeze(axis).",
    "permute": "Write t.transpose(axes) instead of t.permute(axes).",
    "clone": "Write t.copy() instead of t.clone().",
    "dim": "Write t.ndim instead of t.dim().",
    "numel": "Write t.size instead of t.numel().",
    "pow": "Write t ** n instead of t.pow(n).",
    "dim=": "Write axis= instead of dim=, as in NumPy.",
    "keepdim=": "Write keepdims= instead of keepdim=, as in NumPy.",
    **{name: f"Write np.{name}(t) instead of t.{name}()." for name in _FUNCTIONS},
    **{
        name: f"Write ad.nn.{name}(t) instead of t.{name}()."
        for name in ["relu", "sigmoid", "softmax"]
    },
}
"""For an attribute or a keyword of PyTorch or micrograd, what to write here."""

_QUESTIONS = (math.isnan, math.isinf, math.isfinite, math.isclose)


def or_a_write(conversion: str) -> str:
    """What a message calls a conversion. NumPy asks for one in `u[0] = t`, and the user did not."""
    frame = sys._getframe(2)  # The code that caused the call of `__float__` or `__array__`.
    return _WRITE if frame.f_code.co_code[frame.f_lasti] in _STORES else conversion


def _as_written(how: str, site: Site) -> str:
    """Avoid naming a `float()` or an `out=` that Python or NumPy added to the user's line."""
    written = site.span.text if site.span else ""
    if how in ("float()", "complex()") and not written.startswith(how[:-1]):
        return "conversion to a Python number"
    is_augmented = re.match(r"[^(]*[-+*/%@]=", written)  # As in `u += t`.
    return _WRITE if how.endswith(" with out=") and is_augmented else how


def lost_gradient(how: str) -> LeavesTapeError:
    """The error for taking the plain value of a tensor that is being differentiated."""
    site = Site.here()
    hint, how = _hint(how, site), _as_written(how, site)
    cause = f"This tensor is being differentiated, and {how} would lose its gradient."
    way_out = "To treat the tensor as a constant, write t.numpy() or ad.stop_gradient(t)."
    return LeavesTapeError(" ".join(filter(None, [cause, hint, way_out])))


def _hint(how: str, site: Site) -> str:
    if library := _LIBRARIES.search(site.call.code.co_filename):
        if library[1] == "scipy":
            return str(importlib.import_module("autodiff.scipy.hints").hint())
        if library[1] == "matplotlib":
            return "Matplotlib takes plain arrays."
        return f"Code in {library[1]} cannot be differentiated. {own_op(library[1])}"
    if how.startswith(("scipy.", "autodiff.scipy.")):
        return own_op(how.removeprefix("autodiff.").split()[0])
    called = _function_being_called()
    if getattr(called, "__module__", None) in ("math", "cmath"):
        name, is_real = called.__name__, called.__module__ == "math"
        cures = ["`import autodiff.math as math` instead of `import math`"] * is_real
        cures += [f"np.{name}(t) instead of {called.__module__}.{name}(t)"] * hasattr(np, name)
        return f"Write {', or '.join(cures) or 'it with NumPy'}."
    evidence = f"{how} {site.span.text if site.span else ''}"
    for pattern, hint in _HINTS:
        if re.search(pattern, evidence, re.DOTALL):
            return hint
    is_function = not how.startswith((".tolist", "using it", "pickling", "data_parallel"))
    return own_op(how.split()[0]) if is_function else ""


def no_single_result(how: str, usual_remedy: str, where: str = "") -> str:
    """The end of a refusal under `vmap` or `trace`, where a tensor stands for many values."""
    how = _as_written(how, Site.here())
    return f"{how} has no single result{where}. {_PLAIN_TARGET if how == _WRITE else usual_remedy}"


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
    """Explain an error that Python or NumPy raised because of a tensor."""
    hint = ""
    cause = error.__cause__
    if type(error) is ValueError and isinstance(cause, (LeavesTapeError, FrozenValueError)):
        if str(error).startswith("setting an array element"):  # NumPy blames "a sequence".
            error.args = cause.args
    elif type(error) is TypeError and str(error) == "'int' object is not callable":
        traceback = error.__traceback__
        while traceback and traceback.tb_next:
            traceback = traceback.tb_next
        span = traceback and Site.of_instruction(traceback.tb_frame.f_code, traceback.tb_lasti).span
        if span and ".size(" in span.text:
            hint = "Write t.shape[0] instead of t.size(0), and t.shape instead of t.size()."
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
