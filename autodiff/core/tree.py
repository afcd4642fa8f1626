"""Nested dicts, lists and tuples ("trees"). None is an empty tree; anything else is a leaf."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from autodiff.core.errors import ShapeError

Tree = Any
Path = tuple[Any, ...]


_BRANCHES = (dict, list, tuple, type(None))


def leaves(tree: Tree) -> list[Any]:
    if not isinstance(tree, _BRANCHES):
        return [tree]
    found = []
    for child in tree.values() if isinstance(tree, dict) else tree or ():
        if issubclass(type(child), _BRANCHES):
            found += leaves(child)
        else:
            found.append(child)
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
    children = [
        tree_map(f, child) if issubclass(type(child), _BRANCHES) else f(child)
        for child in (tree.values() if isinstance(tree, dict) else tree)
    ]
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
    if isinstance(template, dict):
        if not isinstance(tree, dict) or tree.keys() != template.keys():
            raise ShapeError(f"{what} must be a dict with keys {list(template)}, {_not(tree)}.")
        pairs = [(template[key], tree[key]) for key in template]
    elif isinstance(template, (list, tuple)):
        if not isinstance(tree, (list, tuple)) or len(tree) != len(template):
            raise ShapeError(f"{what} must be a list or tuple of {len(template)}, {_not(tree)}.")
        pairs = list(zip(template, tree, strict=True))
    else:
        return [tree]
    return [leaf for expected, given in pairs for leaf in matching(expected, given, what)]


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
