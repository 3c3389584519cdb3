"""Convolutions of one example, with one filter that has two taps along each axis."""

from importlib import import_module
from typing import Any

import numpy as np

from tiops._dtypes import bfloat16, float32, float64
from tiops.nn import functional
from tiops.testing._row import POSITIVE, Row


def _row(rank: int, transposed: bool) -> Row:
    name = f"conv{'_transpose' * transposed}{rank}d"

    def operands(x: Any, y: Any) -> tuple[Any, Any]:
        x, y = ((item[0], item, item[None])[rank - 1] for item in (x, y))
        return x, y[(slice(None), *[slice(2)] * rank)]

    def reference(*arrays: Any) -> Any:
        slide = getattr(import_module("scipy.signal"), "convolve" if transposed else "correlate")
        return np.sum([slide(x, w, "full", "direct") for x, w in zip(*operands(*arrays), strict=True)], 0)[None]

    def call(*tensors: Any) -> Any:
        x, w = operands(*tensors)
        return getattr(functional, name)(x, w[:, None] if transposed else w[None], padding=int(not transposed))

    options: dict[str, Any] = {"ulps": 12, "only": (bfloat16, float32, float64), "quick": name == "conv2d"}
    return Row(f"nn.functional.{name}", reference, (POSITIVE,) * 2, call=call, elementwise=False, **options)


ROWS = [_row(rank, transposed) for rank in (1, 2, 3) for transposed in (False, True)]
