"""Arrays of indices: of a grid, a diagonal or a triangle. Their sizes follow from the arguments."""

from collections.abc import Callable
from typing import Any

from tiops import _dtypes, _shapes
from tiops._dispatch.apply import as_tensor
from tiops._dtypes import DTypeLike, int64
from tiops._ops.create.filled import ones, positions, zeros
from tiops._ops.create.grids import diag, meshgrid, tril
from tiops._ops.index.nonzeros import flatnonzero, nonzero
from tiops._ops.index.take import take
from tiops._ops.reduce.scans import cumsum
from tiops._ops.shape.joining import as_tensors, stack
from tiops._ops.shape.views import reshape
from tiops._ops.sort.search import searchsorted
from tiops._runtime.places import DeviceLike
from tiops._shapes import ShapeLike
from tiops._tensor.tensor import Tensor, TensorLike


def indices(
    dimensions: ShapeLike, dtype: DTypeLike = int, sparse: bool = False, *, device: DeviceLike | None = None
) -> Any:
    """Return each element's index along each axis of a shape: stacked, or with `sparse` a tuple that broadcasts."""
    sizes, chosen = _shapes.parse_shape("indices", dimensions), _dtypes.parse("indices", dtype)
    grids = meshgrid(*(positions(size, chosen, device) for size in sizes), indexing="ij", sparse=sparse, copy=False)
    return grids if sparse else stack(grids) if sizes else zeros(0, chosen, device=device)


def fromfunction(
    function: Callable[..., Any], shape: ShapeLike, *, dtype: DTypeLike | None = None, **keywords: Any
) -> Any:
    """Call a function once, with the `indices` of a shape, by default as floats."""
    chosen = _dtypes.default if dtype is None else _dtypes.parse("fromfunction", dtype)
    axes = (positions(size, chosen, None) for size in _shapes.parse_shape("fromfunction", shape))
    return function(*meshgrid(*axes, indexing="ij"), **keywords)


def ix_(*args: TensorLike) -> tuple[Tensor, ...]:
    """Return vectors of indices, or masks, so shaped that as a key they choose every combination."""
    found = []
    for axis, x in enumerate(as_tensors("ix_", args) if args else ()):
        if x.ndim != 1:
            raise ValueError(f"ix_: needs vectors, got shape {x.shape}")
        x = flatnonzero(x) if x.dtype == bool else x if isinstance(args[axis], Tensor) or x.size else x.astype(int64)
        found.append(reshape(x, _shapes.resized((1,) * len(args), axis, x.size)))
    return tuple(found)


def tri(
    N: int, M: int | None = None, k: int = 0, dtype: DTypeLike | None = None, *, device: DeviceLike | None = None
) -> Tensor:
    """Return a matrix with ones on and below diagonal k, and zeros above."""
    return tril(ones(_shapes.parse_shape("tri", (N, N if M is None else M)), dtype, device=device), k)


def diagflat(v: TensorLike, k: int = 0) -> Tensor:
    """Return a matrix with all of an array's elements on diagonal k."""
    return diag(reshape(as_tensor("diagflat", v), -1), k)


def diag_indices(n: int, ndim: int = 2, *, device: DeviceLike | None = None) -> tuple[Tensor, ...]:
    """Return the key of the diagonal of an array whose axes all have size n."""
    return (positions(n, int64, device),) * ndim


def diag_indices_from(arr: TensorLike) -> tuple[Tensor, ...]:
    """Return `diag_indices` for an array."""
    x = as_tensor("diag_indices_from", arr)
    if x.ndim < 2 or x.shape.count(x.shape[0]) < x.ndim:
        raise ValueError(f"diag_indices_from: needs two or more axes, all of one size, got shape {x.shape}")
    return diag_indices(x.shape[0], x.ndim, device=x.device)


def _triangle(op: str, n: int, k: int, m: int | None, device: DeviceLike | None) -> tuple[Tensor, Tensor]:
    (rows, columns), (offset,) = _shapes.parse_shape(op, (n, n if m is None else m)), _shapes.integers(op, "k", [k])
    is_upper = op.startswith("triu")
    offset = max(-rows, min(offset - is_upper, columns))  # of the lower triangle, of which the upper is the rest

    def staircase(height: int) -> int:
        """Count the elements in rows of 1, 2, ... `height`, each cut off at the last column."""
        slope = min(height := max(height, 0), columns)
        return slope * (slope + 1) // 2 + (height - slope) * columns

    total, lengths = staircase(rows + offset) - staircase(offset), positions(rows, int64, device) + (offset + 1)
    lengths = lengths.clip(0, columns)
    ends = cumsum(columns - lengths if is_upper else lengths)
    at = positions(rows * columns - total if is_upper else total, int64, device)
    row = searchsorted(ends, at, "right")
    return row, at - take(ends - (columns if is_upper else lengths), row)


def tril_indices(n: int, k: int = 0, m: int | None = None, *, device: DeviceLike | None = None) -> tuple[Tensor, ...]:
    """Return the rows and the columns of the elements on and below diagonal k of an n by m matrix."""
    return _triangle("tril_indices", n, k, m, device)


def triu_indices(n: int, k: int = 0, m: int | None = None, *, device: DeviceLike | None = None) -> tuple[Tensor, ...]:
    """Return the rows and the columns of the elements on and above diagonal k of an n by m matrix."""
    return _triangle("triu_indices", n, k, m, device)


def _triangle_of(op: str, arr: TensorLike, k: int) -> tuple[Tensor, ...]:
    if (x := as_tensor(op, arr)).ndim != 2:
        raise ValueError(f"{op}: needs a matrix, got shape {x.shape}")
    return _triangle(op, x.shape[0], k, x.shape[1], x.device)


def tril_indices_from(arr: TensorLike, k: int = 0) -> tuple[Tensor, ...]:
    """Return `tril_indices` for a matrix."""
    return _triangle_of("tril_indices_from", arr, k)


def triu_indices_from(arr: TensorLike, k: int = 0) -> tuple[Tensor, ...]:
    """Return `triu_indices` for a matrix."""
    return _triangle_of("triu_indices_from", arr, k)


def mask_indices(n: int, mask_func: Callable[[Tensor, int], TensorLike], k: int = 0) -> tuple[Tensor, ...]:
    """Return the indices that a function such as `triu` keeps of an n by n matrix."""
    return nonzero(mask_func(ones((n, n), int64), k))
