"""Write ordinary NumPy; see it recorded, differentiated and explained step by step."""

import importlib as _importlib
import typing as _typing

from autodiff import ops
from autodiff.builder.attributes import Attr, Attrs
from autodiff.builder.operation import Operation
from autodiff.core import errors
from autodiff.core.errors import (
    AttrKindError,
    AttrValueError,
    AutodiffError,
    ContextError,
    DeviceError,
    FrozenValueError,
    InputError,
    LeavesTapeError,
    NoGradientError,
    NumericsError,
    OpDefinitionError,
    RuleError,
    ShapeError,
    UnconnectedError,
    UnknownAttrError,
    UnknownOpError,
    UnseenWorkError,
)
from autodiff.core.op import OpDef, op_def, op_defs
from autodiff.core.tape import Tape
from autodiff.core.tensor import Tensor, tensor
from autodiff.core.tree import tree_map
from autodiff.guards.registry import GradientRegistry
from autodiff.interop.conversion_hints import hint_for_name as _hint_for_name
from autodiff.ops.define import define_op
from autodiff.ops.elementwise.identity import check_numerics, stop_gradient
from autodiff.transforms import call as _call  # noqa: F401  (It declares the op Call.)
from autodiff.transforms.batching import vmap
from autodiff.transforms.custom import custom_gradient
from autodiff.transforms.forward import jvp
from autodiff.transforms.jacobian import hessian, jacobian
from autodiff.transforms.parallel import ParallelDevice, all_reduce
from autodiff.transforms.recompute import recompute
from autodiff.transforms.reverse import grad, record, value_and_grad, vjp

# Pictures, widgets and files bring in other libraries, so they load on first use.
_SUBMODULES = ("checkpoint", "math", "nn", "numpy", "optim", "scipy")
_HOMES = {
    "draw": "display.draw",
    "view": "display.view",
    "explore": "display.explore",
    "table": "display.table",
    "quiz": "display.quiz",
    "worksheet": "display.worksheet",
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

if _typing.TYPE_CHECKING:  # So that editors know their types.
    from autodiff import checkpoint, nn, optim
    from autodiff.display.draw import draw
    from autodiff.display.explore import explore
    from autodiff.display.quiz import quiz
    from autodiff.display.storage import browse, watch_cache
    from autodiff.display.table import table
    from autodiff.display.view import view
    from autodiff.display.worksheet import worksheet
    from autodiff.tracing import Function, trace
    from autodiff.transforms.data_parallel import data_parallel
    from autodiff.tutor.check_backward import check_backward
    from autodiff.tutor.check_grad import check_grad
    from autodiff.tutor.explain import explain
    from autodiff.tutor.memory_plot import memory_plot
    from autodiff.tutor.wrong_sweep import wrong_sweep
else:

    def __getattr__(name: str) -> object:
        if name in _SUBMODULES:
            return _importlib.import_module(f"autodiff.{name}")
        if name in _HOMES:
            return getattr(_importlib.import_module(f"autodiff.{_HOMES[name]}"), name)
        raise AttributeError(f"autodiff has no {name!r}.{_hint_for_name(name, __all__)}")


def __dir__() -> list[str]:
    return __all__


__all__ = [
    "Attr",
    "AttrKindError",
    "AttrValueError",
    "Attrs",
    "AutodiffError",
    "ContextError",
    "DeviceError",
    "FrozenValueError",
    "Function",
    "GradientRegistry",
    "InputError",
    "LeavesTapeError",
    "NoGradientError",
    "NumericsError",
    "OpDef",
    "OpDefinitionError",
    "Operation",
    "ParallelDevice",
    "RuleError",
    "ShapeError",
    "Tape",
    "Tensor",
    "UnconnectedError",
    "UnknownAttrError",
    "UnknownOpError",
    "UnseenWorkError",
    "all_reduce",
    "browse",
    "check_backward",
    "check_grad",
    "check_numerics",
    "checkpoint",
    "custom_gradient",
    "data_parallel",
    "define_op",
    "draw",
    "errors",
    "explain",
    "explore",
    "grad",
    "hessian",
    "jacobian",
    "jvp",
    "memory_plot",
    "nn",
    "op_def",
    "op_defs",
    "ops",
    "optim",
    "quiz",
    "recompute",
    "record",
    "stop_gradient",
    "table",
    "tensor",
    "trace",
    "tree_map",
    "value_and_grad",
    "view",
    "vjp",
    "vmap",
    "watch_cache",
    "worksheet",
    "wrong_sweep",
]
