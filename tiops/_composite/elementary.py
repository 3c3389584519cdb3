"""NumPy's elementary functions that tiops has no op for."""

import math
from typing import Any

from tiops import _dtypes
from tiops._composite.parts import widened
from tiops._dispatch import promotion
from tiops._dispatch.apply import apply, as_tensor
from tiops._ops.create.conversion import astype
from tiops._ops.elementwise import rounding
from tiops._ops.elementwise.comparison import where
from tiops._ops.elementwise.exponential import exp2
from tiops._ops.elementwise.logarithm import GAP, log1p
from tiops._ops.elementwise.trigonometric import sin
from tiops._ops.inspection import operand_type
from tiops._ops.shape.joining import as_tensors
from tiops._tensor.tensor import Tensor, TensorLike
from tiops._transforms.jit.function import jit

_SINC_SERIES = [(-(math.pi**2)) ** k / math.factorial(2 * k + 1) for k in range(12)]  # in x**2, for |x| < 1/2


@jit
def _logaddexp2(x: Tensor, y: Tensor, dtype: _dtypes.DType) -> Tensor:
    x, y = (astype(item, _dtypes.widened(dtype), copy=False) for item in (x, y))
    high, low = where(x > y, x, y), where(x > y, y, x)
    return astype(high + log1p(exp2(apply(GAP, low, high))) / math.log(2), dtype, copy=False)


def logaddexp2(x: TensorLike, y: TensorLike) -> Tensor:
    """Return `log2(2**x + 2**y)`, with no overflow on the way."""
    dtype = promotion.inexact("logaddexp2", [operand_type("logaddexp2", item) for item in (x, y)])[1]
    first, second = as_tensors("logaddexp2", (x, y))
    return _logaddexp2(first, second, dtype)


@jit
def _sinc(x: Tensor) -> Tensor:
    """Whole turns are taken off before pi rounds them. Near 0 a quotient's derivatives cancel, and a series' do not."""
    x, dtype = widened(x)
    is_near = abs(x) < 0.5
    near, far = where(is_near, x, 0), where(is_near, 1, x)
    whole = rounding.round(far.detach().real)
    sine = sin((far - whole) * math.pi) / math.pi
    quotient = where(rounding.round(whole * 0.5) * 2 == whole, sine, -sine) / far
    series: Any = 0.0
    for coefficient in reversed(_SINC_SERIES[: None if _dtypes.widest(dtype) == dtype else 8]):
        series = series * (near * near) + coefficient
    return astype(where(is_near, series, quotient + 0), dtype, copy=False)


def sinc(x: TensorLike) -> Tensor:
    """Return `sin(pi x) / (pi x)`, which is 1 at 0, and exactly 0 at any other whole number."""
    return _sinc(as_tensor("sinc", x))
