"""The inverses of the incomplete gamma and beta functions, and Student's quantile.

Each takes the tail that has at most half of the mass, which is known exactly, and turns it into a lower tail for
`newton`. Parameters that are all large go to `saddlepoint`.
"""

import math
from collections.abc import Callable

from tiops._math.elementary.exp import exp, expm1
from tiops._math.elementary.log import log, log_pair
from tiops._math.special.erfinv import ndtri
from tiops._math.special.gamma import incomplete_beta, incomplete_gamma, saddlepoint
from tiops._math.special.gamma.incomplete import are_large
from tiops._math.special.gamma.logarithms import is_small, logarithms, small_log1p
from tiops._math.special.gamma.newton import Point, chernoff_bound, exponential, power_law_root, solve
from tiops._scalar.constants import LN2
from tiops._scalar.control import Variable, when
from tiops._scalar.floats import Float
from tiops._scalar.pairs import Pair, as_pair, ordered_sum
from tiops._scalar.values import Bool, integer, select


def unless_found(quantile: Callable[..., Float]) -> Callable[..., Float]:
    """Give a function a first argument, its value from `shortcuts`, and run it only where that is NaN."""

    def finish(found: Float, *arguments: Float) -> Float:
        result = Variable(found)
        with when(found.is_nan()):
            result.value = quantile(*arguments)
        return result.value

    return finish


def _smaller_tail(mass: Float, usable: Bool) -> tuple[Bool, Float]:
    """Return whether the other tail is the smaller one, and that mass; or a harmless one if it is not `usable`."""
    other = mass > 0.5
    return other, select(usable & (mass > 0.0) & (mass < 1.0), select(other, 1.0 - mass, mass), 0.25)


def _unless_large(large: Bool, a: Float, b: Float, score: Float, usual: Float) -> Float:
    result = Variable(usual)
    with when(large):
        result.value = saddlepoint.quantile(a, b, score)
    return result.value


def _gamma_quantile(a: Float, given: Float, *, of_upper: bool) -> Float:
    regular = (a > 0.0) & a.is_finite()
    large, (other, mass) = are_large(a), _smaller_tail(given, regular)
    upper, p = ~other if of_upper else other, select(regular & ~large, a, 1.0)
    score = ndtri(mass).negated_if(upper)
    log_mass, log_p, log_gamma = logarithms([as_pair(mass), as_pair(p)], [as_pair(p)])

    def evaluate(u: Float) -> Point:
        x = exp(u.negated_if(upper))
        log_x = log_pair(x)
        share, is_lower = incomplete_gamma.tail_over_density(p, x, log_x.high, upper)
        at, tilt = select(upper, -log_x, log_x), x.constant(1.0).negated_if(upper)
        return Point(at, log_x * p - x - log_gamma, share, ~(is_lower ^ upper), (p - x) * tilt, -x, tilt)

    # The power law holds near 0, and Wilson and Hilferty's cube elsewhere.
    near_zero = power_law_root(log_mass, log_gamma + log_p, p)
    ninth = 1 / 9 / p
    base = score.mul_add(ninth.sqrt(), 1.0 - ninth)
    guess = log(select(base > 0.125, base, 0.125)).mul_add(3.0, log_p.high).negated_if(upper)
    lowest = select(upper, as_pair(-log(chernoff_bound(log_mass, p))), near_zero)
    u = solve(mass, log_mass, guess, lowest, evaluate)
    x = _unless_large(large, a, a.constant(math.inf), score, exponential(select(upper, -u, u)))

    none, whole = (given == 1.0, given.is_zero()) if of_upper else (given.is_zero(), given == 1.0)
    x = select(none, 0.0, select(whole, math.inf, select(regular, x, math.nan)))
    return select((a >= 0.0) & (given >= 0.0) & (given <= 1.0), x, math.nan)


def gammaincinv(a: Float, mass: Float) -> Float:
    return _gamma_quantile(a, mass, of_upper=False)


def gammainccinv(a: Float, mass: Float) -> Float:
    return _gamma_quantile(a, mass, of_upper=True)


