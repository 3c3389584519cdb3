"""Holds an op to its row of the table. The test suite and `python -m tiops check` both run these."""

from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiops import _dtypes
from tiops._dtypes import DType
from tiops._runtime import engine
from tiops.testing._gradients import check_grad
from tiops.testing._row import Row
from tiops.testing._samples import samples, usual
from tiops.testing._ulp import ulp_error
from tiops.testing._values import run, widen, worst_within

_TINY = float(np.finfo(np.float32).smallest_normal)


def has_mpmath() -> bool:
    return find_spec("mpmath") is not None


def _is_double(dtype: DType) -> bool:
    return _dtypes.real_of(dtype) is _dtypes.float64


def expected_values(row: Row, arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Return NumPy's or SciPy's values; for float64, mpmath's wherever inputs and result are ordinary numbers."""
    with np.errstate(all="ignore"):
        rough = np.asarray(row.reference(*(map(widen, arrays) if row.widens else arrays)))
    if row.exact is None or not _is_double(arrays[0].dtype) or not has_mpmath():
        return rough
    mp = import_module("mpmath")
    with mp.workprec(160), np.errstate(all="ignore"):
        if not row.elementwise:
            return np.asarray(row.exact(mp, *arrays))
        expected = rough.astype(object)
        ordinary = np.logical_and.reduce([~np.isnan(rough), *(np.isfinite(array) & (array != 0) for array in arrays)])
        on_axis = np.logical_or.reduce([(a.dtype.kind == "c") & ((a.real == 0) | (a.imag == 0)) for a in arrays])
        for i in np.flatnonzero(ordinary):
            value = row.exact(mp, *(mp.mpmathify(array[i].item()) for array in arrays))
            # mpmath has no signed zeros, so on an axis it may take the other side of a branch cut.
            if value and mp.isfinite(value) and not (on_axis[i] and abs(value - rough[i]) > 1e-6 * abs(value)):
                expected[i] = value
    return expected


def _near_subnormal(array: NDArray[Any]) -> NDArray[np.bool_]:
    """Find float32 subnormals; and complex numbers so small that a flushed product within them would show."""
    with np.errstate(all="ignore"):
        wide = widen(array)
        found = [(part != 0) & (np.abs(part) < _TINY) for part in (wide.real, wide.imag)]
        return np.asarray(
            found[0] | found[1] | ((np.abs(wide) < _TINY * 2**26) & (wide != 0) & (wide.dtype.kind == "c"))
        )


def errors_of(
    row: Row, arrays: Sequence[NDArray[Any]], actual: NDArray[Any], expected: NDArray[Any], *, on_gpu: bool
) -> NDArray[np.float64]:
    """Return the errors in ULP, counted as the row says."""
    dtype = _dtypes.CANONICAL[arrays[0].dtype]
    with np.errstate(all="ignore"):
        floor = 0.0 if row.floor is None else row.floor(*map(widen, arrays))
    errors = ulp_error(actual, expected, floor=floor)
    if row.flushes and on_gpu and _dtypes.is_inexact(dtype) and not _is_double(dtype):
        for array in (*arrays, expected):
            errors[_near_subnormal(array)] = 0.0
    return errors


def judge(row: Row, arrays: Sequence[NDArray[Any]], compute: Callable[..., NDArray[Any]], *, on_gpu: bool) -> float:
    """Return the largest error of `compute(*arrays)` in ULP, or raise AssertionError if it is over the bound."""
    dtype = _dtypes.CANONICAL[arrays[0].dtype]
    actual, expected = compute(*arrays), expected_values(row, arrays)
    errors = errors_of(row, arrays, actual, expected, on_gpu=on_gpu)
    bound = row.bound(dtype)
    if row.exact is not None and _is_double(dtype) and not has_mpmath():
        bound += row.reference_ulps
    return worst_within(row.name, errors, bound, arrays, actual, expected)


def verify_values(row: Row, dtype: DType, device: str, count: int = 2000, seed: int = 0) -> float:
    """Return an op's largest error in ULP on a device, or raise AssertionError if it is over the bound."""

    def compute(*arrays: NDArray[Any]) -> NDArray[Any]:
        running = engine.engine_for(device)
        before = running.launches
        result = run(row.op, arrays, device)
        if row.launches_on(device) and running.launches == before:  # a reference must never be compared with itself
            raise AssertionError(f"{row.name}: no kernel ran on '{device}'")
        return result

    return judge(row, samples(row, dtype, count, seed), compute, on_gpu=device != "cpu")


def verify_gradients(row: Row, dtype: DType, device: str, order: int = 1) -> float:
    """Check an op's gradients in its usual range, with broadcasting, and return the largest relative error."""
    rng = np.random.default_rng(1)
    shapes = [(2, 3), (3,), (2, 1)] if row.elementwise else [(2, 3, 2)] * len(row.ranges)
    inputs = [usual(rng, dtype, span, shape) for span, shape in zip(row.ranges, shapes, strict=False)]
    return check_grad(row.op, inputs, wrt=row.gradient_inputs, order=order, device=device)
