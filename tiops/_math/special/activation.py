"""Smooth activations. Their low tails are exponentials, so each exponent is formed as a pair, and its power of two
is applied last.
"""

import math
from fractions import Fraction

from tiops._math.elementary.exp import exp, exp_pair_parts, expm1
from tiops._math.elementary.hyperbolic import tanh
from tiops._math.elementary.log import log1p
from tiops._math.special.erfc import tail_moment
from tiops._scalar.constants import PI
from tiops._scalar.floats import Float, times
from tiops._scalar.pairs import Pair, as_pair, exact_product
from tiops._scalar.values import Int, Value, select
from tiops._scalar.widening import rounded_once

_FAR = 4096.0  # beyond this, every gate is 0 or 1, and x times a gate of 0 still rounds to 0

# The tanh form of gelu is x sigmoid(LINEAR x + CUBIC x**3), with LINEAR = sqrt(8 / pi).
GELU_LINEAR = Fraction(math.isqrt(int(8 / PI * 4**128)), 2**128)
GELU_CUBIC = GELU_LINEAR * Fraction("0.044715")

SELU_SCALE, SELU_ALPHA = Fraction("1.0507009873554804934193349852946"), Fraction("1.6732632423543772848170429916717")


def _decay_parts(z: Pair) -> tuple[Float, Int]:
    """Return `m` and `n` with exp(-|z|) = m * 2**n."""
    mantissa, n = exp_pair_parts(select(z.high.sign_bit(), z, -z))
    return mantissa.value(), n


def _sigmoid_parts(z: Pair) -> tuple[Float, Int]:
    mantissa, n = _decay_parts(z)
    negative = z.high.sign_bit()
    return select(negative, mantissa, 1.0) / (mantissa.scaled(n) + 1.0), select(negative, n, 0)


def _tanh_gate_parts(x: Float) -> tuple[Float, Int]:
    bounded = x.within(_FAR)
    return _sigmoid_parts((exact_product(bounded, bounded) * GELU_CUBIC + GELU_LINEAR) * bounded)


def _gated(x: Float, mantissa: Float, n: Int) -> Float:
    """Return x times a gate of `mantissa * 2**n`, and -0 at -inf."""
    return times(select(x < -_FAR, -_FAR, x), mantissa, n)


def gelu(x: Float) -> Float:
    """x ndtr(x) = max(x, 0) - |x| ndtr(-|x|), within 10 ULP."""
    moment = tail_moment(x)
    # Where x / 2 is subnormal, which a GPU would flush, the bits are halved.
    tiny = x.magnitude < 2 * x.precision.smallest_normal
    return select(tiny, x.with_bits(x.magnitude >> 1).with_sign_of(x), select(x < 0.0, -moment, x - moment))


def tanh_gate(x: Float) -> Float:
    """(1 + tanh(sqrt(2 / pi) (x + 0.044715 x**3))) / 2, as a sigmoid, which does not cancel. Within 4 ULP."""
    mantissa, n = _tanh_gate_parts(x)
    return select(x.is_nan(), x, mantissa.scaled(n))


def gelu_tanh(x: Float) -> Float:
    """x tanh_gate(x), within 6 ULP."""
    return _gated(x, *_tanh_gate_parts(x))


def silu(x: Float) -> Float:
    """x sigmoid(x), within 6 ULP."""
    return _gated(x, *_sigmoid_parts(as_pair(x)))


def softplus(x: Float, beta: Float, threshold: Float) -> Value:
    """(max(z, 0) + log1p(exp(-|z|))) / beta with z = beta x, and x where z is over the threshold. Within 6 ULP."""
    # To unpack an infinity is a rare path, and from so large a z the result is x in any case.
    return rounded_once(_softplus)(x, beta, select(threshold == math.inf, 2.0**x.precision.bias, threshold))


def _softplus(x: Float, beta: Float, threshold: Float) -> Float:
    z = exact_product(x, beta)
    mantissa, n = _decay_parts(Pair(z.high, select(z.low.is_finite(), z.low, 0.0)))
    # Where log1p changes nothing, the power of two waits until a small beta has had its turn to lift the result.
    early = n.at_least(-2 * x.precision.digits)
    excess = (log1p(mantissa.scaled(early)) / beta).ldexp(n - early)
    excess = select(abs(z.high) > _FAR, x.constant(0.0).with_sign_of(beta), excess)
    smooth = select(z.high > 0.0, x + excess, excess)
    return select(z.high.is_nan(), z.high, select(z.high > threshold, x, smooth))


def log_sigmoid(x: Float) -> Float:
    """min(x, 0) - log1p(exp(-|x|)), within 4 ULP."""
    excess = log1p(exp(-abs(x)))
    return select(x.sign_bit(), x - excess, -excess)


def elu(x: Float, alpha: Float) -> Float:
    """x if it is positive, and otherwise alpha expm1(x). Within 4 ULP."""
    mantissa, exponent = alpha.split()
    ordinary = alpha.is_finite() & ~alpha.is_zero()
    factor = select(ordinary, mantissa.with_sign_of(alpha), alpha)
    return select(x > 0.0, x, times(expm1(x), factor, exponent))


def selu(x: Float) -> Float:
    """Within 4 ULP."""
    return times(
        select(x > 0.0, x, expm1(x)), select(x > 0.0, x.constant(SELU_SCALE), x.constant(SELU_SCALE * SELU_ALPHA))
    )


def celu(x: Float, alpha: Float) -> Float:
    """x if it is positive, and otherwise alpha expm1(x / alpha). Within 4 ULP for a positive alpha."""
    z = x / alpha
    return select((x > 0.0) | (abs(z) < 2.0 ** -(x.precision.digits + 2)), x, expm1(z) * alpha)


def mish(x: Float) -> Float:
    """x tanh(softplus(x)), whose gate is a ratio of quadratics in q = exp(-|x|). Within 8 ULP."""
    mantissa, n = _decay_parts(as_pair(x))
    q, negative = mantissa.scaled(n), x.sign_bit()
    above = select(negative, mantissa * (q + 2.0), q.mul_add(2.0, 1.0))
    below = select(negative, q.mul_add(q + 2.0, 2.0), (q * 2.0).mul_add(q + 1.0, 1.0))
    return _gated(x, above / below, select(negative, n, 0))


def tanhshrink(x: Float) -> Float:
    """x - tanh(x). Near 0 that cancels, and the series of (x cosh(x) - sinh(x)) / cosh(x) do not. Within 6 ULP."""
    near, terms = x.within(1.5), range(x.precision.digits // 6 + 4)
    square = near * near
    above = square.polynomial([(2 * k + 2) / math.factorial(2 * k + 3) for k in terms])
    below = square.polynomial([1 / math.factorial(2 * k) for k in terms])
    return select(abs(x) < 1.5, above / below * square * near, x - tanh(x))
