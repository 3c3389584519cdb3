"""Fourier transforms. A term's error is relative to the size of the whole signal, not to its own."""

from typing import Any

import numpy as np

from tiops import _dtypes, fft
from tiops.testing._row import Row

_FEW = _dtypes.int16, _dtypes.float32, _dtypes.float64, _dtypes.complex64, _dtypes.complex128


def _transform(name: str, *arguments: Any) -> Row:
    def reference(x: Any) -> Any:
        return getattr(np.fft, name)(x, *arguments)

    return Row(
        f"fft.{name}",
        reference,
        kinds="biuf" if name.startswith(("rfft", "ihfft")) else "biufc",
        ulps=8,
        complex_ulps=8,
        floor=lambda x: np.abs(reference(x)).max(),
        call=lambda x: getattr(fft, name)(x, *arguments),
        elementwise=False,
        runs="host",
        only=_FEW,
    )


def _frequencies(name: str) -> Row:
    return Row(
        f"fft.{name}",
        lambda x: getattr(np.fft, name)(10, 0.3),
        call=lambda x: getattr(fft, name)(10, 0.3, dtype=x.dtype),
        differentiable=(),
        elementwise=False,
        only=(_dtypes.float32, _dtypes.float64),
    )


ROWS = [
    *(_transform(name, 5, 1) for name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")),
    *(_transform(name, (4, 3), (2, 0), "ortho") for name in ("fftn", "ifftn", "rfftn", "irfftn")),
    *(_transform(name) for name in ("fft2", "ifft2", "rfft2", "irfft2")),
    _frequencies("fftfreq"),
    _frequencies("rfftfreq"),
    Row.moving("fft.fftshift", np.fft.fftshift, fft.fftshift),
    Row.moving("fft.ifftshift", np.fft.ifftshift, fft.ifftshift),
]
