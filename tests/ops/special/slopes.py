"""The special functions' derivatives in SciPy, by the internal op that computes each."""

import numpy as np
from scipy import special

from tiops._ops.special import bessel, gamma, incomplete
from tiops.testing._references.incomplete import beta_tail, gamma_tail
from tiops.testing._table import ROWS
from tiops.testing._table.special.bessel import unscaled

log_gamma = ROWS["special.gammaln"].reference


def trigamma(x):
    """SciPy's takes time in proportion to a negative x."""
    positive = special.zeta(2, np.where(x < 0, 1 - x, x))
    r = np.where(np.isinf(x), 0, x - np.rint(x))
    return np.where(x < 0, (np.pi / np.sin(np.pi * r)) ** 2 - positive, positive)


def i1e_over_x(x):
    return np.where(np.abs(x) < 2.0**-60, 0.5, special.i1e(x) / x)


def gap(x):
    """Return i0e(x) - i1e(|x|), by its asymptotic series where the difference would cancel."""
    size = np.abs(x)
    series = np.ones_like(size)
    for k in range(20, 0, -1):
        series = 1 + series * (k * k - 0.25) / (2 * k) / size
    return np.where(
        size < 25, special.i0e(size) - special.i1e(size), series / np.sqrt(8 * np.pi) / np.sqrt(size) / size
    )


def gamma_density(a, x):
    value = np.exp(special.xlogy(a - 1, x) - x - log_gamma(a))
    return np.select([np.isnan(gamma_tail("gammainc", a, x)), np.isinf(a) | np.isinf(x)], [np.nan, 0.0], value)


def beta_density(a, b, x):
    powers = special.xlogy(a - 1, x) + special.xlog1py(b - 1, -x)
    cancels = np.maximum(a, b) > 1e6
    log_beta = np.where(cancels, special.betaln(a, b), log_gamma(a) + log_gamma(b) - log_gamma(a + b))
    value = np.exp(powers - log_beta)
    own, other, at_end = np.where(x == 0, a, b), np.where(x == 0, b, a), (x == 0) | (x == 1)
    cases = [np.isnan(beta_tail(a, b, x)), at_end & (own < 1), at_end & (own == 1), at_end | np.isinf(a + b)]
    return np.select(cases, [np.nan, np.inf, other, 0.0], value)


SLOPES = {
    gamma.TRIGAMMA: trigamma,
    bessel.I0E_SLOPE: lambda x: np.sign(-x) * gap(x),
    bessel.I1_SLOPE: lambda x: unscaled(special.i0e(x) - i1e_over_x(x), x),
    bessel.I1E_SLOPE: lambda x: -(i1e_over_x(x) - gap(x)),
    incomplete.GAMMA_DENSITY: gamma_density,
    incomplete.BETA_DENSITY: beta_density,
}
