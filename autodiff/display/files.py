"""The files that pictures read, such as scripts and styles, and those that they are saved as."""

import os
import posixpath
import re
from functools import cache
from importlib.resources import files
from pathlib import Path

from autodiff.core.errors import InputError

_IMPORT = re.compile(r'^import (\{[^}]*\}|\w+) from "([^"]+)"[^;\n]*;$', re.MULTILINE)
_EXPORT = re.compile(r"^export (?=(?:function|class|const) (\w+))", re.MULTILINE)


@cache
def asset(path: str) -> str:
    """The text of a file, by its path from this folder."""
    return (files("autodiff.display") / path).read_text(encoding="utf-8")


@cache
def bundle(entry: str) -> str:
    """A JavaScript module joined with all that it imports, since a page or widget is one file.

    Each file keeps a scope of its own. An imported CSS file gives its text.
    """
    modules: dict[str, str] = {}

    def link(path: str) -> str:
        def replace_import(match: re.Match[str]) -> str:
            imported = posixpath.normpath(posixpath.join(posixpath.dirname(path), match[2]))
            if imported.endswith(".css"):
                return f"const {match[1]} = `{asset(imported)}`;"
            if imported not in modules:
                source = link(imported)
                body, exports = _EXPORT.sub("", source), ", ".join(_EXPORT.findall(source))
                modules[imported] = f"(() => {{\n{body}return {{ {exports} }};\n}})()"
            return f'const {match[1]} = modules["{imported}"];'

        return _IMPORT.sub(replace_import, asset(path))

    main = link(entry)
    definitions = [f'modules["{path}"] = {module};' for path, module in modules.items()]
    return "\n".join(["const modules = {};", *definitions, main])


def file_ending(path: str | os.PathLike[str], allowed: tuple[str, ...]) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in allowed:
        raise InputError(f"Cannot save as {os.fspath(path)!r}: end it in {', '.join(allowed)}.")
    return suffix
