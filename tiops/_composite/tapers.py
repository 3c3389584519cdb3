"""Window functions, which taper a signal. They are symmetric, computed in float64, and rounded once."""

import math
from collections.abc import Callable

from tiops import _dtypes, _shapes
from tiops._dispatch.inputs import device_of
from tiops._dtypes import DTypeLike
from tiops._ops.create.conversion import asarray
from tiops._ops.create.filled import positions
from tiops._ops.elementwise.exponential import exp
from tiops._ops.elementwise.powers import sqrt
from tiops._ops.elementwise.trigonometric import sin
from tiops._ops.special.bessel import i0e
from tiops._runtime.places import DeviceLike
from tiops._tensor.tensor import Tensor, TensorLike


def _window(
    op: str, size: int, profile: Callable[[Tensor], Tensor], dtype: DTypeLike | None, device: DeviceLike | None
) -> Tensor:
    """A profile takes the distance from the nearer end, which is 1 in the middle. So the tails keep their digits."""
    (count,), chosen = _shapes.integers(op, "M", [size]), _dtypes.default if dtype is None else _dtypes.parse(op, dtype)
    gaps = max(count - 1, 1)
    offsets = abs(positions(max(count, 0), _dtypes.float64, device) * 2 - (count - 1))
    return profile((gaps - offsets) / gaps).astype(chosen, copy=False)


def _raised_cosine(t: Tensor) -> Tensor:
    return sin(t * (math.pi / 2)) ** 2


def bartlett(M: int, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None) -> Tensor:
    """Return a triangle of M points, with zeros at its ends."""
    return _window("bartlett", M, lambda t: t, dtype, device)


def hanning(M: int, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None) -> Tensor:
    """Return Hann's window of M points: `0.5 - 0.5 cos(a)`, as `a` goes once round."""
    return _window("hanning", M, _raised_cosine, dtype, device)


def hamming(M: int, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None) -> Tensor:
    """Return Hamming's window of M points: `0.54 - 0.46 cos(a)`, as `a` goes once round."""
    return _window("hamming", M, lambda t: 0.08 + 0.92 * _raised_cosine(t), dtype, device)


def blackman(M: int, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None) -> Tensor:
    """Return Blackman's window of M points: `0.42 - 0.5 cos(a) + 0.08 cos(2a)`, as `a` goes once round."""
    return _window("blackman", M, lambda t: (hann := _raised_cosine(t)) * (0.36 + 0.64 * hann), dtype, device)


def kaiser(M: int, beta: TensorLike, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None) -> Tensor:
    """Return Kaiser's window of M points, which a larger beta narrows. No beta overflows, and it has a gradient."""

    def profile(t: Tensor) -> Tensor:
        width, height = abs(asarray(beta, _dtypes.float64, device=t.device)), sqrt(t * (2 - t))
        return i0e(width * height) / i0e(width) * exp(-width * ((1 - t) ** 2 / (1 + height)))

    return _window("kaiser", M, profile, dtype, device or device_of([beta]))
