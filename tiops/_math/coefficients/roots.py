"""Written by scripts/fit_coefficients.py from scripts/fits/roots.py."""

from tiops._scalar.constants import Polynomial
from tiops._scalar.precision import DOUBLE, SINGLE

# cbrt(1 + f) = P(f), for f in [0, 1], to a little over half of the digits
CBRT = {
    SINGLE: (  # weighted error 1.5e+02 * 2**-24
        1.0000091791152954,
        0.3327896296977997,
        -0.10596208274364471,
        0.04367723688483238,
        -0.010604514740407467,
    ),
    DOUBLE: Polynomial(  # weighted error 7.2e+05 * 2**-53
        (0.0, 1.0),
        1.0000000000805196,
        0.3333333120661732,
        -0.11111018471009453,
        0.061712603172202715,
        -0.04101284179160988,
        0.02944668378216378,
        -0.020999004536960634,
        0.013319153282673891,
        -0.006549171843612759,
        0.002097659146842312,
        -0.0003171588547819727,
    ),
}
