"""Turns what a trace may have read into a function that says whether all of it is still the same.

The function is straight-line Python, which walks from the arguments and the globals as the traced code did. It holds
the user's objects weakly, so a method's trace does not keep its instance alive.
"""

import array
import keyword
import operator
import sys
import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Sequence
from contextvars import ContextVar
from functools import cache, partial
from types import (
    BuiltinMethodType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

from tiops._runtime.process.locks import WeakValues
from tiops._tensor.tensor import Tensor
from tiops._transforms.guards import contents, values
from tiops._transforms.guards.bytecode import Read, Step
from tiops._transforms.guards.copies import Copier
from tiops._transforms.guards.values import (
    CONTAINERS,
    HIDDEN,
    MISSING,
    follow,
    is_a,
    is_atom,
    is_library,
    is_traced,
    on_class,
)
from tiops._transforms.guards.watch import Chain, Code, Watch, chains_of

MOST_LINES = 200_000  # a longer check is given up, and the function traced at each call
_ONLY_WRITE = {"add", "append", "appendleft", "extend", "update"}
_FORM = {"shape", "ndim", "size", "dtype", "itemsize", "nbytes"}
_BUFFERS = (np.ndarray, np.void, bytearray, memoryview, array.array)
_CACHE = type(cache(len))
_WRAPPED = "_function", "_rules"  # where tiops's decorators keep the user's functions


class _Latest:
    """What traces last left in a place that they change themselves, such as a counter. Each of them expects that."""

    def __init__(self, value: tuple[Any, ...]) -> None:
        self.value = value


_latest: WeakValues[tuple[int, Step | None], _Latest] = WeakValues()


def _is_users(value: Any) -> bool:
    """Whether a class, a module or a function is not a library's."""
    if is_a(value, type):
        module = sys.modules.get(value.__module__)
        return module is None or not is_library(vars(module))
    return not is_library(value.__globals__ if is_a(value, FunctionType) else vars(value))


def _is_others_code(value: Any) -> bool:
    """Whether it is a library's or an installed package's module, class or function, or a built-in callable.

    Only attributes that a chain names count. Any other would lead to every package, and to new methods without end.
    """
    if is_a(value, type):
        value = sys.modules.get(value.__module__)
    if not is_a(value, ModuleType | FunctionType):
        return callable(value) and not (values.is_written_in_python(type(value)) and _is_users(type(value)))
    namespace = value.__globals__ if is_a(value, FunctionType) else vars(value)
    return is_library(namespace) or values.is_installed(namespace)


def _is_tiops(value: Any) -> bool:
    return values.package_of({"__name__": type(value).__module__}) == "tiops"


class Writer:
    """Writes the check. An object is "reached" once the check has it in a variable, and it "escapes" if code that was
    not followed may have it. Then all its entries count, and each attribute that such code names."""

    def __init__(self, watch: Watch, captured: Collection[int], copies: Collection[int]) -> None:
        self.lines: list[str] = []
        self.constants: dict[str, Any] = {}
        self.read: list[weakref.ref[Any]] = []  # the tensors and arrays whose elements it compares
        self.held: dict[int, Any] = {}  # by id: the tensors, and the copies of arrays, that the check keeps
        self._watch, self._captured, self._copies = watch, captured, copies
        self._variables: dict[int, tuple[str, Any]] = {}
        self._steps: dict[tuple[int, Step | None], Any] = {}
        self._escaped: dict[int, Any] = {}
        self._functions: set[int] = set()  # the codes of those that were reached
        self._methods: dict[tuple[type, CodeType], bool] = {}
        self._made: set[int] = set()  # attributes that are made anew each time they are read
        self._opened: set[int] = set()
        self._loose: set[str] = set()  # the attributes that were read of unknown objects
        self._reflects = False  # whether some were read by computed names
        self._waiting: defaultdict[int, list[Chain]] = defaultdict(list)  # for their roots to be reached
        self._work: deque[Callable[[], object]] = deque()
        self._cells: set[str] = set()
        self._ran = {id(code.code) for code in watch.codes.values()}
        self._stored: set[str] = set()  # the closed-over variables that the trace may have bound
        self._probed: set[str] = set()  # the loose attributes whose absence counts too
        self._escapes: dict[tuple[int, int | None, int], Read] = {}
        self._reflecting: set[Code] = set()
        for code in watch.codes.values():
            self._plan(code)

    def _plan(self, code: Code) -> None:
        reads = [read for read in code.all_reads if code.has_run(read)]
        self._cells.update({read.name for read in reads if read.scope == "local"} & {*code.code.co_freevars})
        self._stored.update(read.name for read in reads if read.use == "store")
        self._probed.update(read.steps[-1].key for read in reads if read.use == "probe")
        if any(read.use == "reflect" for read in reads):
            self._reflecting.add(code)
            self._reflects |= not code.is_library and not values.is_installed(code.globals)
        asks_class = any(
            read.use == "type" or read.name == "super" or ("attribute", "__class__") in read.steps for read in reads
        )
        if any(read.name == "AttributeError" for read in code.all_reads):
            self._probed.update(key for read in reads for kind, key in read.steps if kind == "attribute")
        for at, given in enumerate(code.calls.values()):
            for chain in chains_of(code, given, [read for read in reads if read.scope == "local" or not at]):
                if chain.root is HIDDEN:
                    self._loosen(chain.steps)
                elif chain.read.scope == "local":
                    self._waiting[id(chain.root)].append(chain)
                else:
                    self._work.append(partial(self._from_constant, chain))
            first = given.get(code.parameters[0]) if code.parameters else None
            if first is not None and _is_users(kind := first if is_a(first, type) else type(first)):
                self._methods[kind, code.code] = asks_class

    def finish(self) -> None:
        self._drain()
        for (kind, code), asks_class in self._methods.items():
            self._method(kind, code, asks_class)
        while self._work or self._waiting:
            self._drain()
            # What is left was made by the trace. It may hold what escaped, and has its class's attributes.
            left, self._waiting = self._waiting, defaultdict(list)
            for chain in (chain for chains in left.values() for chain in chains):
                self._loosen(chain.steps)
                if _is_users(kind := type(chain.root)):
                    self.escape(self.constant(kind))

    def _drain(self) -> None:
        while self._work and len(self.lines) <= MOST_LINES:
            self._work.popleft()()
        self._work.clear()

    def read_tensor(self, tensor: Tensor) -> None:
        self._contents(self.name(tensor), tensor)

    # Lines

    def name(self, value: Any) -> str:
        self.constants[name := f"c{len(self.constants)}"] = value
        return name

    def copier(self, wanted: Sequence[Any]) -> Copier:
        """Return what gives some objects after the lines have run."""
        reached = {key: variable for key, (variable, _) in self._variables.items()}
        mortal = set()
        for key, (variable, value) in self._variables.items():
            if not is_a(value, type | ModuleType | Tensor) and (type(value) is not FunctionType or _is_users(value)):
                mortal.add(key)
            for at, cell in enumerate(value.__closure__ or () if type(value) is FunctionType else ()):
                reached[id(cell)] = f"{variable}.__closure__[{at}]"  # a closure that it makes shares this
                mortal.add(id(cell))
        return Copier(wanted, reached, mortal, self.name)

    def require(self, condition: str) -> None:
        self.lines.append(f"if not ({condition}): return False")

    def constant(self, value: Any) -> Any:
        """Reach an object that the check itself holds."""
        return value if id(value) in self._variables else self.given(self.name(value), value)

    def given(self, variable: str, value: Any) -> Any:
        self._variables[id(value)] = variable, value
        self._work.extend(partial(self._follow, chain) for chain in self._waiting.pop(id(value), ()))
        self._work.append(partial(self._callable, value))
        return value

    def reach(self, source: str, value: Any) -> Any:
        """Require that an expression gives what stands for a value."""
        if is_traced(value):  # the trace has put it there
            return value
        if is_atom(value) or value is MISSING:
            expected = self.name(value)
            self.require(f"(v := {source}) is {expected} or same(v, {expected})")
        elif id(value) in self._variables:
            self.require(f"{source} is {self._variables[id(value)][0]}")
        else:
            self.lines.append(f"{(variable := f'v{len(self.lines)}')} = {source}")
            self.require(self._identity(variable, value))
            self.given(variable, value)
        return value

    def _identity(self, variable: str, value: Any) -> str:
        kind = type(value)
        is_kind = f"type({variable}) is {self.name(kind)}"
        if id(value) in self._copies:  # each call has its own
            return is_kind
        if is_a(value, Tensor):
            self.held[id(value)] = value
            is_alike = f"{variable}._tracked is {value._tracked} and {variable}._layout is {self.name(value._layout)}"
            return f"{variable} is {self.name(value)} and {is_alike}"
        if is_a(value, type | ModuleType) or (kind is FunctionType and not value.__closure__ and not _is_users(value)):
            return f"{variable} is {self.name(value)}"
        if is_a(value, np.ndarray) and id(value) not in self._made:  # the trace may share its memory
            return f"{variable} is {self.name(weakref.ref(value))}()"
        if is_a(value, CONTAINERS) or is_a(value, _BUFFERS) or kind in (MethodType, weakref.ref):
            return is_kind  # what was read of it is checked in its turn
        if kind in (BuiltinMethodType, MethodWrapperType) and not is_a(value.__self__, ModuleType):
            return f"{is_kind} and {variable}.__name__ == {value.__name__!r}"
        if values.is_value(kind):  # an equal one may stand for it
            if not (values.is_written_in_python(kind) and _is_users(kind)):
                return f"same({variable}, {self.name(value)})"
            try:
                return f"{is_kind} and hash({variable}) == {hash(value)}"
            except TypeError:
                pass
        if kind.__weakrefoffset__:
            return f"{variable} is {self.name(weakref.ref(value))}() and {is_kind}"
        if kind.__dictoffset__ or (values.is_written_in_python(kind) and kind is not object):
            return f"{is_kind} and id({variable}) == {id(value)}"
        return f"{variable} is {self.name(value)}"

    def _part(self, owner: Any, source: str, value: Any) -> Any:
        return self.reach(source.format(self._variables[id(owner)][0]), value)

    def _callable(self, value: Any) -> None:
        """Reach what a call of an object leads to."""
        kind = type(value)
        if kind is FunctionType:
            self._function(value)
        elif kind is MethodType:
            self._part(value, "{}.__func__", value.__func__)
            self.escape(self._part(value, "{}.__self__", value.__self__))
        elif kind in (BuiltinMethodType, MethodWrapperType) and not is_a(value.__self__, ModuleType):
            owner = self._part(value, "{}.__self__", value.__self__)
            if value.__name__ not in _ONLY_WRITE:
                self.escape(owner)
        elif kind is weakref.ref:
            self.escape(self._part(value, "{}()", value()))
        elif kind is _CACHE:
            self.escape(self._part(value, "referents({})", values.referents(value)))
        elif kind is ContextVar:
            self.escape(self._part(value, "{}.get(MISSING)", value.get(MISSING)))
        elif kind in (operator.attrgetter, operator.methodcaller):
            self._reflects = True
            self._work.extend(partial(self._open, item) for item in self._escaped.values() if not _is_others_code(item))
        elif not is_a(value, type | ModuleType):
            names = ("func", "args", "keywords") if is_a(value, partial) else ("fget",) if is_a(value, property) else ()
            if callable(value) and not _is_users(kind):
                names += _WRAPPED if _is_tiops(value) else ("__wrapped__",)  # type: ignore[assignment]
            for name in names:
                if values.attribute(value, name) is not MISSING:
                    self.escape(self._step(value, Step("attribute", name)))

    def _function(self, function: FunctionType) -> None:
        is_watched = id(function.__code__) in self._ran
        self._functions.add(id(function.__code__))
        for at, (name, cell) in enumerate(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)):
            if name in self._cells if is_watched else not _is_users(function):
                found, source = (
                    values.attribute(cell, "cell_contents"),
                    f"{self._variables[id(function)][0]}.__closure__[{at}]",
                )
                source = f"attribute({source}, 'cell_contents')" if found is MISSING else f"{source}.cell_contents"
                before = (
                    self._watch.cells[id(function.__code__), name] if is_watched and name in self._stored else found
                )
                self._place(source, found, cell, Step("attribute", name), before)
                if not is_watched:
                    self.escape(found)
        if is_watched and _is_users(function):
            self.require(f"{self._variables[id(function)][0]}.__code__ is {self.name(function.__code__)}")
            for name in "__defaults__", "__kwdefaults__":
                if getattr(function, name):
                    self._entries(self._part(function, f"{{}}.{name}", getattr(function, name)))

    def _method(self, kind: type, code: CodeType, asks_class: bool) -> None:
        """Python calls a property or an operator's method by itself, with no read that names it."""
        name = code.co_name
        for base in filter(_is_users, kind.__mro__):
            if asks_class:
                self.escape(self.constant(base))
            if name in vars(base) and (name.startswith("__") or id(code) not in self._functions):
                self.constant(base)
                self._step(base, Step("attribute", name))

    # Chains

    def _from_constant(self, chain: Chain) -> None:
        self.constant(chain.root)
        self._follow(chain)

    def _follow(self, chain: Chain) -> None:
        value, steps, read, code = chain
        for at, step in enumerate(steps):
            if id(value) not in self._variables or is_a(value, Tensor):
                return
            if is_a(value, np.ndarray):
                self._of_array(value, step)
                self._loosen(steps[at + 1 :] if value.dtype == object else ())
                return
            owner, value = value, self._step(value, step)
            if value is HIDDEN or value is MISSING:
                self._loosen(steps[at + 1 :])
                hook = on_class(type(owner), "__getattr__" if step.kind == "attribute" else "__missing__")
                if step.kind == "get" and value is HIDDEN:
                    self._step(owner, Step("attribute", "get"))
                if value is HIDDEN or (hook is not MISSING and not is_a(hook, FunctionType)):
                    self.escape(owner)
                return
        if read.use in ("escape", "probe"):
            # If its only use in the line was as a watched function's argument, that one tells what was read.
            place = id(code.code), read.line, id(value)
            if place not in self._watch.passed or self._escapes.setdefault(place, read) is not read:
                self.escape(value, opened=code in self._reflecting or type(value) is SimpleNamespace)

    def _of_array(self, data: Any, step: Step) -> None:
        variable = self._variables[id(data)][0]
        if step.kind == "attribute" and step.key in _FORM:
            self.reach(f"{variable}.{step.key}", getattr(data, step.key))
        elif type(step.key) is int and data.dtype != object and data.ndim and -len(data) <= step.key < len(data):
            self._contents(f"{variable}[{step.key}, ...]", data[step.key, ...])
        else:
            self.escape(data)

    def _step(self, owner: Any, step: Step) -> Any:
        if (id(owner), step) not in self._steps:
            self._steps[id(owner), step] = self._new_step(self._variables[id(owner)][0], owner, step)
        return self._steps[id(owner), step]

    def _new_step(self, variable: str, owner: Any, step: Step) -> Any:
        value, key = follow(owner, step), step.key
        if step.kind != "attribute":
            if value is HIDDEN:
                return HIDDEN
            is_plain = value is not MISSING and (type(owner) is dict or not is_a(owner, dict))
            source = f"{variable}[{self.name(key)}]" if is_plain else f"dict.get({variable}, {self.name(key)}, MISSING)"
        elif value is HIDDEN:
            holder = variable if is_a(owner, type) and on_class(owner, key) is not MISSING else f"type({variable})"
            self.escape(
                self.reach(f"on_class({holder}, {key!r})", on_class(owner if holder == variable else type(owner), key))
            )
            return HIDDEN
        elif values.intercepts(type(owner)):
            source = f"attribute({variable}, {key!r})"
            self.escape(owner, opened=True)
        elif value is MISSING or keyword.iskeyword(key) or not key.isidentifier():
            source = f"attribute({variable}, {key!r})"
        else:
            source = f"{variable}.{key}"
            if not is_atom(value) and not callable(value) and values.attribute(owner, key) is not value:
                self._made.add(id(value))
                if not is_a(value, CONTAINERS) and not is_a(value, _BUFFERS):
                    return HIDDEN
        self._place(source, value, owner, step, self._watch.before.get((id(owner), step), (owner, value))[1])
        return value

    def _place(self, source: str, value: Any, owner: Any, step: Step, before: Any) -> None:
        if is_traced(value) and id(before) in self._captured:
            self.require("False")  # it has put a result in the place of an input, so the next call must fail
        elif is_atom(value) and is_atom(before) and not values.same(before, value):
            self._own(f"({source},)", (id(owner), step), (before,), (value,))
        else:
            self.reach(source, value)

    def _own(
        self, source: str, place: tuple[int, Step | None], before: tuple[Any, ...], after: tuple[Any, ...]
    ) -> None:
        latest = _latest.get(place)
        if latest is None or not values.same(latest.value, before):
            latest = _latest.add(place, _Latest(after))
        latest.value = after
        self.require(f"fits({source}, {self.name(latest)}.value)")

    # What escapes

    def escape(self, value: Any, *, opened: bool = False) -> None:
        if id(value) in self._variables and not is_a(value, Tensor):
            if id(value) not in self._escaped:
                self._escaped[id(value)] = value
                self._work.append(partial(self._spread, value))
            if opened:
                self._work.append(partial(self._open, value))

    def _spread(self, value: Any) -> None:
        variable = self._variables[id(value)][0]
        if is_a(value, CONTAINERS):
            for item in self._entries(value):
                self.escape(item)
        elif is_a(value, _BUFFERS) or contents.is_foreign(value):
            self._contents(variable, value)
            if is_a(value, np.ndarray) and value.dtype == object:
                self.escape(self.reach(f"{variable}.tolist()", value.tolist()))
            return
        if self._reflects and not _is_others_code(value):
            self._open(value)
        for name in [*self._loose]:
            self._if_present(value, name)

    def _entries(self, container: Any) -> list[Any]:
        if id(container) not in self._variables:
            return []
        found = values.entries(container)
        if (id(container), None) not in self._steps:
            self._steps[id(container), None] = found
            variable, now = self._variables[id(container)][0], values.outline(found)
            if type(container) not in (list, tuple):
                self.lines.append(f"e{len(self.lines)} = entries({variable})")
                variable = f"e{len(self.lines) - 1}"
            before = self._watch.before.get((id(container), None), (container, now))[1]
            if not values.same(before, now):
                self._own(variable, (id(container), None), before, now)
            elif all(item is HIDDEN for item in now):
                self.require(f"len({variable}) == {len(now)}")
            else:
                self.require(f"fits({variable}, {self.name(now)})")
            for at, item in enumerate(found):
                if now[at] is HIDDEN:
                    self.reach(f"{variable}[{at}]", item)
        return found

    def _contents(self, source: str, data: Any) -> None:
        snapshot = contents.snapshot_of(data)
        self.held[id(snapshot)] = snapshot
        if isinstance(data, Tensor | np.ndarray):
            self.read.append(weakref.ref(data))
        self.require(f"{self.name(snapshot.matches)}({source})")

    def _loosen(self, steps: Sequence[Step]) -> None:
        for name in {"get" if kind == "get" else key for kind, key in steps if kind != "item"} - self._loose:
            self._loose.add(name)
            self._work.extend(partial(self._if_present, value, name) for value in self._escaped.values())

    def _if_present(self, value: Any, name: str) -> None:
        is_opaque = _is_tiops(value) or is_a(value, _BUFFERS) or contents.is_foreign(value)
        if is_opaque or _is_others_code(value):
            return
        found = values.attribute(value, name)
        if name in self._probed or (found is not MISSING and type(found) not in (BuiltinMethodType, MethodWrapperType)):
            self.escape(self._step(value, Step("attribute", name)))

    def _open(self, value: Any) -> None:
        """Count every attribute of an object."""
        kind = type(value)
        if id(value) in self._opened or _is_tiops(value) or kind is FunctionType:
            return
        self._opened.add(id(value))
        if is_a(value, type | ModuleType) and not _is_users(value):
            return
        names = {*values.own_attributes(value)}
        if names or kind.__dictoffset__:
            self.require(f"len(own_attributes({self._variables[id(value)][0]})) == {len(names)}")
        for base in filter(_is_users, (value if is_a(value, type) else kind).__mro__):
            names.update(
                name for name, item in vars(base).items() if is_a(item, MemberDescriptorType) or not callable(item)
            )
        for name in sorted(name for name in names if type(name) is str and not name.startswith(("__", "_abc_"))):
            self.escape(self._step(value, Step("attribute", name)))
