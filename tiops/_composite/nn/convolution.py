"""Convolutions and their transposes. As in PyTorch, they are correlations: the filter is not flipped."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

from tiops import _dtypes, _shapes
from tiops._composite.parts import as_float, beside
from tiops._dispatch.apply import apply
from tiops._ops.create.conversion import astype
from tiops._ops.nn.convolution import CONVOLUTION, TRANSPOSED, Convolution, Sliding
from tiops._ops.shape.views import reshape
from tiops._shapes import Shape, ShapeLike
from tiops._tensor.tensor import Tensor, TensorLike

Padding: TypeAlias = ShapeLike | Literal["valid", "same"]


def for_each_axis(op: str, name: str, given: ShapeLike, rank: int, least: int) -> Shape:
    """Return an integer for each axis in space, from those or from one for all."""
    numbers = _shapes.integers(op, name, given)
    if len(numbers) not in (1, rank):
        raise ValueError(f"{op}: {name} must be one integer or {rank}, got {given!r}")
    if any(number < least for number in numbers):
        raise ValueError(f"{op}: {name} must be at least {least}, got {given!r}")
    return (numbers * rank)[:rank]


def check_rank(op: str, x: Tensor, rank: int) -> None:
    if x.ndim - rank not in (1, 2):
        raise ValueError(f"{op}: the input needs {rank + 2} axes, or {rank + 1} without a batch, got shape {x.shape}")


def _operands(op: str, rank: int, input: TensorLike, weight: TensorLike, groups: int) -> tuple[Tensor, Tensor, int]:
    x = as_float(op, input)
    w, (count,) = as_float(op, beside(op, weight, x)), _shapes.integers(op, "groups", groups)
    check_rank(op, x, rank)
    if w.ndim != rank + 2 or any(size < 1 for size in w.shape[2:]):
        raise ValueError(f"{op}: the weight needs two axes of channels and {rank} with taps, got shape {w.shape}")
    if count < 1 or w.shape[0] % count:
        raise ValueError(f"{op}: groups must be positive and divide the weight's first size, {w.shape[0]}; got {count}")
    return x, w, count


def _layer(
    op: str, kind: Convolution, x: Tensor, w: Tensor, bias: TensorLike | None, groups: int, along: Sequence[Sliding]
) -> Tensor:
    rank, dtype = len(along), _dtypes.promote(op, [x.dtype, w.dtype])
    w = reshape(astype(w, dtype, copy=False), (groups, w.shape[0] // groups, *w.shape[1:]))
    taken, made = (w.shape[2], w.shape[1]) if kind is CONVOLUTION else w.shape[1:3]
    *batch, channels = x.shape[:-rank]
    if channels != groups * taken:
        raise ValueError(f"{op}: the weight takes {groups * taken} channels, but the input's shape is {x.shape}")
    x = reshape(astype(x, dtype, copy=False), (*(batch or [1]), groups, taken, *x.shape[-rank:]))
    out = apply(kind, w, x, along=tuple(along))
    out = reshape(out, (*batch, groups * made, *out.shape[3:]))
    if bias is not None:
        shift = as_float(op, beside(op, bias, x))
        if shift.shape != (groups * made,):
            raise ValueError(f"{op}: bias must have shape ({groups * made},), got {shift.shape}")
        out, dtype = out + reshape(shift, (groups * made, *[1] * rank)), _dtypes.promote(op, [dtype, shift.dtype])
    return astype(out, dtype, copy=False)


def _convolved(
    rank: int,
    input: TensorLike,
    weight: TensorLike,
    bias: TensorLike | None,
    stride: ShapeLike,
    padding: Padding,
    dilation: ShapeLike,
    groups: int,
) -> Tensor:
    x, w, count = _operands(op := f"conv{rank}d", rank, input, weight, groups)
    strides, dilations = for_each_axis(op, "stride", stride, rank, 1), for_each_axis(op, "dilation", dilation, rank, 1)
    reaches = [gap * (taps - 1) for gap, taps in zip(dilations, w.shape[2:], strict=True)]
    if not isinstance(padding, str):
        added = [2 * width for width in for_each_axis(op, "padding", padding, rank, 0)]
    elif padding == "valid" or (padding == "same" and max(strides) == 1):
        added = [0] * rank if padding == "valid" else reaches
    else:
        raise ValueError(f"{op}: padding must be integers, 'valid', or 'same' if the stride is 1; got {padding!r}")
    along = []
    for step, gap, more, reach, size, taps in zip(
        strides, dilations, added, reaches, x.shape[-rank:], w.shape[2:], strict=True
    ):
        if size + more <= reach:
            raise ValueError(f"{op}: a window of {reach + 1} does not fit in {size + more}, the padded input's size")
        along.append(Sliding(step, gap, more // 2, size, taps, (size + more - reach - 1) // step + 1))
    return _layer(op, CONVOLUTION, x, w, bias, count, along)


def _transposed(
    rank: int,
    input: TensorLike,
    weight: TensorLike,
    bias: TensorLike | None,
    stride: ShapeLike,
    padding: ShapeLike,
    output_padding: ShapeLike,
    groups: int,
    dilation: ShapeLike,
) -> Tensor:
    x, w, count = _operands(op := f"conv_transpose{rank}d", rank, input, weight, groups)
    given = (
        ("stride", stride, 1),
        ("dilation", dilation, 1),
        ("padding", padding, 0),
        ("output_padding", output_padding, 0),
    )
    numbers = (for_each_axis(op, name, value, rank, least) for name, value, least in given)
    along = []
    for step, gap, before, extra, responses, taps in zip(*numbers, x.shape[-rank:], w.shape[2:], strict=True):
        if extra >= max(step, gap):
            raise ValueError(f"{op}: output_padding must be under the stride or the dilation, got {output_padding!r}")
        size = (responses - 1) * step - 2 * before + gap * (taps - 1) + extra + 1
        if size < 1 or responses < 1:
            raise ValueError(f"{op}: an input of shape {x.shape} and padding {padding!r} leave no output")
        along.append(Sliding(step, gap, before, size, taps, responses))
    return _layer(op, TRANSPOSED, x, w, bias, count, along)


def conv1d(
    input: TensorLike,
    weight: TensorLike,
    bias: TensorLike | None = None,
    stride: ShapeLike = 1,
    padding: Padding = 0,
    dilation: ShapeLike = 1,
    groups: int = 1,
) -> Tensor:
    """Slide filters of shape `(K, C / groups, k)` over an input `(N, C, L)`, which may lack N."""
    return _convolved(1, input, weight, bias, stride, padding, dilation, groups)


def conv2d(
    input: TensorLike,
    weight: TensorLike,
    bias: TensorLike | None = None,
    stride: ShapeLike = 1,
    padding: Padding = 0,
    dilation: ShapeLike = 1,
    groups: int = 1,
) -> Tensor:
    """Slide filters of shape `(K, C / groups, kH, kW)` over an input `(N, C, H, W)`, which may lack N."""
    return _convolved(2, input, weight, bias, stride, padding, dilation, groups)


def conv3d(
    input: TensorLike,
    weight: TensorLike,
    bias: TensorLike | None = None,
    stride: ShapeLike = 1,
    padding: Padding = 0,
    dilation: ShapeLike = 1,
    groups: int = 1,
) -> Tensor:
    """Slide filters of shape `(K, C / groups, kD, kH, kW)` over an input `(N, C, D, H, W)`, which may lack N."""
    return _convolved(3, input, weight, bias, stride, padding, dilation, groups)


def conv_transpose1d(
    input: TensorLike,
    weight: TensorLike,
    bias: TensorLike | None = None,
    stride: ShapeLike = 1,
    padding: ShapeLike = 0,
    output_padding: ShapeLike = 0,
    groups: int = 1,
    dilation: ShapeLike = 1,
) -> Tensor:
    """Return the gradient of `conv1d` in its input. The weight has the shape `(C, K / groups, k)`."""
    return _transposed(1, input, weight, bias, stride, padding, output_padding, groups, dilation)


def conv_transpose2d(
    input: TensorLike,
    weight: TensorLike,
    bias: TensorLike | None = None,
    stride: ShapeLike = 1,
    padding: ShapeLike = 0,
    output_padding: ShapeLike = 0,
    groups: int = 1,
    dilation: ShapeLike = 1,
) -> Tensor:
    """Return the gradient of `conv2d` in its input. The weight has the shape `(C, K / groups, kH, kW)`."""
    return _transposed(2, input, weight, bias, stride, padding, output_padding, groups, dilation)


def conv_transpose3d(
    input: TensorLike,
    weight: TensorLike,
    bias: TensorLike | None = None,
    stride: ShapeLike = 1,
    padding: ShapeLike = 0,
    output_padding: ShapeLike = 0,
    groups: int = 1,
    dilation: ShapeLike = 1,
) -> Tensor:
    """Return the gradient of `conv3d` in its input. The weight has the shape `(C, K / groups, kD, kH, kW)`."""
    return _transposed(3, input, weight, bias, stride, padding, output_padding, groups, dilation)
