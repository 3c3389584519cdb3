"""Arithmetic on the parts of float64s, with IEEE 754's special values, and with no overflow or underflow.

A result is within 2**-60 of its size. If the operands have a float64's digits, one that is asked to be `exact` rounds
to the float64 that the true result does.
"""

from dataclasses import replace

from tiops._runtime.codegen import ir
from tiops._scalar.double.parts import FARTHEST, INFINITE, NAN, SIGN, SPARE, ZERO, Parts, from_fixed
from tiops._scalar.double.uint64 import (
    TOP,
    flipped,
    full_product,
    high,
    high_product,
    jammed_right,
    joined,
    low,
    normalised,
    product,
    shifted_right,
    word,
)
from tiops._scalar.floats import bits_of
from tiops._scalar.precision import SINGLE
from tiops._scalar.values import Bool, Int, select


def is_smaller(a: Parts, b: Parts) -> Bool:
    """Compare sizes. Between two zeros or two infinities the answer is arbitrary."""
    return select(a.exponent == b.exponent, a.significand < b.significand, a.exponent < b.exponent)


def _alike(a: Parts, b: Parts) -> bool:
    """Return whether the signs are known to be the same."""
    return a.sign.known is not None and b.sign.known is not None and a.sign.known ^ b.sign.known < SIGN


def by_size(a: Parts, b: Parts) -> tuple[Parts, Parts]:
    """Return the terms of a sum, the larger first. If they are alike in sign, only their exponents count."""
    swap = a.exponent < b.exponent if _alike(a, b) else is_smaller(a, b)
    return select(swap, b, a), select(swap, a, b)


def add(a: Parts, b: Parts, *, exact: bool = False) -> Parts:
    larger, smaller = by_size(a, b)
    return add_smaller(larger, smaller, exact=exact, signs=(a.sign, b.sign))


def add_smaller(larger: Parts, smaller: Parts, *, exact: bool = False, signs: tuple[Int, Int] | None = None) -> Parts:
    """Add terms that are `by_size`. Given their `signs` from before that, the smaller's need not be selected."""
    one, other = signs or (larger.sign, smaller.sign)
    opposed, finite = one ^ other, larger.finite and smaller.finite
    gap = (larger.exponent - smaller.exponent + 1).unsigned()
    first, second = larger.significand >> 1, (jammed_right if exact else shifted_right)(smaller.significand, gap)
    if _alike(larger, smaller):
        significand, shift = normalised(first + second, TOP >> 1)
        return Parts(one, larger.exponent + 1 - shift, significand, finite)
    significand, shift = normalised(flipped(flipped(first, opposed) + second, opposed))
    cancelled = high(significand) == 0
    exponent = select(cancelled, ZERO, larger.exponent + 1 - shift)
    if not finite:
        # NaNs and infinities may cancel as numbers do.
        invalid = select(opposed.signed() < 0, smaller.exponent, 0) > FARTHEST
        exponent = select(larger.is_finite(), exponent, select(invalid, NAN, larger.exponent))
    return Parts(select(cancelled, one & other, larger.sign), exponent, significand, finite)


def _as_product(a: Parts, b: Parts, size: Int) -> Parts:
    """Finish a product, given the upper half of that of the significands."""
    significand, shift = normalised(size, TOP >> 1)
    exponent = (a.exponent + b.exponent + 1 - shift).at_least(ZERO)
    if not (a.finite and b.finite):
        largest = a.exponent.at_least(b.exponent)
        exponent = select(largest < FARTHEST, exponent, select(high(size) == 0, NAN, largest))
    return Parts(word(0) if a.sign is b.sign else a.sign ^ b.sign, exponent, significand, a.finite and b.finite)


def multiply(a: Parts, b: Parts, *, exact: bool = False) -> Parts:
    if not exact:
        return _as_product(a, b, high_product(a.significand, b.significand))
    upper, lower = full_product(a.significand, b.significand)
    return _as_product(a, b, upper | (high(lower) | low(lower)).at_most(1).to("u64"))


def split_product(a: Parts, b: Parts) -> tuple[Parts, Parts]:
    """Return a product's leading 53 bits, and the 64 that follow."""
    upper, lower = full_product(a.significand, b.significand)
    leading = _as_product(a, b, upper & -(1 << SPARE))
    rest = from_fixed(upper << 64 - SPARE | lower >> SPARE, 126 - SPARE - (a.exponent + b.exponent), sign=leading.sign)
    return leading, rest


