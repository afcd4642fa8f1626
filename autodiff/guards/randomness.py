"""Noticing that a function draws random numbers where one run has to stand for many.

A draw changes the state of its generator, so we compare the generators within reach before and
after the run. One that is made without a seed and dropped again leaves no state to compare. It
does ask the system for entropy, which Python's profiling hook reports.
"""

import gc
import os
import random
import sys
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import chain
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any, TypeVar

import numpy as np

from autodiff.provenance.sites import Call, Site, learner_frame

Result = TypeVar("Result")

_DEPTH = 8
_MOST_ITEMS = 1000  # A longer list holds data.
_DATA = (type(None), int, float, str, np.ndarray, np.generic, np.ufunc, type(np.sum))
_RANDOM_MODULES = ("random", "secrets", "numpy.random")
_NEVER_RANDOM = ("numpy", "autodiff", "math", "functools", "itertools", "types", "collections")
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_URANDOM, _SEED = os.urandom, random.Random.seed.__code__


class DrawWatch:
    """Watches the generators that a function's arguments, closures and globals lead to.

    Given the `frames` of an earlier run, it also watches those that their variables lead to, the
    global generators, and what other libraries do. That takes longer.
    """

    def __init__(self, roots: Iterable[Any], frames: Iterable[FrameType] | None = None) -> None:
        values = _within_reach(chain(roots, *map(_used_in, frames or ())))
        # Listening makes Python three times slower, so it is kept for code that could ask.
        homes = set(map(_home_of, values))
        self._listens = id(_URANDOM) in map(id, values)
        self._listens |= any(home.startswith(_RANDOM_MODULES) for home in homes)
        self._listens |= frames is not None and any(map(_is_other_library, homes))
        if frames is not None:
            modules = map(sys.modules.get, ("random", "numpy.random"))
            values += [module.random.__self__ for module in modules if module]
        self._generators = list(_by_id(values, _is_generator).values())
        self.drew = False  # Whether the latest run did.
        self.where = ""  # A phrase that quotes the line, if that is known.

    def run(self, function: Callable[[], Result]) -> Result:
        self.drew = False
        before = list(map(_state_of, self._generators))
        result = self._listen(function) if self._listens else function()
        self.drew |= before != list(map(_state_of, self._generators))
        return result

    def _listen(self, function: Callable[[], Result]) -> Result:
        def on_event(frame: FrameType, event: str, called: Any) -> None:
            if called is _URANDOM or (
                frame.f_code is _SEED and event == "call" and frame.f_locals["a"] is None
            ):
                while frame.f_back and frame.f_globals.get("__name__") in _RANDOM_MODULES:
                    frame = frame.f_back
                self.drew, self.where = True, Site.of_frame(learner_frame(frame)).where

        previous: Any = sys.getprofile()
        try:
            sys.setprofile(on_event)
            return function()
        finally:
            if previous is None or callable(previous):
                sys.setprofile(previous)
            else:  # Before Python 3.12, cProfile takes the same hook.
                previous.enable()


def _by_id(values: Iterable[Any], accepts: Callable[[type], bool]) -> dict[int, Any]:
    """Each value of an accepted type, once."""
    return {id(x): x for x in values if accepts(type(x))}


def _within_reach(roots: Iterable[Any]) -> list[Any]:
    """Return what these values hold or name, as `model.layers[0]` holds its `rng`."""
    found: dict[int, Any] = {}
    for _ in range(_DEPTH):
        new = {key: x for key, x in _by_id(roots, _may_lead_on).items() if key not in found}
        if not new:
            break
        found |= new
        roots = chain.from_iterable(map(_held_by, new.values()))
    return list(found.values())


@lru_cache(maxsize=1024)
def _may_lead_on(kind: Any) -> bool:
    is_ours = str(kind.__module__).startswith("autodiff.") and kind.__name__ != "Generator"
    return not is_ours and not issubclass(kind, _DATA)


def _held_by(x: Any) -> Iterable[Any]:
    kind = type(x)
    if kind is FunctionType:
        held = gc.get_referents(*x.__closure__ or (), x.__defaults__, x.__kwdefaults__)
        return held + _named_by(x.__code__, x.__globals__, held)
    if issubclass(kind, type):  # An object leads to its class, and that to its methods.
        methods = [each for base in x.__mro__[:-1] for each in vars(base).values()]
        return [f for f in methods if type(f) is FunctionType and _names_in(f.__code__)]
    if issubclass(kind, ModuleType) or (kind in (list, tuple, dict, set) and len(x) > _MOST_ITEMS):
        return ()
    return x.values() if kind is dict else gc.get_referents(x)


def _used_in(frame: FrameType) -> list[Any]:
    variables = [] if Call(frame.f_code).in_library else list(frame.f_locals.values())
    return variables + _named_by(frame.f_code, frame.f_globals, variables)


def _named_by(code: CodeType, scope: dict[str, Any], variables: list[Any]) -> list[Any]:
    """Return the globals that the code names, and what it names in modules: `np.random.rand`."""
    names = _names_in(code)
    if not names:
        return []
    values = list(map(scope.get, names))
    imported = map(sys.modules.get, names)  # A function may import a module for itself.
    modules = [x for x in chain(values, variables, imported) if type(x) is ModuleType]
    if "random" in names:
        modules.append(np.random)  # NumPy imports it on first use.
    for module in modules:
        members = [x for x in map(vars(module).get, names) if x is not None]
        values += members
        modules += [x for x in members if type(x) is ModuleType and x not in modules]
    return values + modules


@lru_cache(maxsize=1024)
def _names_in(code: CodeType) -> tuple[str, ...]:
    """Return the names in the learner's code. Those in a library's would lead too far."""
    if Call(code).in_library or _is_installed(code.co_filename):
        return ()
    inner = [each for each in code.co_consts if type(each) is CodeType]
    return tuple(chain(code.co_names, *map(_names_in, inner)))


def _home_of(x: Any) -> str:
    """Return the name of the module that something comes from."""
    if type(x) is ModuleType:
        return x.__name__
    is_definition = isinstance(x, (type, FunctionType)) or "cython_function" in type(x).__name__
    home = str((x if is_definition else type(x)).__module__)
    if home == "autodiff.numpy.draws":
        return "numpy.random" if type(x) is FunctionType else ""
    # One of NumPy's generators has its seed already.
    return "" if home.startswith("numpy.random") and not is_definition else home


def _is_other_library(home: str) -> bool:
    path = getattr(sys.modules.get(home), "__file__", None) or ""
    return home.partition(".")[0] not in _NEVER_RANDOM and _is_installed(path)


def _is_installed(path: str) -> bool:
    return "-packages" in path or path.startswith(_STANDARD_LIBRARY)


@lru_cache(maxsize=1024)
def _is_generator(kind: Any) -> bool:
    numpy_random = sys.modules.get("numpy.random")  # It is slow to load, and may not be in use.
    if numpy_random and issubclass(kind, (numpy_random.RandomState, numpy_random.BitGenerator)):
        return True
    return issubclass(kind, random.Random) and kind is not random.SystemRandom


def _state_of(generator: Any) -> Any:
    if isinstance(generator, random.Random):
        return generator.getstate()
    if isinstance(generator, np.random.RandomState):
        return _comparable(generator.get_state(legacy=False))
    # `spawn` gives new streams without advancing the generator's own.
    return _comparable(generator.state), getattr(generator.seed_seq, "n_children_spawned", 0)


def _comparable(state: Any) -> Any:
    if isinstance(state, dict):
        return list(map(_comparable, state.values()))
    return state.tobytes() if isinstance(state, np.ndarray) else state
