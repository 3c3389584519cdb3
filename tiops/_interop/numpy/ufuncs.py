"""`__array_ufunc__`: NumPy's and SciPy's ufuncs, and their methods, as tiops ops."""

import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from tiops import _dtypes
from tiops._dispatch.inputs import device_of
from tiops._dispatch.symbols import example_of
from tiops._dtypes import check_cast
from tiops._interop.numpy import conventions, dtypes, host
from tiops._interop.numpy.methods import FOLDS
from tiops._interop.numpy.operands import (
    NotOnDevice,
    attempt,
    check_data,
    check_dtype,
    leaves,
    operand,
    spared,
    store,
    tensors,
    wraps_arrays,
    xp,
)
from tiops._ops.index.writing import as_mask
from tiops._tensor.tensor import Tensor

# Those whose namesakes in tiops have another meaning.
_COMPOSED: dict[str, Callable[..., Any]] = {
    "divmod": lambda x, y: (conventions.floor_divide(x, y), xp.remainder(x, y)),
    "floor_divide": conventions.floor_divide,
    "reciprocal": lambda x: xp.reciprocal(x).astype(x.dtype if x.dtype.kind != "b" else "int8", copy=False),
}
# NumPy turns `scalar * tensor` into a ufunc's call. These take every dtype, so that needs none of the checks below.
_ARITHMETIC = {np.add, np.subtract, np.multiply, np.divide}
_NUMPY_SCALARS = {dtype.type for dtype in _dtypes.ALL}
_BOOLS_AS_INT8 = {"square", "conjugate", "power", "floor_divide", "remainder", "fmod", "divmod"}
_BOOLS_AS_INT8 |= {"left_shift", "right_shift"}
# Whether a Python number takes the other operand's dtype in `outer`, as it does in the newest releases.
_OUTER_IS_WEAK = np.add.outer(1, np.ones(1, np.int8)).dtype == np.int8


@cache
def _find(ufunc: np.ufunc) -> Any:
    """Return tiops's function for a ufunc, or None. Another library's may have the same name and another meaning."""
    name = ufunc.__name__
    if getattr(np, name, None) is ufunc:
        found = _COMPOSED.get(name) or getattr(xp, name, None)
        return conventions.counting_bools(found) if name in _BOOLS_AS_INT8 else found  # type: ignore[arg-type]
    if getattr(sys.modules.get("scipy.special._ufuncs"), name, None) is ufunc:
        if name.startswith("eval_"):  # SciPy's polynomials also take degrees that are not whole
            return None
        if name == "round":  # which gives floats for integers
            return xp.rint
        return getattr(xp.special, {"psi": "digamma"}.get(name, name), None) or getattr(xp, name, None)
    return None


def _loop(ufunc: np.ufunc, inputs: list[Any], dtype: Any, signature: Any, casting: str) -> tuple[np.dtype[Any], ...]:
    """Return the dtypes in which NumPy would take the inputs and give the outputs."""
    examples = [example_of(item) for item in inputs]
    given = [type(x) if type(x) in (int, float, complex) else np.result_type(x) for x in examples]
    if dtype is not None:
        signature = (None,) * ufunc.nin + (np.dtype(dtype),) * ufunc.nout
    chosen = {} if signature is None else {"signature": signature}
    loop: tuple[np.dtype[Any], ...] = ufunc.resolve_dtypes((*given, *[None] * ufunc.nout), **chosen, casting="unsafe")
    for source, target in zip(given, loop, strict=False):
        check_dtype(target)
        if isinstance(source, np.dtype):
            check_cast(ufunc.__name__, source, target, casting)
        else:
            check_cast(ufunc.__name__, np.result_type(source(0), target), target, casting)
    return loop


def _widens(inputs: list[Any], out: tuple[Any, ...]) -> bool:
    """Return whether integers go to a float64 `out`, which the default dtype would leave with seven digits."""
    doubles = any(target.dtype in (_dtypes.float64, _dtypes.complex128) for target in tensors(out))
    return doubles and {_dtypes.is_inexact(item.dtype) for item in tensors(inputs)} != {True}