def _estimate(scale: float, divisor: Int, *, root: bool = False) -> Int:
    """Return `scale` over a word, or over its root, by the float32 unit. The result must be under 2**31."""
    below = ir.cast(divisor.expr, "f32")
    above = ir.bit_cast(word(bits_of(scale, SINGLE)).expr, "f32")
    return Int(ir.cast(ir.compute("div", above, ir.compute("sqrt", below) if root else below), "i32"), "i32").unsigned()


def inverse(divisor: Int, point: int = 127) -> Int:
    """Return `2**point / divisor`, up to 6 too low. It must be between 2**62 and 2**64.

    A guess r that is too low by the share e, under 2**-20, becomes r (1 + e + e**2 + e**3).
    """
    guess = _estimate(2.0 ** (point - 65) * (1 - 2.0**-21), high(divisor)) << 1
    near_one = product(guess, high(divisor)) + (product(guess, low(divisor)) >> 32)
    miss = ~near_one << 128 - point
    short = low(miss >> 12)
    square = high(product(short, short))
    series = miss + (square + (high(product(square, short)) >> 20) >> 8).to("u64")
    return joined(guess, word(0)) + product(guess, high(series)) + (product(guess, low(series)) >> 32)


def _at_least_one(significand: Int) -> Int:
    """Mend an estimate that is a little under 1."""
    return select(high(significand).signed() < 0, significand, TOP)


def _inverted(x: Parts) -> Parts:
    """Return 1 / x, with a significand that may be a little under 1."""
    size = inverse(x.significand | TOP)
    exponent = select(x.is_zero(), INFINITE, select(x.is_nan(), NAN, -1 - x.exponent))
    return Parts(x.sign, exponent, select(x.is_finite(), size, 0))


def reciprocal(x: Parts) -> Parts:
    result = _inverted(x)
    return replace(result, significand=select(x.is_finite(), _at_least_one(result.significand), 0))


def _settled(nearest: Int, remainder: Int) -> Int:
    """Return a significand from 55 bits that are within 1 of it, and a remainder that has the sign of the rest."""
    above = (high(remainder) | low(remainder)).at_most(1).to("u64")
    return select(high(remainder).signed() < 0, (nearest << 9) - 1, nearest << 9 | above)


def divide(a: Parts, b: Parts, *, exact: bool = False) -> Parts:
    if not exact:
        return multiply(a, reciprocal(b))
    factor, smaller = _inverted(b), a.significand < b.significand
    size = high_product(a.significand, factor.significand)
    nearest = select(smaller, size + size, size) + 256 >> 9
    dividend = select(smaller, low(a.significand) << 12, low(a.significand) << 11)
    significand = _settled(nearest, joined(dividend, word(0)) - nearest * (b.significand >> SPARE))
    rough = _as_product(a, factor, select(high(size) == 0, size, TOP))
    return Parts(rough.sign, rough.exponent - smaller.to("i32"), select(high(size) == 0, 0, significand))


def sqrt(x: Parts, *, exact: bool = False) -> Parts:
    """With a guess y for 1 / sqrt(x) and e = 1 - x y**2, under 2**-18, it is x y (1 + e / 2 + 3 e**2 / 8 + ...)."""
    square = select((x.exponent & 1) != 0, x.significand | TOP, (x.significand | TOP) >> 1)  # times 2**62
    guess = _estimate(2.0**46 * (1 - 2.0**-20), high(square), root=True) << 1
    root = product(guess, high(square)) + (product(guess, low(square)) >> 32)
    miss = (TOP >> 1) - 2 - (product(guess, high(root)) + (product(guess, low(root)) >> 32))
    short = low(miss >> 12)
    higher = high(product(high(product(short, short)), high(product(short, 5 << 10)) + (3 << 29))) >> 4
    significand = root + high_product(root, miss + miss + higher.to("u64"), small=True) << 1
    if exact:
        nearest = significand + 256 >> 9
        significand = _settled(nearest, (square << 46) - nearest * nearest)
    else:
        significand = _at_least_one(significand)
    exponent = x.exponent >> 1 if x.finite else select(x.is_finite(), x.exponent >> 1, x.exponent)
    positive = x.sign.known is not None and x.sign.known < SIGN
    exponent = select(x.is_zero(), ZERO, exponent if positive else select(x.sign_bit(), NAN, exponent))
    return Parts(x.sign, exponent, select(x.is_zero(), 0, significand), x.finite and positive)
