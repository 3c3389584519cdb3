"""Looks into Python's objects without running their code, and tells whether two values can stand for each other."""

import gc
import operator
import os
import site
import sys
from collections import OrderedDict, deque
from collections.abc import Collection, Iterable
from itertools import chain
from types import FunctionType, MappingProxyType, ModuleType
from typing import Any

import numpy as np

from tiops._dispatch.symbols import Symbol
from tiops._ops.create.callable_dtypes import CallableDType
from tiops._runtime.places import Place
from tiops._tensor.placeholder import Placeholder
from tiops._tensor.tensor import Tensor
from tiops._transforms.guards.bytecode import Step

MISSING: Any = object()  # there is no such attribute or entry
HIDDEN: Any = object()  # only code can tell

_MAPPINGS = (dict, OrderedDict, MappingProxyType)
_VIEWS: tuple[type, ...] = (type({}.keys()), type({}.values()), type({}.items()))
CONTAINERS = (*_MAPPINGS, list, tuple, set, frozenset, deque, *_VIEWS)
_ATOMS = {type(None), bool, int, float, complex, str, bytes, range, type(...), Place, CallableDType}
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8
_LIBRARIES = {"tiops", "taichi", "numpy", "scipy", "ml_dtypes"}
_STANDARD = operator.__file__.removesuffix("operator.py")
_SITES = {*site.getsitepackages(), site.getusersitepackages()} - {*site.PREFIXES}  # Windows lists those too
_INSTALLED = tuple(os.path.join(path, "") for path in _SITES)


def is_a(value: object, kinds: Any) -> bool:
    """`isinstance`, which a proxy cannot answer with code of its own."""
    return issubclass(type(value), kinds)


def package_of(namespace: dict[str, Any]) -> str:
    return str(namespace.get("__name__")).partition(".")[0]


def is_library(namespace: dict[str, Any]) -> bool:
    """Whether some globals are those of Python or of tiops and what it needs, which hold no values of the user's."""
    package = package_of(namespace)
    if package not in sys.stdlib_module_names:
        return package in _LIBRARIES or package.startswith("namedtuple_")
    return str(namespace.get("__file__", _STANDARD)).startswith(_STANDARD)  # a user may have a module `code` too


def is_installed(namespace: dict[str, Any]) -> bool:
    return str(namespace.get("__file__")).startswith(_INSTALLED)


def is_atom(value: object) -> bool:
    """Whether a value never changes, and refers to nothing that does."""
    kind = type(value)
    if kind is tuple or kind is frozenset:
        return all(map(is_atom, value))  # type: ignore[call-overload]
    return kind in _ATOMS or issubclass(kind, np.number | np.bool_ | np.dtype)


def is_traced(value: Any) -> bool:
    return is_a(value, Symbol) or (is_a(value, Tensor) and isinstance(value._buffer, Placeholder))


def is_written_in_python(kind: type) -> bool:
    return all(base.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE for base in kind.__mro__[:-1])


def is_value(kind: Any) -> bool:
    """Whether its instances are hashable, and not by identity."""
    return kind.__hash__ not in (None, object.__hash__)


def same(a: Any, b: Any) -> bool:
    """As `==`, but 2 is not 2.0, 0.0 is not -0.0, and NaN is NaN."""
    kind = type(a)
    if a is b or kind is not type(b):
        return a is b
    if kind is tuple or kind is frozenset:
        return len(a) == len(b) and all(map(same, a, b))
    if kind is int or kind is str or kind is bytes or (kind is float and a and a == a):
        return bool(a == b)
    if issubclass(kind, np.generic):
        return bool(a.dtype == b.dtype and a.tobytes() == b.tobytes())
    return is_value(kind) and (issubclass(kind, float | complex) or a == b) and repr(a) == repr(b)


def entries(container: Any) -> list[Any]:
    """Return a container's items, or its keys and values in turn."""
    kind: Any = type(container)
    if kind not in CONTAINERS:
        kind = next(base for base in kind.__mro__ if base in CONTAINERS)
    return [*chain.from_iterable(kind.items(container))] if kind in _MAPPINGS else [*kind.__iter__(container)]


def outline(values: Iterable[Any]) -> tuple[Any, ...]:
    """Return the atoms among some values, with HIDDEN for the others."""
    return tuple([value if type(value) in _ATOMS or is_atom(value) else HIDDEN for value in values])


def fits(values: Collection[Any], expected: Collection[Any]) -> bool:
    """Return whether some values have an outline."""
    if len(values) != len(expected):
        return False
    return all(map(operator.is_, values, expected)) or all(
        b is HIDDEN or same(a, b) for a, b in zip(values, expected, strict=True)
    )


def on_class(kind: type, name: str) -> Any:
    for base in kind.__mro__:
        if name in base.__dict__:
            return base.__dict__[name]
    return MISSING


def _runs_code(found: Any) -> bool:
    if is_a(found, classmethod):
        return _runs_code(found.__func__)
    return is_a(found, property) or is_a(on_class(type(found), "__get__"), FunctionType)


def intercepts(kind: type) -> bool:
    return is_a(on_class(kind, "__getattribute__"), FunctionType)


def attribute(owner: Any, name: str) -> Any:
    """Return an attribute, or HIDDEN if Python code would give it, or MISSING if only `__getattr__` could."""
    kind = type(owner)
    if issubclass(kind, ModuleType) and not name.startswith("__"):
        return vars(owner).get(name, MISSING)
    found = on_class(kind, name)
    if _runs_code(found):  # a cached property leaves its result in the instance
        is_cached = not hasattr(type(found), "__set__") and name in own_attributes(owner)
        return own_attributes(owner)[name] if is_cached else HIDDEN
    if issubclass(kind, type) and _runs_code(on_class(owner, name)):
        return HIDDEN
    try:
        native: Any = next(base for base in kind.__mro__ if not intercepts(base))
        return native.__getattribute__(owner, name)
    except Exception:
        return MISSING


def own_attributes(owner: Any) -> Any:
    try:
        return object.__getattribute__(owner, "__dict__")
    except (AttributeError, TypeError):
        return {}


def referents(cache: Any) -> list[Any]:
    """Return the keys and results in a function of `functools.lru_cache`, which shows them to nothing else."""
    return [item for item in gc.get_referents(cache) if item is not vars(cache)]


def follow(owner: Any, step: Step) -> Any:
    """Return what a step leads to, or MISSING, or HIDDEN."""
    kind, key = step
    if kind == "attribute":
        return attribute(owner, key)
    if key is HIDDEN or is_a(on_class(type(owner), "get" if kind == "get" else "__getitem__"), FunctionType):
        return HIDDEN
    if is_a(owner, dict):
        return dict.get(owner, key, MISSING)
    if kind == "item" and type(key) is int and is_a(owner, list | tuple | deque) and -len(owner) <= key < len(owner):
        return owner[key]
    return HIDDEN
