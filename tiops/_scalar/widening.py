"""Marks the scalar functions that promise an error bound, and not IEEE 754's bits after each step."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from tiops._scalar.complexes import Complex
from tiops._scalar.floats import Float
from tiops._scalar.values import V, Value


def each_float(change: Callable[..., Float], *values: Any) -> Any:
    """Apply a function of floats to some floats, or to their real parts and then to their imaginary ones."""
    if isinstance(values[0], Complex):
        return Complex(change(*(value.real for value in values)), change(*(value.imag for value in values)))
    return change(*values) if isinstance(values[0], Float) else values[0]


def stretched(value: V, factor: Float | float) -> V:
    """Multiply a real or a complex value by a real one."""
    result: V = each_float(lambda part: part * factor, value)
    return result


def rounded_once(function: Callable[..., Value]) -> Callable[..., Value]:
    """Return a function that works in the `widened` type of its floats, and rounds its result once."""

    @wraps(function)
    def widened(*operands: Any) -> Any:
        model = getattr(operands[-1], "real", operands[-1])
        wide = function(*(each_float(lambda x: x.widened(), item) for item in operands))
        return each_float(model.narrowed, wide)

    return widened
