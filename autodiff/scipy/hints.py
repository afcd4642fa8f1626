"""What to write instead, when SciPy's own code asks for the value of a tensor."""

import importlib
import inspect
import sys
from functools import reduce
from types import FrameType

from autodiff.interop.conversion_hints import own_op


def hint() -> str:
    """Advice for the call of SciPy that is running."""
    frame = sys._getframe()
    while frame.f_back and _package(frame) != "scipy":
        frame = frame.f_back
    while frame.f_back and _package(frame.f_back) in ("scipy", "numpy"):
        frame = frame.f_back
    module, name = _called(frame)
    if module == "sparse":
        return (
            "Make the matrix with autodiff.scipy.sparse, or convert it, as in "
            "autodiff.scipy.sparse.csr_array(A). Then A @ t and spsolve(A, t) have gradients. To "
            "put tensors in a matrix, give them to sparse.diags or sparse.csr_array."
        )
    try:
        ours = reduce(getattr, name.split("."), importlib.import_module(f"autodiff.scipy.{module}"))
    except (AttributeError, ImportError):
        return f"This part of SciPy cannot be differentiated. {own_op('SciPy')}"
    if getattr(ours, "__module__", "").startswith("autodiff"):
        return (
            f"Use autodiff.scipy.{module}.{name}, which has the same signature: write "
            f"`from autodiff.scipy import {module}`."
        )
    return f"scipy.{module}.{name} has no derivative rule. {own_op(f'scipy.{module}.{name}')}"


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _called(frame: FrameType) -> tuple[str, str]:
    """The subpackage and the name of the function that runs in a frame, as ("stats", "t.cdf")."""
    module, name = frame.f_globals["__name__"], frame.f_code.co_name
    if "<locals>" in frame.f_code.co_qualname:  # A decorator holds the function that it wraps.
        for value in frame.f_locals.values():
            if inspect.isfunction(value) and not value.__name__.startswith("_"):
                module, name = value.__module__, value.__name__
                break
    elif (owner := frame.f_locals.get("self")) is not None:
        kind = type(getattr(owner, "dist", owner))  # A frozen distribution knows its family.
        name = f"{kind.__name__.removesuffix('_gen').removesuffix('_frozen')}.{name}"
    public = module.partition("._")[0].removeprefix("scipy.")
    return public, name.removesuffix(".__init__")
