"""Numbers that are known only when a graph runs, such as a float argument of a jitted function.

Arithmetic between them is recorded, and done by Python at each run. So it rounds as it does without a graph.
"""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

import numpy as np

from tiops._compiler.graph import Node, Var, parameter, spec_of_number
from tiops._compiler.primitives import PythonCall, constant
from tiops._errors import TraceError

_NUMBERS = (bool, int, float, complex, np.generic)


def is_asked_by_user() -> bool:
    """Whether the method that calls this was itself called for the user's code, and not for tiops's.

    tiops keys its own tables by traced values, and must be able to tell them from real ones.
    """
    frame = sys._getframe(1).f_back
    while frame is not None:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package not in ("abc", "weakref", "_weakrefset"):
            return package != "tiops"
        frame = frame.f_back
    return True


def _binary(function: Callable[[Any, Any], Any], *, swapped: bool = False) -> Callable[[Symbol, Any], Any]:
    def method(self: Symbol, other: Any) -> Any:
        if not isinstance(other, (Symbol, *_NUMBERS)):
            return NotImplemented
        return compute(function, other, self) if swapped else compute(function, self, other)

    return method


def _unary(function: Callable[[Any], Any]) -> Callable[[Symbol], Any]:
    return lambda self: compute(function, self)


class Symbol:
    """Stands for a variable of a graph, which by default is a new input. `example` is a value of the right type."""

    __slots__ = ("example", "var")

    def __init__(self, example: Any, var: Var | None = None) -> None:
        self.example = example
        self.var = var or parameter(spec_of_number(example))

    @classmethod
    def of(cls, example: Any, function: Callable[..., Any], operands: Iterable[Any]) -> Symbol:
        """Return a symbol for `function(*operands)`."""
        node = Node(PythonCall(function, type(example)), map(var_of_number, operands), [spec_of_number(example)])
        return cls(example, node.result)

    __add__, __radd__ = _binary(operator.add), _binary(operator.add, swapped=True)
    __sub__, __rsub__ = _binary(operator.sub), _binary(operator.sub, swapped=True)
    __mul__, __rmul__ = _binary(operator.mul), _binary(operator.mul, swapped=True)
    __truediv__, __rtruediv__ = _binary(operator.truediv), _binary(operator.truediv, swapped=True)
    __floordiv__, __rfloordiv__ = _binary(operator.floordiv), _binary(operator.floordiv, swapped=True)
    __mod__, __rmod__ = _binary(operator.mod), _binary(operator.mod, swapped=True)
    __pow__, __rpow__ = _binary(operator.pow), _binary(operator.pow, swapped=True)
    __and__, __rand__ = _binary(operator.and_), _binary(operator.and_, swapped=True)
    __or__, __ror__ = _binary(operator.or_), _binary(operator.or_, swapped=True)
    __lt__, __le__, __gt__, __ge__ = map(_binary, (operator.lt, operator.le, operator.gt, operator.ge))
    __neg__, __pos__, __abs__ = _unary(operator.neg), _unary(operator.pos), _unary(abs)
    conjugate = _unary(operator.methodcaller("conjugate"))
    real = property(_unary(operator.attrgetter("real")))
    imag = property(_unary(operator.attrgetter("imag")))

    def __eq__(self, other: object) -> Any:
        return _binary(operator.eq)(self, other)

    def __ne__(self, other: object) -> Any:
        return _binary(operator.ne)(self, other)

    def __hash__(self) -> int:
        return self._unknown() if is_asked_by_user() else object.__hash__(self)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `isinstance` answers as it would for the real number."""
        return type(self.example) if is_asked_by_user() else type(self)

    def __deepcopy__(self, memo: object = None) -> Symbol:
        return self

    __copy__ = __deepcopy__

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "__call__" and not options and all(isinstance(item, (Symbol, *_NUMBERS)) for item in inputs):
            return compute(ufunc, *inputs)
        if any(isinstance(item, np.ndarray) for item in inputs):
            raise TraceError(f"np.{ufunc.__name__}: a traced number cannot meet a NumPy array; use tiops.asarray on it")
        return NotImplemented

    def _unknown(self, *arguments: object, **options: object) -> NoReturn:
        raise TraceError(
            "a float argument is traced, so its value cannot be read, as `if`, `float`, `math` and sets do; choose "
            "with tiops.where, use tiops's functions or NumPy's ufuncs on it, or close over it to make it a constant"
        )

    def __bool__(self) -> NoReturn:
        self._unknown()

    def __float__(self) -> NoReturn:
        self._unknown()

    def __index__(self) -> NoReturn:
        self._unknown()

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        self._unknown()

    def __round__(self, digits: object = None) -> NoReturn:
        self._unknown()

    def __format__(self, spec: str) -> str:
        return self._unknown() if spec else repr(self)

    def __repr__(self) -> str:
        return f"<traced {type(self.example).__name__}>"


def example_of(item: Any) -> Any:
    """Return something of the type that a number, or a symbol for one, has when the graph runs."""
    return item.example if isinstance(item, Symbol) else item


def var_of_number(item: Any) -> Var:
    return item.var if isinstance(item, Symbol) else constant(item)


def compute(function: Callable[..., Any], *operands: Any) -> Any:
    """Return `function(*operands)`, or a symbol for it. The function's type of result must not depend on values."""
    first = next((item for item in operands if isinstance(item, Symbol)), None)
    if first is None:
        return function(*operands)
    return type(first).of(function(*map(example_of, operands)), function, operands)
