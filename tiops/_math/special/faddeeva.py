"""Dawson's integral, Faddeeva's function w(z) = exp(-z**2) erfc(-iz), and their derivatives."""

import math
from typing import TypeVar

from tiops._math.coefficients.special import dawson as fitted
from tiops._math.elementary.circular import cis
from tiops._math.elementary.exp import exp_pair_parts, exp_parts, is_tiny
from tiops._math.elementary.turns import cis_pi
from tiops._scalar.complexes import Complex
from tiops._scalar.constants import PI
from tiops._scalar.control import Variable, Variables, leave_if, repeat
from tiops._scalar.floats import Float
from tiops._scalar.pairs import exact_product, exact_sum
from tiops._scalar.precision import DOUBLE, SINGLE
from tiops._scalar.values import Bool, Int, select
from tiops._scalar.widening import each_float, stretched

Number = TypeVar("Number", Float, Complex)

_SPLIT = 3.5
_NODES = {SINGLE: 9, DOUBLE: 13}  # half a unit apart, as far as exp(-t**2) counts
_MOST_DERIVATIVES = 100
_TWO_OVER_ROOT_PI = 2 / math.sqrt(math.pi)


def _dawson_parts(x: Float) -> tuple[Float, Float, Bool]:
    """Return x**2 and `e` with dawsn(x) = x (1 + e) / (1 + 2 x**2), and where x is so large that it is 1 / 2x."""
    limit = 2.0 ** (x.precision.digits // 2 + 4)
    size = abs(x).within(limit)
    square = size * size
    q = 8.0 / (square + 8.0)
    fourth = (q * q) * (q * q)
    near = square * fourth * (q - 0.6875).polynomial(fitted.NEAR[x.precision])
    far = q * (q - 0.1875).within(0.21).polynomial(fitted.FAR[x.precision])
    return square, select(size < _SPLIT, near, far), ~(abs(x) < limit)


def dawsn(x: Float) -> Float:
    """Within 6 ULP."""
    square, excess, huge = _dawson_parts(x)
    quotient = select(huge, 0.5, x.mul_add(excess, x)) / select(huge, x, square.mul_add(2.0, 1.0))
    return select(is_tiny(x), x, quotient)


def dawsn_slope(x: Float) -> Float:
    """1 - 2 x dawsn(x), in a form that does not cancel as x grows."""
    square, excess, huge = _dawson_parts(x)
    return select(huge, -0.5 / x / x, (square * -2.0).mul_add(excess, 1.0) / square.mul_add(2.0, 1.0))


def _shrunk(z: Complex) -> tuple[Float, Float, Float]:
    """Return the sizes of the parts, and a power of two that they are scaled by where w is simply i / (sqrt(pi) z)."""
    precision = z.real.precision
    x, y = (abs(part).within(2.0**precision.bias * (2 - 2.0**-precision.fraction_bits)) for part in (z.real, z.imag))
    scale = x.power_of_two((precision.digits + 2 - select(x < y, y, x).split()[1]).at_most(0))
    return x * scale, y * scale, scale


def _bell(z: Complex) -> tuple[Complex, Int]:
    """Return 2 exp(-z**2) for the sizes of the parts, with a power of two. The angle 2xy is not rounded."""
    x, y, _ = _shrunk(z)
    mantissa, n = exp_pair_parts(exact_sum(y, -x) * exact_sum(y, x))
    angle = exact_product(select(z.real.is_zero() | z.imag.is_zero(), 0.0, abs(z.real)) * -2.0, abs(z.imag))
    angle = select(z.real.is_zero() | (n < -3 * x.precision.bias // 2), 0, angle)
    return stretched(cis(angle.high) * cis(angle.low), mantissa.value() * 2.0), n


def _trapezoids(x: Float, y: Float, shifted: Bool) -> Complex:
    """Return the trapezoidal rule's sum for w(z) = i / pi * integral of exp(-t**2) / (z - t) dt.

    The nodes are the multiples of 1/2, or lie halfway between those. Each goes with its negative.
    """
    y_square, count = y * y, _NODES[x.precision]
    plain, weighted = x.constant(0.0), x.constant(0.0)
    for k in reversed(range(count)):
        nodes = k / 2 + 0.25, k / 2
        t = select(shifted, x.constant(nodes[0]), nodes[1])
        weight = select(shifted, x.constant(math.exp(-(nodes[0] ** 2))), math.exp(-(nodes[1] ** 2)) if k else 0.5)
        below, above = x - t, x + t
        term = weight.rough_divide(below.mul_add(below, y_square) * above.mul_add(above, y_square))
        plain, weighted = plain + term, term.mul_add(t * t, weighted)
    norm = x.mul_add(x, y_square)
    return Complex(norm.mul_add(plain, weighted) * (y * (1 / PI)), norm.mul_add(plain, -weighted) * (x * (1 / PI)))


def wofz(z: Complex) -> Complex:
    """By the trapezoidal rule with the residue of the pole at z, as Matta and Reichel give it.

    Of two grids, it takes the one whose nodes are farther from z. Below the real axis, w(z) = 2 exp(-z**2) - w(-z).
    """
    (x, y, scale), lower = _shrunk(z), z.imag < 0.0
    whole, quarters = x.within(64.0).nearest_integer(4.0)
    total = stretched(_trapezoids(x, y, (quarters & 1) == 0), scale)

    # The residue is `bell * u / (1 + u)`. From y = 2 pi on it is negligible, and the pole is outside the rule's strip.
    mantissa, n = exp_parts(y.within(2 * math.pi) * (-4 * PI))
    unit = cis_pi(x.within(64.0).mul_add(4.0, -whole))
    u = stretched(unit, select(y < 2 * math.pi, mantissa * x.power_of_two(n), 0.0))
    divisor = Complex(u.real + 1.0, -u.imag)
    norm = divisor.real.mul_add(divisor.real, divisor.imag * divisor.imag)
    bell, power = _bell(z)
    term = stretched(bell * select(lower, divisor, u * divisor), x.constant(1.0).rough_divide(norm))
    term = select(lower | (y < 2 * math.pi), each_float(lambda part: part.scaled(power), term), 0)

    w = select(lower, (term - total).conjugate(), term + total)
    w = select(z.is_infinite() & ~(z.imag == -math.inf), 0, w)
    w = select(z.is_nan() | ((z.imag == -math.inf) & ~z.real.is_zero()), complex(math.nan, math.nan), w)
    return Complex(w.real, select(z.real.is_zero(), z.real, w.imag.negated_if(z.real.sign_bit())))


def _is_far(norm: Float, n: Float) -> Bool:
    """Return whether the asymptotic series of the nth derivative is accurate, given |z|**2."""
    return norm > n.mul_add(4.5, 0.7 * n.precision.digits)


def _upward(z: Number, n: Float, value: Number, slope: Number) -> Number:
    """Return the nth derivative, by f'' = -2 z f' - 2 f. It cancels as z grows, unless f is exp(-z**2)."""
    state = Variables([value, slope])
    with repeat(_MOST_DERIVATIVES) as step:
        k, (earlier, later) = n.from_integer(step + 1), state.values
        leave_if(k >= n)
        state.values = later, stretched(z * later + stretched(earlier, k), -2.0)
    last: Number = state.values[1]
    return select(n > _MOST_DERIVATIVES, math.nan, last)


def _asymptotic(inverse: Number, n: Float, wanted: Bool) -> Number:
    """Return the nth derivative of Dawson's integral by its series in 1 / z."""
    one, square = inverse.constant(1), inverse * inverse
    state = Variables([one, one])
    with repeat(_MOST_DERIVATIVES * 2) as step:
        k, (term, total) = n.from_integer(step + 1), state.values
        top = k.mul_add(2.0, n)
        term = term * stretched(square, (top * (top - 1.0)).rough_divide(k * 4.0))
        state.values = term, total + term
        size = term.larger() if isinstance(term, Complex) else abs(term)
        leave_if(~wanted | (size < 2.0 ** -(n.precision.digits - 1)) | (k > n.mul_add(4.0, 0.7 * n.precision.digits)))
    result: Variable[Number] = Variable(inverse * stretched(state.values[1], 0.5))
    with repeat(_MOST_DERIVATIVES) as step:
        k = n.from_integer(step + 1)
        leave_if(k > n)
        result.value *= stretched(inverse, -k)
    return result.value


def dawsn_derivative(x: Float, n: Float) -> Float:
    far = _is_far(x * x, n)
    return select(far, _asymptotic(1.0 / x, n, far), _upward(x, n, dawsn(x), dawsn_slope(x)))


def wofz_derivative(z: Complex, order: Complex, w: Complex) -> Complex:
    """Return a derivative of w(z), given w(z). Far out it is the series, and below the real axis the bell's too."""
    n, (x, y, scale) = order.real, _shrunk(z)
    norm = x.mul_add(x, y * y)
    far = _is_far(norm, n)
    inverse = stretched(stretched(Complex(x.with_sign_of(z.real), y.with_sign_of(-z.imag)), 1.0 / norm), scale)
    series = stretched(_asymptotic(inverse, n, far).swapped(), _TWO_OVER_ROOT_PI)
    bell, power = _bell(z)
    bell = Complex(bell.real, bell.imag.negated_if(z.real.sign_bit() ^ z.imag.sign_bit()))
    value = select(far, bell, w)
    slope = stretched(z * value, -2.0) + select(far, 0, z.constant(1j * _TWO_OVER_ROOT_PI))
    upward = _upward(z, n, value, slope)
    counts = (z.imag < 0.0) & (power > -3 * x.precision.bias // 2)
    result = select(far, Complex(-series.real, series.imag) + select(counts, upward.scaled(power), 0), upward)
    return select(w.is_nan(), complex(math.nan, math.nan), result)
