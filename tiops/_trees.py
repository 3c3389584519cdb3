"""Nested tuples, lists and dicts. Anything else, None included, is a leaf."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

# None for a leaf; otherwise the container's type, its keys if it is a dict, and its items' structures.
Structure: TypeAlias = "tuple[type, tuple[Any, ...], tuple[Structure, ...]] | None"


def _collect(tree: Any, leaves: list[Any]) -> Structure:
    kind = type(tree)
    if kind is tuple or kind is list or (isinstance(tree, tuple) and hasattr(kind, "_fields")):
        return kind, (), tuple([_collect(item, leaves) for item in tree])
    if kind is dict or kind is OrderedDict:
        return kind, tuple(tree), tuple([_collect(item, leaves) for item in tree.values()])
    leaves.append(tree)
    return None


def flatten(tree: Any) -> tuple[list[Any], Structure]:
    leaves: list[Any] = []
    return leaves, _collect(tree, leaves)


def _build(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind, keys, children = structure
    items = [_build(child, leaves) for child in children]
    if issubclass(kind, dict):
        return kind(zip(keys, items, strict=True))
    return kind(items) if kind is tuple or kind is list else kind(*items)


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    return _build(structure, iter(leaves))


def leaves_along(op: str, what: str, structure: Structure, tree: Any) -> list[Any]:
    """Return what a tree has at each leaf of a structure. A list may stand for a tuple, and None for a whole branch."""
    if structure is None:
        return [tree]
    kind, keys, children = structure
    items: list[Any]
    if tree is None:
        items = [None] * len(children)
    elif issubclass(kind, dict):
        if not isinstance(tree, dict) or set(tree) != set(keys):
            raise ValueError(f"{op}: {what} must have a dict with the keys {list(keys)}, got {_outline(tree)}")
        items = [tree[key] for key in keys]
    elif isinstance(tree, tuple | list) and len(tree) == len(children):
        items = list(tree)
    else:
        raise ValueError(f"{op}: {what} must have a {kind.__name__} of {len(children)}, got {_outline(tree)}")
    pairs = zip(children, items, strict=True)
    return [leaf for child, item in pairs for leaf in leaves_along(op, what, child, item)]


def _outline(tree: Any) -> str:
    if isinstance(tree, dict):
        return f"the keys {list(tree)}"
    return f"a {type(tree).__name__}" + (f" of {len(tree)}" if isinstance(tree, tuple | list) else "")
