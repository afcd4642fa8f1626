"""A nested tree as named arrays plus a JSON description, and back.

Each node of the description is a pair [kind, content]. Numbers are written in hexadecimal text,
which is exact for floats and has no size limit for integers.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from autodiff.checkpoint.entry import Array
from autodiff.checkpoint.errors import LimitError, UnsavableError
from autodiff.core.tensor import Tensor

MAX_DEPTH = 64
ROOT_NAME = "array"

Leaf = Array | np.generic | Tensor
Path = tuple[Any, ...]

_PLAIN_VALUES: dict[str, Callable[[Any], object]] = {
    "none": lambda content: None,
    "bool": bool,
    "int": lambda content: int(content, 16),
    "float": float.fromhex,
    "complex": lambda content: complex(*map(float.fromhex, content)),
    "str": str,
    "bytes": bytes.fromhex,
}


def flatten(tree: object) -> tuple[dict[str, Leaf], list[Any]]:
    """The tree's arrays by name, and the description from which `rebuild` restores it."""
    leaves: dict[str, Leaf] = {}
    paths: dict[str, Path] = {}

    def describe(node: object, path: Path) -> list[Any]:
        _check_depth(len(path))
        if isinstance(node, np.ma.MaskedArray):
            raise UnsavableError(
                f"{_spell(path)} is a masked array, whose mask would be lost. "
                "Save its .data and its .mask."
            )
        if isinstance(node, np.ndarray | np.generic | Tensor) and not isinstance(node, str | bytes):
            name = ".".join(map(str, path)) if path else ROOT_NAME
            if name in leaves:
                raise UnsavableError(
                    f"{_spell(paths[name])} and {_spell(path)} would both be stored as {name!r}. "
                    "Rename one of them."
                )
            leaves[name], paths[name] = node, path
            return ["scalar" if isinstance(node, np.generic) else "array", name]
        if isinstance(node, Mapping):
            items = [
                [_describe_plain(key, path, len(path)), describe(value, (*path, key))]
                for key, value in node.items()
            ]
            return ["dict", items]
        if isinstance(node, list | tuple):
            children = [describe(child, (*path, index)) for index, child in enumerate(node)]
            return ["list" if isinstance(node, list) else "tuple", children]
        return _describe_plain(node, path, len(path))

    return leaves, describe(tree, ())


def _describe_plain(value: object, path: Path, depth: int) -> list[Any]:
    _check_depth(depth)
    match value.item() if isinstance(value, np.generic) else value:
        case None:
            return ["none", None]
        case bool(flag):
            return ["bool", flag]
        case int(whole):
            return ["int", hex(whole)]
        case float(real):
            return ["float", real.hex()]
        case complex(real=real, imag=imaginary):
            return ["complex", [real.hex(), imaginary.hex()]]
        case str(text):
            return ["str", text]
        case bytes(data):
            return ["bytes", data.hex()]
        case tuple(parts):
            return ["tuple", [_describe_plain(part, path, depth + 1) for part in parts]]
    raise UnsavableError(
        f"Cannot save the {type(value).__name__} at {_spell(path)}. A checkpoint holds dicts, "
        "lists and tuples of arrays, tensors, numbers, strings, bytes and None."
    )


def rebuild(description: Any, arrays: Mapping[str, Any], depth: int = 0) -> Any:
    """The tree again. A malformed description raises a built-in error."""
    _check_depth(depth)
    kind, content = description
    if kind == "array":
        return arrays[content]
    if kind == "scalar":
        return arrays[content][()]
    if kind == "dict":
        return {
            rebuild(key, {}, depth): rebuild(value, arrays, depth + 1) for key, value in content
        }
    if kind in ("list", "tuple"):
        children = [rebuild(child, arrays, depth + 1) for child in content]
        return children if kind == "list" else tuple(children)
    return _PLAIN_VALUES[kind](content)


def _check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise LimitError(
            f"The tree is nested more than {MAX_DEPTH} levels deep, or contains itself. "
            "Make it flatter."
        )


def _spell(path: Path) -> str:
    return "tree" + "".join(f"[{key!r}]" for key in path)
