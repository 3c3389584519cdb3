"""Bessel functions of a moderate order, by recurrence from an order of at most 1/2 in size.

There Y or K comes from Temme's series for a small x, and otherwise from Miller's algorithm for Tricomi's function,
which gives J too; a whole order of Y starts from the fits. The recurrence upward is stable for Y and K, and for J
until the order reaches x. Beyond that, and for I, a continued fraction gives the ratio of two orders, and the
Wronskian their size.
"""

from typing import Any

from tiops._math.coefficients.special import temme as fitted
from tiops._math.elementary.exp import exp_parts, widest_exponent
from tiops._math.elementary.log import log_pair
from tiops._math.elementary.turns import cis_pi
from tiops._math.special.bessel import oscillating
from tiops._math.special.bessel.terms import Kind, Order, Scaled
from tiops._scalar import target
from tiops._scalar.complexes import Complex
from tiops._scalar.constants import LN2, PI
from tiops._scalar.control import Variable, Variables, leave_if, repeat, when
from tiops._scalar.floats import Float
from tiops._scalar.precision import DOUBLE, SINGLE
from tiops._scalar.values import Bool, integer, select
from tiops._scalar.widening import each_float, stretched

LARGEST_ORDER = {SINGLE: 40, DOUBLE: 100}
MOST_DERIVATIVES = 32  # each may add 1 to the order
_MILLER_FROM = {True: 1.5, False: 2.0}  # for modified functions, and for the others
# Miller's algorithm takes `least + rate / x` steps. The rates are for modified functions, and for the others.
_LEAST_STEPS = {SINGLE: 3.5, DOUBLE: 7.5}
_STEP_RATES = {SINGLE: {True: 32.0, False: 56.0}, DOUBLE: {True: 170.0, False: 300.0}}


def _is_lost(term: Float) -> Bool:
    return abs(term) < 2.0 ** -(term.precision.digits + 1)


