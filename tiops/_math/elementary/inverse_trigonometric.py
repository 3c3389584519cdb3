"""asin, acos, atan and atan2. Each is a number of right angles, plus or minus an odd polynomial."""

from tiops._math.coefficients import inverse as fitted
from tiops._math.elementary.log import is_tiny
from tiops._scalar.constants import PI
from tiops._scalar.floats import Float, overloadable
from tiops._scalar.pairs import as_pair, ordered_sum
from tiops._scalar.values import Bool, select


def _from_axis(right_angles: Float, leading: Float, share: Float) -> Float:
    """Return `right_angles * pi / 2 + leading * (1 + share)`, for 0, 1 or 2 right angles and |leading| <= 1."""
    right_angle = as_pair(leading).constant(PI / 2)
    total = ordered_sum(right_angles * right_angle.high, leading)
    return total.high + leading.mul_add(share, right_angles.mul_add(right_angle.low, total.low))


def _arcsine(x: Float) -> tuple[Bool, Float, Float]:
    """Return whether |x| > 1/2, and `s` and `share`: s * (1 + share) is acos |x| if so, and asin |x| if not.

    acos |x| = 2 asin(sqrt((1 - |x|) / 2)). The root is NaN outside the domain.
    """
    size = abs(x)
    outer = size > 0.5
    square = select(outer, size.mul_add(-0.5, 0.5), size * size)
    return outer, select(outer, square.sqrt() * 2.0, size), square * square.polynomial(fitted.ASIN[x.precision])


def asin(x: Float) -> Float:
    """Within 2 ULP."""
    outer, s, share = _arcsine(x)
    angle = _from_axis(select(outer, x.constant(1.0), 0.0), s.negated_if(outer), share)
    return select(is_tiny(x), x, angle.with_sign_of(x))


def acos(x: Float) -> Float:
    """Within 2 ULP."""
    outer, s, share = _arcsine(x)
    right_angles = select(outer, select(x.sign_bit(), x.constant(2.0), 0.0), 1.0)
    return _from_axis(right_angles, s.negated_if(~outer ^ x.sign_bit()), share)


@overloadable
def atan2(y: Float, x: Float) -> Float:
    """Measure from the nearest axis, by the smaller input over the larger. Within 2 ULP, with C99's special cases."""
    steep, left = y.magnitude > x.magnitude, x.sign_bit()
    small, large = abs(select(steep, x, y)), abs(select(steep, y, x))
    t = select(large.is_zero(), 0.0, select(small.is_infinite() & large.is_infinite(), 1.0, small / large))
    square = t * t
    right_angles = select(steep, 1.0, select(left, x.constant(2.0), 0.0))
    # The select makes the diagonals, which are among the special cases, correctly rounded.
    share = select(t == 1.0, float(PI / 4 - 1), square * square.polynomial(fitted.ATAN[x.precision]))
    angle = _from_axis(right_angles, t.negated_if(steep ^ left), share)
    return select(is_tiny(t) & ~(steep | left), t, angle).with_sign_of(y)


def atan(x: Float) -> Float:
    """Within 2 ULP."""
    return atan2(x, x.constant(1.0))
