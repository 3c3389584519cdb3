"""Standard draws taken to a mean and a deviation, or between two bounds, with IEEE 754's bits on every device."""

from collections.abc import Callable

from tiops._math.elementary.nextafter import nextafter
from tiops._scalar import target
from tiops._scalar.control import rarely, require
from tiops._scalar.floats import Float, bits_of
from tiops._scalar.formats import FloatFormat
from tiops._scalar.precision import SINGLE, round_to, unpack
from tiops._scalar.values import integer, select

BAD_DEVIATION = "the standard deviation must not be negative or NaN"
BAD_BOUNDS = "the bounds must be finite, with low <= high"

# A standard draw is 0 or at least 2**-63. With parameters that are 0 or at least this, no step is subnormal.
_TINY = bits_of(2.0**-62, SINGLE)


def _without_flushing(usual: Float, first: Float, second: Float, exact: Callable[[], Float]) -> Float:
    """Return `exact()` where a GPU may have flushed a subnormal on the way from two parameters to `usual`."""
    if usual.precision is not SINGLE or target.current().device == "cpu":
        return usual
    return rarely((first.magnitude - 1).at_most(second.magnitude - 1) < _TINY - 1, exact, usual)


def _sum(a: Float, b: Float) -> Float:
    """Add two float32s, subnormal or not. Small ones are scaled up, and a subnormal sum is exact, so it scales back."""
    small = a.magnitude.at_least(b.magnitude) < _TINY  # beside anything larger, a subnormal changes nothing
    lift = select(small, integer(SINGLE.digits), 0)
    return (a.ldexp(lift) + b.ldexp(lift)).ldexp(-lift)


def _product(length: Float, draw: Float) -> Float:
    """Multiply any float32 by a standard draw, in integers, so that a subnormal product is rounded only once."""
    (a, a_exponent), (b, b_exponent) = unpack(SINGLE, length.magnitude), unpack(SINGLE, draw.magnitude)
    product, top = a.to("u64") * b.to("u64"), 2 * SINGLE.fraction_bits + 1
    carry = product >> top
    bits = round_to(SINGLE, product << 1 - carry, top, a_exponent + b_exponent + carry.to("i32"))
    special = length.is_zero() | draw.is_zero() | ~length.is_finite()
    return select(special, length * draw, length.with_bits(bits | (length.bits ^ draw.bits) & SINGLE.sign))


def around(stored: FloatFormat, z: Float, mean: Float, std: Float) -> Float:
    """Return `mean + std * z`, with both steps rounded."""
    require(std >= 0.0, BAD_DEVIATION)
    return _without_flushing(mean + std * z, mean, std, lambda: _sum(mean, _product(std, z)))


def between(stored: FloatFormat, u: Float, low: Float, high: Float) -> Float:
    """Take `u` from [0, 1) to [low, high). A 16-bit result is rounded down, so that each gets its whole step."""
    require(low.is_finite() & high.is_finite() & (low <= high), BAD_BOUNDS)
    fits = (high - low).is_finite()
    scale = select(fits, u.constant(1.0), 0.5)
    x = (low * scale + (high * scale - low * scale) * u) * select(fits, u.constant(1.0), 2.0)
    x = _without_flushing(x, low, high, lambda: _sum(low, _product(_sum(high, -low), u)))
    x = select(x > high, high, select(x < low, low, x))
    near = stored.convert(x)
    return select((near > x) | (near == high), nextafter(stored, near, low), near)
