"""exprel, the Box-Cox transform, kl_div, and the complex forms of the logistic functions."""

import math
from typing import Any

import ml_dtypes
import numpy as np

import tiops
from tiops._dtypes import FLOATS, DType
from tiops.nn import functional
from tiops.testing._row import ANYWHERE, POSITIVE, Row, scipy_special
from tiops.testing._table.exponential import to_overflow

_LARGEST = [float(ml_dtypes.finfo(dtype).max) for dtype in FLOATS]


def _expm1_over(t: Any, divisor: Any) -> Any:
    root = np.exp(t / 2)
    return np.where(
        t > 1500, np.copysign(np.inf, divisor), np.where(t > 700, root / divisor * root, np.expm1(t) / divisor)
    )


def _boxcox(x: Any, power: Any) -> Any:
    """SciPy's takes any power under 1e-19 for 0, even where x is 0."""
    t = power * np.log(x)
    return np.where(
        (power == 0) | (np.abs(t) < 1e-17) | ((x == 1) & ~np.isnan(power)), np.log(x), _expm1_over(t, power)
    )


def _any_exponent(rng: np.random.Generator, dtype: DType, count: int) -> list[Any]:
    (t,), logarithm = to_overflow(rng, dtype, count), rng.uniform(-1, 1, count) * 10.0 ** rng.integers(-6, 2, count)
    return [np.exp(logarithm), t * rng.choice([1.1, 0.01], count) / logarithm]


def _kl_div(x: Any, y: Any) -> Any:
    """SciPy's cancels where x is near y, and its quotient can overflow."""
    s = (x / 2 - y / 2) / (x / 2 + y / 2)
    near = (x - y) * s + x * (2 * s**3 * (1 / 3 + s**2 / 5 + s**4 / 7))
    far = x * (np.log(x) - np.log(y) - 1) + y
    ordinary = (np.minimum(x, y) > 0) & np.isfinite(x) & np.isfinite(y)
    value = np.select([np.abs(s) < 0.01, np.abs(s) > 0.9], [near, far], x * np.log(x / y) - (x - y))
    return np.where(ordinary, np.where(x == y, 0, value), scipy_special().kl_div(x, y))


def _close_pairs(rng: np.random.Generator, dtype: DType, count: int) -> list[Any]:
    x, digits = np.exp(to_overflow(rng, dtype, count)[0]), ml_dtypes.finfo(dtype).nmant
    return [
        x,
        x * np.exp(rng.uniform(-2, 2, count) * 2.0 ** -(rng.integers(0, 2, count) * rng.uniform(0, digits, count))),
    ]


def _sigmoid(z: Any, factor: Any = 1) -> Any:
    """1 + exp(w) is -expm1(w + i pi), but for the rounding of pi."""
    negative = np.signbit(z.real)
    w = np.where(negative, z, -z)
    below = 2 * np.cos(w.imag / 2) ** 2 + np.expm1(w.real) * np.cos(w.imag) + 1j * np.exp(w.real) * np.sin(w.imag)
    root = np.where(negative, np.exp(z / 2), 1)
    return factor * root / below * root


def _near_poles(rng: np.random.Generator, dtype: DType, count: int) -> list[Any]:
    offsets = rng.normal(size=(2, count)) * 2.0 ** rng.uniform(-20, 6, count)
    return [offsets[0] + 1j * (offsets[1] + math.pi * (2 * rng.integers(-4, 4, count) + 1))]


def _moderate(*arrays: Any) -> Any:
    """Beyond this the references overflow."""
    return np.logical_and.reduce([np.abs(z) < 1e300 for z in arrays])


def _logaddexp(x: Any, y: Any) -> Any:
    peak = np.maximum(x.real, y.real)
    return np.log(np.exp(x - peak) + np.exp(y - peak)) + peak


def _logaddexp_floor(x: Any, y: Any) -> Any:
    """The larger real part, and 1 over the share of the larger term that the sum keeps."""
    peak = np.maximum(x.real, y.real)
    return np.maximum(np.abs(peak), 1 / np.abs(np.exp(x - peak) + np.exp(y - peak)))


def _complex(name: str, reference: Any, call: Any, exact: Any, ranges: Any = (ANYWHERE,), **options: Any) -> Row:
    options = {"applies": _moderate, "hard": _near_poles, **options}
    return Row(f"{name}:complex", reference, ranges, "c", exact=exact, call=call, quick=False, **options)


ROWS = [
    Row(
        "special.exprel",
        lambda x: np.where(x == 0, 1, _expm1_over(x, x)),
        ulps=3,
        exact=lambda mp, x: mp.expm1(x) / x if abs(x) < 800 else None,
        hard=lambda rng, dtype, count: [to_overflow(rng, dtype, count)[0] * 1.05],
        quick=False,
    ),
    Row(
        "special.boxcox",
        _boxcox,
        (POSITIVE, (-2.0, 2.0)),
        ulps=6,
        exact=lambda mp, x, p: mp.expm1(min(max(p * mp.log(x), -2000), 2000)) / p if x > 0 else None,
        reference_ulps=2048,
        hard=_any_exponent,
        applies=lambda x, p: (p != 1) | ~np.isin(x, _LARGEST),  # a ULP too many is infinite there
        quick=False,
    ),
    Row(
        "special.kl_div",
        _kl_div,
        (POSITIVE, POSITIVE),
        ulps=16,
        exact=lambda mp, x, y: x * mp.log(x / y) - (x - y) if min(x, y) > 0 else None,
        reference_ulps=2**16,
        hard=_close_pairs,
        quick=False,
    ),
    _complex("sigmoid", _sigmoid, tiops.sigmoid, lambda mp, z: 1 / (1 + mp.exp(-z))),
    _complex("nn.functional.silu", lambda z: _sigmoid(z, z), functional.silu, lambda mp, z: z / (1 + mp.exp(-z))),
    _complex("rsqrt", lambda z: 1 / np.sqrt(z), tiops.rsqrt, lambda mp, z: 1 / mp.sqrt(z), (POSITIVE,), applies=None),
    _complex(
        "logaddexp",
        _logaddexp,
        tiops.logaddexp,
        lambda mp, x, y: mp.log(mp.exp(x) + mp.exp(y)) if max(abs(x.real), abs(y.real)) < 1e6 else None,
        (ANYWHERE, ANYWHERE),
        hard=None,
        floor=_logaddexp_floor,
    ),
    Row(
        "logsumexp:complex",
        lambda a, b: scipy_special().logsumexp(a, 1, b),
        ((-1.0, 1.0), POSITIVE),
        "c",
        complex_ulps=16,
        floor=lambda a, b: np.exp(
            scipy_special().logsumexp(a.real, 1, np.abs(b)) - scipy_special().logsumexp(a, 1, b).real
        ),
        call=lambda a, b: tiops.special.logsumexp(a, 1, b),
        elementwise=False,
        quick=False,
    ),
]
