"""The standard draws that `default_rng`'s distributions are made of, and the functions that take them further.

With `+ - * /` and `sqrt` in float64, which are exact everywhere, these few kernels serve every distribution.
"""

import math
from collections.abc import Callable
from typing import Any

from tiops._dispatch.apply import apply
from tiops._dispatch.kinds.draw import Draw, Rejection
from tiops._dispatch.kinds.elementwise import Elementwise
from tiops._dtypes import DType, float64, int64
from tiops._math.random import inversion, portable, rejection
from tiops._ops.elementwise.powers import sqrt
from tiops._ops.special.error_function import erfcx
from tiops._ops.special.incomplete import gamma_slope
from tiops._tensor.tensor import Tensor


def _from(**inputs: DType) -> dict[str, Any]:
    """Return the fields of a draw that takes inputs of some dtypes."""
    return {"inputs": tuple(inputs), "promote": lambda op, given, dtype: (tuple(inputs.values()), dtype)}


def _inverted(scalar: Callable[..., Any], **inputs: DType) -> Draw:
    return Draw(name=scalar.__name__, scalar={"if": scalar}, in_fours=not inputs, **_from(**inputs))


def _rejected(attempt: Callable[..., Any], gradients: Any = None, **inputs: DType) -> Rejection:
    return Rejection(name=attempt.__name__, scalar={"if": attempt}, gradients=gradients or {}, **_from(**inputs))


def _wald_gradient(g: Tensor, ratio: Tensor, out: Tensor) -> Tensor:
    """The draw keeps its quantile. The formula's own derivative would miss that the choice of a root moves too."""
    root = sqrt(out / ratio)
    return g * (out / ratio - math.sqrt(math.tau) * out * root * erfcx((out + 1) / root * math.sqrt(0.5)))


CAUCHY = _inverted(inversion.cauchy)
EXPONENTIAL = _inverted(inversion.exponential)
GEOMETRIC = _inverted(inversion.geometric, p=float64)
GUMBEL = _inverted(inversion.gumbel)
LAPLACE = _inverted(inversion.laplace)
LOGISTIC = _inverted(inversion.logistic)
LOGSERIES = _inverted(inversion.logseries, p=float64)
NORMAL = _inverted(inversion.normal)

BINOMIAL = _rejected(rejection.binomial, n=int64, p=float64)
GAMMA = _rejected(rejection.gamma, {"a": lambda g, a, out: -g * gamma_slope(a, out, of_tail=False)}, a=float64)
HYPERGEOMETRIC = _rejected(rejection.hypergeometric, ngood=int64, nbad=int64, nsample=int64)
POISSON = _rejected(rejection.poisson, lam=float64)
VONMISES = _rejected(rejection.vonmises, kappa=float64)
ZIPF = _rejected(rejection.zipf, a=float64)

WALD = Elementwise(
    name="wald",
    inputs=("z", "u", "ratio"),
    scalar={"f": inversion.wald},
    gradients={"z": None, "u": None, "ratio": _wald_gradient},
)

_EXP = Elementwise(name="portable_exp", scalar={"f": portable.exp}, gradients={"x": lambda g, out: g * out})
_EXPM1 = Elementwise(name="portable_expm1", scalar={"f": portable.expm1}, gradients={"x": lambda g, out: g * (out + 1)})


def portable_exp(x: Tensor) -> Tensor:
    return apply(_EXP, x)


def portable_expm1(x: Tensor) -> Tensor:
    return apply(_EXPM1, x)
