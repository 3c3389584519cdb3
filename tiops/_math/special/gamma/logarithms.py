"""Logarithms as pairs, for the functions whose own logarithm is a sum of terms that are far larger than itself."""

from collections.abc import Sequence

from tiops._math.special.gamma.gamma import log_gamma_or_log
from tiops._scalar.control import Variables, fold, rarely, repeat
from tiops._scalar.floats import Float
from tiops._scalar.pairs import Pair, as_pair, ordered_sum
from tiops._scalar.values import Bool, Int, select

LARGE = 1024.0  # beyond this, a difference of two log gammas would lose digits


def logarithms(
    plain: Sequence[Pair], of_gamma: Sequence[Pair], rise: "Rise | None" = None, *, vectorised: bool = False
) -> list[Pair]:
    """Return log x for some arguments, log gamma(x) for others, and last the value of a `rise`.

    They come from a loop, which compiles quickly. The CPU unrolls it if it is to be `vectorised`.
    """
    arguments = [*plain, *of_gamma, *(rise.arguments if rise else ())]

    def step(k: Int, first: Pair, *rest: Pair) -> list[Pair]:
        wants_log = k < len(plain)
        if rise:
            wants_log |= rise.is_large & (k >= len(plain) + len(of_gamma))
        return [*rest, log_gamma_or_log(first, wants_log)]

    if vectorised:
        results = fold(len(arguments), step, *arguments)
    else:
        queue = Variables(arguments)
        with repeat(len(arguments)) as k:
            queue.values = step(k, *queue.values)
        results = queue.values
    return [*results[:-2], rise.value(*results[-2:])] if rise else [*results]


def is_small(t: Float) -> Bool:
    """Return whether the pair 1 + t would drop digits of t that count."""
    return abs(t) < 2.0 ** -(t.precision.digits // 2)


def small_log1p(t: Float) -> Pair:
    """Return log(1 + t), for a t that `is_small`."""
    return ordered_sum(t, t * t * t.polynomial((-1 / 2, 1 / 3, -1 / 4)))


class Rise:
    """log gamma(high) - log gamma(low), where `high = low + gap`, and the gap is from 0 to 2**-20 of the largest float.

    For a large `low` the two Stirling series are subtracted term by term, which needs log(high / low) and log(high)
    in place of the log gammas. Otherwise `high` must be one that `log_gamma_or_log` takes, and they can be `added`.
    """

    def __init__(self, low: Pair, high: Pair, gap: Float, added: Bool | None = None) -> None:
        self._low, self._high, self._gap, self._added = low, high, gap, added
        self.is_large = low.high > LARGE
        self.arguments = [rarely(self.is_large, lambda: self._growth() + 1.0, low), high]

    def _growth(self) -> Pair:
        low = self._low
        # Pairs do not divide by the largest floats. The quotient `is_small` there, and this one is not used.
        most = 2.0 ** (low.high.precision.bias - 15)
        return as_pair(self._gap) / select(low.high < most, low, most)

    def value(self, of_low: Pair, of_high: Pair) -> Pair:
        second = -of_low if self._added is None else select(self._added, of_low, -of_low)
        return rarely(self.is_large, lambda: self._by_stirling(of_low, of_high), of_high + second)

    def _by_stirling(self, log_growth: Pair, log_high: Pair) -> Pair:
        low, gap = self._low, self._gap
        i, j = (gap.constant(1.0).rough_divide(end.high.within(2.0**126)) for end in (low, self._high))
        t = gap * i
        series = t * gap.mul_add(t.polynomial((-1 / 2, 1 / 3, -1 / 4)), t.polynomial((-1 / 2, 1 / 4)))
        excess = select(is_small(t), as_pair(series), log_growth * (low - 0.5) - gap)
        return log_high * gap + excess + (j - i) * (i + j).mul_add(i, j * j).mul_add(-1 / 360, 1 / 12)
