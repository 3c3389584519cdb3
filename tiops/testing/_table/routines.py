"""NumPy's further routines, most of which are a few other ops."""

import math
from functools import partial
from typing import Any

import numpy as np

import tiops
from tiops._dtypes import bool_, complex64, float32, float64, int16, uint8
from tiops.testing._row import ANYWHERE, POSITIVE, Row

_BOTH = (ANYWHERE, ANYWHERE)
_FLOATS: dict[str, Any] = {"kinds": "f", "only": (float32, float64)}
_NO_GRADIENT: dict[str, Any] = {"differentiable": ()}
_EAGER: dict[str, Any] = {"traces": False}


def _used(name: str, use: Any) -> tuple[Any, Any]:
    """`use` takes NumPy's function or tiops's, and then the arrays."""
    module, _, function = name.partition(":")[0].rpartition(".")
    found = (getattr(getattr(source, module) if module else source, function) for source in (np, tiops))
    return tuple(partial(use, f) for f in found)  # type: ignore[return-value]


def _moving(name: str, use: Any = lambda f, x: f(x), count: int = 1, **options: Any) -> Row:
    return Row.moving(name, *_used(name, use), (ANYWHERE,) * count, quick=False, **options)


def _computing(name: str, use: Any, ulps: float, ranges: Any = (ANYWHERE,), **options: Any) -> Row:
    """The bound for float64 allows as much again for NumPy's own error."""
    reference, call = _used(name, use)
    options = {**_FLOATS, "double_ulps": 2 * ulps, **options}
    return Row(name, reference, ranges, ulps=ulps, call=call, elementwise=False, quick=False, **options)


def _making(name: str, use: Any, ulps: float = 0, **options: Any) -> Row:
    """Return the row of a function that takes no array. The input only lends it its device, dtype and sizes."""
    reference = partial(use, getattr(np, name))

    def call(x: Any) -> Any:
        with tiops.device_guard(x.device):
            return use(partial(getattr(tiops, name), dtype=x.dtype) if ulps else getattr(tiops, name), x)

    options = {**(_FLOATS if ulps else {"only": (float32,)}), **_NO_GRADIENT, "double_ulps": 16 * ulps, **options}
    return Row(name, reference, ulps=ulps, call=call, elementwise=False, quick=False, **options)


def _map(name: str, ranges: Any = (ANYWHERE,), kinds: str = "f", ulps: float = 0, **options: Any) -> Row:
    return Row(name, options.pop("reference", None) or getattr(np, name), ranges, kinds, ulps, quick=False, **options)


def _part(name: str, index: int, ranges: Any = (ANYWHERE,), **options: Any) -> Row:
    reference, call = _used(name, lambda f, *inputs: f(*inputs)[index])
    return _map(f"{name}:{index}", ranges, reference=reference, call=call, **options)


def _skipping(name: str, zero: Any) -> Row:
    """NumPy leaves open the choice between 0.0 and -0.0, and what a signalling NaN does."""

    def reference(x: Any, y: Any) -> Any:
        x, y = np.where(x != x, y, x), np.where(y != y, x, y)
        found = getattr(np, name)(x, y)
        return np.where((x == 0) & (y == 0), zero(x, y), found) if x.dtype.kind == "f" else found

    return _map(name, _BOTH, "biuf", reference=reference)


def _scaling(name: str, power: int) -> Row:
    return _map(name, ulps=1.5, exact=lambda mp, x: x * (mp.pi / 180) ** power, flushes=True)


def _written(f: Any, x: Any, *arguments: Any) -> Any:
    f(result := (np if f.__module__ == "numpy" else tiops).array(x), *arguments)
    return result


def _whole(x: Any) -> Any:
    return (x.real * 9).astype(int16)


def _square(x: Any) -> Any:
    """Return a matrix that is far from singular."""
    return x[:2, :2, 0] + np.array([[12, 0], [0, -12]], np.float32)


def _one(*inputs: Any) -> float:
    return 1.0


