"""Evenly spaced numbers. Floats are computed in float64 by NumPy's formulas, and rounded once."""

import math
from typing import Any

import numpy as np

from tiops import _dtypes, _shapes
from tiops._dispatch import promotion
from tiops._dispatch.apply import apply
from tiops._dispatch.inputs import device_of
from tiops._dispatch.kinds.elementwise import Elementwise
from tiops._dispatch.symbols import Symbol
from tiops._dtypes import DType, DTypeLike
from tiops._ops.create.conversion import asarray, astype
from tiops._ops.create.filled import full, positions
from tiops._ops.elementwise.comparison import where
from tiops._ops.elementwise.rounding import floor
from tiops._ops.elementwise.rules import differentiated_as
from tiops._ops.inspection import ndim, operand_type, result_type, shape
from tiops._ops.shape.views import moveaxis
from tiops._runtime.devices import resolve
from tiops._runtime.places import DeviceLike
from tiops._scalar.complexes import Complex
from tiops._scalar.floats import Float
from tiops._scalar.values import select
from tiops._tensor import host
from tiops._tensor.tensor import Tensor, TensorLike

_NUMBERS = (int, float, complex, np.generic, Symbol)


def _device(op: str, device: DeviceLike | None, *inputs: object) -> str:
    return device_of(inputs) if device is None else resolve(op, device)


def _real_number(item: Any) -> int | float:
    if not isinstance(item, (Tensor, np.ndarray, *_NUMBERS)) or ndim(item) or result_type(item).kind == "c":
        got = f"a {item.dtype} tensor of shape {item.shape}" if isinstance(item, Tensor) else repr(item)
        raise TypeError(f"arange: start, stop and step must be real numbers, got {got}")
    number: Any = item.item() if hasattr(item, "item") else item
    return int(number) if isinstance(number, int) else float(number)


