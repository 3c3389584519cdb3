"""Marks the scalar functions that promise an error bound, and not IEEE 754's bits after each step."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from tiops._math.complexes import Complex
from tiops._math.floats import Float
from tiops._math.values import Value


def _each_float(change: Callable[[Float], Float], value: Value) -> Value:
    if isinstance(value, Complex):
        return Complex(change(value.real), change(value.imag))
    return change(value) if isinstance(value, Float) else value


def rounded_once(function: Callable[..., Value]) -> Callable[..., Value]:
    """Return a function that works in the `widened` type of its floats, and rounds its result once."""

    @wraps(function)
    def widened(*operands: Any) -> Value:
        model = getattr(operands[-1], "real", operands[-1])
        return _each_float(model.narrowed, function(*(_each_float(lambda x: x.widened(), item) for item in operands)))

    return widened
