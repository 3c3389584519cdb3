"""Compares the tape's gradients with central differences."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from tiops import _dtypes
from tiops._runtime.devices import device_guard, resolve
from tiops._runtime.places import DeviceLike
from tiops._tensor.tensor import Tensor
from tiops._transforms.autograd.functional import jvp, vjp
from tiops._transforms.autograd.leaves import to_tensor
from tiops._transforms.autograd.modes import recording
from tiops.testing._values import as_arrays, is_number, name_of, run, widen

_STEP = 2.0**-18  # near the cube root of float64's epsilon, where truncation and rounding errors balance
_EPSILONS = 16  # that a narrower dtype's gradient may be off by, for the few roundings in a rule


def check_grad(
    function: Callable[..., Tensor],
    inputs: Sequence[Any],
    *,
    wrt: Sequence[int] | None = None,
    order: int = 1,
    rtol: float = 1e-6,
    device: DeviceLike | None = None,
) -> float:
    """Raise AssertionError unless the tape's gradients of `function(*inputs)` are right.

    First the inputs are widened to float64, and the tape on the CPU must agree with central differences within
    `rtol`. Then the tape on `device`, in the inputs' own dtypes, must agree with that within 16 of their epsilon.
    Errors are relative to the element plus the gradient's mean size; the largest is returned.

    With `order=2`, each gradient is then checked in the same way as a function of the inputs, and so is `jvp`.
    Higher orders repeat this. Each order allows four times as many epsilons as the one before.

    `wrt` gives the positions of the inputs to check: by default, every float or complex array. Keep the inputs
    small, since each element costs two calls, and away from kinks and poles.
    """
    if not isinstance(order, int | np.integer) or order < 1:
        raise ValueError(f"check_grad: order must be an integer from 1 up, got {order!r}")
    arrays, name = as_arrays("check_grad", inputs), resolve("check_grad", device)
    inexact = [i for i, item in enumerate(arrays) if not is_number(item) and _dtypes.is_inexact(item.dtype)]
    slots = inexact if wrt is None else list(wrt)
    if not slots or not set(slots) <= set(inexact):
        raise ValueError(f"check_grad: needs float or complex arrays to differentiate, and has them at {inexact}")
    epsilon = max(float(ml_dtypes.finfo(arrays[i].dtype).eps) for i in inexact)
    check = _Check(name_of(function), arrays, slots, name, rtol, epsilon)
    worst = check.gradients(function, order)
    return worst if order == 1 else max(worst, *(check.tangent(function, slot) for slot in slots))


@dataclass(frozen=True)
class _Check:
    name: str
    arrays: list[Any]
    slots: list[int]
    device: str
    rtol: float
    epsilon: float

    @property
    def wide(self) -> list[Any]:
        return [widen(item) for item in self.arrays]

    def gradients(self, function: Callable[..., Tensor], order: int, taken: tuple[int, ...] = ()) -> float:
        """Check a function, which is the user's differentiated in the inputs `taken`, and then its gradients."""
        wide = self.wide
        out = run(function, wide, "cpu")
        weights = _weights(out)
        trusted = _from_tape(function, wide, self.slots, weights, "cpu")
        on_device = _from_tape(function, self.arrays, self.slots, weights, self.device)
        errors = []
        for slot, right, found in zip(self.slots, trusted, on_device, strict=True):
            what, floor = f"the gradient of input {slot}", 0.0
            if taken:
                what = f"the derivative of order {len(taken) + 1} in inputs {[*taken, slot]}"
                # One that is truly 0, as that of x * x / x is, comes out as rounding errors of about this size.
                floor = np.abs(out).sum() / max(out.size, 1) / np.maximum(np.abs(wide[slot]), 1.0)
            differences = _from_differences(function, wide, slot, weights)
            errors.append(self._judge(what, slot, found, right, *differences, floor=floor, depth=len(taken)))
        for slot in self.slots if order > 1 else []:
            errors.append(self.gradients(_gradient_of(function, slot, weights), order - 1, (*taken, slot)))
        return max(errors)

    def tangent(self, function: Callable[..., Tensor], slot: int) -> float:
        wide = self.wide
        x = wide[slot]
        direction = _weights(x) * _scale(x) / 2

        def derivative(*inputs: Any) -> Any:
            return jvp(_in_slot(function, inputs, slot), [inputs[slot]], [direction])[1]

        above, below = (run(_in_slot(function, wide, slot), [x + step * direction], "cpu") for step in (_STEP, -_STEP))
        noise = 4 * np.finfo(float).eps * np.abs(above) / _STEP
        right, found = run(derivative, wide, "cpu"), widen(run(derivative, self.arrays, self.device))
        return self._judge(f"the jvp along input {slot}", slot, found, right, (above - below) / (2 * _STEP), noise)

    def _judge(
        self,
        what: str,
        slot: int,
        found: Any,
        right: Any,
        differences: Any,
        noise: Any,
        floor: Any = 0.0,
        depth: int = 0,
    ) -> float:
        label, where = f"{self.name}: {what}", f"in {self.arrays[slot].dtype} on '{self.device}'"
        tolerance = max(_EPSILONS * 4**depth * self.epsilon, self.rtol)
        return max(
            _compare(
                f"{label} in float64 differs from central differences", right, differences, self.rtol, noise, floor
            ),
            _compare(f"{label} {where} differs from float64's", found, right, tolerance, 0.0, floor),
        )


def _in_slot(function: Callable[..., Tensor], inputs: Sequence[Any], slot: int) -> Callable[[Tensor], Tensor]:
    """Return a function of one input alone. The others may be arrays, which become tensors when it is called."""
    return lambda x: function(
        *(
            x if i == slot else to_tensor(item) if isinstance(item, np.ndarray) else item
            for i, item in enumerate(inputs)
        )
    )


def _gradient_of(function: Callable[..., Tensor], slot: int, weights: NDArray[Any]) -> Callable[..., Any]:
    return lambda *inputs: vjp(_in_slot(function, inputs, slot), inputs[slot])[1](weights)[0]


def _scale(x: Any) -> Any:
    """Return a power of two near each element's size, so that a step in proportion to it is exact."""
    return 2.0 ** np.floor(np.log2(np.maximum(np.abs(x), 2.0**-6)))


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
        step = _STEP * _scale(x[index])
        for direction in (1, 1j) if x.dtype.kind == "c" else (1,):
            above, below = at(index, step * direction), at(index, -step * direction)
            gradient[index] += direction * np.sum((np.conj(weights) * (above - below)).real) / (2 * step)
            noise[index] += 4 * np.finfo(float).eps * np.sum(np.abs(weights * above)[above != below]) / step
    return gradient, noise


def _compare(claim: str, found: NDArray[Any], right: NDArray[Any], tolerance: float, noise: Any, floor: Any) -> float:
    if right.size == 0:
        return 0.0
    with np.errstate(all="ignore"):
        excess = np.maximum(np.abs(found - right) - noise, 0.0)
        errors = np.where(excess == 0, 0.0, excess / (np.abs(right) + np.abs(right).mean() + floor))
    errors = np.nan_to_num(errors, nan=np.inf)
    at = tuple(map(int, np.unravel_index(errors.argmax(), errors.shape)))
    if errors[at] > tolerance:
        raise AssertionError(
            f"{claim} at {list(at)}: got {found[at]}, expected {right[at]} (tolerance {tolerance:.2g})"
        )
    return float(errors[at])
