"""Pure operations in the kernel being traced, and which of their results get a variable.

Taichi's expressions are trees, so a result that is used twice is computed twice, and a chain of them grows
exponentially. A variable for every result cures that, but lowering takes time in the square of their number. So
operations wait here until the next statement. Then a result gets a variable only if it is used more than once or
Python can still reach it; the rest are written inline, or dropped if nothing uses them.
"""

import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from tiops._runtime.bindings import core, impl

Code: TypeAlias = Any  # Taichi's C++ expression

NOWHERE = core.DebugInfo("")
_DEEPEST = 24  # inline operations; Taichi recurses over them


class _Operation:
    __slots__ = ("build", "code", "depth", "operands", "result", "uses")

    def __init__(self, result: "Result", build: Callable[..., Code], operands: Sequence[Any]) -> None:
        self.result = weakref.ref(result)
        self.build = build
        self.operands = [item.operation if isinstance(item, Result) else item for item in operands]
        self.code: Code = None
        self.uses = self.depth = 0


class Result:
    """Stands for an operation's result. Any operand that is not a Result is read before the next statement."""

    __slots__ = ("__weakref__", "operation")

    def __init__(self, build: Callable[..., Code], *operands: Any) -> None:
        self.operation = _Operation(self, build, operands)
        _waiting.append(self.operation)


_waiting: list[_Operation] = []


def builder() -> Any:
    return impl.get_runtime().compiling_callable.ast_builder()


def checked(code: Code) -> Code:
    code.type_check(impl.get_runtime().prog.config())
    return code


def bound(code: Code) -> Code:
    """Return a new variable that starts with a value."""
    return checked(builder().expr_var(code, NOWHERE))


def emit_waiting() -> None:
    operations = _waiting[:]
    _waiting.clear()
    for operation in reversed(operations):
        if operation.result() is not None:
            operation.uses = 2
        for operand in operation.operands if operation.uses else ():
            if isinstance(operand, _Operation):
                operand.uses += 1
    for operation in operations:
        if operation.uses:
            inner = [item for item in operation.operands if isinstance(item, _Operation)]
            codes = (item.code if isinstance(item, _Operation) else item for item in operation.operands)
            operation.code = checked(operation.build(*codes))
            operation.depth = 1 + max((item.depth for item in inner), default=0)
            if operation.uses > 1 or operation.depth > _DEEPEST:
                operation.code, operation.depth = bound(operation.code), 0
        operation.operands = []


def forget_waiting() -> None:
    """Drop what an interrupted trace left behind."""
    _waiting.clear()


def code_of(item: Any) -> Code:
    """Return Taichi's expression for an operand of a statement that is about to be emitted."""
    if _waiting:
        emit_waiting()
    return item.operation.code if isinstance(item, Result) else item
