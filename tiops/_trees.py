"""Nested tuples, lists, dicts, and dataclasses that hold tensors. Anything else, None included, is a leaf."""

import dataclasses
from collections import OrderedDict
from collections.abc import Hashable, Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np

# None for a leaf; otherwise the container's type, its keys, and its items' structures. A dataclass's keys are its
# items' names, and then a name and a value for each static field.
Structure: TypeAlias = "tuple[type, tuple[Any, ...], tuple[Structure, ...]] | None"


class TensorLeaf:
    """A base of Tensor, which is a layer above."""

    __slots__ = ()


def _is_users_dataclass(kind: type) -> bool:
    return hasattr(kind, "__dataclass_fields__") and not kind.__module__.startswith("tiops.")


def _collect(tree: Any, leaves: list[Any], within: tuple[int, ...] = ()) -> Structure:
    kind = type(tree)
    if kind is tuple or kind is list or (isinstance(tree, tuple) and hasattr(kind, "_fields")):
        return kind, (), tuple([_collect(item, leaves, within) for item in tree])
    if kind is dict or kind is OrderedDict:
        return kind, tuple(tree), tuple([_collect(item, leaves, within) for item in tree.values()])
    if not issubclass(kind, TensorLeaf) and _is_users_dataclass(kind) and id(tree) not in within:
        return _collect_fields(tree, leaves, (*within, id(tree)))
    leaves.append(tree)
    return None


def _collect_fields(tree: Any, leaves: list[Any], within: tuple[int, ...]) -> Structure:
    """NumPy's arrays count as tensors only if it has no hash, and so could not be a static argument of jit."""
    fields = [field for field in dataclasses.fields(tree) if hasattr(tree, field.name)]
    items = {field.name: getattr(tree, field.name) for field in fields} | getattr(tree, "__dict__", {})
    static = [(field.name, items.pop(field.name)) for field in fields if field.metadata.get("static")]
    found: list[Any] = []
    children = tuple([_collect(item, found, within) for item in items.values()])
    arrays = TensorLeaf if isinstance(tree, Hashable) else (TensorLeaf, np.ndarray)
    if not any(issubclass(type(leaf), arrays) for leaf in found):
        leaves.append(tree)
        return None
    leaves += found
    return type(tree), (*items, *static), children


def flatten(tree: Any) -> tuple[list[Any], Structure]:
    leaves: list[Any] = []
    return leaves, _collect(tree, leaves)


def _build(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind, keys, children = structure
    items = [_build(child, leaves) for child in children]
    if kind is dict or kind is OrderedDict:
        return kind(zip(keys, items, strict=True))
    if issubclass(kind, tuple | list):
        return kind(items) if kind is tuple or kind is list else kind(*items)
    tree: Any = object.__new__(kind)  # `__post_init__` has run, and might not take other leaves
    for name, item in *zip(keys, items, strict=False), *keys[len(items) :]:
        object.__setattr__(tree, name, item)
    return tree


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    return _build(structure, iter(leaves))


def fields_in(structure: Structure, tree: Any) -> Iterator[tuple[Any, str]]:
    """Yield each of a tree's outermost dataclasses with the name of each of its items."""
    kind, keys, children = structure or (tuple, (), ())
    if not issubclass(kind, tuple | list | dict):
        yield from ((tree, name) for name in keys[: len(children)])
    elif children:
        for child, item in zip(children, tree.values() if keys else tree, strict=True):
            yield from fields_in(child, item)


def leaves_along(op: str, what: str, structure: Structure, tree: Any, whole: tuple[type, ...] = ()) -> list[Any]:
    """Return what a tree has at each leaf of a structure.

    A list may stand for a tuple. None, or a value of one of the types `whole`, stands for a whole branch.
    """
    if structure is None:
        return [tree]
    kind, keys, children = structure
    items: list[Any]
    if tree is None or isinstance(tree, whole):
        items = [tree] * len(children)
    elif dataclasses.is_dataclass(kind) and not issubclass(kind, tuple):
        if not isinstance(tree, kind):
            raise ValueError(f"{op}: {what} must have a {kind.__name__}, got {_outline(tree)}")
        items = [getattr(tree, name, None) for name in keys[: len(children)]]
    elif issubclass(kind, dict):
        if not isinstance(tree, dict) or set(tree) != set(keys):
            raise ValueError(f"{op}: {what} must have a dict with the keys {list(keys)}, got {_outline(tree)}")
        items = [tree[key] for key in keys]
    elif isinstance(tree, tuple | list) and len(tree) == len(children):
        items = list(tree)
    else:
        raise ValueError(f"{op}: {what} must have a {kind.__name__} of {len(children)}, got {_outline(tree)}")
    pairs = zip(children, items, strict=True)
    return [leaf for child, item in pairs for leaf in leaves_along(op, what, child, item, whole)]


def _outline(tree: Any) -> str:
    if isinstance(tree, dict):
        return f"the keys {list(tree)}"
    return f"a {type(tree).__name__}" + (f" of {len(tree)}" if isinstance(tree, tuple | list) else "")
