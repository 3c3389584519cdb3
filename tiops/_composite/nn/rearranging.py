"""Layers that only move or repeat elements, and `fold`, which adds up what `unfold` repeats."""

import math
from collections.abc import Sequence
from typing import Literal

from tiops import _dtypes, _shapes
from tiops._composite.nn.convolution import for_each_axis
from tiops._composite.nn.pooling import check_planes, sliding
from tiops._composite.parts import as_float
from tiops._dispatch.apply import as_tensor
from tiops._dispatch.symbols import Symbol
from tiops._ops.create.conversion import astype, single_at_least
from tiops._ops.nn.pooling import window_sums
from tiops._ops.nn.windows import Patches, Regular, transposed
from tiops._ops.shape import repeating
from tiops._ops.shape.views import flip, moveaxis, reshape, sliced, swapaxes
from tiops._shapes import ShapeLike
from tiops._tensor.tensor import Tensor, TensorLike
from tiops._transforms.autograd.custom import custom_vjp

_NUMPYS_MODES: dict[str, repeating.Mode] = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def _cropped(x: Tensor, widths: Sequence[Sequence[int]]) -> Tensor:
    ends = {axis: slice(max(-before, 0), min(after, 0) or None) for axis, (before, after) in enumerate(widths)}
    return sliced(x, ends) if any(min(pair) < 0 for pair in widths) else x


def _unextended(g: Tensor, widths: Sequence[tuple[int, int]], mode: str) -> Tensor:
    """Add each margin to the elements that it repeats, in place. Through `tiops.pad`, each would cost a whole pass."""
    total = astype(g, _dtypes.widened(g.dtype))
    for axis, (before, after) in enumerate(widths):
        for side, own, other in (total, before, after), (flip(total, axis), after, before):
            if own:
                margin = sliced(side, {axis: slice(own)})
                parts = {"reflect": slice(own, 0, -1), "replicate": slice(1), "circular": slice(-own, None)}
                source = sliced(sliced(side, {axis: slice(own, -other or None)}), {axis: parts[mode]})
                source += margin.sum(axis, keepdims=True) if mode == "replicate" else margin
        total = sliced(total, {axis: slice(before, -after or None)})
    return astype(total, g.dtype)


@custom_vjp
def _extended(x: Tensor, widths: Sequence[tuple[int, int]], mode: str) -> Tensor:
    return repeating.pad(x, widths, _NUMPYS_MODES[mode])


_extended.defvjp(
    lambda x, *others: (_extended(x, *others), others), lambda others, g: (_unextended(g, *others), None, None)
)