def _temme(modified: bool, m: Float, x: Float, sine: Float) -> tuple[Float, Float]:
    """Return Z(m, x) and x Z(m + 1, x), where Z is K or Y, for x up to 2. Y needs the sine of pi m / 2."""
    slope, mean = ((m * m).polynomial(table[x.precision]) for table in (fitted.SLOPE, fitted.MEAN))
    above, below = (-m).mul_add(slope, mean), m.mul_add(slope, mean)  # 1 / gamma(1 + m) and 1 / gamma(1 - m)
    logarithm = -log_pair(x, integer(-1))
    sigma = logarithm * m
    mantissa, n = exp_parts(sigma.high, sigma.low)
    up = mantissa * x.power_of_two(n)
    down = x.constant(1.0).rough_divide(up)
    small = abs(sigma.high).within(1.0)
    series = (small * small).polynomial(fitted.SINH[x.precision]) * logarithm.high
    sinh_over_m = select(small < 1.0, series, (up - down).rough_divide(m * 2.0))
    scale = x.constant(1.0 if modified else -2 / PI).rough_divide(above * below)
    f = (slope * 0.5).mul_add(up + down, mean * sinh_over_m) * scale
    p, q = up * below * scale * 0.5, down * above * scale * 0.5
    share = select(_is_lost(m), 0.0, (sine * sine * 2.0).rough_divide(m))  # of q, in Y's terms
    rate = x * x * (0.25 if modified else -0.25)

    state = Variables([f, p, q, x.constant(1.0), f if modified else share.mul_add(q, f), p])
    with repeat(x.precision.digits // 4 + 4) as step:
        f, p, q, size, low, high = state.values
        k = x.from_integer(step + 1)
        w = rate.rough_divide(k * (k - m) * (k + m))
        f, p, q, size = k.mul_add(f, p + q) * w, p * ((k + m) * w), q * ((k - m) * w), size * (k + 1.0) * w
        term = f if modified else share.mul_add(q, f)
        state.values = f, p, q, size, low + term, high + (-k).mul_add(term, p)
        leave_if(_is_lost(size))
    return state.values[-2], state.values[-1] * 2.0


def _miller(modified: bool, m: Float, x: Float) -> tuple[Any, Any]:
    """Return K(m, z) and z K(m + 1, z), over sqrt(pi / 2z) exp(-z), where z is x or else -ix."""

    def plus_z(real: Float, size: Float) -> Any:
        return real + size if modified else Complex(real, -size)

    precision, zero = x.precision, x.constant(0.0)
    least, rate = _LEAST_STEPS[precision], _STEP_RATES[precision][modified]
    inner = x.within(2.0 ** (precision.digits + 4))
    _, count = (x.constant(rate).rough_divide(inner) + least).nearest_integer()
    first = plus_z(x.constant(2.0 ** (-2 * precision.digits)), zero)  # any will do, but the terms grow
    state = Variables([first, plus_z(zero, zero), first])
    with repeat(round(least + rate / _MILLER_FROM[modified])) as step:
        term, later, total = state.values
        k = x.from_integer(count - step)
        c = k.rough_divide((k - 0.5).mul_add(k - 0.5, -m * m))
        earlier = plus_z((k + k) * c, (inner + inner) * c) * term - stretched(later, (k + 1.0) * c)
        state.values = earlier, term, total + earlier
        leave_if(step + 2 >= count)

    term, later, total = state.values
    last = (0.5 - m) * (0.5 + m)  # the last step would divide by this, which may be 0
    divisor = plus_z(x.constant(2.0), inner + inner) * term - later - later + stretched(total, last)
    if modified:
        scale = last.rough_divide(divisor)
    else:
        norm = divisor.real.mul_add(divisor.real, divisor.imag * divisor.imag)
        scale = stretched(divisor.conjugate(), last.rough_divide(norm))
    low = plus_z(x.constant(1.0), zero) - total * scale
    return low, low * plus_z(m + 0.5, x) - term * scale


def _near(kind: Kind, m: Float, x: Float, lag: Complex) -> list[Any]:
    if kind.whole and not kind.modified:
        return [oscillating.y0_near(x), oscillating.y1_times_x_near(x)]
    return [z if kind.modified else Complex(x.constant(0.0), z) for z in _temme(kind.modified, m, x, lag.imag)]


def _far(kind: Kind, m: Float, x: Float, unit: Any, lag: Complex) -> list[Any]:
    if kind.whole and not kind.modified:
        return [oscillating.hankel(0, x, unit).imag, oscillating.hankel(1, x, unit).imag * x]
    size = x.constant(float(PI / 2 if kind.modified else 1 / PI) ** 0.5).rough_divide(x.sqrt())
    if kind.modified:
        return [z * size for z in _miller(True, m, x)]
    factor = stretched(unit * Complex(lag.real - lag.imag, -(lag.real + lag.imag)), size)  # a further pi / 4 behind
    return [z * factor for z in _miller(False, m, x)]


def _start(kind: Kind, m: Float, x: Float, unit: Any) -> tuple[Any, Any, Bool]:
    """Return Z(m, x) and x Z(m + 1, x), and whether x is far.

    Z is K, times exp(x) if x is far; or Y, for a whole order; or else J + iY, which has its J only if x is far.
    """
    is_far = x >= (oscillating.FAR if kind.whole and not kind.modified else _MILLER_FROM[kind.modified])
    lag = Complex(m, m) if kind.modified or kind.whole else cis_pi(m * 0.5)  # of the phase of J + iY
    results = Variables([x if kind.modified or kind.whole else unit] * 2)
    with when(is_far):
        results.values = _far(kind, m, x, unit, lag)
    with when(~is_far):
        results.values = _near(kind, m, x, lag)
    low, high = results.values
    return low, high, is_far


def _ratio(modified: bool, above: Float, x: Float) -> tuple[Float, Float]:
    """Return the first kind at the order `above`, over that at one less: by Perron's fraction, or for J by Gauss's.

    It is the sum of the differences between convergents, which are all positive. Perron's also gives 1 less the ratio,
    without cancellation.
    """
    twice, x = above + above, x.within(2.0 ** (x.precision.digits + 12))
    scale = x.constant(1.0).rough_divide(x.mul_add(2.0, twice) if modified else twice)  # keeps the terms in range
    size = x * scale
    first = 1.0 - size if modified else x.constant(1.0)
    state = Variables([x.constant(1.0), first, x.constant(1.0), x.constant(0.0)])
    with repeat(x.precision.digits + 24) as step:
        earlier, divisor, product, total = state.values
        k = x.from_integer(step + 1)
        a = (k.mul_add(2.0, twice - 1.0) * scale if modified else size) * size
        later = k.mul_add(scale if modified else scale + scale, 1.0).mul_add(divisor, -a * earlier)
        product = product * a
        term = product.rough_divide(divisor * later)
        state.values = divisor, later, product, total + term
        leave_if(_is_lost(term * 2.0))
    rest, inverse = size * state.values[-1], x.constant(1.0).rough_divide(first)
    return size.mul_add(inverse, rest), (twice * scale).mul_add(inverse, -rest)


def _grown(value: Scaled, power: Float) -> Scaled:
    growth, n = exp_parts(power.within(float(widest_exponent(power) * LN2)))
    return Scaled(value.mantissa * growth, value.exponent + n)


def by_recurrence(kind: Kind, order: Order, x: Float, unit: Any, *, slope: bool) -> Scaled:
    """For a positive, finite x. Only J and Y need the `unit`, exp(ix). Only the scaled functions have a `slope`."""
    whole, m = order.whole, order.fraction
    low, high, is_far = _start(kind, m, x, unit)
    # Each step is scaled by a power of two near its mean growth, so that nothing overflows.
    mantissa, own = x.split()
    shift = (own + (mantissa * 1.9).rough_divide(x.from_integer(whole.at_least(1))).split()[1]).at_most(0)
    reach = mantissa * x.power_of_two(own - shift)
    square = select(shift * 2 > -x.precision.bias, x.power_of_two(shift * 2), 0.0)
    state = Variables([low, each_float(lambda part: part / reach, high)])
    with repeat(LARGEST_ORDER[x.precision] + MOST_DERIVATIVES + 1) as step:
        leave_if(step >= whole)
        low, high = state.values
        # The rounding of one reciprocal would add up over the steps. So can the quotients' own, at some x.
        twice, sign = (x.from_integer(step + 1) + m) * 2.0, square if kind.modified else -square
        factor, rest = twice / reach, stretched(low, sign)
        if target.current().device == "cpu":  # a GPU's float64 has spare bits, and its float32 few steps
            rest = rest + stretched(high, (-factor).mul_add(reach, twice) * (1.0 / reach))
        state.values = high, each_float(lambda a, b: b.mul_add(factor, a), rest, high)
    low, high = state.values
    exponent, (of_first, of_second) = whole * shift, order.weights(kind)
    size = x.from_integer(whole) + m

    if kind.modified:
        power, rate = select(is_far, x, 0.0), x * float(kind.rate)
        total = Variable(Scaled(x.constant(0.0), integer(0)))
        with when(~of_second.is_zero()):
            second = (size + rate).mul_add(low, -reach * high).rough_divide(mantissa) if slope else low
            total.value = _grown(Scaled(second * of_second, -exponent - own if slope else -exponent), rate - power)
        if not kind.second:
            ratio, shortfall = _ratio(True, size + 1.0, x)
            first = Scaled(x.constant(1.0), integer(0))
            if slope:  # I' / I is v / x plus the ratio
                first = Scaled(size / mantissa, -own) + Scaled(-shortfall, integer(0))
            divisor = (x * low).mul_add(ratio, reach * high)
            total.value += _grown(Scaled(first.mantissa.rough_divide(divisor), first.exponent + exponent), rate + power)
        return total.value

    if kind.whole:
        return Scaled(low * of_second, -exponent)
    falls = ~is_far | (x < size)
    total = Variable(Scaled(select(falls, 0.0, of_first).mul_add(low.real, low.imag * of_second), -exponent))
    with when(falls & ~of_first.is_zero()):
        divisor = (x * low.imag).mul_add(_ratio(False, size + 1.0, x)[0], -reach * high.imag)
        total.value += Scaled((of_first * (2 / PI)).rough_divide(divisor), exponent)
    return total.value
