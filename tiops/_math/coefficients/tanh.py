"""Written by scripts/fit_coefficients.py from scripts/fits/tanh.py."""

from tiops._scalar.precision import SINGLE

# tanh(x) = x + x**3 P(x**2), for |x| <= 3 / 4
TANH_NEAR_ZERO = {
    SINGLE: (  # weighted error 0.029 * 2**-24
        -0.33333316445350647,
        0.13332721590995789,
        -0.053894709795713425,
        0.021458515897393227,
        -0.007667073979973793,
        0.001742550521157682,
    ),
}

# tanh(x) = 1 - v + v**2 P(v), with v = 2 exp(-2 x), for x >= 3 / 4
TANH_NEAR_ONE = {
    SINGLE: (  # weighted error 0.004 * 2**-24
        0.4999993145465851,
        -0.24997849762439728,
        0.12474634498357773,
        -0.06100776791572571,
        0.026465410366654396,
        -0.00719549460336566,
    ),
}
