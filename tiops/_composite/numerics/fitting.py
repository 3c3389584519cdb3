"""Polynomials by least squares, in float64. Only a triangle as wide as the polynomial is decomposed."""

import warnings
from typing import Any, Literal

import numpy as np

from tiops import _dtypes
from tiops._composite.norms import vector_norm
from tiops._composite.numerics.polynomials import vander
from tiops._dispatch import interpreters, literals
from tiops._dispatch.symbols import Symbol
from tiops._ops.create.conversion import asarray, astype
from tiops._ops.elementwise.comparison import where
from tiops._ops.elementwise.parts import adjoint
from tiops._ops.inspection import finfo
from tiops._ops.linalg.singular import svd, svdvals
from tiops._ops.linalg.solving import inv, solve
from tiops._ops.shape.joining import as_tensors, concat, stack
from tiops._ops.shape.repeating import pad
from tiops._shapes import is_empty, is_known
from tiops._tensor.tensor import Tensor, TensorLike


def _norms(rows: Tensor) -> Tensor:
    """Return what to divide each row by for a length of 1, or 1 for a row of zeros."""
    norms = vector_norm(rows, axis=-1, keepdims=True)
    return where(norms == 0, 1, norms)


def _triangulated(columns: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return the first rows of R in a QR decomposition, and what the first columns leave of the others.

    The columns come as rows. With the right-hand sides among them, modified Gram-Schmidt is as stable as Householder's
    method (Björck, 1967).
    """
    rows = []
    for done in range(count):
        unit = columns[0] / _norms(columns[0])
        rows.append(pad(shares := (columns * adjoint(unit)).sum(1), (done, 0)))
        columns = columns[1:] - shares[1:, None] * unit
    return stack(rows), columns


def _shortest_solution(r: Tensor, sides: Tensor, rcond: Any) -> tuple[Tensor, Tensor]:
    """Return the solution without the singular values up to a share of the largest, and how many others there are.

    Their directions are taken out of the sides, and added to r. So the gradient is a solve's, which ties do not upset.
    """
    u, s, vh = svd(r.detach())
    kept = s > rcond * s[0]
    dropped = where(kept, 0, u)
    return solve(r + dropped @ vh, sides - dropped @ (dropped.mT.conj() @ sides)), kept.sum(dtype=_dtypes.int32)


def _check_shapes(x: Tensor, y: Tensor, *weights: Tensor) -> None:
    """These are TypeErrors in NumPy. A Program's free sizes are compared when it runs."""
    if x.ndim != 1 or is_empty(x.shape):
        raise TypeError(f"polyfit: x must be a vector that is not empty, got shape {x.shape}")
    for name, item, ranks in ("y", y, (1, 2)), *(("w", w, (1,)) for w in weights):
        if item.ndim not in ranks or (is_known((x.size, item.shape[0])) and item.shape[0] != x.size):
            raise TypeError(f"polyfit: {name} must have an entry for each of {x.size} points, got shape {item.shape}")


def polyfit(
    x: TensorLike,
    y: TensorLike,
    deg: int,
    rcond: float | None = None,
    full: bool = False,
    w: TensorLike | None = None,
    cov: bool | Literal["unscaled"] = False,
) -> Any:
    """Return the polynomial of a degree that minimises the squares of `w * (y - polyval(p, x))`, for each column of y.

    `full` adds the residuals, the rank, the singular values and `rcond`, and `cov` adds the covariance, as in NumPy.
    Outside a graph, too low a rank gives NumPy's RankWarning. The gradient then holds the lost directions fixed.
    """
    if isinstance(deg, Symbol) or deg < 0:
        raise ValueError(f"polyfit: deg must be a known integer that is not negative, got {deg!r}")
    given, count = [x, y] if w is None else [x, y, w], int(deg) + 1
    _check_shapes(*(tensors := as_tensors("polyfit", given, apart=True)))
    dtype = _dtypes.promote("polyfit", [*(literals.type_of("polyfit", item) for item in given), float])
    real, size, is_eager = _dtypes.real_of(dtype), tensors[0].size, not interpreters.is_tracing()
    if cov and cov != "unscaled" and not full and size <= count:
        raise ValueError(f"polyfit: to scale the covariance needs more than {count} points, got {size}")
    if rcond is None:
        rcond = size * float(finfo(tensors[0].dtype if _dtypes.is_inexact(tensors[0].dtype) else _dtypes.float64).eps)
    points, values, *weights = (
        asarray(item, _dtypes.promote("polyfit", [own.dtype, _dtypes.float64]), device=own.device)
        for item, own in zip(given, tensors, strict=True)
    )
    powers, sides = vander(points, count).T, values.T if values.ndim == 2 else values[None]
    if weights:
        powers, sides = powers * weights[0], sides * weights[0]
    scales = _norms(powers)
    triangle, misses = _triangulated(concat([powers / scales, sides]), count)
    r, cutoff = triangle[:, :count], asarray(rcond, _dtypes.float64, device=triangle.device)
    r = r if powers.dtype.kind == "c" else r.real
    solution, rank = _shortest_solution(r, triangle[:, count:], where(cutoff < 0, 2.0**-53, cutoff))
    result = astype(solution / scales if values.ndim == 2 else (solution / scales)[:, 0], dtype, copy=False)
    lacks_rank = is_eager and bool(rank < count)
    if lacks_rank and not full:
        warnings.warn("polyfit: the fit may be poorly conditioned", np.exceptions.RankWarning, stacklevel=3)
    if not full and not cov:
        return result
    residuals = (misses * adjoint(misses)).real.sum(1)
    if full:
        residuals = residuals[:0] if lacks_rank or size <= count else residuals
        return result, astype(residuals, real), rank, astype(svdvals(r)[: min(size, count)], real), rcond
    root = inv(r) / scales
    covariance = (root @ root.mT.conj())[..., None] * (1 if cov == "unscaled" else residuals / (size - count))
    return result, astype(
        covariance if values.ndim == 2 else covariance[..., 0], dtype if r.dtype.kind == "c" else real
    )
