"""A checkpoint as named arrays, and an outline in JSON that has all else. docs/storing.md describes the outline."""

import math
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from tiops._tensor import foreign
from tiops._tensor.tensor import Tensor

_MOST_DEPTH = 100
_PLAIN = (type(None), bool, int, str)


def is_array(value: object) -> bool:
    return isinstance(value, Tensor | np.generic) or foreign.is_array(value)


def _shown(path: tuple[Any, ...]) -> str:
    return "obj" + "".join(f"[{key!r}]" for key in path)


def taken_apart(tree: Any, objection: Callable[[str, Collection[str]], str | None]) -> tuple[Any, dict[str, Any]]:
    """Return the outline and the arrays. A name is only for other programs, since the outline says where each goes."""
    arrays: dict[str, Any] = {}

    def name_for(path: tuple[Any, ...]) -> str:
        name = ".".join(map(str, path)).encode(errors="replace").decode().replace("\0", "?")[:1000]
        while name in arrays or f"{name}.npy" in arrays or objection(name, arrays):
            name += f"~{len(arrays)}"
        return name

    def outline(item: Any, path: tuple[Any, ...]) -> Any:
        if len(path) > _MOST_DEPTH:
            raise ValueError(f"save: the object is nested more than {_MOST_DEPTH} deep, or holds itself")
        if (kind := type(item)) in _PLAIN:
            return item
        if kind is float:
            return item if math.isfinite(item) else {"float": repr(item)}  # JSON has no such numbers
        if kind is list or kind is tuple:
            return {kind.__name__: [outline(part, (*path, at)) for at, part in enumerate(item)]}
        if isinstance(item, Mapping):
            for key in item:
                if not isinstance(key, str | int):
                    raise TypeError(f"save: keys must be strings or integers, and {_shown(path)} has {key!r}")
            return {"dict": [[key, outline(part, (*path, key))] for key, part in item.items()]}
        if is_array(item):
            arrays[name := name_for(path)] = item
            return {"tensor": name}
        hint = "save its get_state()" if hasattr(item, "get_state") else "make a dict of it"
        raise TypeError(
            f"save: {_shown(path)} is a {kind.__name__}, and a file holds tensors, real numbers, strings and None, "
            f"in dicts, lists and tuples; {hint}"
        )

    return outline(tree, ()), arrays


def put_together(outline: Any, tensors: dict[str, Any]) -> Any:
    """Undo `taken_apart`."""
    unused = dict(tensors)

    def built(node: Any) -> Any:
        match node:
            case None | bool() | int() | float() | str():
                return node
            case {"float": "nan" | "inf" | "-inf" as text}:
                return float(text)
            case {"list": list(parts)}:
                return [*map(built, parts)]
            case {"tuple": list(parts)}:
                return tuple(map(built, parts))
            case {"dict": list(pairs)}:
                return {key: built(part) for key, part in pairs}
            case {"tensor": str(name)} if name in unused:
                return unused.pop(name)
        raise ValueError(f"its outline has {node!r:.100}, which is no part of it")

    tree = built(outline)
    if unused:
        raise ValueError(f"its outline has no place for {next(iter(unused))!r}")
    return tree
