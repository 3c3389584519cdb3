"""Special functions, under SciPy's names."""

from tiops._composite.softmax import log_softmax, logsumexp, softmax
from tiops._ops.bessel import i0, i0e, i1, i1e
from tiops._ops.error_function import erf, erfc, erfcx, erfinv, log_ndtr, ndtr, ndtri
from tiops._ops.gamma import digamma, gamma, gammaln
from tiops._ops.incomplete import betainc, gammainc, gammaincc
from tiops._ops.information import entr, expit, logit, xlogy

__all__ = [
    "betainc",
    "digamma",
    "entr",
    "erf",
    "erfc",
    "erfcx",
    "erfinv",
    "expit",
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
    "softmax",
    "xlogy",
]
