"""What a piece of code may read: chains of attributes and subscripts, such as `self.config["rate"]`.

Only a few patterns of instructions are known here. Where a chain ends in any other, its value escapes, and all of it
counts as read. So what is not understood costs a needless trace, never a stale one.
"""

import dis
import inspect
import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import Any, Literal, NamedTuple

_SKIPPED = {"EXTENDED_ARG", "NOP", "PRECALL", "PUSH_NULL", "RESUME", "LOAD_CLOSURE"}
# One name for what Python's versions spell differently.
_NAMES = {
    **dict.fromkeys(("LOAD_FAST", "LOAD_FAST_CHECK", "LOAD_DEREF", "LOAD_CLASSDEREF"), "local"),
    **dict.fromkeys(("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"), "global"),
    **dict.fromkeys(("LOAD_ATTR", "LOAD_METHOD"), "attribute"),
    **dict.fromkeys(("STORE_FAST", "STORE_DEREF", "STORE_GLOBAL", "STORE_NAME"), "store"),
    **dict.fromkeys(("CALL", "CALL_METHOD", "CALL_FUNCTION"), "call"),
    **dict.fromkeys(("BINARY_OP", "INPLACE_ADD", "BINARY_ADD"), "arithmetic"),
    **dict.fromkeys(("COPY", "DUP_TOP", "DUP_TOP_TWO"), "copy"),
    "LOAD_FROM_DICT_OR_DEREF": "local",
    "LOAD_CONST": "constant",
}
_PAIRS = {"LOAD_FAST_LOAD_FAST", "STORE_FAST_LOAD_FAST", "STORE_FAST_STORE_FAST"}
_FIELD = re.compile(r"{\w*\.\w")  # an attribute in a template for `str.format`
_REFLECTION = {"getattr", "hasattr", "vars", "dir", "attrgetter", "methodcaller", "__getattribute__", "__reduce_ex__"}


class Step(NamedTuple):
    """A link of a chain. A "variable" is a subscript whose key is a parameter's value."""

    kind: Literal["attribute", "item", "get", "variable"]
    key: Any


class Read(NamedTuple):
    """A chain. It starts at a parameter or a closed-over variable ("local"), a "global", an "import", or at a value
    that is not known ("any"). Its `use` may be only to "reach" a place to store in, or to ask for its "type". A
    "probe" may find nothing, to "reflect" is to read by a computed name, a "store" binds a closed-over variable, and
    "is" compares two objects' identities."""

    scope: str
    name: str
    steps: tuple[Step, ...]
    use: Literal["escape", "reach", "type", "probe", "reflect", "store", "is"]
    line: int | None


class _Instruction(NamedTuple):
    name: str
    argument: Any
    line: int | None
    is_target: bool


def _instructions(code: CodeType) -> Iterator[_Instruction]:
    lines = {offset: line for start, end, line in code.co_lines() for offset in range(start, end, 2)}
    cells, is_target = {*code.co_cellvars, *code.co_freevars}, False
    for found in dis.get_instructions(code):
        is_target |= found.is_jump_target
        parts = [(found.opname, found.argval)]
        if found.opname in _PAIRS:
            first, second = found.opname.split("_FAST")[:2]
            parts = [(f"{first}_FAST", found.argval[0]), (f"{second[1:]}_FAST", found.argval[1])]
        for name, argument in parts:
            if name not in _SKIPPED and not (name == "LOAD_FAST" and argument in cells):  # 3.13's LOAD_CLOSURE
                yield _Instruction(_NAMES.get(name, name), argument, lines.get(found.offset), is_target)
                is_target = False


def parameters_of(code: CodeType) -> tuple[str, ...]:
    variadic = bool(code.co_flags & inspect.CO_VARARGS) + bool(code.co_flags & inspect.CO_VARKEYWORDS)
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + variadic]


