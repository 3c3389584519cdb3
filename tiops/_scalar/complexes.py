"""A complex value: two floats of any one format."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from tiops._runtime.codegen import ir
from tiops._scalar.control import rarely
from tiops._scalar.floats import Float
from tiops._scalar.values import Bool, Int, Value, integer, select

if TYPE_CHECKING:
    from typing_extensions import Self


class Complex(Value):
    def __init__(self, real: Float, imag: Float) -> None:
        self.real = real
        self.imag = imag

    def parts(self) -> list[Int | Bool]:
        return self.real.parts() + self.imag.parts()

    def rebuilt(self, parts: Iterator[ir.Expr]) -> Self:
        return type(self)(self.real.rebuilt(parts), self.imag.rebuilt(parts))

    def __repr__(self) -> str:
        return f"Complex({self.real!r})"

    def apart(self, place: int) -> Self:
        return type(self)(self.real.apart(2 * place), self.imag.apart(2 * place + 1))

    def _chosen(self, condition: Bool, other: Self) -> Self:
        return type(self)(select(condition, self.real, other.real), select(condition, self.imag, other.imag))

    def constant(self, number: Any) -> Self:
        return type(self)(self.real.constant(number.real), self.real.constant(number.imag))

    def conjugate(self) -> Complex:
        return Complex(self.real, -self.imag)

    def swapped(self) -> Complex:
        """Return i conj(z). An odd function that commutes with conj is turned by swapping before and after."""
        return Complex(self.imag, self.real)

    def __neg__(self) -> Complex:
        return Complex(-self.real, -self.imag)

    def __add__(self, other: Complex) -> Complex:
        return Complex(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: Complex) -> Complex:
        return Complex(self.real - other.real, self.imag - other.imag)

    def __mul__(self, other: Complex) -> Complex:
        a, b, c, d = self.real, self.imag, other.real, other.imag
        return Complex(a * c - b * d, a * d + b * c)

    def __truediv__(self, other: Complex) -> Complex:
        """Divide. Both sides are scaled near 1 first, so nothing overflows or underflows on the way."""
        (top, top_exponent), (bottom, bottom_exponent) = self._in_range(), other._in_range()
        product = top * bottom.conjugate()
        norm = bottom.real.mul_add(bottom.real, bottom.imag * bottom.imag)
        quotient = Complex(product.real / norm, product.imag / norm).scaled(top_exponent - bottom_exponent)
        finite = self.is_finite() & other.is_finite() & ~other.is_zero()
        return rarely(~finite, lambda: self._divide_by_smith(other), quotient)

    def _divide_by_smith(self, other: Complex) -> Complex:
        """Smith's method, which decides what NumPy gives for infinities, NaNs and a zero divisor."""
        swap = other.real.is_smaller(other.imag)
        top = select(swap, Complex(self.imag, -self.real), self)
        bottom = select(swap, Complex(other.imag, -other.real), other)
        ratio = select(other.is_zero(), 0.0, bottom.imag / bottom.real)
        scale = select(other.is_zero(), math.inf, 1.0 / bottom.imag.mul_add(ratio, bottom.real))
        turned = select(other.is_zero(), top, Complex(top.real + top.imag * ratio, top.imag - top.real * ratio))
        return Complex(turned.real * scale, turned.imag * scale)

    def __abs__(self) -> Float:
        near_one, exponent = self._in_range()
        size = near_one.real.mul_add(near_one.real, near_one.imag * near_one.imag).sqrt().scaled(exponent)
        return select(self.is_infinite(), math.inf, select(self.is_nan(), math.nan, size))

    def __eq__(self, other: Complex) -> Bool:  # type: ignore[override]
        return (self.real == other.real) & (self.imag == other.imag)

    def __ne__(self, other: Complex) -> Bool:  # type: ignore[override]
        return ~(self == other)

    def is_zero(self) -> Bool:
        return self.real.is_zero() & self.imag.is_zero()

    def is_finite(self) -> Bool:
        return self.real.is_finite() & self.imag.is_finite()

    def is_infinite(self) -> Bool:
        return self.real.is_infinite() | self.imag.is_infinite()

    def is_nan(self) -> Bool:
        return self.real.is_nan() | self.imag.is_nan()

    def larger(self) -> Float:
        """Return the size of the larger part."""
        return abs(select(self.real.is_smaller(self.imag), self.imag, self.real))

    def normalised(self) -> tuple[Complex, Int]:
        """Return `z`, whose larger part is in [1, 2), and `e` with `self == z * 2**e`, for a finite value."""
        _, exponent = self.larger().split()
        return self.scaled(-exponent), exponent

    def _in_range(self) -> tuple[Complex, Int]:
        """As `normalised`, where squares could overflow or underflow."""
        return self.normalised() if self.real.overflows else (self, integer(0))

    def scaled(self, exponent: Int) -> Complex:
        """Return `self * 2**exponent`, for a finite value and any exponent."""
        return Complex(self.real.ldexp(exponent), self.imag.ldexp(exponent))
