"""erf(x) is x (1 + P(x**2)) for |x| < 3 / 2, and 1 - exp(-Q(|x| - 3 / 2)) from there on. Within 0.7 ULP.

One evaluation serves for both polynomials.
"""

from fractions import Fraction

from tiops._math.coefficients import double as fitted
from tiops._math.double.exponential import power_series, reduced, unless_nan
from tiops._math.special import erf
from tiops._scalar.double.fixed import horner, series, to_fixed
from tiops._scalar.double.parts import from_fixed
from tiops._scalar.double.uint64 import TOP, high, high_product, shifted_right
from tiops._scalar.double.unpacked import UnpackedFloat
from tiops._scalar.floats import Float
from tiops._scalar.precision import DOUBLE
from tiops._scalar.values import select

_SPLIT, _SATURATED = 3 << 60, 6 << 61  # with 61 bits after the point
_DECAY_POINT = 57
_NEAR = series(fitted.ERF[DOUBLE], 62, 4)
_DECAY = series(fitted.ERFC_DECAY[DOUBLE], _DECAY_POINT, Fraction(16, 3))


@erf.erf.on(UnpackedFloat)
def _(x: UnpackedFloat) -> Float:
    size = to_fixed(x.value, 61)
    size = select((x.value.exponent > 2) | (high(size) >= _SATURATED >> 32), _SATURATED, size)
    far, beyond, half = high(size) >= _SPLIT >> 32, size - _SPLIT, size << 2
    total = horner(select(far, beyond + (beyond >> 1), high_product(half, half)), _NEAR, _DECAY, is_second=far)

    r, n = reduced(high(total) >> _DECAY_POINT - 32, total << 64 - _DECAY_POINT, far.constant(True))
    near_one = TOP - shifted_right(power_series(r), (-1 - n).unsigned())
    near_zero = high_product(x.value.significand, total + (1 << 62))
    result = from_fixed(select(far, near_one, near_zero), select(far, 63, 61 - x.value.exponent), 1 << 60)
    return unless_nan(x, UnpackedFloat(result).with_sign_of(x))
