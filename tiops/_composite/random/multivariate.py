"""The generator's distributions of vectors.

They work with the vector's axis in front, so that each step runs along the draws. Sums are written out, since the
order of a reduction or of a matrix product differs between devices.
"""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from tiops._composite.random.discrete import MOST_ITEMS
from tiops._composite.random.gammas import Gamma
from tiops._composite.random.parameters import (
    COUNT,
    PROBABILITY,
    REAL,
    Domain,
    Draws,
    Parameter,
    Rule,
    Sampler,
    Size,
    enforced,
    placed,
    read,
)
from tiops._dispatch.inputs import device_of
from tiops._dispatch.interpreters import is_tracing
from tiops._dtypes import float64, int64
from tiops._ops.create.filled import zeros
from tiops._ops.elementwise.checks import checked
from tiops._ops.elementwise.clipping import maximum
from tiops._ops.elementwise.comparison import where
from tiops._ops.elementwise.powers import sqrt
from tiops._ops.index.take import take
from tiops._ops.random import standard
from tiops._ops.reduce import extremes
from tiops._ops.shape.joining import concat, stack
from tiops._ops.shape.views import broadcast_to, copy, diagonal, moveaxis
from tiops._tensor.tensor import Tensor, TensorLike

_CONCENTRATION = REAL.but("{0} < 0", lambda x: x < 0)
_COLORS = Domain(dtype=int64).but("{0} must be nonnegative", lambda x: x < 0)
_AT_MOST_ONE = Rule("sum(pvals[:-1]) > 1.0", lambda pvals: pvals[..., :-1].sum(-1, keepdims=True) > 1 + 1e-12)
_NOT_A_COVARIANCE = "covariance is not symmetric positive-semidefinite."
_EPSILON = 2.0**-52


def _vectors(op: str, name: str, given: Any, domain: Domain, device: str, *, stacked: bool = False) -> Any:
    vectors = read(op, name, given, domain, device)
    if vectors.ndim != 1 and not (stacked and vectors.ndim):
        raise ValueError(f"{op}: {name} must be a 1-d sequence, got shape {vectors.shape}")
    return vectors


def _in_front(x: Tensor, draw: Draws) -> Tensor:
    """Return vectors with their own axis first, ready to broadcast with the draws."""
    return moveaxis(x, -1, 0).reshape((x.shape[-1], *(1,) * (len(draw.shape) + 1 - x.ndim), *x.shape[:-1]))


def _at_the_back(x: Tensor) -> Tensor:
    return copy(moveaxis(x, 0, -1))


def _zero_row(x: Tensor) -> Tensor:
    return zeros((1, *x.shape[1:]), x.dtype, device=x.device)


def _pairs(x: Tensor) -> tuple[Tensor, Tensor]:
    """Return the even rows and the odd ones, which a row of zeros makes as many."""
    if len(x) % 2:
        x = concat([x, _zero_row(x)])
    return x[0::2], x[1::2]


def _total(x: Tensor) -> Tensor:
    """Return the sum of the rows, as one row."""
    if not len(x):
        return _zero_row(x)
    while len(x) > 1:
        even, odd = _pairs(x)
        x = even + odd
    return x


def _dealt(draw: Draws, count: Parameter, weights: Tensor, split: Callable[..., Tensor]) -> Tensor:
    """Deal a count out to the rows of some weights: first to their pairs, and then within all pairs at once.

    So k rows take log2(k) draws. `split` takes the draws, a pair's count and its two weights, and gives the first's.
    """
    if len(weights) == 1:
        return broadcast_to(draw.tensor(count, int64), (1, *draw.shape))
    even, odd = _pairs(weights)
    both = _dealt(draw, count, even + odd, split)
    first = split(draw._replace(shape=both.shape), both, even, odd)
    return stack([first, both - first], 1).reshape((2 * len(both), *draw.shape))[: len(weights)]


