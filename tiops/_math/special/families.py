"""Families of functions that are closed under differentiation. Their order `n` is a whole number, given at run time.

Only second and higher derivatives need them, so they are short loops and not fits.
"""

import math

from tiops._math.elementary.exp import exp
from tiops._math.special.bessel.growing import i0
from tiops._math.special.erfc import erfcx
from tiops._scalar.control import Variable, leave_if, repeat
from tiops._scalar.floats import Float
from tiops._scalar.precision import DOUBLE, SINGLE
from tiops._scalar.values import select

_MOST_STEPS = 600  # enough up to order 100
_ERFCX_FALLS_FROM = {SINGLE: 0.5, DOUBLE: 1.0}
_I0E_FAR = {SINGLE: 10.0, DOUBLE: 20.0}


def erfcx_ratio(x: Float, n: Float) -> Float:
    """R(n), the nth derivative of erfcx over the one before, from R(k + 1) = 2 x + 2 k / R(k).

    Upward, that cancels for a large x. There it runs downward, from an estimate so far up that its error dies out.
    """
    start = _ERFCX_FALLS_FROM[x.precision]
    falls = x >= start
    far = select(falls, x, start)
    reach = (n + n).sqrt() + 0.3 * x.precision.digits / far
    top = (reach * reach * 0.5).rounded() + 8.0
    estimate = -(top + top) / (far + far.mul_add(far, top + top).sqrt())
    ratio = Variable(select(falls, estimate, x + x - 2 / math.sqrt(math.pi) / erfcx(x)))
    order = Variable(select(falls, top, 1.0))
    with repeat(_MOST_STEPS):
        k, last = order.value, ratio.value
        leave_if(k == n)
        quotient = select(falls, k - 1.0, k) * 2.0 / select(falls, last - (x + x), last)
        ratio.value = select(falls, quotient, x + x + quotient)
        order.value = select(falls, k - 1.0, k + 1.0)
    return select(order.value == n, ratio.value, math.nan)


def bessel_i(x: Float, n: Float) -> Float:
    """I(n, x), as i0 times the ratios r(k) = I(k) / I(k - 1) = x / (2 k + x r(k + 1)), which are stable downward."""
    inner = x.within(720.0)  # beyond it, i0 is infinite
    top = n + (abs(inner) * float(x.precision.digits)).sqrt().rounded() + 12.0
    ratio, product = Variable(x.constant(0.0)), Variable(x.constant(1.0))
    with repeat(_MOST_STEPS) as step:
        k = top - x.from_integer(step)
        ratio.value = inner / inner.mul_add(ratio.value, k + k)
        product.value = product.value * select(k <= n, ratio.value, 1.0)
        leave_if(k <= 1.0)
    return i0(x) * product.value


def i0e_derivative(x: Float, n: Float) -> Float:
    """The nth derivative of i0e, and 0 at the kink for an odd n.

    Its size is exp(-2 |x|) 1F1(1/2; n + 1; 2 |x|) (2n - 1)!! / n!. That series and its asymptotic one both have
    positive terms, where sums of Bessel functions would cancel.
    """
    size = abs(x)
    far = size >= n.mul_add(2.0, _I0E_FAR[x.precision])
    term, total = Variable(x.constant(1.0)), Variable(x.constant(1.0))
    with repeat(_MOST_STEPS) as step:
        k = x.from_integer(step)
        above, below = select(far, n + k + 0.5, size + size), select(far, size + size, n + k + 1.0)
        term.value = term.value * ((k + 0.5) * above / ((k + 1.0) * below))
        total.value = total.value + term.value
        leave_if(~(term.value > total.value * 2.0 ** -(x.precision.digits + 1)))
    decay = exp(-size)
    result = Variable(select(far, total.value / math.sqrt(2 * math.pi) / size.sqrt(), total.value * decay * decay))
    with repeat(_MOST_STEPS) as step:
        k = x.from_integer(step)
        leave_if(k >= n)
        result.value = result.value * ((k + 0.5) / select(far, size, k.mul_add(0.5, 0.5)))
    odd = (n.truncated_to("i32") & 1) != 0
    return select(odd & x.is_zero(), 0.0, result.value.negated_if(odd & (x > 0.0)))
