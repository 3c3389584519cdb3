"""Hyperbolic sine, cosine and tangent of real numbers, from the reduction x = r + n ln 2 that exp uses."""

from tiops._math.coefficients import exp as fitted
from tiops._math.coefficients.tanh import TANH_NEAR_ONE, TANH_NEAR_ZERO
from tiops._math.elementary.exp import exp_parts, expm1_parts, growth_parts, is_tiny, reduced, widest_exponent
from tiops._scalar.constants import LN2
from tiops._scalar.floats import Float, bits_of, overloadable
from tiops._scalar.pairs import ordered_sum
from tiops._scalar.precision import SINGLE
from tiops._scalar.values import Int, select


@overloadable
def sinh_cosh_parts(x: Float) -> tuple[Float, Float, Int]:
    """Return `s`, `c` and `n` with sinh |x| = s * 2**n and cosh x = c * 2**n, for n up to `widest_exponent`.

    They are exp(r) -+ exp(-r) / 4**n. The even and odd halves of one polynomial give both exponentials without a
    division, and the terms that cancel are added exactly.
    """
    r, n = reduced(abs(x).within(float(widest_exponent(x) * LN2)))
    square, coefficients = r.high * r.high, fitted.EXP_FINE[x.precision]
    even = square.mul_add(square.polynomial(coefficients[0::2]), r.high * r.low)  # cosh r - 1
    odd = (square * r.high).mul_add(square.polynomial(coefficients[1::2]), r.low)  # sinh r - r.high

    def combined(weight: Float) -> Float:
        offset = ordered_sum(x.constant(1.0), weight)
        leading = ordered_sum(offset.high, r.high)
        rest = offset.high.mul_add(even, (1.0 - weight).mul_add(odd, leading.low + offset.low))
        return leading.high + (-weight).mul_add(r.high, rest)

    weight = x.power_of_two(-2 * n.at_most(x.precision.digits))
    sine, cosine = combined(-weight), combined(weight)
    tiny = is_tiny(x)
    sine, cosine = select(tiny, abs(x), sine), select(tiny, 1.0, cosine)
    return select(x.is_nan(), abs(x), sine), select(x.is_nan(), abs(x), cosine), select(tiny, 0, n - 1)


def _scaled(mantissa: Float, n: Int) -> Float:
    return mantissa.scaled(n.at_most(mantissa.precision.bias + 2))


def sinh(x: Float) -> Float:
    """Within 1.5 ULP."""
    sine, _, n = sinh_cosh_parts(x)
    return select(x.is_nan() | is_tiny(x), x, _scaled(sine, n).with_sign_of(x))


def cosh(x: Float) -> Float:
    """Within 1.5 ULP."""
    _, cosine, n = sinh_cosh_parts(x)
    return select(x.is_nan(), x, _scaled(cosine, n))


@overloadable
def tanh(x: Float) -> Float:
    """E / (E + 2) with E = expm1(2 |x|), divided in pairs. Within 1 ULP, and never above 1 in size."""
    if x.precision is SINGLE:
        return _single_tanh(x)
    mantissa, n = expm1_parts(abs(x).within(x.precision.digits / 2) * 2.0)
    quotient = mantissa / (mantissa + x.power_of_two(1 - n))
    return select(x.is_nan() | is_tiny(x), x, quotient.value().with_sign_of(x))


def _single_tanh(x: Float) -> Float:
    """In float32, two short polynomials cost less than that division: one in x, and one in v = 2 exp(-2 |x|)."""
    size = abs(x).within(SINGLE.digits / 2)
    square = size * size
    near_zero = (square * size).mul_add(square.polynomial(TANH_NEAR_ZERO[SINGLE]), size)
    growth, n = growth_parts(size * -2.0)
    unit = x.power_of_two(n + 1)
    v = unit.mul_add(growth, unit)
    # The rounded v reaches only the square and beyond.
    near_one = (1.0 - unit) + (-unit).mul_add(growth, v * v * v.polynomial(TANH_NEAR_ONE[SINGLE]))
    result = select(size.bits < bits_of(0.75, SINGLE), near_zero, near_one).with_sign_of(x)
    return select(x.is_nan() | is_tiny(x), x, result)


def decay_parts(x: Float) -> tuple[Float, Int]:
    """Return `m` and `n` with exp(-2 |x|) = m * 2**n, or with a product that surely underflows."""
    return exp_parts(abs(x).within(float((x.precision.bias - 2) * LN2)) * -2.0)


def tanh_slope(x: Float) -> Float:
    """1 / cosh**2 as 4 q / (1 + q)**2 with q = exp(-2 |x|), which keeps the tails. Within 6 ULP."""
    mantissa, n = decay_parts(x)
    q = mantissa.scaled(n)
    return select(x.is_nan(), x, (mantissa / q.mul_add(q + 2.0, 1.0)).scaled(n + 2))
