"""Bessel functions in SciPy, mended where it gives up or loses the phase; and in mpmath, by ways that are quick there.

A function is named by its letter, with an "e" if it is scaled: "j", "y", "i", "k", "ie" or "ke".
"""

from typing import Any

import numpy as np

from tiops.testing._row import scipy_special

LARGEST_ORDER = 300  # of these references
_FAR = 1e6  # from this x on, Hankel's series is accurate at those orders


def _hankel_series(v: Any, inverse: Any) -> Any:
    term = total = inverse * 0 + 1
    for k in range(1, 14):
        term = term * inverse * ((4 * v * v - (2 * k - 1) ** 2) / (8 * k))
        total = total + term
    return total


def _sin_pi(v: Any) -> Any:
    whole = np.rint(v)
    return np.sin(np.pi * (v - whole)) * (1 - 2 * (whole % 2))


def _both_kinds(name: str, v: Any, x: Any) -> tuple[Any, Any]:
    """Return J and Y, or I and K, for an order and an x that are not negative."""
    special, far, v = scipy_special(), x > _FAR, np.where(v < 1e-100, 0.0, v)
    if name in ("j", "y"):
        turn = np.exp(1j * x) * np.exp(-0.5j * np.pi * (v % 4 + 0.5))
        wave = turn * _hankel_series(v, 1j / x) * np.sqrt(2 / np.pi) / np.sqrt(x)
        second = np.where(far, wave.imag, special.yv(v, x))
        return np.where(far, wave.real, special.jv(v, x)), np.where(np.isfinite(second), second, -np.inf)
    first = np.where(far, _hankel_series(v, -1 / x) / np.sqrt(2 * np.pi) / np.sqrt(x), special.ive(v, x))
    second = np.where(far, _hankel_series(v, 1 / x) * np.sqrt(np.pi / 2) / np.sqrt(x), special.kve(v, x))
    half = np.exp(x / 2)  # so that nothing overflows before the result does
    if name == "ie":
        return first, second / half / half / half / half
    return first * half * half, second if name == "ke" else second / half / half


def _terms(name: str, v: Any, x: Any) -> tuple[Any, Any, Any]:
    """Return the two terms of the reflection formula at |x|, and the modulus of J + iY."""
    limit = (x == 0) | np.isinf(v)
    v, size = np.clip(v, -(2.0**60), 2.0**60), np.abs(x)
    first, second = _both_kinds(name, np.abs(v), size)
    first, second = np.where(limit, 1.0 * (v == 0), first), np.where(limit, -np.inf if name in "jy" else np.inf, second)
    angle = np.maximum(-v, 0)
    sine, cosine = _sin_pi(angle), _sin_pi(0.5 - np.abs(angle - np.rint(angle))) * (1 - 2 * (np.rint(angle) % 2))
    weights = {"j": (cosine, -sine), "y": (sine, cosine), "i": (1, sine * 2 / np.pi), "k": (0, 1)}[name[0]]
    a, b = (np.where(weight == 0, -0.0, weight * value) for weight, value in zip(weights, (first, second), strict=True))
    return np.where(limit & (v != 0), 0.0, a), b, np.hypot(first, second)


def bessel(name: str, v: Any, x: Any) -> Any:
    first, second, _ = _terms(name, v, x)
    whole, value = v == np.rint(v), first + second
    undefined = np.isnan(v) | ~np.isfinite(x) | ((x < 0) & ~(whole & (name[0] in "ji")))
    value = np.where(undefined, np.nan, np.where((x < 0) & (v % 2 == 1), -value, value))
    return np.where((name == "k") & (x == np.inf) & np.isfinite(v), 0.0, value)


def envelope(name: str, v: Any, x: Any) -> Any:
    """Return the size that an error is measured by near a zero."""
    first, second, modulus = _terms(name, v, x)
    oscillates = (name in "jy") & (np.abs(x) > np.maximum(np.abs(v), 0.125))
    return np.nan_to_num(np.where(oscillates, modulus, np.maximum(np.abs(first), np.abs(second))), posinf=0)


def is_reliable(name: str, v: Any, x: Any) -> Any:
    """SciPy's functions underflow and overflow too soon, so leave out the sizes near the ends of float64's range."""
    order, size = np.abs(v), np.abs(x)
    if name in ("j", "y"):
        exponent = order * np.arccosh(np.maximum(order / size, 1)) - np.sqrt(np.maximum(order**2 - size**2, 0))
    else:
        exponent = order * np.arcsinh(order / size) - order**2 / (np.hypot(order, size) + size)
    near_an_end = (np.abs(exponent - 725) < 125) | ((name in "ik") & (exponent > 600) & (np.abs(exponent - size) < 850))
    usable = (order <= LARGEST_ORDER) & (size > 1e-290) & ~near_an_end
    return usable | (x == 0) | ~np.isfinite(v) | ~np.isfinite(x)


def _exact_k(mp: Any, v: Any, x: Any) -> Any:
    """The trapezoidal rule on exp(v t - x cosh t) / 2, from its peak outward."""
    w = mp.hypot(v, x)
    step, peak, total = 0.5 / mp.sqrt(w + 8), mp.asinh(v / x), mp.mpf(1)
    for h in step, -step:
        growth, power, linear, exponent = mp.exp(h), (v + w) / 2, w, 0
        while exponent > -46:
            power, linear = power * growth, linear + v * h
            total += mp.exp(exponent := linear - power - x * x / (4 * power))
    return total * step / 2 * mp.exp(v * peak - w)


def exact_bessel(name: str, mp: Any, v: Any, x: Any) -> Any:
    if x < 0:
        value = exact_bessel(name, mp, v, -x)
        return value and value * mp.cospi(v)
    if x > _FAR and name in ("j", "y"):
        wave = mp.expj(x) * mp.expjpi(-v / 2 - 0.25) * _hankel_series(v, 1j / x) * mp.sqrt(2 / (mp.pi * x))
        return wave.real if name == "j" else wave.imag
    if x > _FAR:
        scaled = _hankel_series(v, (1 if name[0] == "k" else -1) / x) / mp.sqrt(2 * mp.pi * x)
        return scaled * (mp.pi if name[0] == "k" else 1) if name.endswith("e") else None
    scale = mp.exp({"ie": -x, "ke": x}.get(name, 0))
    if name[0] in "ji":
        return mp.besselj(v, x) if name == "j" else mp.besseli(abs(v) if mp.isint(v) else v, x) * scale
    if name[0] == "k" and x > 2:
        return _exact_k(mp, abs(v), x) * scale
    if abs(v - mp.nint(v)) < 2.0**-75:  # the limit there costs mpmath ten times as much
        v = mp.nint(v) + 2.0**-75
    if name == "y":
        return (mp.besselj(v, x) * mp.cospi(v) - mp.besselj(-v, x)) / mp.sinpi(v)
    return mp.pi / 2 * (mp.besseli(-v, x) - mp.besseli(v, x)) / mp.sinpi(v) * scale
