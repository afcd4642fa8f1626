"""Trees: nested dicts, lists, tuples and dataclasses. None is an empty tree; all else is a leaf.

    params = {"W": W, "layers": [a, b]}
    leaves(params)                 # [W, a, b]
    tree_map(np.shape, params)     # {"W": (2, 3), "layers": [(3,), (3,)]}

A model's parameters form a tree, and its gradient is a tree of the same structure.
"""

import copy
import dataclasses
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from autodiff.core.errors import ShapeError

Tree = Any
Path = tuple[Any, ...]


class _Branches(dict[type, bool]):
    """For each type met so far, whether its values have children."""

    def __missing__(self, kind: type) -> bool:
        home = kind.__module__
        is_ours = home.startswith("autodiff.") and not home.startswith("autodiff.course")
        is_container = issubclass(kind, (dict, list, tuple, type(None)))
        return self.setdefault(
            kind, is_container or (dataclasses.is_dataclass(kind) and not is_ours)
        )


_IS_BRANCH = _Branches()


def is_leaf(tree: Tree) -> bool:
    return not _IS_BRANCH[type(tree)]


def children(tree: Tree) -> dict[Any, Tree]:
    """A branch's children, by key, position or attribute name."""
    if isinstance(tree, dict):
        return tree
    if tree is None or isinstance(tree, (list, tuple)):
        return dict(enumerate(tree or ()))
    declared = {field.name: field.type for field in dataclasses.fields(tree)}
    values = {name: getattr(tree, name, None) for name in declared} | getattr(tree, "__dict__", {})
    return {name: x for name, x in values.items() if not _is_setting(x, declared.get(name, "int"))}


def _is_setting(value: Any, annotation: Any) -> bool:
    """A dataclass also holds settings, such as a name, an activation or a number of layers."""
    if isinstance(value, (list, tuple)):
        return bool(value) and all(_is_setting(item, annotation) for item in value)
    if isinstance(value, (int, np.integer)):
        return isinstance(value, bool) or bool(re.search(r"\bint\b", str(annotation)))
    kinds = (str, np.dtype, np.random.Generator, np.random.RandomState)
    return is_leaf(value) and (callable(value) or isinstance(value, kinds))


def with_children(tree: Tree, new: list[Tree]) -> Tree:
    """A branch of the same kind as `tree`, with other children."""
    if type(tree) is dict:
        return dict(zip(tree, new, strict=True))
    if isinstance(tree, (list, tuple)):
        return getattr(tree, "_make", type(tree))(new)  # A named tuple has `_make`.
    if tree is None:
        return None
    twin = copy.copy(tree)
    if getattr(tree, "__dict__", None) is tree:  # A dict whose items are also its attributes.
        twin.__dict__ = twin
    assign: Any = type(twin).__setitem__ if isinstance(tree, dict) else object.__setattr__
    for key, child in zip(children(tree), new, strict=True):
        assign(twin, key, child)
    return twin


def leaves(tree: Tree) -> list[Any]:
    if not _IS_BRANCH[type(tree)]:
        return [tree]
    found = []
    for child in tree if isinstance(tree, (list, tuple)) else children(tree).values():
        if _IS_BRANCH[type(child)]:
            found += leaves(child)
        else:
            found.append(child)
    return found


def flatten(tree: Tree) -> tuple[list[Any], Callable[[list[Any]], Tree]]:
    """The leaves, and a function that puts other leaves in their places."""
    if not _IS_BRANCH[type(tree)]:
        return [tree], itemgetter(0)
    if type(tree) in (list, tuple) and True not in map(_IS_BRANCH.__getitem__, map(type, tree)):
        return list(tree), type(tree)
    return leaves(tree), partial(rebuild, tree)


def leaves_with_paths(tree: Tree, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Each leaf, with the keys and positions that lead to it."""
    if is_leaf(tree):
        yield path, tree
    else:
        for key, child in children(tree).items():
            yield from leaves_with_paths(child, (*path, key))


def tree_map(f: Callable[[Any], Any], tree: Tree) -> Tree:
    """A tree of the same structure, with `f` applied to each leaf."""
    if not _IS_BRANCH[type(tree)]:
        return f(tree)
    mapped = []
    for child in tree if isinstance(tree, (list, tuple)) else children(tree).values():
        mapped.append(tree_map(f, child) if _IS_BRANCH[type(child)] else f(child))
    return mapped if type(tree) is list else with_children(tree, mapped)


def rebuild(template: Tree, new_leaves: Iterable[Any]) -> Tree:
    """The inverse of `leaves`."""
    return tree_map(partial(next, iter(new_leaves)), template)


def matching(template: Tree, tree: Tree, what: str) -> list[Any]:
    """What `tree` holds at each leaf of `template`. Dicts are matched by key, not by order."""
    if is_leaf(template):
        return [tree]
    pairs = () if template is None else paired_children(template, tree, what)
    return [leaf for expected, given in pairs for leaf in matching(expected, given, what)]


def paired_children(template: Tree, tree: Tree, what: str) -> Iterable[tuple[Tree, Tree]]:
    if isinstance(template, (list, tuple)):
        if not isinstance(tree, (list, tuple)) or len(tree) != len(template):
            raise ShapeError(f"{what} must be a list or tuple of {len(template)}, {_not(tree)}.")
        return zip(template, tree, strict=True)
    expected = children(template)
    if is_leaf(tree) or children(tree).keys() != expected.keys():
        kind = "dict" if isinstance(template, dict) else type(template).__name__
        raise ShapeError(f"{what} must be a {kind} with keys {list(expected)}, {_not(tree)}.")
    given = children(tree)
    return [(child, given[key]) for key, child in expected.items()]


def path_name(root: str, path: Path) -> str:
    """A leaf's name as a reader would say it: `W1`, `layers[0].b`."""
    name = root
    for key in path:
        name += f".{key}" if isinstance(key, str) else f"[{key}]"
    return name.removeprefix(".") if not root else name


def _not(tree: Tree) -> str:
    if isinstance(tree, (list, tuple)):
        return f"not a {type(tree).__name__} of {len(tree)}"
    if is_leaf(tree) or tree is None:
        return f"not a single {type(tree).__name__}"
    return f"not one with keys {list(children(tree))}"
