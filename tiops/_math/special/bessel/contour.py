"""Bessel functions of a large order, by the trapezoidal rule along a path through a saddle point.

J, Y, I and K are integrals of exp(x sinh t - v t) or exp(x cosh t - v t). At a distance s from the saddle, that is
its value there times exp(v (sinh s - s) + w (cosh s - 1)), where w**2 is v**2 + x**2 for I and K, and v**2 - x**2 for
J and Y. The path is a parabola, which bends into the valleys of the cubic term as w vanishes. So a few dozen points
serve at any order, x = v included, where the asymptotic series fail. A derivative is one more factor in the integrand.

The exponent at the saddle is as large as the order, so it is found in pairs.
"""

import cmath
import math
from typing import Any, NamedTuple

from tiops._math.elementary.exp import exp2_parts, exp_parts
from tiops._math.elementary.turns import cis_pi
from tiops._math.special.bessel.recurrence import MOST_DERIVATIVES
from tiops._math.special.bessel.terms import Kind, Order, Scaled, rough_cis
from tiops._scalar.complexes import Complex
from tiops._scalar.constants import LN2, PI
from tiops._scalar.control import Variable, Variables, leave_if, repeat, when
from tiops._scalar.floats import Float
from tiops._scalar.pairs import Pair, as_pair, exact_product, exact_sum
from tiops._scalar.precision import DOUBLE, SINGLE
from tiops._scalar.values import Bool, Int, integer, select
from tiops._scalar.widening import stretched

_HEADROOM = 4096  # the exponent is held over this, so that it never overflows
_ROUNDING = 5.0  # the least of |w| / v**(2/3) by which a path is laid out


class _Path(NamedTuple):
    """Point j is `j (tangent + bend h j)` steps of `step / sqrt(|w|)` from the saddle. h is a step times v / |w|."""

    steps: dict[Any, float]  # the longest that leave the error under an ULP, found by search
    tangent: complex
    bend: complex = 0


def _polar(size: float, degrees: float) -> complex:
    return cmath.rect(size, math.radians(degrees))


_I = _Path({SINGLE: 0.75, DOUBLE: 0.5}, 1j)
_K = _Path({SINGLE: 0.85, DOUBLE: 0.6}, 1)
_J = _Path({SINGLE: 0.85, DOUBLE: 0.55}, 1j, 0.5)  # for x <= v
_Y = _Path({SINGLE: 0.7, DOUBLE: 0.42}, _polar(1, 22), _polar(0.35, 120))  # for x <= v
_HANKEL = _Path({SINGLE: 0.85, DOUBLE: 0.55}, _polar(1, 40), _polar(0.5, 105))  # J + iY, for x > v


def _root(square: Pair) -> Pair:
    root = square.high.sqrt().shortened()
    rest = (square - exact_product(root, root)).high
    return Pair(root, select(root.is_zero(), 0.0, rest.rough_divide(root * 2.0)))


def _odd_series(q: Pair, alternates: Bool) -> Pair:
    """Return atanh(q), or atan(q), for |q| up to 0.42."""
    square, digits = q * q, q.high.precision.digits
    square = select(alternates, -square, square)
    state = Variables([q, q])
    with repeat(digits) as step:
        power, total = state.values
        power = power * square
        state.values = power, total + power / as_pair(q.high.from_integer(step * 2 + 3))
        leave_if(~(q.high * 2.0 ** (-2 * digits)).is_smaller(power.high))
    series: Pair = state.values[1]
    return series


class _Saddle(NamedTuple):
    unit: Int  # the even power of two in which the next three are counted
    v: Float
    x: Float
    w: Float  # its size
    gap: Float  # |w| - x, where it is `far`
    far: Bool  # whether the exponent leaves out x, and for J and Y the phase v pi / 2
    exponent: Pair  # over `_HEADROOM`; where J and Y oscillate, it is the phase


