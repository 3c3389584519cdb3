"""The logarithm of a sum of two exponentials."""

import math

from tiops._math.elementary.exp import exp_pair_parts
from tiops._math.elementary.log import log1p_terms
from tiops._scalar.floats import Float
from tiops._scalar.pairs import Pair, exact_sum, ordered_sum
from tiops._scalar.values import integer, select


def logaddexp(x: Float, y: Float) -> Float:
    """m + log1p(exp(-|x - y|)), where m is the larger input. Within 2 ULP of the result or of m, whichever is larger.

    The two terms cancel where exp(x) + exp(y) is near 1. Only there is m much larger than the result.
    """
    precision = x.precision
    larger, smaller = select(x > y, x, y), select(x > y, y, x)
    mantissa, n = exp_pair_parts(exact_sum(smaller, -larger))
    mantissa = ordered_sum(mantissa.high, mantissa.low)
    # Where a GPU would flush a term that counts, log1p(t) is t, so both terms may be scaled up.
    lift = select((n < precision.digits - precision.bias) & (abs(larger) < 1.0), integer(2 * precision.digits), 0)
    large, small = log1p_terms(Pair(mantissa.high.scaled(n + lift), mantissa.low.scaled(n + lift)))
    total = exact_sum(larger.ldexp(lift), large)
    result = (total.high + (total.low + small)).scaled(-lift)
    return select(x.is_nan() | y.is_nan(), math.nan, select(larger.is_infinite(), larger, result))