def _finite(x: Any, y: Any) -> Any:
    return np.isfinite(x) & np.isfinite(y)


_BETWEEN_STEPS = ((1.0625, 1.4375),)
_QUOTIENT = ((-3.75, -3.25), (1.3125, 1.5))
_WHOLE = ((-900.0, 900.0),) * 2

ROWS = [
    *(_scaling(name, 1) for name in ("deg2rad", "radians")),
    *(_scaling(name, -1) for name in ("rad2deg", "degrees")),
    _map("fabs"),
    *(_map(name, _BETWEEN_STEPS, "fc", complex_ulps=0) for name in ("rint", "around")),
    _map("fix", _BETWEEN_STEPS),
    _map("heaviside", _BOTH),
    _skipping("fmax", np.add),
    _skipping("fmin", lambda x, y: -(-x - y)),
    *(_map(name, _WHOLE, "iu", **_NO_GRADIENT) for name in ("gcd", "lcm")),
    _map("bitwise_count", _WHOLE[:1], "biu", **_NO_GRADIENT),
    *(_map(name, kinds="biuf", **_NO_GRADIENT) for name in ("isposinf", "isneginf")),
    _part("frexp", 0, _BETWEEN_STEPS),
    _part("frexp", 1, **_NO_GRADIENT),
    _part("modf", 0, _BETWEEN_STEPS),
    _part("modf", 1, _BETWEEN_STEPS),
    _part("divmod", 0, _QUOTIENT, kinds="iuf", widens=False, applies=_finite),
    _part("divmod", 1, _QUOTIENT, kinds="iuf", widens=False),
    *(_moving(name, **_NO_GRADIENT) for name in ("iscomplex", "isreal")),
    _computing("ldexp", lambda f, x, y: f(x, _whole(y) // 9), 0, _BOTH, differentiable=(0,)),
    _computing("float_power", lambda f, x, y: f(x, y), 2, (POSITIVE, ANYWHERE)),
    _computing("logaddexp2", lambda f, x, y: f(x, y), 3, _BOTH, floor=_one),
    _computing("sinc", lambda f, x: f(x), 3, floor=_one),
    _computing("angle", lambda f, x: f(x), 3, kinds="c", only=(complex64,)),
    _computing("average", lambda f, x, w: f(x, 1, w), 4, (POSITIVE, POSITIVE)),
    _computing("nancumprod", lambda f, x: f(x, -1), 2),
    _computing("ediff1d", lambda f, x: f(x, 1, [2, 3]), 0.5),
    _computing("logspace", lambda f, x, y: f(x, y, 5), 8, _BOTH),
    _computing("geomspace", lambda f, x, y: f(x, y, 5), 8, (POSITIVE, POSITIVE)),
    *(
        _making(name, lambda f, x: f(x.shape[1]), 1, floor=_one)
        for name in ("bartlett", "blackman", "hamming", "hanning")
    ),
    _making("kaiser", lambda f, x: f(x.shape[1], 6.5), 1),
    _computing("matvec", lambda f, x, y: f(x, y[:, 0]), 4, (POSITIVE, POSITIVE), runs="blas"),
    _computing("vecmat", lambda f, x, y: f(x[:, 0], y.mT), 4, (POSITIVE, POSITIVE), runs="blas"),
    _computing("linalg.multi_dot", lambda f, x, y: f([x[0], y[0, :2].T, y[1, :2]]), 8, (POSITIVE,) * 2, runs="blas"),
    _computing("linalg.cond", lambda f, x: f(_square(x)), 16),
    _computing("linalg.cond:1", lambda f, x: f(_square(x), 1), 16),
    _computing("linalg.tensorinv", lambda f, x: f(_square(x)[None], 2), 16, floor=lambda x: 0.125),
    _computing("linalg.tensorsolve", lambda f, x, y: f(_square(x)[None], y[:1, :2, 0]), 16, _BOTH, floor=_one),
    *(_moving(name, runs="view") for name in ("fliplr", "flipud", "rot90", "atleast_3d")),
    _moving("rollaxis", lambda f, x: f(x, 2, 1), runs="view"),
    *(_moving(name, lambda f, x: f(x, [1])[1], runs="view") for name in ("hsplit", "vsplit", "dsplit")),
    *(_moving(name, lambda f, x, y: f([x, y]), 2) for name in ("dstack", "block")),
    _moving("append", lambda f, x, y: f(x, y, 1), 2),
    _moving("resize", lambda f, x: f(x[0, :2], (3, 5))),
    _moving("diagflat", lambda f, x: f(x[0, :2], 1)),
    _moving("ascontiguousarray", lambda f, x: f(x[0, :, ::-1])),
    _moving("asfortranarray"),
    _moving("choose", lambda f, x, y: f(np.arange(x.shape[-1]) % 2, [x, y]), 2),
    _moving("select", lambda f, x, y: f([x.real > 1, y.real > 0], [x, y], False), 2),
    _computing("piecewise", lambda f, x: f(x, [x < 0, x > 2], [lambda x: x * x, 3, abs]), 0.5),
    _moving("compress", lambda f, x: f([False, True], x, 1), **_EAGER),
    _moving("extract", lambda f, x: f(x.real > 0, x), **_EAGER),
    _moving("trim_zeros", lambda f, x: f(x.ravel() * (x.real.ravel() > 0)), **_EAGER),
    _moving("real_if_close", only=(complex64,), kinds="c", **_EAGER),
    _moving("copyto", lambda f, x, y: _written(f, x, y, "same_kind", y.real > 0), 2),
    _moving("put", lambda f, x, y: _written(f, x, [5, -1, 0], y[0, 0, :2]), 2),
    *(_moving(name, lambda f, x, y: _written(f, x, x.real > 0, y[0, 0]), 2) for name in ("putmask", "place")),
    _moving("fill_diagonal", lambda f, x, y: _written(f, x[..., 0], y[0, 0, :2]), 2),
    _moving("apply_along_axis", lambda f, x: f(lambda row: row[::-1], 1, x[0, :2])),
    _computing("apply_over_axes", lambda f, x: f(lambda x, axis: x.max(axis), x, (0, 2)), 0),
    _moving("partition", lambda f, x: f(x, 1)[..., 1], runs="numpy"),
    _moving("argpartition", lambda f, x: f(x, 1)[..., 1], runs="numpy", **_FLOATS, **_NO_GRADIENT),
    _moving("sort_complex", runs="numpy", kinds="c", only=(complex64,)),
    *(
        _moving(name, lambda f, x, y: f(_whole(x)[0], _whole(y)[0, :9]), 2, **_EAGER, **_NO_GRADIENT)
        for name in ("union1d", "intersect1d", "setdiff1d", "setxor1d")
    ),
    _moving("packbits", lambda f, x: f(x, 1), kinds="biu", only=(bool_, int16), **_NO_GRADIENT),
    _moving("unpackbits", lambda f, x: f(x, 1, -3, "little"), kinds="u", only=(uint8,), **_NO_GRADIENT),
    _making("indices", lambda f, x: f(x.shape)),
    _making("tri", lambda f, x: f(*x.shape[:2], 1), 0.5),
    _making("diag_indices", lambda f, x: f(math.prod(x.shape))[1]),
    _making("diag_indices_from", lambda f, x: f(x[0, :2, :2])[1]),
    *(_making(f"{name}_indices", lambda f, x: f(x.shape[0], 1, x.shape[1])[1]) for name in ("tril", "triu")),
    *(_making(f"{name}_indices_from", lambda f, x: f(x[0], -1)[0]) for name in ("tril", "triu")),
    _making("mask_indices", lambda f, x: f(5, np.triu, 1)[1], **_EAGER),
    _moving("ix_", lambda f, x, y: f(x[0, 0], y[0, 0])[0], 2, runs="view", kinds="if"),
]