def _saddle(modified: bool, v: Float, x: Float, waves: Bool) -> _Saddle:
    """The exponent is w - v t, where t is twice the atanh or atan of a q that is as small as it can be made."""
    unit = select(v < x, x, v).split()[1] & -2
    a, b = v.ldexp(-unit), x.ldexp(-unit)
    if modified:
        w, far = _root(exact_product(a, a) + exact_product(b, b)), waves.constant(True)
    else:
        difference = select(waves, exact_sum(b, -a), exact_sum(a, -b))
        w, far = _root(difference * exact_sum(a, b)), b > a * math.sqrt(2)
    top, bottom = select(far, as_pair(a), w), select(far, w, as_pair(a)) + b
    leading = top / select(far, bottom, as_pair(a))

    # Where q would be large, t is the logarithm of (v + w) / x, from which a power of two is taken out.
    steep, (mantissa, own), total = top.high > bottom.high * 0.42, x.split(), w + a
    doublings = total.high.rough_divide(mantissa).split(math.sqrt(0.5))[1]
    pivot = mantissa * x.power_of_two(doublings)
    half = _odd_series(select(steep, total - pivot, top) / select(steep, total + pivot, bottom), waves)
    t = Pair(half.high * 2.0, half.low * 2.0) + half.constant(LN2) * x.from_integer(
        select(steep, doublings + unit - own, 0)
    )
    exponent = (leading - t) * (v * (1 / _HEADROOM)).negated_if(far & waves)
    return _Saddle(unit, a, b, w.high, a * leading.high, far, exponent)


def _exp(exponent: Pair) -> Scaled:
    """Return exp(exponent * _HEADROOM), or something as far out of range."""
    high = exponent.high.within(2.0**8)
    bounded = Pair(high * _HEADROOM, select(high == exponent.high, exponent.low, 0.0) * _HEADROOM)
    whole, n = bounded.high.nearest_integer(1 / LN2)
    mantissa, rest = exp_parts((bounded - bounded.constant(LN2) * whole).high)
    return Scaled(mantissa, n + rest)


