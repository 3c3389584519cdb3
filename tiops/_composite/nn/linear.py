"""Layers that multiply by a table of weights, or look up its rows."""

import math
from dataclasses import replace
from typing import Any

from tiops import _dtypes, _shapes
from tiops._composite.nn.arguments import norm_order, number, of_shape
from tiops._composite.norms import vector_norm
from tiops._composite.parts import as_float, beside, widened
from tiops._dispatch.apply import apply, as_tensor
from tiops._ops.create.conversion import astype
from tiops._ops.create.filled import full
from tiops._ops.elementwise.checks import checked
from tiops._ops.elementwise.comparison import where
from tiops._ops.elementwise.rules import differentiated_as, strong_product
from tiops._ops.index.assignment import put
from tiops._ops.index.gather_scatter import gather, scatter_add
from tiops._ops.index.positions import Selection, locate
from tiops._ops.linalg.matmul import MATMUL, matmul
from tiops._ops.nn.calling import check_updatable
from tiops._ops.shape.views import expand_dims, reshape
from tiops._shapes import Shape
from tiops._tensor.tensor import Tensor, TensorLike
from tiops._transforms.autograd.modes import no_grad
from tiops._transforms.jit.function import jit


def _transposed_gradient(g: Tensor, x: Tensor, shape: Shape) -> Any:
    """Lay it out as the weight is, so that an optimiser reads both in order."""
    if len(shape) != 2:
        return MATMUL.gradients["y"](g, x, shape)  # type: ignore[misc]
    rows = math.prod(x.shape[:-1])
    return matmul(reshape(g, (rows, shape[1])).mT, reshape(x, (rows, shape[0]))).mT


_BY_TRANSPOSED = replace(MATMUL, gradients={**MATMUL.gradients, "y": _transposed_gradient})


def linear(input: TensorLike, weight: TensorLike, bias: TensorLike | None = None) -> Tensor:
    """Return `input @ weight.T + bias`, for a weight of shape `(out, in)` or `(in,)`."""
    x = as_float("linear", input)
    w = as_float("linear", beside("linear", weight, x))
    if not x.ndim or w.ndim not in (1, 2) or x.shape[-1] != w.shape[-1]:
        raise ValueError(f"linear: needs an input (..., in) and a weight (out, in), got shapes {x.shape} and {w.shape}")
    if bias is None:
        return apply(_BY_TRANSPOSED, x, w.T)
    shift, shape = as_float("linear", beside("linear", bias, x)), (*x.shape[:-1], *w.shape[:-1])
    if not _shapes.broadcasts_to(shift.shape, shape):
        raise ValueError(f"linear: bias must have shape {w.shape[:-1]}, or broadcast to {shape}; got {shift.shape}")
    dtype = _dtypes.promote("linear", [x.dtype, w.dtype, shift.dtype])
    return astype(apply(_BY_TRANSPOSED, widened(x)[0], w.T) + shift, dtype, copy=False)


def bilinear(input1: TensorLike, input2: TensorLike, weight: TensorLike, bias: TensorLike | None = None) -> Tensor:
    """Return `input1 @ weight[k] @ input2 + bias[k]` for each k, over the inputs' last axes."""
    x = as_float(op := "bilinear", input1)
    y, w = (as_float(op, beside(op, item, x)) for item in (input2, weight))
    if not x.ndim or not y.ndim or x.shape[:-1] != y.shape[:-1] or w.shape[1:] != (x.shape[-1], y.shape[-1]):
        got = f"{x.shape}, {y.shape} and {w.shape}"
        raise ValueError(f"{op}: needs inputs (..., m) and (..., n), and a weight (out, m, n); got shapes {got}")
    (count, m, n), shift = w.shape, of_shape(op, "bias", bias, w.shape[:1], x)
    dtype = _dtypes.promote(op, [item.dtype for item in (x, y, w, shift) if item is not None])
    halves = reshape(linear(widened(y)[0], reshape(w, (count * m, n))), (*y.shape[:-1], count, m))
    out = (halves * expand_dims(x, -2)).sum(-1)
    return astype(out if shift is None else out + shift, dtype, copy=False)


_with_share = differentiated_as("embedding", rows=lambda g, share: strong_product(g, share), share=None)


def _rows_at(table: Tensor, indices: Tensor) -> Selection:
    indices = checked("embedding", "an index is negative", indices >= 0, indices, IndexError)
    return locate("embedding", table, 0, [indices])


@jit
def _renormalise(table: Tensor, indices: Tensor, most: float, order: str) -> None:
    chosen = _rows_at(table, indices)
    rows, dtype = widened(gather(table, chosen))
    norms = vector_norm(rows, axis=-1, keepdims=True, ord=float(order))
    put("embedding", table, chosen, astype(where(norms > most, rows * (most / (norms + 1e-7)), rows), dtype))


@jit
def _embedding(table: Tensor, indices: Tensor, padding: int | None, by_frequency: bool) -> Tensor:
    chosen = _rows_at(table, indices)
    rows = gather(table, chosen)
    if by_frequency:
        ones = full(indices.shape, 1, _dtypes.int32, device=rows.device)
        counts = astype(gather(scatter_add(table.shape[:1], chosen, ones), chosen), widened(rows)[0].dtype)
        rows = astype(_with_share(rows.detach(), rows, expand_dims(1 / counts, -1)), rows.dtype, copy=False)
    return rows if padding is None else where(expand_dims(chosen.at == padding, -1), rows.detach(), rows)


def embedding(
    input: TensorLike,
    weight: TensorLike,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """Return the weight's rows at some indices. One that is negative or too large is an IndexError.

    The row at `padding_idx` gets no gradient. With `max_norm`, longer rows among them are first scaled down in place.
    """
    table = as_tensor(op := "embedding", weight)
    indices = beside(op, input, table)
    if indices.dtype.kind not in "iu":
        raise TypeError(f"{op}: the indices must be integers, got {indices.dtype}")
    if table.ndim != 2:
        raise ValueError(f"{op}: weight must have two axes, got shape {table.shape}")
    if sparse:
        raise ValueError(f"{op}: there are no sparse tensors; with sparse=False the gradient has the same values")
    if padding_idx is not None:
        (padding_idx,), count = _shapes.integers(op, "padding_idx", [padding_idx]), table.shape[0]
        if not -count <= padding_idx < count:
            raise ValueError(f"{op}: padding_idx must name one of the weight's {count} rows, got {padding_idx}")
        padding_idx %= count
    if max_norm is not None:
        check_updatable(op, "with max_norm, weight", weight)
        with no_grad():
            _renormalise(
                as_float(op, table),
                indices,
                number(op, "max_norm", max_norm, 0),
                norm_order(op, "norm_type", norm_type),
            )
    return _embedding(table, indices, padding_idx, bool(scale_grad_by_freq))
