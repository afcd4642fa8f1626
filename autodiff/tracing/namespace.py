"""The names in traced source: the learner's own, and those of the kernels copied in beside them."""

import ast
import builtins
import inspect
import keyword
import re
import sys
import unicodedata
from collections.abc import Callable, Hashable
from functools import cache, lru_cache, partial
from itertools import chain, count
from types import FunctionType
from typing import Any

_RESERVED = frozenset({"np", "scipy", "math", "base64", *keyword.kwlist, *dir(builtins)})
_KERNEL_MODULES = ("autodiff.kernels", "autodiff.scipy.kernels")
_LIBRARIES = ["numpy", "numpy.linalg", "numpy.fft"]
_LIBRARIES += [f"scipy.{part}" for part in ("special", "linalg", "fft", "signal", "ndimage")]
_STUB = """def {name}(*inputs):
    raise NotImplementedError({message!r})"""


class Unwritable(Exception):
    """There is no way to write this in source."""


@lru_cache(maxsize=4096)
def identifier(name: str) -> str:
    """Return the nearest thing to a name that Python reads as one plain variable."""
    word = re.sub(r"\W+", "_", unicodedata.normalize("NFKC", name)).strip("_")
    if not word.isidentifier():
        word = "x" + re.sub(r"\W", "", word, flags=re.ASCII)
    return f"{word}_" if word in _RESERVED else word


def library_name(function: Any) -> str:
    """Return how source spells a public function of NumPy or SciPy, such as `np.linalg.det`."""
    name = getattr(function, "__name__", "")
    for home in _LIBRARIES:
        if home in sys.modules and vars(sys.modules[home]).get(name) is function:
            return f"{home.replace('numpy', 'np')}.{name}"
    raise Unwritable


class Namespace:
    """The top level of one module of traced source."""

    def __init__(self) -> None:
        self.bindings: dict[str, Any] = {}  # What each name stands for when we run the source.
        self.taken: set[str] = set()
        self._kernels: list[FunctionType] = []
        self._stubs: dict[Hashable, tuple[str, str]] = {}

    def claim(self, wanted: str) -> str:
        """Return a name that nothing else has."""
        stem = identifier(wanted)
        candidates = chain([stem], (f"{stem}_{number}" for number in count(2)))
        name = next(each for each in candidates if each not in self.taken)
        self.taken.add(name)
        return name

    def include(self, kernel: Any) -> str:
        """Return the name by which the source calls a function of a `kernels` module.

        It starts with an underscore, as no identifier made from the learner's names does.
        """
        function: Any = kernel.func if isinstance(kernel, partial) else kernel
        if not _is_kernel(function):
            raise Unwritable
        self._kernels.append(function)
        self.bindings[f"_{function.__name__}"] = kernel
        return f"_{function.__name__}"

    def stub(self, op_name: str, kernel: Callable[..., Any], use: Hashable) -> str:
        """Name a user's kernel, which has to be filled in to run the source elsewhere."""
        if use not in self._stubs:
            name = self.claim(op_name)
            message = f"Write the kernel of your op {op_name} here."
            self._stubs[use] = name, _STUB.format(name=name, message=message)
            self.bindings[name] = kernel
        return self._stubs[use][0]

    def imports_and_definitions(self) -> tuple[set[str], list[str]]:
        imports, copies = {"import numpy as np"}, {}
        pending = self._kernels[::-1]
        while pending:
            kernel = pending.pop()
            if kernel not in copies:
                copies[kernel], used = _copy_of(kernel)
                pending += filter(_is_kernel, used.values())
                modules = {name: x.__name__ for name, x in used.items() if not _is_kernel(x)}
                imports |= {
                    f"import {module}" + f" as {name}" * (name != module)
                    for name, module in modules.items()
                }
        return imports, [*copies.values(), *[text for _, text in self._stubs.values()]]


def _is_kernel(x: Any) -> bool:
    return type(x) is FunctionType and x.__module__ in _KERNEL_MODULES


@cache
def _copy_of(kernel: FunctionType) -> tuple[str, dict[str, Any]]:
    """Return its source without annotations, and the globals that this names."""
    tree, used = ast.parse(inspect.getsource(kernel)), {}
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            node.returns = None
        elif isinstance(node, ast.arg):
            node.annotation = None
    local = {*kernel.__code__.co_varnames, *kernel.__code__.co_cellvars}
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and node.id in kernel.__globals__ and node.id not in local:
            value = used[node.id] = kernel.__globals__[node.id]
            node.id = f"_{value.__name__}" if _is_kernel(value) else node.id
    return ast.unparse(tree).replace("def ", "def _", 1), used
