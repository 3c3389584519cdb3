"""The standard draws of `default_rng` that need no loop. They are part of the streams: never change a step.

Each takes a seed, a block offset, an index, its parameters and the result's format, and works in float64.
"""

from tiops._math.random import philox
from tiops._math.random.portable import exp, log, log1p, sine, single_log
from tiops._scalar.floats import Float
from tiops._scalar.formats import FloatFormat, Format, float_from_bits
from tiops._scalar.precision import DOUBLE
from tiops._scalar.values import Bool, Int, Value, select

_QUARTER_TURN = 1 << 62


def fraction(bits: Int) -> Float:
    """Return an odd multiple of 2**-53 in (0, 1), from the top 52 of 64 bits."""
    return float_from_bits(bits >> 12 | DOUBLE.one) - (1 - 2.0**-53)


def halves(seed: Int, offset: Int, number: Int) -> tuple[Int, Int]:
    """Return a block as two uint64s."""
    a, b, c, d = philox.block(seed, offset, number)
    return philox.joined(a, b), philox.joined(c, d)


def _bits(seed: Int, offset: Int, index: Int) -> Int:
    return philox.joined(*philox.two_words(seed, offset, index))


def _negated(x: Float, sign: Int) -> Float:
    """Flip the sign by the top bit of an integer."""
    return x.with_bits(x.bits ^ sign & DOUBLE.sign)


def _sine(phase: Int) -> Float:
    """Return the sine of `phase / 2**64` turns. Folding the bits into a quarter turn is exact."""
    falls = ((phase << 1).signed() >> 63).unsigned()
    return _negated(sine(fraction(phase << 2 ^ falls)), phase)


def box_muller(bits: Int, phase: Int) -> Float:
    """Return a normal number that is never 0, and at most 8.57 in size."""
    return (log(fraction(bits)) * -2.0).sqrt() * _sine(phase)


def normal(seed: Int, offset: Int, index: Int, stored: Format) -> Float:
    """Two neighbours share a radius, and take the sine and the cosine."""
    bits, phase = halves(seed, offset, (index | 1) >> 1)
    return box_muller(bits, phase + (index.to("u64") << 63 >> 1))


def exponential(seed: Int, offset: Int, index: Int, stored: FloatFormat) -> Float:
    return -(log if stored.precision is DOUBLE else single_log)(fraction(_bits(seed, offset, index)))


def gumbel(seed: Int, offset: Int, index: Int, stored: FloatFormat) -> Float:
    return -log(exponential(seed, offset, index, stored))


def laplace(seed: Int, offset: Int, index: Int, stored: Format) -> Float:
    bits = _bits(seed, offset, index)
    return _negated(log(fraction(bits << 1)), bits)


def logistic(seed: Int, offset: Int, index: Int, stored: Format) -> Float:
    u = fraction(_bits(seed, offset, index))
    return log(u / (1.0 - u))


def cauchy(seed: Int, offset: Int, index: Int, stored: Format) -> Float:
    phase = _bits(seed, offset, index)
    return _sine(phase) / _sine(phase + _QUARTER_TURN)


def _trials(bits: Int, p: Float) -> Int:
    """Count the trials up to the first success. Beyond int64 the count saturates, as NumPy's does."""
    certain: Bool = p >= 1.0
    failures = log(fraction(bits)) / log1p(select(certain, -0.5, -p))
    return select(certain, 0, abs(failures).truncated_to("i64").at_most(2**63 - 2)) + 1


def geometric(seed: Int, offset: Int, index: Int, p: Float, stored: Format) -> Value:
    return _trials(_bits(seed, offset, index), p)


def logseries(seed: Int, offset: Int, index: Int, p: Float, stored: Format) -> Value:
    """It is geometric, with the chance `(1 - p)**u` of success (Kemp, 1981)."""
    first, second = halves(seed, offset, index)
    return _trials(first, exp(fraction(second) * log1p(-p)))


def wald(z: Float, u: Float, shape: Float) -> Float:
    """Take a normal and a uniform number to an inverse Gaussian one of mean 1 (Michael, Schucany and Haas, 1976).

    The two roots are reciprocals, and the larger is a sum with no cancellation.
    """
    y = z * z / shape * 0.5
    larger = y + 1.0 + y.sqrt() * (y + 2.0).sqrt()
    return select(u * (larger + 1.0) > larger, larger, 1.0 / larger)
