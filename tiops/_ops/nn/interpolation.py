"""The windows of `interpolate` along one axis. Their weights are found on the host, in float64."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiops._backends.windows import Runs
from tiops._ops.nn.windows import Recipe


def keys_cubic(distance: Any, is_near: Any, slope: float = -0.75) -> Any:
    """Return Keys's kernel at a distance in [0, 1], or else in [1, 2]. At 1 it has some slope."""
    if is_near:
        return (distance - 1) * (((slope + 2) * distance - 1) * distance - 1)
    return slope * (distance - 1) * (distance - 2) * (distance - 2)


def _cubic(distance: NDArray[Any], slope: float) -> Any:
    return np.where(distance < 1, keys_cubic(distance, True, slope), keys_cubic(distance, False, slope))


def _lanczos(distance: NDArray[Any]) -> Any:
    return np.where((distance % 1 == 0) & (distance > 0), 0, np.sinc(distance) * np.sinc(distance / 3))


class _Filter(NamedTuple):
    radius: int
    function: Callable[[NDArray[Any]], Any]  # of a distance up to that

    def __call__(self, offsets: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(np.where(abs(offsets) < self.radius, self.function(abs(offsets)), 0))


_TRIANGLE = _Filter(1, lambda distance: 1 - distance)
_PLAIN = {"linear": _TRIANGLE, "cubic": _Filter(2, partial(_cubic, slope=-0.75))}
_SMOOTHING = {"linear": _TRIANGLE, "cubic": _Filter(2, partial(_cubic, slope=-0.5)), "lanczos": _Filter(3, _lanczos)}


@dataclass(frozen=True)
class Nearest(Recipe):
    ratio: float  # inputs for each output
    is_centred: bool

    def runs(self) -> Runs:
        """PyTorch's float32 decides the ties, as far as that holds a position."""
        real: Any = np.float32 if max(self.size, self.count) < 2**22 else np.float64
        places = (np.arange(self.count, dtype=real) + real(self.is_centred / 2)) * real(self.ratio)
        return Runs(np.minimum(places.astype(np.int64), self.size - 1), np.ones(self.count, np.int64))


def _weighted(firsts: NDArray[Any], ends: NDArray[Any], weights: NDArray[Any]) -> Runs:
    return Runs(firsts, ends - firsts, weights=weights.ravel(), starts=np.arange(len(firsts)) * weights.shape[1])


@dataclass(frozen=True)
class Interpolated(Recipe):
    """Beyond its ends, the input repeats them."""

    ratio: float
    kind: str
    align_corners: bool

    def runs(self) -> Runs:
        outputs, kernel, shift = np.arange(self.count), _PLAIN[self.kind], 0 if self.align_corners else 0.5
        places = (outputs + shift) * self.ratio - shift
        if self.align_corners:  # so that the last is exact
            places = outputs * (self.size - 1) / max(self.count - 1, 1)
        taps = np.floor(places).astype(np.int64)[:, None] + np.arange(1 - kernel.radius, 1 + kernel.radius)
        inside, weights = taps.clip(0, self.size - 1), np.zeros(taps.shape)
        np.add.at(weights, (outputs[:, None], inside - inside[:, :1]), kernel(places[:, None] - taps))
        return _weighted(inside[:, 0], inside[:, -1] + 1, weights)


@dataclass(frozen=True)
class Antialiased(Recipe):
    """The filter widens with the ratio, and the part of it that meets the input is scaled to a sum of 1."""

    ratio: float
    kind: str

    def runs(self) -> Runs:
        kernel, stretch = _SMOOTHING[self.kind], max(self.ratio, 1)
        centres, reach = (np.arange(self.count) + 0.5) * self.ratio, kernel.radius * stretch
        firsts = (centres - reach + 0.5).astype(np.int64).clip(0, self.size - 1)
        ends = (centres + reach + 0.5).astype(np.int64).clip(firsts + 1, self.size)
        taps = firsts[:, None] + np.arange(min(2 * math.ceil(reach) + 1, self.size))
        weights = np.where(taps < ends[:, None], kernel((taps + 0.5 - centres[:, None]) / stretch), 0)
        totals = weights.sum(1, keepdims=True)
        return _weighted(firsts, ends, weights / np.where(totals, totals, 1))
