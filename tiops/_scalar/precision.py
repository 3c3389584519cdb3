"""The binary floating-point layouts, and rounding into them with integer arithmetic."""

from dataclasses import dataclass

from tiops._scalar.values import Int, select


@dataclass(frozen=True)
class Precision:
    width: int
    fraction_bits: int

    @property
    def digits(self) -> int:
        return self.fraction_bits + 1

    @property
    def bias(self) -> int:
        return (1 << (self.width - self.digits - 1)) - 1

    @property
    def word(self) -> str:
        """The integer type in which a kernel holds the bits."""
        return f"u{max(self.width, 32)}"

    # The rest are bit patterns.

    @property
    def sign(self) -> int:
        return 1 << (self.width - 1)

    @property
    def smallest_normal(self) -> int:
        return 1 << self.fraction_bits

    @property
    def one(self) -> int:
        return self.bias << self.fraction_bits

    @property
    def infinity(self) -> int:
        return self.sign - self.smallest_normal

    @property
    def nan(self) -> int:
        return self.infinity | self.smallest_normal >> 1


HALF = Precision(16, 10)
BRAIN = Precision(16, 7)
SINGLE = Precision(32, 23)
DOUBLE = Precision(64, 52)


def shift_right_sticky(word: Int, count: Int) -> Int:
    """Shift right by any count >= 0, and set the lowest bit if a one fell off. The top bit must be clear."""
    count = count.at_most(word.width - 1)
    shifted = word >> count
    return shifted | (shifted << count != word).to(word.type)


def round_to(precision: Precision, significand: Int, top: int, exponent: Int) -> Int:
    """Return the bits of the float nearest to `significand * 2**(exponent - top)`, ties to even.

    The significand is unsigned, with its leading one at bit `top`, at least two bits more than the precision
    holds, a clear top bit, and its lowest bit set if it is inexact. The result may be subnormal or infinite.
    """
    spare = top - precision.fraction_bits
    field = exponent + (precision.bias - 1)  # one short: adding the leading one completes it
    significand = shift_right_sticky(significand, (-field).at_least(0))
    rounded = (significand + ((1 << spare - 1) - 1) + (significand >> spare & 1)) >> spare
    field = field.clamp(0, 2 * precision.bias).to(precision.word)
    return ((field << precision.fraction_bits) + rounded.to(precision.word)).at_most(precision.infinity)


def unpack(precision: Precision, magnitude: Int) -> tuple[Int, Int]:
    """Split finite non-zero bits without a sign, subnormal or not, into a significand and an exponent.

    The significand has its leading one just above the fraction bits, and the exponent is that bit's.
    """
    field = (magnitude >> precision.fraction_bits).to("i32")
    fraction = magnitude & precision.smallest_normal - 1
    shift = magnitude.leading_zeros() - (magnitude.width - precision.digits)
    subnormal = field == 0
    significand = select(subnormal, magnitude << shift.at_least(0), fraction | precision.smallest_normal)
    return significand, select(subnormal, 1 - shift, field) - precision.bias


def convert_bits(bits: Int, source: Precision, result: Precision) -> Int:
    """Convert between layouts with one rounding. Subnormals are kept, and a NaN stays a NaN."""
    magnitude = bits & source.sign - 1
    significand, exponent = unpack(source, magnitude)
    word = max(source.word, result.word)
    top = int(word[1:]) - 2
    converted = round_to(result, significand.to(word) << top - source.fraction_bits, top, exponent)
    converted = select(magnitude == 0, 0, converted)
    converted = select(magnitude == source.infinity, result.infinity, converted)
    converted = select(magnitude > source.infinity, result.nan, converted)
    return converted | (bits >> source.width - 1).to(result.word) << result.width - 1


def integer_to_bits(value: Int, precision: Precision) -> Int:
    """Return the bits of the float nearest to an integer."""
    magnitude = abs(value).unsigned().to(max(f"u{value.width}", precision.word))
    zeros = magnitude.leading_zeros()
    normalised = magnitude << zeros.at_most(magnitude.width - 1)
    significand = normalised >> 1 | normalised & 1
    bits = round_to(precision, significand, magnitude.width - 2, (magnitude.width - 1) - zeros)
    bits = select(value == 0, 0, bits)
    return select(value < 0, bits | precision.sign, bits) if value.is_signed else bits
