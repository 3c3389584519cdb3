"""Rejection samplers. They are part of the streams: never change a step.

Each function is one attempt, from one block: it takes a seed, a block offset, the block's number and its parameters,
and returns a value and whether that is accepted. A rejected value is the mode, which stands if all `ATTEMPTS` fail.
At least 23% are accepted at any parameters, so that has a chance under 1e-15.

Candidates are float64. The test is float32, which has twice the lanes on a CPU and is native on every GPU. It compares
logarithms that are written without cancellation, so an error of 1e-7 in those is a relative one in a density.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import reduce

from tiops._math.random.inversion import box_muller, fraction, halves
from tiops._math.random.portable import LN2, deviance, exp, expm1, fold, log1p, series, sine_ratio, single, single_log
from tiops._scalar import target
from tiops._scalar.control import Variable, leave_if, repeat
from tiops._scalar.floats import Float, bits_of
from tiops._scalar.formats import float_from_bits
from tiops._scalar.precision import DOUBLE
from tiops._scalar.rounding import floor
from tiops._scalar.values import Bool, Int, V, select

ATTEMPTS = 128
ATTEMPT_SHIFT = 56  # a block's number has the attempt above the element's index
LARGEST_RATE = 2.0**63 - 10 * math.sqrt(2.0**63)  # of a Poisson draw: ten deviations short of int64's end

_SHIFTER = 1.5 * 2.0**52  # adding it rounds to a whole number, which the low bits then hold
# log(k!) = y log(y) - y + log(2 pi) / 2 + rest(y), at y = k + 1/2. From k = 3, the series is within 1e-8.
_STIRLING = -1 / 24, 7 / 2880, -31 / 40320, 127 / 215040
_FIRST_RESTS = [
    math.log(math.factorial(k) / math.sqrt(math.tau)) - (k + 0.5) * (math.log(k + 0.5) - 1) for k in range(3)
]


def first_accepted(attempt: Callable[[Int], tuple[V, Bool]], index: Int, zero: V) -> V:
    """Make an element's attempts in a loop."""
    result = Variable(zero)
    with repeat(ATTEMPTS) as turn:
        result.value, accepted = attempt(index.to("u64") | turn.to("u64") << ATTEMPT_SHIFT)
        leave_if(accepted)
    return result.value


def _least(x: Float, y: Float | float) -> Float:
    return select(x > y, y, x)


def gamma(seed: Int, offset: Int, number: Int, shape: Float) -> tuple[Float, Bool]:
    """For a shape of at least 1: a normal number, shifted and cubed (Marsaglia and Tsang, 2000)."""
    bits, rest = halves(seed, offset, number)
    z, d = box_muller(bits, rest & -(2**32)), shape - 1 / 3
    w = z * (1 / 3 / d.sqrt())
    base = w + 1.0
    # Beyond 1e16 all but one in that many are accepted in any case.
    z32, w32, d32 = single(z), single(w), single(_least(d, 1e16))
    ratio = z32 * z32 * (1 / 6 - w32 * (1 / 9)) - d32 * 3.0 * deviance(w32.constant(1.0), single(base), -w32)
    accepted = ((base > 0.0) & (single_log(fraction(rest << 32)) <= ratio)) | shape.is_nan()
    return d * select(accepted, base * base * base, 1.0), accepted


def _stirling_rest(y: Float) -> Float:
    inverse = 1.0 / y
    rest = inverse * series(inverse * inverse, _STIRLING)
    for k, known in reversed([*enumerate(_FIRST_RESTS)]):
        rest = select(y < k + 1.0, known, rest)
    return rest


def _with_factorial(total: Float, centre: Float, gap: Float) -> Float:
    """Add the change in a log-factorial, less its linear part. For a negative count, add more than any other term."""
    y = centre + gap
    return total + select(y > 0.0, deviance(y, centre, gap) + (_stirling_rest(y) - _stirling_rest(centre)), 1e30)


