"""Owen's T(h, a), which is 1 / 2pi times the integral of exp(-h**2 (1 + t**2) / 2) / (1 + t**2) from 0 to a.

Expanded about t = a, the integrand gives a double series of positive terms, in (a h)**2 / 2 and a**2 / (1 + a**2).
The first is bounded, since the integral may stop where its bell has died away. The second is at most 1/2, since
T(h, a) and T(a h, 1 / a) add up to an expression in the normal distribution.
"""

import math

from tiops._math.elementary.exp import exp_pair_parts
from tiops._math.special.erfc import ndtr
from tiops._scalar.constants import PI
from tiops._scalar.control import fold
from tiops._scalar.floats import Float, times
from tiops._scalar.pairs import exact_product
from tiops._scalar.precision import DOUBLE, SINGLE
from tiops._scalar.values import Int, select

_REACH = {SINGLE: 5.6, DOUBLE: 8.4}  # of a h, from which the rest of the integral is under half an ULP
_TERMS = {SINGLE: 42, DOUBLE: 94}  # enough for that


def _series(q: Float, b: Float) -> Float:
    """Return the sum of (2k)!! / (2k + 1)!! q**j / j! b**(k - j), over all j <= k."""
    count = _TERMS[q.precision]

    def step(k: Int, inner: Float, total: Float) -> tuple[Float, Float]:
        share = 1.0 / q.from_integer(2 * count + 1 - k * 2)
        inner = (b * (1.0 - share)).mul_add(inner, 1.0)
        return inner, (q * (share * 2.0)).mul_add(total, inner)

    total: Float = fold(count, step, q.constant(1.0), q.constant(1.0))[1]
    return total


def owens_t(h: Float, a: Float) -> Float:
    """Within 24 ULP."""
    height, reach = abs(h).within(64.0), _REACH[h.precision]
    slope = abs(a).within(2.0**64)
    across = (height * slope).within(reach)
    slope = select(across < reach, slope, reach / height)
    swaps = slope > 1.0
    height, across, slope = (
        select(swaps, across, height),
        select(swaps, height, across),
        select(swaps, 1.0 / slope, slope),
    )

    q, share = across * across * 0.5, h.constant(1.0).rough_divide(slope.mul_add(slope, 1.0))
    mantissa, n = exp_pair_parts(exact_product(height, height * -0.5) - q)
    direct = times(slope, mantissa.value() * _series(q, slope * slope * share) * share * (1 / (2 * PI)), n)
    first, second = ndtr(-across), ndtr(-height)
    result = select(swaps, (first * (0.5 - second)) + (second * 0.5 - direct), direct)
    return select(h.is_nan() | a.is_nan(), math.nan, result.negated_if(a < 0.0))
