"""Special functions, under SciPy's names."""

from tiops._composite.softmax import log_softmax, logsumexp, softmax
from tiops._ops.elementwise.exponential import exp2
from tiops._ops.elementwise.powers import cbrt
from tiops._ops.special.bessel import i0, i0e, i1, i1e
from tiops._ops.special.elliptic import ellipe, ellipk
from tiops._ops.special.error_function import erf, erfc, erfcx, erfinv, log_ndtr, ndtr, ndtri
from tiops._ops.special.gamma import digamma, gamma, gammaln
from tiops._ops.special.growth import boxcox, exprel
from tiops._ops.special.incomplete import betainc, gammainc, gammaincc
from tiops._ops.special.information import entr, expit, kl_div, log_expit, logit, rel_entr, xlog1py, xlogy
from tiops._ops.special.integrals import exp1, expi, sici
from tiops._ops.special.lambert import lambertw
from tiops._ops.special.orthogonal import (
    eval_chebyt,
    eval_chebyu,
    eval_gegenbauer,
    eval_genlaguerre,
    eval_hermite,
    eval_hermitenorm,
    eval_jacobi,
    eval_laguerre,
    eval_legendre,
)
from tiops._ops.special.tails import betaincc, chdtr, chdtrc, fdtr, fdtrc, stdtr

psi = digamma  # the name under which SciPy looks for it

__all__ = [
    "betainc",
    "betaincc",
    "boxcox",
    "cbrt",
    "chdtr",
    "chdtrc",
    "digamma",
    "ellipe",
    "ellipk",
    "entr",
    "erf",
    "erfc",
    "erfcx",
    "erfinv",
    "eval_chebyt",
    "eval_chebyu",
    "eval_gegenbauer",
    "eval_genlaguerre",
    "eval_hermite",
    "eval_hermitenorm",
    "eval_jacobi",
    "eval_laguerre",
    "eval_legendre",
    "exp1",
    "exp2",
    "expi",
    "expit",
    "exprel",
    "fdtr",
    "fdtrc",
    "gamma",
    "gammainc",
    "gammaincc",
    "gammaln",
    "i0",
    "i0e",
    "i1",
    "i1e",
    "kl_div",
    "lambertw",
    "log_expit",
    "log_ndtr",
    "log_softmax",
    "logit",
    "logsumexp",
    "ndtr",
    "ndtri",
    "psi",
    "rel_entr",
    "sici",
    "softmax",
    "stdtr",
    "xlog1py",
    "xlogy",
]
