"""Bessel functions."""

import math
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np

from tiops._dtypes import DType, float32, float64
from tiops.testing._references.bessel import LARGEST_ORDER, bessel, envelope, exact_bessel, is_reliable
from tiops.testing._row import Row, scipy_special


def unscaled(scaled: Any, x: Any) -> Any:
    """Multiply by exp(|x|) in two steps. SciPy's i0 and i1 take one, and so overflow too soon."""
    half = np.exp(np.abs(x) / 2)
    return scaled * half * half


def _hard(rng: np.random.Generator, dtype: DType, count: int) -> list[Any]:
    """Sample where the two methods meet, up to overflow, and where exp has overflowed but the result has not."""
    edge, size = math.log(ml_dtypes.finfo(dtype).max), count // 3
    spans = (-14.0, 14.0), (-edge, edge), (edge - 1, edge + 6)
    return [np.concatenate([rng.uniform(low, high, size) for low, high in spans])]


def _exact(order: int, *, scaled: bool) -> Any:
    def exact(mp: Any, x: Any) -> Any:
        if abs(x) > 2**70:  # the series' first term is exact enough, and mpmath is slow here
            return mp.sign(x) ** order / mp.sqrt(2 * mp.pi * abs(x)) if scaled else None
        return mp.besseli(order, x) * (mp.exp(-abs(x)) if scaled else 1)

    return exact


def _row(name: str) -> Row:
    order, scaled = int(name[1]), name.endswith("e")

    def reference(x: Any) -> Any:
        value = getattr(scipy_special(), f"i{order}e")(x)
        return value if scaled else unscaled(value, x)

    return Row(f"special.{name}", reference, ulps=10, exact=_exact(order, scaled=scaled), reference_ulps=16, hard=_hard)


_ORDERS, _ARGUMENTS = (0.0, 8.0), (0.125, 20.0)


def _arguments(rng: np.random.Generator, dtype: DType, count: int) -> list[Any]:
    """Sample where the methods meet, and up to underflow."""
    edge = -math.log(ml_dtypes.finfo(dtype).smallest_subnormal)
    return [np.concatenate([rng.uniform(low, high, count // 8) for low, high in ((0, 5), (0, edge), (edge - 6, edge))])]


def _of_fixed_order(name: str) -> Row:
    kind, order = name[0] + name[2:], int(name[1])
    oscillates = kind in "jy"

    def reference(x: Any) -> Any:
        """SciPy's J and Y lose the phase of a large x, and its K goes wrong near the subnormals."""
        own = getattr(scipy_special(), name)(x)
        if oscillates:
            return np.where(
                np.abs(x) > 5, bessel(kind, order, x), np.where((name == "j1") & (abs(x) < 1e-9), x / 2, own)
            )
        tiny = 1 / x if order else math.log(2) - np.euler_gamma - np.log(x)
        return np.select([(x > 0) & (x < 1e-300), (x > 700) & (x < 800)], [tiny, bessel(kind, order, x)], own)

    return Row(
        f"special.{name}",
        reference,
        (_ARGUMENTS,),
        ulps=12 if oscillates else 8,
        exact=lambda mp, x: exact_bessel(kind, mp, mp.mpf(order), x),
        reference_ulps=64,
        hard=_arguments,
        floor=partial(envelope, kind, order) if oscillates else None,
        quick=name == "j0",
    )


def _orders_and_arguments(rng: np.random.Generator, dtype: DType, count: int) -> list[Any]:
    """Sample both signs, orders at and near whole numbers and halves, x near the order, and every method's range."""
    count //= 2
    v = rng.uniform(-1, 1, count) * rng.choice([2, 12, 60, 120, LARGEST_ORDER], count)
    halves = np.rint(2 * v) / 2
    v = np.choose(
        rng.integers(0, 3, count), [v, halves, halves + rng.normal(size=count) * 2.0 ** -rng.uniform(8, 50, count)]
    )
    near = np.abs(v) + rng.normal(size=count) * np.cbrt(np.abs(v))
    sizes = [near, np.abs(v) * rng.uniform(0, 3, count), rng.uniform(0, 4, count), 2.0 ** rng.uniform(-30, 30, count)]
    return [v, np.choose(rng.integers(0, 4, count), sizes) * rng.choice([1, 1, 1, 1, 1, 1, -1], count)]


def _of_any_order(name: str) -> Row:
    kind = name[0] + name[2:] * (name[0] in "ik")
    order: Any = np.trunc if name[1] == "n" else np.asarray
    return Row(
        f"special.{name}",
        lambda v, x: bessel(kind, order(v), x),
        (_ORDERS, _ARGUMENTS),
        ulps=32,
        exact=lambda mp, v, x: exact_bessel(kind, mp, mp.mpf(int(v)) if name[1] == "n" else v, x),
        reference_ulps=2**14,
        differentiable=(1,),
        hard=_orders_and_arguments,
        applies=lambda v, x: is_reliable(kind, order(v), x),
        floor=lambda v, x: envelope(kind, order(v), x),
        only=() if name == "jv" else (float32, float64),
        quick=False,
    )


ROWS = [
    *map(_row, ("i0", "i0e", "i1", "i1e")),
    *map(_of_fixed_order, ("j0", "j1", "y0", "y1", "k0", "k0e", "k1", "k1e")),
    *map(_of_any_order, ("jv", "jve", "yv", "yve", "yn", "iv", "ive", "kv", "kve", "kn")),
]
