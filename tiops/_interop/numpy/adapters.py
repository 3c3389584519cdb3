"""Functions that tiops has, where NumPy's take other arguments or mean something else. Each has NumPy's names."""

from functools import partial
from typing import Any, get_args

import numpy as np

from tiops import _dtypes, _shapes
from tiops._composite.differences import finite_differences
from tiops._dispatch.inputs import device_of
from tiops._dispatch.symbols import example_of
from tiops._dtypes import check_cast
from tiops._interop.numpy import dtypes
from tiops._interop.numpy.operands import NotOnDevice, check_data, check_dtype, operand, xp
from tiops._interop.numpy.reductions import check_centred
from tiops._interop.numpy.route import Route
from tiops._ops.shape.repeating import Mode
from tiops._tensor.tensor import Tensor


def _join(op: str, arrays: Any, dtype: Any = None, casting: str = "same_kind", **axis: Any) -> Any:
    if dtype is not None or casting != "same_kind":
        arrays = [xp.asarray(item, device=device_of(arrays)) for item in arrays]
        dtype = xp.result_type(*arrays) if dtype is None else np.dtype(dtype)
        for item in arrays:
            check_cast(op, item.dtype, dtype, casting)
        arrays = [item.astype(dtype, copy=False) for item in arrays]
    return getattr(xp, op)(arrays, **axis)


def _concatenate(
    arrays: Any, /, axis: Any = 0, out: None = None, *, dtype: Any = None, casting: str = "same_kind"
) -> Any:
    return _join("concat", arrays, dtype, casting, axis=axis)


def _where(condition: Any, /, *choices: Any) -> Any:
    for item in choices:
        check_data(item)
    return xp.where(condition, *choices)


def _ravel(a: Tensor, order: str = "C") -> Any:
    """NumPy's is dense, so it is no view of a column."""
    flat = xp.ravel(a, order)
    return flat if flat._layout.strides == (1,) or flat.shape == (1,) else flat.copy()


def _take(a: Any, indices: Any, axis: Any = None, mode: str = "raise") -> Any:
    """NumPy reads bools as 0 and 1."""
    if getattr(indices, "dtype", type(indices)) == np.dtype(bool):
        indices = xp.asarray(indices, "int64", device=device_of([a, indices]))
    return xp.take(a, indices, axis, mode=mode)


def _clip(a: Any, a_min: Any = None, a_max: Any = None, min: Any = None, max: Any = None) -> Any:
    if (a_min is not None or a_max is not None) and (min is not None or max is not None):
        raise ValueError("np.clip: give the bounds as a_min and a_max, or as min and max, not both")
    device = device_of([a, a_min, a_max, min, max])
    given = (min if a_min is None else a_min, max if a_max is None else a_max)
    bounds = [None if bound is None else operand(bound, device) for bound in given]
    dtype = xp.result_type(*(example_of(item) for item in (a, *bounds) if item is not None))
    if dtype.kind in "bc":
        raise NotOnDevice
    return xp.clip(xp.asarray(a, dtype, device=device), *bounds)


def _quantile(
    op: str, a: Any, q: Any, axis: Any = None, method: str = "linear", keepdims: bool = False, weights: Any = None
) -> Any:
    if method == "linear" and (isinstance(q, int) or getattr(q, "dtype", _dtypes.float64).kind in "biu"):
        method = "lower"  # at the very ends nothing is interpolated, and integers stay so
    return getattr(xp, op)(a, q, axis, method=method, keepdims=keepdims, weights=weights)


_PADDINGS = {"constant_values", "stat_length", "end_values"}


def _pad(array: Tensor, pad_width: Any, mode: Any = "constant", **options: Any) -> Any:
    if mode not in get_args(Mode) or options.pop("reflect_type", "even") != "even" or not options.keys() <= _PADDINGS:
        raise NotOnDevice
    if isinstance(pad_width, dict):
        widths = {_shapes.parse_axis("pad", axis, array.ndim): width for axis, width in pad_width.items()}
        pad_width = [np.broadcast_to(widths.get(axis, 0), 2).tolist() for axis in range(array.ndim)]
    return xp.pad(array, pad_width, mode, **options)


def _astype(x: Tensor, dtype: Any, copy: bool = True, device: Any = None) -> Any:
    check_dtype(dtype)
    return xp.astype(x, dtype, copy=copy, device=device)


def _compared(op: str, a: Any, b: Any, **options: Any) -> Any:
    device = device_of([a, b])
    return getattr(xp, op)(operand(a, device), operand(b, device), **options)