def _by_binomial(draw: Draws, count: Tensor, even: Tensor, odd: Tensor) -> Tensor:
    return draw(standard.BINOMIAL, count, where(odd > 0, even / (even + odd), 1.0), dtype=int64)


def _by_hypergeometric(draw: Draws, count: Tensor, even: Tensor, odd: Tensor) -> Tensor:
    return draw(standard.HYPERGEOMETRIC, even, odd, count, dtype=int64)


def _factor(cov: Tensor) -> tuple[list[Tensor], Tensor, Tensor]:
    """Return columns whose outer products sum to a covariance, what they leave of it, and whether its rank is full.

    This is Cholesky's method. Each pivot is the variable with the largest share of its variance left, so a singular
    matrix is factored stably, whatever the variables' scales.
    """
    symmetric = cov * 0.5 + cov.T * 0.5
    rest, variances, columns = symmetric, diagonal(symmetric).detach(), []
    for _ in range(len(cov)):
        shares = where(variances > 0, diagonal(rest).detach() / variances, 0.0)
        at = extremes.argmax(shares)
        share, row = take(shares, at), take(rest, at, axis=0)
        is_pivot = share > len(cov) * _EPSILON
        column = row / sqrt(where(is_pivot, take(row, at), 1.0))
        # Only in an indefinite matrix can an entry be this large, and there it would grow at each step.
        columns.append(column := where(is_pivot & (column * column <= variances * (share * 2)), column, 0.0))
        rest = rest - column[:, None] * column
    return columns, (rest + (cov - symmetric)).detach(), is_pivot


def _required(op: str, message: str, holds: Tensor, x: Tensor, error: type[Exception]) -> Tensor:
    """As `checked`, but an eager call waits and raises, since programs catch a decomposition's errors."""
    if is_tracing():
        return checked(op, message, holds, x, error)
    if not holds:
        raise error(f"{op}: {message}")
    return x


