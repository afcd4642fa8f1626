"""A nested tree as named arrays plus a JSON description, and back.

Each node of the description is a pair [kind, content]. Numbers are written in hexadecimal text,
which is exact for floats and has no size limit for integers.
"""

import dataclasses
import sys
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from autodiff.checkpoint import instances
from autodiff.checkpoint.dtypes import CODES, NAMES, NARROW_BYTES, resolve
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
    "dtype": lambda code: resolve(NAMES[code]),
}


@dataclass(frozen=True)
class Slot:
    """The place of a tensor in a template, which is a tree whose tensors are still in the file."""

    name: str
    kind: Literal["array", "scalar", "bytes"] = "array"


@dataclass(frozen=True)
class Instance:
    """The place of a dataclass's instance in a template."""

    module: str
    name: str
    fields: dict[str, Any]
    attributes: dict[str, Any]


@dataclass(frozen=True)
class ComplexParts:
    """The place of a complex128 array, which safetensors can only hold as two real ones."""

    real: Slot
    imag: Slot


@dataclass(frozen=True)
class FunctionName:
    """The place of a function in a dataclass."""

    home: str
    name: str


def flatten(tree: object) -> tuple[dict[str, Leaf], list[Any], bool]:
    """The tree's arrays by name, its description, and whether that needs format version 2."""
    leaves: dict[str, Leaf] = {}
    paths: dict[str, Path] = {}
    is_extended = False
    torch = sys.modules.get("torch")

    def describe(node: object, path: Path, in_dataclass: bool = False) -> list[Any]:
        nonlocal is_extended
        _check_depth(len(path))
        if torch and isinstance(node, torch.Tensor):
            node = _from_pytorch(node, path)
        if isinstance(node, np.ma.MaskedArray):
            raise UnsavableError(
                f"{_where(path)} is a masked array, whose mask would be lost. "
                "Save its .data and its .mask."
            )
        if isinstance(node, np.ndarray | np.generic | Tensor) and not isinstance(node, str | bytes):
            if node.dtype.name == "complex128":
                is_extended, z = True, node.numpy() if isinstance(node, Tensor) else node
                real, imag = describe(z.real, (*path, "real")), describe(z.imag, (*path, "imag"))
                return ["complex128", [real, imag]]
            name = ".".join(map(str, path)) if path else ROOT_NAME
            if name in leaves:
                raise UnsavableError(
                    f"{_where(paths[name])} and {_where(path)} would both be stored as {name!r}. "
                    "Rename one of them."
                )
            leaves[name], paths[name] = node, path
            return ["scalar" if isinstance(node, np.generic) else "array", name]
        if isinstance(node, Mapping):
            items = [
                [_describe_plain(key, path, len(path)), describe(value, (*path, key), in_dataclass)]
                for key, value in node.items()
            ]
            return ["dict", items]
        if isinstance(node, list | tuple):
            children = [describe(child, (*path, i), in_dataclass) for i, child in enumerate(node)]
            return ["list" if isinstance(node, list) else "tuple", children]
        if dataclasses.is_dataclass(node) and not isinstance(node, type):
            is_extended = True
            parts = [describe(part, path, True) for part in instances.take_apart(node)]
            return ["dataclass", [type(node).__module__, type(node).__qualname__, *parts]]
        if in_dataclass and isinstance(node, np.dtype) and node.name in CODES:
            return ["dtype", CODES[node.name]]
        if in_dataclass and callable(node) and (function := instances.name_function(node)):
            return ["function", function]
        return _describe_plain(node, path, len(path))

    description = describe(tree, ())
    return leaves, description, is_extended


