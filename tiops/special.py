"""Special functions, under SciPy's names."""

from tiops._composite.softmax import log_softmax, logsumexp, softmax
from tiops._ops.elementwise.exponential import exp2
from tiops._ops.elementwise.powers import cbrt
from tiops._ops.special.bessel import i0, i0e, i1, i1e
from tiops._ops.special.error_function import erf, erfc, erfcx, erfinv, log_ndtr, ndtr, ndtri
from tiops._ops.special.gamma import digamma, gamma, gammaln
from tiops._ops.special.incomplete import betainc, gammainc, gammaincc
from tiops._ops.special.information import entr, expit, logit, rel_entr, xlog1py, xlogy
from tiops._ops.special.tails import betaincc, chdtr, chdtrc, fdtr, fdtrc, stdtr

psi = digamma  # the name under which SciPy looks for it

__all__ = [
    "betainc",
    "betaincc",
    "cbrt",
    "chdtr",
    "chdtrc",
    "digamma",
    "entr",
    "erf",
    "erfc",
    "erfcx",
    "erfinv",
    "exp2",
    "expit",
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
    "log_ndtr",
    "log_softmax",
    "logit",
    "logsumexp",
    "ndtr",
    "ndtri",
    "psi",
    "rel_entr",
    "softmax",
    "stdtr",
    "xlog1py",
    "xlogy",
]
