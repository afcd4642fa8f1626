"""A user's rule runs late, yet must see the world as the forward pass left it.

The rule's own outer variables can be put back, in a twin of the function. What lies further off,
in an object or behind a helper function, is not ours to put back, so a change there is an error.
"""

from collections.abc import Callable, Mapping
from types import CellType, FunctionType
from typing import Any

import numpy as np

from autodiff.core.errors import RuleError
from autodiff.guards.mentions import mentions
from autodiff.guards.reach import VALUES, outer_variables, reachable
from autodiff.guards.snapshots import read_only


class Snapshot:
    """A function, with a copy of its outer variables and a fingerprint of all else that it reads.

    Give the `kernel` if that has yet to run: a copy of what it writes would be out of date.
    """

    def __init__(self, function: Callable[..., Any], name: str, kernel: Any = None) -> None:
        self.function, self.name = function, name
        self.variables = _outer_values(function)
        if isinstance(kernel, FunctionType):
            for variable in mentions(kernel.__code__).written:
                self.variables.pop(variable, None)
        self._copies = {variable: _copy(x) for variable, x in self.variables.items()}
        self._fingerprints = _fingerprints(function)

    @property
    def is_empty(self) -> bool:
        return not self._fingerprints

    def is_current(self) -> bool:
        return _fingerprints(self.function) == self._fingerprints

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.restored({})(*args, **kwargs)

    def restored(self, replacements: Mapping[str, Any]) -> Callable[..., Any]:
        """The function as it was, except for the variables in `replacements`."""
        changed = self._changed_in(self.function)
        old_values = {name: self._copies[name] for name in changed if name in self._copies}
        if old_values:  # Putting back a helper function also puts back what lies behind it.
            changed = self._changed_in(_twin(self.function, old_values))
        if changed:
            raise RuleError(
                f"The backward function of {self.name} reads {changed[0]}, which has changed since "
                "the forward pass. Pass the value as an argument, or compute it from the "
                "arguments. Under custom_gradient you can also give it a local name in the "
                "forward function, and let backward use that."
            )
        return _twin(self.function, {**old_values, **replacements})

    def _changed_in(self, function: Callable[..., Any]) -> list[str]:
        now = _fingerprints(function)
        return [path for path, old in self._fingerprints.items() if now.get(path) != old]


def _twin(function: Callable[..., Any], values: Mapping[str, Any]) -> Callable[..., Any]:
    """The same code, with these values for some of its outer variables."""
    if not values:
        return function
    code = function.__code__
    closure = tuple(
        CellType(values[name]) if name in values else cell
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True)
    )
    new_globals = {name: x for name, x in values.items() if name not in code.co_freevars}
    scope = function.__globals__ | new_globals if new_globals else function.__globals__
    twin = FunctionType(code, scope, function.__name__, function.__defaults__, closure)
    twin.__kwdefaults__ = function.__kwdefaults__
    return twin


def _outer_values(function: Any) -> dict[str, Any]:
    if not isinstance(function, FunctionType):
        return {}
    return {name: x for name, x in outer_variables(function).items() if isinstance(x, VALUES)}


def _copy(x: Any) -> Any:
    return read_only(x.copy()) if isinstance(x, np.ndarray) else x


def _fingerprints(function: Callable[..., Any]) -> dict[str, Any]:
    return {path: _fingerprint(x) for path, x in reachable(function).items()}


def _fingerprint(x: Any) -> tuple[Any, ...]:
    if isinstance(x, np.ndarray):  # A hash, so that a long loop does not keep a copy for each step.
        import xxhash  # Not at the top: importing the package loads NumPy alone.

        return np.ndarray, x.shape, x.dtype, xxhash.xxh3_128_digest(x.tobytes())
    if isinstance(x, (np.generic, float, int, str)):
        return type(x), x
    return id(x), x  # Keeping x stops its id from being used again.