def _from_pytorch(tensor: Any, path: Path) -> Any:
    torch, name = sys.modules["torch"], str(tensor.dtype).removeprefix("torch.")
    try:
        tensor = tensor.detach().cpu().resolve_conj().resolve_neg()
        if name in NARROW_BYTES and name in CODES:  # PyTorch gives NumPy only their bits.
            bits = tensor.view(torch.int16 if NARROW_BYTES[name] == 2 else torch.int8)
            return bits.numpy().view(resolve(name))
        return tensor.numpy()
    except (TypeError, RuntimeError, ValueError) as error:
        raise UnsavableError(
            f"The PyTorch tensor at {_where(path)} is no plain array ({error}). Make it one, as "
            "with .to_dense() or .dequantize()."
        ) from None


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
    if type(value).__name__ == "Generator":
        raise UnsavableError(
            f"Cannot save the Generator at {_where(path)}. Save its .bit_generator.state."
        )
    raise UnsavableError(
        f"Cannot save the {type(value).__name__} at {_where(path)}. A checkpoint holds dicts, "
        "lists, tuples and dataclasses of arrays, tensors, numbers, strings, bytes and None."
    )


def parse(description: Any, names: Container[str], depth: int = 0) -> Any:
    """The template of a description. One that is malformed raises a built-in error."""
    _check_depth(depth)
    kind, content = description
    if kind in ("array", "scalar") and content in names:
        return Slot(content, kind)
    if kind == "dict":
        return {parse(key, (), depth): parse(value, names, depth + 1) for key, value in content}
    if kind in ("list", "tuple"):
        children = [parse(child, names, depth + 1) for child in content]
        return children if kind == "list" else tuple(children)
    if kind == "complex128":
        real, imag = [parse(part, names, depth + 1) for part in content]
        if not isinstance(real, Slot) or not isinstance(imag, Slot):
            raise ValueError("The parts of a complex array must be arrays.")
        return ComplexParts(real, imag)
    if kind == "dataclass":
        module, name, (_, fields), (_, attributes) = content
        parts = [parse(["dict", items], names, depth) for items in (fields, attributes)]
        return Instance(str(module), str(name), *parts)
    if kind == "function":
        return FunctionName(*map(str, content))
    return _PLAIN_VALUES[kind](content)


def fill(
    template: Any,
    arrays: Mapping[str, Any],
    classes: Sequence[type] | None,
    functions: Sequence[Callable[..., Any]],
) -> Any:
    """A new tree, with the arrays in their slots. `load` describes the other arguments."""

    def filled(child: Any) -> Any:
        return fill(child, arrays, classes, functions)

    match template:
        case Slot(name, "scalar") if isinstance(arrays[name], np.ndarray):
            return arrays[name][()]
        case Slot(name, "bytes") if isinstance(arrays[name], np.ndarray):
            return arrays[name].tobytes()
        case Slot(name):
            return arrays[name]
        case ComplexParts(real, imag):
            z = np.array(arrays[real.name], np.complex128)
            z.imag = arrays[imag.name]  # Adding 1j * imag would turn an infinity into NaN.
            return z[()] if real.kind == "scalar" else z
        case Instance(module, name, fields, attributes):
            fields, attributes = filled([fields, attributes])
            return instances.put_together(module, name, fields, attributes, classes)
        case FunctionName(home, name):
            return instances.find_function(home, name, functions)
        case dict():
            return {key: filled(value) for key, value in template.items()}
        case list() | tuple() | set():
            return type(template)(map(filled, template))
        case np.ndarray():
            return template.copy()
    return template


def complex_parts(template: Any) -> list[str]:
    """The names of the tensors that are halves of complex arrays."""
    match template:
        case ComplexParts(real, imag):
            return [real.name, imag.name]
        case Instance(fields=fields, attributes=attributes):
            return complex_parts([fields, attributes])
        case dict():
            return complex_parts(list(template.values()))
        case list() | tuple():
            return [name for child in template for name in complex_parts(child)]
    return []


def placeholder(name: str) -> str:
    """What `skip_unknown` leaves where the file has something that we do not read."""
    return f"<{name}>"


def _check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise LimitError(
            f"The tree is nested more than {MAX_DEPTH} levels deep, or contains itself. "
            "Make it flatter."
        )


def _where(path: Path) -> str:
    return "tree" + "".join(f"[{key!r}]" for key in path)
