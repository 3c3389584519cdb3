"""The rules that choose a number of bins from the data. A few scalars are read, since that number is a shape.

The last steps are on NumPy's scalars, whose rounding decides where a quotient is close to a whole number.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tiops import _dtypes
from tiops._composite.moments import std
from tiops._composite.numerics.bins import bins_for, outer_edges
from tiops._ops.create.conversion import astype
from tiops._ops.create.filled import ones
from tiops._ops.index.binning import bin_sums
from tiops._ops.index.nonzeros import with_values
from tiops._ops.reduce.extremes import argmin, ptp
from tiops._ops.shape.joining import stack
from tiops._ops.sort.quantiles import quantile
from tiops._tensor.tensor import Tensor


def _read(x: Tensor) -> Any:
    return x.dtype.type(x.item())


def _spread_over(count: Callable[[int], Any]) -> Callable[[Tensor, Any], Any]:
    return lambda x, ends: _read(ptp(x)) / count(x.size)


_sqrt, _sturges = _spread_over(np.sqrt), _spread_over(lambda n: np.log2(n) + 1)


def _freedman_diaconis(x: Tensor, ends: Any) -> Any:
    return 2 * _read(ptp(quantile(x, [0.25, 0.75]))) * x.size ** (-1 / 3)


def _doane(x: Tensor, ends: Any) -> Any:
    """Sturges's rule, with more bins for a skewness that is large beside its standard error."""
    if (n := x.size) < 3 or not (deviation := _read(std(x))):
        return 0
    skewness, error = _read((((x - x.mean()) / deviation) ** 3).mean()), np.sqrt(6 * (n - 2) / ((n + 1) * (n + 3)))
    return _read(ptp(x)) / (1 + np.log2(n) + np.log2(1 + abs(skewness) / error))


def _stone(x: Tensor, ends: Any) -> Any:
    """The width with the least risk, by leave-one-out cross-validation."""

    def risk(count: int) -> Tensor:
        numbers = bins_for("histogram", x, count, ends, holds_data=True)._replace(is_even=False).numbers(x)
        shares = bin_sums(count + 1, numbers, units)[1:] / x.size
        return (2 - (x.size + 1) * (shares * shares).sum()) * count

    if not (spread := _read(ptp(x))):
        return 0
    units = ones(x.shape, _dtypes.int64, device=x.device)
    return spread / (1 + argmin(stack(map(risk, range(1, 1 + max(100, math.isqrt(x.size)))))).item())


_WIDTHS: dict[str, Callable[[Tensor, Any], Any]] = {
    "auto": lambda *data: min(max(_freedman_diaconis(*data), _sqrt(*data) / 2), _sturges(*data)),
    "doane": _doane,
    "fd": _freedman_diaconis,
    "rice": _spread_over(lambda n: 2 * n ** (1 / 3)),
    "scott": lambda x, ends: (24 * math.sqrt(math.pi) / x.size) ** (1 / 3) * _read(std(x)),
    "sqrt": _sqrt,
    "stone": _stone,
    "sturges": _sturges,
}


def count_by_rule(op: str, rule: str, data: Tensor, ends: Any) -> int:
    """Return the number of even bins that a rule gives to a vector. Integers get none that is narrower than 1."""
    if rule not in _WIDTHS:
        raise ValueError(f"{op}: has no rule {rule!r} for the bins; use one of {', '.join(_WIDTHS)}")
    is_whole = not _dtypes.is_inexact(data.dtype)
    x = astype(with_values(op, data).detach(), _dtypes.float64 if is_whole else _dtypes.widened(data.dtype), copy=False)
    low, high = map(_read, outer_edges(op, x, ends)[:2])
    if ends is not None:
        x = x[(x >= x.dtype.type(low)) & (x <= x.dtype.type(high))]
    width = _WIDTHS[rule](x, ends) if x.size else 0
    return math.ceil((high - low) / (max(width, 1) if is_whole else width)) if width else 1
