"""The windows of pooling and of `unfold` along one axis, and the transposes of any that are added up."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tiops._backends.windows import Runs


@dataclass(frozen=True)
class Recipe:
    size: int
    count: int

    def runs(self) -> Runs:
        raise NotImplementedError

    def transposed(self) -> Runs:
        """Return the runs of the gradient. These runs' step must be 1."""
        runs = self.runs()
        covering = runs.covering(self.size)
        if runs.divisors is not None:
            return covering._replace(weights=1 / runs.divisors, starts=covering.firsts)
        if runs.weights is None or runs.starts is None:
            return covering
        most = max(covering.counts.max(), 1)
        outputs = np.minimum(covering.firsts[:, None] + np.arange(most), self.count - 1)
        places = (runs.starts - runs.firsts)[outputs] + np.arange(self.size)[:, None]
        weights = runs.weights.take(places, mode="clip")  # those beyond a count are not read
        return covering._replace(weights=weights.ravel(), starts=np.arange(self.size) * most)


@dataclass(frozen=True)
class Transposed(Recipe):
    original: Recipe

    def runs(self) -> Runs:
        return self.original.transposed()


def transposed(windows: Recipe) -> Recipe:
    return windows.original if isinstance(windows, Transposed) else Transposed(windows.count, windows.size, windows)


@dataclass(frozen=True)
class Regular(Recipe):
    """Window i has tap t at `i * stride + t * dilation - padding`, unless that is outside the input."""

    taps: int
    stride: int
    padding: int
    dilation: int = 1
    divisor: Literal["padded", "unpadded"] | int | None = None  # which elements a mean counts

    def runs(self) -> Runs:
        starts = np.arange(self.count) * self.stride - self.padding
        skipped = np.maximum(-(starts // self.dilation), 0)
        counts = np.minimum((self.size - 1 - starts) // self.dilation + 1, self.taps) - skipped
        runs = Runs(starts + skipped * self.dilation, counts, self.dilation)
        if self.divisor == "padded":
            return runs._replace(divisors=np.minimum(self.size + self.padding - starts, self.taps))
        if self.divisor is None:
            return runs
        return runs._replace(divisors=counts if self.divisor == "unpadded" else np.full(self.count, self.divisor))


@dataclass(frozen=True)
class Adaptive(Recipe):
    """Each window has the elements that meet its even share of the axis."""

    def runs(self) -> Runs:
        edges = np.arange(self.count + 1) * self.size
        firsts = edges[:-1] // self.count
        counts = -(-edges[1:] // self.count) - firsts
        return Runs(firsts, counts, divisors=counts)


@dataclass(frozen=True)
class Patches(Recipe):
    """Copies the first tap of every window, then the second, and so on. Outside the input they are 0."""

    windows: Regular

    def runs(self) -> Runs:
        own = self.windows
        places = (np.arange(own.taps)[:, None] * own.dilation + np.arange(own.count) * own.stride - own.padding).ravel()
        return Runs(places.clip(0, self.size - 1), (places >= 0) & (places < self.size))

    def transposed(self) -> Runs:
        """The taps that meet an element are evenly spaced, and so are their windows."""
        own, common = self.windows, math.gcd(self.windows.stride, self.windows.dilation)
        period, places = own.stride // common, np.arange(self.size) + own.padding
        lowest = np.maximum(-(((own.count - 1) * own.stride - places) // own.dilation), 0)
        highest = np.minimum(places // own.dilation, own.taps - 1)
        phases = places // common % period * pow(own.dilation // common, -1, period)
        taps = lowest + (phases - lowest) % period
        counts = np.where(places % common, 0, np.maximum((highest - taps) // period + 1, 0))
        firsts = taps * own.count + (places - taps * own.dilation) // own.stride
        return Runs(np.where(counts, firsts, 0), counts, period * own.count - own.dilation // common)
