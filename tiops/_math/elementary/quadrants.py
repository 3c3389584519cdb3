"""Reduces an angle of any size to the nearest multiple of pi / 2, by Payne and Hanek's method.

An angle is an integer times a power of two. Of the bits of 2 / pi, those that the power lifts to 4 or more only
add whole turns, so the exponent picks a window of three words, and one integer product gives both the quadrant
and the fraction. On the CPU small angles go the same way, since a vector of elements would pay for both sides of a
branch. A GPU's float32 tries `reduced_quickly` first.
"""

from fractions import Fraction

from tiops._scalar.floats import Float, bits_of
from tiops._scalar.pairs import Pair
from tiops._scalar.values import Bool, Int, select

_BITS = 1344  # float64's last window ends before bit 1,232; the rest absorbs the truncation of the series' terms
_WINDOW = 3  # words


def _odd_series(k: int, sign: int) -> Fraction:
    """Return atan(1 / k) for a sign of -1, and atanh(1 / k) for 1."""
    total, power, j = 0, (1 << _BITS) // k, 0
    while power:
        total += sign**j * (power // (2 * j + 1))
        power, j = power // (k * k), j + 1
    return Fraction(total, 1 << _BITS)


LONG_PI = 16 * _odd_series(5, -1) - 4 * _odd_series(239, -1)  # Machin's formula
LONG_LN2 = 2 * _odd_series(3, 1)


def _wide_product(a: Int, b: Int) -> tuple[Int, Int]:
    """Return the high and low words of the product of two unsigned words."""
    if a.width == 32:
        product = a.to("u64") * b.to("u64")
        return (product >> 32).to("u32"), product.to("u32")
    mask = 0xFFFFFFFF
    a_high, a_low, b_high, b_low = a >> 32, a & mask, b >> 32, b & mask
    bottom = a_low * b_low
    first = a_high * b_low + (bottom >> 32)
    second = a_low * b_high + (first & mask)
    return a_high * b_high + (first >> 32) + (second >> 32), second << 32 | bottom & mask


def _shifted(high: Int, low: Int, count: Int) -> Int:
    """Return the high word of a double word that is shifted left by a count in [0, width)."""
    return high << count | low >> 1 >> (high.width - 1) - count


def _window(words: list[Int], offset: Int) -> list[Int]:
    """Return the words that start `offset` bits into a table. Selects vectorise, and a load would not."""
    width = words[0].width
    for level in reversed(range((len(words) - _WINDOW - 1).bit_length())):
        step = 1 << level
        skip = (offset & step * width) != 0
        words = [
            select(skip, words[i + step], word) if i + step < len(words) else word
            for i, word in enumerate(words[: step + _WINDOW])
        ]
    count = (offset & width - 1).to(words[0].type)
    return [_shifted(words[i], words[i + 1], count) for i in range(_WINDOW)]


def _quarter_turns(x: Float, rate: Fraction) -> tuple[Int, Int]:
    """Return |x| * rate * 2 / pi modulo 4, as a double word with two bits before the point."""
    precision, width = x.precision, x.precision.width
    lowest = -(precision.digits + 1)  # the exponent of the smallest number that is not tiny
    first = 2 * rate / LONG_PI * Fraction(2) ** (lowest - precision.fraction_bits + width - 2)
    count = (precision.bias + 1 - lowest) // width + _WINDOW + 1
    table = [x.bits.constant(int(first * 2 ** (width * i)) % 2**width) for i in range(count)]
    offset = ((x.magnitude >> precision.fraction_bits).to("i32") - (precision.bias + lowest)).at_least(0)
    top, middle, bottom = _window(table, offset)

    significand = x.bits & precision.smallest_normal - 1 | precision.smallest_normal
    high, low = _wide_product(significand, middle)
    total = low + _wide_product(significand, bottom)[0]
    return significand * top + high + (total < low).to(high.type), total


def reduced(x: Float, rate: Fraction) -> tuple[Pair, Int]:
    """Return `r` in [-pi / 4, pi / 4] and a quadrant, with |x| * rate = r + quadrant * pi / 2 modulo 2 pi.

    No float is nearer to a multiple of pi / 2 than 2**-30 in float32 or 2**-61 in float64, so at a rate of 1, `r`
    has at least 5 bits more than x. A tiny x (see `is_tiny`) is taken for one just larger than tiny.
    """
    width, digits = x.precision.width, x.precision.digits
    high, low = _quarter_turns(x, rate)
    quadrant = ((high + (1 << width - 3)) >> width - 2).to("i32")
    high, low = high << 2 | low >> width - 2, low << 2
    negative = high.signed() < 0
    high, low = select(negative, ~high, high), select(negative, ~low, low)

    zeros = (high | 1).leading_zeros()
    radians, _ = _wide_product(
        _shifted(high, low, zeros.to(high.type)), x.bits.constant(int(LONG_PI * 2 ** (width - 2)))
    )
    spare = width - digits
    unit = x.power_of_two(1 - width - zeros).negated_if(negative)
    leading, rest = x.from_integer((radians >> spare).signed()), x.from_integer((radians & (1 << spare) - 1).to("i32"))
    return Pair(leading * 2.0**spare * unit, rest * unit), quadrant


def _half_pi_pieces() -> list[Fraction]:
    """Split pi / 2 into four pieces of 8 bits, whose products with 16-bit integers a float32 holds, and the rest."""
    pieces: list[Fraction] = []
    for place in 7, 16, 24, 33:
        pieces.append(Fraction(round((LONG_PI / 2 - sum(pieces)) * 2**place), 2**place))
    return [*pieces, LONG_PI / 2 - sum(pieces)]


def reduced_quickly(x: Float) -> tuple[Pair, Int, Bool]:
    """As `reduced`, for a float32 at a rate of 1, by Cody and Waite's method. Also return where that fails.

    `r` is off by under |x| / 2**57, so it has 4 bits more than x unless it is under |x| / 2**29.
    """
    *exact, last, rest = _half_pi_pieces()
    r = abs(x)
    whole, quadrant = r.nearest_integer(2 / LONG_PI)
    for piece in exact:  # each difference is a multiple of 2**-24 that is under 1, or one of x's last place
        r = whole.mul_add(-piece, r)
    high = whole.mul_add(-last, r)
    low = whole.mul_add(-rest, whole.mul_add(-last, r - high))
    cancels = x.magnitude > high.magnitude + (29 << x.precision.fraction_bits)
    return Pair(high, low), quadrant, cancels | (x.magnitude > bits_of(2.0**16, x.precision))
