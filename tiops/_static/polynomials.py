"""Polynomials with integer coefficients: the normal form of arithmetic on free sizes, in which 6n // n is 6."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import TypeAlias

Monomial: TypeAlias = tuple[int, ...]  # a product of unknowns, which are numbered, in descending order


class Polynomial:
    __slots__ = ("terms",)

    def __init__(self, terms: Iterable[tuple[Monomial, int]]) -> None:
        sums: dict[Monomial, int] = {}
        for monomial, factor in terms:
            sums[monomial] = sums.get(monomial, 0) + factor
        # The highest degree leads, so that division ends.
        self.terms = tuple(sorted((term for term in sums.items() if term[1]), key=_order, reverse=True))

    @staticmethod
    def of(number: int, *unknowns: int) -> Polynomial:
        """Return the product of a number and some unknowns."""
        return Polynomial([(tuple(sorted(unknowns, reverse=True)), number)])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Polynomial) and self.terms == other.terms

    def __hash__(self) -> int:
        return hash(self.terms)

    def __add__(self, other: Polynomial) -> Polynomial:
        return Polynomial(self.terms + other.terms)

    def __neg__(self) -> Polynomial:
        return Polynomial((monomial, -factor) for monomial, factor in self.terms)

    def __sub__(self, other: Polynomial) -> Polynomial:
        return self + -other

    def __mul__(self, other: Polynomial) -> Polynomial:
        return Polynomial((tuple(sorted(a + b, reverse=True)), i * j) for a, i in self.terms for b, j in other.terms)

    def __divmod__(self, divisor: Polynomial) -> tuple[Polynomial, Polynomial]:
        """Return a quotient and a remainder, of whose terms none is a multiple of the divisor's first."""
        (leading, scale), quotient, rest = divisor.terms[0], ZERO, self
        while found := next((t for t in rest.terms if not t[1] % scale and Counter(leading) <= Counter(t[0])), None):
            part = Polynomial.of(found[1] // scale, *(Counter(found[0]) - Counter(leading)).elements())
            quotient, rest = quotient + part, rest - part * divisor
        return quotient, rest

    @property
    def unknowns(self) -> list[int]:
        """Each as often as it appears."""
        return [unknown for monomial, _ in self.terms for unknown in monomial]

    def substituted(self, values: Mapping[int, Polynomial]) -> Polynomial:
        if values.keys().isdisjoint(self.unknowns):
            return self
        total = ZERO
        for monomial, factor in self.terms:
            term = Polynomial.of(factor)
            for unknown in monomial:
                term *= values.get(unknown, Polynomial.of(1, unknown))
            total += term
        return total

    def split(self) -> tuple[int, Polynomial, int]:
        """Return a, p and b for `a * p + b`, such that p is the same for all multiples and shifts of a polynomial."""
        varying = [term for term in self.terms if term[0]]
        scale = math.gcd(*(factor for _, factor in varying)) * (-1 if varying and varying[0][1] < 0 else 1)
        return scale, Polynomial((monomial, n // scale) for monomial, n in varying), dict(self.terms).get((), 0)


def _order(term: tuple[Monomial, int]) -> tuple[int, Monomial]:
    return len(term[0]), term[0]


ZERO, ONE = Polynomial.of(0), Polynomial.of(1)
