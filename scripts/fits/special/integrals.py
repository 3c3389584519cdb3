from collections.abc import Callable

import mpmath as mp
from minimax import Fit, Number

Function = Callable[[Number], Number]


def _relative(function: Function, low: Number, high: Number, terms: int) -> Fit:
    return Fit(function, lambda t: 1 / function(t), low, high, terms)


def _in_logarithm(function: Function, low: int, high: int, middle: float, terms: int) -> Fit:
    return _relative(lambda s: function(mp.exp(s + middle)), mp.log(low) - middle, mp.log(high) - middle, terms)


def _scaled_e1(x: Number) -> Number:
    return x * mp.exp(x) * mp.e1(x)


def _scaled_ei(x: Number) -> Number:
    return x * mp.exp(-x) * mp.ei(x)


def _f(x: Number) -> Number:
    return _scaled_e1(1j * x).real


def _g(x: Number) -> Number:
    return _scaled_e1(1j * x).imag * x


def e1_near(double: bool) -> Fit:
    """E1(x) = P(1 - x) - log(x), for x <= 1"""
    return Fit(lambda t: mp.e1(1 - t) + mp.log(1 - t), lambda t: 1 / mp.e1(1 - t), 0, 1, 13 if double else 8)


def e1_middle(double: bool) -> Fit:
    """E1(x) = exp(-x) P(log(x) - 1.5) / x, for x from 1 to 20"""
    return _in_logarithm(_scaled_e1, 1, 20, 1.5, 22 if double else 10)


def e1_far(double: bool) -> Fit:
    """E1(x) = exp(-x) P(20 / x) / x, for x >= 20"""
    return _relative(lambda t: _scaled_e1(20 / t), 0, 1, 14 if double else 6)


def ei_near(double: bool) -> Fit:
    """Ei(x) = log(x / root) + (x - root) P(x), for x <= 6"""
    root = mp.findroot(mp.ei, 0.37)
    return _relative(lambda x: (mp.ei(x) - mp.log(x / root)) / (x - root), 0, 6, 20 if double else 12)


def ei_middle(double: bool) -> Fit:
    """Ei(x) = exp(x) P(log(x) - 2.75) / x, for x from 6 to 44"""
    return _in_logarithm(_scaled_ei, 6, 44, 2.75, 30 if double else 14)


def ei_far(double: bool) -> Fit:
    """Ei(x) = exp(x) P(44 / x) / x, for x >= 44"""
    return _relative(lambda t: _scaled_ei(44 / t), 0, 1, 13 if double else 5)


def si_near(double: bool) -> Fit:
    """Si(x) = x + x**3 P(x**2), for x <= 2"""
    return _relative(lambda u: (mp.si(mp.sqrt(u)) / mp.sqrt(u) - 1) / u, 0, 4, 8 if double else 4)


def ci_near(double: bool) -> Fit:
    """Ci(x) = log(x) + P(x**2), for x <= 2"""
    return Fit(lambda u: mp.ci(mp.sqrt(u)) - mp.log(u) / 2, lambda u: 2, 0, 4, 9 if double else 6)


def f_middle(double: bool) -> Fit:
    """f(x) = P(log(x) - 2.25) / x, for x from 2 to 40, where Ci(x) = f(x) sin(x) - g(x) cos(x)"""
    return _in_logarithm(_f, 2, 40, 2.25, 28 if double else 12)


def g_middle(double: bool) -> Fit:
    """g(x) = P(log(x) - 2.25) / x**2, for x from 2 to 40"""
    return _in_logarithm(_g, 2, 40, 2.25, 28 if double else 12)


def f_far(double: bool) -> Fit:
    """f(x) = P((40 / x)**2) / x, for x >= 40"""
    return _relative(lambda t: _f(40 / mp.sqrt(t)), 0, 1, 8 if double else 4)


def g_far(double: bool) -> Fit:
    """g(x) = P((40 / x)**2) / x**2, for x >= 40"""
    return _relative(lambda t: _g(40 / mp.sqrt(t)), 0, 1, 8 if double else 3)


TABLES = [e1_near, e1_middle, e1_far, ei_near, ei_middle, ei_far, si_near, ci_near, f_middle, g_middle, f_far, g_far]
