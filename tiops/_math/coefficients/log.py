"""Written by scripts/fit_coefficients.py from scripts/fits/log.py."""

from tiops._scalar.constants import Polynomial
from tiops._scalar.precision import DOUBLE, SINGLE

# 2 atanh(s) = 2s + s**3 P(s**2)
LOG = {
    SINGLE: (  # weighted error 0.014 * 2**-24
        0.6666677594184875,
        0.3997757136821747,
        0.2987135052680969,
    ),
    DOUBLE: Polynomial(  # weighted error 0.011 * 2**-53
        (0.0, 0.029466688774382275),
        0.6666666666666735,
        0.3999999999940986,
        0.28571428743495964,
        0.22222198454849065,
        0.18183570733745558,
        0.1531387984950436,
        0.14797725735058304,
    ),
}

# 2 atanh(s) = 2s + 2 s**3 / 3 + s**5 P(s**2)
LOG_FINE = {
    SINGLE: (  # weighted error 0.00014 * 2**-24
        0.40000152587890625,
        0.2854708731174469,
        0.23419763147830963,
    ),
    DOUBLE: Polynomial(  # weighted error 7e-07 * 2**-53
        (0.0, 0.029466688774382275),
        0.3999999999999998,
        0.28571428571443813,
        0.22222222217798096,
        0.18181818843020808,
        0.15384558484262342,
        0.13336262863556655,
        0.11675803075612985,
        0.11981655845716514,
    ),
}
