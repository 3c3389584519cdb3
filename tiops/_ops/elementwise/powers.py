"""Powers and roots."""

import math
from typing import Any

import numpy as np

from tiops import _dtypes
from tiops._dispatch import promotion
from tiops._dispatch.apply import apply
from tiops._dispatch.inputs import as_input, device_of
from tiops._dispatch.kinds.elementwise import REALS, Elementwise
from tiops._dispatch.op import spec_of
from tiops._dispatch.symbols import Symbol, example_of
from tiops._math.complex import polar
from tiops._math.elementary import power, roots
from tiops._ops.create.filled import full, zero_gradient
from tiops._ops.elementwise.comparison import either, where
from tiops._ops.elementwise.logarithm import log
from tiops._ops.elementwise.parts import adjoint, real
from tiops._ops.elementwise.rules import differentiated_as, strong_product, tensor_like
from tiops._scalar.complexes import Complex
from tiops._scalar.widening import rounded_once
from tiops._tensor.tensor import Tensor, TensorLike

_INTEGER_TYPES = (int, np.integer)

SQRT = Elementwise(
    name="sqrt",
    promote=promotion.inexact,
    scalar={"f": lambda x: x.sqrt(), "c": rounded_once(roots.complex_sqrt)},
    gradients={"x": lambda g, out: g / adjoint(out + out)},
)


def sqrt(x: TensorLike) -> Tensor:
    """Return the square root, correctly rounded: NaN for a negative real number.

    A complex root is the principal one. On the negative axis, the sign of the zero chooses the side of the cut.
    """
    return apply(SQRT, x)


RSQRT = Elementwise(
    name="rsqrt",
    promote=promotion.inexact,
    scalar={
        "f": rounded_once(lambda x: 1.0 / x.sqrt()),
        "c": rounded_once(lambda z: z.constant(1.0) / roots.complex_sqrt(z)),
    },
    gradients={"x": lambda g, x, out: g * adjoint(out * -0.5 / x)},
)


def rsqrt(x: TensorLike) -> Tensor:
    """Return `1 / sqrt(x)`, within 1.5 ULP."""
    return apply(RSQRT, x)


CBRT = Elementwise(
    name="cbrt",
    promote=promotion.inexact,
    scalar={"f": rounded_once(roots.cbrt)},
    gradients={"x": lambda g, out: g / (out * 3) / out},
)


def cbrt(x: TensorLike) -> Tensor:
    """Return the real cube root, within 1 ULP. That of an exact cube is exact."""
    return apply(CBRT, x)


def over_length(x: TensorLike, length: Tensor) -> Tensor:
    """Divide in a gradient rule by a `hypot`, or by 1 at the origin, so that the gradient there is 0."""
    return x / where(length == 0, 1, length)


def _turning(x: Any, y: Any) -> Tensor:
    """y / hypot(x, y)**2."""
    length = hypot(x, y)
    return over_length(hypot_slope(y, x, length), length)


# The quotient's own derivative, 1 / h - x**2 / h**3, cancels where x is the larger.
_as_hypot_slope = differentiated_as(
    "hypot_slope",
    x=lambda g, x, y: g * (hypot_slope(y, x, hypot(x, y)) * _turning(x, y)),
    y=lambda g, x, y, out: -g * (out * _turning(x, y)),
)


def hypot_slope(x: Any, y: Any, out: Tensor) -> Tensor:
    """x / hypot(x, y), with both halved where the length overflowed."""
    scale = where(out == math.inf, full((), 0.5, out.dtype, device=out.device), 1)
    return _as_hypot_slope(over_length(x * scale, hypot(x * scale, y * scale)), x, y)


HYPOT = Elementwise(
    name="hypot",
    inputs=("x", "y"),
    promote=promotion.inexact,
    scalar={"f": rounded_once(lambda x, y: abs(Complex(x, y)))},
    gradients={
        "x": lambda g, x, y, out: g * hypot_slope(x, y, out),
        "y": lambda g, x, y, out: g * hypot_slope(y, x, out),
    },
)


def hypot(x: TensorLike, y: TensorLike) -> Tensor:
    """Return `sqrt(x**2 + y**2)`, within 1.5 ULP and with no overflow on the way. Its gradient at the origin is 0."""
    return apply(HYPOT, x, y)


