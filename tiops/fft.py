"""Discrete Fourier transforms with NumPy's arguments, and cosine and sine transforms with SciPy's. All have gradients.

Kernels compute them on a GPU, and `scipy.fft` on the CPU. Single and double precision are kept, 16-bit floats are
transformed in single precision, and integers in the default float dtype.
"""

from collections.abc import Sequence

from tiops import _dtypes, _shapes
from tiops._dispatch.apply import as_tensor
from tiops._dtypes import DTypeLike
from tiops._ops.create.filled import positions
from tiops._ops.elementwise.comparison import where
from tiops._ops.fft import cosine, fourier
from tiops._ops.fft.fourier import Norm
from tiops._ops.shape.repeating import roll
from tiops._runtime.devices import resolve
from tiops._runtime.places import DeviceLike
from tiops._shapes import AxisLike
from tiops._tensor.tensor import Tensor, TensorLike

__all__ = [
    "dct",
    "dctn",
    "dst",
    "dstn",
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "idct",
    "idctn",
    "idst",
    "idstn",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "ihfft",
    "irfft",
    "irfft2",
    "irfftn",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
]


def _one(op: str, n: int | None, axis: int) -> tuple[Sequence[int] | None, Sequence[int]]:
    """Return the length and axis of a one-dimensional transform as those of an n-dimensional one."""
    if n is not None and _shapes.integers(op, "n", [n])[0] < 1:
        raise ValueError(f"{op}: a transform needs at least one point, got n={n}")
    return None if n is None else [n], [axis]


def fft(x: TensorLike, /, n: int | None = None, axis: int = -1, norm: Norm | None = "backward") -> Tensor:
    """Return the transform along an axis, which is first cut or padded with zeros to n points."""
    return fourier.transform("fft", "fft", x, *_one("fft", n, axis), norm, inverse=False)


def ifft(x: TensorLike, /, n: int | None = None, axis: int = -1, norm: Norm | None = "backward") -> Tensor:
    """Return the inverse of `fft`."""
    return fourier.transform("ifft", "fft", x, *_one("ifft", n, axis), norm, inverse=True)


def rfft(x: TensorLike, /, n: int | None = None, axis: int = -1, norm: Norm | None = "backward") -> Tensor:
    """Return the first `n // 2 + 1` terms of a real signal's transform. The rest are their conjugates."""
    return fourier.transform("rfft", "rfft", x, *_one("rfft", n, axis), norm, inverse=False)


def irfft(x: TensorLike, /, n: int | None = None, axis: int = -1, norm: Norm | None = "backward") -> Tensor:
    """Return the real signal of n points whose `rfft` is x. By default n is even."""
    return fourier.transform("irfft", "hfft", x, *_one("irfft", n, axis), norm, inverse=True)


def hfft(x: TensorLike, /, n: int | None = None, axis: int = -1, norm: Norm | None = "backward") -> Tensor:
    """Return the real transform, of n points, of the Hermitian signal whose first half is x."""
    return fourier.transform("hfft", "hfft", x, *_one("hfft", n, axis), norm, inverse=False)


def ihfft(x: TensorLike, /, n: int | None = None, axis: int = -1, norm: Norm | None = "backward") -> Tensor:
    """Return the inverse of `hfft`."""
    return fourier.transform("ihfft", "rfft", x, *_one("ihfft", n, axis), norm, inverse=True)


def fftn(
    x: TensorLike, /, s: Sequence[int] | None = None, axes: AxisLike = None, norm: Norm | None = "backward"
) -> Tensor:
    """Return the transform over some axes, by default all, which are first cut or padded to the sizes s."""
    return fourier.transform("fftn", "fft", x, s, axes, norm, inverse=False)


def ifftn(
    x: TensorLike, /, s: Sequence[int] | None = None, axes: AxisLike = None, norm: Norm | None = "backward"
) -> Tensor:
    """Return the inverse of `fftn`."""
    return fourier.transform("ifftn", "fft", x, s, axes, norm, inverse=True)


def rfftn(
    x: TensorLike, /, s: Sequence[int] | None = None, axes: AxisLike = None, norm: Norm | None = "backward"
) -> Tensor:
    """Return `fftn` of a real signal, with the last of the axes halved as in `rfft`."""
    return fourier.transform("rfftn", "rfft", x, s, axes, norm, inverse=False)


def irfftn(
    x: TensorLike, /, s: Sequence[int] | None = None, axes: AxisLike = None, norm: Norm | None = "backward"
) -> Tensor:
    """Return the real signal of sizes s whose `rfftn` is x."""
    return fourier.transform("irfftn", "hfft", x, s, axes, norm, inverse=True)


def fft2(
    x: TensorLike, /, s: Sequence[int] | None = None, axes: AxisLike = (-2, -1), norm: Norm | None = "backward"
) -> Tensor:
    """Return the transform over two axes."""
    return fourier.transform("fft2", "fft", x, s, axes, norm, inverse=False)


def ifft2(
    x: TensorLike, /, s: Sequence[int] | None = None, axes: AxisLike = (-2, -1), norm: Norm | None = "backward"
) -> Tensor:
    """Return the inverse of `fft2`."""
    return fourier.transform("ifft2", "fft", x, s, axes, norm, inverse=True)


def rfft2(
    x: TensorLike, /, s: Sequence[int] | None = None, axes: AxisLike = (-2, -1), norm: Norm | None = "backward"
) -> Tensor:
    """Return `fft2` of a real signal, with the last of the axes halved as in `rfft`."""
    return fourier.transform("rfft2", "rfft", x, s, axes, norm, inverse=False)


