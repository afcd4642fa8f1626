"""Noticing that a function draws random numbers, even if two of its runs happen to agree."""

import sys
from collections.abc import Callable, Hashable, Iterable
from types import FrameType
from typing import Any

from autodiff.core.sites import Call
from autodiff.transforms.tracing.graph import content

# By class name, since NumPy's random module is slow to load and may never be needed.
_STATES: dict[str, Callable[[Any], Hashable]] = {
    "Generator": lambda generator: content(generator.bit_generator.state),
    "RandomState": lambda generator: content(generator.get_state(legacy=False)),
    "Random": lambda generator: generator.getstate(),
}
_HOMES = ("random", "numpy.random")


def generators_in_sight(frames: Iterable[FrameType | None]) -> list[Any]:
    """The global generators, and those in the variables of these frames and their callers."""
    modules = [sys.modules.get(name) for name in _HOMES]
    values = [module.random.__self__ for module in modules if module is not None]
    seen, scopes = set(), {}
    for frame in frames:
        while frame is not None and frame not in seen:
            seen.add(frame)
            if not Call(frame.f_code).in_library:
                scopes[id(frame.f_globals)] = frame.f_globals
                scopes[id(frame)] = variables = frame.f_locals
                values += getattr(variables.get("self"), "__dict__", {}).values()
            frame = frame.f_back
    values += [value for scope in scopes.values() for value in list(scope.values())]
    named_alike = [x for x in values if type(x).__name__ in _STATES]
    return [x for x in named_alike if type(x).__module__.startswith(_HOMES)]


def states_of(generators: Iterable[Any]) -> list[Hashable]:
    return [_STATES[type(x).__name__](x) for x in generators]
