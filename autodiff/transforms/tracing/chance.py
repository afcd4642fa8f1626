"""Noticing that a function draws random numbers, even if two of its runs happen to agree."""

import gc
import sys
import traceback
from collections.abc import Callable, Hashable, Iterable
from types import FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np

from autodiff.core.sites import Call
from autodiff.core.tensor import Tensor
from autodiff.transforms.tracing.graph import content

# By class name, since NumPy's random module is slow to load and may never be needed.
_STATES: dict[str, Callable[[Any], Hashable]] = {
    "Generator": lambda generator: content(generator.bit_generator.state),
    "RandomState": lambda generator: content(generator.get_state(legacy=False)),
    "Random": lambda generator: generator.getstate(),
}
_HOMES = ("random", "numpy.random")
_OPAQUE = (type, ModuleType, FunctionType, np.ufunc, Tensor)
_DEPTH = 5
_MOST_PER_LEVEL = 10_000


def generators_in_sight(frames: Iterable[FrameType | None]) -> list[Any]:
    """The global generators, and those in the variables of these frames and their callers."""
    modules = [sys.modules.get(name) for name in _HOMES]
    values = [module.random.__self__ for module in modules if module is not None]
    still_running = {frame for frame, _ in traceback.walk_stack(sys._getframe())}
    seen, scopes, used = set(), {}, []
    for frame in frames:
        while frame is not None and frame not in seen:
            seen.add(frame)
            if not Call(frame.f_code).in_library:
                scopes[id(frame.f_globals)] = frame.f_globals
                scopes[id(frame)] = variables = frame.f_locals
                if frame not in still_running:  # It is part of the traced function.
                    used += [*variables.values(), *map(frame.f_globals.get, frame.f_code.co_names)]
            frame = frame.f_back
    values += [value for scope in scopes.values() for value in list(scope.values())]
    values += _inside(used)
    named_alike = [kind for kind in set(map(type, values)) if kind.__name__ in _STATES]
    kinds = {kind for kind in named_alike if kind.__module__.startswith(_HOMES)}
    return list({x for x in values if type(x) in kinds})


def _inside(values: list[Any]) -> list[Any]:
    """What these objects and containers hold, as `model.layers[0]` holds its `rng`."""
    found: list[Any] = []
    for _ in range(_DEPTH):
        holders = {id(x): x for x in values if not issubclass(type(x), _OPAQUE)}
        values = gc.get_referents(*holders.values())[:_MOST_PER_LEVEL]
        found += values
    return found


def states_of(generators: Iterable[Any]) -> list[Hashable]:
    return [_STATES[type(x).__name__](x) for x in generators]
