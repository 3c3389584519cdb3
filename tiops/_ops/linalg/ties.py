"""The gradient of a decomposition where values are equal.

Their vectors turn freely, and a loss that has a derivative ignores that. So the rule's quotient of the turning by the
values' gap is 0 / 0. L'Hôpital's rule gives the limit, from how the vectors' gradient changes as the values move apart.
"""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cache, reduce
from typing import Any, NamedTuple, Protocol, TypeAlias

import ml_dtypes

from tiops import _dtypes
from tiops._dispatch.apply import apply
from tiops._dispatch.interpreters import is_recording
from tiops._dispatch.kinds.array import LibraryCall
from tiops._dispatch.kinds.elementwise import Elementwise
from tiops._dispatch.op import Rule
from tiops._dtypes import DType
from tiops._errors import GradientError
from tiops._ops.create.conversion import astype
from tiops._ops.create.filled import positions, zeros_like
from tiops._ops.elementwise.checks import checked
from tiops._ops.elementwise.clipping import clip
from tiops._ops.elementwise.comparison import less_equal, where
from tiops._ops.elementwise.floating import isfinite, isnan
from tiops._ops.linalg.lapack import lapack_op
from tiops._ops.linalg.matrices import as_column, as_factor, as_row, on_diagonal, quotient_or_zero
from tiops._tensor.tensor import Layout, Tensor

_ROUNDINGS = 16  # how many epsilons of the largest value apart LAPACK may leave equal ones
_MOST_NOISE = 0.004  # relative; the root of a 16-bit epsilon would hide a true change


VectorsRule: TypeAlias = Callable[..., Sequence[Tensor]]

_NO_LIMIT = (
    "at equal values the loss has no gradient, or none that can be found. It must not change as their vectors turn: "
    "multiply those with each other and their weights soon after the call, by ops that have second derivatives, and "
    "not in a later step of a loop"
)
_NO_SECOND = "at equal values a loss that uses the vectors has a first derivative, but no second one"


@dataclass(frozen=True, eq=False, kw_only=True)
class Decomposition(LibraryCall):
    """Its gradient may have no derivative at ties, so no other one's probe passes through it.

    Its two further rules take what the gradient's names.
    """

    ties: Rule | None = None  # if the gradient takes a `probe`: where that may be needed
    vectors: VectorsRule | None = None  # if it has values, at `values_at`: a list of their sets of vectors

    @property
    def values_at(self) -> int:
        """They are the only result, the first of two, or the second of three."""
        return max(len(self.outputs) - 1, 0) // 2


def decomposition(
    *arguments: Any, ties: Rule | None = None, vectors: VectorsRule | None = None, **gradients: Any
) -> Decomposition:
    """As `lapack_op`."""
    op = lapack_op(*arguments, **gradients)
    return Decomposition(**{field.name: getattr(op, field.name) for field in fields(op)}, ties=ties, vectors=vectors)


class Probe(Protocol):
    """Gives the derivatives of `g` in some direction. They are NaN if the loss has no second derivative."""

    name: str  # the op's
    has_rivals: bool  # whether the loss has another decomposition

    def along(self, position: int, direction: Tensor) -> list[Tensor | None]:
        """Move one of the op's results. Values move in every call that decomposes the same matrix."""

    def elsewhere(self, size: Tensor) -> list[Tensor | None]:
        """Move all else that the loss combines with them, each by what changes the loss by about a size."""

    def when(self, flags: Tensor, function: Callable[[], Sequence[Tensor]]) -> Sequence[Tensor] | None:
        """As the evaluator's, but the function may run though no flag is set, if that spares a GPU a wait."""

    def is_varying(self) -> bool:
        """Return whether the gradient that flows in is itself on the tape, as under `jvp`, where it is zero."""

    def generic(self) -> tuple[list[Tensor | None], "Probe"] | None:
        """Return `g` and the probe for an arbitrary gradient in place of such a one. A `while_loop` allows none."""

    def recorded(self, flag: Tensor) -> "Probe":
        """Return a probe whose answers are on the tape, and are zero unless a flag is set."""


class Term(NamedTuple):
    """A quotient in a rule. Its parts are linear in `g` and in the values."""

    turning: Tensor
    gaps: Tensor
    size: Tensor  # of the gradients that were added up for the turning


def epsilon(dtype: DType) -> float:
    return float(ml_dtypes.finfo(dtype).eps)


