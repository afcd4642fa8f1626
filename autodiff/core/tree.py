"""Nested dicts, lists and tuples ("trees"). None is an empty tree; anything else is a leaf."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from autodiff.core.errors import ShapeError

Tree = Any
Path = tuple[Any, ...]


_BRANCHES = (dict, list, tuple, type(None))
LEAF_TYPES: set[type] = {np.ndarray, np.float64, float, int}
"""The commonest leaves. Looking a type up here is far quicker than a failing `isinstance`."""


def leaves(tree: Tree) -> list[Any]:
    if not isinstance(tree, _BRANCHES):
        return [tree]
    found = []
    for child in tree.values() if isinstance(tree, dict) else tree or ():
        if type(child) in LEAF_TYPES:
            found.append(child)
        else:
            found += leaves(child)
    return found


def leaves_with_paths(tree: Tree, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Each leaf, with the keys and positions that lead to it."""
    if isinstance(tree, (dict, list, tuple)):
        for key, child in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from leaves_with_paths(child, (*path, key))
    elif tree is not None:
        yield path, tree


def tree_map(f: Callable[[Any], Any], tree: Tree) -> Tree:
    """A tree of the same structure, with `f` applied to each leaf."""
    if not isinstance(tree, _BRANCHES):
        return f(tree)
    if tree is None:
        return None
    children = []
    for child in tree.values() if isinstance(tree, dict) else tree:
        children.append(f(child) if type(child) in LEAF_TYPES else tree_map(f, child))
    if type(tree) is list:
        return children
    if isinstance(tree, dict):
        return dict(zip(tree, children, strict=True))
    return getattr(tree, "_make", type(tree))(children)  # A named tuple has `_make`.


def rebuild(template: Tree, new_leaves: Iterable[Any]) -> Tree:
    """The inverse of `leaves`."""
    remaining = iter(new_leaves)
    return tree_map(lambda _: next(remaining), template)


def matching(template: Tree, tree: Tree, what: str) -> list[Any]:
    """What `tree` holds at each leaf of `template`. Dicts are matched by key, not by order."""
    if template is None:
        return []
    if not isinstance(template, _BRANCHES):
        return [tree]
    pairs = paired_children(template, tree, what)
    return [leaf for expected, given in pairs for leaf in matching(expected, given, what)]


def paired_children(template: Tree, tree: Tree, what: str) -> Iterable[tuple[Tree, Tree]]:
    if isinstance(template, dict):
        if not isinstance(tree, dict) or tree.keys() != template.keys():
            raise ShapeError(f"{what} must be a dict with keys {list(template)}, {_not(tree)}.")
        return [(template[key], tree[key]) for key in template]
    if not isinstance(tree, (list, tuple)) or len(tree) != len(template):
        raise ShapeError(f"{what} must be a list or tuple of {len(template)}, {_not(tree)}.")
    return zip(template, tree, strict=True)


def path_name(root: str, path: Path) -> str:
    """A leaf's name as a reader would say it: `W1`, `layers[0].b`."""
    name = root
    for key in path:
        name += f".{key}" if isinstance(key, str) else f"[{key}]"
    return name.removeprefix(".") if not root else name


def _not(tree: Tree) -> str:
    if isinstance(tree, dict):
        return f"not one with keys {list(tree)}"
    if isinstance(tree, (list, tuple)):
        return f"not a {type(tree).__name__} of {len(tree)}"
    return f"not a single {type(tree).__name__}"
