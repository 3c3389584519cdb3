"""Bessel functions of any real order and argument, and their derivatives: special values, and the choice of method."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from tiops._math.elementary.circular import cis
from tiops._math.special.bessel.contour import by_contour
from tiops._math.special.bessel.recurrence import LARGEST_ORDER, MOST_DERIVATIVES, by_recurrence
from tiops._math.special.bessel.terms import Kind, Order, Scaled, rough_cis
from tiops._scalar.complexes import Complex
from tiops._scalar.control import Variable, leave_if, repeat, when
from tiops._scalar.floats import Float
from tiops._scalar.hardware import GuardedFloat, StrictFloat
from tiops._scalar.precision import DOUBLE, SINGLE
from tiops._scalar.rounding import trunc
from tiops._scalar.values import Int, integer, select

_HUGE = 1 << 20
# The derivative of a scaled function is 1 / 2x of its terms. From this x on, the contour can give it directly.
_CANCELS_FROM = {SINGLE: 12.0, DOUBLE: 24.0}


def _order_of(v: Float) -> Order:
    size = abs(v).within(2.0**60)  # any larger float is a multiple of 4 too
    if isinstance(v, GuardedFloat) and v.precision is SINGLE:  # a flushed order would be whole, with other limits at 0
        size = select((size < 2.0**-124) & ~v.is_zero(), 2.0**-124, size)
    whole = size.rounded()
    count = whole.truncated_to("i64")
    return Order(select(count > _HUGE, count & 3 | _HUGE, count).to("i32"), size - whole, v < 0.0)


def _cis(x: Float) -> Complex:
    """These kernels are not vectorised, so the CPU can branch around the reduction of a huge angle too."""
    if not isinstance(x, StrictFloat):
        return cis(x)
    unit = Variable(rough_cis(x))
    with when(x > _HUGE):
        unit.value = cis(x)
    return unit.value


def _at_zero(kind: Kind, order: Order) -> Scaled:
    """A pole has a huge exponent that grows with its order, so that the steepest decides a sum."""
    of_first, of_second = order.weights(kind)
    regular = select((order.whole == 0) & order.fraction.is_zero(), of_first, 0.0)
    pole = Scaled(of_second if kind.modified else -of_second, order.whole * 64 + _HUGE)
    return select(of_second.is_zero(), Scaled(regular, integer(0)), pole)


def _derivative(kind: Kind, order: Order, n: Int, function: Callable[[Order], Scaled]) -> Scaled:
    """A derivative is half of a difference or a sum of neighbouring orders; a scaled one, of a second difference."""
    count, stride = (n * 2, 1) if kind.rate else (n, 2)
    one = order.fraction.constant(1.0)
    total, weight = Variable(Scaled(one.constant(0.0), integer(0))), Variable(one)
    with repeat((2 if kind.rate else 1) * MOST_DERIVATIVES + 1) as k:
        term = function(order.shifted(k * stride - n))
        total.value += Scaled(term.mantissa * weight.value, term.exponent - n)
        leave_if(k >= count)
        following = weight.value * one.from_integer(count - k) / one.from_integer(k + 1)
        weight.value = following if kind.modified and not kind.rate else -following
    result = total.value
    return Scaled(result.mantissa.negated_if((n & 1) != 0), result.exponent) if kind.is_k else result


def bessel(kind: Kind, v: Float, x: Float, derivative: Float | None = None) -> Float:
    """Return a function, or a first or higher derivative of it in x."""
    n = None if derivative is None else derivative.within(MOST_DERIVATIVES).nearest_integer()[1]
    v = trunc(v) if kind.whole else v
    order, size = _order_of(v), abs(x)
    at_zero = x.is_zero() | v.is_infinite()  # both have the same limits
    ordinary = ~at_zero & x.is_finite() & ~v.is_nan()
    size = select(ordinary, size, 1.0)
    unit: Any = None if kind.modified else _cis(size)

    def differentiated(function: Callable[[Order], Scaled], given: int = 0) -> Scaled:
        return function(order) if n is None else _derivative(kind, order, n - given, function)

    large, cancels = order.whole > LARGEST_ORDER[x.precision], n is not None and kind.rate != 0
    if cancels:
        large |= size > _CANCELS_FROM[x.precision]
    total, lost = Variable(Scaled(size, integer(0))), Variable(large.constant(False))
    with when(~ordinary):
        total.value = differentiated(partial(_at_zero, kind))
    with when(ordinary & ~large):
        total.value = differentiated(partial(by_recurrence, kind, x=size, unit=unit, slope=cancels), cancels)
    if cancels or not kind.moderate:
        with when(ordinary & large):
            total.value, lost.value = by_contour(kind, abs(v), order, size, unit, n)

    result, undefined = total.value.value(), lost.value | v.is_nan() | ~x.is_finite()
    if derivative is not None:
        undefined |= derivative > MOST_DERIVATIVES
    if kind.second:
        result = select(undefined | (x < 0.0), math.nan, result)
        return select((x == math.inf) & v.is_finite(), 0.0, result) if kind.is_k and not kind.rate else result
    # J and I of a whole order are even or odd. At 0, an odd derivative of the scaled I is the mean of its two sides.
    whole = order.fraction.is_zero()
    odd = whole & ((order.whole if n is None else order.whole + n) & 1 != 0)
    result = select(odd & x.is_zero(), 0.0, result.negated_if(odd & (x < 0.0)))
    return select(undefined | (~whole & (x < 0.0)), math.nan, result)
