"""The complete elliptic integrals K(m) and E(m), and their derivatives.

Each is a fit in t, the lesser of m and 1 - m. A negative m first becomes m / (m - 1), which is in (0, 1).
"""

import math
from typing import NamedTuple

from tiops._math.coefficients.special import elliptic as fitted
from tiops._math.elementary.log import log
from tiops._scalar.constants import PI
from tiops._scalar.control import Variable, leave_if, repeat
from tiops._scalar.floats import Float
from tiops._scalar.values import Bool, select

_MOST_STEPS = 400


class _Reduced(NamedTuple):
    t: Float
    near_one: Bool  # whether the parameter is 1 - t, and not t
    stretch: Float  # sqrt(1 - m) for a negative m, and else 1
    first_at_t: Float
    first: Float


def _reduced(m: Float) -> _Reduced:
    near_one = select(m.sign_bit(), m < -1.0, m > 0.5)
    divisor = select(m.sign_bit(), 1.0 - m, 1.0)
    t = select(near_one, select(m.sign_bit(), 1.0, 1.0 - m), abs(m)) / divisor
    at_t = t.polynomial(fitted.FIRST[m.precision])
    singular = (log(t) * (-1 / PI)).mul_add(at_t, t.polynomial(fitted.REGULAR[m.precision]))
    return _Reduced(t, near_one, divisor.sqrt(), at_t, select(near_one, singular, at_t))


def _second(r: _Reduced) -> tuple[Float, Float]:
    """Return E, and (K(t) - E(t)) / t. Near 1, Legendre's relation gives E as a sum of positive terms."""
    gap = r.t.polynomial(fitted.GAP[r.t.precision])
    return select(r.near_one, r.first.mul_add(r.t * gap, PI / 2) / r.first_at_t, r.first_at_t - r.t * gap), gap


def _with_ends(m: Float, value: Float, at_one: float, at_minus_infinity: float) -> Float:
    return select(
        m == -math.inf, at_minus_infinity, select(m < 1.0, value, select(m == 1.0, at_one, m.constant(math.nan)))
    )


def ellipk(m: Float) -> Float:
    """Within 6 ULP."""
    r = _reduced(m)
    return _with_ends(m, r.first / r.stretch, math.inf, 0.0)


def ellipe(m: Float) -> Float:
    """Within 6 ULP."""
    r = _reduced(m)
    return _with_ends(m, _second(r)[0] * r.stretch, 1.0, math.inf)


def _shares(m: Float) -> tuple[Float, Float]:
    """Return the parts of K that cos**2 and sin**2 weigh: B = (E - (1 - m) K) / m and D = (K - E) / m."""
    r = _reduced(m)
    second, gap = _second(r)
    sine = select(r.near_one, (r.first - second) / (1.0 - r.t), gap)
    cosine = select(r.near_one, (second - r.t * r.first) / (1.0 - r.t), r.first - gap)
    return select(m.sign_bit(), sine, cosine) / r.stretch, select(m.sign_bit(), cosine, sine) / r.stretch


def ellipk_slope(m: Float) -> Float:
    return _with_ends(m, _shares(m)[0] * 0.5 / (1.0 - m), math.inf, 0.0)


def ellipe_slope(m: Float) -> Float:
    return _with_ends(m, _shares(m)[1] * -0.5, -math.inf, -0.0)


def ellipk_derivative(m: Float, n: Float) -> Float:
    """The nth derivative of K, from the ratios R(k) of each derivative to the one before.

    They satisfy m (1 - m) R(k + 1) + k (1 - 2 m) = (k - 1/2)**2 / R(k). Upward that cancels for a small m, so there it
    runs downward, from so far up that the error of its start dies out.
    """
    rest, first = 1.0 - m, ellipk(m)
    falls, product, slant = abs(m) < rest * 0.6, m * rest, rest - m
    ratio = Variable(select(falls, 0.0, ellipk_slope(m) / first))
    order = Variable(select(falls, n + float(3 * m.precision.digits // 2), 1.0))
    result = Variable(first)
    with repeat(_MOST_STEPS):
        k, last = order.value, ratio.value
        result.value = result.value * select(k <= n, last, 1.0)
        leave_if(k == select(falls, 1.0, n))
        j = select(falls, k - 1.0, k)
        square = (j - 0.5) * (j - 0.5)
        upward = (square / last - j * slant) / m / rest
        ratio.value = select(falls, square / product.mul_add(last, j * slant), upward)
        order.value = select(falls, j, k + 1.0)
    return _with_ends(m, result.value, math.inf, 0.0)