def _count(
    block: tuple[Int, Int],
    mean: Float,
    variance: Float,
    mode: Float,
    odds: Float,
    rising: Sequence[Float],
    falling: Sequence[Float] = (),
) -> tuple[Int, Bool]:
    """Draw k with a probability in proportion to `odds**k` over some factorials, by a ratio of uniforms (Stadlober).

    Their arguments are `rising` or `falling` with k, and are given at the mode. Only the step from there is rounded, so
    a count beyond 2**53 has all its digits.
    """
    u, v = map(fraction, block)
    above = ((variance + 0.5) * (2 / math.e)).sqrt() + (1.5 - math.sqrt(3 / math.e))
    below = _least(above, mean + 0.5)  # any more would give only negative counts
    shifted = mean - mode + (v * (below + above) - below) / u + _SHIFTER
    step = single(shifted - _SHIFTER)

    ups, downs = [count + 0.5 for count in rising], [count + 0.5 for count in falling]
    tilt = reduce(operator.mul, ups) / reduce(operator.mul, downs, odds)
    cells = [(single(centre), gap) for centres, gap in ((ups, step), (downs, -step)) for centre in centres]
    excess = single_log(u) * 2.0 + step * single_log(tilt)
    accepted = fold(_with_factorial, excess, cells, rolled=target.current().device != "cpu") <= 0.0
    return mode.truncated_to("i64") + select(accepted, shifted.bits - bits_of(_SHIFTER, DOUBLE), 0).signed(), accepted


def poisson(seed: Int, offset: Int, number: Int, rate: Float) -> tuple[Int, Bool]:
    rate = _least(rate, LARGEST_RATE)
    mode = floor(rate)
    return _count(halves(seed, offset, number), rate, rate, mode, rate, [mode])


def _doubles(model: Int, *counts: Int) -> list[Float]:
    return [*map(float_from_bits(model).from_integer, counts)]


def binomial(seed: Int, offset: Int, number: Int, n: Int, p: Float) -> tuple[Int, Bool]:
    """It counts the rarer outcome, whose mean has the digits."""
    flipped, (trials,) = p > 0.5, _doubles(seed, n)
    p = select(flipped, 1.0 - p, p)
    q, mean, mode = 1.0 - p, trials * p, floor((trials + 1.0) * p)
    count, accepted = _count(halves(seed, offset, number), mean, mean * q, mode, p / q, [mode], [trials - mode])
    return select(flipped, n - count, count), accepted


def hypergeometric(seed: Int, offset: Int, number: Int, *counts: Int) -> tuple[Int, Bool]:
    good, bad, drawn = _doubles(seed, *counts)
    total = good + bad
    divisor = select(total > 1.0, total, 1.0)
    mean = drawn * good / divisor
    variance = mean * bad * (total - drawn) / (divisor * select(total > 1.0, total - 1.0, 1.0))
    mode, least = floor((drawn + 1.0) * (good + 1.0) / (total + 2.0)), drawn - bad
    mode = select(mode < least, least, mode)  # by rounding
    cells = [mode, mode - least], [good - mode, drawn - mode]
    return _count(halves(seed, offset, number), mean, variance, mode, mean.constant(1.0), *cells)


def zipf(seed: Int, offset: Int, number: Int, a: Float) -> tuple[Int, Bool]:
    """The whole part of a Pareto number (Devroye, 1986). As in NumPy, the distribution ends where int64 does."""
    u, v = map(fraction, halves(seed, offset, number))
    power = _least(a - 1.0, 1024.0)
    x = floor(exp(log1p(u * expm1(power * (-63 * LN2))) / -power))
    x32, power32 = single(x), single(power)
    share = x32 * expm1(-power32 * log1p(1.0 / x32)) / expm1(power32 * -LN2)
    accepted = (x < 2.0**63) & ((x == 1.0) | (single(v) * share <= 1.0))
    return select(accepted, x.truncated_to("i64"), 1), accepted


def vonmises(seed: Int, offset: Int, number: Int, kappa: Float) -> tuple[Float, Bool]:
    """An angle about 0, by a ratio of uniforms. At x half turns, the density is at most `exp(-2 kappa x**2)`."""
    u, v = map(fraction, halves(seed, offset, number))
    ratio, flat = (v + v - 1.0) / u, 0.5 / math.e
    x = ratio * select(kappa < flat, 1.0, (flat / kappa).sqrt())
    sinc = sine_ratio(single(x))
    is_under = single(_least(kappa, flat) * ratio * ratio) * sinc * sinc <= -single_log(u)
    accepted = ((abs(x) <= 1.0) & is_under) | kappa.is_nan()
    return select(accepted, x * math.pi, 0.0), accepted
