"""Free sizes: symbols for numbers that only a feed decides. Python can compare them only while a path is explored."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from tiops._compiler.graph import Node, Var, in_order, parameter, spec_of_number
from tiops._compiler.primitives import Constant, Primitive
from tiops._dispatch.symbols import Symbol, compute, is_asked_by_user
from tiops._errors import TraceError
from tiops._static.paths import ANY_INTEGER, Path, Range
from tiops._static.polynomials import Polynomial

_MOST_VALUES = 2**16

explored: ContextVar[Path | None] = ContextVar("the path that is being explored", default=None)


class NoValue(TraceError):
    """Python asked for the value of a free size."""


@dataclass(eq=False)
class SizeOf(Primitive):
    """Gives its input's size along an axis, or without one the number that it is."""

    name = "size"
    axis: int | None
    range: Range


class Size(Symbol):
    """Arithmetic on free sizes, or one of them itself. Its `example` is always 1, and only tells its type."""

    __slots__ = ()

    def __init__(self, example: Any, var: Var) -> None:
        super().__init__(type(example)(1), var)

    @staticmethod
    def free(var: Var, axis: int | None, range: Range, kind: type = int) -> Size:
        return Size(kind(), Node(SizeOf(axis, range), [var], [spec_of_number(kind())]).result)

    def __eq__(self, other: object) -> Any:
        """As in Paddle, where a free size is -1. Against a real size there is no answer yet."""
        unknown = other is None or isinstance(other, Size) or (type(other) is int and other == -1)
        if unknown and type(self.example) is int and explored.get() is None:
            return True
        return super().__eq__(other)

    def __ne__(self, other: object) -> Any:
        return False if self.__eq__(other) is True else super().__ne__(other)

    def __hash__(self) -> int:
        """On a path, a set would miss that it is equal to another number."""
        return self._unknown() if explored.get() or is_asked_by_user() else object.__hash__(self)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """An op's own code, too, takes it for the number that it stands for."""
        return type(self.example) if type(self.example) in (int, float) else super().__class__

    def __bool__(self) -> bool:  # type: ignore[override]
        path = explored.get() or self._unknown()
        value = normal_form(path, self)
        if value is None:
            value = path.values[self.var.node, "truth"] = path.values.get((self.var.node, "truth"), path.unknown(0, 1))
        return not path.is_zero(value) if isinstance(value, Polynomial) else bool(value)

    def __index__(self) -> int:  # type: ignore[override]
        """A size that is bounded, as that of `x[:3]` is, takes each of its values in turn, from the largest."""
        path = explored.get() or self._unknown()
        while isinstance(value := normal_form(path, self), Polynomial):
            low, high = path.range_of(value)
            if high - low > _MOST_VALUES:
                self._unknown()
            if path.is_zero(value - Polynomial.of(high)):
                return high
        return self._unknown() if value is None else operator.index(value)

    def bit_length(self) -> Any:
        return compute(int.bit_length, self)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __ceil__(self) -> Any:
        return compute(math.ceil, self)

    def __floor__(self) -> Any:
        return compute(math.floor, self)

    def _unknown(self, *arguments: object, **options: object) -> NoReturn:
        raise NoValue(
            "a free size (-1) of a static variable has no value until an Executor runs its Program; use it in "
            "arithmetic, in shapes and as an operand, or give static.data a fixed size"
        )

    def __repr__(self) -> str:
        return "-1" if type(self.example) is int else f"<{type(self.example).__name__} from a free size>"


def unknown_integer() -> Size:
    """Return one of which a path knows nothing."""
    return Size.free(parameter(spec_of_number(0)), None, ANY_INTEGER)


def is_fixed(shape: Sequence[Any]) -> bool:
    return Size not in map(type, shape)


def _nodes(size: Size, is_done: Callable[[Node], bool] = lambda node: False) -> list[Node]:
    """Return the arithmetic that gives a size, down to the free sizes in it."""

    def inputs(node: Node) -> Iterable[Node]:
        return () if isinstance(node.op, SizeOf) else (var.node for var in node.inputs if not is_done(var.node))

    return [] if is_done(size.var.node) else in_order([size.var.node], inputs)


def free_in(item: object) -> list[Var]:
    """Return the free sizes from which an argument is computed."""
    return [node.result for node in _nodes(item) if isinstance(node.op, SizeOf)] if type(item) is Size else []


def evaluate(size: Size, value_of: Callable[[Var], Any]) -> Any:
    """Return a size's value, given those of the variables whose sizes it is computed from."""
    values: dict[Node, Any] = {}
    for node in _nodes(size):
        if isinstance(op := node.op, SizeOf):
            whole = value_of(node.inputs[0])
            values[node] = whole if op.axis is None else whole.shape[op.axis]
        else:
            values[node] = op.function(*(values[var.node] for var in node.inputs)) if node.inputs else op.value
    return values[size.var.node]


_ON_INTEGERS: dict[Callable[..., Any], Callable[..., Any]] = {
    operator.add: lambda path, a, b: a + b,
    operator.sub: lambda path, a, b: a - b,
    operator.mul: lambda path, a, b: a * b,
    operator.neg: lambda path, a: -a,
    operator.floordiv: Path.quotient,
    operator.mod: lambda path, a, b: a - b * path.quotient(a, b),
    abs: lambda path, a: -a if path.is_negative(a) else a,
    operator.lt: lambda path, a, b: path.is_negative(a - b),
    operator.gt: lambda path, a, b: path.is_negative(b - a),
    operator.le: lambda path, a, b: not path.is_negative(b - a),
    operator.ge: lambda path, a, b: not path.is_negative(a - b),
    operator.eq: lambda path, a, b: path.is_zero(a - b),
    operator.ne: lambda path, a, b: not path.is_zero(a - b),
    **dict.fromkeys([operator.pos, int, math.ceil, math.floor], lambda path, a: a),
}


def normal_form(path: Path, size: Size) -> Any:
    """Return what a size is on a path: a number, a polynomial, or None for a float that is not known."""
    for node in _nodes(size, path.values.__contains__):
        path.values[node] = _step(path, node)
    return _simplest(path, path.values[size.var.node])


def _simplest(path: Path, value: Any) -> Any:
    if not isinstance(value, Polynomial):
        return value
    low, high = path.range_of(value)
    return low if low == high else value


def _step(path: Path, node: Node) -> Any:
    op, kind = node.op, np.dtype(node.specs[0].dtype).kind
    if isinstance(op, Constant):
        return op.value
    if isinstance(op, SizeOf):
        return path.unknown(*op.range) if kind in "biu" else None
    operands = [_simplest(path, path.values[var.node]) for var in node.inputs]
    if not any(x is None or isinstance(x, Polynomial) for x in operands):
        return op.function(*operands)
    if op.function in _ON_INTEGERS and all(isinstance(x, Polynomial | int | np.integer) for x in operands):
        return _ON_INTEGERS[op.function](path, *map(as_polynomial, operands))
    return path.unknown(*((0, 1) if kind == "b" else ANY_INTEGER)) if kind in "biu" else None


def as_polynomial(value: Any) -> Polynomial:
    return value if isinstance(value, Polynomial) else Polynomial.of(int(value))
