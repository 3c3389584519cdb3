"""What the incomplete gamma and beta functions share.

Each is a tail of a distribution: a leading factor such as x**a exp(-x) / gamma(a), over a continued fraction. The
factor's logarithm has terms far larger than itself, so it is summed in pairs. The tail that is computed is the one
on x's side of the mean, and the other is 1 less that. With a parameter under 1 that would cancel, for nearly all of
the mass can be at one end. Then the wanted tail is taken at a fixed pivot, and a series adds the stretch up to x.
"""

import math
from collections.abc import Callable

from tiops._math.elementary.exp import expm1
from tiops._math.special.gamma.saddlepoint import SMALLEST_PARAMETER
from tiops._scalar.control import Variable, leave_if, repeat
from tiops._scalar.floats import Float
from tiops._scalar.precision import DOUBLE, SINGLE
from tiops._scalar.values import Bool, Int, select

# The steps needed grow as the smaller parameter's cube root, and the leading factor's error as that parameter. Both
# are bounded, since `saddlepoint` takes over where it is large and a parameter is over this.
LARGEST_PARAMETER = {SINGLE: 1e5, DOUBLE: SMALLEST_PARAMETER[DOUBLE]}
# At the mean, 1,600 steps are enough for parameters up to 4e6.
_MOST_STEPS = {SINGLE: 300, DOUBLE: 1600}


def are_large(*parameters: Float) -> Bool:
    """Return whether parameters are finite, and left to `saddlepoint`."""
    precision, ends = parameters[0].precision, (parameters[0], parameters[-1])
    least = SMALLEST_PARAMETER[precision]
    first, last = ((end > least) & end.is_finite() for end in ends)
    beyond = LARGEST_PARAMETER[precision]
    return first & last & ((ends[0] > beyond) | (ends[1] > beyond))


def continued_fraction(first: Float, scale: Float, terms: Callable[[Int], tuple[Float, Float, Float]]) -> Float:
    """Return `first + scale * a1 / (b1 + a2 / (b2 + ...))`, a positive number, or NaN if it has not settled.

    `terms(k)` gives `a * c`, `b * c` and any `c` for step k + 1, so that a step has one division. This is Steed's
    method, which adds up the differences between convergents: a late step's errors are as small as its difference.
    """
    total, ratio, carried = Variable(first), Variable(first.constant(0.0)), Variable(-scale)
    result = Variable(first.constant(math.nan))
    with repeat(_MOST_STEPS[first.precision]) as k:
        a, b, c = terms(k)
        inverse = first.constant(1.0).rough_divide(a.mul_add(ratio.value, b))
        difference, new_ratio = -a * inverse * carried.value, c * inverse
        after, new_carried = total.value + difference, difference * new_ratio
        settled = abs(difference) * 2.0 ** (first.precision.digits + 1) <= after
        total.value, ratio.value, carried.value = after, new_ratio, new_carried
        result.value = select(settled, after, math.nan)
        leave_if(settled)
    return result.value


def stretch(p: Float, low: Float, log_low: Float, start: Float, step: Float) -> tuple[Float, Float]:
    """Return the integral of t**(p - 1) f(t) from `low` to 1, and f(1), for p under 1 and `low` in (0, 1].

    In f's power series, coefficient 0 is 1 and coefficient n is `(n * step - start) / n` times the one before.
    `start` must be under 3/2, and `step` at most 1/2.
    """
    one, power = p.constant(1.0), p * log_low
    first_gap = -expm1(power)
    total = Variable(select(abs(power) < 2.0**-60, -log_low, first_gap / p))
    at_one, gap, coefficient = Variable(one), Variable(first_gap), Variable(one)
    with repeat(p.precision.digits + 4) as k:
        n = p.from_integer(k + 1)
        new_gap = gap.value.mul_add(low, 1.0 - low)  # 1 - low**(p + n)
        share = (coefficient.value * n.mul_add(step, -start)).rough_divide(n * (p + n))
        new_coefficient = share * (p + n)
        total.value, at_one.value = share.mul_add(new_gap, total.value), at_one.value + new_coefficient
        gap.value, coefficient.value = new_gap, new_coefficient
        leave_if(abs(new_coefficient) < 2.0**-p.precision.digits)
    return total.value, at_one.value


def probability(value: Float, exponent: Int, divisor: Float, parameter: Float) -> Float:
    """Return `value * 2**exponent / (divisor * parameter)`, at most 1. The parameter may be tiny."""
    mantissa, own = parameter.split()
    limit = 2 * value.precision.bias - 2
    quotient = value / (divisor * mantissa)
    result = quotient.scaled((exponent - own).clamp(-limit, limit))
    return select(quotient.is_nan(), quotient, select(result > 1.0, 1.0, result))
