"""What traced source needs besides its function: imports, and copies of the longer kernels."""

import ast
import inspect
import itertools
import sys
from collections.abc import Callable, Hashable, Iterator
from functools import cache, partial
from types import FunctionType, ModuleType
from typing import Any

from autodiff.tracing.terms import RESERVED, Unwritable, identifier

_STUB = """def {name}(*inputs):
    raise NotImplementedError({message!r})"""


class Helpers:
    """The top level of one module of traced source."""

    def __init__(self) -> None:
        self.bindings: dict[str, Any] = {}  # What each name stands for when we run the source.
        self.taken = set(RESERVED)
        self._kernels: list[FunctionType] = []
        self._stubs: dict[Hashable, tuple[str, str]] = {}

    def claim(self, name: str) -> str:
        """Return a name at the top level that nothing else has."""
        numbered = (f"{name}_{number}" for number in itertools.count(2))
        name = next(each for each in itertools.chain([name], numbered) if each not in self.taken)
        self.taken.add(name)
        return name

    def include(self, kernel: Any) -> str:
        """Return the name by which the source calls a function of a `kernels` module.

        It starts with an underscore, as none of the learner's names does in the source.
        """
        function: Any = kernel.func if isinstance(kernel, partial) else kernel
        if not _is_kernel(function):
            raise Unwritable
        name = f"_{function.__name__}"
        if name not in self.bindings:
            self.bindings[name] = kernel
            self._kernels.append(function)
        return name

    def stub(self, op_name: str, kernel: Callable[..., Any], use: Hashable) -> str:
        """Name a user's kernel, which has to be filled in to run the source elsewhere."""
        if use not in self._stubs:
            name = self.claim(identifier(op_name))
            message = f"Write the kernel of your op {op_name} here."
            self._stubs[use] = name, _STUB.format(name=name, message=message)
            self.bindings[name] = kernel
        return self._stubs[use][0]

    def imports_and_definitions(self) -> tuple[set[str], list[str]]:
        imports: set[str] = set()
        copies = {}
        pending = self._kernels[::-1]
        while pending:
            kernel = pending.pop()
            if kernel not in copies:
                copies[kernel], used = _copy_of(kernel)
                pending += filter(_is_kernel, used.values())
                imports |= {_import(name, x) for name, x in used.items() if not _is_kernel(x)}
        return imports, [*copies.values(), *[text for _, text in self._stubs.values()]]


def _is_kernel(x: Any) -> bool:
    return type(x) is FunctionType and x.__module__ in (
        "autodiff.kernels",
        "autodiff.scipy.kernels",
    )


@cache
def _copy_of(kernel: FunctionType) -> tuple[str, dict[str, Any]]:
    """Return its source without annotations, and the global names that this uses."""
    tree, used = ast.parse(inspect.getsource(kernel)), {}
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            node.returns = None
        elif isinstance(node, ast.arg):
            node.annotation = None
    for node in _globals_in(tree, kernel):
        used[node.id] = kernel.__globals__[node.id]
        node.id = f"_{used[node.id].__name__}" if _is_kernel(used[node.id]) else node.id
    return ast.unparse(tree).replace("def ", "def _", 1), used


def _globals_in(tree: ast.AST, kernel: FunctionType) -> Iterator[ast.Name]:
    local = {*kernel.__code__.co_varnames, *kernel.__code__.co_cellvars}
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and node.id in kernel.__globals__ and node.id not in local:
            yield node


def _import(name: str, module: ModuleType) -> str:
    return f"import {name}" if name == module.__name__ else f"import {module.__name__} as {name}"


def library_name(function: Any) -> str:
    """Return how source spells a public function of NumPy or SciPy, such as `np.linalg.det`."""
    name = getattr(function, "__name__", "")
    for home in _LIBRARIES:
        module = sys.modules.get(home)
        if module is not None and vars(module).get(name) is function:
            return f"{home.replace('numpy', 'np')}.{name}"
    raise Unwritable


_LIBRARIES = ["numpy", "numpy.linalg", "numpy.fft"]
_LIBRARIES += [f"scipy.{part}" for part in ("special", "linalg", "fft", "signal", "ndimage")]
