"""The error function and its kin."""

import math
from typing import Any

from tiops import _dtypes
from tiops._dispatch import promotion
from tiops._dispatch.apply import apply
from tiops._dispatch.kinds.elementwise import Elementwise
from tiops._math.special import erf as erf_math
from tiops._math.special import erfc as erfc_math
from tiops._math.special import erfinv as erfinv_math
from tiops._math.special import faddeeva, owen
from tiops._ops.elementwise.comparison import where
from tiops._ops.elementwise.parts import adjoint
from tiops._ops.elementwise.rules import bounded, differentiated_as, strong_product, tensor_like
from tiops._ops.special.families import erfcx_ratio
from tiops._scalar.widening import rounded_once
from tiops._tensor.tensor import Tensor, TensorLike

_SQRT_PI = math.sqrt(math.pi)
_SQRT_HALF = math.sqrt(0.5)

# The slopes are ops of their own, because exp(-x * x) is up to x**2 ULP off.
ERF_SLOPE = Elementwise(
    name="erf_slope",
    scalar={"f": rounded_once(erfc_math.erf_slope)},
    gradients={"x": lambda g, x, out: g * (bounded(x) * out * -2)},
)

NORMAL_DENSITY = Elementwise(
    name="normal_density",
    scalar={"f": rounded_once(erfc_math.normal_density)},
    gradients={"x": lambda g, x, out: g * (-bounded(x) * out)},
)


def normal_density(x: Tensor) -> Tensor:
    return apply(NORMAL_DENSITY, x)


ERF = Elementwise(
    name="erf",
    promote=promotion.inexact,
    scalar={"f": rounded_once(erf_math.erf)},
    gradients={"x": lambda g, x: g * apply(ERF_SLOPE, x)},
)


def erf(x: TensorLike) -> Tensor:
    """Return the error function, within 1 ULP."""
    return apply(ERF, x)


ERFC = Elementwise(
    name="erfc",
    promote=promotion.inexact,
    scalar={"f": rounded_once(erfc_math.erfc)},
    gradients={"x": lambda g, x: -g * apply(ERF_SLOPE, x)},
)


def erfc(x: TensorLike) -> Tensor:
    """Return `1 - erf(x)`, within 8 ULP however small it is."""
    return apply(ERFC, x)


ERFCX_SLOPE = Elementwise(
    name="erfcx_slope",
    scalar={"f": rounded_once(erfc_math.erfcx_slope)},
    gradients={"x": lambda g, x, out: g * (out * erfcx_ratio(x, 2))},
)

ERFCX = Elementwise(
    name="erfcx",
    promote=promotion.inexact,
    scalar={"f": rounded_once(erfc_math.erfcx)},
    gradients={"x": lambda g, x: g * apply(ERFCX_SLOPE, x)},
)


def erfcx(x: TensorLike) -> Tensor:
    """Return `exp(x**2) * erfc(x)`, within 8 ULP. It falls only as 1 / x."""
    return apply(ERFCX, x)


_as_exp_square = differentiated_as("exp_square", root=lambda g, root, out: g * (out * root * 2))


def _exp_square(root: Tensor, complement: Tensor) -> Tensor:
    """Return exp(root**2), given erfc(|root|). Unlike exp itself, this does not magnify the error of the root."""
    return _as_exp_square(where(complement == 0, math.inf, erfcx(abs(root)) / complement), root)


ERFINV = Elementwise(
    name="erfinv",
    promote=promotion.inexact,
    scalar={"f": rounded_once(erfinv_math.erfinv)},
    gradients={"x": lambda g, x, out: g * (_exp_square(out, 1 - abs(x)) * (_SQRT_PI / 2))},
)


def erfinv(x: TensorLike) -> Tensor:
    """Return the inverse of `erf`, within 6 ULP: infinite at -1 and 1, and NaN beyond them."""
    return apply(ERFINV, x)


ERFCINV = Elementwise(
    name="erfcinv",
    promote=promotion.inexact,
    scalar={"f": rounded_once(erfinv_math.erfcinv)},
    gradients={"x": lambda g, x, out: g * (_exp_square(out, where(x < 1, x, 2 - x)) * (-_SQRT_PI / 2))},
)


def erfcinv(x: TensorLike) -> Tensor:
    """Return the inverse of `erfc`, within 6 ULP: inf at 0, -inf at 2, and NaN outside [0, 2]."""
    return apply(ERFCINV, x)


NDTR = Elementwise(
    name="ndtr",
    promote=promotion.inexact,
    scalar={"f": rounded_once(erfc_math.ndtr)},
    gradients={"x": lambda g, x: g * normal_density(x)},
)


def ndtr(x: TensorLike) -> Tensor:
    """Return the standard normal distribution function, within 8 ULP."""
    return apply(NDTR, x)


