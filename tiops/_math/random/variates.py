"""From random bits to normal numbers and exponential waits. These are part of the streams: never change a step.

The elementary functions and `mul_add` may differ between devices in the last bit. So here are only integers,
conversions and `+ - * /`, and a `mul_add` only where its product is exact.

The normal quantile is sqrt(2) erfinv(x) = x P(w), with w = -log2(1 - x**2), which is at most 62. P has five pieces
of one degree, whose coefficients are selected: so there is no root, and no branch for the tails.
"""

import math
from collections.abc import Sequence
from decimal import Context
from functools import reduce
from typing import TypeVar

from tiops._math.coefficients import draws as fitted
from tiops._scalar import target
from tiops._scalar.floats import Float, bits_of
from tiops._scalar.formats import converted_like, float_from_bits
from tiops._scalar.precision import DOUBLE, SINGLE
from tiops._scalar.values import Bool, Int, select

Number = TypeVar("Number", Int, Float)

PIECES = fitted.BELOW_4, fitted.BELOW_8, fitted.BELOW_16, fitted.BELOW_32, fitted.BELOW_64
STARTS, MIDDLES = (0, 4, 8, 16, 32), (2, 6, 12, 24, 48)
SHIFTS = 4, 4, 3, 2, 1  # log2(64 / width)
SIZES = [int(size * 2**8) for size in (1.25, 2, 3, 4, 6)]  # by which the float64 pieces were divided

# Each power's float64 coefficients, from the highest down. A partial sum is within (-0.1, 0.79), so the lift takes
# it into [1, 2). The last is there already.
LIFT = 1.1875
_CONSTANTS, *_HIGHER = zip(*(table[DOUBLE] for table in PIECES), strict=True)
LIFTED = [*([LIFT + coefficient for coefficient in power] for power in reversed(_HIGHER)), _CONSTANTS]

# With 58 fraction bits: log2(1 + 2**-shift), for which the system's own logarithm is too short, and a series.
_LONG = Context(prec=40)
LOG2_STEPS = [
    round(_LONG.divide(_LONG.ln(2**shift + 1), _LONG.divide(_LONG.ln(2), 2**58))) - (shift << 58) for shift in range(9)
]
LOG2_TERMS = [round(coefficient * 2**58) for coefficient in fitted.LOGARITHM[DOUBLE]]


def _by_piece(model: Number, reached: Sequence[Bool], numbers: Sequence[float]) -> Number:
    """Return the number of the last piece that is reached. The first always is, and has no condition."""
    result = model.constant(numbers[0])
    for condition, number in zip(reached, numbers[1:], strict=True):
        result = select(condition, number, result)
    return result


def _polynomial(t: Float, tables: Sequence[Sequence[float]], reached: Sequence[Bool] = ()) -> Float:
    highest, *rest = reversed([*zip(*tables, strict=True)])
    total = _by_piece(t, reached, highest)
    for coefficients in rest:
        total = total * t + _by_piece(t, reached, coefficients)
    return total


def single_quantile(high: Int, low: Int) -> Float:
    """Return the float32 beyond which a normal number lies with probability `bits / 2**64`, within 4 ULP.

    The bits are the lower 63 of two words, made odd.
    """
    model, central = float_from_bits(high), (high & 1 << 30) != 0
    # s is the smaller of x and 1 - x. It is summed from parts that convert exactly, however a GPU rounds.
    flip = ((high << 1).signed() >> 31).unsigned()
    high, low = (high ^ flip) & 2**30 - 1, low ^ flip | 1
    parts = high >> 6, (high & 63) << 18 | low >> 14, low & 2**14 - 1
    top, middle, bottom = (model.from_integer(part.signed()) for part in parts)
    s = top.mul_add(2.0**24, bottom.mul_add(2.0**-14, middle)) * 2.0**-49
    product = s * select(central, s, 2.0 - s)
    bits = select(central, 1.0 - product, product).bits

    above = (bits - bits_of(math.sqrt(0.5), SINGLE)).signed()
    d = 1.0 - model.with_bits(bits - (above & -SINGLE.smallest_normal).unsigned())
    w = d * _polynomial(d, [fitted.LOGARITHM[SINGLE]]) - model.from_integer(above >> SINGLE.fraction_bits)
    reached = [w.bits.signed() >= bits_of(start, SINGLE) for start in STARTS[1:]]
    ratio = _polynomial(w - _by_piece(w, reached, MIDDLES), [table[SINGLE] for table in PIECES], reached)
    return select(central, s, 1.0 - s) * ratio


def _halves(value: Int) -> tuple[Int, Int]:
    """By way of 32 bits, so that a compiler sees that a product of two halves is one instruction."""
    return (value >> 32).to("u32").to("u64"), value.to("u32").to("u64")


