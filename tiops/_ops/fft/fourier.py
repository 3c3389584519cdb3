"""The three Fourier transforms from which the rest are made. SciPy computes them on the CPU, and kernels on a GPU.

Their input has been cut to its `lengths` already, and they pad it. Each is linear, so its gradient is its adjoint: the
opposite transform, with the same scale.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from typing import Any, Literal, TypeAlias

from numpy.typing import NDArray

from tiops import _dtypes, _shapes
from tiops._backends.gpu.fft.plan import Array, Side, Transform, plan_transforms
from tiops._dispatch import promotion
from tiops._dispatch.apply import apply, as_tensor
from tiops._dispatch.kinds.array import LibraryCall, launched
from tiops._dispatch.op import Signature
from tiops._dtypes import DType
from tiops._ops.create.conversion import astype
from tiops._ops.create.filled import positions
from tiops._ops.elementwise.comparison import where
from tiops._ops.elementwise.parts import real
from tiops._ops.shape.views import sliced
from tiops._runtime.engine import cpu_threads
from tiops._runtime.memory.limits import check_fits
from tiops._shapes import AxisLike, Shape
from tiops._tensor.tensor import Layout, Tensor, TensorLike

Norm: TypeAlias = Literal["backward", "ortho", "forward"]
Axes: TypeAlias = tuple[int, ...]
Kind: TypeAlias = Literal["fft", "rfft", "hfft"]  # from complex terms, from real ones, or from a Hermitian half

# The norm under which the opposite transform has the same scale.
OPPOSITE: dict[Norm, Norm] = {"backward": "forward", "ortho": "ortho", "forward": "backward"}
_INVERSES = {"fft": "ifft", "rfft": "ihfft", "hfft": "irfft"}  # SciPy's names for each kind with the other sign


def in_scipy(name: str, x: NDArray[Any], **options: Any) -> Any:
    return getattr(import_module("scipy.fft"), name)(x, workers=cpu_threads(), **options)


def working_dtype(op: str, dtype: DType) -> DType:
    return _dtypes.widened(promotion.inexact(op, [dtype])[1])


def forward_scale(norm: Norm, points: int) -> float:
    return 1.0 if norm == "backward" else 1 / points if norm == "forward" else math.sqrt(1 / points)


def resized(shape: Shape, axes: Axes, sizes: Sequence[int]) -> Shape:
    changed = dict(zip(axes, sizes, strict=True))
    return tuple(changed.get(axis, size) for axis, size in enumerate(shape))


def cut(x: Tensor, sizes: dict[int, int]) -> Tensor:
    """Cut the axes that are longer than a size."""
    if any(x.shape[axis] > size for axis, size in sizes.items()):
        return sliced(x, {axis: slice(size) for axis, size in sizes.items()})
    return x


def _rule(kind: Kind, op: str, x: Layout, *, axes: Axes, lengths: Shape, **params: Any) -> Signature:
    dtype = working_dtype(op, x.dtype)
    result = _dtypes.real_of(dtype) if kind == "hfft" else _dtypes.complex_of(dtype)
    sizes = (*lengths[:-1], lengths[-1] // 2 + 1) if kind == "rfft" else lengths
    return Signature((dtype,), result, resized(x.shape, axes, sizes))


def _on_cpu(kind: Kind, x: NDArray[Any], *, axes: Axes, lengths: Shape, norm: Norm, inverse: bool) -> Any:
    return in_scipy(f"{_INVERSES[kind] if inverse else kind}n", x, s=lengths, axes=axes, norm=norm)


def _on_gpu(
    kind: Kind, x: Layout, *, axes: Axes, lengths: Shape, norm: Norm, inverse: bool
) -> Callable[[Tensor], Tensor] | None:
    """An inverse is the conjugate of the forward transform of the conjugate."""
    _, dtype, shape, _ = _rule(kind, kind, x, axes=axes, lengths=lengths)
    if x.device == "cpu":
        check_fits(kind, "cpu", dtype, math.prod(shape))  # SciPy pads first, and would not say why it failed
        return None
    whole, hermitian = Side(is_conjugated=inverse), Side(is_conjugated=inverse, is_hermitian=True)
    *others, last = (Transform(axis, n, shape[axis], whole, whole) for axis, n in zip(axes, lengths, strict=True))
    if kind == "hfft":
        transforms = [*others, last._replace(source=hermitian._replace(order="mirrored"), is_real=True)]
    else:
        transforms = [last if x.dtype.kind == "c" else last._replace(target=hermitian), *others]
    scale = forward_scale(OPPOSITE[norm] if inverse else norm, math.prod(lengths))
    launch, out = (
        plan_transforms(kind, x.device, Array(*x[1:]), transforms, scale),
        Layout.dense(x.device, dtype, shape),
    )
    return lambda tensor: launched(launch, [tensor], out)[0]


def _gradient(kind: Kind, g: Tensor, shape: Shape, axes: Axes, lengths: Shape, norm: Norm, inverse: bool) -> Tensor:
    opposite = _OPS["rfft" if kind == "hfft" else "fft"]
    result = apply(opposite, g, axes=axes, lengths=lengths, norm=OPPOSITE[norm], inverse=not inverse)
    result = cut(result, {axis: shape[axis] for axis in axes})
    if kind != "hfft":
        return real(result) if kind == "rfft" else result
    # Each term stands for its mirror image too, unless it is its own.
    index = positions((shape[axes[-1]], *[1] * (g.ndim - 1 - axes[-1])), _dtypes.int64, g.device)
    return where((index == 0) | (index * 2 == lengths[-1]), result, result + result)


def _record(kind: Kind, name: str) -> LibraryCall:
    return LibraryCall(
        name=name,
        rule=partial(_rule, kind),
        function=partial(_on_cpu, kind),
        kernels=partial(_on_gpu, kind),
        gradients={
            "x": lambda g, shape, axes, lengths, norm, inverse: _gradient(kind, g, shape, axes, lengths, norm, inverse)
        },
    )


_OPS = {"fft": _record("fft", "fft"), "rfft": _record("rfft", "rfft"), "hfft": _record("hfft", "irfft")}


def parse_norm(op: str, norm: Norm | None) -> Norm:
    if norm is not None and norm not in tuple(OPPOSITE):
        raise ValueError(f"{op}: norm must be 'backward', 'ortho' or 'forward', got {norm!r}")
    return norm or "backward"


def parse_lengths(
    op: str, x: Tensor, s: Sequence[int] | None, axes: AxisLike, *, halved: bool = False
) -> dict[int, int]:
    """Return the transform's length along each of its axes, in their order. `halved` says that x's last one is."""
    given = None if s is None else _shapes.integers(op, "the length", s)
    chosen = _shapes.ordered_axes(
        op, range(-len(x.shape if given is None else given), 0) if axes is None else axes, x.ndim
    )
    lengths = {axis: x.shape[axis] for axis in chosen}
    if given is not None:
        if len(given) != len(chosen):
            raise ValueError(f"{op}: s {given} and axes {axes} differ in length")
        lengths.update((axis, n) for axis, n in zip(chosen, given, strict=True) if n != -1)
    elif halved and chosen:
        lengths[chosen[-1]] = 2 * (lengths[chosen[-1]] - 1)
    if min(lengths.values(), default=1) < 1:
        raise ValueError(f"{op}: a transform needs at least one point, got lengths {tuple(lengths.values())}")
    return lengths


def transform(
    op: str, kind: Kind, x: TensorLike, s: Sequence[int] | None, axes: AxisLike, norm: Norm | None, *, inverse: bool
) -> Tensor:
    tensor, norm = as_tensor(op, x), parse_norm(op, norm)
    if kind == "rfft" and tensor.dtype.kind == "c":
        raise TypeError(f"{op}: needs real input, got {tensor.dtype}; use fft or fftn, or take the real part")
    if not (lengths := parse_lengths(op, tensor, s, axes, halved=kind == "hfft")):
        if kind != "fft":
            raise ValueError(f"{op}: needs at least one axis to transform")
        return astype(tensor, _dtypes.complex_of(working_dtype(op, tensor.dtype)))
    *_, last = lengths
    tensor = cut(tensor, {**lengths, last: lengths[last] // 2 + 1} if kind == "hfft" else lengths)
    return apply(_OPS[kind], tensor, axes=tuple(lengths), lengths=tuple(lengths.values()), norm=norm, inverse=inverse)
