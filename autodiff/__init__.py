"""Write ordinary NumPy; see it recorded, differentiated and explained step by step."""

import importlib
from typing import Any

from autodiff import ops as ops
from autodiff.builder.attributes import Attr as Attr
from autodiff.builder.attrs import Attrs as Attrs
from autodiff.builder.operation import Operation as Operation
from autodiff.core import errors as errors
from autodiff.core.errors import *  # noqa: F403
from autodiff.core.op import OpDef as OpDef
from autodiff.core.op import op_def as op_def
from autodiff.core.op import op_defs as op_defs
from autodiff.core.tape import Tape as Tape
from autodiff.core.tensor import Tensor as Tensor
from autodiff.core.tree import tree_map as tree_map
from autodiff.guards.registry import GradientRegistry as GradientRegistry
from autodiff.interop.operands import tensor as tensor
from autodiff.ops.define import define_op as define_op
from autodiff.ops.elementwise.identity import check_numerics as check_numerics
from autodiff.ops.elementwise.identity import stop_gradient as stop_gradient
from autodiff.transforms import call as _call  # noqa: F401  (It declares the op Call.)
from autodiff.transforms.batching import vmap as vmap
from autodiff.transforms.custom import custom_gradient as custom_gradient
from autodiff.transforms.forward import jvp as jvp
from autodiff.transforms.jacobian import hessian as hessian
from autodiff.transforms.jacobian import jacobian as jacobian
from autodiff.transforms.parallel import ParallelDevice as ParallelDevice
from autodiff.transforms.parallel import all_reduce as all_reduce
from autodiff.transforms.recompute import recompute as recompute
from autodiff.transforms.reverse import grad as grad
from autodiff.transforms.reverse import record as record
from autodiff.transforms.reverse import value_and_grad as value_and_grad
from autodiff.transforms.reverse import vjp as vjp

# Pictures, widgets and files bring in other libraries, so they load on first use.
_SUBMODULES = ("checkpoint", "nn", "optim", "scipy")
_HOMES = {
    "draw": "display.draw.drawing",
    "view": "display.view.stepper",
    "explore": "display.explore.explorer",
    "table": "display.table.table",
    "quiz": "display.quiz.quiz",
    "worksheet": "display.worksheet.worksheet",
    "explain": "tutor.explain",
    "check_grad": "tutor.check_grad",
    "check_backward": "tutor.check_backward",
    "wrong_sweep": "tutor.wrong_sweep",
    "memory_plot": "tutor.memory_plot",
    "browse": "display.storage",
    "watch_cache": "display.storage",
    "data_parallel": "transforms.data_parallel",
    "trace": "tracing",
    "Function": "tracing",
}


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return importlib.import_module(f"autodiff.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"autodiff.{_HOMES[name]}"), name)
    raise AttributeError(
        f"autodiff has no {name!r}.{errors.suggest(name, __dir__())} "
        "For mathematical functions use NumPy's own, as in np.sin(t), or ad.nn."
    )


def __dir__() -> list[str]:
    return sorted([*globals(), *_SUBMODULES, *_HOMES])


Tape.display = lambda tape: __getattr__("view")(tape)
