"""Products of vectors and tensors. Those that add terms up go through `matmul`, and take what it takes."""

import math
from collections.abc import Iterable, Sequence
from typing import SupportsIndex, TypeAlias

from tiops import _dtypes, _shapes
from tiops._dispatch.apply import as_tensor
from tiops._dtypes import DType, DTypeLike
from tiops._ops.create.conversion import astype, single_at_least
from tiops._ops.elementwise.arithmetic import multiply
from tiops._ops.elementwise.parts import adjoint
from tiops._ops.linalg.matmul import matmul
from tiops._ops.shape.joining import as_tensors, concat
from tiops._ops.shape.views import diagonal, expand_dims, moveaxis, permute_dims, reshape, sliced, squeeze
from tiops._shapes import ShapeLike
from tiops._tensor.tensor import Tensor, TensorLike

AxisPairs: TypeAlias = SupportsIndex | Iterable[ShapeLike]


def widened_together(op: str, tensors: Sequence[Tensor]) -> tuple[list[Tensor], DType]:
    """Return tensors in the dtype that several steps on them are done in, and the dtype of the final result."""
    dtype = _dtypes.promote(op, [tensor.dtype for tensor in tensors])
    return [single_at_least(astype(x, dtype, copy=False)) for x in tensors], dtype


def _contract(op: str, x: Tensor, y: Tensor, x_axes: ShapeLike, y_axes: ShapeLike) -> Tensor:
    left, right = _shapes.ordered_axes(op, x_axes, x.ndim), _shapes.ordered_axes(op, y_axes, y.ndim)
    sizes = [x.shape[axis] for axis in left]
    if sizes != [y.shape[axis] for axis in right]:
        raise ValueError(f"{op}: axes {left} of shape {x.shape} and axes {right} of shape {y.shape} differ in size")
    rows, columns = [a for a in range(x.ndim) if a not in left], [a for a in range(y.ndim) if a not in right]
    tall, wide, inner = [x.shape[a] for a in rows], [y.shape[a] for a in columns], math.prod(sizes)
    x = reshape(permute_dims(x, [*rows, *left]), (math.prod(tall), inner))
    y = reshape(permute_dims(y, [*right, *columns]), (inner, math.prod(wide)))
    return reshape(matmul(x, y), (*tall, *wide))


def tensordot(x1: TensorLike, x2: TensorLike, /, axes: AxisPairs = 2) -> Tensor:
    """Return the sum of products over x1's last and x2's first few axes, or over a list of axes for each."""
    x, y = as_tensors("tensordot", [x1, x2])
    if isinstance(axes, Iterable) and getattr(axes, "shape", None) != ():
        pair = list(axes)
        if len(pair) != 2:
            raise ValueError(f"tensordot: axes must be a count, or a pair of lists of axes, got {axes!r}")
        return _contract("tensordot", x, y, *pair)
    (count,) = _shapes.integers("tensordot", "axes", axes)  # type: ignore[arg-type]
    if not 0 <= count <= min(x.ndim, y.ndim):
        raise ValueError(f"tensordot: shapes {x.shape} and {y.shape} cannot be summed over {count} axes")
    return _contract("tensordot", x, y, range(-count, 0), range(count))


def dot(a: TensorLike, b: TensorLike) -> Tensor:
    """Return the sum of products over a's last axis and b's last but one, or only one. Scalars just multiply."""
    x, y = (a, b) if type(a) is Tensor and type(b) is Tensor else as_tensors("dot", [a, b])
    left, right = x._layout[2], y._layout[2]
    if 0 < len(left) < 3 and 0 < len(right) < 3 and left[-1] == right[0]:
        return x @ y
    return _contract("dot", x, y, -1, max(y.ndim - 2, 0)) if x.ndim and y.ndim else multiply(a, b)


def inner(a: TensorLike, b: TensorLike, /) -> Tensor:
    """Return the sum of products over the last axis of each, without conjugating. Scalars just multiply."""
    x, y = as_tensors("inner", [a, b])
    return _contract("inner", x, y, -1, -1) if x.ndim and y.ndim else multiply(a, b)


def vdot(a: TensorLike, b: TensorLike, /) -> Tensor:
    """Return the dot product of two flattened arrays, the first one conjugated."""
    x, y = as_tensors("vdot", [a, b])
    if x.size != y.size:
        raise ValueError(f"vdot: shapes {x.shape} and {y.shape} differ in their number of elements")
    return matmul(reshape(adjoint(x), x.size), reshape(y, y.size))


