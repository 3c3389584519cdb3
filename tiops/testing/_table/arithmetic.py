"""Arithmetic, comparisons, and taking numbers apart."""

from typing import Any

import numpy as np

from tiops._ops.elementwise.comparison import where
from tiops.testing._row import ANYWHERE, POSITIVE, Row

BOTH = (ANYWHERE, ANYWHERE)
NUMBERS = "iufc"


def finite_if_complex(*arrays: Any) -> Any:
    """What a complex product or quotient gives beyond the finite numbers differs between NumPy's own builds."""
    return np.logical_and.reduce([np.isfinite(array) for array in arrays]) | (arrays[0].dtype.kind != "c")


def product_is_finite(x: Any, y: Any) -> Any:
    """Leave out complex products whose modulus overflows: in complex64, if that holds the operands."""
    size, single = np.abs(x) * np.abs(y), (x.astype(np.complex64) == x) & (y.astype(np.complex64) == y)
    return finite_if_complex(x, y, np.where(single, size.astype(np.float32), size))


def _complex_sign(x: Any) -> Any:
    if x.dtype.kind != "c":
        return np.sign(x)
    scaled = x * np.where(np.abs(x.real) + np.abs(x.imag) > 1, 2.0**-600, 2.0**600)
    finite = np.where(x == 0, 0, scaled / np.abs(scaled))
    return np.where(np.isinf(x) & ~np.isnan(x), np.sign(x), finite)


ROWS = [
    Row("add", np.add, BOTH, "b" + NUMBERS, complex_ulps=1, flushes=True),
    Row("subtract", np.subtract, BOTH, NUMBERS, complex_ulps=1, flushes=True),
    Row(
        "multiply",
        np.multiply,
        BOTH,
        "b" + NUMBERS,
        complex_ulps=3,
        exact=lambda mp, x, y: x * y,
        applies=product_is_finite,
        flushes=True,
    ),
    Row(
        "divide",
        np.divide,
        (ANYWHERE, POSITIVE),
        "fc",
        complex_ulps=5,
        exact=lambda mp, x, y: x / y,
        applies=finite_if_complex,
    ),
    Row("reciprocal", lambda x: 1 / x, (POSITIVE,), "fc", complex_ulps=4, exact=lambda mp, x: 1 / x),
    Row("negative", np.negative, kinds=NUMBERS, complex_ulps=0),
    Row("positive", np.positive, kinds=NUMBERS, complex_ulps=0),
    Row("abs", np.abs, kinds="b" + NUMBERS, complex_ulps=1.5, exact=lambda mp, x: abs(x)),
    Row("sign", _complex_sign, kinds=NUMBERS, complex_ulps=3, exact=lambda mp, x: mp.sign(x)),
    Row("conj", np.conj, kinds=NUMBERS, complex_ulps=0),
    Row("real", np.real, kinds=NUMBERS, complex_ulps=0, runs="view"),
    Row("imag", np.imag, kinds=NUMBERS, complex_ulps=0, runs="view"),
    Row("relu", lambda x: np.maximum(x, 0) + 0, kinds="iuf"),
    # Between two zeros this is C's rule, which NumPy before 2.5 does not follow in float16.
    Row("nextafter", lambda x, y: np.where(x == y, y, np.nextafter(x, y)), BOTH, ulps=0, widens=False),
    *(Row(name, getattr(np, name), BOTH, "b" + NUMBERS, differentiable=()) for name in ("equal", "not_equal")),
    *(
        Row(name, getattr(np, name), BOTH, "biuf", differentiable=())
        for name in ("less", "less_equal", "greater", "greater_equal")
    ),
    Row(
        "where",
        lambda c, x, y: np.where(c.real > 0, x, y),
        (ANYWHERE,) * 3,
        "b" + NUMBERS,
        complex_ulps=0,
        differentiable=(1, 2),
        call=lambda c, x, y: where(c.real > 0, x, y),
    ),
]
