"""Symbolic execution: runs a function on unknown integers, once for each way in which its comparisons can come out.

A path answers a comparison from what it has assumed so far, and forks if it cannot. It may miss that its assumptions
contradict each other. That can only make a size seem free which is fixed.
"""

import itertools
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter
from typing import Any, TypeAlias, TypeVar

from tiops._errors import TraceError
from tiops._static.polynomials import ONE, Polynomial

R = TypeVar("R")
Range: TypeAlias = tuple[int, int]  # with both ends

LARGEST = 2**63 - 1  # of a size
ANY_INTEGER = (-(2**128), 2**128)

_MOST_WORK = 10_000  # comparisons and steps for one call: about a second
_MISFITS = (ValueError, IndexError, ArithmeticError, MemoryError)  # what other sizes may cure


class _Contradiction(Exception):
    """No sizes take this path."""


class Path:
    def __init__(self, script: Sequence[bool]) -> None:
        """Its first forks go as a script says. The others go as for large sizes that are equal where they can be."""
        self.answers: list[bool] = []
        self.values: dict[Any, Any] = {}  # for its user to remember what it has worked out
        self.progress = 0  # for its user to count steps in
        self.comparisons = 0
        self._script = script
        self._numbers = itertools.count()
        # What is assumed, of polynomials in the form that `split` gives.
        self._ranges: dict[Polynomial, Range] = {}
        self._excluded: set[tuple[Polynomial, int]] = set()
        self._solved: dict[int, Polynomial] = {}
        self._found: dict[Polynomial, Range] = {}  # since the last assumption
        self._quotients: dict[tuple[Polynomial, Polynomial], Polynomial] = {}

    def unknown(self, low: int, high: int) -> Polynomial:
        self._ranges[found := Polynomial.of(1, next(self._numbers))] = low, high
        return found

    def range_of(self, p: Polynomial) -> Range:
        if p not in self._found:
            scale, q, shift = p.substituted(self._solved).split()
            lows, highs = zip(self._range(q), *self._implied(q), strict=True)
            if max(lows) > min(highs):
                raise _Contradiction
            low, high = sorted(scale * end + shift for end in (max(lows), min(highs)))
            self._found[p] = low, high
        return self._found[p]

    def is_negative(self, p: Polynomial) -> bool:
        self._fork_on_factors(p)
        low, high = self.range_of(p)
        if high < 0 or low >= 0:
            return high < 0
        answer = self._fork(p.substituted(self._solved).terms[0][1] < 0)
        self._assume(p, *((low, -1) if answer else (0, high)))
        return answer

    def is_zero(self, p: Polynomial) -> bool:
        self._fork_on_factors(p)
        low, high = self.range_of(p)
        if low == high or not low <= 0 <= high:
            return low == high == 0
        scale, q, shift = p.substituted(self._solved).split()
        if shift % scale or (q, root := -shift // scale) in self._excluded:
            return False
        if answer := self._fork(root == self._range(q)[1] or any(factor < 0 for _, factor in q.terms)):
            self._assume(p, 0, 0)
        else:
            self._exclude(q, root)
        return answer

    def quotient(self, p: Polynomial, divisor: Polynomial) -> Polynomial:
        """Return `p // divisor`."""
        if self.is_zero(divisor):
            raise ZeroDivisionError("integer division or modulo by zero")
        if self.is_negative(divisor):
            p, divisor = -p, -divisor
        divisor = divisor.substituted(self._solved)
        whole, rest = divmod(p.substituted(self._solved), divisor)
        if self.range_of(rest)[0] >= 0 and self.range_of(rest - divisor)[1] < 0:
            return whole
        if (rest, divisor) not in self._quotients:
            divisors = self.range_of(divisor)
            ends = [end // max(by, 1) for end in self.range_of(rest) for by in divisors]
            found = self._quotients[rest, divisor] = self.unknown(min(ends), max(ends))
            remainder = rest - found * divisor
            self._assume(found, min(ends), max(ends))
            self._assume(remainder, 0, divisors[1] - 1)
            self._assume(divisor - ONE - remainder, 0, divisors[1] - 1)
        return whole + self._quotients[rest, divisor]

    def _fork(self, usual: bool) -> bool:
        at = len(self.answers)
        self.answers.append(self._script[at] if at < len(self._script) else usual)
        return self.answers[-1]

    def _fork_on_factors(self, p: Polynomial) -> None:
        """The range of a product says little while a factor may be 0."""
        self.comparisons += 1
        for monomial, _ in p.substituted(self._solved).terms:
            for unknown in monomial if len(monomial) > 1 else ():
                self.is_zero(Polynomial.of(1, unknown))

    def _implied(self, q: Polynomial) -> Iterator[Range]:
        """Yield ranges that follow from one assumed sum each, as `n - n // 2 >= 0` does from that of `n % 2`."""
        factors = dict(q.terms)
        for known, ends in self._ranges.items():
            for monomial, factor in known.terms if len(known.terms) > 1 else ():
                if monomial in factors and not factors[monomial] % factor:
                    times = factors[monomial] // factor
                    low, high = self._range(q - known * Polynomial.of(times))
                    yield low + min(times * end for end in ends), high + max(times * end for end in ends)

    def _range(self, q: Polynomial) -> Range:
        low = high = 0
        for monomial, factor in q.terms:
            ends = [factor]
            for unknown in monomial:
                ends = [
                    end * other for end in (min(ends), max(ends)) for other in self._ranges[Polynomial.of(1, unknown)]
                ]
            low, high = low + min(ends), high + max(ends)
        known = self._ranges.get(q, (low, high))
        low, high = max(low, known[0]), min(high, known[1])
        while (q, low) in self._excluded:
            low += 1
        while (q, high) in self._excluded:
            high -= 1
        if low > high:
            raise _Contradiction
        return low, high

    def _assume(self, p: Polynomial, low: int, high: int) -> None:
        self._found.clear()
        scale, q, shift = p.substituted(self._solved).split()
        if not scale:
            if not low <= shift <= high:
                raise _Contradiction
            return
        low, high = (low, high) if scale > 0 else (high, low)
        known = self._range(q)
        self._ranges[q] = max(known[0], -((shift - low) // scale)), min(known[1], (high - shift) // scale)
        low, high = self._ranges[q] = self._range(q)
        if low == high:
            self._solve(q - Polynomial.of(low))

    def _exclude(self, p: Polynomial, value: int) -> None:
        scale, q, shift = (p.substituted(self._solved) - Polynomial.of(value)).split()
        if not scale and not shift:
            raise _Contradiction
        if scale and not shift % scale:
            self._excluded.add((q, -shift // scale))
            self._assume(q, *self._range(q))

    def _solve(self, zero: Polynomial) -> None:
        """Eliminate an unknown by an equation, if that takes no division."""
        alone = (t for t in zero.terms if len(t[0]) == 1 and abs(t[1]) == 1 and zero.unknowns.count(t[0][0]) == 1)
        for (unknown,), sign in itertools.islice(alone, 1):
            value = {unknown: Polynomial.of(1, unknown) - zero * Polynomial.of(sign)}
            self._solved = {other: p.substituted(value) for other, p in self._solved.items()} | value
            ranges = {q: self._ranges.pop(q) for q in [*self._ranges] if unknown in q.unknowns}
            for q, ends in ranges.items():
                self._assume(q, *ends)
            for q, excluded in [pair for pair in self._excluded if unknown in pair[0].unknowns]:
                self._exclude(q, excluded)


def explore(function: Callable[[Path], R]) -> tuple[list[R], bool]:
    """Return a function's result on each path that has one, the usual first, and whether all paths were taken.

    If none has one, raise the error of the first that got furthest.
    """
    scripts: deque[Sequence[bool]] = deque([()])
    results: list[R] = []
    errors: list[tuple[int, Exception]] = []
    work, is_complete = 0, True
    while scripts and work < _MOST_WORK * (1 if results else 4):
        path = Path(script := scripts.popleft())
        try:
            results.append(function(path))
        except _Contradiction:
            pass
        except _MISFITS as error:
            errors.append((path.progress, error))
        except TraceError:  # it needs a value. If only unusual sizes lead here, that may wait for a run
            if not results:
                raise
            is_complete = False
        work, answers = work + 1 + path.progress + path.comparisons, path.answers
        scripts.extend([*answers[:at], not answers[at]] for at in range(len(script), len(answers)))
    if not results:
        raise max(errors, key=itemgetter(0))[1]
    return results, is_complete and not scripts
