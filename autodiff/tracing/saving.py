"""A traced function as data: ops by name in JSON, and constants as arrays. None of it is code."""

import importlib
import json
import os
import sys
from typing import Any

import numpy as np

from autodiff.builder.attributes import Attr, Attrs
from autodiff.core.errors import InputError, UnknownOpError
from autodiff.core.tree import Tree, leaves
from autodiff.tracing.graph import Backward, Constant, Graph, Node, Signature, Value
from autodiff.tracing.namespace import identifier
from autodiff.transforms.custom import custom_op

VERSION = "1"
VERSION_KEY = "autodiff.function.version"
PROGRAM_KEY = "autodiff.function"

Arrays = dict[str, np.ndarray]
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)
_NUMBERS = {"float": float, "int": int, "bool": bool, "complex": complex}


def save(path: str | os.PathLike[str], graph: Graph, signature: Signature, optimize: bool) -> None:
    from autodiff import checkpoint  # It is slow to load, and most traces are never saved.

    text, arrays = to_data(graph, signature, optimize)
    checkpoint.save(path, arrays, {VERSION_KEY: VERSION, PROGRAM_KEY: text})


def load(path: str | os.PathLike[str], fs: Any) -> tuple[Graph, Signature, bool]:
    from autodiff import checkpoint

    with checkpoint.open(path, fs) as file:
        version = file.metadata.get(VERSION_KEY)
        if version is None:
            raise checkpoint.UnsupportedFormatError(
                f"{file.path} holds tensors but no function. Read it with ad.checkpoint.load."
            )
        if version != VERSION:
            raise checkpoint.UnsupportedFormatError(
                f"{file.path} holds a function in format {version!r}. Upgrade autodiff-lab."
            )
        arrays = file.tree()
    try:
        return _with_scipy_ops(file.metadata[PROGRAM_KEY], arrays)
    except UnknownOpError as error:
        raise UnknownOpError(
            f"{error} The function in {file.path} uses it. If it is your own, define it first; "
            "if it is SciPy's, import scipy first."
        ) from None
    except _MALFORMED as error:
        raise checkpoint.DamagedFileError(
            f"{file.path} is not what Function.save writes: {error!r}. Save the function again."
        ) from error


def _with_scipy_ops(text: str, arrays: Arrays) -> tuple[Graph, Signature, bool]:
    """SciPy's ops are declared on first use, and only if the user has imported SciPy."""
    try:
        return from_data(text, arrays)
    except UnknownOpError:
        if "scipy" not in sys.modules:
            raise
    importlib.import_module("autodiff.scipy").declare_ops()
    return from_data(text, arrays)


def to_data(graph: Graph, signature: Signature, optimize: bool) -> tuple[str, Arrays]:
    arrays: Arrays = {}
    signature = signature.without_dataclasses()
    program = {
        "name": signature.name,
        "argument_names": signature.argument_names,
        "arguments": _encode_tree(signature.arguments),
        "result": _encode_tree(signature.result),
        "optimize": optimize,
        "graph": _encode_graph(graph, arrays),
    }
    return json.dumps(program, separators=(",", ":")), arrays


def from_data(text: str, arrays: Arrays) -> tuple[Graph, Signature, bool]:
    """The inverse of `to_data`. Any other text raises one of `_MALFORMED`."""
    program = json.loads(text)
    graph = _decode_graph(program["graph"], arrays)
    signature = Signature(
        identifier(str(program["name"])),
        list(map(str, program["argument_names"])),
        tuple(_decode_tree(program["arguments"])),
        _decode_tree(program["result"]),
    )
    counts = len(signature.arguments), len(leaves(signature.arguments))
    _require(counts == (len(signature.argument_names), len(graph.parameters)), "the arguments")
    _require(len(leaves(signature.result)) == len(graph.results), "the results")
    return graph, signature, bool(program["optimize"])


