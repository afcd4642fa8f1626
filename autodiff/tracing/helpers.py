"""What a source needs besides its function: imports, and copies of longer kernels."""

import ast
import inspect
import itertools
import linecache
import re
import symtable
import sys
from collections.abc import Callable, Hashable
from functools import cache
from typing import Any, cast

from autodiff.tracing.terms import RESERVED, Unwritable, identifier, term

_VARIABLE = re.compile(r"(?<![\w.])\w+")
_HEADER = re.compile(r"\bdef \w+\(.*?\)( -> [^:]+)?:(?=(  #[^\n]*)?\n)", re.DOTALL)
_LINT_NOTE = re.compile(r"  # (type:|noqa).*")
_STUB = """def {name}(*inputs):
    raise NotImplementedError({message!r})"""


class Helpers:
    def __init__(self) -> None:
        self.imports = {"import numpy as np"}
        self.definitions: list[str] = []
        self.bindings: dict[str, Any] = {}  # What replaces a definition when we run the source.
        self.taken = set(RESERVED)
        self._names: dict[Hashable, str] = {id(sys.modules["numpy"]): "np"}

    def claim(self, name: str) -> str:
        """A name at the top level that nothing else has."""
        numbered = (f"{name}_{number}" for number in itertools.count(2))
        name = next(each for each in itertools.chain([name], numbered) if each not in self.taken)
        self.taken.add(name)
        return name

    def bind(self, op_name: str, kernel: Callable[..., Any], use: Hashable) -> str:
        """Name a kernel that cannot be copied. Outside this library it has to be filled in."""
        if use in self._names:
            return self._names[use]
        name = self._names[use] = self.claim(identifier(op_name))
        message = f"Write the kernel of your op {op_name} here."
        self.definitions.append(_STUB.format(name=name, message=message))
        self.bindings[name] = kernel
        return name

    def include(self, thing: Any, wanted: str | None = None) -> str:
        """Copy in one of our functions, with all that it refers to, and give its name."""
        if id(thing) in self._names:
            return self._names[id(thing)]
        name = self._names[id(thing)] = self.claim(wanted or _own_name(thing))
        try:
            self._define(thing, name)
        except Unwritable:
            del self._names[id(thing)]
            raise
        return name

    def _define(self, thing: Any, name: str) -> None:
        home = getattr(thing, "__module__", None) or ""
        if inspect.ismodule(thing) and not thing.__name__.startswith("autodiff"):
            self.imports.add(_aliased(f"import {thing.__name__}", name))
        elif callable(thing) and not home.startswith("autodiff"):
            if getattr(sys.modules.get(home), _own_name(thing), None) is not thing:
                raise Unwritable
            self.imports.add(_aliased(f"from {home} import {_own_name(thing)}", name))
        elif inspect.isclass(thing) and issubclass(thing, Exception):
            standard = next(kind for kind in thing.__mro__ if kind.__module__ == "builtins")
            self.definitions.append(f"{name} = {standard.__name__}")
            self.bindings[name] = thing
        elif inspect.isfunction(thing) or inspect.isclass(thing):
            text, referred = _definition(cast(Any, thing))
            names = {old: self.include(value, old) for old, value in referred.items()}
            names[thing.__name__] = name
            if any(old != new for old, new in names.items()):
                text = _VARIABLE.sub(lambda old: names.get(old[0], old[0]), text)
            self.definitions.append(text)
        else:
            self.definitions.append(f"{name} = {term(thing).text()}")


def _own_name(thing: Any) -> str:
    name = getattr(thing, "__name__", "")
    if not name.isidentifier():
        raise Unwritable
    return name


def _aliased(statement: str, name: str) -> str:
    return statement if statement.endswith(f" {name}") else f"{statement} as {name}"


@cache
def _definition(thing: Any) -> tuple[str, dict[str, Any]]:
    """Its source without annotations, and the globals that this refers to."""
    text = _LINT_NOTE.sub("", _HEADER.sub(_plain_header, _source_of(thing)))
    scope = vars(sys.modules[thing.__module__])
    names = _global_names(symtable.symtable(text, "<helper>", "exec"))
    return text, {name: scope[name] for name in names if name in scope and name != thing.__name__}


def _source_of(thing: Any) -> str:
    """A top-level function ends at the next unindented line. `inspect` takes far longer to say."""
    if inspect.isclass(thing):
        return inspect.getsource(thing).rstrip()
    code = thing.__code__
    lines = linecache.getlines(code.co_filename)[code.co_firstlineno - 1 :]
    if not lines or not lines[0].startswith(f"def {thing.__name__}("):
        raise Unwritable
    return "".join(
        [lines[0], *itertools.takewhile(lambda line: line[0] in " )\n", lines[1:])]
    ).rstrip()


def _plain_header(header: re.Match[str]) -> str:
    function: Any = ast.parse(f"{header[0]} pass").body[0]
    for node in ast.walk(function.args):
        if isinstance(node, ast.arg):
            node.annotation = None
    return f"def {function.name}({ast.unparse(function.args)}):"


def _global_names(table: symtable.SymbolTable) -> list[str]:
    names = [symbol.get_name() for symbol in table.get_symbols() if symbol.is_global()]
    return names + [name for inner in table.get_children() for name in _global_names(inner)]