def pad(
    input: TensorLike,
    pad: ShapeLike,
    mode: Literal["constant", "reflect", "replicate", "circular"] = "constant",
    value: float | None = None,
) -> Tensor:
    """Extend the last axes by a pair of widths for each, last axis first. A negative width crops."""
    x, numbers = as_tensor("pad", input), _shapes.integers("pad", "pad", pad)
    if mode not in (modes := ("constant", *_NUMPYS_MODES)):
        raise ValueError(f"pad: unknown mode {mode!r}; use one of {', '.join(map(repr, modes))}")
    if len(numbers) % 2 or (rank := len(numbers) // 2) > x.ndim:
        raise ValueError(f"pad: needs two widths for each of up to {x.ndim} axes, got {pad!r}")
    if getattr(value, "ndim", 0) or isinstance(value, list | tuple | str):
        raise TypeError(f"pad: value must be one number, got {value!r}")
    if mode != "constant":
        if isinstance(value, Tensor | Symbol) or value:
            raise ValueError(f"pad: a value is for mode 'constant', got mode {mode!r}")
        if not 1 <= rank <= 3 or x.ndim - rank not in (1, 2):
            raise ValueError(
                f"pad: mode {mode!r} needs widths for each of one to three axes after the channels and any batch, "
                f"got {pad!r} for shape {x.shape}"
            )
        check_planes("pad", x, rank)
    widths = [*[(0, 0)] * (x.ndim - rank), *reversed([*zip(numbers[::2], numbers[1::2], strict=True)])]
    # A reflection or an edge is the whole input's, but a circle is of what the crop leaves.
    crops_first = mode in ("constant", "circular")
    for size, (before, after) in zip(x.shape[x.ndim - rank :], widths[x.ndim - rank :], strict=True):
        left = size + min(before, 0) + min(after, 0) if crops_first else size + before + after
        if min(before, after) < 0 and left < (not crops_first):
            raise ValueError(f"pad: the widths {before} and {after} crop more than an axis of size {size} has")
        if mode in ("reflect", "circular") and max(before, after) > (most := left if crops_first else size - 1):
            raise ValueError(
                f"pad: mode {mode!r} adds at most {most} at each end of this axis, got {before} and {after}"
            )
    added = [(max(before, 0), max(after, 0)) for before, after in widths]
    if mode == "constant":
        return repeating.pad(_cropped(x, widths), added or 0, constant_values=value)
    out: Tensor = _extended(_cropped(x, widths) if crops_first else x, added, mode)
    return out if crops_first else _cropped(out, widths)


def _patches(along: Sequence[Regular]) -> list[Patches]:
    return [Patches(own.size, own.taps * own.count, own) for own in along]


def unfolded(x: Tensor, along: Sequence[Regular]) -> Tensor:
    """Return a tensor in which each of the last axes has become two: the taps, and the windows."""
    sizes = (size for own in along for size in (own.taps, own.count))
    return reshape(window_sums(x, _patches(along)), (*x.shape[: -len(along)], *sizes))


def unfold(
    input: TensorLike, kernel_size: ShapeLike, dilation: ShapeLike = 1, padding: ShapeLike = 0, stride: ShapeLike = 1
) -> Tensor:
    """Return each window of an input `(N, C, H, W)` as a column of a result `(N, C * kH * kW, windows)`."""
    x = check_planes("unfold", as_tensor("unfold", input), 2)
    (*batch, channels), steps = x.shape[:-2], for_each_axis("unfold", "stride", stride, 2, 1)
    rows, columns = along = sliding("unfold", x.shape[-2:], kernel_size, steps, padding, dilation, False)
    out = astype(swapaxes(unfolded(single_at_least(x), along), -3, -2), x.dtype, copy=False)
    return reshape(out, (*batch, channels * rows.taps * columns.taps, rows.count * columns.count))


def fold(
    input: TensorLike,
    output_size: ShapeLike,
    kernel_size: ShapeLike,
    dilation: ShapeLike = 1,
    padding: ShapeLike = 0,
    stride: ShapeLike = 1,
) -> Tensor:
    """Put columns `(N, C * kH * kW, windows)` back in the windows of an image, and add them up where those overlap."""
    x = check_planes("fold", as_float("fold", input), 1)
    sizes = for_each_axis("fold", "output_size", output_size, 2, 1)
    steps = for_each_axis("fold", "stride", stride, 2, 1)
    rows, columns = along = sliding("fold", sizes, kernel_size, steps, padding, dilation, False)
    (*batch, height, count), taps = x.shape, rows.taps * columns.taps
    if height % taps or count != rows.count * columns.count:
        raise ValueError(
            f"fold: the input's shape must end in a multiple of {taps}, the taps, and in {rows.count * columns.count}, "
            f"the windows; got {x.shape}"
        )
    patches, outer = _patches(along), (*batch, height // taps)
    split = reshape(single_at_least(x), (*outer, rows.taps, columns.taps, rows.count, columns.count))
    joined = reshape(swapaxes(split, -3, -2), (*outer, *(own.count for own in patches)))
    return astype(window_sums(joined, [*map(transposed, patches)]), x.dtype, copy=False)


def _with_factor(op: str, input: TensorLike, name: str, given: int) -> tuple[Tensor, int]:
    x, (factor,) = as_tensor(op, input), for_each_axis(op, name, given, 1, 1)
    if x.ndim < 3:
        raise ValueError(f"{op}: the input needs at least three axes, got shape {x.shape}")
    return x, factor


def pixel_shuffle(input: TensorLike, upscale_factor: int) -> Tensor:
    """Spread channels over space: `(..., C * r * r, H, W)` becomes `(..., C, H * r, W * r)`."""
    x, r = _with_factor("pixel_shuffle", input, "upscale_factor", upscale_factor)
    *outer, channels, height, width = x.shape
    if channels % (r * r):
        raise ValueError(f"pixel_shuffle: the channels must be a multiple of {r * r}, got shape {x.shape}")
    outer.append(channels // (r * r))
    split = moveaxis(reshape(x, (*outer, r, r, height, width)), (-4, -3), (-3, -1))
    return reshape(split, (*outer, height * r, width * r), copy=True)


def pixel_unshuffle(input: TensorLike, downscale_factor: int) -> Tensor:
    """Undo `pixel_shuffle`: `(..., C, H * r, W * r)` becomes `(..., C * r * r, H, W)`."""
    x, r = _with_factor("pixel_unshuffle", input, "downscale_factor", downscale_factor)
    *outer, channels, height, width = x.shape
    if height % r or width % r:
        raise ValueError(f"pixel_unshuffle: the last two sizes must be multiples of {r}, got shape {x.shape}")
    split = moveaxis(reshape(x, (*outer, channels, height // r, r, width // r, r)), (-3, -1), (-4, -3))
    return reshape(split, (*outer, channels * r * r, height // r, width // r), copy=True)


def channel_shuffle(input: TensorLike, groups: int) -> Tensor:
    """Interleave some groups of the channels of an input `(N, C, ...)`."""
    x, count = _with_factor("channel_shuffle", input, "groups", groups)
    batch, channels, *space = x.shape
    if channels % count:
        raise ValueError(f"channel_shuffle: groups must divide the {channels} channels, got {count}")
    split = reshape(x, (batch, count, channels // count, math.prod(space)))
    return reshape(swapaxes(split, 1, 2), x.shape, copy=True)
