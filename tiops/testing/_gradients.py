"""Compares the tape's gradients with central differences."""

from collections.abc import Callable, Sequence
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from tiops import _dtypes
from tiops._autograd.recording import recording
from tiops._core.tensor import Tensor
from tiops._ops.conversion import to_tensor
from tiops._runtime.devices import device_guard, resolve
from tiops._runtime.places import DeviceLike
from tiops.testing._values import as_arrays, is_number, name_of, run, widen

_STEP = 2.0**-18  # near the cube root of float64's epsilon, where truncation and rounding errors balance
_EPSILONS = 16  # that a narrower dtype's gradient may be off by, for the few roundings in a rule


def check_grad(
    function: Callable[..., Tensor],
    inputs: Sequence[Any],
    *,
    wrt: Sequence[int] | None = None,
    rtol: float = 1e-6,
    device: DeviceLike | None = None,
) -> float:
    """Raise AssertionError unless the tape's gradients of `function(*inputs)` are right.

    First the inputs are widened to float64, and the tape on the CPU must agree with central differences within
    `rtol`. Then the tape on `device`, in the inputs' own dtypes, must agree with that within 16 of their epsilon.
    Errors are relative to the element plus the gradient's mean size; the largest is returned.

    `wrt` gives the positions of the inputs to check: by default, every float or complex array. Keep the inputs
    small, since each element costs two calls, and away from kinks and poles.
    """
    arrays, name = as_arrays("check_grad", inputs), resolve("check_grad", device)
    inexact = [i for i, item in enumerate(arrays) if not is_number(item) and _dtypes.is_inexact(item.dtype)]
    slots = inexact if wrt is None else list(wrt)
    if not slots or not set(slots) <= set(inexact):
        raise ValueError(f"check_grad: needs float or complex arrays to differentiate, and has them at {inexact}")
    wide = [widen(item) for item in arrays]
    weights = _weights(run(function, wide, "cpu"))
    trusted = _from_tape(function, wide, slots, weights, "cpu")
    on_device = _from_tape(function, arrays, slots, weights, name)
    epsilon = max(float(ml_dtypes.finfo(arrays[i].dtype).eps) for i in inexact)
    worst = 0.0
    for slot, right, found in zip(slots, trusted, on_device, strict=True):
        label = f"{name_of(function)}: the gradient of input {slot}"
        differences, noise = _from_differences(function, wide, slot, weights)
        first = _compare(f"{label} in float64 differs from central differences", right, differences, rtol, noise)
        where = f"in {arrays[slot].dtype} on '{name}'"
        second = _compare(f"{label} {where} differs from float64's", found, right, max(_EPSILONS * epsilon, rtol))
        worst = max(worst, first, second)
    return worst


def _weights(out: NDArray[Any]) -> NDArray[Any]:
    """Return a weight for each output element, so that errors cannot cancel. Every dtype holds them exactly."""
    real, imag = np.random.default_rng(0).integers(16, 48, (2, *out.shape)) / 32
    return np.asarray(real - 1j * imag if out.dtype.kind == "c" else real)


def _from_tape(
    function: Callable[..., Tensor], arrays: Sequence[Any], slots: list[int], weights: NDArray[Any], device: str
) -> list[NDArray[Any]]:
    with device_guard(device), recording(True):
        tensors = [
            item if is_number(item) else to_tensor(item, requires_grad=i in slots) for i, item in enumerate(arrays)
        ]
        out = function(*tensors)
        if out.requires_grad:
            out.backward(weights)
    gradients = [tensors[i].grad for i in slots]
    return [np.zeros(arrays[i].shape) if g is None else widen(g.numpy()) for i, g in zip(slots, gradients, strict=True)]


def _from_differences(
    function: Callable[..., Tensor], arrays: Sequence[Any], slot: int, weights: NDArray[Any]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the gradient, and how much of each element may be rounding error."""
    x = arrays[slot]
    gradient, noise = np.zeros_like(x), np.zeros(x.shape)

    def at(index: tuple[int, ...], shift: complex) -> NDArray[Any]:
        moved = x.copy()
        moved[index] += shift
        return run(function, [*arrays[:slot], moved, *arrays[slot + 1 :]], "cpu")

    for index in np.ndindex(x.shape):
        step = _STEP * 2.0 ** np.floor(np.log2(max(abs(x[index]), 2.0**-6)))
        for direction in (1, 1j) if x.dtype.kind == "c" else (1,):
            above, below = at(index, step * direction), at(index, -step * direction)
            gradient[index] += direction * np.sum((np.conj(weights) * (above - below)).real) / (2 * step)
            noise[index] += 4 * np.finfo(float).eps * np.sum(np.abs(weights * above)[above != below]) / step
    return gradient, noise


def _compare(claim: str, found: NDArray[Any], right: NDArray[Any], tolerance: float, noise: Any = 0.0) -> float:
    if right.size == 0:
        return 0.0
    with np.errstate(all="ignore"):
        excess = np.maximum(np.abs(found - right) - noise, 0.0)
        errors = np.where(excess == 0, 0.0, excess / (np.abs(right) + np.abs(right).mean()))
    errors = np.nan_to_num(errors, nan=np.inf)
    at = tuple(map(int, np.unravel_index(errors.argmax(), errors.shape)))
    if errors[at] > tolerance:
        raise AssertionError(
            f"{claim} at {list(at)}: got {found[at]}, expected {right[at]} (tolerance {tolerance:.2g})"
        )
    return float(errors[at])
