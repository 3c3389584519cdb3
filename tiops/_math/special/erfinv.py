"""The inverse error functions and the normal quantile, from a logarithm and one of two polynomials.

With q = (1 - |x|) / 2, the mass of one tail, erfinv(x) is x P(-log(1 - x**2)) down to q = 2**-8. Beyond that it is
sqrt(s) Q(s**(-1/4)), with s = -log(q). Each function knows q exactly wherever it is small.
"""

import math

from tiops._math.coefficients import erfinv as fitted
from tiops._math.elementary.log import log
from tiops._scalar.floats import Float, times
from tiops._scalar.values import select


def quantile(x: Float, q: Float, scale: float, tails: int = 1) -> Float:
    """Return `scale * erfinv(x)`, and NaN unless q >= 0. It is the mass of one or two tails."""
    in_tail = q < tails * 2.0**-8
    s = -log(select(in_tail, q, q * (4.0 / tails**2) * (tails - q))).within(1024.0)
    if tails == 2:  # half of a subnormal q would be rounded
        s = s + select(in_tail, q.constant(math.log(2)), 0.0)
    central = (s.within(8.0) - 2.0).polynomial(fitted.CENTRAL[x.precision])
    root = select(in_tail, abs(s), 8.0).sqrt()
    tail = (x.constant(1.0).rough_divide(root.sqrt()) - 0.4375).polynomial(fitted.TAIL[x.precision])
    result = times(select(in_tail, root.with_sign_of(x), x), select(in_tail, tail, central) * scale)
    return select(q > 0.0, result, select(q.is_zero(), x.constant(math.inf).with_sign_of(x), math.nan))


def erfinv(x: Float) -> Float:
    """Within 6 ULP."""
    return quantile(x, (1.0 - abs(x)) * 0.5, 1.0)


def erfcinv(y: Float) -> Float:
    """Within 6 ULP."""
    return -quantile(y - 1.0, select(y < 1.0, y, 2.0 - y), 1.0, tails=2)


def ndtri(p: Float) -> Float:
    """sqrt(2) erfinv(2 p - 1), within 8 ULP."""
    return quantile(p.mul_add(2.0, -1.0), select(p < 0.5, p, 1.0 - p), math.sqrt(2))
