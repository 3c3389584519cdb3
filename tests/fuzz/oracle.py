"""What one step must give, from the values that its operands really had. Only NumPy arrays come here."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import ml_dtypes
import numpy as np

from fuzz.dtypes import (
    DEFAULT,
    converted,
    dtype_of,
    is_inexact,
    is_number,
    kind,
    level,
    promoted,
    widened,
    with_integers,
)
from fuzz.program import Unfit
from tiops.testing._row import Row
from tiops.testing._table import ROWS
from tiops.testing._verify import errors_of, expected_values

MOST_ELEMENTS = 600_000
_MOST_RECHECKED = 40  # mpmath is slow
_WHERE = Row("where", np.where, kinds="biufc", ulps=0, complex_ulps=0)
_PRODUCTS = ("prod", "cumprod", "matmul")
_COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")


class Expected(NamedTuple):
    values: np.ndarray  # of the right shape and dtype
    wrong: Callable | None = None  # finds the wrong elements of a result, if other bits than `values` can be right
    function: Callable | None = None  # of `operands` when they are widened, for slopes
    operands: tuple = ()


def differs(actual, expected):
    """Find the elements with other bits. Any NaN stands for any other."""
    if actual.dtype.kind == "c":
        return differs(actual.real, expected.real) | differs(actual.imag, expected.imag)
    bits = f"u{actual.itemsize}"
    return (actual.view(bits) != expected.view(bits)) & ~((actual != actual) & (expected != expected))


def _check_size(shape):
    if np.prod(shape, dtype=float) > MOST_ELEMENTS:
        raise Unfit("too large")


def cast(x, dtype):
    values = converted(x, dtype)
    if is_inexact(x) and dtype.kind in "iu":  # NumPy leaves the result undefined outside the integer's range
        whole, limits = np.trunc(widened(x).real), np.iinfo(dtype)
        return Expected(values, lambda y: (y != values) & (whole >= limits.min) & (whole < float(limits.max + 1)))
    return Expected(values, None, lambda x: x if dtype.kind == "c" else x.real, (x,))


def _working_dtype(row, operands):
    if row.name.startswith("logical"):
        return np.dtype(bool)
    if row.name == "clip":
        if promoted(operands) != operands[0].dtype and not level(operands[0]) == max(map(level, operands)) == 2:
            raise Unfit("clip keeps the dtype")
        return operands[0].dtype
    dtype = promoted(operands[1:] if row is _WHERE else operands)
    return DEFAULT if dtype.kind in "biu" and row.kinds in ("f", "fc") else dtype


def _compared(op, operands):
    """Python compares its integers with its floats exactly."""
    x, y = (widened(np.asarray(item)).astype(object) for item in operands)
    return np.asarray(getattr(np, op)(x, y), bool)


def elementwise(op, operands, on_gpu):
    row = _WHERE if op == "where" else ROWS[op]
    if any(isinstance(item, list) for item in operands):  # it holds one float, and counts as that does
        operands = [item[0] if isinstance(item, list) else np.atleast_1d(item) for item in operands]
    if op == "pow" and np.ndim(operands[1]) == 0 and operands[1] == 2:
        row = replace(row, flushes=True)
    dtype, shape = _working_dtype(row, operands), np.broadcast_shapes(*map(np.shape, operands))
    _check_size(shape)
    if kind(dtype) not in row.kinds:
        raise Unfit("not for this dtype")
    integers = [item for item in operands if not is_number(item) and not is_inexact(item)]
    if op in _COMPARISONS and len(set(map(is_inexact, operands))) == 2:
        return Expected(_compared(op, operands))
    dtype, inner = with_integers(op, dtype, operands, integers)
    arrays = [converted(item, inner) for item in operands]
    if op == "pow" and dtype.kind == "i" and (arrays[1] < 0).any():
        raise Unfit("a negative power, which NumPy lets pass if the base is empty")
    if row is _WHERE:
        arrays[0] = operands[0]
    # In full, since NumPy's shortcuts for a repeated operand change special values: x ** 0.5 is sqrt.
    arrays = [np.broadcast_to(array, shape).flatten() for array in arrays]
    wide = [widened(array) for array in arrays]
    rough = np.asarray(row.reference(*(wide if row.widens else arrays)))
    if rough.dtype == bool and dtype.kind != "b":
        dtype = rough.dtype
    elif dtype.kind == "c" and rough.dtype.kind == "f":
        dtype = np.finfo(dtype).dtype
    values = converted(rough, dtype).reshape(shape)
    if inner != dtype and op in ("floor_divide", "remainder", "fmod"):  # exact but for the last rounding
        rough = converted(rough, dtype).astype(rough.dtype)

    def wrong(actual):
        actual, bound = actual.ravel(), row.bound(arrays[-1].dtype)
        found = errors_of(row, arrays, actual, rough, on_gpu=on_gpu) > bound
        if row.applies:
            found &= row.applies(*wide)
        if row.exact and found.any():  # in float64 the error may be NumPy's
            at = np.flatnonzero(found)[:_MOST_RECHECKED]
            few, found = [array[at] for array in arrays], np.zeros_like(found)
            found[at] = errors_of(row, few, actual[at], expected_values(row, few), on_gpu=on_gpu) > bound
        return found.reshape(shape)

    shaped = tuple(array.reshape(shape) for array in arrays)
    return Expected(values, wrong if is_inexact(values) and row is not _WHERE else None, row.reference, shaped)


def _spread(op, function, x, on_gpu):
    """A variance has a relative bound, whatever the size of the elements and of their mean."""
    stored = ml_dtypes.finfo(x.dtype if is_inexact(x) else DEFAULT)
    wide = widened(x, np.longdouble) if is_inexact(x) else x.astype(np.longdouble)
    exact, least = np.asarray(function(wide)), stored.smallest_normal if on_gpu else stored.smallest_subnormal
    values = converted(widened(exact), stored.dtype)
    own = (8 * np.finfo(np.longdouble).eps * abs(np.nan_to_num(wide, posinf=0, neginf=0)).max(initial=0)) ** (
        1 + (op == "var")
    )
    allowed = 4 * float(stored.eps) * exact + 4 * float(least) + np.minimum(own, exact)

    def wrong(actual):
        return differs(actual, values) & ~(abs(widened(actual, np.longdouble) - exact) <= allowed)

    return Expected(values, wrong, function, (x,))


def fold(op, function, operands, on_gpu):
    """`function` is the step in NumPy."""
    if op == "matmul":
        x, y = operands
        _check_size([*np.broadcast_shapes(x.shape[:-2], y.shape[:-2]), *x.shape[-2:-1], *y.shape[1:][-1:]])
        _check_size([x.size, *y.shape[1:][-1:], 0.02])
        operands = [converted(item, promoted(operands)) for item in operands]
    x, dtype = operands[0], operands[0].dtype
    if op in ("var", "std"):
        return _spread(op, function, x, on_gpu)
    if op not in ("sum", "mean", "cumsum", *_PRODUCTS):
        if dtype.kind == "c" and op not in ("any", "all"):
            raise Unfit("complex numbers have no order")
        values = np.asarray(function(widened(x)))
        values = values.astype(dtype) if op in ("max", "min", "sort") else values
        # Which zero NumPy's extremum gives depends on the processor.
        wrong = (lambda y: differs(y, values) & (y != values)) if op in ("max", "min") else None
        return Expected(values, wrong, function, (x,))
    if not is_inexact(x):
        if op != "mean":
            return Expected(np.asarray(function(*operands)))
        operands, dtype = [x.astype(np.longdouble)], DEFAULT
    wide = [widened(item, np.longdouble) for item in operands]
    exact = np.asarray(function(*wide))
    terms = x.shape[-1] if op == "matmul" else x.size if op.startswith("cum") else x.size // max(exact.size, 1)
    values = converted(widened(exact), dtype)
    allowed = _allowance(op, function, wide, exact, terms, dtype, on_gpu)

    def wrong(actual):
        actual = widened(actual, np.longdouble)
        parts = [(part(actual), part(exact), part(widened(values))) for part in (np.real, np.imag)]
        close = [(abs(y - want) <= allowed) | (y == near) | (np.isnan(y) & np.isnan(want)) for y, want, near in parts]
        for at, (y, want, _) in enumerate(parts):
            # An error from before the result's rounding may carry it to an infinity.
            furthest = np.sign(y) * want + allowed - float(ml_dtypes.finfo(dtype).eps) * abs(want)
            close[at] |= np.isinf(y) & (converted(widened(np.asarray(furthest)), dtype).real == np.inf)
        return ~(close[0] & close[1]) & np.isfinite(allowed)

    return Expected(values, wrong, function, tuple(operands))


def _allowance(op, function, wide, exact, terms, dtype, on_gpu):
    """Bound the error of a sum or product by the size of its terms. It is infinite where nothing is promised."""
    stored = ml_dtypes.finfo(dtype)
    working, own = np.finfo(np.float64 if stored.bits == 64 else np.float32), np.finfo(np.longdouble)
    sizes = [abs(np.nan_to_num(item, posinf=0, neginf=0)) for item in wide]
    mass = function(*sizes)
    roundings = 2 * terms + 2 if op in _PRODUCTS else 3  # sums are compensated
    allowed = float(stored.eps) * np.where(np.isfinite(exact), abs(exact), 0) + float(stored.smallest_subnormal)
    allowed += (roundings * float(working.eps) + terms * own.eps) * mass + terms * float(working.smallest_subnormal)
    known = (mass < working.max / 4) | (op == "mean")
    if op in ("prod", "cumprod"):  # the reference's own partial products must stay in range
        reach = function(np.where(sizes[0] == 0, 1, np.maximum(sizes[0], 1 / sizes[0])))
        known &= reach < 1 / own.smallest_normal
    if (
        dtype.kind == "c" and op != "sum" and op != "cumsum"
    ):  # as for `*`, whose infinities differ between NumPy's builds
        known &= np.isfinite(exact)
    if on_gpu and working.bits == 32:
        tiny = float(working.smallest_normal)
        allowed += 4 * terms * tiny
        parts = [part for item in wide for part in (item.real, item.imag)]
        known &= not (op in _PRODUCTS and any(((part != 0) & (abs(part) < tiny)).any() for part in parts))
    return np.where(known, allowed, np.inf)


def stored_in(target, values, op):
    """Return what an assignment, or an augmented one with an `op`, puts into an array."""
    if kind(dtype_of(values)) != kind(target.dtype) if op else level(values) > level(target):
        raise Unfit("the target cannot hold it")
    return converted(values, target.dtype)