def arbitrary(layout: Layout, seed: int = 0, stride: int = 1) -> Tensor:
    """Return numbers between -1 and 1, of which neighbours are far apart: the multiples of an irrational, wrapped."""
    index = positions(layout.shape, _dtypes.int32, layout.device) * stride + (seed + 1)
    real, imag = (astype(index * step, _dtypes.float32) * 2.0**-31 for step in (0x61C88647, 0x6A09E667))
    return astype(real + 1j * imag if layout.dtype.kind == "c" else real, layout.dtype)


def gaps_of(values: Tensor) -> Tensor:
    """Return `values[j] - values[i]`, and infinity on the diagonal."""
    gaps = as_row(values) - as_column(values)
    return where(on_diagonal(gaps), math.inf, gaps)


def largest(x: Tensor, axis: Any = None) -> Tensor:
    return abs(x).max(axis) if x.size else abs(x).sum(axis)


def is_close(gaps: Tensor, values: Tensor, eps: float) -> Tensor:
    """Return where a quotient by a gap would lose over two thirds of its digits."""
    bound = as_row(abs(values)) * eps ** (2 / 3) + as_factor(largest(values, -1)) * (_ROUNDINGS * eps)
    return less_equal(abs(gaps), bound)


class _Pairs(NamedTuple):
    """Masks over a term."""

    close: Tensor
    equal: Tensor  # but for a few roundings of their own
    wanted: Tensor  # those whose limit may matter


def _pairs(term: Term, values: Tensor, g_values: Tensor | None, has_rivals: bool, eps: float) -> _Pairs:
    turning, gaps, size = term
    close, equal = is_close(gaps, values, eps), abs(gaps) <= as_row(abs(values)) * (_ROUNDINGS * eps)
    used = close & ((size != 0) | equal)  # a weight of 0 hides a use, but only equal values both have that weight
    if g_values is None:
        return _Pairs(close, equal, close if has_rivals else used)
    # Values also tie if their weights cannot tell them apart, as tiny ones under `exp`.
    alike = abs(turning) + abs(gaps) * as_factor(largest(g_values, -1)) < size * eps ** (2 / 3)
    return _Pairs(close, equal, used | as_row(g_values != 0) & (close | alike))


def quotients(
    terms_of: Callable[[Sequence[Any], Tensor], list[Term]],
    g: Sequence[Tensor | None],
    values: Tensor,
    position: int,
    probe: Probe,
    eps: float,
) -> list[Tensor]:
    """Return the quotient of each term, or its limit at a tie. The values are at a position among the op's results."""
    terms = terms_of(g, values)
    if not values.size or all(item is None for at, item in enumerate(g) if at != position):
        return [zeros_like(term.turning) for term in terms]
    is_varying = probe.is_varying()
    if (generic := probe.generic() if is_varying else (g, probe)) is None:
        return [_refused(probe, is_close(gaps, values, eps), quotient_or_zero(x, gaps)) for x, gaps, _ in terms]
    (g_used, used), values = generic, values.detach()
    fixed = [Term(*map(Tensor.detach, term)) for term in (terms_of(g_used, values) if is_varying else terms)]
    g_values = None if (given := g_used[position]) is None else given.detach()
    pairs = [_pairs(term, values, g_values, probe.has_rivals, eps) for term in fixed]
    tied = reduce(operator.or_, (masks.wanted.any(-2) for masks in pairs), pairs[0].wanted.any(-1))

    def responses(probe: Probe, directions: Sequence[Tensor]) -> Iterable[Sequence[Term]]:
        return zip(*(terms_of(probe.along(position, direction), direction) for direction in directions), strict=True)

    def limits() -> list[Tensor]:
        moved = [*responses(used, _directions(values, tied, eps))]
        size = largest(fixed[0].size) + largest(moved[0][0].size)
        others = terms_of(used.elsewhere(where(size == 0, 1, size)), values)
        return [part for each in zip(pairs, fixed, moved, others, strict=True) for part in _limit(*each, values, eps)]

    if (found := used.when(tied, limits)) is None:
        return [quotient_or_zero(term.turning, term.gaps) for term in terms]
    if is_varying:  # the limit is found again, on the tape, as a linear function of the true gradient
        flag = reduce(operator.or_, (taken.any() for taken in found[::2]))
        slopes = [*map(_slope, responses(probe.recorded(flag), _directions(values, tied, eps)[:-1]))]
    results = []
    for at, ((turning, gaps, _), masks) in enumerate(zip(terms, pairs, strict=True)):
        taken, limit = found[2 * at : 2 * at + 2]
        is_finite = isfinite(fixed[at].turning + (0 if g_values is None else as_row(g_values))).all((-2, -1))
        limit = _refused(probe, isnan(limit) & as_factor(is_finite), limit)  # any other gradient shows its own NaN
        if is_varying:
            limit = where(taken & ~isnan(limit), slopes[at], limit)
        if (anchor := gaps if is_varying else turning)._tracked and is_recording():
            limit = apply(_last_order(probe.name), limit, anchor, taken & masks.close)
        # A constant limit has no derivative, so where the gap allows it, the plain quotient's stands in.
        divisor = where(taken if is_varying else taken & masks.close, math.inf, gaps)
        results.append(quotient_or_zero(turning - where(taken, turning.detach(), 0), divisor) + limit)
    return results


