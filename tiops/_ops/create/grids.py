"""Matrices with a pattern, and grids of coordinates."""

from typing import Any, Literal

from tiops import _dtypes, _shapes
from tiops._dispatch.apply import apply, as_tensor
from tiops._dispatch.kinds.elementwise import COPY
from tiops._dtypes import DTypeLike
from tiops._ops.create.conversion import astype
from tiops._ops.create.filled import full, positions
from tiops._ops.create.ranges import arange, linspace
from tiops._ops.elementwise.comparison import where
from tiops._ops.shape.joining import as_tensors, stack
from tiops._ops.shape.views import DIAGONAL, broadcast_to, diagonal, embed, in_order, reshape
from tiops._runtime.devices import resolve
from tiops._runtime.places import DeviceLike
from tiops._tensor.tensor import Tensor, TensorLike


def _offset(op: str, k: int, rows: int, columns: int) -> int:
    """Return a diagonal's number, moved in to where the matrix ends if it is further out."""
    (given,) = _shapes.integers(op, "k", [k])
    return max(-rows - 1, min(given, columns + 1))


def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    k: int = 0,
    dtype: DTypeLike | None = None,
    order: str | None = "C",
    *,
    device: DeviceLike | None = None,
) -> Tensor:
    """Return a matrix with ones on diagonal k, which is above the main one if positive, and zeros elsewhere."""
    rows, columns = _shapes.parse_shape("eye", (n_rows, n_rows if n_cols is None else n_cols))
    offset, chosen = _offset("eye", k, rows, columns), None if dtype is None else _dtypes.parse("eye", dtype)
    length = max(min(rows + min(offset, 0), columns - max(offset, 0)), 0)
    matrix = embed(full(length, 1.0, chosen, device=resolve("eye", device)), (rows, columns), DIAGONAL, offset=offset)
    return matrix if order == "C" else in_order("eye", matrix, order)


def identity(n: int, dtype: DTypeLike | None = None, *, device: DeviceLike | None = None) -> Tensor:
    """Return the identity matrix of n rows."""
    return eye(n, dtype=dtype, device=device)


def diag(x: TensorLike, /, k: int = 0) -> Tensor:
    """Return a matrix with a vector on diagonal k, or a view of diagonal k of a matrix."""
    tensor, (offset,) = as_tensor("diag", x), _shapes.integers("diag", "k", [k])
    if tensor.ndim == 2:
        return diagonal(tensor, offset)
    if tensor.ndim != 1:
        raise ValueError(f"diag: needs a vector or a matrix, got shape {tensor.shape}; use diagonal for a stack")
    return embed(tensor, (tensor.size + abs(offset),) * 2, DIAGONAL, offset=offset)


def _triangle(op: str, x: TensorLike, k: int) -> Tensor:
    tensor = as_tensor(op, x)
    if tensor.ndim == 0:
        raise ValueError(f"{op}: needs at least one axis, got a 0-d tensor")
    rows, columns = (tensor.shape * 2)[-2:]  # as in NumPy, a vector is every row of a square
    edge = positions((rows, 1), _dtypes.int64, tensor.device) + _offset(op, k, rows, columns)
    column = positions(columns, _dtypes.int64, tensor.device)
    return where(column <= edge if op == "tril" else edge <= column, tensor, False)


def tril(x: TensorLike, /, k: int = 0) -> Tensor:
    """Return the matrices in the last two axes with zeros above diagonal k."""
    return _triangle("tril", x, k)


def triu(x: TensorLike, /, k: int = 0) -> Tensor:
    """Return the matrices in the last two axes with zeros below diagonal k."""
    return _triangle("triu", x, k)


def meshgrid(
    *arrays: TensorLike, indexing: Literal["xy", "ij"] = "xy", sparse: bool = False, copy: bool = True
) -> tuple[Tensor, ...]:
    """Return each vector repeated over the grid that they span. With 'xy' the first two axes are exchanged.

    `sparse` leaves the repeated axes at size 1, and `copy=False` gives views.
    """
    if indexing not in ("xy", "ij"):
        raise ValueError(f"meshgrid: indexing must be 'xy' or 'ij', got {indexing!r}")
    vectors, axes = as_tensors("meshgrid", arrays, apart=True) if arrays else [], list(range(len(arrays)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    shape = [vectors[axis].size for axis in axes]
    grids = [reshape(x, [x.size if axis == own else 1 for axis in axes]) for own, x in enumerate(vectors)]
    grids = grids if sparse else [broadcast_to(grid, shape) for grid in grids]
    return tuple(apply(COPY, grid) if copy else grid for grid in grids)


class _Grid:
    """Indexed by slices, gives the coordinates of their grid. A step of `5j` means 5 points, ends included."""

    def __init__(self, name: str, *, sparse: bool) -> None:
        self._name, self._sparse = name, sparse

    def _axis(self, part: Any) -> Any:
        if not isinstance(part, slice) or part.stop is None:
            raise TypeError(f"{self._name}: takes slices that have an end, got {part!r}")
        if isinstance(part.step, complex):
            return linspace(0 if part.start is None else part.start, part.stop, int(abs(part.step)))
        return arange(part.start, part.stop, part.step)

    def __getitem__(self, key: slice | tuple[slice, ...]) -> Any:
        if not isinstance(key, tuple):
            return self._axis(key)
        axes = [*map(self._axis, key)]
        dtype = _dtypes.promote(self._name, [axis.dtype for axis in axes])
        grids = meshgrid(*(astype(x, dtype, copy=False) for x in axes), indexing="ij", sparse=self._sparse, copy=False)
        return grids if self._sparse else stack(grids)


mgrid, ogrid = _Grid("mgrid", sparse=False), _Grid("ogrid", sparse=True)
