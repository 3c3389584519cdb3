"""Philox4x32-10 (Salmon and others, 2011), and the draws made from it. The streams are a promise: never change them.

A draw is a function of the seed, the call's block offset and the element's index, so it is the same on any device.
"""

from tiops._math.random import variates
from tiops._scalar.control import require
from tiops._scalar.floats import Float
from tiops._scalar.formats import FloatFormat, Format, converted_like, float_from_bits
from tiops._scalar.values import Int, Value, select

MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
KEY_STEPS = 0x9E3779B9, 0xBB67AE85
ROUNDS = 10

BAD_PROBABILITY = "a probability is outside [0, 1] or NaN"


def _halves(value: Int) -> tuple[Int, Int]:
    return value.to("u32"), (value.to("u64") >> 32).to("u32")


def joined(high: Int, low: Int) -> Int:
    return high.to("u64") << 32 | low.to("u64")


def block(seed: Int, offset: Int, number: Int) -> list[Int]:
    """Return the four words whose counter has the 64-bit halves `offset` and `number`."""
    a, b, c, d = *_halves(offset), *_halves(number)
    key_low, key_high = _halves(seed)
    for _ in range(ROUNDS):
        (low_a, high_a), (low_c, high_c) = _halves(a.to("u64") * MULTIPLIERS[0]), _halves(c.to("u64") * MULTIPLIERS[1])
        a, b, c, d = high_c ^ b ^ key_low, low_c, high_a ^ d ^ key_high, low_a
        key_low, key_high = key_low + KEY_STEPS[0], key_high + KEY_STEPS[1]
    return [a, b, c, d]


def _word(seed: Int, offset: Int, index: Int) -> Int:
    a, b, c, d = block(seed, offset, (index | 3) >> 2)  # so written, Mesa sees that neighbours share it
    lane = index.to("u32")
    odd = (lane & 1) != 0
    return select((lane & 2) != 0, select(odd, d, c), select(odd, b, a))


def two_words(seed: Int, offset: Int, index: Int) -> tuple[Int, Int]:
    a, b, c, d = block(seed, offset, (index | 1) >> 1)
    second = (index.to("u32") & 1) != 0
    return select(second, c, a), select(second, d, b)


def bernoulli(seed: Int, offset: Int, index: Int, probability: Float, stored: Format) -> Value:
    """PaddlePaddle's draw on CUDA: compare with float32(word) * 2**-32 + 2**-33, which is in (0, 1]."""
    require((probability >= 0.0) & (probability <= 1.0), BAD_PROBABILITY)
    word = _word(seed, offset, index)
    single = float_from_bits(word)
    # Both halves convert exactly, so the sum is the word rounded once, whatever a GPU's own conversion does.
    rounded = single.from_integer((word >> 16).signed()).mul_add(65536.0, single.from_integer((word & 0xFFFF).signed()))
    draw = converted_like(probability, rounded.mul_add(2.0**-32, 2.0**-33))
    return stored.convert(draw <= probability)


def uniform(seed: Int, offset: Int, index: Int, stored: FloatFormat) -> Float:
    """Return a multiple of 2**-digits in [0, 1): the top bits of a word, or of two words for float64."""
    digits = stored.precision.digits
    word = joined(*two_words(seed, offset, index)) if digits > 32 else _word(seed, offset, index)
    return float_from_bits(word).from_integer((word >> word.width - digits).signed()) * 2.0**-digits


def normal(seed: Int, offset: Int, index: Int, stored: FloatFormat) -> Float:
    """Invert the distribution. Of two words, the top bit is the sign, and the rest, made odd, are 2**64 times the mass
    beyond the result. So it reaches 9.08 in every dtype, and is never 0.
    """
    high, low = two_words(seed, offset, index)
    if stored.precision.digits > 32:
        size = variates.double_quantile(joined(high, low))
    else:
        size = variates.single_quantile(high, low)
    return size.with_bits(size.bits | (high & 1 << 31).to(size.bits.type) << size.bits.width - 32)


def arrival(seed: Int, offset: Int, index: Int, weight: Float, stored: Format) -> Value:
    """Return an integer that is ordered as an exponential wait with this rate, from the upper half of a block."""
    _, _, low, high = block(seed, offset, index)
    return stored.convert(variates.wait(joined(high, low), weight))


def integer(seed: Int, offset: Int, index: Int, low: Int, extent: Int, stored: Format) -> Value:
    """Return `low + floor((extent + 1) * r / 2**128)`, where r is a whole block, lowest word first.

    No value's probability is off by more than 2**-64 of itself, so there is no need for a loop that rejects.
    """
    words = [word.to("u64") for word in block(seed, offset, index)]
    total = list(words)
    for shift, factor in enumerate(_halves(extent)):
        carry = low.constant(0)
        for at, word in enumerate(words, shift):
            column = word * factor.to("u64") + total[at] + carry  # at most 2**64 - 1
            total[at], carry = column & 2**32 - 1, column >> 32
        total.append(carry)
    return stored.convert(low + (total[5] << 32 | total[4]))
