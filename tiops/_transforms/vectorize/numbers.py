"""Python numbers that are arguments of a vectorized function. They have no dtype until they meet a value that has."""

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from tiops._compiler.graph import Graph, Node, Var
from tiops._dispatch import interpreters
from tiops._dispatch.symbols import Symbol, _binary, _unary, compute, example_of
from tiops._dtypes import DTypeLike
from tiops._errors import TraceError
from tiops._ops.create.conversion import asarray
from tiops._ops.elementwise import powers
from tiops._runtime.process.settings import quietly
from tiops._tensor.tensor import Tensor


@dataclass(frozen=True)
class _Total:
    """Python's arithmetic, but NumPy's where that raises: the host also computes the paths that are not taken."""

    function: Callable[..., Any]
    kind: type

    def __call__(self, *operands: Any) -> Any:
        try:
            if type(result := self.function(*operands)) is self.kind:
                return result
        except (ArithmeticError, ValueError):
            pass
        with quietly():
            return self.kind(self.function(*map(np.asarray, operands)))


class Number(Symbol):
    """Arithmetic between numbers is done on the host at each call, as it would be without `vectorize`."""

    __slots__ = ("owner",)

    def __init__(self, example: Any, var: Var | None = None) -> None:
        super().__init__(type(example)(1), var)  # so that no example is divided by zero
        self.owner: Any = interpreters.evaluator()

    @classmethod
    def of(cls, example: Any, function: Callable[..., Any], operands: Iterable[Any]) -> Symbol:
        return super().of(example, _Total(function, type(example)), map(checked, operands))

    __xor__, __rxor__ = _binary(operator.xor), _binary(operator.xor, swapped=True)
    __lshift__, __rlshift__ = _binary(operator.lshift), _binary(operator.lshift, swapped=True)
    __rshift__, __rrshift__ = _binary(operator.rshift), _binary(operator.rshift, swapped=True)
    __invert__ = _unary(lambda number: not number if isinstance(number, bool) else ~number)
    conj = Symbol.conjugate

    def __pow__(self, other: Any) -> Any:
        return _power(self, other)

    def __rpow__(self, other: Any) -> Any:
        return _power(other, self)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def __round__(self, digits: object = None) -> Any:
        """As a tensor's: the result keeps its type."""
        if digits is not None:
            raise TypeError(f"round: rounds to whole numbers only, got ndigits={digits!r}; scale before and after")
        return compute(round, self, 0)

    def astype(self, dtype: DTypeLike) -> Tensor:
        return asarray(self, dtype)

    def __bool__(self) -> bool:  # type: ignore[override]
        return bool(self.owner.decide(self))

    def _unknown(self, *arguments: object, **options: object) -> NoReturn:
        raise TraceError(self.owner.unreadable())


def _power(base: Any, exponent: Any) -> Any:
    # In Python the type of an integer's power depends on the exponent's sign. The op raises for a negative one.
    whole = all(isinstance(example_of(item), int | np.integer) for item in (base, exponent))
    if isinstance(base, Tensor) or isinstance(exponent, Tensor) or (whole and isinstance(exponent, Symbol)):
        return powers.pow(base, exponent)
    return compute(operator.pow, base, exponent)


def checked(item: Any) -> Any:
    if isinstance(item, Symbol) and (not isinstance(item, Number) or item.owner is not interpreters.evaluator()):
        raise TraceError("vectorize: the function closes over a traced number; pass it as an argument")
    return item


def evaluate(recipe: Graph, arguments: Sequence[Any]) -> list[Any]:
    """Return the numbers that a graph makes from a call's arguments, which may be traced in their turn."""

    def call(node: Node, operands: list[Any]) -> list[Any]:
        return [compute(node.op.function, *operands) if operands else node.op.value]

    return recipe.evaluate(arguments, call)