def _call(
    ufunc: np.ufunc,
    *inputs: Any,
    out: tuple[Any, ...] = (),
    where: Any = True,
    dtype: Any = None,
    signature: Any = None,
    casting: str = "same_kind",
    order: str | None = "K",
    subok: bool = True,  # a tensor has no subclasses
    **core: Any,
) -> Any:
    if order not in (None, "K", "A", "C") or set(core) - ({"axis"} if ufunc is np.vecdot else set()):
        raise NotOnDevice
    name, device, ready = ufunc.__name__, device_of([*inputs, *out, where]), list(inputs)
    if dtype is not None or signature is not None or casting not in ("same_kind", "unsafe") or _widens(ready, out):
        loop = _loop(ufunc, ready, dtype, signature, casting)
        ready = [xp.asarray(item, own, device=device) for item, own in zip(ready, loop, strict=False)]
    ready = list(dtypes.for_ufunc(ufunc, ready)) if dtype is None and signature is None else ready
    if not any(isinstance(item, Tensor) for item in ready):
        ready[0] = xp.asarray(ready[0], _loop(ufunc, ready, None, None, casting)[0], device=device)
    if where is not True:  # what is left out must neither fault nor make a gradient NaN
        where = as_mask(name, where, device)
        ready = [xp.where(where, item, True) if isinstance(item, Tensor) else item for item in ready]
    found, results = _find(ufunc)(*ready, **core), []
    for result, target in zip(found if ufunc.nout > 1 else [found], out or [None] * ufunc.nout, strict=True):
        if target is not None:
            check_cast(name, result.dtype, target.dtype, casting)
            result = result.astype(target.dtype, copy=False)
            result = result if ufunc.signature else xp.broadcast_to(result, target.shape)
        if where is not True:
            result = xp.where(where, result, False if target is None else target)
        results.append((target, result))
    stored = [store(name, target, result) for target, result in results]
    return tuple(stored) if ufunc.nout > 1 else stored[0]


def _outer(ufunc: np.ufunc, x: Any, y: Any, **options: Any) -> Any:
    if type(x) is type(y) is Tensor and not options:
        return _find(ufunc)(*dtypes.for_ufunc(ufunc, (x[(..., *[None] * y.ndim)], y)))
    if _OUTER_IS_WEAK and {type(example_of(x)), type(example_of(y))} & {int, float, complex}:
        return _call(ufunc, x, y, **options)
    x, y = (
        item if isinstance(item, Tensor) else xp.asarray(item, np.result_type(item), device=device_of([x, y]))
        for item in (x, y)
    )
    return _call(ufunc, x[(..., *[None] * y.ndim)], y, **options)


def methods_of(ufunc: np.ufunc) -> list[str]:
    """Return the methods that a ufunc has, beside its call."""
    if ufunc.signature or ufunc.nin > 2:
        return []
    return ["outer"] * (ufunc.nin == 2) + ([*FOLDS] if ufunc.nin == 2 else ["at"]) * (ufunc.nout == 1)


def _fold(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    x, *others = inputs
    if method != "at":
        check_dtype(options.get("dtype"))
        device = device_of([x, *others, *options.get("out", ()), options.get("where"), options.get("initial")])
        x = spared(xp.asarray(operand(x, device), device=device), options.get("out"))
    return FOLDS[method](ufunc, _find(ufunc), x, *others, **options)


def on_device(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    out = options.get("out", ())
    if _find(ufunc) is None or not all(x is None or isinstance(x, Tensor) for x in out):
        raise NotOnDevice
    if method in FOLDS:
        if method not in methods_of(ufunc):
            raise NotOnDevice  # for NumPy's error
        return _fold(ufunc, method, inputs, options)
    is_operator = method == "__call__" and not options and dtypes.is_operator(ufunc, inputs)
    listed = any(isinstance(item, list | tuple) for item in inputs)
    if method == "__call__" and not options and ufunc.__name__ not in _COMPOSED and not listed:
        for item in inputs:
            check_data(item)
        return _find(ufunc)(*(inputs if is_operator else dtypes.for_ufunc(ufunc, inputs)))  # reads an array in place
    check_dtype(options.get("dtype"))
    device = device_of([*inputs, *out, options.get("where")])
    ready = [item if isinstance(item, Tensor) else operand(item, device) for item in inputs]
    if is_operator:
        return _find(ufunc)(*ready)
    return (_outer if method == "outer" else _call)(ufunc, *(spared(ready, out) if out else ready), **options)


def call(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    is_arithmetic = ufunc in _ARITHMETIC and method == "__call__" and not options
    if is_arithmetic and type(inputs[0]) in _NUMPY_SCALARS and type(inputs[1]) is Tensor:
        return _find(ufunc)(*inputs)
    wrappers = [item for item in (*inputs, *leaves(options.get("out")), options.get("where")) if wraps_arrays(item)]
    # pandas cannot hold a tensor, and would decline in turn. So it is handed arrays.
    if not all(hasattr(item, "__pandas_priority__") for item in wrappers):
        return NotImplemented
    written = inputs[0] if method == "at" else options.get("out")
    name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
    on_host = partial(host.run, name, getattr(ufunc, method), inputs, options, written)
    return on_host() if wrappers else attempt(partial(on_device, ufunc, method, inputs, options), on_host, inputs)
