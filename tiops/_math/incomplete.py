"""What the incomplete gamma and beta functions share.

Each is a tail of a distribution: a leading factor such as x**a exp(-x) / gamma(a), over a continued fraction. The
factor's logarithm has terms far larger than itself, so it is summed in pairs. The tail that is computed is the one
on x's side of the mean, and the other is 1 less that. With a parameter under 1 that would cancel, for nearly all of
the mass can be at one end. Then the wanted tail is taken at a fixed pivot, and a series adds the stretch up to x.
"""

import math
from collections.abc import Callable, Sequence

from tiops._math.control import Variable, leave_if, repeat
from tiops._math.exp import expm1
from tiops._math.floats import Float
from tiops._math.pairs import Pair
from tiops._math.precision import DOUBLE, SINGLE
from tiops._math.values import Int, select

# Beyond this the result is NaN. The steps needed grow as its cube root, and the leading factor's error as itself.
LARGEST_PARAMETER = 1e5
_MOST_STEPS = {SINGLE: 300, DOUBLE: 600}


def each(function: Callable[[Pair], Pair], arguments: Sequence[Pair]) -> list[Pair]:
    """Apply a long function to several arguments in a run-time loop, so that it is compiled only once."""
    queue = [Variable(argument) for argument in arguments]
    with repeat(len(queue)):
        first, *rest = (slot.value for slot in queue)
        for slot, value in zip(queue, [*rest, function(first)], strict=True):
            slot.value = value
    return [slot.value for slot in queue]


def continued_fraction(first: Float, terms: Callable[[Int], tuple[Float, Float]]) -> Float:
    """Return `first + a1 / (b1 + a2 / (b2 + ...))`, a positive number, or NaN if it has not settled.

    `terms(k)` gives a and b of step k + 1. This is Steed's method, which adds up the differences between
    convergents, so that a late step's rounding errors are as small as its difference.
    """
    total, ratio, carried = Variable(first), Variable(first.constant(0.0)), Variable(first.constant(-1.0))
    result = Variable(first.constant(math.nan))
    with repeat(_MOST_STEPS[first.precision]) as k:
        before, old_ratio, old_carried = total.value, ratio.value, carried.value
        a, b = terms(k)
        new_ratio = first.constant(1.0).rough_divide(a.mul_add(old_ratio, b))
        difference = -a * new_ratio * old_carried
        after, new_carried = before + difference, difference * new_ratio
        settled = abs(difference) * 2.0 ** (first.precision.digits + 1) <= after
        total.value, ratio.value, carried.value = after, new_ratio, new_carried
        result.value = select(settled, after, math.nan)
        leave_if(settled)
    return result.value


def stretch(p: Float, low: Float, log_low: Float, start: Float, step: Float) -> Float:
    """Return the integral of t**(p - 1) f(t) from `low` to 1, for p under 1 and `low` in (0, 1].

    In f's power series, coefficient 0 is 1 and coefficient n is `(n * step - start) / n` times the one before.
    `start` must be at most 1, and `step` at most 1/2.
    """
    power = p * log_low
    first_gap = -expm1(power)
    leading = select(abs(power) < 2.0**-60, -log_low, first_gap / p)
    total, gap, coefficient = Variable(leading), Variable(first_gap), Variable(p.constant(1.0))
    with repeat(p.precision.digits + 4) as k:
        before, old_gap, old_coefficient, n = total.value, gap.value, coefficient.value, p.from_integer(k + 1)
        new_gap = old_gap.mul_add(low, 1.0 - low)  # 1 - low**(p + n)
        new_coefficient = (old_coefficient * n.mul_add(step, -start)).rough_divide(n)
        total.value = before + (new_coefficient * new_gap).rough_divide(p + n)
        gap.value, coefficient.value = new_gap, new_coefficient
        leave_if(abs(new_coefficient) < 2.0**-p.precision.digits)
    return total.value


def probability(value: Float, exponent: Int, divisor: Float) -> Float:
    """Return `value * 2**exponent / divisor`, at most 1. The divisor may be tiny."""
    mantissa, own = divisor.split()
    limit = 2 * value.precision.bias - 2
    result = (value / mantissa).scaled((exponent - own).clamp(-limit, limit))
    return select(value.is_nan(), value, select(result > 1.0, 1.0, result))
