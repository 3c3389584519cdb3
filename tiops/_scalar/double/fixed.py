"""Polynomials in fixed point.

A step of Horner's rule is about nine instructions in 64 bits, and two in 32, which is enough for the high terms. Each
partial result's range is found as the kernel is traced, so that most steps need no sign.
"""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from tiops._scalar.constants import Polynomial
from tiops._scalar.double.parts import SIGN, Parts, from_fixed
from tiops._scalar.double.uint64 import (
    TOP,
    flipped,
    high,
    high_product,
    joined,
    long,
    low,
    product,
    shifted_right,
    window,
    word,
)
from tiops._scalar.values import Bool, Int, integer, select

_MARGIN = 1 + 1 / 256  # by which an argument may leave the interval of a fit
_ALLOWED = 16  # units that each step in 32 bits may add to the error


class Series(NamedTuple):
    """The sum of `terms[k] * u**k`, for u from 0 to `top`, which is under 1."""

    terms: tuple[int, ...]
    top: float


def series(fit: Polynomial, point: int, reach: Fraction | float = 1) -> Series:
    """Return the series that is `2**point` times a polynomial of `u * reach`."""
    terms = (round(Fraction(c) * Fraction(reach) ** k * Fraction(2) ** point) for k, c in enumerate(fit))
    return Series(tuple(terms), max(map(abs, fit.domain)) * _MARGIN / float(reach))


class _Step(NamedTuple):
    sign: int  # the partial result is held times this; or if it is 0, in two's complement
    size: float  # the most that it is


def _ranges(terms: Sequence[int], points: Sequence[float]) -> list[tuple[float, float]]:
    """Return the least and the most of each partial result of Horner's rule, from the whole polynomial up."""
    partial: Any = np.zeros(len(points))
    ranges = []
    for term in reversed(terms):
        partial = partial * points + float(term)
        ranges.append((partial.min(), partial.max()))
    return ranges[::-1]


@cache
def _plan(choices: tuple[Series, ...]) -> tuple[list[_Step], int, int]:
    """Return the steps, the first term from which they take 32 bits, and the bits that those leave out."""
    steps, top = [], max(choice.top for choice in choices)
    for ranges in zip(*(_ranges(c.terms, np.linspace(0, c.top, 129).tolist()) for c in choices), strict=True):
        least, most = min(ends[0] for ends in ranges), max(ends[1] for ends in ranges)
        size = max(most, -least) * _MARGIN
        clear = size / 2**20 + 64  # of zero, whatever the errors
        steps.append(_Step(1 if least > clear else -1 if most < -clear else 0, size))
    widths = [int(step.size).bit_length() + (not step.sign) for step in steps]
    assert max(widths) <= 64
    for first in range(1, len(steps)):
        dropped = max(max(widths[first:]) - 32, 0)
        if 2**dropped * top**first <= _ALLOWED:
            return steps, first, dropped
    return steps, len(steps), 0


def _times(partial: Int, step: _Step, u: Int, top: float) -> Int:
    if partial.width == 32:
        size, u = high(product(partial, high(u))), high(u)
    else:
        size = high_product(partial, u, small=step.sign != 0 and step.size / 2**64 + top < 0.99)
    return size if step.sign else size + select(partial.signed() < 0, ~u, 0)


