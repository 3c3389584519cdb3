"""Quotients of gamma functions, for arguments of any size and sign: beta, Pochhammer's symbol and the binomial.

gamma(x) is x! / x, and for a negative x it is 1 / (|x|! s), with s = sin(pi x) / pi. So each quotient is the
exponential of some log factorials, times a few plain factors. A factor that is zero is a pole. It is counted, and its
slope takes its place, so that two poles leave their finite limit.
"""

import math
import operator
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from tiops._math.elementary.exp import exp_pair_parts
from tiops._math.elementary.log import log_pair
from tiops._math.special.gamma.gamma import is_odd, is_whole, sine_over_pi
from tiops._math.special.gamma.logarithms import LARGE, Rise, logarithms
from tiops._scalar.constants import LN2
from tiops._scalar.floats import Float
from tiops._scalar.pairs import Pair, as_pair, exact_sum
from tiops._scalar.precision import SINGLE
from tiops._scalar.values import Bool, Int, integer, select

_LIFT = 48
_HUGE, _SHRINK = 2.0**80, 2.0**-20


class _Reflection(NamedTuple):
    negative: Bool
    divisor: Float  # of x! or 1 / |x|!, to give gamma(x)
    poles: Int  # 0 or 1


def _reflection(x: Float, low: Float | None = None) -> _Reflection:
    negative = x < -(2.0 ** -(x.precision.digits + 4))  # nearer to 0, x! is 1 either way
    whole = x.rounded()
    r, odd = x - whole, is_odd(whole)
    if low is not None:
        whole = (r + low).rounded()
        r, odd = (r + low) - whole, odd ^ is_odd(whole)
    size = select(negative, sine_over_pi(r), x)
    pole = size.is_zero()
    return _Reflection(negative, select(pole, 1.0, size).negated_if(negative & odd), pole.to("i32"))


def _log_quotient(above: Sequence[Float], below: Sequence[Float]) -> tuple[Pair, Bool]:
    """Return the log of the size of a quotient of products, which may be out of range, and whether it is negative."""
    (tops, raised), (bottoms, lowered) = (zip(*(x.split() for x in side), strict=True) for side in (above, below))
    mantissa = reduce(operator.mul, tops).rough_divide(reduce(operator.mul, bottoms))
    negative = reduce(operator.xor, (x.sign_bit() for x in (*above, *below)))
    return log_pair(mantissa, reduce(operator.add, raised) - reduce(operator.add, lowered)), negative


def _sum(factorials: Pair, factors: Pair) -> Pair:
    """Add two logs, of which the first may have overflowed."""
    return select(factorials.high.is_finite(), factorials + factors, as_pair(factorials.high))


def _exp(logarithm: Pair, negative: Bool, poles: Int) -> Float:
    mantissa, n = exp_pair_parts(logarithm)
    return select(poles > 0, math.inf, select(poles < 0, 0.0, mantissa.value().scaled(n).negated_if(negative)))


def lifted(a: Float, b: Float) -> tuple[Float, Float, Pair | None]:
    """Scale two tiny float32s, whose sum a GPU would flush. Also return the log of the scale, if there can be one."""
    if a.precision is not SINGLE:
        return a, b, None
    tiny = (abs(a) < 2.0 ** (-2 * _LIFT)) & (abs(b) < 2.0 ** (-2 * _LIFT))
    p, q = (select(tiny, x.ldexp(integer(_LIFT)), x) for x in (a, b))
    return p, q, select(tiny, as_pair(a).constant(_LIFT * LN2), 0.0)


def _log_factorials(a: Float, b: Float) -> tuple[Pair, Pair]:
    """Return the log of the factorials in gamma(a) gamma(b) / gamma(a + b), and a + b, unless all three are huge.

    One of the three sizes is the sum of the others, so the factorials are a binomial coefficient or its inverse.
    """
    huge = (abs(a) > _HUGE) & (abs(b) > _HUGE) & (abs(a + b) > _HUGE)  # then the log is in proportion to them
    a, b = (select(huge, x * _SHRINK, x) for x in (a, b))
    opposed, a_is_less = a.sign_bit() ^ b.sign_bit(), a.is_smaller(b)
    less, more = abs(select(a_is_less, a, b)), abs(select(a_is_less, b, a))
    total = exact_sum(a, b)
    size = select(total.high.sign_bit(), -total, total)
    cancels = opposed & (size.high < less)
    least = select(cancels, size.high, less)
    middle = select(opposed & ~cancels, size, as_pair(select(opposed, less, more)))
    rise = Rise(middle + 1.0, select(opposed, as_pair(more), size) + 1.0, least)
    of_least, of_others = logarithms([], [exact_sum(least, a.constant(1.0))], rise, vectorised=True)
    logarithm = of_others - of_least
    scale = select(huge, a.constant(1 / _SHRINK), 1.0).negated_if(~(opposed ^ total.high.sign_bit()))
    return Pair(logarithm.high * scale, logarithm.low * scale), total


