"""Fourier, cosine and sine transforms. A term's error is relative to the size of the whole signal, not to its own."""

from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np

from tiops import _dtypes, fft
from tiops.testing._row import Row

_FEW = _dtypes.int16, _dtypes.float32, _dtypes.float64, _dtypes.complex64, _dtypes.complex128


def _largest(reference: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: np.abs(reference(x)).max()


def _transform(name: str, *arguments: Any) -> Row:
    def reference(x: Any) -> Any:
        return getattr(np.fft, name)(x, *arguments)

    return Row(
        f"fft.{name}",
        reference,
        kinds="biuf" if name.startswith(("rfft", "ihfft")) else "biufc",
        ulps=8,
        complex_ulps=8,
        floor=_largest(reference),
        call=lambda x: getattr(fft, name)(x, *arguments),
        elementwise=False,
        runs="scipy",
        only=_FEW,
    )


def _cosine(name: str, *arguments: Any) -> Row:
    def reference(x: Any) -> Any:
        return getattr(import_module("scipy.fft"), name)(x, *arguments)

    return replace(_transform(name, *arguments), reference=reference, floor=_largest(reference), quick=name == "dct")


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
    *(_cosine(name, type_, 5, 1) for name, type_ in (("dct", 2), ("idct", 1), ("dst", 3), ("idst", 4))),
    *(_cosine(name, 2, (4, 3), (2, 0), "ortho") for name in ("dctn", "idctn", "dstn", "idstn")),
    _frequencies("fftfreq"),
    _frequencies("rfftfreq"),
    Row.moving("fft.fftshift", np.fft.fftshift, fft.fftshift),
    Row.moving("fft.ifftshift", np.fft.ifftshift, fft.ifftshift),
]
