"""The cube root, and the complex square root."""

import math

from tiops._math.coefficients import roots as fitted
from tiops._scalar.complexes import Complex
from tiops._scalar.floats import Float
from tiops._scalar.pairs import exact_product
from tiops._scalar.values import integer, select

_OFFSET = 400  # three times this makes any exponent positive


def cbrt(x: Float) -> Float:
    """A polynomial gives half of the digits, and Newton's step on an exact residual the rest. Within 0.6 ULP."""
    mantissa, exponent = x.split()
    third = ((exponent + 3 * _OFFSET) * (2**16 // 3 + 1) >> 16) - _OFFSET
    left = exponent - third * 3
    factor = select(left == 0, 1.0, select(left == 1, x.constant(2 ** (1 / 3)), 2 ** (2 / 3)))
    root = (mantissa - 1.0).polynomial(fitted.CBRT[x.precision]) * factor
    square = exact_product(root, root)
    cube = square * root
    residual = mantissa.mul_add(x.power_of_two(left), -cube.high) - cube.low
    root = (root + residual.rough_divide(square.high * 3.0)) * x.power_of_two(third)
    return select(x.is_zero() | ~x.is_finite(), x, root.with_sign_of(x))


def complex_sqrt(z: Complex) -> Complex:
    """The larger part is sqrt((|z| + |x|) / 2), in which nothing cancels, and the other is y over twice that.

    z is first scaled near 1 by a power of 4. Within 3 ULP of the modulus.
    """
    half = z.larger().split()[1] >> 1 if z.real.overflows else integer(0)
    w = z.scaled(half * -2)
    size = w.real.mul_add(w.real, w.imag * w.imag).sqrt()
    larger = ((size + abs(w.real)) * 0.5).sqrt() * size.power_of_two(half)
    larger = select(z.is_infinite(), math.inf, select(z.is_zero(), 0.0, larger))
    smaller = select(z.is_zero() | z.imag.is_infinite(), larger, abs(z.imag) / (larger * 2.0))
    left = z.real.sign_bit()
    return Complex(select(left, smaller, larger), select(left, larger, smaller).with_sign_of(z.imag))