def _as_vectors(op: str, tensors: Sequence[Tensor], axes: Sequence[int]) -> list[Tensor]:
    """Move an axis of each tensor to the end. The other axes must broadcast."""
    moved = [moveaxis(x, _shapes.parse_axis(op, axis, x.ndim), -1) for x, axis in zip(tensors, axes, strict=True)]
    _shapes.broadcast(op, [x.shape[:-1] for x in moved])
    return moved


def vecdot(x1: TensorLike, x2: TensorLike, /, *, axis: int = -1) -> Tensor:
    """Return the dot products along an axis, with x1 conjugated. The other axes broadcast."""
    x, y = _as_vectors("vecdot", as_tensors("vecdot", [x1, x2]), [axis, axis])
    if x.shape[-1] != y.shape[-1]:
        raise ValueError(f"vecdot: the vectors along axis {axis} differ in size, {x.shape[-1]} and {y.shape[-1]}")
    return squeeze(matmul(expand_dims(adjoint(x), -2), expand_dims(y, -1)), (-2, -1))


def outer(a: TensorLike, b: TensorLike) -> Tensor:
    """Return the matrix of every product of an element of a and one of b, both flattened."""
    x, y = as_tensors("outer", [a, b])
    return multiply(reshape(x, (x.size, 1)), reshape(y, y.size))


def kron(a: TensorLike, b: TensorLike) -> Tensor:
    """Return the Kronecker product: a block for each element of a, which is that element times b."""
    x, y = as_tensors("kron", [a, b])
    if not x.ndim or not y.ndim:
        return multiply(a, b)
    sizes = list(zip((1,) * (y.ndim - x.ndim) + x.shape, (1,) * (x.ndim - y.ndim) + y.shape, strict=True))
    x = reshape(x, [size for blocks, _ in sizes for size in (blocks, 1)])
    y = reshape(y, [size for _, within in sizes for size in (1, within)])
    return reshape(multiply(x, y), [blocks * within for blocks, within in sizes])


def trace(x: TensorLike, /, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike | None = None) -> Tensor:
    """Return the sum along a diagonal of two axes, in the dtype that `sum` gives."""
    tensor = as_tensor("trace", x, dtype)
    return diagonal(tensor, offset, *_shapes.ordered_axes("trace", (axis1, axis2), tensor.ndim)).sum(-1, dtype)


def cross(
    a: TensorLike, b: TensorLike, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Tensor:
    """Return the cross products of vectors of size 3. If given, `axis` is that of the vectors in all three arrays."""
    axes = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    tensors, dtype = widened_together("cross", as_tensors("cross", [a, b]))
    x, y = _as_vectors("cross", tensors, axes[:2])
    if (x.shape[-1], y.shape[-1]) != (3, 3):
        raise ValueError(f"cross: the vectors must have size 3, got {x.shape[-1]} and {y.shape[-1]}")
    if dtype.kind == "b":
        raise TypeError("cross: unsupported dtype bool; cast with astype")
    (x_next, x_last), (y_next, y_last) = (
        [sliced(twice, {-1: slice(turn, turn + 3)}) for turn in (1, 2)]
        for twice in (concat([x, x], -1), concat([y, y], -1))
    )
    result = astype(x_next * y_last - x_last * y_next, dtype, copy=False)
    return moveaxis(result, -1, _shapes.parse_axis("cross", axes[2], result.ndim))


def _check_ranks(op: str, matrices: Tensor, vectors: Tensor) -> None:
    if matrices.ndim < 2 or not vectors.ndim:
        raise ValueError(f"{op}: needs a matrix and a vector, got shapes {matrices.shape} and {vectors.shape}")


def matvec(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """Return the products of the matrices in x1's last two axes with the vectors along x2's last."""
    matrices, vectors = as_tensors("matvec", (x1, x2))
    _check_ranks("matvec", matrices, vectors)
    return squeeze(matmul(matrices, expand_dims(vectors, -1)), -1)


def vecmat(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """Return the products of the conjugated vectors along x1's last axis with the matrices in x2's last two."""
    vectors, matrices = as_tensors("vecmat", (x1, x2))
    _check_ranks("vecmat", matrices, vectors)
    return squeeze(matmul(expand_dims(adjoint(vectors), -2), matrices), -2)