def _log_ndtr_slope_gradient(g: Tensor, x: Tensor, out: Tensor) -> Tensor:
    """-out (x + out) cancels for a negative x. There log_ndtr is log(erfcx(z) / 2) - z**2, with z = -x / sqrt(2)."""
    negative = x < 0
    z, slope = where(negative, x * -_SQRT_HALF, 0), where(negative, 0, out)
    ratio = erfcx_ratio(z, 1)
    return g * where(negative, ratio * (erfcx_ratio(z, 2) - ratio) * 0.5 - 1, -slope * (bounded(x) + slope))


LOG_NDTR_SLOPE = Elementwise(
    name="log_ndtr_slope",
    scalar={"f": rounded_once(erfc_math.log_ndtr_slope)},
    gradients={"x": _log_ndtr_slope_gradient},
)

LOG_NDTR = Elementwise(
    name="log_ndtr",
    promote=promotion.inexact,
    scalar={"f": rounded_once(erfc_math.log_ndtr)},
    gradients={"x": lambda g, x: g * apply(LOG_NDTR_SLOPE, x)},
)


def log_ndtr(x: TensorLike) -> Tensor:
    """Return `log(ndtr(x))`, within 8 ULP, also where `ndtr(x)` rounds to 0 or 1."""
    return apply(LOG_NDTR, x)


def _ndtri_gradient(g: Tensor, x: Tensor, out: Tensor) -> Tensor:
    tail = where(x < 0.5, x, 1 - x)
    return g * (_exp_square(out * _SQRT_HALF, tail) * math.sqrt(math.pi / 2))


NDTRI = Elementwise(
    name="ndtri",
    promote=promotion.inexact,
    scalar={"f": rounded_once(erfinv_math.ndtri)},
    gradients={"x": _ndtri_gradient},
)


def ndtri(x: TensorLike) -> Tensor:
    """Return the inverse of `ndtr`, within 8 ULP: -inf at 0, inf at 1, and NaN outside [0, 1]."""
    return apply(NDTRI, x)


DAWSN_DERIVATIVE: Elementwise = Elementwise(
    name="dawsn_derivative",
    inputs=("x", "n"),
    scalar={"f": rounded_once(faddeeva.dawsn_derivative)},
    gradients={"x": lambda g, x, n: g * apply(DAWSN_DERIVATIVE, x, n + 1)},
)
DAWSN_SLOPE = Elementwise(
    name="dawsn_slope",
    promote=promotion.inexact,
    scalar={"f": rounded_once(faddeeva.dawsn_slope)},
    gradients={"x": lambda g, x: g * apply(DAWSN_DERIVATIVE, x, 2)},
)
DAWSN = Elementwise(
    name="dawsn",
    promote=promotion.inexact,
    scalar={"f": rounded_once(faddeeva.dawsn)},
    gradients={"x": lambda g, x: g * apply(DAWSN_SLOPE, x)},
)


def dawsn(x: TensorLike) -> Tensor:
    """Return Dawson's integral, `exp(-x**2)` times the integral of `exp(t**2)` from 0 to a real x, within 6 ULP."""
    return apply(DAWSN, x)


def _to_complex(op: str, given: promotion.Given) -> promotion.Chosen:
    dtype = _dtypes.complex_of(promotion.inexact(op, given)[1])
    return (dtype,) * len(given), dtype


# It takes `w = wofz(x)` too, which saves finding that again. The rule for x is the whole derivative.
WOFZ_DERIVATIVE: Elementwise = Elementwise(
    name="wofz_derivative",
    inputs=("x", "n", "w"),
    promote=_to_complex,
    scalar={"c": rounded_once(faddeeva.wofz_derivative)},
    gradients={"x": lambda g, x, n, w: g * adjoint(apply(WOFZ_DERIVATIVE, x, n + 1, w)), "w": None},
)
WOFZ = Elementwise(
    name="wofz",
    promote=_to_complex,
    scalar={"c": rounded_once(faddeeva.wofz)},
    gradients={"x": lambda g, x, out: g * adjoint(apply(WOFZ_DERIVATIVE, x, 1, out))},
)


def wofz(x: TensorLike) -> Tensor:
    """Return Faddeeva's function `exp(-x**2) * erfc(-1j * x)`, which is complex, within 12 ULP of its modulus.

    Near its zeros, which lie below the real axis, that is the modulus of `wofz(-x)`.
    """
    return apply(WOFZ, x)


def _owens_t_in_h(g: Tensor, h: Tensor, a: Any) -> Tensor:
    return g * (normal_density(h) * erf(strong_product(h, a) * _SQRT_HALF) * -0.5)


def _owens_t_in_a(g: Tensor, h: Any, a: Tensor) -> Tensor:
    return g * (normal_density(tensor_like(h, g)) * normal_density(strong_product(h, a)) / (a * a + 1))


OWENS_T = Elementwise(
    name="owens_t",
    inputs=("h", "a"),
    promote=promotion.inexact,
    scalar={"f": rounded_once(owen.owens_t)},
    gradients={"h": _owens_t_in_h, "a": _owens_t_in_a},
)


def owens_t(h: TensorLike, a: TensorLike) -> Tensor:
    """Return Owen's T function, within 24 ULP: the chance that `X > h` and `0 < Y < a * X` for standard normals."""
    return apply(OWENS_T, h, a)
