"""Angles in half turns (multiples of pi), in which the axes are exact and range reduction loses nothing."""

from fractions import Fraction

from tiops._math.coefficients import turns as fitted
from tiops._scalar.complexes import Complex
from tiops._scalar.constants import PI
from tiops._scalar.floats import Float, overloadable
from tiops._scalar.pairs import Pair, as_pair, exact_sum, ordered_sum
from tiops._scalar.values import Int, select

_TAN_EIGHTH = 2**0.5 - 1  # tan(pi / 8)


def angle(z: Complex) -> Pair:
    """Return atan2(imag, real) / pi, with 3 bits more than z has. Its larger part must be near 1."""
    x, y = abs(z.real), abs(z.imag)
    steep = y > x
    small, large = select(steep, x, y), select(steep, y, x)
    # Past pi / 8, measure from the diagonal instead.
    diagonal = small > large * _TAN_EIGHTH
    t = select(diagonal, exact_sum(small, -large), as_pair(small)) / select(
        diagonal, ordered_sum(large, small), as_pair(large)
    )
    t = ordered_sum(t.high, t.low)
    square = t.high * t.high
    rest = (square * t.high).mul_add(square.polynomial(fitted.ATAN[x.precision]), (-square).mul_add(t.low, t.low))
    turn = ordered_sum(t.high, rest) * (1 / PI)
    base = select(diagonal, x.constant(0.25), 0.0)
    base = select(steep, 0.5 - base, base)
    base = select(z.real.sign_bit(), 1.0 - base, base)
    turn = select(steep ^ z.real.sign_bit(), -turn, turn) + base
    return select(z.imag.sign_bit(), -turn, turn)


def cis_reduced(r: Pair, quadrant: Int) -> Complex:
    """Return cos + i sin of `r + quadrant * pi / 2` radians, for |r| <= pi / 4."""
    x, precision = r.high, r.high.precision
    square = x * x
    half_square = square * 0.5
    sine = x + (square * x).mul_add(square.polynomial(fitted.SIN[precision]), (-half_square).mul_add(r.low, r.low))
    one_less = ordered_sum(x.constant(1.0), -half_square)
    rest = (square * square).mul_add(square.polynomial(fitted.COS[precision]), (-x).mul_add(r.low, one_less.low))
    cosine = one_less.high + rest
    odd = (quadrant & 1) != 0
    return Complex(
        select(odd, sine, cosine).negated_if((quadrant + 1 & 2) != 0),
        select(odd, cosine, sine).negated_if((quadrant & 2) != 0),
    )


@overloadable
def cis_rounded(r: Float, quadrant: Int) -> Complex:
    """As `cis_reduced`, for an angle that is one float."""
    return cis_reduced(as_pair(r), quadrant)


def cis_pi(x: Float) -> Complex:
    """Return cos + i sin of `x * pi`, each within 2 ULP, for |x| under 2**21."""
    whole, quadrant = x.nearest_integer(2.0)
    return cis_rounded(whole.mul_add(-0.5, x) * PI, quadrant)


def _drop_whole_turns(x: Float) -> Float:
    return (x * 0.5).rounded().mul_add(-2.0, x)


def cis(turn: Pair) -> Complex:
    """Return cos + i sin of `turn * pi`, for any finite pair."""
    turn = exact_sum(_drop_whole_turns(turn.high), _drop_whole_turns(turn.low))
    whole, quadrant = turn.high.nearest_integer(2.0)
    return cis_reduced(exact_sum(whole.mul_add(Fraction(-1, 2), turn.high), turn.low) * PI, quadrant)