def _beta_parts(a: Float, b: Float) -> tuple[Pair, Bool, Int]:
    """Return log |beta(a, b)|, whether beta is negative, and the order of its pole, which is negative at a zero."""
    p, q, log_scale = lifted(*(select(x.is_finite(), x, 1.0) for x in (a, b)))
    factorials, total = _log_factorials(p, q)
    first, second, both = _reflection(p), _reflection(q), _reflection(total.high, total.low)
    factors, negative = _log_quotient([both.divisor], [first.divisor, second.divisor])
    logarithm = factors if log_scale is None else factors + log_scale
    logarithm = _sum(factorials, logarithm)

    # Beside +inf, beta is gamma(other) times inf**-other.
    endless, other = (a == math.inf) | (b == math.inf), select(a == math.inf, b, a)
    logarithm = select(endless, as_pair(a.constant(math.inf).with_sign_of(-other)), logarithm)
    negative = select(endless, first.divisor.sign_bit() ^ second.divisor.sign_bit(), negative)
    poles = first.poles + second.poles - select(endless, 0, both.poles)
    return logarithm, negative, select((a == -math.inf) | (b == -math.inf), 1, poles)


def _beta_is_undefined(a: Float, b: Float) -> Bool:
    return a.is_nan() | b.is_nan() | ((a == math.inf) & (b == math.inf))


def beta(a: Float, b: Float) -> Float:
    """Within 32 ULP."""
    return select(_beta_is_undefined(a, b), math.nan, _exp(*_beta_parts(a, b)))


def betaln(a: Float, b: Float) -> Float:
    """Within 32 ULP, or 32 ULP of 1 where the result is smaller than that."""
    logarithm, _, poles = _beta_parts(a, b)
    result = select(poles == 0, logarithm.value(), a.constant(math.inf).negated_if(poles < 0))
    return select(_beta_is_undefined(a, b), math.nan, result)


def binom(n: Float, k: Float) -> Float:
    """n! / (k! (n - k)!), within 32 ULP."""
    p, q = (select(x.is_finite(), x, 1.0) for x in (n, k))
    factorials, rest = _log_factorials(p, -q)
    top, first, second = _reflection(p), _reflection(q), _reflection(rest.high, rest.low)
    # For a negative x, x! has the plain factor x / divisor.
    above = [(top, p), (first, first.divisor), (second, second.divisor)]
    below = [(top, top.divisor), (first, q), (second, rest.high)]
    factors, negative = _log_quotient(*([select(r.negative, x, 1.0) for r, x in side] for side in (above, below)))
    zeros = select(first.negative, first.poles, 0) + select(second.negative, second.poles, 0)
    result = _exp(_sum(factorials, factors), negative, -zeros)
    result = select(is_whole(p) & is_whole(q), result.rounded(), result)

    limit = select(k > 0.0, n, select(k.is_zero(), n.constant(1.0), 0.0))
    undefined = n.is_nan() | ~k.is_finite() | ((n < 0.0) & is_whole(n))
    return select(undefined, math.nan, select(n.is_infinite(), limit, select(k.is_zero() | (k == n), 1.0, result)))


def poch(z: Float, m: Float) -> Float:
    """gamma(z + m) / gamma(z), within 32 ULP."""
    far = 2.0 ** (z.precision.digits + 4)  # an even number of steps, after which the result is out of range
    start, steps, _ = lifted(*(select(x.is_finite(), x, 1.0) for x in (z, m)))
    steps = select(start.sign_bit() ^ steps.sign_bit(), steps, steps.within(far))
    end = exact_sum(start, steps)
    bottom, top = _reflection(start), _reflection(end.high, end.low)
    crosses, grows = bottom.negative ^ top.negative, ~(steps.sign_bit() ^ bottom.negative)

    first, last = as_pair(abs(start)) + 1.0, select(end.high.sign_bit(), -end, end) + 1.0
    low, high = select(grows, first, last), select(grows, last, first)
    # Across 0 the factorials multiply. From here on they overflow, whatever the plain factors are.
    low, high = (select(crosses & (x.high > LARGE), LARGE, x) for x in (low, high))
    high = select((high.high > far) & (low.high <= LARGE), far, high)
    rise = Rise(low, high, abs(steps).within(far), crosses)
    [logarithm] = logarithms([], [], rise, vectorised=True)
    logarithm = select(select(crosses, bottom.negative, grows ^ bottom.negative), logarithm, -logarithm)
    factors, negative = _log_quotient([bottom.divisor], [top.divisor])
    result = _exp(logarithm + factors, negative, top.poles - bottom.poles)
    result = select(is_whole(z) & is_whole(m) & (m > 0.0), result.rounded(), result)

    endless = select(bottom.poles > 0, 0.0, z.constant(math.inf).with_sign_of(bottom.divisor))
    result = select(z.is_infinite(), select(m > 0.0, z, 0.0), select(m.is_infinite(), endless, result))
    return select(m.is_zero(), 1.0, select((z > -math.inf) & (m > -math.inf), result, math.nan))
