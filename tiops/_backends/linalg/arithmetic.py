"""The steps of an elimination, on real or complex numbers. Unlike a GPU's own, they keep float32's subnormals."""

import operator
from typing import Any

from tiops._scalar.complexes import Complex
from tiops._scalar.control import rarely
from tiops._scalar.floats import Float, bits_of
from tiops._scalar.hardware import GuardedFloat
from tiops._scalar.precision import SINGLE
from tiops._scalar.values import Int, select
from tiops._scalar.widening import each_float, rounded_once

_TINY = bits_of(2.0**-51, SINGLE)  # larger numbers, and their products, are multiples of the smallest normal one


def wide(x: Any) -> Any:
    """Return a number in the type in which a sum of several terms is quickest."""
    return each_float(lambda part: part.widened(), x)


def _unflushed(x: Float, a: Float, b: Float, usual: Float) -> Float:
    (a_mantissa, a_exponent), (b_mantissa, b_exponent) = a.split(), b.split()
    top = x.split()[1].at_least(a_exponent + b_exponent)
    product = (a_mantissa * b_mantissa).scaled((a_exponent + b_exponent - top).at_least(-SINGLE.bias))
    difference = (x.ldexp(-top) - product.negated_if(a.sign_bit() ^ b.sign_bit())).ldexp(top)
    return select(a.is_finite() & b.is_finite(), select(a.is_zero() | b.is_zero(), x, difference), usual)


def minus_product(x: Any, a: Any, b: Any) -> Any:
    """Return `x - a * b`. The product is rounded, so that a row which is a multiple of another often leaves zeros."""
    if isinstance(x, Complex):
        real = minus_product(minus_product(x.real, a.real, b.real), -a.imag, b.imag)
        return Complex(real, minus_product(minus_product(x.imag, a.real, b.imag), a.imag, b.real))
    usual = x - a * b
    if not isinstance(x, GuardedFloat) or x.precision is not SINGLE:
        return usual
    least = (a.magnitude - 1).at_most(x.magnitude - 1).at_most(b.magnitude - 1)  # that of a zero wraps
    return rarely(least < _TINY, lambda: _unflushed(x, a, b, usual), usual)


def quotient(x: Any, y: Any) -> Any:
    return rounded_once(operator.truediv)(x, y) if isinstance(x, Complex) else x / y


def multiplier(x: Any, pivot: Any) -> Any:
    """Return what eliminates x. Below a pivot of zero there are only zeros, which stay."""
    factor = quotient(x, select(pivot.is_zero(), 1.0, pivot))
    wide(factor)  # which takes a float64 apart here, and not in each turn of the loop that uses it
    return factor


def pivot_size(x: Any) -> Int:
    """Return an integer that orders pivots as LAPACK does: by the sum of their parts' sizes. A NaN is the largest."""
    if isinstance(x, Complex):
        x = minus_product(abs(x.real), x.real.constant(-1.0), abs(x.imag))
    return x.magnitude  # type: ignore[no-any-return]
