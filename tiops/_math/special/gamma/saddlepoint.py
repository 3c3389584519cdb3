"""The beta and gamma distributions for large parameters, where a continued fraction would take too many steps.

A tail is the normal one at Barndorff-Nielsen's r*, with a relative error that falls as the smaller parameter to the
power 3/2. Wherever a tail does not underflow, the point is so near the mean that short series replace every logarithm.
"""

from typing import NamedTuple

from tiops._math.special.erfc import ndtr, normal_density
from tiops._scalar.control import Variable, repeat
from tiops._scalar.floats import Float
from tiops._scalar.pairs import Pair
from tiops._scalar.precision import DOUBLE, SINGLE
from tiops._scalar.values import select

SMALLEST_PARAMETER = {SINGLE: 4096.0, DOUBLE: 4e6}  # the method needs larger ones
_FAR = {SINGLE: 16.0, DOUBLE: 40.0}  # standard deviations, from which a tail is 0
_SERIES = [2 * (-1) ** k / k for k in range(3, 13)]  # 2 (t - log1p(t)) = t**2 (1 + t * series(t))


class Saddle(NamedTuple):
    score: Float  # the distance to the mean, in standard deviations
    skew: Float  # twice the log of the likelihood ratio is `score**2 * (1 + score * skew)`
    rate: Float  # the score's derivative, and Stirling's correction

    def normal_score(self) -> Float:
        """Return r*."""
        excess = self.score * self.skew
        root, ratio = (excess + 1.0).sqrt(), 1.0 - excess * 0.5 * excess.mul_add(excess.polynomial(_SERIES), 1.0)
        return self.score * root - self.skew * ratio * 0.5 / root

    def tail(self) -> Float:
        return ndtr(self.normal_score())

    def upper_tail(self) -> Float:
        return Saddle(-self.score, -self.skew, self.rate).tail()

    def density(self) -> Float:
        bell = normal_density(self.score * self.score.mul_add(self.skew, 1.0).sqrt())
        return select(abs(self.score) < _FAR[bell.precision], bell * self.rate, 0.0)


def of_gamma(a: Float, x: Float) -> Saddle:
    deviation = a.sqrt()
    score = ((x - a) / deviation).within(_FAR[a.precision])
    return Saddle(score, (score / deviation).polynomial(_SERIES) / deviation, (deviation - 1 / 12 / deviation) / x)


def _shape(a: Float, b: Float) -> tuple[Float, Float, Float]:
    """Return the mean, 1 less that, and the standard deviation times a + b."""
    p, q = 1.0 / (1.0 + b / a), 1.0 / (1.0 + a / b)
    return p, q, select(a < b, a * q, b * p).sqrt()


def _skew(score: Float, p: Float, q: Float, deviation: Float) -> Float:
    u, v = q / deviation, p / deviation
    return q * u * (score * u).polynomial(_SERIES) - p * v * (-score * v).polynomial(_SERIES)


def of_beta(a: Float, b: Float, x: Pair, rest: Pair) -> Saddle:
    """It takes 1 - x too."""
    p, q, deviation = _shape(a, b)
    score = ((x * b - rest * a).value() / deviation).within(_FAR[a.precision])
    rate = (deviation - (1.0 - p * q) * (1 / 12) / deviation) / (x.high * rest.high)
    return Saddle(score, _skew(score, p, q, deviation), rate)


def quantile(a: Float, b: Float, normal_score: Float) -> Float:
    """Return the point that has some r*. An infinite b stands for the gamma distribution.

    r* is so nearly the score that each turn gains a factor of 7 at least, and in float64 of 70.
    """
    p, q, deviation = _shape(a, b)
    score = Variable(normal_score)
    with repeat(8):
        now = score.value
        score.value = now + (normal_score - Saddle(now, _skew(now, p, q, deviation), now).normal_score())
    return select(b.is_infinite(), a, p).plus_share(score.value * deviation / a)
