"""NumPy's everyday ways to put arrays together and take them apart."""

import itertools
from collections.abc import Iterable
from typing import Any

from tiops import _dtypes, _shapes, _trees
from tiops._dispatch.apply import as_tensor
from tiops._dispatch.inputs import device_of
from tiops._dispatch.symbols import Symbol
from tiops._dtypes import DType, DTypeLike
from tiops._ops.create.conversion import asarray
from tiops._ops.inspection import ndim, operand_type
from tiops._ops.shape.joining import as_tensors, concat, stack
from tiops._ops.shape.views import expand_dims, reads_as_fortran, reshape, sliced
from tiops._runtime.devices import resolve
from tiops._runtime.places import DeviceLike
from tiops._shapes import ShapeLike
from tiops._tensor.tensor import Tensor, TensorLike


def _holds_tensors(data: object) -> bool:
    if not isinstance(data, list | tuple):
        return isinstance(data, Tensor | Symbol)
    return not set(map(type, data)) <= set(_dtypes.WEAKS) and any(map(_holds_tensors, data))


def _stacked(data: Any, dtype: DType, device: str) -> Tensor:
    if isinstance(data, list | tuple) and _holds_tensors(data):
        return stack([_stacked(item, dtype, device) for item in data])
    return asarray(data, dtype, device=device)


def _with_rank(x: Tensor, rank: int) -> Tensor:
    return x if x.ndim >= rank else expand_dims(x, range(rank - x.ndim))


def array(
    obj: Any,
    /,
    dtype: DTypeLike | None = None,
    *,
    device: DeviceLike | None = None,
    copy: bool | None = True,
    order: str | None = "K",
    subok: bool = False,
    ndmin: int = 0,
) -> Tensor:
    """Return data as a tensor, by default a copy. Tensors in nested lists are stacked, and stay on the tape."""
    chosen = None if dtype is None else _dtypes.parse("array", dtype)
    name = None if device is None else resolve("array", device)
    if isinstance(obj, list | tuple) and _holds_tensors(obj) and copy is not False:
        leaves, _ = _trees.flatten(obj)
        natural = _dtypes.promote("array", [operand_type("array", leaf) for leaf in leaves])
        out = _stacked(obj, natural if chosen is None else chosen, name or device_of(leaves))
    else:
        out = asarray(obj, chosen, device=name, copy=copy)
    return _with_rank(out if order == "K" else asarray(out, order=order, copy=copy and None), ndmin)


def ravel(x: TensorLike, /, order: str | None = "C") -> Tensor:
    """Return the elements along one axis, by default in C order. It is a view if the strides allow one."""
    tensor = as_tensor("ravel", x)
    return reshape(tensor.T if order != "C" and reads_as_fortran("ravel", tensor, order) else tensor, -1)


def _at_least(op: str, rank: int, arrays: tuple[TensorLike, ...]) -> Any:
    tensors = tuple(_with_rank(as_tensor(op, item), rank) for item in arrays)
    return tensors[0] if len(tensors) == 1 else tensors


def atleast_1d(*arrays: TensorLike) -> Any:
    """Return a view with at least one axis, or a tuple of them for several arrays."""
    return _at_least("atleast_1d", 1, arrays)


def atleast_2d(*arrays: TensorLike) -> Any:
    """Return a view with at least two axes, added in front, or a tuple of them for several arrays."""
    return _at_least("atleast_2d", 2, arrays)


def _with_depth(x: Tensor) -> Tensor:
    return x if x.ndim > 2 else expand_dims(_with_rank(x, 2), 2)


def atleast_3d(*arrays: TensorLike) -> Any:
    """Return `atleast_2d` with a third axis added behind, or a tuple of such views for several arrays."""
    tensors = tuple(map(_with_depth, as_tensors("atleast_3d", arrays, apart=True) if arrays else ()))
    return tensors[0] if len(tensors) == 1 else tensors


def append(arr: TensorLike, values: TensorLike, axis: int | None = None) -> Tensor:
    """Return a copy of an array with values joined to its end: along an axis, or with both flattened."""
    return concat(as_tensors("append", (arr, values)), axis)


def vstack(arrays: Iterable[TensorLike], /) -> Tensor:
    """Join arrays along their first axis. A vector is one row."""
    return concat([_with_rank(x, 2) for x in as_tensors("vstack", arrays)])


def hstack(arrays: Iterable[TensorLike], /) -> Tensor:
    """Join arrays along their second axis, or vectors end to end."""
    tensors = [_with_rank(x, 1) for x in as_tensors("hstack", arrays)]
    return concat(tensors, 0 if tensors[0].ndim == 1 else 1)


def dstack(arrays: Iterable[TensorLike], /) -> Tensor:
    """Join arrays along their third axis, as `atleast_3d` shapes them."""
    return concat([*map(_with_depth, as_tensors("dstack", arrays))], 2)


def column_stack(arrays: Iterable[TensorLike], /) -> Tensor:
    """Join arrays along their second axis. A vector is one column."""
    return concat([x if x.ndim > 1 else _with_rank(x, 2).T for x in as_tensors("column_stack", arrays)], 1)


def _split(op: str, x: TensorLike, sections: ShapeLike, axis: int) -> list[Tensor]:
    tensor, cuts = as_tensor(op, x), _shapes.integers(op, "indices_or_sections", sections)
    at = _shapes.parse_axis(op, axis, tensor.ndim)
    if not isinstance(sections, Iterable) or getattr(sections, "shape", None) == ():
        if (count := cuts[0]) < 1:
            raise ValueError(f"{op}: needs at least one section, got {count}")
        each, extra = divmod(tensor.shape[at], count)
        if extra and op != "array_split":
            raise ValueError(f"{op}: size {tensor.shape[at]} does not divide into {count} parts; use array_split")
        cuts = tuple(part * each + min(part, extra) for part in range(1, count))
    return [sliced(tensor, {at: slice(*ends)}) for ends in itertools.pairwise((None, *cuts, None))]


def split(x: TensorLike, /, indices_or_sections: ShapeLike, axis: int = 0) -> list[Tensor]:
    """Return views of so many equal parts along an axis, or of the parts between some indices."""
    return _split("split", x, indices_or_sections, axis)


def array_split(x: TensorLike, /, indices_or_sections: ShapeLike, axis: int = 0) -> list[Tensor]:
    """Do as `split`, but where the size does not divide, make the first parts longer by one."""
    return _split("array_split", x, indices_or_sections, axis)


def hsplit(x: TensorLike, /, indices_or_sections: ShapeLike) -> list[Tensor]:
    """Do as `split`, along the second axis, or the only one."""
    return _split("hsplit", x, indices_or_sections, int(ndim(x) > 1))


def vsplit(x: TensorLike, /, indices_or_sections: ShapeLike) -> list[Tensor]:
    """Do as `split`, along the first of two or more axes."""
    return _split("vsplit", x, indices_or_sections, -max(ndim(x), 2))


def dsplit(x: TensorLike, /, indices_or_sections: ShapeLike) -> list[Tensor]:
    """Do as `split`, along the third axis."""
    return _split("dsplit", x, indices_or_sections, 2)
