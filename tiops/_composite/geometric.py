"""Numbers that are evenly spaced on a logarithmic scale. They are computed in float64, and rounded once."""

from tiops import _dtypes
from tiops._dispatch import promotion
from tiops._dispatch.inputs import device_of
from tiops._dtypes import DType, DTypeLike
from tiops._ops.create.conversion import asarray
from tiops._ops.create.filled import positions
from tiops._ops.create.ranges import linspace
from tiops._ops.elementwise.checks import checked
from tiops._ops.elementwise.comparison import where
from tiops._ops.elementwise.logarithm import log10
from tiops._ops.elementwise.parts import sign
from tiops._ops.inspection import operand_type
from tiops._ops.shape.repeating import broadcast_arrays
from tiops._ops.shape.views import moveaxis
from tiops._tensor.tensor import Tensor, TensorLike


def _widest(op: str, dtype: DTypeLike | None, *given: TensorLike) -> tuple[DType, tuple[Tensor, ...]]:
    """Return the result's dtype, and the inputs in one shape and in the dtype to compute in."""
    natural = promotion.inexact(op, [operand_type(op, item) for item in given])[1]
    chosen = natural if dtype is None else _dtypes.parse(op, dtype)
    wide = _dtypes.widest(_dtypes.promote(op, [natural, chosen]))
    return chosen, broadcast_arrays(*(asarray(item, wide, device=device_of(given)) for item in given))


def logspace(
    start: TensorLike,
    stop: TensorLike,
    num: int = 50,
    endpoint: bool = True,
    base: TensorLike = 10.0,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Tensor:
    """Return a base to the powers `linspace(start, stop, num)`."""
    chosen, (first, last, radix) = _widest("logspace", dtype, start, stop, base)
    return moveaxis((radix ** linspace(first, last, num, endpoint)).astype(chosen, copy=False), 0, axis)


def geomspace(
    start: TensorLike,
    stop: TensorLike,
    num: int = 50,
    endpoint: bool = True,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Tensor:
    """Return `num` numbers from start to stop, each a constant multiple of the last. The ends are exact."""
    chosen, (first, last) = _widest("geomspace", dtype, start, stop)
    first = checked("geomspace", "neither end may be 0", (first != 0) & (last != 0), first)
    unit = sign(first)  # which turns the start onto the positive axis
    out = unit * 10.0 ** linspace(log10(abs(first)), log10(last / unit), num, endpoint)
    index = positions((num, *[1] * first.ndim), _dtypes.int64, first.device)
    out = where(index == 0, first, where(index == num - 1, last, out) if endpoint else out)
    return moveaxis(out.astype(chosen, copy=False), 0, axis)
