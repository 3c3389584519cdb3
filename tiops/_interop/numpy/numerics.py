"""The routes of the numerical functions. NumPy computes several of them in float64, whatever it is given."""

from functools import partial
from typing import Any

from tiops import _dtypes
from tiops._composite.numerics.samples import trapezoid_sum
from tiops._dispatch.inputs import device_of
from tiops._interop.numpy import dtypes
from tiops._interop.numpy.operands import leaves, operand, xp
from tiops._interop.numpy.route import Arguments, Route


def _double(item: Any, device: str) -> Any:
    data = operand(item, device)
    return xp.asarray(data, xp.result_type(data, _dtypes.float64), device=device)


def _doubles(places: tuple[int, ...], positional: list[Any], named: dict[str, Any]) -> Arguments:
    device = device_of(leaves((positional, named)))
    return [_double(item, device) if at in places else item for at, item in enumerate(positional)], named


def _beside_int64(positional: list[Any], named: dict[str, Any]) -> Arguments:
    """The first argument meets an array of powers, in int64."""
    is_whole = _dtypes.kind(dtype := xp.result_type(positional[0])) in "biu" and dtype != _dtypes.uint64
    return _doubles(() if is_whole or named.get("m") == 0 else (0,), positional, named)


def _phases(positional: list[Any], named: dict[str, Any]) -> Arguments:
    dtype = dtypes.result_type(positional[0], named.get("period", 1.0))
    return dtypes.floats(positional, named, _dtypes.is_inexact(dtype), dtype)


def _binned(op: str, *data: Any, weights: Any = None, **options: Any) -> Any:
    """The bins and the range stay as they are: they may be ragged, and their Python floats have no dtype."""
    device = device_of(leaves((data, weights, options)))
    if op == "histogramdd" and isinstance(data[0], list | tuple):
        data = ([operand(column, device) for column in data[0]],)
    else:
        data = tuple(operand(item, device) for item in data)
    if weights is not None:
        weights = _double(weights, device) if op in ("histogram2d", "histogramdd") else operand(weights, device)
    return getattr(xp, op)(*data, weights=weights, **options)


def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    return trapezoid_sum(y, x, dx, axis, dtypes.result_type)


_HISTOGRAMS = "histogram", "histogram_bin_edges", "histogram2d", "histogramdd"

ROUTES = {
    **{name: Route(partial(_binned, name), needs_values=False) for name in _HISTOGRAMS},
    **dict.fromkeys(["convolve", "correlate", "polyadd", "polysub", "polymul"], Route(promote=dtypes.together)),
    **dict.fromkeys(["poly", "roots"], Route(promote=dtypes.floats)),
    **dict.fromkeys(["polyder", "vander"], Route(promote=_beside_int64)),
    "interp": Route(promote=partial(_doubles, (0, 1, 2))),
    "polydiv": Route(promote=partial(dtypes.floats, count=2)),
    "polyfit": Route(promote=partial(_doubles, (1,))),
    "polyint": Route(promote=lambda x, named: _doubles(() if named.get("m") == 0 else (0,), x, named)),
    "polyval": Route(promote=dtypes.together, weak=True),
    "trapezoid": Route(_trapezoid),
    "unwrap": Route(promote=_phases),
}
