"""The three Fourier transforms from which the rest are made. SciPy computes them on the host.

Their input has been cut or padded to length already. Each is linear, so its gradient is its adjoint: the opposite
transform, with the same scale.
"""

from collections.abc import Sequence
from importlib import import_module
from typing import Any, Literal, TypeAlias

from numpy.typing import NDArray

from tiops import _dtypes, _shapes
from tiops._dispatch import promotion
from tiops._dispatch.apply import apply, as_tensor
from tiops._dispatch.kinds.array import LibraryCall
from tiops._dispatch.op import Signature
from tiops._dtypes import DType
from tiops._ops.create.conversion import astype
from tiops._ops.create.filled import positions
from tiops._ops.elementwise.comparison import where
from tiops._ops.elementwise.parts import real
from tiops._ops.shape.repeating import pad
from tiops._ops.shape.views import sliced
from tiops._runtime.engine import cpu_threads
from tiops._shapes import AxisLike, Shape
from tiops._tensor.tensor import Layout, Tensor, TensorLike

Norm: TypeAlias = Literal["backward", "ortho", "forward"]
Axes: TypeAlias = tuple[int, ...]

# The norm under which the opposite transform has the same scale.
OPPOSITE: dict[Norm, Norm] = {"backward": "forward", "ortho": "ortho", "forward": "backward"}


def _scipy(name: str, x: NDArray[Any], **options: Any) -> Any:
    return getattr(import_module("scipy.fft"), name)(x, workers=cpu_threads(), **options)


def _working_dtype(op: str, dtype: DType) -> DType:
    return _dtypes.widened(promotion.inexact(op, [dtype])[1])


def _fitted(x: Tensor, sizes: dict[int, int]) -> Tensor:
    """Cut some axes to a size, or pad them with zeros."""
    if any(x.shape[axis] > size for axis, size in sizes.items()):
        x = sliced(x, {axis: slice(size) for axis, size in sizes.items()})
    missing = [(0, sizes.get(axis, size) - size) for axis, size in enumerate(x.shape)]
    return pad(x, missing) if any(after for _, after in missing) else x


def _complex_rule(op: str, x: Layout, **params: Any) -> Signature:
    dtype = _working_dtype(op, x.dtype)
    return Signature((dtype,), _dtypes.complex_of(dtype), x.shape)


COMPLEX: LibraryCall = LibraryCall(
    name="fft",
    rule=_complex_rule,
    function=lambda x, axes, norm, inverse: _scipy("ifftn" if inverse else "fftn", x, axes=axes, norm=norm),
    gradients={
        "x": lambda g, axes, norm, inverse: apply(COMPLEX, g, axes=axes, norm=OPPOSITE[norm], inverse=not inverse)
    },
)


def _real_rule(op: str, x: Layout, *, axes: Axes, norm: Norm) -> Signature:
    dtypes, dtype, shape, _ = _complex_rule(op, x)
    return Signature(dtypes, dtype, _shapes.resized(shape, axes[-1], shape[axes[-1]] // 2 + 1))


def _real_gradient(g: Tensor, shape: Shape, axes: Axes, norm: Norm) -> Tensor:
    whole = _fitted(g, {axes[-1]: shape[axes[-1]]})
    return real(apply(COMPLEX, whole, axes=axes, norm=OPPOSITE[norm], inverse=True))


REAL = LibraryCall(
    name="rfft",
    rule=_real_rule,
    function=lambda x, axes, norm: _scipy("rfftn", x, axes=axes, norm=norm),
    gradients={"x": _real_gradient},
)


def _hermitian_rule(op: str, x: Layout, *, axes: Axes, norm: Norm, n: int) -> Signature:
    dtype = _dtypes.complex_of(_working_dtype(op, x.dtype))
    return Signature((dtype,), _dtypes.real_of(dtype), _shapes.resized(x.shape, axes[-1], n))


def _hermitian(x: NDArray[Any], *, axes: Axes, norm: Norm, n: int) -> Any:
    return _scipy("irfftn", x, s=[*(x.shape[axis] for axis in axes[:-1]), n], axes=axes, norm=norm)


def _hermitian_gradient(g: Tensor, axes: Axes, norm: Norm, n: int) -> Tensor:
    """Each term stands for its mirror image too, unless it is its own."""
    half = apply(REAL, g, axes=axes, norm=OPPOSITE[norm])
    index = positions((n // 2 + 1, *[1] * (g.ndim - 1 - axes[-1])), _dtypes.int64, g.device)
    return where((index == 0) | (index * 2 == n), half, half + half)


HERMITIAN = LibraryCall(name="irfft", rule=_hermitian_rule, function=_hermitian, gradients={"x": _hermitian_gradient})


def parse_norm(op: str, norm: Norm | None) -> Norm:
    if norm is not None and norm not in tuple(OPPOSITE):
        raise ValueError(f"{op}: norm must be 'backward', 'ortho' or 'forward', got {norm!r}")
    return norm or "backward"


def _lengths(op: str, x: Tensor, s: Sequence[int] | None, axes: AxisLike, *, halved: bool = False) -> dict[int, int]:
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


def _last_axis(op: str, lengths: dict[int, int]) -> int:
    if not lengths:
        raise ValueError(f"{op}: needs at least one axis to transform")
    return list(lengths)[-1]


def of_complex(
    op: str, x: TensorLike, s: Sequence[int] | None, axes: AxisLike, norm: Norm | None, *, inverse: bool
) -> Tensor:
    tensor, scale = as_tensor(op, x), parse_norm(op, norm)
    if not (lengths := _lengths(op, tensor, s, axes)):
        return astype(tensor, _dtypes.complex_of(_working_dtype(op, tensor.dtype)))
    return apply(COMPLEX, _fitted(tensor, lengths), axes=tuple(lengths), norm=scale, inverse=inverse)


def of_real(op: str, x: TensorLike, s: Sequence[int] | None, axes: AxisLike, norm: Norm | None) -> Tensor:
    tensor = as_tensor(op, x)
    if tensor.dtype.kind == "c":
        raise TypeError(f"{op}: needs real input, got {tensor.dtype}; use fft or fftn, or take the real part")
    _last_axis(op, lengths := _lengths(op, tensor, s, axes))
    return apply(REAL, _fitted(tensor, lengths), axes=tuple(lengths), norm=parse_norm(op, norm))


def to_real(op: str, x: TensorLike, s: Sequence[int] | None, axes: AxisLike, norm: Norm | None) -> Tensor:
    tensor = as_tensor(op, x)
    last = _last_axis(op, lengths := _lengths(op, tensor, s, axes, halved=True))
    half = _fitted(tensor, {**lengths, last: lengths[last] // 2 + 1})
    return apply(HERMITIAN, half, axes=tuple(lengths), norm=parse_norm(op, norm), n=lengths[last])
