"""The public `astype`, which widens a Python float from the number itself.

xarray and SciPy promote one with `xp.astype(xp.asarray(0.1), xp.float64)`, which counts on NumPy's default of float64.
"""

from tiops import _dtypes
from tiops._dtypes import DTypeLike
from tiops._ops.create import conversion
from tiops._ops.elementwise.comparison import where
from tiops._runtime.places import DeviceLike
from tiops._tensor.tensor import Tensor, TensorLike


def astype(x: TensorLike, dtype: DTypeLike, *, copy: bool = True, device: DeviceLike | None = None) -> Tensor:
    """Convert to a dtype as NumPy does: floats round to nearest, or toward zero into integers, and integers wrap.

    With `copy=False`, a tensor that has the dtype, and is on the device if one is given, is returned as it is.
    A Python float keeps its digits on the way to float64, even through `asarray` without a dtype.
    """
    number = getattr(x, "_number", None) if isinstance(x, Tensor) and not x._tracked else None
    if number is not None and _dtypes.real_of(wide := _dtypes.parse("astype", dtype)) is _dtypes.float64:
        assert isinstance(x, Tensor)
        if _dtypes.real_of(x.dtype) is not _dtypes.float64 and _dtypes.kind(x.dtype) in ("f", wide.kind):
            x = where(x == number, number, conversion.astype(x, wide))  # unless the tensor has been changed since
    return conversion.astype(x, dtype, copy=copy, device=device)
