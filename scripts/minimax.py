"""Fits a polynomial that minimises the largest weighted error, with coefficients that a float format holds."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import mpmath as mp

Number = Any  # an mpmath number

mp.mp.dps = 80
DIGITS = {"SINGLE": 24, "DOUBLE": 53}
_LAWSON_STEPS = 25


@dataclass(frozen=True)
class Fit:
    """P(t) approximates `function(t)` on [low, high]. `weight(t)` turns an error of P into one of the final result."""

    function: Callable[[Number], Number]
    weight: Callable[[Number], Number]
    low: Number
    high: Number
    terms: int


def _least_squares(points: list[Number], values: list[Number], weights: list[Number], powers: range) -> list[Number]:
    rows = [[t**k for t in points] for k in range(2 * powers.stop - 1)]
    moments = [mp.fdot(row, weights) for row in rows]
    weighted = [w * v for w, v in zip(weights, values, strict=True)]
    matrix = mp.matrix([[moments[j + k] for k in powers] for j in powers])
    return list(mp.lu_solve(matrix, mp.matrix([mp.fdot(rows[j], weighted) for j in powers])))


def solve(fit: Fit, digits: int) -> tuple[list[float], float]:
    """Return the coefficients and the largest weighted error, in units of 2**-digits.

    Lawson's iteration reweights a least-squares fit until it is nearly the minimax one. Then the coefficients
    are rounded from the lowest up, and each time the rest are fitted again to make up for that rounding.
    """
    count = 8 * fit.terms + 40
    middle, radius = (mp.mpf(fit.low) + fit.high) / 2, (mp.mpf(fit.high) - fit.low) / 2
    points = [middle + radius * mp.cospi(mp.mpf(2 * i + 1) / (2 * count)) for i in range(count)]
    values = [fit.function(t) for t in points]
    scales = [abs(fit.weight(t)) for t in points]

    def errors(coefficients: list[Number]) -> list[Number]:
        return [abs(mp.polyval(coefficients[::-1], t) - v) * s for t, v, s in zip(points, values, scales, strict=True)]

    weights = [scale**2 for scale in scales]
    for _ in range(_LAWSON_STEPS):
        misses = errors(_least_squares(points, values, weights, range(fit.terms)))
        largest = max(misses)
        weights = [w * (miss / largest + mp.mpf("0.01")) for w, miss in zip(weights, misses, strict=True)]

    rounded: list[Number] = []
    rest = values
    for power in range(fit.terms):
        best = _least_squares(points, rest, weights, range(power, fit.terms))[0]
        with mp.workprec(digits):
            rounded.append(+best)
        rest = [v - rounded[-1] * t**power for t, v in zip(points, rest, strict=True)]
    return [float(c) for c in rounded], float(max(errors(rounded)) * 2**digits)
