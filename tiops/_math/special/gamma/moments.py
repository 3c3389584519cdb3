"""The derivatives of the incomplete gamma and beta functions in their parameters, as integrals.

A parameter's score is the log density's derivative in it: log t, or log(1 - t), less the mean of that. A tail's
derivative is the score's integral over the tail, and higher ones need the integrals of its powers. The tail on the
point's side of the mean score is the one taken, with a minus if it is the upper one, since there little cancels.

The variable is s, the change of the log of t or of its odds, and the results are over the density in s at the point.
Gauss's rule goes outward in panels as long as the density's slope and bend allow, so parameters of any size take
about five of them.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tiops._math.coefficients import log as fitted
from tiops._math.elementary.exp import exp, exp_parts
from tiops._math.elementary.log import log, log1p, log_pair
from tiops._math.special.gamma.digamma import rise_parts
from tiops._scalar.control import Variable, Variables, leave_if, repeat
from tiops._scalar.floats import Float
from tiops._scalar.pairs import Pair, as_pair, ordered_sum
from tiops._scalar.precision import DOUBLE, SINGLE
from tiops._scalar.values import Bool, select

_NODES = {SINGLE: 8, DOUBLE: 12}
_EXP_TERMS = {SINGLE: 10, DOUBLE: 17}
_MOST_PANELS = 32
_MOST_ORDER = 8


class _Node(NamedTuple):
    log_density: Float  # less that at the point
    slope: Float  # of the log density
    bend: Float  # the size of the slope's derivative
    scores: Sequence[Float]


def _length(log_density: Float, slope: Float, bend: Float, u: Float, up: Bool) -> Float:
    """Return a panel's length. The integrand's singularities are beside u = 0, and the way goes `up` or down."""
    away, distance = u.sign_bit() ^ up, abs(u)
    clear = select(away & (distance > 40.0), 2.0**60, select(away, distance, distance * 0.5) + 2.0)
    rate = 1.0 / clear
    for other in abs(slope) * 0.125, bend.sqrt() * 0.45:
        rate = select(other > rate, other, rate)
    return (abs(log_density).mul_add(1 / 32, 1.0) / rate).negated_if(~up)


def _moment(
    start: _Node, up: Bool, orders: Sequence[Float], along: Callable[[Float], _Node], place: Callable[[Float], Float]
) -> Float:
    """Integrate a product of powers of the scores. `place(s)` is the u of `_length`."""
    precision, zero = start.slope.precision, start.slope.constant(0.0)
    nodes, weights = np.polynomial.legendre.leggauss(_NODES[precision])
    total, origin, last = Variable(zero), Variable(zero), Variables(start[:3])
    with repeat(_MOST_PANELS):
        first, panel = origin.value, Variable(zero)
        length = _length(*last.values, place(first), up)  # type: ignore[call-arg]
        with repeat(len(nodes)) as k:
            share, weight = zero, zero
            for i in range(len(nodes)):
                share, weight = select(k == i, (nodes[i] + 1) / 2, share), select(k == i, weights[i] / 2, weight)
            node = along(share.mul_add(length, first))
            term = Variable(exp(node.log_density) * weight)
            with repeat(_MOST_ORDER) as taken:
                more = [order > zero.from_integer(taken) for order in orders]
                leave_if(~(more[0] | more[-1]))
                for needed, score in zip(more, node.scores, strict=True):
                    term.value = term.value * select(needed, score, 1.0)
            panel.value, last.values = panel.value + term.value, node[:3]
        total.value, origin.value = total.value - panel.value * length, first + length
        leave_if(~(last.values[0] > -0.7 * precision.digits))
    return select((orders[0] <= _MOST_ORDER) & (orders[-1] <= _MOST_ORDER), total.value, math.nan)


def _growth(x: Float, s: Float) -> tuple[Bool, Float, Float, Float]:
    """Return whether s is short, (expm1(s) - s) / s for such an s, x exp(s), and x expm1(s)."""
    precision, short = s.precision, abs(s) < 1.0
    near = s.within(1.0)
    excess = near * near.polynomial([1 / math.factorial(k + 2) for k in range(_EXP_TERMS[precision])])
    (mantissa, own), (power, n) = x.split(), exp_parts(s.within(1.25 * precision.bias))
    grown = (mantissa * power).scaled((own + n).clamp(-2 * precision.bias + 2, precision.bias - 2))
    return short, excess, grown, select(short, x * near.mul_add(excess, near), grown - x)


def _score(x: Float, factor: Float, excess: Float) -> Float:
    """Return log(x factor), which is also log(1 + excess)."""
    mantissa, own = x.split(0.5)
    return select(abs(excess) < 0.5, log1p(excess), log_pair(mantissa * factor, own).value())


def of_gamma(a: Float, x: Float, order: Float) -> Float:
    """For a positive and finite x."""
    valid = (a > 0.0) & a.is_finite() & (x > 0.0)
    a, x = select(valid, a, 1.0), select(valid, x, 1.0)
    shifted, rest = rise_parts(a, a.constant(math.inf))
    score, slope, log_x = _score(x, 1.0 / shifted, (x - shifted) / shifted) + rest, a - x, log(x)

    def along(s: Float) -> _Node:
        short, excess, grown, gain = _growth(x, s)
        return _Node(select(short, (slope - x * excess) * s, a * s - gain), slope - gain, grown, [score + s])

    def place(s: Float) -> Float:
        return select(s < -log_x, log_x + s, -0.0)

    return select(valid, _moment(_Node(x.constant(0.0), slope, x, []), score > 0.0, [order], along, place), math.nan)


def _beta_score(own: Float, other: Float, x: Pair, rest: Pair) -> Float:
    shifted, gap = rise_parts(own, other)
    return _score(x.high, other / shifted + 1.0, (x * other - rest * shifted).value() / shifted) + gap


def of_beta(a: Float, b: Float, at: Float, a_order: Float, b_order: Float) -> Float:
    """For a point inside (0, 1). It works from the nearer end."""
    valid = (a > 0.0) & (b > 0.0) & (a + b).is_finite() & (at > 0.0) & (at < 1.0)
    flipped = at > 0.5
    p, q = (select(valid, select(flipped, v, u), 1.0) for u, v in ((a, b), (b, a)))
    x, total = select(valid, select(flipped, 1.0 - at, at), 0.5), p + q
    near, far = as_pair(x), ordered_sum(x.constant(1.0), -x)
    own, other, slope = _beta_score(p, q, near, far), _beta_score(q, p, far, near), (far * p - near * q).value()
    log_x, spread = log(x), log(select(total > 1.0, total, 1.0))

    def along(s: Float) -> _Node:
        short, excess, grown, gain = _growth(x, s)
        ended = s + log_x > 40.0
        fall = select(ended, s + log_x, log1p(gain))  # of log(1 - t)
        r = gain / (gain + 2.0)
        gap = total * r * (gain - r * r * (r * r).within(1 / 34).polynomial(fitted.LOG[s.precision]))
        gap = select(abs(gain) < 0.28, gap, total * (gain - fall))  # total (gain - log1p(gain))
        log_density = select(short, (slope - total * x * excess).mul_add(s, gap), p * s - total * fall)
        rest = select(ended, 0.0, far.high / (gain + 1.0))
        rate = select(ended, -q, slope - total * (gain * rest))
        return _Node(log_density, rate, total * (grown / (gain + 1.0)) * rest, [own + (s - fall), other - fall])

    def place(s: Float) -> Float:
        u = log_x + s
        return select(abs(u) > spread, abs(u) - spread, 0.0).with_sign_of(u)

    orders = [select(flipped, b_order, a_order), select(flipped, a_order, b_order)]
    moment = _moment(_Node(x.constant(0.0), slope, total * x * far.high, []), own > other, orders, along, place)
    return select(valid, moment.negated_if(flipped), math.nan)
