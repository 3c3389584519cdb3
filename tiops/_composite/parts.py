"""What the composite functions share."""

from tiops import _dtypes
from tiops._dispatch import literals
from tiops._dispatch.apply import as_tensor
from tiops._dtypes import DType
from tiops._ops.create.conversion import asarray, astype
from tiops._ops.reduce.sums import mean_dtype
from tiops._tensor.tensor import Tensor, TensorLike


def as_real(op: str, x: TensorLike) -> Tensor:
    tensor = as_tensor(op, x)
    if tensor.dtype.kind == "c":
        raise TypeError(f"{op}: unsupported dtype {tensor.dtype}; it takes bools, integers and real floats")
    return tensor


def beside(op: str, item: TensorLike, model: Tensor) -> Tensor:
    """Return a further argument as a tensor: if it is not one yet, on the first's device, and in its precision."""
    if isinstance(item, Tensor):
        return item
    dtype = literals.dtypes_of(op, [item, widened_dtype(model.dtype).type(0)])[0]
    return asarray(item, dtype, device=model.device, copy=True)


def widened_dtype(dtype: DType) -> DType:
    """Return the float dtype to compute in. It holds the digits of integers."""
    return _dtypes.promote("widened", [mean_dtype(dtype), _dtypes.holding(dtype)])


def widened(x: Tensor) -> tuple[Tensor, DType]:
    """Return x in the float dtype to compute in, and the one to round the result to."""
    return astype(x, widened_dtype(x.dtype), copy=False), mean_dtype(x.dtype)


def as_float(op: str, x: TensorLike) -> Tensor:
    tensor = as_tensor(op, x)
    if _dtypes.kind(tensor.dtype) != "f":
        raise TypeError(f"{op}: unsupported dtype {tensor.dtype}; it takes real floats")
    return tensor
