"""Convolution, interpolation, bins, polynomials, editing, and the methods of ufuncs."""

from collections.abc import Callable
from typing import Any

import numpy as np

import tiops
from tiops._dtypes import bfloat16, complex64, float32, float64, int16
from tiops.testing._row import ANYWHERE, POSITIVE, Range, Row

_WIDE, _ALL = (float32, float64), (int16, bfloat16, float32, float64, complex64)
_EXACT: dict[str, Any] = {"ulps": 0, "widens": False, "differentiable": (), "only": (int16, *_WIDE)}
_KNOTS = np.array([-3, -1.75, 0.125, 0.5, 2.25, 3.5], float32)
_STARTS = [0, 3, 3, 1]


def _row(name: str, call: Callable[..., Any], *ranges: Range, **options: Any) -> Row:
    """The call takes NumPy or tiops first. Most inputs are positive, so that nothing cancels."""
    options = {"kinds": "ifc", "only": _WIDE, "quick": False, "elementwise": False, **options}
    return Row(name, lambda *x: call(np, *x), ranges or (POSITIVE,), call=lambda *x: call(tiops, *x), **options)


def _first(x: Any, count: int) -> Any:
    return x.reshape(-1)[:count]


def _pair(name: str, span: Range = POSITIVE, **options: Any) -> Row:
    return _row(name, lambda xp, a, b: getattr(xp, name)(_first(a, 7), _first(b, 4)), POSITIVE, span, **options)


def _fold(name: str, argument: Any, span: Range = POSITIVE, **options: Any) -> Row:
    ufunc, method = name.split(":")

    def call(xp: Any, x: Any, y: Any) -> Any:
        return getattr(getattr(xp, ufunc), method)(xp.concatenate([x[:5], y[:5]]), argument)

    return _row(name, call, span, span, **options)


def _whole(x: Any) -> Any:
    return (abs(x) * 2).astype("int64")


def _updated(xp: Any, x: Any, terms: Any) -> Any:
    xp.subtract.at(result := xp.negative(x), np.array([1, 0, 1, 1]), terms[[0, 1, 1, 0]])
    return result


def _fitted(xp: Any, x: Any, y: Any) -> Any:
    return xp.polyfit(_first(x, 12), _first(y, 12), 2)


def _largest_term(a: Any, v: Any) -> Any:
    """Complex terms may cancel."""
    return abs(a).max() * abs(v).max() * (a.dtype.kind == "c")


def _size_of_fit(x: Any, y: Any) -> Any:
    return abs(_fitted(np, x, y)).max()


