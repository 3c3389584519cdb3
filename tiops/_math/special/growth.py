"""expm1 over a divisor: exprel, its derivatives, and the Box-Cox transform."""

import math

from tiops._math.elementary.exp import exp, expm1, expm1_parts, is_tiny
from tiops._math.elementary.log import log_pair, with_special_values
from tiops._scalar.control import Variable, leave_if, repeat
from tiops._scalar.floats import Float
from tiops._scalar.pairs import ordered_sum
from tiops._scalar.values import select

_MOST_STEPS = 200


def _expm1_over(x: Float, divisor: Float) -> Float:
    """The power of two is applied last. Past x = `bias`, no divisor of either caller keeps the result finite."""
    if x.overflows:
        mantissa, n = expm1_parts(x)
        quotient = mantissa.high * x.power_of_two(n.at_most(0)) / divisor
        quotient = select(n > 0, quotient.scaled(n), quotient)
    else:
        quotient = expm1(x) / divisor
    return select(x > float(x.precision.bias), x.constant(math.inf).with_sign_of(divisor), quotient)


def exprel(x: Float) -> Float:
    """Within 3 ULP."""
    return select(is_tiny(x), 1.0, select(x.is_nan(), x, _expm1_over(x, x)))


def boxcox(x: Float, power: Float) -> Float:
    """expm1(power log x) / power, within 6 ULP. The exponent is a pair, or it would cost digits."""
    fine = log_pair(x)
    logarithm, product = with_special_values(x, fine.value()), fine * power.within(2.0**100)
    product, finite = ordered_sum(product.high, product.low), logarithm.is_finite()
    t = select(finite, product.high, logarithm.negated_if(power.sign_bit()))
    value = _expm1_over(t, power)
    value = select(value.is_finite() & finite & (t > 1.0), value.mul_add(product.low, value), value)
    value = select(is_tiny(t) | power.is_zero(), logarithm, value)
    return select(logarithm.is_nan() | power.is_nan(), math.nan, value)


def exprel_derivative(x: Float, n: Float) -> Float:
    """The integral of t**n exp(x t) from 0 to 1.

    By parts it is (exp(x) - n times the one before) / x. That is stable upward for |x| > n, and else gives a series.
    """
    near, rising = abs(x) < n + 1.0, x > 0.0
    source = select(rising, 1.0, exp(x))  # exp(x) is set apart where it is large
    term = Variable(1.0 / (n + 1.0))
    total = Variable(select(near, term.value, exprel(-abs(x))))
    with repeat(_MOST_STEPS) as step:
        k = x.from_integer(step + 1)
        leave_if(select(near, ~(abs(term.value) > total.value * 2.0 ** -(x.precision.digits + 1)), k > n))
        term.value = term.value * -x / (n + k + 1.0)
        total.value = select(near, total.value + term.value, (source - k * total.value) / x)
    root = select(near | rising, exp(x * 0.5), 1.0)
    return select(root.is_infinite(), root, total.value * root * root)