def horner(u: Int, first: Series, second: Series | None = None, *, is_second: Bool | None = None) -> Int:
    """Evaluate a series, or one of two with as many terms, at `u / 2**64`. A negative result wraps around."""
    choices = (first,) if second is None else (first, second)
    (steps, short, dropped), top = _plan(choices), max(choice.top for choice in choices)

    def term(k: int, sign: int) -> Int:
        shift, type_ = (dropped, "u32") if k >= short else (0, "u64")
        # Products are truncated, by about a unit on average.
        bias = (steps[k + 1].sign or 1) if k + 1 < short else 0
        values = [integer(sign * (round(Fraction(c.terms[k], 2**shift)) + bias), type_) for c in choices]
        return values[0] if is_second is None else select(is_second, values[1], values[0])

    partial = None
    for k in reversed(range(len(steps))):
        sign = (steps[k].sign or 1) if k else 1
        if partial is None:
            partial = term(k, sign)
            continue
        above = steps[k + 1]
        if k + 1 == short:
            whole = product(partial, high(u))
            share = whole >> 32 - dropped
            if not above.sign:
                share -= select(partial.signed() < 0, high(u), 0).to("u64") << dropped
        else:
            share = _times(partial, above, u, top)
        if sign == (above.sign or 1):
            partial = term(k, sign) + share
        else:  # in 64 bits, Mesa makes fewer instructions of a sum than of a difference
            partial = term(k, sign) - share if k >= short else term(k, sign) + 1 + ~share
    assert partial is not None
    return partial


def to_fixed(x: Parts, point: int) -> Int:
    """Return `|x| * 2**point`, truncated. If that does not fit, the result is arbitrary."""
    return shifted_right(x.significand, (63 - point - x.exponent).unsigned())


def whole_and_fraction(x: Parts) -> tuple[Int, Int]:
    """Return the word before the point of an |x| under 2**32, and the 64 bits after it."""
    whole, *fraction = window([high(x.significand), low(x.significand), word(0)], (31 - x.exponent).unsigned(), 3)
    return whole, joined(*fraction)


def squared(x: Parts) -> Int:
    """Return the square of an x under 1, with 64 bits after the point."""
    size = to_fixed(x, 64)
    return high_product(size, size)


class _Layout(NamedTuple):
    reach: Fraction  # the argument is divided by this
    point: int
    even: Series  # or all the terms, if the argument is never negative
    odd: Series | None
    least: float  # of the result, times 2**point
    most: float


@cache
def _layout(fit: Polynomial) -> _Layout:
    start, stop = fit.domain
    widest = max(-start, stop) * _MARGIN**2
    reach = Fraction(2) ** math.frexp(widest)[1]
    if widest < reach * 0.8:  # the terms would grow as powers of the slack, and push the last bits out
        reach = Fraction(widest)

    def at(point: int) -> tuple[Series, list[Series]]:
        whole = series(fit, point, reach)
        return whole, [whole] if start >= 0 else [Series(whole.terms[k::2], whole.top**2) for k in (0, 1)]

    whole, halves = at(40)
    bounds = _ranges(whole.terms, np.linspace(start / reach, stop / reach, 129).tolist())[0]
    inner = (r for half in halves for r in _ranges(half.terms, np.linspace(0, half.top, 129).tolist()))
    point = 40 + 63 - math.frexp(max(abs(end) for ends in (bounds, *inner) for end in ends) * 1.05)[1]
    _, (even, *odd) = at(point)
    least, most = (end * 2.0 ** (point - 40) for end in bounds)
    return _Layout(reach, point, even, odd[0] if odd else None, least, most)


def polynomial(x: Parts, fit: Polynomial) -> Parts:
    """Evaluate a fit inside its interval, to about 2**-58 of its largest value. Outside, the result is arbitrary."""
    reach, point, even, odd, least, most = _layout(fit)
    binade = math.frexp(reach * (1 - Fraction(1, 2**40)))[1]
    u = to_fixed(x, 64 - binade)
    if reach != Fraction(2) ** binade:
        u += high_product(u, long(round((Fraction(2) ** binade / reach - 1) * 2**64)))
    if odd is None:
        total = horner(u, even)
    else:
        square = high_product(u, u)
        share = _times(horner(square, odd), _Step(0, TOP), u, 1.0)
        total = horner(square, even) + flipped(share, x.sign)
    if least > most / 2**20 or most < least / 2**20:
        size, smallest = (total, least) if least > 0 else (-total, -most)
        return from_fixed(size, point, int(smallest / 4), word(0 if least > 0 else SIGN))
    return from_fixed(select(high(total).signed() < 0, -total, total), point, sign=high(total))
