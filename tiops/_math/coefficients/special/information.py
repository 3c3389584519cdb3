"""Written by scripts/fit_coefficients.py from scripts/fits/special/information.py."""

from tiops._scalar.constants import Polynomial
from tiops._scalar.precision import DOUBLE, SINGLE

# atanh(s) = s + s**3 P(s**2), for |s| <= 1/3
ATANH = {
    SINGLE: (  # weighted error 0.41 * 2**-24
        0.33333268761634827,
        0.20007486641407013,
        0.1405145525932312,
        0.13770180940628052,
    ),
    DOUBLE: Polynomial(  # weighted error 0.066 * 2**-53
        (0.0, 0.1111111111111111),
        0.33333333333333287,
        0.20000000000030127,
        0.14285714279927608,
        0.11111111620505831,
        0.09090884484740584,
        0.0769301994721336,
        0.06653813548279724,
        0.060273928626790846,
        0.04279341326008964,
        0.08311634812554845,
    ),
}
