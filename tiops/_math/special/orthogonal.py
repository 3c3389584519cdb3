"""The classical orthogonal polynomials, by their recurrences p(k + 1) = (a x + b) p(k) - c p(k - 1).

Near an end of the interval the two solutions of a recurrence meet, and its error would grow as n**2. There it runs in
Reinsch's form, on d(k + 1) = p(k + 1) - r p(k), where r is the ratio of the two at that end.
"""

import math
from collections.abc import Callable
from typing import TypeAlias

from tiops._scalar.control import Variables, fold, leave_if, repeat, require
from tiops._scalar.floats import Float
from tiops._scalar.values import Int, integer, select

LOW_DEGREE, HIGHEST_DEGREE = 16, 10_000
# From k, p(k), and d(k) or p(k - 1), to the same for k + 1.
Step: TypeAlias = Callable[[Float, Float, Float], tuple[Float, Float]]


def _advance(step: Step, k: Float, p: Float, d: Float) -> tuple[Float, Float]:
    """After an overflow the last term alone gives the sign."""
    return step(k, p, select(p.is_finite(), d, 0.0)) if p.overflows else step(k, p, d)


def _evaluate(step: Step, n: Float, low: bool) -> Float:
    """Return p(n), or 0 for a negative n. A `low` degree takes a fixed number of steps, which the CPU vectorises."""
    one, zero = n.constant(1.0), n.constant(0.0)
    if low:

        def masked(turn: Int, p: Float, d: Float) -> tuple[Float, Float]:
            k = n.from_integer(turn)
            after, d = _advance(step, k, p, d)
            return select(k < n, after, p), d

        value: Float = fold(LOW_DEGREE, masked, one, zero)[0]
    else:
        message = f"the degree must be a whole number, of size up to {HIGHEST_DEGREE:,}"
        require((n == n.rounded()) & (n <= float(HIGHEST_DEGREE)), message)
        state, half = Variables([one, zero, integer(0)]), n.precision.bias // 2
        with repeat(HIGHEST_DEGREE) as turn:
            k, (p, d, exponent) = n.from_integer(turn), state.values
            leave_if(~(k < n))
            p, d = _advance(step, k, p, d)
            # Values that overflow while they oscillate would lose their sign.
            shift = select(abs(p) > 2.0**half, integer(half), 0)
            state.values = p * n.power_of_two(-shift), d * n.power_of_two(-shift), exponent + shift
        value = state.values[0].ldexp(state.values[2].at_most(8 * half))
    return select(n < 0.0, 0.0, value)


def _mirrored(value: Float, n: Float, x: Float) -> Float:
    return value.negated_if(x.sign_bit() & (n > 0.0) & ((n.truncated_to("i32") & 1) != 0))


def _symmetric(terms: Callable[[Float], tuple[Float, ...]], n: Float, x: Float, low: bool) -> Float:
    """`terms(k)` gives a, c, r, and the factor of d(k). The plain form keeps an odd polynomial's digits near 0."""
    near = abs(x) > 0.5
    y = select(near, abs(x) - 1.0, abs(x))

    def step(k: Float, p: Float, d: Float) -> tuple[Float, Float]:
        a, c, r, kept = terms(k)
        u = (a * y).mul_add(p, select(near, kept, -c) * d)
        return select(near, _joined(r, p, u), u), select(near, u, p)

    return _mirrored(_evaluate(step, n, low), n, x)


def gegenbauer(n: Float, alpha: Float, x: Float, low: bool) -> Float:
    def terms(k: Float) -> tuple[Float, ...]:
        twice, after = alpha + alpha, k + 1.0
        return (k + k + twice) / after, ((k - 1.0) + twice) / after, (k + twice) / after, k / after

    return _symmetric(terms, n, x, low)


def chebyshev(n: Float, x: Float, low: bool) -> Float:
    one = x.constant(1.0)
    return _symmetric(lambda k: (select(k.is_zero(), one, 2.0), one, one, one), n, x, low)


def hermite(n: Float, rate: Float, x: Float, low: bool) -> Float:
    """The physicists' at a rate of 2, and the probabilists' at 1. As in SciPy, a negative degree gives NaN."""
    value = _evaluate(lambda k, p, d: ((rate * x).mul_add(p, -(rate * k * d)), p), n, low)
    return select(n < 0.0, math.nan, value)


def laguerre(n: Float, alpha: Float, x: Float, low: bool) -> Float:
    def step(k: Float, p: Float, d: Float) -> tuple[Float, Float]:
        u = (x * (-1.0 / (k + 1.0))).mul_add(p, k / (k + 1.0) * d)
        return _joined((k + 1.0 + alpha) / (k + 1.0), p, u), u

    return select(alpha > -1.0, _evaluate(step, n, low), math.nan)


def _joined(r: Float, p: Float, d: Float) -> Float:
    """Return r p + d, which has the sign of d where that has overflowed."""
    return select(d.is_finite(), r.mul_add(p, d), d) if p.overflows else r.mul_add(p, d)


def jacobi(n: Float, alpha: Float, beta: Float, x: Float, low: bool) -> Float:
    """At a negative x the parameters change places. A divisor can be 0 only if their sum is a whole number under -1."""
    own, other = select(x.sign_bit(), beta, alpha), select(x.sign_bit(), alpha, beta)
    y, total = abs(x) - 1.0, (alpha + 1.0) + (beta + 1.0)

    def step(k: Float, p: Float, d: Float) -> tuple[Float, Float]:
        def divisor(whole: Float) -> Float:
            return select(k.is_zero(), 1.0, select((whole + total).is_zero(), math.nan, whole + total))

        shared = (k + k + total) / (k + 1.0) / divisor(k - 1.0)
        a = shared * select(k.is_zero(), 1.0, ((k + k) - 1.0) + total) * 0.5
        kept = shared * (k / divisor((k + k) - 2.0))
        u = (a * y).mul_add(p, kept * (k + other) * d)
        return _joined((k + 1.0 + own) * (1.0 / (k + 1.0)), p, u), u

    return _mirrored(_evaluate(step, n, low), n, x)