def _high_product(a: Int, b: Int) -> Int:
    """Return the upper half of a 128-bit product, up to 2 too low."""
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    return a_high * b_high + (a_high * b_low >> 32) + (a_low * b_high >> 32)


def _normalised(bits: Int) -> tuple[Int, Int]:
    """Shift a uint64 that is not 0 until its top bit is set. Return it, and how far that was."""
    zeros = bits.leading_zeros().unsigned().to("u64")
    return bits << zeros, zeros


def _minus_log2(m: Int) -> Int:
    """Return -log2(m) with 58 fraction bits, for an m in [1/4, 1) with 64.

    By Briggs's method: m is multiplied by each 1 + 2**-shift that keeps it below 1, and ends within 2**-8 of that.
    """
    total = m.constant(0)
    for shift, logarithm in enumerate(LOG2_STEPS):
        larger = m + (m >> shift)
        fits = larger > m
        m, total = select(fits, larger, m), select(fits, total + logarithm, total)
    return total + reduce(lambda series, term: _high_product(series + term, ~m), reversed(LOG2_TERMS), m.constant(0))


def _nearest_sum(q: Int, t: Int, term: Int) -> Int:
    """Return `q * t / 2**64 + term`, rounded to nearest even. `q` and `t` are in two's complement."""
    (q_high, q_low), (t_high, t_low) = _halves(q), _halves(t)
    bottom = q_low * t_low
    first = q_high * t_low + (bottom >> 32)
    second = q_low * t_high + _halves(first)[1]
    unsigned = q_high * t_high + (first >> 32) + (second >> 32)
    floor = unsigned - select(q_high.to("i32") < 0, t, 0) - select(t_high.to("i32") < 0, q, 0) + term
    above_a_tie = (bottom.to("u32") | floor.to("u32") & 1) != 0
    return floor + ((second.to("u32") | above_a_tie.to("u32")) > 2**31).to("u64")


def _lifted_polynomial(way: Int, reached: Sequence[Bool]) -> Int:
    """Return the bits of a float64 piece's value at `way / 2**52 - 1/2`.

    Each step of Horner's rule is lifted into [1, 2), where floats are evenly spaced. So the CPU's fused multiply-add
    and a GPU's fixed point round alike, and each device takes what is quicker there.
    """
    model = float_from_bits(way | DOUBLE.one)
    highest, *rest = (_by_piece(model, reached, terms) for terms in LIFTED)
    if target.current().device == "cpu":
        t = model - 1.5
        return reduce(lambda total, term: (total - LIFT).mul_add(t, term), rest, highest).bits
    fixed, lift = way << 12 ^ 2**63, bits_of(LIFT, DOUBLE)
    return reduce(lambda bits, term: _nearest_sum(bits - lift, fixed, term.bits), rest, highest.bits)


def double_quantile(bits: Int) -> Float:
    """As `single_quantile`, in float64 and within 3 ULP."""
    beyond, within = bits & 2**63 - 1 | 1, ~bits & 2**63 - 1 | 1  # 1 - x and x, with 63 fraction bits
    (b, b_zeros), (x, x_zeros) = _normalised(beyond), _normalised(within)
    # The two factors had 63 fraction bits. Adding 2**7 rounds w to the 52 bits of the way through a short piece.
    w = _minus_log2(_high_product(b, within | 2**63)) + (b_zeros << 58) - (2**59 - 2**7)
    reached = [w >= start << 58 for start in STARTS[1:]]
    way = w << _by_piece(w, reached, SHIFTS) >> 12  # the piece's start falls off the top
    significand = _lifted_polynomial(way, reached) - (DOUBLE.one - DOUBLE.smallest_normal)
    ratio = significand * _by_piece(w, reached, SIZES)  # with 60 fraction bits
    size = converted_like(float_from_bits(bits), _high_product(x, ratio))
    return size.with_bits(size.bits - (x_zeros + 59 << DOUBLE.fraction_bits))


def wait(bits: Int, weight: Float) -> Int:
    """Return a signed integer as wide as the weight, which is ordered as `-log(1 - u) / weight` is.

    `u` is `bits / 2**64`, rounded as the weight is and kept from 1. The integer is the bits of the quotient, with
    the sign bit taken for the exponent, so that it cannot overflow.
    """
    precision = weight.precision
    survival, zeros = _normalised(~(converted_like(weight, bits) * (1 - 2.0**-24)).truncated_to("u64"))
    standard = converted_like(weight, _minus_log2(survival) + (zeros << 58) | 1)
    mantissa, exponent = weight.split(0.5)
    key = (standard / mantissa).bits - precision.one - (exponent.to(precision.word) << precision.fraction_bits)
    return select(weight.is_zero(), precision.sign - 1, key).signed()
