"""Python numbers that are arguments of a vectorized function. They have no dtype until they meet a value that has."""

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np

from tiops._core import tracing
from tiops._core.tensor import Tensor
from tiops._dtypes import DTypeLike
from tiops._errors import TraceError
from tiops._ops import powers
from tiops._ops.conversion import asarray
from tiops._runtime.settings import quietly
from tiops._symbols import Symbol, _binary, _unary, compute, example_of


@dataclass(frozen=True)
class Argument:
    slot: int

    def __call__(self, arguments: Sequence[Any]) -> Any:
        return arguments[self.slot]


@dataclass(frozen=True)
class Literal:
    value: Any = field(compare=False)
    text: str  # tells 1 from 1.0, and 0.0 from -0.0

    def __call__(self, arguments: Sequence[Any]) -> Any:
        return self.value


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


@dataclass(frozen=True)
class _Computed:
    function: _Total
    operands: tuple["Recipe", ...]

    def __call__(self, arguments: Sequence[Any]) -> Any:
        return compute(self.function, *(operand(arguments) for operand in self.operands))


Recipe = Callable[[Sequence[Any]], Any]  # gives a number from a call's arguments; equal recipes give equal numbers


class Number(Symbol):
    """Arithmetic between numbers is done on the host at each call, as it would be without `vectorize`."""

    __slots__ = ("owner", "recipe")
    owner: Any  # the tracer
    recipe: Recipe

    def __init__(self, example: Any, function: Callable[..., Any] | None = None, operands: Iterable[Any] = ()) -> None:
        super().__init__(type(example)(1))  # so that no example is divided by zero
        self.owner = tracing.current.get()
        if function is not None:
            self.recipe = _Computed(_Total(function, type(example)), tuple(map(recipe_of, operands)))

    @staticmethod
    def argument(kind: type, slot: int) -> "Number":
        number = Number(kind(1))
        number.recipe = Argument(slot)
        return number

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


def recipe_of(item: Any) -> Recipe:
    if not isinstance(item, Symbol):
        return Literal(item, f"{type(item).__name__} {item.tobytes() if isinstance(item, np.generic) else item!r}")
    if not isinstance(item, Number) or item.owner is not tracing.current.get():
        raise TraceError("vectorize: the function closes over a traced number; pass it as an argument")
    return item.recipe
