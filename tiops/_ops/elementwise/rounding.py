"""Rounding to whole numbers. The dtype is kept, so integers are unchanged, and the gradient is zero."""

from collections.abc import Callable

import numpy as np

from tiops import _dtypes
from tiops._dispatch.apply import apply, as_tensor
from tiops._dispatch.kinds.elementwise import Elementwise, identity
from tiops._ops.create.conversion import single_at_least
from tiops._ops.create.filled import zero_gradient
from tiops._ops.elementwise.comparison import where
from tiops._ops.elementwise.floating import isfinite
from tiops._scalar import rounding
from tiops._scalar.complexes import Complex
from tiops._scalar.floats import Float
from tiops._scalar.values import Value, select
from tiops._shapes import integers
from tiops._tensor.tensor import Tensor, TensorLike


def _rounding(name: str, scalar: dict[str, Callable[..., Value]]) -> Elementwise:
    return Elementwise(
        name=name,
        scalar={"biu": identity, **scalar},
        gradients={"x": zero_gradient},
    )


CEIL = _rounding("ceil", {"f": rounding.ceil})
FLOOR = _rounding("floor", {"f": rounding.floor})
TRUNC = _rounding("trunc", {"f": rounding.trunc})
ROUND = _rounding("round", {"f": lambda x: x.rounded(), "c": lambda z: Complex(z.real.rounded(), z.imag.rounded())})


def ceil(x: TensorLike) -> Tensor:
    """Round up to a whole number."""
    return apply(CEIL, x)


def floor(x: TensorLike) -> Tensor:
    """Round down to a whole number."""
    return apply(FLOOR, x)


def trunc(x: TensorLike) -> Tensor:
    """Round toward zero to a whole number."""
    return apply(TRUNC, x)


def round(x: TensorLike, decimals: int = 0) -> Tensor:
    """Round to the nearest whole number, and a tie to the even one. Complex numbers are rounded part by part.

    With `decimals`, it scales by that power of ten, rounds and scales back, as NumPy does. Integers stay exact.
    """
    (places,) = integers("round", "decimals", [decimals])
    if not places:
        return apply(ROUND, x)
    tensor, scale = as_tensor("round", x), 10 ** abs(places)
    if not _dtypes.is_inexact(tensor.dtype):
        return apply(ROUND, tensor) if places > 0 else _to_multiple(tensor, scale)
    wide = single_at_least(tensor)
    factor = float(min(scale, int(np.finfo(wide.dtype).max)))
    scaled = wide * factor if places > 0 else wide / factor
    rounded = apply(ROUND, scaled) / factor if places > 0 else apply(ROUND, scaled) * factor
    # What overflows when it is scaled has no digits that far down.
    return where(isfinite(scaled), rounded, wide.detach()).astype(tensor.dtype, copy=False)


def _to_multiple(x: Tensor, step: int) -> Tensor:
    wide = x.astype(_dtypes.uint64 if x.dtype.kind == "u" else _dtypes.int64, copy=False)
    if step > np.iinfo(wide.dtype).max:
        return x ^ x
    count, rest = divmod(wide, step)
    return ((count + (rest + count % 2 > step // 2)) * step).astype(x.dtype, copy=False)


def _binade(x: Float) -> Float:
    power = (x.bits & x.precision.infinity).at_least(x.precision.smallest_normal)
    return select(x.is_finite(), x.with_bits(power), 1.0)


_BINADE = Elementwise(
    name="binade",
    scalar={"f": _binade},
    gradients={"x": None},
)


def binade(size: Tensor) -> Tensor:
    """Return the power of two at or below a size, within the normal range, as a constant. It is 1 if not finite."""
    return apply(_BINADE, size)