def _log_odds(a: Float, b: Float, mass: Float, guess: Float) -> Pair:
    """Return log(x / (1 - x)), where a beta distribution's lower tail has a mass of at most 1/2."""
    one = a.constant(1.0)
    log_mass, log_a, log_beta = incomplete_beta.with_log_beta(a, b, [as_pair(mass), as_pair(a)])

    def evaluate(u: Float) -> Point:
        odds, high = exp(-abs(u)), u > 0.0
        near = odds.rough_divide(odds + 1.0)
        far, log_near = ordered_sum(one, -near), log_pair(near)
        log_far = select(is_small(near), small_log1p(-near), log_pair(far.high) + far.low * (odds + 1.0))
        x, y = select(high, far, as_pair(near)), select(high, as_pair(near), far)
        log_x, log_y = select(high, log_far, log_near), select(high, log_near, log_far)
        share, is_upper = incomplete_beta.tail_over_density(a, b, x, y, log_x.high, log_y)
        slope, bend = (y * a - x * b).value(), -(a + b) * near * far.high
        return Point(log_x - log_y, log_x * a + log_y * b - log_beta, share, is_upper, slope, bend, y.high - x.high)

    # -log x has a lighter tail than a gamma variate over a.
    depth = (chernoff_bound(log_mass, b) / a).within(2.0**60)
    near_zero, near_one = power_law_root(log_mass, log_beta + log_a, a), -depth - log(depth)
    return solve(mass, log_mass, guess, select(near_zero.high > near_one, near_zero, as_pair(near_one)), evaluate)


def _normal_guess(a: Float, b: Float, score: Float) -> Float:
    """Return the log of the odds by Abramowitz and Stegun's 26.5.22."""
    i, j = (1.0 / select(p < 1.0, 1.0, p.mul_add(2.0, -1.0)) for p in (a, b))
    inverse, excess = (i + j) * 0.5, (score * score).mul_add(1 / 6, -0.5)
    spread = (inverse * excess.mul_add(inverse, 1.0)).sqrt()
    return (j - i).mul_add(inverse.mul_add(-2 / 3, excess + 5 / 6), score * spread).mul_add(2.0, log(a / b))


def _at_ends(valid: Bool, given: Float, low: float, high: float, inside: Float) -> Float:
    value = select(given.is_zero(), low, select(given == 1.0, high, inside))
    return select(valid & (given >= 0.0) & (given <= 1.0), value, math.nan)


def betaincinv(a: Float, b: Float, given: Float) -> Float:
    valid, large = (a > 0.0) & (b > 0.0), are_large(a, b)
    regular = valid & a.is_finite() & b.is_finite()
    upper, mass = _smaller_tail(given, regular)
    (p, p_shift), (q, q_shift) = (incomplete_beta.capped(select(regular & ~large, x, 1.0)) for x in (a, b))
    p, q, score = select(upper, q, p), select(upper, p, q), ndtri(mass)
    u = _log_odds(p, q, mass, _normal_guess(p, q, score))
    u = select(upper, -u, u) + u.constant(LN2) * a.from_integer(p_shift - q_shift)

    high = u.high > 0.0
    odds = exponential(select(high, -u, u))
    x = select(high, 1.0 - odds / (odds + 1.0), odds / (odds + 1.0))
    x = select((a == b) & (given == 0.5), 0.5, _unless_large(large, a, b, score.negated_if(upper), x))
    return _at_ends(valid, given, 0.0, 1.0, select(regular, x, math.nan))


def t_guess(n: Float, tail: Float) -> Float:
    """Return t**2 / n by Hill's expansion, in which (n - 1/2) log(1 + t**2 / n) is nearly a normal score's square."""
    score, inverse = ndtri(tail), 1.0 / select(n < 1.0, 0.5, n - 0.5)
    square, small = score * score, inverse * inverse * (1 / 48)
    second = square.polynomial((94.5, 36.0, 6.3, 0.4)) * small / square.mul_add(3.0, 96.0).mul_add(small, 1.0)
    factor = (second - (square + 3.0)).mul_add(small, 1.0)
    return expm1((square * factor * factor * inverse).within(80.0))


def stdtrit(df: Float, given: Float) -> Float:
    """The mass beyond t on both sides is that of a beta distribution of df / 2 and 1/2, below odds of df / t**2."""
    valid = df > 0.0
    _, tail = _smaller_tail(given, valid & (given != 0.5))
    n = select(valid, df.within(2.0 ** (2 * df.precision.digits)), 1.0)  # beyond that, it is the normal distribution
    n = select(n < 2.0**-100, 2.0**-100, n)  # and under this, t is infinite
    central, both, half = tail > 0.25, tail.ldexp(integer(1)), n * 0.5

    a, b = select(central, 0.5, half), select(central, half, 0.5)
    u = _log_odds(a, b, select(central, 1.0 - both, both), log(t_guess(n, tail)).negated_if(~central))
    scale = select(central, n.constant(0.5), -0.5)
    t = exponential(Pair(u.high * scale, u.low * scale), n.sqrt()).negated_if(given < 0.5)
    return _at_ends(valid, given, -math.inf, math.inf, select(given == 0.5, 0.0, t))