SQUARE = Elementwise(
    name="square",
    scalar={REALS: lambda x: x * x, "c": rounded_once(lambda z: z * z)},
    gradients={"x": lambda g, x: g * adjoint(x) * 2},
)


def square(x: TensorLike) -> Tensor:
    """Return `x * x`."""
    return apply(SQUARE, x)


def _log_of_base(x: Any, y: Any, out: Tensor) -> Tensor:
    """log x, but 0 where x is 0 and y is not negative."""
    base = tensor_like(x, out)
    return log(where((base == 0) * (real(tensor_like(y, out)) >= 0), 1, base))


def _term(x: Any, y: Any, logs: int) -> Tensor:
    """x**y * log(x)**logs. Every higher derivative of a power is a sum of these."""
    value = apply(POW, x, y)
    if logs:
        value = value * pow(_log_of_base(x, y, value), logs)
    return _as_term(value, x, y, logs)


def _term_slope(x: Any, y: Any, logs: int) -> Tensor:
    slope = strong_product(y, _term(x, y - 1, logs))
    return slope + _term(x, y - 1, logs - 1) * logs if logs else slope


# A zero factor wins, so that a whole power's derivatives end in zeros even at x = 0.
_as_term = differentiated_as(
    "pow_term",
    x=lambda g, x, y, logs: strong_product(g, adjoint(_term_slope(x, y, logs))),
    y=lambda g, x, y, logs: strong_product(g, adjoint(_term(x, y, logs + 1))),
    logs=None,
)
_as_slope = differentiated_as(
    "pow_slope",
    x=lambda g, x, y: strong_product(g, adjoint(strong_product(y, _term_slope(x, y - 1, 0)))),
    y=lambda g, x, y: strong_product(g, adjoint(_term_slope(x, y, 1))),
)


def _base_gradient(g: Tensor, x: Tensor, y: Any, out: Tensor) -> Tensor:
    """y * x**(y - 1), and 0 where y is 0, even at x = 0."""
    if isinstance(example_of(y), Tensor | complex):
        return g * adjoint(_as_slope(_any_slope(x, y, out), x, y))
    whole = (abs(y) < 2**24) & (y % 1 == 0) & (y != 0)
    slope = either(whole, lambda: y * pow(x, y - 1), lambda: _any_slope(x, y, out))
    return either(y == 0, lambda: zero_gradient(g), lambda: g * adjoint(_as_slope(slope, x, y)))


def _any_slope(x: Tensor, y: Any, out: Tensor) -> Tensor:
    """Here y - 1 may round, and x**(y - 1) may overflow before y shrinks it. So divide `out` by x, if it is normal."""
    size = abs(out)
    usable = (size >= float(np.finfo(out.dtype).smallest_normal)) & (size < math.inf) & (y != 0)
    divided = where(abs(x) < 1, y * out / x, y * (out / x))
    return where(usable, divided, y * pow(where(y == 0, 1, x), y - 1))


def _exponent_gradient(g: Tensor, x: Any, y: Tensor, out: Tensor) -> Tensor:
    return g * adjoint(_as_term(out * _log_of_base(x, y, out), x, y, 1))


POW = Elementwise(
    name="pow",
    may_fault="i",
    inputs=("x", "y"),
    scalar={"iu": power.integer_power, "f": rounded_once(power.power), "c": rounded_once(polar.power)},
    gradients={"x": _base_gradient, "y": _exponent_gradient},
)


def pow(x: TensorLike, y: TensorLike) -> Tensor:
    """Return `x ** y`, within 1 ULP for real floats, with C99's special cases.

    Integers give integers, and a negative integer exponent of one is a ValueError. An integer tensor to a float
    power has the default float dtype. A complex power is the principal one, and its error grows with the exponent:
    about `2 + abs(y) / 16` ULP of the modulus.
    """
    if isinstance(y, _INTEGER_TYPES) and not isinstance(y, Symbol) and (y == 2 or y < 0):
        x = x if type(x) is Tensor else as_input("pow", x, device_of([x]))
        kind = (x._layout.dtype if type(x) is Tensor else _dtypes.promote("pow", [spec_of(x).dtype])).kind
        if y < 0 and kind in "biu":
            raise ValueError(f"pow: {power.NEGATIVE_EXPONENT}")
        if y == 2 and type(y) is int and kind != "b":
            return square(x)
    return apply(POW, x, y)
