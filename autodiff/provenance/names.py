"""The learner's own names for tensors, read from the source of the lines that made them."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from functools import lru_cache
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np

from autodiff.core.record import Record
from autodiff.core.tensor import Tensor
from autodiff.core.tree import leaves, leaves_with_paths, path_name
from autodiff.provenance.sites import Site
from autodiff.provenance.syntax import node_at

if TYPE_CHECKING:
    from autodiff.core.tape import Tape

# These run ops on tensors, but return something other than the last op's result.
_NOT_OPS = {"max", "min", "sorted", "list", "tuple", "any", "all", "zip", "dict", "next"}


def key_of(x: Any) -> int:
    """What identifies an input: a tensor's serial number, or minus a copied array's address."""
    return x.serial if isinstance(x, Tensor) else -id(x)


def variable_names(tape: Tape, also: Iterable[Tensor] = ()) -> dict[int, str]:
    """The names that can be found, by `key_of`. A loop gives many tensors the same name."""
    records = tape.records
    seen = {y.serial for record in records for y in record.outputs}
    names: dict[int, str] = {}  # Each kind of evidence overwrites the weaker kinds before it.

    # An expression such as np.var(x) may run several ops; the last one is its value.
    for (site, _), group in groupby(records, key=_expression_run):
        *earlier, last = run = list(group)
        if site is None:
            continue
        is_one_call = site.call is not last.call
        for record in [] if is_one_call and earlier else run:
            for position, x in enumerate(record.inputs):
                is_new_input = isinstance(x, (Tensor, np.ndarray)) and key_of(x) not in seen
                if is_new_input and (name := _operand_name(site, record, position)):
                    names[key_of(x)] = name
                    seen.add(key_of(x))
        for record in [last] if is_one_call or _calls_sum(site) else run:
            several = len(record.outputs) > 1
            for position, y in enumerate(record.outputs):
                if name := _unpacked_row(site, record) or _assigned_name(
                    site, (position,) if several else ()
                ):
                    names[y.serial] = name

    for path, source in leaves_with_paths(tape.sources):
        if path and isinstance(path[0], str):
            names[source.serial] = path_name("", path)

    used = {x for r in records for x in (*r.inputs, *r.outputs) if isinstance(x, Tensor)}
    for x in [*used, *leaves(tape.sources), *leaves(tape.target), *also]:
        if hasattr(x, "_birth"):
            given, born = x._birth
            if name := given or (born and _assigned_name(born, (), by_key=True)):
                names[x.serial] = name
    return names


def _expression_run(record: Record) -> tuple[Site | None, object]:
    site = record.site
    return (None, None) if site is None else (site.learner, site.library_call)


def _unpacked_row(site: Site, record: Record) -> str | None:
    """The name that `q, k, v = tensor` gives to one row."""
    node = node_at(site)
    if isinstance(node, (ast.Tuple, ast.List)) and record.op.name == "GetItem":
        return _unpacked_name(node, record.attr_values["index"])
    return None


def _calls_sum(site: Site) -> bool:
    node = node_at(site)
    return isinstance(node, ast.Call) and getattr(node.func, "id", None) == "sum"


def _assigned_name(site: Site, path: tuple[int, ...], by_key: bool = False) -> str | None:
    """The variable that receives the value at `path` in the result of the expression here."""
    node: Any = node_at(site)
    if node is None or (isinstance(node, ast.Call) and getattr(node.func, "id", "") in _NOT_OPS):
        return None
    loop = getattr(node, "parent", None)
    if isinstance(loop, ast.For) and node is loop.iter and isinstance(node, ast.Name):
        node = loop  # Since Python 3.12 the step of a loop is placed at its iterable.
    if isinstance(node, (ast.AugAssign, ast.For)):
        return _spelling(node.target)
    while True:
        parent = getattr(node, "parent", None)
        if isinstance(parent, (ast.Tuple, ast.List)):
            path = (parent.elts.index(node), *path)
        elif isinstance(parent, ast.Dict) and node in parent.values and by_key:
            key = parent.keys[parent.values.index(node)]
            return key.value if isinstance(key, ast.Constant) and type(key.value) is str else None
        elif not isinstance(parent, ast.IfExp) or node is parent.test:
            break
        node = parent
    if isinstance(parent, (ast.Return, ast.Lambda)):
        caller = site.call.site
        returns_to_learner = caller is not None and not caller.call.in_library
        return _assigned_name(caller, path) if caller and returns_to_learner else None
    if isinstance(parent, (ast.Assign, ast.AnnAssign, ast.NamedExpr)) and node is parent.value:
        target = parent.targets[0] if isinstance(parent, ast.Assign) else parent.target
        return _unpacked_name(target, path)
    return None


def _unpacked_name(target: ast.expr, path: tuple[int, ...]) -> str | None:
    while path and isinstance(target, (ast.Tuple, ast.List)):
        if path[0] >= len(target.elts) or any(type(item) is ast.Starred for item in target.elts):
            return None
        target, path = target.elts[path[0]], path[1:]
    name = _spelling(target)
    return path_name(name, path) if name and name != "_" else None


def _operand_name(site: Site, record: Record, position: int) -> str | None:
    """How the expression spells one of the record's inputs, where the two clearly correspond."""
    operands: list[ast.expr] = []
    match node_at(site):
        case ast.BinOp(left=left, right=right) | ast.AugAssign(target=left, value=right):
            operands = [left, right]
        case ast.UnaryOp(operand=only) | ast.Attribute(value=only):
            operands = [only]
        case ast.Subscript(value=value, slice=index):
            operands = [value, index]
        case ast.Call(func=ast.Attribute(value=owner), args=args) if not record.op.takes_list:
            if _spelling(owner) in ("np", "numpy", "np.linalg", "ad", "ad.nn", "nn"):
                operands = args
            elif hasattr(Tensor, getattr(owner, "parent").attr):  # noqa: B009
                operands = [owner, *args]
    if any(isinstance(operand, ast.Starred) for operand in operands):
        return None
    composed = record.site.library_call if record.site else None
    if composed and composed.code.co_name not in (record.op.label, "dot"):
        # Our function may have added operands of its own, as np.tril adds a mask.
        operands = operands[:1] if isinstance(record.inputs[0], Tensor) else []
    return _spelling(operands[position]) if position < len(operands) else None


@lru_cache(maxsize=4096)
def _spelling(node: ast.expr) -> str | None:
    match node:
        case ast.Name(id=name) | ast.Subscript(slice=ast.Constant(value=str(name))):
            return name
        case ast.Attribute(value=ast.Name(id="self"), attr=name):
            return name
        case ast.Attribute(value=owner) | ast.Subscript(value=owner) if _spelling(owner):
            return ast.unparse(node)
    return None