def _hyperbolic_series(square: Complex) -> tuple[Complex, Complex]:
    """Return (cosh s - 1) / s**2 and (sinh s - s) / s**3, given s**2."""
    digits = square.real.precision.digits
    state = Variables(map(square.constant, (0.5, 0.5, 0)))
    with repeat(digits // 4 + 4) as step:
        term, even, odd = state.values
        k = square.real.from_integer(step * 2 + 4)
        third = stretched(term, k.constant(1.0).rough_divide(k - 1.0))
        term = third * stretched(square, k.constant(1.0).rough_divide(k))
        state.values = term, even + term, odd + third
        leave_if(abs(term.real) + abs(term.imag) < 2.0 ** -(digits + 2))
    return state.values[1], state.values[2]


def _complex_exp(z: Complex) -> Complex:
    mantissa, n = exp_parts(z.real)
    return stretched(rough_cis(z.imag), mantissa.scaled(n))


def _least_reach(saddle: _Saddle) -> Float:
    """Return about `_ROUNDING * v**(2/3)`, in the saddle's unit. A float's bits give a good enough logarithm."""
    mantissa, own = saddle.v.split()
    root, n = exp2_parts((mantissa + mantissa.from_integer(own + saddle.unit - 1)) * (-1 / 3))
    return (saddle.v * _ROUNDING * root).scaled(n)


def _turned(quarters: Pair) -> Complex:
    """Return cos + i sin of any number of quarter turns."""
    high, low = ((part * 0.25).rounded().mul_add(-4.0, part) for part in (quarters.high, quarters.low))
    return cis_pi((high + low) * 0.5)


def _half_integral(
    kind: Kind, saddle: _Saddle, x: Float, path: tuple[Float, Complex, Complex], sign: Complex, n: Int | None
) -> tuple[Complex, Int]:
    """Integrate from the saddle outward, where w is its size times `sign`. The result has a power of two."""
    (step, tangent, bend), digits = path, x.precision.digits
    reach = saddle.w if kind.modified else saddle.w + _least_reach(saddle)
    depth, power = x.constant(digits * math.log(2) + 1.5), -(saddle.unit >> 1)
    if n is not None:
        step = step.rough_divide(x.from_integer(n).mul_add(0.125, 1.0))
        depth = x.from_integer(n).mul_add(3.0, depth) if kind.modified else depth
    share = step.rough_divide(reach.sqrt())
    length = share * x.power_of_two(power)
    h = length * saddle.v.rough_divide(reach)
    quadratic, cubic, bend = stretched(sign, saddle.w * share * share), h * step * step, stretched(bend, h)

    if n is not None:  # the factor is (w cosh s + v sinh s) / x + rate, which is scaled near 1
        at_saddle = stretched(sign, saddle.w)
        if kind.rate:
            cancels = sign.real.sign_bit() if kind.rate > 0 else ~sign.real.sign_bit()
            size = select(cancels, saddle.gap, saddle.w + saddle.x)
            at_saddle = stretched(sign, size)
        one, slope = x.power_of_two(-saddle.unit.at_most(x.precision.bias - 7)), saddle.v * length
        (mantissa, own), size_power = x.split(), (at_saddle.larger() + slope + one).split()[1]
        scale = x.power_of_two(-size_power).rough_divide(mantissa)
        at_saddle, one, slope = stretched(at_saddle, scale), one * scale, slope * scale
        power += n * (size_power + saddle.unit - own)

    total = Variable(sign.constant(0))
    with repeat((digits + 3) * (1 if n is None else 4)) as count:
        j = x.from_integer(count)
        turn = stretched(bend, j)
        y = stretched(tangent + turn, j)
        square = y * y
        even, odd = _hyperbolic_series(stretched(square, length * length))
        exponent = square * (quadratic * even + stretched(y * odd, cubic))
        # I's integrand has the period 2 pi i, and is negligible halfway.
        leave_if((exponent.real < -depth) | (abs(y.imag) * length > PI))
        term = Variable(_complex_exp(exponent) * (tangent + turn + turn))
        if n is not None:
            factor = at_saddle + stretched(exponent, one) + stretched(y, slope)
            with repeat(MOST_DERIVATIVES) as k:
                leave_if(k >= n)
                term.value *= factor
        total.value += stretched(term.value, select(count == 0, x.constant(0.5), 1.0))
    return stretched(total.value, share), power


def by_contour(kind: Kind, v: Float, order: Order, x: Float, unit: Any, n: Int | None) -> tuple[Scaled, Bool]:
    """Return the function or its nth derivative at the order's size v, and where not even pairs hold its exponent."""
    waves = (x > v) & (x > v).constant(not kind.modified)
    saddle, (of_first, of_second) = _saddle(kind.modified, v, x, waves), order.weights(kind)
    zero, exponent = x.constant(0.0), saddle.exponent
    # For each kind: the exponent, the sign of w, and the factor after which the integral's real part is wanted.
    if kind.modified:
        shrunk = x * (1 / _HEADROOM)
        exponents = exponent + shrunk * (1.0 + kind.rate), -exponent + shrunk * (kind.rate - 1.0)
        signs, paths = (1, Complex(zero, zero).constant(-1)), (_I, _K, _K)
        factors = Complex(zero, of_first * (-1 / PI)), Complex(of_second * 0.5, zero)
        vagueness = zero if kind.rate else v  # a scaled function's exponent does not cancel
    else:
        exponents = exponent, select(waves, 0, -exponent)
        signs, paths = (1, select(waves, unit.constant(1j), -1)), (_J, _Y, _HANKEL)
        quarters = select(saddle.far, x.from_integer(order.whole & 3) + order.fraction, 0.0)
        turned = _turned(select(waves, exponent, 0) * (2 * _HEADROOM / PI) - quarters) * select(saddle.far, unit, 1)
        mixed = stretched(Complex(of_second, select(waves, of_first, 0.0)) * turned, x.constant(-1 / PI))
        factors = Complex(zero, select(waves, 0.0, of_first * (-1 / PI))), mixed
        vagueness = select(saddle.far, saddle.gap, saddle.w).ldexp(saddle.unit)

    total = Variable(Scaled(zero, integer(0)))
    # The first kind's path is symmetric, so half of it will do. The two halves of the second's follow.
    with repeat(3) as half:
        first = half == 0
        factor = select(first, *factors)

        def chosen(model: Any, values: list[Any]) -> Any:
            return select(first, values[0], select(waves, model.constant(values[2]), values[1]))

        with when(~factor.is_zero()):
            backward = select(half == 2, x.constant(-1.0), 1.0)
            path = (
                chosen(x, [path.steps[x.precision] for path in paths]),
                stretched(chosen(factor, [path.tangent for path in paths]), backward),
                chosen(factor, [path.bend for path in paths]),
            )
            integral, power = _half_integral(kind, saddle, x, path, select(first, *signs), n)
            size = _exp(select(first, *exponents))
            total.value += Scaled((factor * integral).real * backward * size.mantissa, power + size.exponent)

    error = vagueness * 2.0 ** (-2 * x.precision.digits)
    in_range = abs(exponents[kind.second].high) < error.mul_add(64 / _HEADROOM, 0.5)
    return total.value, (error > 2.0**-12) & (waves | in_range)
