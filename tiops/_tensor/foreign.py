"""Other libraries' arrays as NumPy's, where `np.asarray` would fail obscurely or drop something. None is imported."""

import array
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiops import _dtypes
from tiops._dtypes import DType

_CAUSES = {"U": "strings", "S": "bytes", "T": "strings", "O": "Python objects", "M": "dates", "m": "time spans"}


def is_array(item: object) -> bool:
    """Return whether an object holds elements of a dtype of its own, as lists and numbers do not."""
    offers = hasattr(item, "__array__") or hasattr(item, "__array_interface__")
    return (offers or isinstance(item, memoryview | array.array)) and not isinstance(item, np.generic | type)


def is_instance(item: object, module: str, name: str) -> bool:
    return isinstance(item, getattr(sys.modules.get(module), name, ()))


def check_unmasked(op: str, item: Any) -> None:
    if isinstance(item._meta if is_instance(item, "dask.array", "Array") else item, np.ma.MaskedArray):
        raise TypeError(f"{op}: a masked array would lose its mask; call .filled(value) on it first")


def _from_torch(op: str, tensor: Any) -> Any:
    if tensor.requires_grad:
        raise TypeError(
            f"{op}: a PyTorch tensor that requires a gradient would lose it; .detach() it, or use tiops.as_torch"
        )
    torch, tensor = sys.modules["torch"], tensor.resolve_conj().resolve_neg()
    try:
        if tensor.dtype == torch.bfloat16:
            return tensor.view(torch.int16).numpy().view(_dtypes.bfloat16)
        return tensor.numpy()
    except (TypeError, RuntimeError) as error:  # it is sparse, quantised, or on another device
        raise TypeError(f"{op}: cannot read this PyTorch tensor: {error}") from None


def _from_nullable(op: str, column: Any, dtype: DType | None) -> Any:
    """A missing value is NaN, as in NumPy, so integers with one become float64."""
    stored = column.dtype.numpy_dtype
    if stored.kind not in "biuf" or not column.isna().any():
        return np.asarray(column)
    if not (stored.kind != "b" if dtype is None else _dtypes.is_inexact(dtype)):
        raise ValueError(
            f"{op}: {stored if dtype is None else dtype} cannot hold the missing values of this column; "
            "call .fillna(value) on it first, or ask for a float dtype"
        )
    return column.to_numpy(stored if stored.kind == "f" else np.float64, na_value=np.nan)


def as_numpy(op: str, item: Any, dtype: DType | None = None) -> NDArray[Any]:
    """Return an array of any dtype, without a copy if there need be none. The caller will convert it to `dtype`."""
    if type(item) is np.ndarray:
        return item
    check_unmasked(op, item)
    if is_instance(item, "scipy.sparse", "sparray") or is_instance(item, "scipy.sparse", "spmatrix"):
        raise TypeError(f"{op}: tensors hold numbers densely, not as a {type(item).__name__}; call .toarray() on it")
    if is_instance(item, "torch", "Tensor"):
        item = _from_torch(op, item)
    elif is_instance(item, "mlx.core", "array") and item.dtype == (mlx := sys.modules["mlx.core"]).bfloat16:
        item = np.asarray(item.view(mlx.uint16)).view(_dtypes.bfloat16)  # the buffer protocol has no bfloat16
    elif hasattr(getattr(item, "dtype", None), "numpy_dtype") and hasattr(item, "isna"):
        item = _from_nullable(op, item, dtype)
    elif is_instance(item, "pandas", "DataFrame") and not _is_plain(set(item.dtypes)):
        item = _from_frame(op, item, dtype)
    return np.asarray(item)


def _is_plain(dtypes: set[Any]) -> bool:
    return len(dtypes) < 2 and all(isinstance(dtype, np.dtype) for dtype in dtypes)


def _from_frame(op: str, frame: Any, dtype: DType | None) -> NDArray[Any]:
    """Pandas gives objects for nullable columns, and for bools beside numbers."""
    columns = [as_numpy(op, column, dtype) for _, column in frame.items()]
    for column in columns:
        dtype_of(op, column)
    return np.stack(columns, axis=1)


def dtype_of(op: str, found: NDArray[Any]) -> DType:
    """Return the tiops dtype that holds an array's elements, or raise and say what they are."""
    if found.dtype.names is not None:
        cause = f"the records of a structured array; take one of its fields, {list(found.dtype.names)}"
    elif found.dtype.kind in _CAUSES:
        cause = _CAUSES[found.dtype.kind]
        if found.dtype.kind == "O" and found.size:
            kind = type(found.flat[0]).__name__
            cause = f"{cause} such as this {kind}" if found.ndim else f"a {kind}"
    else:
        return _dtypes.parse(op, found.dtype)
    raise TypeError(f"{op}: unsupported dtype {found.dtype}: tensors hold numbers, not {cause}")