class _Reader:
    def __init__(self, code: CodeType) -> None:
        self._code = [*_instructions(code)]
        self._at = 0
        self._given = {*parameters_of(code), *code.co_freevars}
        self._locals = set(code.co_varnames) - set(code.co_cellvars)
        self._stores = Counter(item.argument for item in self._code if item.name == "store")
        self._aliases: dict[str, Read] = {}  # locals that only ever hold one chain's value
        self._loaded: set[str] = set()
        self.reads: list[Read] = []
        while self._at < len(self._code):
            self._at += 1
            self._read(self._code[self._at - 1])

    def _ahead(self, *names: str) -> list[Any]:
        """Return the arguments of the next instructions, if they are those named and no jump leads among them."""
        found = self._code[self._at : self._at + len(names)]
        fits = tuple(item.name for item in found) == names and not any(item.is_target for item in found)
        return [item.argument for item in found] if fits else []

    def _key(self, *after: str) -> Step | None:
        if found := self._ahead("constant", *after):
            return Step("item", found[0])
        if (found := self._ahead("local", *after)) and found[0] in self._given and not self._stores[found[0]]:
            return Step("variable", found[0])
        return None

    def _steps(self) -> Iterator[Step]:
        while True:
            if found := self._ahead("attribute"):
                self._at += 1
                call = self._ahead("constant", "call") or self._ahead("constant", "constant", "call")
                yield Step("get", call[0]) if call and found == ["get"] else Step("attribute", found[0])
            elif key := self._key("BINARY_SUBSCR"):
                if key.kind == "variable":
                    self.reads.append(Read("local", key.key, (), "escape", self._code[self._at].line))
                self._at += 2
                yield key
            else:
                return

    def _read(self, first: _Instruction) -> None:
        name, argument, line, _ = first
        if name == "global" and argument in ("getattr", "hasattr", "type"):
            self._builtin(argument, line)
        elif name in ("local", "global"):
            self._chain(first)
        elif name == "IMPORT_NAME":
            level = self._code[self._at - 3].argument
            self.reads.append(Read("import", "." * (level if type(level) is int else 0) + argument, (), "escape", line))
        elif name in ("attribute", "LOAD_SUPER_ATTR", "IMPORT_FROM"):
            self._add(Read("any", "", (Step("attribute", argument),), "escape", line))
        elif name == "store" and argument in self._given - self._locals:
            self.reads.append(Read("any", argument, (), "store", line))
        elif name == "IS_OP":
            left, right = self._code[max(self._at - 3, 0)], self._code[self._at - 2]
            if right.name != "constant":
                self.reads.append(Read("any", "", (), "is", line))
            elif left.name == "local" and type(right.argument) is bool:  # as much a test of type as of value
                self.reads += [read._replace(use="type") for read in self._start(left) if read.scope == "local"]
        elif name == "MATCH_CLASS" or (name == "constant" and type(argument) is str and _FIELD.search(argument)):
            self.reads.append(Read("any", "", (), "reflect", line))

    def _add(self, read: Read) -> None:
        self.reads.append(read)
        names = {step.key for step in read.steps if step.kind == "attribute"}
        if read.scope == "global":
            names.add(read.name)
            if read.name in ("locals", "eval", "exec"):
                self.reads += [Read("local", name, (), "escape", read.line) for name in sorted(self._given)]
        if names & _REFLECTION:
            self.reads.append(Read("any", "", (), "reflect", read.line))

    def _start(self, first: _Instruction) -> list[Read]:
        """Return the chains for which a variable may stand."""
        scope, name, line, _ = first
        self._loaded.add(name)
        if scope == "global":
            return [Read(scope, name, (), "escape", line)]
        if name in self._aliases:
            return [self._aliases[name]._replace(line=line)]
        scopes = ["local"] * (name in self._given) + ["any"] * (name not in self._given or self._stores[name] > 0)
        return [Read(scope, name, (), "escape", line) for scope in scopes]

    def _builtin(self, name: str, line: int | None) -> None:
        """`getattr(chain, "name")` is one more link, and `type(chain)` tells a traced number from a real one."""
        at, starts = self._at, []
        steps: tuple[Step, ...] = ()
        if self._ahead("local") or self._ahead("global"):
            self._at += 1
            starts, steps = self._start(self._code[at]), tuple(self._steps())
        named = self._ahead("constant", "call") or self._ahead("constant", "constant", "call")
        if name != "type" and starts and named and type(named[0]) is str:
            self.reads.append(Read("global", name, (), "reach", line))
            for start in starts:
                self._add(start._replace(steps=(*start.steps, *steps, Step("attribute", named[0])), use="probe"))
            return
        if name == "type" and self._code[at].name != "call":  # not `isinstance(x, type)`
            known = starts if self._ahead("call") else []
            self.reads += [read._replace(use="type") for read in known or [Read("any", "", (), "type", line)]]
        self._at = at
        self._add(Read("global", name, (), "escape", line))

    def _chain(self, first: _Instruction) -> None:
        starts, steps = self._start(first), tuple(self._steps())
        chains = [start._replace(steps=start.steps + steps) for start in starts]
        if not steps and self._ahead("constant", "arithmetic", "store")[2:] == [first.argument]:
            return  # a counter
        stored = self._ahead("store")
        is_alias = bool(stored) and len(chains) == 1 and self._is_local_once(stored[0])
        if is_alias:
            self._aliases[stored[0]] = chains[0]
        is_updated = bool(self._ahead("copy", "attribute"))  # as in `self.count += 1`
        key = (
            self._key("STORE_SUBSCR")
            or self._key("copy", "copy", "BINARY_SUBSCR")
            or self._key("copy", "BINARY_SUBSCR")
        )
        is_place = is_alias or is_updated or key or self._ahead("STORE_ATTR")
        self._at += 2 * is_updated
        for chain in chains:
            self._add(chain._replace(use="reach" if is_place else "escape"))

    def _is_local_once(self, name: str) -> bool:
        return self._stores[name] == 1 and name in self._locals and name not in self._given | self._loaded


@lru_cache(4096)
def _cached(code: CodeType, lines: bytes) -> tuple[Read, ...]:
    return tuple(_Reader(code).reads)


def reads_of(code: CodeType) -> tuple[Read, ...]:
    return _cached(code, code.co_linetable)  # before Python 3.11, code that differs only in its lines is equal
