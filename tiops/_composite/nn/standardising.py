"""What the normalising layers share: rows brought to mean 0 and variance 1, and then weighted and shifted.

A row is the elements along some axes. The gradient keeps the input and four numbers a row, and takes two passes.
"""

import math
from typing import Any, NamedTuple

from tiops import _dtypes
from tiops._composite.moments import ROUGH_SUM, recentring
from tiops._composite.scaling import afresh, has_wider, peak_of
from tiops._math.reduce.accumulators import MOST_TERMS
from tiops._ops.create.conversion import astype
from tiops._ops.elementwise.clipping import maximum
from tiops._ops.elementwise.comparison import where
from tiops._ops.elementwise.powers import sqrt
from tiops._ops.elementwise.rounding import binade
from tiops._ops.reduce import extremes, sums
from tiops._ops.shape.views import sliced
from tiops._tensor.tensor import Tensor
from tiops._transforms.autograd.custom import custom_vjp

Axes = tuple[int, ...]


class Rows(NamedTuple):
    axes: Axes
    alike: Axes = ()  # those of the axes along which the weight and the bias do not vary
    is_centred: bool = True  # if not, the mean is taken to be 0


class Moments(NamedTuple):
    """Of each row times `scale`, a power of two that keeps its squares in range. That and `centre` are constants."""

    scale: Tensor
    variance: Tensor
    centre: Any = None  # a float near the mean
    rest: Any = None  # of the mean


def _scale_for(spread: Tensor, eps: Any, is_even: Tensor | None = None) -> Tensor:
    """Equal elements are not scaled: they may be huge beside eps."""
    return where(spread == 0 if is_even is None else is_even, 1, 1 / binade(maximum(spread, abs(eps) ** 0.5)))


def _in_one_pass(x: Tensor, rows: Rows, count: int, eps: Any) -> Moments:
    """Distances from a row's first element cancel by at most its length."""

    def mean(terms: Tensor) -> Tensor:
        return sums.reduce_with(ROUGH_SUM, terms, rows.axes, None, True) / count

    def scaled(variance: Tensor) -> tuple[Tensor, Tensor]:
        scale = _scale_for(astype(sqrt(variance.detach()), x.dtype), eps)
        return scale, astype(variance * scale * scale, x.dtype)

    wide = astype(x, _dtypes.float64)
    if not rows.is_centred:
        return Moments(*scaled(mean(wide * wide)))
    first = astype(sliced(x.detach(), dict.fromkeys(rows.axes, slice(1))), _dtypes.float64)
    offset = mean(distance := wide - first)
    scale, variance = scaled(mean(distance * distance) - offset * offset)
    centre = astype((first + offset.detach()) * scale, x.dtype)
    return Moments(scale, variance, centre, astype((first * scale - centre) + offset * scale, x.dtype))


def _in_two_passes(x: Tensor, rows: Rows, count: int, eps: Any) -> Moments:
    fixed, axes = x.detach(), rows.axes
    if not rows.is_centred:
        scale = _scale_for(peak_of([fixed], axes), eps)
        return Moments(scale, sums.sum((scaled := x * scale) * scaled, axes, keepdims=True) / count)
    mean = sums.mean(fixed, axes, keepdims=True)
    highest, lowest = (fold(fixed, axes, keepdims=True) if x.size else mean for fold in (extremes.max, extremes.min))
    is_even = highest == lowest
    scale = _scale_for(highest * 0.125 - lowest * 0.125, eps, is_even)
    centre = where(is_even, highest, mean * scale)
    step, rest, squares = recentring(x * scale - centre, centre, axes, count)
    return Moments(scale, where(squares < 0, 0, squares) / count, centre + step, rest)


def moments_of(x: Tensor, rows: Rows, eps: Any) -> Moments:
    """x is float32 or float64. The axes are kept."""
    count = math.prod(x.shape[axis] for axis in rows.axes)
    return (_in_one_pass if has_wider(x) and x.size else _in_two_passes)(x, rows, count, eps)


def _standard(x: Tensor, found: Moments, gain: Tensor, rows: Rows, use: int) -> Tensor:
    scaled = afresh(x, use) * found.scale
    return ((scaled - found.centre) - found.rest if rows.is_centred else scaled) * gain


def _forward(x: Tensor, weight: Any, bias: Any, rows: Rows, eps: Any) -> tuple[Tensor, Any]:
    found = moments_of(x, rows, eps)
    gain = 1 / sqrt(found.variance + eps * found.scale * found.scale)
    out = _standard(x, found, gain, rows, 0)
    out = out if weight is None else out * weight
    return out if bias is None else out + bias, (x, weight, bias is not None, rows, found, gain)


def _backward(kept: Any, g: Tensor) -> tuple[Any, ...]:
    x, weight, has_bias, rows, found, gain = kept
    count, others = math.prod(x.shape[a] for a in rows.axes), tuple(a for a in rows.axes if a not in rows.alike)

    def over_alike(terms: Tensor) -> Tensor:
        # The CPU transposes a short last axis to add it up, and an op that joins that kernel then stores in strides.
        if rows.alike[:1] == (0,) and 1 < math.prod(x.shape[a] for a in rows.alike[1:]) <= MOST_TERMS:
            terms = sums.sum(terms, 0, keepdims=True)
        return sums.sum(terms, rows.alike, keepdims=True) if rows.alike else terms

    def weighted_mean(terms: Tensor) -> Tensor:
        terms = terms if weight is None else terms * weight
        return (sums.sum(terms, others, keepdims=True) if others else terms) / max(count, 1)

    total, along = over_alike(g), over_alike(g * _standard(x, found, gain, rows, 1))
    slope = g if weight is None else afresh(g, 0) * weight
    slope = slope - weighted_mean(total) if rows.is_centred else slope
    slope = (slope - _standard(x, found, gain, rows, 2) * weighted_mean(along)) * gain * found.scale
    along = along if rows.alike else g * _standard(x, found, gain, rows, 3)
    return slope, None if weight is None else along, total if has_bias else None, None, None


# Takes a float32 or float64 tensor, a weight and a bias that broadcast or are None, the `Rows`, and eps.
standardised = custom_vjp(lambda x, weight, bias, rows, eps: _forward(x, weight, bias, rows, eps)[0])
standardised.defvjp(_forward, _backward)