def _isin(element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False, kind: Any = None) -> Any:
    if kind not in (None, "sort", "table"):  # which only chooses the algorithm
        raise NotOnDevice
    return _compared("isin", element, test_elements, assume_unique=assume_unique, invert=invert)


def _mirrored(a: Tensor, hermitian: bool) -> Any:
    """Return the matrices as NumPy reads them if it is told that they are Hermitian: by their lower triangles."""
    if not hermitian:
        return a
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise NotOnDevice  # for NumPy's error
    a = a.astype(xp.result_type(a, 1.0), copy=False)
    below = xp.tril(a, -1)
    return below + below.mT.conj() + xp.triu(xp.tril(a.real))


def _pinv(a: Tensor, rcond: Any = None, hermitian: bool = False, rtol: Any = ...) -> Any:
    if rtol is ...:
        rcond, rtol = 1e-15 if rcond is None else rcond, None
    return xp.linalg.pinv(_mirrored(a, hermitian), rcond, rtol=rtol)


def _nan_to_num(x: Tensor, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if any(np.ndim(example_of(item)) for item in (nan, posinf, neginf)):
        raise NotOnDevice
    result = xp.nan_to_num(x if copy else x.copy(), nan=nan, posinf=posinf, neginf=neginf)
    if not copy:
        x[...] = result
    return result if copy else x


def _matrix_rank(a: Tensor, tol: Any = None, hermitian: bool = False, rtol: Any = None) -> Any:
    return xp.any(a).astype("int64") if a.ndim < 2 else xp.linalg.matrix_rank(_mirrored(a, hermitian), tol, rtol=rtol)


def _alike(*given: Any) -> list[Tensor]:
    device = device_of(given)
    tensors = [xp.asarray(operand(item, device), device=device) for item in given if item is not None]
    return [item.astype(dtypes.result_type(*tensors), copy=False) for item in tensors]


def _cov(m: Any, y: Any = None, **options: Any) -> Any:
    rows = _alike(m, y)
    if any(options.get(name) is not None for name in ("fweights", "aweights")):  # which NumPy makes float64
        rows = [item.astype(dtypes.result_type(item, np.float64(1)), copy=False) for item in rows]
        options.pop("dtype", None)
    return xp.cov(*rows, **options)


def _corrcoef(x: Any, y: Any = None, rowvar: bool = True, dtype: Any = None) -> Any:
    return xp.corrcoef(*_alike(x, y), rowvar=rowvar, dtype=dtype)


def _gradient(f: Tensor, *spacings: Any, axis: Any = None, edge_order: int = 1) -> Any:
    return finite_differences(f, spacings, axis, edge_order, dtypes.result_type(f, 1.0))


ROUTES = {
    **{name: Route(partial(_join, name), dtypes.together) for name in ("stack", "hstack", "vstack")},
    **{name: Route(partial(_compared, name), weak=True) for name in ("isclose", "allclose")},
    **{name: Route(partial(_quantile, name), dtypes.quantile) for name in ("quantile", "nanquantile")},
    "array_equal": Route(partial(_compared, "array_equal")),
    "astype": Route(_astype),
    "clip": Route(_clip, dtypes.together),
    "concatenate": Route(_concatenate, dtypes.together),
    "corrcoef": Route(_corrcoef, dtypes.by_keyword, check_centred),
    "cov": Route(_cov, dtypes.by_keyword, check_centred),
    "gradient": Route(_gradient),
    "isin": Route(_isin),
    "linspace": Route(promote=dtypes.linspace, weak=True),
    "nan_to_num": Route(_nan_to_num),
    "nanpercentile": Route(promote=dtypes.percentile),
    "pad": Route(_pad),
    "percentile": Route(promote=dtypes.percentile),
    "ravel": Route(_ravel),
    # Before NumPy 2.4, its `shape` is optional.
    "reshape": Route(lambda a, shape, order="C", copy=None: xp.reshape(a, shape, order, copy=copy)),
    "sliding_window_view": Route(lambda x, shape, axis=None: xp.lib.stride_tricks.sliding_window_view(x, shape, axis)),
    "take": Route(_take),
    "where": Route(_where, partial(dtypes.together, start=1), weak=True),
    "linalg.matrix_rank": Route(_matrix_rank),
    "linalg.pinv": Route(_pinv),
    "linalg.svd": Route(lambda a, hermitian=False, **options: xp.linalg.svd(_mirrored(a, hermitian), **options)),
}
