"""The generator's distributions of integers, which are int64 unless `integers` is told otherwise."""

import builtins
from typing import Any

import numpy as np

from tiops import _dtypes, _shapes
from tiops._composite.random.gammas import Gamma
from tiops._composite.random.parameters import (
    COUNT,
    PROBABILITY,
    REAL,
    Rule,
    Sampler,
    Size,
    enforced,
    is_traced,
)
from tiops._dispatch.inputs import device_of
from tiops._dispatch.symbols import example_of
from tiops._dtypes import DType, DTypeLike, bool_, int64, uint64
from tiops._math.random.rejection import LARGEST_RATE
from tiops._ops.create.conversion import asarray
from tiops._ops.random import standard
from tiops._ops.random.sampling import RANDINT
from tiops._tensor.tensor import Tensor, TensorLike

MOST_ITEMS = 10**9  # NumPy's limit for hypergeometric draws

_RATE = REAL.but("{0} < 0 or {0} is NaN", lambda x: ~(x >= 0)).but("{0} value too large", lambda x: x > LARGEST_RATE)
_CHANCE = REAL.but("{0} <= 0, {0} > 1 or {0} is NaN", lambda x: ~((x > 0) & (x <= 1)))
_UNDER_ONE = REAL.but("{0} < 0, {0} >= 1 or {0} is NaN", lambda x: ~((x >= 0) & (x < 1)))
_OVER_ONE = REAL.but("{0} <= 1 or {0} is NaN", lambda x: ~(x > 1))
_SUCCESSES = REAL.but("{0} <= 0 or {0} is NaN", lambda x: ~(x > 0))
_ITEMS = COUNT.but(f"both ngood and nbad must be less than {MOST_ITEMS}", lambda x: x >= MOST_ITEMS)
_ENOUGH_ITEMS = Rule("ngood + nbad < nsample", lambda ngood, nbad, nsample: ngood + nbad < nsample)
_FITS = Rule("n too large or p too small", lambda n, p: (1 - p) / p * (n + 10 * n**0.5) > LARGEST_RATE)


def _bound(name: str, given: Any, beyond: int, dtype: DType, device: str) -> Any:
    """Return `given - beyond`, which must be one of a dtype's values, in 64 bits. Floats are truncated, as in NumPy."""
    least, most = (0, 1) if dtype is bool_ else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))
    least, most, wide = least + beyond, most + beyond, uint64 if dtype is uint64 else int64
    if is_traced(given):
        value: Any = asarray(given, int64 if type(example_of(given)) is float else None, device=device)
        value = value.astype(uint64 if value.dtype is uint64 else int64, copy=False)
    elif isinstance(given, np.ndarray) and given.dtype.kind in "iu":
        value = given
    else:  # in Python's integers, since a bound may be 2**64
        value = np.asarray(np.frompyfunc(int, 1, 1)(np.asarray(given, object)), object)
    if value.dtype != object:
        least, most = max(least, np.iinfo(value.dtype).min), min(most, np.iinfo(value.dtype).max)
    under = f"low is out of bounds for {dtype}" if name == "low" else _order(beyond).message
    for rule in Rule(under, lambda x: x < least), Rule(f"{name} is out of bounds for {dtype}", lambda x: x > most):
        (value,) = enforced("integers", rule, device, value)
    value = value - beyond if beyond else value
    return value.astype(wide, copy=False) if isinstance(value, Tensor) else np.asarray(value, wide)


def _order(beyond: int) -> Rule:
    return Rule("low >= high" if beyond else "low > high", lambda low, top: low > top)


class Discrete(Sampler):
    def integers(
        self,
        low: TensorLike,
        high: TensorLike | None = None,
        size: Size = None,
        dtype: DTypeLike = np.int64,
        endpoint: bool = False,
    ) -> Tensor:
        """Draw evenly from [low, high), or from [0, low) without `high`. With `endpoint`, the range is closed."""
        chosen = int64 if dtype is int else _dtypes.parse("integers", dtype)
        if _dtypes.kind(chosen) not in "biu":
            raise TypeError(f"integers: unsupported dtype {chosen}; it draws integers and booleans")
        low, high = (0, low) if high is None else (low, high)
        device, beyond = device_of([low, high]), int(not endpoint)
        if size is not None and 0 in _shapes.parse_shape("integers", size):  # NumPy takes any range then
            low, high = 0, 1
        bounds = _bound("low", low, 0, chosen, device), _bound("high", high, beyond, chosen, device)
        draw = self._draws("integers", size, device, *(bound.shape for bound in bounds))
        first, last = (bound.astype(uint64) for bound in enforced("integers", _order(beyond), device, *bounds))
        with np.errstate(over="ignore"):
            return draw(RANDINT, first[()], last - first, dtype=chosen)

    def bytes(self, length: int) -> builtins.bytes:
        """Return random bytes, on the host."""
        (count,) = _shapes.parse_shape("bytes", (length,))
        return self.integers(0, 2**64, -(-count // 8), uint64).numpy().astype("<u8").tobytes()[:count]

    def binomial(self, n: TensorLike, p: TensorLike, size: Size = None) -> Tensor:
        """Count the successes in `n` trials, each with the chance `p`."""
        draw, n, p = self._start("binomial", size, n=(n, COUNT), p=(p, PROBABILITY))
        return draw(standard.BINOMIAL, n, p, dtype=int64)

    def negative_binomial(self, n: TensorLike, p: TensorLike, size: Size = None) -> Tensor:
        """Count the failures before `n` successes, each with the chance `p`. `n` need not be whole."""
        draw, n, chance = self._start("negative_binomial", size, _FITS, n=(n, _SUCCESSES), p=(p, _CHANCE))
        return draw(standard.POISSON, Gamma.drawn(draw, n).value() * ((1 - chance) / chance), dtype=int64)

    def poisson(self, lam: TensorLike = 1.0, size: Size = None) -> Tensor:
        """Count independent events, of which `lam` are expected."""
        draw, lam = self._start("poisson", size, lam=(lam, _RATE))
        return draw(standard.POISSON, lam, dtype=int64)

    def geometric(self, p: TensorLike, size: Size = None) -> Tensor:
        """Count the trials up to and with the first success, each with the chance `p`."""
        draw, p = self._start("geometric", size, p=(p, _CHANCE))
        return draw(standard.GEOMETRIC, p, dtype=int64)

    def hypergeometric(self, ngood: TensorLike, nbad: TensorLike, nsample: TensorLike, size: Size = None) -> Tensor:
        """Count the good items among `nsample` that are drawn without replacement."""
        given = {"ngood": (ngood, _ITEMS), "nbad": (nbad, _ITEMS), "nsample": (nsample, COUNT)}
        draw, *counts = self._start("hypergeometric", size, _ENOUGH_ITEMS, **given)
        return draw(standard.HYPERGEOMETRIC, *counts, dtype=int64)

    def logseries(self, p: TensorLike, size: Size = None) -> Tensor:
        """Draw k >= 1 with a probability in proportion to `p**k / k`."""
        draw, p = self._start("logseries", size, p=(p, _UNDER_ONE))
        return draw(standard.LOGSERIES, p, dtype=int64)

    def zipf(self, a: TensorLike, size: Size = None) -> Tensor:
        """Draw k >= 1 with a probability in proportion to `k**-a`, as far as int64 goes."""
        draw, a = self._start("zipf", size, a=(a, _OVER_ONE))
        return draw(standard.ZIPF, a, dtype=int64)
