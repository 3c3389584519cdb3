"""Resizing, which goes one axis at a time."""

import math
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from tiops import _shapes
from tiops._composite.nn.convolution import for_each_axis
from tiops._composite.nn.pooling import adaptive_means, check_planes
from tiops._composite.parts import as_float, as_real
from tiops._ops.create.conversion import astype, single_at_least
from tiops._ops.nn.interpolation import Antialiased, Interpolated, Nearest
from tiops._ops.nn.pooling import window_sums
from tiops._ops.nn.windows import Adaptive, Recipe
from tiops._shapes import Shape, ShapeLike
from tiops._tensor.tensor import Tensor, TensorLike
from tiops._transforms.autograd import escapes

Mode: TypeAlias = Literal["nearest", "nearest-exact", "area", "linear", "bilinear", "trilinear", "bicubic", "lanczos"]

_OP = "interpolate"
_UNWEIGHTED = "nearest", "nearest-exact", "area"
_WEIGHTED = {  # the filter, and the axes in space
    "linear": ("linear", 1),
    "bilinear": ("linear", 2),
    "trilinear": ("linear", 3),
    "bicubic": ("cubic", 2),
    "lanczos": ("lanczos", 2),
}


def _check_mode(mode: str, shape: Shape, align_corners: bool | None, antialias: bool) -> None:
    if mode not in (*_UNWEIGHTED, *_WEIGHTED):
        raise ValueError(f"{_OP}: unknown mode {mode!r}; use one of {', '.join(map(repr, (*_UNWEIGHTED, *_WEIGHTED)))}")
    if not 3 <= len(shape) <= 5:
        raise ValueError(f"{_OP}: the input needs a batch, channels and one to three axes in space, got shape {shape}")
    if mode in _WEIGHTED and len(shape) != (needed := _WEIGHTED[mode][1] + 2):
        raise ValueError(f"{_OP}: mode {mode!r} needs an input with {needed} axes, got shape {shape}")
    if mode in _UNWEIGHTED and align_corners is not None:
        raise ValueError(f"{_OP}: align_corners must be None for mode {mode!r}, got {align_corners!r}")
    if antialias and mode not in ("bilinear", "bicubic", "lanczos"):
        raise ValueError(f"{_OP}: antialias is for the modes 'bilinear', 'bicubic' and 'lanczos', got {mode!r}")
    if mode == "lanczos" and (align_corners or not antialias):
        raise ValueError(f"{_OP}: mode 'lanczos' needs antialias, and takes no align_corners")


def _factors(given: Any, rank: int) -> list[float]:
    escapes.check(f"{_OP}: scale_factor", given, "pass a number", on_tape=True)
    items = given if isinstance(given, list | tuple) or getattr(given, "ndim", 0) > 0 else [given] * rank
    if any(isinstance(item, str | complex | list | tuple | None) for item in items):
        raise TypeError(f"{_OP}: scale_factor must be a real number or a sequence of those, got {given!r}")
    factors = [*map(float, items)]
    if len(factors) != rank or not all(0 < factor < 2**63 for factor in factors):
        raise ValueError(f"{_OP}: scale_factor must be one positive number or {rank}, under 2**63; got {given!r}")
    return factors


def _windows(
    size: int, count: int, factor: float | None, mode: str, align_corners: bool, antialias: bool
) -> Recipe | None:
    """An axis that keeps its size is left alone, whatever its factor. PyTorch's plain cubic is the exception."""
    if size == count and (factor in (None, 1) or align_corners or antialias or mode != "bicubic"):
        return None
    ratio = (size - 1) / max(count - 1, 1) * (count > 1) if align_corners else 1 / factor if factor else size / count
    if mode in _UNWEIGHTED:
        return Nearest(size, count, ratio, mode == "nearest-exact")
    kind, _ = _WEIGHTED[mode]
    return Antialiased(size, count, ratio, kind) if antialias else Interpolated(size, count, ratio, kind, align_corners)


def interpolate(
    input: TensorLike,
    size: ShapeLike | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: Mode = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resize the one to three axes that follow an input's batch and channels, to a size or by a factor."""
    x = (as_real if mode in ("nearest", "nearest-exact") else as_float)(_OP, input)
    _check_mode(mode, x.shape, align_corners, antialias)
    sizes = check_planes(_OP, x, rank := x.ndim - 2).shape[2:]
    if (size is None) == (scale_factor is None) or (size is not None and recompute_scale_factor):
        raise ValueError(f"{_OP}: give either size or scale_factor, and recompute_scale_factor only with the latter")
    factors: Sequence[Any] = [None] * rank if scale_factor is None else _factors(scale_factor, rank)
    if size is None:
        size = [math.floor(own * factor) for own, factor in zip(sizes, factors, strict=True)]
    elif isinstance(size, list | tuple) and len(size) != rank:
        raise ValueError(f"{_OP}: size must be one integer or {rank}, got {size!r}")
    counts = for_each_axis(_OP, "the result's size", _shapes.integers(_OP, "size", size), rank, 1)
    if mode == "area":
        return adaptive_means(x, [*map(Adaptive, sizes, counts)])
    given = zip(sizes, counts, [None] * rank if recompute_scale_factor else factors, strict=True)
    along = [_windows(*own, mode, bool(align_corners), antialias) for own in given]
    return astype(window_sums(single_at_least(x), along), x.dtype, copy=not any(along))
