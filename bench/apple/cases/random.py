"""Random draws."""

from typing import Any

import numpy as np

import tiops
from apple.case import Case

_SIZE = 1 << 14


def _probabilities(dtype: str) -> list[Any]:
    return [np.linspace(0, 1, _SIZE, dtype=dtype)]


def _bernoulli(dtype: str, budget: float | None) -> Case:
    return Case("bernoulli", dtype, tiops.bernoulli, lambda: _probabilities(dtype), budget, fits_cache=True)


def _randn(dtype: str, budget: float | None) -> Case:
    return Case("randn", dtype, lambda: tiops.randn(_SIZE, dtype), list, budget, fits_cache=True)


CASES = [_bernoulli("float32", 104), _randn("float32", 208), _bernoulli("float64", None), _randn("float64", None)]
