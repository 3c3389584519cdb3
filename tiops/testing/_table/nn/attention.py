"""Causal attention."""

from functools import partial
from typing import Any

import numpy as np

from tiops._dtypes import bfloat16, float32, float64
from tiops.nn.functional import scaled_dot_product_attention
from tiops.testing._row import POSITIVE, Row, scipy_special

_SMALL = (-1.0, 1.0)


def _reference(query: Any, key: Any, value: Any) -> Any:
    scores = query @ key.mT / np.sqrt(query.shape[-1])
    return scipy_special().softmax(np.where(np.tri(*scores.shape[-2:]), scores, -np.inf), -1) @ value


ROWS = [
    Row(
        "nn.functional.scaled_dot_product_attention",
        _reference,
        (_SMALL, _SMALL, POSITIVE),
        call=partial(scaled_dot_product_attention, is_causal=True),
        elementwise=False,
        ulps=12,
        only=(bfloat16, float32, float64),
        quick=False,
    )
]
