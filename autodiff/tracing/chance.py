"""Noticing that a function draws random numbers, even if two of its runs happen to agree."""

import gc
import sys
import traceback
from collections.abc import Callable, Hashable, Iterable
from types import FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np

from autodiff.core.tensor import Tensor
from autodiff.provenance.sites import Call
from autodiff.tracing.graph import content

# By class name, since NumPy's random module is slow to load and may never be needed.
_STATES: dict[str, Callable[[Any], Hashable]] = {
    "Generator": lambda rng: (content(rng.bit_generator.state), _spawned(rng)),
    "RandomState": lambda rng: content(rng.get_state(legacy=False)),
    "Random": lambda rng: rng.getstate(),
}
_HOMES = ("random", "numpy.random")
_OPAQUE = (type, ModuleType, np.ufunc, Tensor)
_DEPTH = 5
_MOST_PER_LEVEL = 10_000


def states_of(generators: Iterable[Any]) -> list[Hashable]:
    return [_STATES[type(x).__name__](x) for x in generators]


def _spawned(rng: Any) -> int:
    """`rng.spawn` gives new streams without advancing its own."""
    return getattr(rng.bit_generator.seed_seq, "n_children_spawned", 0)


def generators_in_sight(f: Callable[..., Any], frames: Iterable[FrameType]) -> list[Any]:
    """The global generators, and those that `f`, its frames or their callers refer to."""
    modules = [sys.modules.get(name) for name in _HOMES]
    values = [module.random.__self__ for module in modules if module is not None]
    values += _values_near(f, frames)
    named_alike = [kind for kind in set(map(type, values)) if kind.__name__ in _STATES]
    kinds = {kind for kind in named_alike if kind.__module__.startswith(_HOMES)}
    return list({x for x in values if type(x) in kinds})


def _values_near(f: Callable[..., Any], frames: Iterable[FrameType]) -> list[Any]:
    still_running = {frame for frame, _ in traceback.walk_stack(sys._getframe())}
    seen, scopes = set(), {}
    used: list[Any] = [f]
    frame: FrameType | None
    for frame in [*frames, sys._getframe()]:
        while frame is not None and frame not in seen:
            seen.add(frame)
            if not Call(frame.f_code).in_library:
                scopes[id(frame.f_globals)] = frame.f_globals
                scopes[id(frame)] = variables = frame.f_locals
                if frame not in still_running:  # It is part of the traced function.
                    used += [*variables.values(), *map(frame.f_globals.get, frame.f_code.co_names)]
            frame = frame.f_back
    return [value for scope in scopes.values() for value in list(scope.values())] + _inside(used)


def _inside(values: list[Any]) -> list[Any]:
    """What these objects, containers and functions hold, as `model.layers[0]` holds its `rng`."""
    found: list[Any] = []
    for _ in range(_DEPTH):
        holders = {id(x): x for x in values if not issubclass(type(x), _OPAQUE)}.values()
        functions = [x for x in holders if type(x) is FunctionType]
        others = [x for x in holders if type(x) is not FunctionType]
        values = gc.get_referents(*others)[:_MOST_PER_LEVEL]
        values += [value for function in functions for value in _used_by(function)]
        found += values
    return found


def _used_by(f: FunctionType) -> list[Any]:
    """Its closure, its defaults and the globals that it names. The other globals lead too far."""
    cells = f.__closure__ or ()
    names = () if Call(f.__code__).in_library else f.__code__.co_names
    named = map(f.__globals__.get, names)
    return [*gc.get_referents(*cells, f.__defaults__, f.__kwdefaults__), *named]