def _encode_graph(graph: Graph, arrays: Arrays) -> dict[str, Any]:
    """Values are numbered in order: the parameters, the constants, then each node's outputs."""
    constants = graph.constants()
    in_order = [*graph.parameters, *constants, *graph.computed()]
    numbers = {x: number for number, x in enumerate(in_order)}

    def variable(x: Value) -> dict[str, Any]:
        described: dict[str, Any] = {"name": graph.names[x]} if x in graph.names else {}
        if not isinstance(x, Constant):
            return described | {"shape": x.shape, "dtype": x.dtype.name}
        key = f"constant_{len(arrays)}"
        arrays[key] = np.asarray(x.value)
        return described | {"array": key}

    def operand(x: Any) -> Any:
        if isinstance(x, Value):
            return numbers[x]
        # JSON has no infinity and no complex numbers.
        return {type(x).__name__: repr(x) if type(x) in (float, complex) else x}

    def node(node: Node) -> dict[str, Any]:
        attrs, extra = dict(node.attrs), {}
        if node.op is custom_op:
            backward = attrs.pop("backward")
            if isinstance(backward, Backward):
                encoded = _encode_graph(backward.graph, arrays)
                backward = {"graph": encoded, "of": backward.positions}
            extra["backward"] = backward
        return Attrs(node.op, attrs).to_data() | {
            "inputs": list(map(operand, node.inputs)),
            "outputs": list(map(variable, node.outputs)),
            "line": node.line,
            "is_backward": node.is_backward,
            "origin": node.origin,
            **extra,
        }

    return {
        "parameters": list(map(variable, graph.parameters)),
        "constants": list(map(variable, constants)),
        "nodes": list(map(node, graph.nodes)),
        "results": list(map(operand, graph.results)),
    }


def _decode_graph(data: dict[str, Any], arrays: Arrays) -> Graph:
    variables: dict[int, Value] = {}
    names: dict[Value, str] = {}

    def define(described: dict[str, Any], x: Value) -> Value:
        variables[len(variables)] = x
        if "name" in described:
            names[x] = str(described["name"])
        return x

    def variable(described: dict[str, Any]) -> Value:
        shape = Attr("shape").check(tuple(described["shape"]), "a value", "shape")
        _require(-1 not in shape, "a shape")
        return define(described, Value(shape, _dtype(described["dtype"])))

    def operand(x: Any) -> Any:
        if not isinstance(x, dict):
            return variables[x]
        [(kind, number)] = x.items()
        return _NUMBERS[kind](number)

    def node(described: dict[str, Any]) -> Node:
        inputs, given = tuple(map(operand, described["inputs"])), Attrs.from_data(described)
        op = given.op
        op.check_input_count(len(inputs))
        if op is custom_op:
            backward = described["backward"]
            if not isinstance(backward, str):
                backward = Backward(_decode_graph(backward["graph"], arrays), tuple(backward["of"]))
            attrs = {"name": given["name"], "results": given["results"], "backward": backward}
        else:
            attrs = op.complete(given)
        outputs = tuple(map(variable, described["outputs"]))
        _require(bool(outputs) and op.outputs in (None, len(outputs)), f"the outputs of {op.name}")
        line, is_backward = str(described["line"]), bool(described["is_backward"])
        origin = None if described.get("origin") is None else int(described["origin"])
        return Node(op, inputs, attrs, outputs, line, is_backward, None, origin)

    parameters = list(map(variable, data["parameters"]))
    for described in data["constants"]:
        array = arrays[described["array"]]
        _dtype(array.dtype)
        define(described, Constant(array))
    nodes = list(map(node, data["nodes"]))
    return Graph(parameters, nodes, [variables[number] for number in data["results"]], names)


def _encode_tree(tree: Tree) -> Any:
    if isinstance(tree, dict):
        if not all(isinstance(key, (str, int)) for key in tree):
            raise InputError(f"To be saved, a dict needs strings or integers as keys: {[*tree]}.")
        return {"dict": [[key, _encode_tree(child)] for key, child in tree.items()]}
    if isinstance(tree, (list, tuple)):
        return {"list" if isinstance(tree, list) else "tuple": list(map(_encode_tree, tree))}
    return None if tree is None else 0


def _decode_tree(data: Any) -> Tree:
    if not isinstance(data, dict):
        return None if data is None else 0
    [(kind, children)] = data.items()
    if kind == "dict":
        return {key: _decode_tree(child) for key, child in children}
    return {"list": list, "tuple": tuple}[kind](map(_decode_tree, children))


def _dtype(name: Any) -> Any:
    return Attr("type").check(name, "a value", "dtype")


def _require(condition: bool, what: str) -> None:
    if not condition:
        raise ValueError(f"something is wrong with {what}")