class Multivariate(Sampler):
    def dirichlet(self, alpha: TensorLike, size: Size = None) -> Tensor:
        """Draw vectors that sum to 1: gamma numbers of the shapes `alpha`, over their sum."""
        op, device = "dirichlet", device_of([alpha])
        if np.isscalar(alpha):
            raise TypeError(f"{op}: alpha must be a sequence, got {alpha!r}")
        given, draw = _vectors(op, "alpha", alpha, _CONCENTRATION, device), self._draws(op, size, device)
        shapes, draw = _in_front(placed(op, given, device), draw), draw._replace(shape=(len(given), *draw.shape))
        may_be_small = isinstance(given, Tensor) or (given < 1).any()
        gammas = Gamma.drawn(draw, shapes, may_be_small=may_be_small).per(
            2.0 ** len(given).bit_length()
        )  # to be summed
        if not (may_be_small and len(given)):
            return _at_the_back(gammas.base / _total(gammas.base))
        parts = gammas.value(extremes.max(gammas.exponent.detach(), 0, keepdims=True))
        return _at_the_back(where(shapes == 0, 0.0, parts / _total(parts)))

    def multinomial(self, n: TensorLike, pvals: TensorLike, size: Size = None) -> Tensor:
        """Count each outcome of `n` trials. The last outcome has the chance that the other `pvals` leave."""
        op, device = "multinomial", device_of([n, pvals])
        count, chances = (
            read(op, "n", n, COUNT, device),
            _vectors(op, "pvals", pvals, PROBABILITY, device, stacked=True),
        )
        if not chances.shape[-1]:
            raise ValueError(f"{op}: the last dimension of pvals must be greater than 0")
        draw = self._draws(op, size, device, count.shape, chances.shape[:-1])
        (chances,) = enforced(op, _AT_MOST_ONE, device, chances)
        others = _in_front(placed(op, chances, device).detach(), draw)[:-1]
        weights = concat([others, maximum(1 - _total(others), 0.0)])
        return _at_the_back(_dealt(draw, placed(op, count, device), weights, _by_binomial))

    def multivariate_hypergeometric(
        self, colors: TensorLike, nsample: int, size: Size = None, method: str = "marginals"
    ) -> Tensor:
        """Count each colour among `nsample` items that are drawn without replacement. Both methods are one here."""
        op, device = "multivariate_hypergeometric", device_of([colors, nsample])
        if method not in ("count", "marginals"):
            raise ValueError(f'{op}: method must be "count" or "marginals", got {method!r}')
        counts, taken = given = [x if isinstance(x, Tensor) else np.asarray(x) for x in (colors, nsample)]
        if taken.ndim or any(x.dtype.kind not in "iu" and math.prod(x.shape) for x in given):
            raise ValueError(f"{op}: colors must be a sequence of integers, and nsample an integer")
        counts = _vectors(op, "colors", counts.astype(int64), _COLORS, device)
        taken = read(op, "nsample", taken.astype(int64), COUNT, device)
        for rule in (
            Rule(f"sum(colors) must be less than {MOST_ITEMS}", lambda x, _: x.astype(float64).sum() >= MOST_ITEMS),
            Rule("nsample must not exceed the sum of colors", lambda x, taken: x.sum() < taken),
        ):
            counts, taken = enforced(op, rule, device, counts, taken)
        draw = self._draws(op, size, device)
        if not len(counts):
            return zeros((*draw.shape, 0), int64, device=device)
        weights = _in_front(placed(op, counts, device), draw)
        return _at_the_back(_dealt(draw, placed(op, taken, device), weights, _by_hypergeometric))

    def multivariate_normal(
        self,
        mean: TensorLike,
        cov: TensorLike,
        size: Size = None,
        check_valid: str = "warn",
        tol: float = 1e-8,
        *,
        method: str = "svd",
    ) -> Tensor:
        """Draw normal vectors. Every method factors `cov` in one way, and "cholesky" refuses a singular one.

        A warning needs the values, so where they are traced, "warn" raises as "raise" does.
        """
        op, device = "multivariate_normal", device_of([mean, cov])
        if method not in ("svd", "eigh", "cholesky"):
            raise ValueError(f"{op}: method must be 'svd', 'eigh' or 'cholesky', got {method!r}")
        if check_valid not in ("warn", "raise", "ignore"):
            raise ValueError(f"{op}: check_valid must be 'warn', 'raise' or 'ignore', got {check_valid!r}")
        centre, matrix = _vectors(op, "mean", mean, REAL, device), read(op, "cov", cov, REAL, device)
        if matrix.shape != centre.shape * 2 or not len(centre):
            raise ValueError(f"{op}: cov must be square and as long as mean, got {matrix.shape} and {centre.shape}")
        finite = Rule("cov must be finite", lambda x: ~(abs(x) < math.inf), np.linalg.LinAlgError)
        centre, matrix = (placed(op, x, device) for x in (centre, *enforced(op, finite, device, matrix)))
        columns, rest, is_definite = _factor(matrix)
        if method == "cholesky":
            centre = _required(op, "cov is not positive definite", is_definite, centre, np.linalg.LinAlgError)
        elif check_valid != "ignore":
            is_valid = extremes.all(abs(rest) <= (abs(matrix.detach()) + 1) * tol)
            if check_valid == "raise" or is_tracing():
                centre = _required(op, _NOT_A_COVARIANCE, is_valid, centre, ValueError)
            elif not is_valid:
                warnings.warn(_NOT_A_COVARIANCE, RuntimeWarning, stacklevel=3)
        draw = self._draws(op, size, device)
        normals, total = draw._replace(shape=(len(centre), *draw.shape))(standard.NORMAL), _in_front(centre, draw)
        for column, z in zip(columns, normals, strict=True):
            total = total + _in_front(column, draw) * z
        return _at_the_back(total)
