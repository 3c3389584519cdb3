"""Finds the point at which the lower tail of a gamma or beta distribution has a given mass.

The variable is u, the log of the point or of its odds. In u the densities are log-concave, and so are the tails. So
Newton's method on the tail's log overshoots at most once, and then climbs to the root. Near the root a step takes
five terms of the inverse function's series, which cost little, since the density's derivatives are polynomials.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from tiops._math.elementary.exp import exp_pair_parts
from tiops._math.elementary.log import log, log1p
from tiops._scalar.control import Variable, leave_if, repeat, when
from tiops._scalar.floats import Float
from tiops._scalar.pairs import Pair, as_pair
from tiops._scalar.precision import DOUBLE, SINGLE
from tiops._scalar.values import Bool, select

_MOST_TURNS = 24
_EDGE = {SINGLE: 80.0, DOUBLE: 700.0}  # beyond this u, the point is nearly subnormal, and the density an exponential


class Point(NamedTuple):
    u: Pair
    log_density: Pair
    share: Float  # a tail over the density
    is_upper: Bool  # whether that tail is the upper one
    slope: Float  # of the log density
    bend: Float  # the slope's derivative
    tilt: Float  # the derivative of the bend's log


def _series(point: Point, step: Float) -> Float:
    """Return the change of u over which the tail grows by `step` times the density."""
    h, k, w = point.slope * step, point.bend * step * step, point.tilt * step
    square, twist = h * h, (w * w).mul_add(1.5, step * step * -0.5)
    pure = h.polynomial((-1 / 2, 1 / 3, -1 / 4, 1 / 5))
    fifth = square.mul_add(-46.0, (h * w).mul_add(11.0, k.mul_add(7.0, -twist)))
    mixed = fifth.mul_add(1 / 120, h.mul_add(7.0, -w).mul_add(1 / 24, -1 / 6))
    return step.mul_add(h.mul_add(pure, k * mixed), step)


def power_law_root(log_mass: Pair, log_scale: Pair, a: Float) -> Pair:
    """Return the u at which exp(a u - log_scale) has a mass. Such a power law bounds a lower tail, and is its limit."""
    return (log_mass + log_scale) / as_pair(select(a < 2.0**-70, 2.0**-70, a))


def chernoff_bound(log_mass: Pair, a: Float) -> Float:
    """Return a point beyond which a gamma distribution has less than some mass."""
    depth, shape = -log_mass.high, select(a < 1.0, 1.0, a)
    return shape + depth + (shape * depth * 2.0).sqrt()


def solve(mass: Float, log_mass: Pair, guess: Float, lowest: Pair, evaluate: Callable[[Float], Point]) -> Pair:
    """Return u for a mass in (0, 1/2], or NaN if it does not settle.

    `lowest` is under the root, and is the root itself if it lies beyond the edge.
    """
    edge, unit = _EDGE[mass.precision], 2.0**-mass.precision.digits
    mantissa, exponent = mass.split()
    limit, beyond = 2 * mass.precision.bias - 2, lowest.high < -edge
    u, root = Variable(select(guess > lowest.high, guess, lowest.high)), Variable(lowest)
    settled = Variable(beyond)
    with repeat(_MOST_TURNS):
        leave_if(settled.value)
        now = u.value
        point = evaluate(now.within(edge))
        inverse, n = exp_pair_parts(-point.log_density)
        tail = select(point.is_upper, inverse.value().scaled(n) - point.share, point.share)
        step = (inverse.value() * mantissa).scaled((n + exponent).clamp(-limit, limit)) - tail
        reach = step * step * point.slope.mul_add(point.slope, 1.0 - point.bend)
        change = Variable(_series(point, step))
        leaves = (now >= edge) & (step > 0.0)
        with when(~(reach < 0.25)):
            change.value = tail * ((log_mass - point.log_density).high - log(tail))
            with when(leaves):
                change.value = log1p(point.slope * step) / point.slope
        root.value = point.u + change.value.within(2.0**60)
        after = point.u.high + change.value
        u.value = select(after > lowest.high, after, lowest.high)
        # The series' next term is about `step * reach**2.5 / 4`. Where the tail is flat, its own error ends the search.
        small = (step * reach) * (step * reach) * (reach * reach * reach) < (4 * unit) ** 2
        flat = (abs(step) < tail * (256 * unit)) & tail.is_finite()
        settled.value = small | flat | leaves | ((now <= lowest.high) & (step < 0.0) & change.value.is_finite())
    return select(settled.value, root.value, as_pair(mass.constant(math.nan)))


def exponential(u: Pair, factor: Float | None = None) -> Float:
    """Return exp(u), times a normal number if one is given."""
    mantissa, n = exp_pair_parts(u)
    size = mantissa.value() if factor is None else mantissa.value() * factor
    return select(u.high.is_nan(), u.high, size.scaled(n))
