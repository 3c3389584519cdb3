"""The error function: x + x P(x**2) for |x| < 1, and 1 - exp(Q(|x| - 1)) from there until it rounds to 1."""

from functools import singledispatch

from tiops._math.coefficients import erf as fitted
from tiops._math.exp import exp_parts
from tiops._math.floats import Float
from tiops._math.precision import DOUBLE, SINGLE
from tiops._math.values import select

_SATURATED = {SINGLE: 4.0, DOUBLE: 6.0}


@singledispatch
def erf(x: Float) -> Float:
    """Within 1.5 ULP."""
    size = abs(x).within(_SATURATED[x.precision])
    inner = size.within(1.0)
    near_zero = size.plus_share((inner * inner).polynomial(fitted.ERF_NEAR_ZERO[x.precision]))
    mantissa, n = exp_parts(
        (size.with_bits(size.bits.at_least(x.precision.one)) - 1.0).polynomial(fitted.LOG_ERFC[x.precision])
    )
    near_one = (-mantissa).mul_add(x.power_of_two(n), 1.0)
    return select(x.is_nan(), x, select(size < 1.0, near_zero, near_one).with_sign_of(x))
