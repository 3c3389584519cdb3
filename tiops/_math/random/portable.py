"""Elementary functions with the same bits on every device. They are part of the streams: never change a step.

So they use only integers and `+ - * /`, each rounded, and Taylor's series, which no fit can move. Each is within 4 ULP.
Where a float32 term can be subnormal, which a GPU flushes, it is added to one so large that it changes nothing.
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import reduce

from tiops._dtypes import float32
from tiops._scalar.control import Variable, repeat
from tiops._scalar.double.soft import SoftFloat
from tiops._scalar.floats import Float
from tiops._scalar.formats import float_format
from tiops._scalar.precision import DOUBLE, SINGLE
from tiops._scalar.values import Int, Value, select

LN2 = 0.6931471805599453
_LN2_PARTS = 355 / 512, -2.1219444005469057e-4  # the first is so short that its multiples are exact
_ROOT_HALF = math.sqrt(0.5)

# 2 atanh(s) = 2 s + s**3 P(s**2), expm1(r) = r + r**2 P(r), and sin(pi x / 2) = x P(x**2).
_ATANH = [2 / (2 * k + 3) for k in range(9)]
_EXPM1 = [1 / math.factorial(k + 2) for k in range(12)]
_SINE = [float((-1) ** k * Fraction(math.pi / 2) ** (2 * k + 1) / math.factorial(2 * k + 1)) for k in range(11)]
_EXP_LIMIT = {SINGLE: 80.0, DOUBLE: 750.0}  # in float32, short of the subnormals


def single(x: Value) -> Float:
    return float_format(float32).convert(x)


def fold(step: Callable[..., Float], total: Float, rows: Sequence[Sequence[Float]], *, rolled: bool) -> Float:
    """Apply `step(total, *row)` for each row. If it is `rolled`, that is a loop, which a GPU compiles far sooner."""
    if not rolled or len(rows) == 1:
        return reduce(lambda total, row: step(total, *row), rows, total)
    result = Variable(total)
    with repeat(len(rows)) as turn:
        row = rows[0]
        for at, other in enumerate(rows[1:], 1):
            row = [select(turn == at, *pair) for pair in zip(other, row, strict=True)]
        result.value = step(result.value, *row)
    return result.value


def series(x: Float, coefficients: Sequence[float]) -> Float:
    """Evaluate `c[0] + c[1] * x + ...` by Horner's rule, and round each product and each sum."""
    highest, *rest = map(x.constant, reversed(coefficients))
    return fold(lambda total, term: total * x + term, highest, [*zip(rest)], rolled=isinstance(x, SoftFloat))


def _atanh_tail(s: Float) -> Float:
    """Return `2 atanh(s) - 2 s`, for |s| up to 0.172."""
    square = s * s
    return s * square * series(square, _ATANH if s.precision is DOUBLE else _ATANH[:4])


def _log(excess: Float, exponent: Int) -> Float:
    """Return `log((1 + excess) * 2**exponent)`, where the first factor is within sqrt(2) of 1."""
    s = excess / (excess + 2.0)
    return excess.from_integer(exponent) * LN2 + (s + s + _atanh_tail(s))


def log(x: Float) -> Float:
    """Return the logarithm of a positive number."""
    mantissa, exponent = x.split(_ROOT_HALF)
    return _log(mantissa - 1.0, exponent)


def single_log(x: Float) -> Float:
    """Return the logarithm of a float64's size as a float32, which is accurate near 1 too. Infinity gives 710."""
    mantissa, exponent = x.split(_ROOT_HALF)
    return _log(single(mantissa - 1.0), exponent)


def log1p(x: Float) -> Float:
    """Return `log(1 + x)`, for a finite x above -1."""
    mantissa, exponent = (x + 1.0).split(_ROOT_HALF)
    return _log(select(exponent == 0, x, mantissa - 1.0), exponent)


def deviance(y: Float, centre: Float, gap: Float) -> Float:
    """Return `y log(y / centre) - gap` without cancellation, given two positive numbers and `gap = y - centre`."""
    mantissa, exponent = (y / centre).split(_ROOT_HALF)
    near = exponent == 0
    s = select(near, gap, mantissa - 1.0) / select(near, y + centre, mantissa + 1.0)
    return select(near, gap * s, y * (y.from_integer(exponent) * LN2 + (s + s)) - gap) + y * _atanh_tail(s)


def _exp(x: Float) -> tuple[Float, Int]:
    """Return m and e with `exp(x) = (1 + m) * 2**e`."""
    x = x.within(_EXP_LIMIT[x.precision])
    whole, exponent = (x * (1 / LN2)).nearest_integer()
    r = x - whole * _LN2_PARTS[0] - whole * _LN2_PARTS[1]
    return r + r * r * series(r, _EXPM1 if r.precision is DOUBLE else _EXPM1[:6]), exponent


def exp(x: Float) -> Float:
    excess, exponent = _exp(x)
    return select(x.is_nan(), x, (excess + 1.0).scaled(exponent))


def expm1(x: Float) -> Float:
    excess, exponent = _exp(x)
    return select(x.is_nan(), x, select(exponent == 0, excess, (excess + 1.0).scaled(exponent) - 1.0))


def sine(x: Float) -> Float:
    """Return `sin(pi x / 2)`, for x in [-1, 1]."""
    return x * sine_ratio(x)


def sine_ratio(x: Float) -> Float:
    """Return `sine(x) / x`."""
    return series(x * x, _SINE if x.precision is DOUBLE else _SINE[:7])