def range_length(start: float, stop: float, step: float) -> int:
    if step == 0:
        raise ZeroDivisionError("arange: step must not be 0")
    if isinstance(start, int) and isinstance(stop, int) and isinstance(step, int):
        return max(-((start - stop) // step), 0)
    steps = (stop - start) / step
    if not abs(steps) < math.inf:
        raise ValueError(f"arange: there is no finite number of steps of {step} from {start} to {stop}")
    return max(math.ceil(steps), 1 if (start < stop if step > 0 else start > stop) else 0)  # the quotient may underflow


def _integer_range(count: int, start: int, step: int, dtype: DType, device: str) -> Tensor:
    """Arithmetic wraps, so a step that the dtype cannot hold, such as -1 in uint8, still gives the right values."""
    host.scalar_bytes("arange", start, dtype)  # raises if it does not fit
    wrapped: np.generic = np.uint64(step % 2**64).astype(dtype)
    return positions(count, dtype, device) * wrapped + start


def arange(
    start: TensorLike | None = None,
    stop: TensorLike | None = None,
    step: TensorLike | None = 1,
    dtype: DTypeLike | None = None,
    *,
    device: DeviceLike | None = None,
) -> Tensor:
    """Return the numbers from start, or 0, up to but without stop, a step apart.

    Integers give int64, exactly, and Python floats the default dtype. A 0-d tensor is read; start and step get
    gradients.
    """
    start, stop = (None, start) if stop is None else (start, stop)
    given: list[Any] = [0 if start is None else start, stop, 1 if step is None else step]
    values = _range(given, dtype, device)
    if not _dtypes.is_inexact(values.dtype) or not any(isinstance(x, Tensor) and x._tracked for x in given[::2]):
        return values
    first, stride = (asarray(item, _dtypes.float64, device=values.device) for item in given[::2])
    line = first + positions(values.shape, _dtypes.float64, values.device) * stride
    return _along(values, astype(line, values.dtype, copy=False))


_along = differentiated_as("arange", line=lambda g: g)


def _range(given: list[Any], dtype: DTypeLike | None, device: DeviceLike | None) -> Tensor:
    name, (first, end, stride) = _device("arange", device, *given), map(_real_number, given)
    floats = [item for item, number in zip(given, (first, end, stride), strict=True) if isinstance(number, float)]
    default = _dtypes.promote("arange", [int, *(operand_type("arange", item) for item in floats)])
    chosen, count = default if dtype is None else _dtypes.parse("arange", dtype), range_length(first, end, stride)
    if count and isinstance(first, int) and chosen is not _dtypes.bool_:
        host.scalar_bytes("arange", first, chosen)  # raises if it does not fit
    if chosen is _dtypes.bool_ and count > 2:
        raise TypeError(f"arange: bool has two values, not {count}")
    if count == 0 or (first == 0 and stride == 1):
        return positions(count, chosen, name)
    if dtype is None and not floats:
        host.scalar_bytes("arange", first + (count - 1) * stride, chosen)  # only a dtype that was asked for wraps
    if chosen.kind in "iu":
        return _integer_range(count, int(first), int(first + stride) - int(first) if count > 1 else 0, chosen, name)
    if count == 1:
        return full(1, first, chosen, device=name)
    gap = float(first + stride) - float(first)
    return astype(positions(count, _dtypes.float64, name) * gap + float(first), chosen, copy=False)


def _between(i: Float, gaps: Float, start: Float, stop: Float) -> Float:
    span = stop - start
    step = span / gaps
    inner = select(step.is_zero(), i / gaps * span, i * step) + start  # a subnormal span may have no step
    return select(i.is_zero(), start, select(i == gaps, stop, inner))


def _complex_between(i: Float, gaps: Float, start: Complex, stop: Complex) -> Complex:
    return Complex(_between(i, gaps, start.real, stop.real), _between(i, gaps, start.imag, stop.imag))


def _linspace_dtypes(op: str, given: promotion.Given, *, dtype: DType) -> promotion.Chosen:
    return (_dtypes.float64, _dtypes.float64, dtype, dtype), dtype


LINSPACE = Elementwise(
    name="linspace",
    inputs=("i", "gaps", "start", "stop"),
    promote=_linspace_dtypes,
    scalar={"f": _between, "c": _complex_between},
    gradients={
        "i": None,
        "gaps": None,
        "start": lambda g, i, gaps: g * ((gaps - i) / gaps),
        "stop": lambda g, i, gaps: g * (i / gaps),
    },
)


def linspace(
    start: TensorLike,
    stop: TensorLike,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: int = 0,
    *,
    device: DeviceLike | None = None,
) -> Any:
    """Return `num` evenly spaced numbers from start to stop, which is left out without `endpoint`.

    The ends are exact. They may be arrays, which broadcast and get gradients. An integer dtype rounds down.
    `retstep` adds the step as a second result.
    """
    name, (count,) = _device("linspace", device, start, stop), _shapes.integers("linspace", "num", [num])
    if count < 0:
        raise ValueError(f"linspace: num must not be negative, got {count}")
    given = [operand_type("linspace", end) for end in (start, stop)]
    natural = promotion.inexact("linspace", given)[1]
    chosen, wide = natural if dtype is None else _dtypes.parse("linspace", dtype), _dtypes.widest(natural)
    ends = [end if isinstance(end, _NUMBERS) else asarray(end, wide, device=name) for end in (start, stop)]
    rank = len(_shapes.broadcast("linspace", [shape(end) for end in ends]))
    index = positions((count, *[1] * rank), _dtypes.float64, name)
    out = apply(LINSPACE, index, max(count - bool(endpoint), 1) * 1.0, *ends, dtype=wide)
    out = astype(floor(out) if chosen.kind in "iu" else out, chosen, copy=False)
    if chosen.kind in "iu":  # float64 does not hold every integer
        for at, end, kind in list(zip((0, count - 1), (start, stop), given, strict=True))[: min(count, 1 + endpoint)]:
            if result_type(kind).kind in "iu":
                out = where(index == at, asarray(end, chosen, device=name), out)
    out = moveaxis(out, 0, axis) if axis else out
    if not retstep:
        return out
    span, gaps = asarray(stop, wide, device=name) - asarray(start, wide, device=name), count - bool(endpoint)
    step = span / gaps if gaps > 0 else full((), math.nan, wide, device=name)
    return out, astype(step, chosen if _dtypes.is_inexact(chosen) else wide, copy=False)
