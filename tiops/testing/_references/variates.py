"""The standard draws of `default_rng` in NumPy: the same random bits, but NumPy's functions and SciPy's densities."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tiops._dispatch.stream import BLOCKS_A_CALL
from tiops._math.random.rejection import ATTEMPT_SHIFT, ATTEMPTS
from tiops._shapes import Shape
from tiops.testing._references.draws import philox_words
from tiops.testing._row import scipy_special


def fraction(bits: Any) -> Any:
    return ((bits >> 12) + 0.5) * 2.0**-52


def _sine(phase: Any) -> Any:
    """Near each zero, the distance to it is taken first."""
    way = phase << 2
    return np.where(phase >> 63, -1, 1) * np.sin(np.pi / 2 * fraction(np.where(phase >> 62 & 1, ~way, way)))


def _box_muller(bits: Any, phase: Any) -> Any:
    return np.sqrt(-2 * np.log(fraction(bits))) * _sine(phase)


def _log_factorials(*counts: Any) -> Any:
    return sum(np.where(count < 0, np.inf, scipy_special().gammaln(np.abs(count) + 1)) for count in counts)


class Variates:
    """Each method is the next draw of one shape."""

    def __init__(self, seed: int, shape: Shape) -> None:
        self._key = int(np.random.SeedSequence(seed).generate_state(1, np.uint64)[0])
        self._shape, self._size, self._offset = shape, math.prod(shape), -BLOCKS_A_CALL

    def _longs(self, count: int, attempt: int = 0) -> Any:
        self._offset += 0 if attempt else BLOCKS_A_CALL
        words = philox_words(self._key, self._offset, 2 * count, attempt << ATTEMPT_SHIFT)
        return words[0::2] << 32 | words[1::2]

    def bits(self) -> Any:
        return self._longs(self._size).reshape(self._shape)

    def halves(self, attempt: int = 0) -> Any:
        return self._longs(2 * self._size, attempt).reshape(-1, 2).T.reshape(2, *self._shape)

    def random(self) -> Any:
        return (self.bits() >> 11) * 2.0**-53

    def exponential(self) -> Any:
        return -np.log(fraction(self.bits()))

    def laplace(self) -> Any:
        bits = self.bits()
        return np.where(bits >> 63, -1, 1) * np.log(fraction(bits << 1))

    def cauchy(self) -> Any:
        phase = self.bits()
        return _sine(phase) / _sine(phase + 2**62)

    def normal(self) -> Any:
        bits, phase = self._longs(self._size + self._size % 2).reshape(-1, 2).T
        pairs = np.stack([_box_muller(bits, phase), _box_muller(bits, phase + 2**62)], 1)
        return pairs.ravel()[: self._size].reshape(self._shape)

    def _first_accepted(self, attempt: Callable[[Any, Any], tuple[Any, Any]]) -> Any:
        result = np.full(self._shape, np.nan)
        for number in range(ATTEMPTS):
            value, accepted = attempt(*self.halves(number))
            result = np.where(np.isnan(result) & accepted, value, result)
            if not np.isnan(result).any():
                break
        return result

    def gamma(self, shape: Any) -> Any:
        def attempt(bits: Any, rest: Any) -> Any:
            z = _box_muller(bits, rest >> 32 << 32)
            v = (1 + z / np.sqrt(9 * d)) ** 3
            return d * v, np.log(fraction(rest << 32)) <= z * z / 2 + d * (1 - v + np.log(v))

        d = np.where(shape < 1, shape + 1, shape) - 1 / 3
        return self._first_accepted(attempt) * np.where(shape < 1, np.exp(-self.exponential() / shape), 1)

    def _count(self, mean: Any, variance: Any, log_mass: Callable[[Any], Any]) -> Any:
        def attempt(u: Any, v: Any) -> Any:
            k = np.floor(mean + 0.5 + (fraction(v) * (below + above) - below) / fraction(u))
            return k, 2 * np.log(fraction(u)) <= log_mass(k) - most

        above = np.sqrt(2 / np.e * (variance + 0.5)) + 1.5 - np.sqrt(3 / np.e)
        below, most = np.minimum(above, mean + 0.5), np.max([log_mass(np.floor(mean) + k) for k in (-1, 0, 1, 2)], 0)
        return self._first_accepted(attempt).astype(np.int64)

    def poisson(self, lam: Any) -> Any:
        return self._count(lam, lam, lambda k: k * np.log(lam) - _log_factorials(k))

    def binomial(self, n: Any, p: Any) -> Any:
        q = np.minimum(p, 1 - p)
        count = self._count(n * q, n * q * (1 - q), lambda k: k * np.log(q / (1 - q)) - _log_factorials(k, n - k))
        return np.where(p > 0.5, n - count, count)

    def hypergeometric(self, good: Any, bad: Any, n: Any) -> Any:
        total = good + bad
        variance = n * good * bad * (total - n) / (total**2 * (total - 1))
        return self._count(n * good / total, variance, lambda k: -_log_factorials(k, good - k, n - k, bad - n + k))

    def zipf(self, a: Any) -> Any:
        def attempt(u: Any, v: Any) -> Any:
            x = np.floor((1 - fraction(u) * (1 - 2.0 ** (63 * (1 - a)))) ** (1 / (1 - a)))
            return x, fraction(v) * x * (1 - (1 + 1 / x) ** (1 - a)) <= 1 - 2 ** (1 - a)

        return self._first_accepted(attempt).astype(np.int64)

    def vonmises(self, kappa: Any) -> Any:
        def attempt(u: Any, v: Any) -> Any:
            x = np.pi * np.minimum(1, (2 * np.e * kappa) ** -0.5) * (2 * fraction(v) - 1) / fraction(u)
            return x, (abs(x) <= np.pi) & (2 * np.log(fraction(u)) <= kappa * (np.cos(x) - 1))

        return self._first_accepted(attempt)