ROWS = [
    _row(
        "convolve",
        lambda xp, a, v: xp.convolve(a.reshape(-1), _first(v, 9)),
        POSITIVE,
        POSITIVE,
        ulps=5,
        floor=_largest_term,
        only=_ALL,
    ),
    _row(
        "correlate",
        lambda xp, a, v: xp.correlate(_first(a, 4), v.reshape(-1), "same"),
        POSITIVE,
        POSITIVE,
        ulps=4,
        floor=_largest_term,
        only=_ALL,
    ),
    _row(
        "interp",
        lambda xp, x, f: xp.interp(x, _KNOTS, _first(f, 6)),
        ANYWHERE,
        POSITIVE,
        ulps=4,
        floor=lambda x, f: 4.0,
        only=(bfloat16, *_WIDE),
    ),
    _row("trapezoid", lambda xp, y: xp.trapezoid(y, dx=0.25, axis=0), ulps=3),
    _row("unwrap", lambda xp, p: xp.unwrap(p, axis=0, period=4.0), ANYWHERE, ulps=4, floor=lambda p: 8.0),
    _row("digitize", lambda xp, x: xp.digitize(x, _KNOTS), ANYWHERE, **_EXACT),
    _row("histogram_bin_edges", lambda xp, x: xp.histogram_bin_edges(x, 7), ANYWHERE, ulps=0, widens=False),
    _row(
        "histogram2d",
        lambda xp, x, y: xp.histogram2d(x.reshape(-1), y.reshape(-1), (3, _KNOTS))[0],
        ANYWHERE,
        ANYWHERE,
        **_EXACT,
    ),
    _row(
        "histogramdd",
        lambda xp, x, w: xp.histogramdd(x.reshape(-1, 3), 3, [(-4, 4)] * 3, weights=_first(w, x.size // 3))[0],
        ANYWHERE,
        POSITIVE,
        ulps=1,
        double_ulps=12,  # NumPy's own sums are not compensated
        differentiable=(1,),
    ),
    _row("percentile", lambda xp, x: xp.percentile(x, [5, 60], 1, method="hazen"), ulps=4, runs="numpy"),
    _row("nanpercentile", lambda xp, x: xp.nanpercentile(x, 40, 1, method="weibull"), ulps=4, runs="numpy"),
    _row(
        "quantile:weighted",
        lambda xp, x, w: xp.quantile(x, [0.1, 0.7], 1, method="inverted_cdf", weights=w),
        ANYWHERE,
        POSITIVE,
        ulps=0,
        differentiable=(0,),
    ),
    _row("lexsort", lambda xp, x, y: xp.lexsort((x, _whole(y)), 1), ANYWHERE, ANYWHERE, **_EXACT),
    _row("unravel_index", lambda xp, x: xp.stack(xp.unravel_index(_whole(x), (2, 3, 2))), **_EXACT),
    _row("ravel_multi_index", lambda xp, x: xp.ravel_multi_index(_whole(x[:2]), (3, 5), ("wrap", "clip")), **_EXACT),
    _row("insert", lambda xp, x, v: xp.insert(x, [2, 0, 2], v[:, :1], 1), ANYWHERE, ANYWHERE, ulps=0, only=_ALL),
    _row("delete", lambda xp, x: xp.delete(x, [0, -1], 1), ulps=0, only=_ALL),
    _row("vander", lambda xp, x: xp.vander(x[:, 0, 0], 5), ulps=3, only=_ALL),
    _row("polyval", lambda xp, p, x: xp.polyval(_first(p, 4), x), POSITIVE, POSITIVE, ulps=5, only=(int16, *_WIDE)),
    _pair("polyadd"),
    _pair("polysub"),
    _pair("polymul", ulps=3),
    _row(
        "polydiv",
        lambda xp, u, v: xp.polydiv(_first(u, 4), _first(v, 2) * np.array([1, -1], float32))[0],
        *[POSITIVE] * 2,
        ulps=8,
    ),
    _row("polyder", lambda xp, p: xp.polyder(_first(p, 6), 2), ulps=1.5),
    _row("polyint", lambda xp, p, k: xp.polyint(_first(p, 5), 2, _first(k, 2)), POSITIVE, POSITIVE, ulps=1.5),
    _row("poly", lambda xp, x: xp.poly(_first(x, 4)), ulps=5),
    # The roots of x**3 + a x + b with a > 0 are well apart, and just one is real.
    _row(
        "roots",
        lambda xp, p: xp.roots(xp.concatenate([np.array([1, 0], float32), _first(p, 2)])).imag.max(),
        ulps=4,
        double_ulps=16,
    ),
    _row("polyfit", _fitted, ANYWHERE, ANYWHERE, ulps=1, double_ulps=64, floor=_size_of_fit),
    _fold("divide:reduce", 0, span=(0.5, 2.0), ulps=0, widens=False),
    _fold("hypot:reduce", (0, 2), ulps=6),
    _fold("subtract:accumulate", 1, span=ANYWHERE, ulps=0, widens=False),
    _fold("maximum:accumulate", 0, span=ANYWHERE, ulps=0),
    _fold("add:reduceat", _STARTS, ulps=3),
    _fold("multiply:reduceat", _STARTS, ulps=8),
    _row("subtract:at", _updated, POSITIVE, POSITIVE, ulps=0, widens=False),
]