def _refused(probe: Probe, flags: Tensor, x: Tensor) -> Tensor:
    return checked(probe.name, _NO_LIMIT, ~flags, x, GradientError)


@cache
def _last_order(name: str) -> Elementwise:
    """Return the identity on a limit, whose derivative with respect to an `anchor` raises where it is `used`.

    That is 1 at a tie, where only a gradient of zero may arrive, and 2 where one that is not zero has passed.
    """

    def passed(g: Tensor, anchor: Tensor, used: Tensor) -> Tensor:
        return apply(op, g, anchor, where(g == 0, 0, used * 2))

    def refused(g: Tensor, used: Tensor) -> Tensor:
        return checked(name, _NO_SECOND, (used == 0) | (used == 1) & (g == 0), zeros_like(g), GradientError)

    gradients = {"x": passed, "anchor": refused, "used": None}
    op = Elementwise(name=name, inputs=(*gradients,), scalar={"fc": lambda x, anchor, used: x}, gradients=gradients)
    return op


def _directions(values: Tensor, tied: Tensor, eps: float) -> list[Tensor]:
    """Return directions as large as the values, so that each response is about as large as `g`. The last is a check.

    In one direction, two of n values move only 1 / n apart, which 16 bits cannot afford. Each further one doubles that.
    """
    count = max(values.shape[-1] - 1, 1).bit_length() if eps > _MOST_NOISE**2 else 1
    # They are positive, so that no two add up to 0.
    shares = [(arbitrary(values._layout, stride=1 << doubling) + 1.25) / 2.25 for doubling in range(count)]
    return [where(tied, _top(values) * part, 0) for part in (*shares, shares[0] * shares[0])]


def _steepest(moved: Sequence[Term]) -> Term:
    """Return each pair's derivatives in the direction that moves it furthest apart."""

    def steeper(one: Term, other: Term) -> Term:
        return Term(*(where(abs(other.gaps) > abs(one.gaps), b, a) for a, b in zip(one, other, strict=True)))

    return reduce(steeper, moved)


def _slope(moved: Sequence[Term]) -> Tensor:
    return quotient_or_zero(*_steepest(moved)[:2])


def _top(values: Tensor) -> Tensor:
    top = as_column(largest(values, -1))
    return where(top == 0, 1, top)


def _limit(
    pairs: _Pairs, term: Term, moved: Sequence[Term], others: Term, values: Tensor, eps: float
) -> tuple[Tensor, Tensor]:
    """Return where a term is 0 / 0 but for rounding, and its limit there: NaN if that depends on the direction.

    After the term come its derivatives along the `_directions` of the values, and along one of everything else.
    """
    first, second = _steepest(moved[:-1]), moved[-1]
    near, far, limit = eps ** (2 / 3), eps**0.5, quotient_or_zero(first.turning, first.gaps)
    noise = as_factor(largest(term.size, (-2, -1))) * near
    vanishes = abs(term.turning - limit * term.gaps) <= noise + abs(limit) * as_row(abs(values)) * near
    # The directions differ by the weights' curvature, which may be as large as the plain quotient's error.
    doubt = clip(quotient_or_zero(term.size * (4 * eps), abs(term.turning)), far, 0.1)
    agrees = abs(second.turning - limit * second.gaps) <= noise + (first.size + second.size) * doubt
    # If all else moves the turning, it is 0 only by a coincidence, as when the weights come from another call.
    spread = as_factor(largest(first.size + others.size, (-2, -1))) * (4 * abs(term.gaps) / as_row(_top(values)) + eps)
    is_alone = abs(others.turning) <= others.size * min(far, _MOST_NOISE + eps) + spread
    is_known = vanishes & agrees & is_alone
    is_noise = where(is_alone, abs(term.turning) <= term.size * eps, pairs.equal | (abs(term.turning) <= noise))
    taken = pairs.wanted & (is_known | is_noise & pairs.close | (term.gaps == 0))
    return taken, where(taken, where(is_known, limit, math.nan), 0)