def irfft2(
    x: TensorLike, /, s: Sequence[int] | None = None, axes: AxisLike = (-2, -1), norm: Norm | None = "backward"
) -> Tensor:
    """Return the real signal of sizes s whose `rfft2` is x."""
    return fourier.transform("irfft2", "hfft", x, s, axes, norm, inverse=True)


def dct(
    x: TensorLike,
    type: int = 2,
    n: int | None = None,
    axis: int = -1,
    norm: Norm | None = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    orthogonalize: bool | None = None,
) -> Tensor:
    """Return the cosine transform of a type from 1 to 4 along an axis, which is first cut or padded to n points.

    `orthogonalize` weights the end terms so that the matrix is orthogonal, and is the default if the norm is "ortho".
    `overwrite_x` and `workers` are SciPy's hints, and have no effect.
    """
    return cosine.transform("dct", x, type, *_one("dct", n, axis), norm, orthogonalize)


def idct(
    x: TensorLike,
    type: int = 2,
    n: int | None = None,
    axis: int = -1,
    norm: Norm | None = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    orthogonalize: bool | None = None,
) -> Tensor:
    """Return the inverse of `dct`."""
    return cosine.transform("idct", x, type, *_one("idct", n, axis), norm, orthogonalize)


def dst(
    x: TensorLike,
    type: int = 2,
    n: int | None = None,
    axis: int = -1,
    norm: Norm | None = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    orthogonalize: bool | None = None,
) -> Tensor:
    """Return the sine transform, with the arguments of `dct`."""
    return cosine.transform("dst", x, type, *_one("dst", n, axis), norm, orthogonalize)


def idst(
    x: TensorLike,
    type: int = 2,
    n: int | None = None,
    axis: int = -1,
    norm: Norm | None = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    orthogonalize: bool | None = None,
) -> Tensor:
    """Return the inverse of `dst`."""
    return cosine.transform("idst", x, type, *_one("idst", n, axis), norm, orthogonalize)


def dctn(
    x: TensorLike,
    type: int = 2,
    s: Sequence[int] | None = None,
    axes: AxisLike = None,
    norm: Norm | None = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    orthogonalize: bool | None = None,
) -> Tensor:
    """Return `dct` over some axes, by default all, which are first cut or padded to the sizes s."""
    return cosine.transform("dctn", x, type, s, axes, norm, orthogonalize)


def idctn(
    x: TensorLike,
    type: int = 2,
    s: Sequence[int] | None = None,
    axes: AxisLike = None,
    norm: Norm | None = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    orthogonalize: bool | None = None,
) -> Tensor:
    """Return the inverse of `dctn`."""
    return cosine.transform("idctn", x, type, s, axes, norm, orthogonalize)


def dstn(
    x: TensorLike,
    type: int = 2,
    s: Sequence[int] | None = None,
    axes: AxisLike = None,
    norm: Norm | None = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    orthogonalize: bool | None = None,
) -> Tensor:
    """Return `dst` over some axes, by default all, which are first cut or padded to the sizes s."""
    return cosine.transform("dstn", x, type, s, axes, norm, orthogonalize)


def idstn(
    x: TensorLike,
    type: int = 2,
    s: Sequence[int] | None = None,
    axes: AxisLike = None,
    norm: Norm | None = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    orthogonalize: bool | None = None,
) -> Tensor:
    """Return the inverse of `dstn`."""
    return cosine.transform("idstn", x, type, s, axes, norm, orthogonalize)


def _frequencies(op: str, n: int, d: float, dtype: DTypeLike | None, device: DeviceLike | None) -> Tensor:
    chosen = _dtypes.get_default_dtype() if dtype is None else _dtypes.parse(op, dtype)
    if _dtypes.kind(chosen) != "f":
        raise TypeError(f"{op}: dtype must be a real float, got {chosen}")
    if (count := _shapes.integers(op, "n", [n])[0]) < 1:
        raise ValueError(f"{op}: a transform needs at least one point, got n={n}")
    index = positions(count if op == "fftfreq" else count // 2 + 1, _dtypes.int64, resolve(op, device))
    cycles = where(index * 2 < count, index, index - count) if op == "fftfreq" else index
    return (cycles.astype(_dtypes.float64) * (1.0 / (count * d))).astype(chosen, copy=False)


def fftfreq(n: int, /, d: float = 1.0, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None) -> Tensor:
    """Return the frequency of each term of `fft`, for n samples that are d apart."""
    return _frequencies("fftfreq", n, d, dtype, device)


def rfftfreq(n: int, /, d: float = 1.0, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None) -> Tensor:
    """Return the frequency of each term of `rfft`, for n samples that are d apart."""
    return _frequencies("rfftfreq", n, d, dtype, device)


def _shifted(op: str, x: TensorLike, axes: AxisLike, direction: int) -> Tensor:
    tensor = as_tensor(op, x)
    chosen = _shapes.parse_axes(op, axes, tensor.ndim)
    return roll(tensor, [direction * (tensor.shape[axis] // 2) for axis in chosen], chosen)


def fftshift(x: TensorLike, /, axes: AxisLike = None) -> Tensor:
    """Move the zero frequency to the middle of some axes, by default all."""
    return _shifted("fftshift", x, axes, 1)


def ifftshift(x: TensorLike, /, axes: AxisLike = None) -> Tensor:
    """Undo `fftshift`."""
    return _shifted("ifftshift", x, axes, -1)
