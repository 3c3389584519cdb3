"""Compares a function's values with a reference's."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiops import _dtypes
from tiops._runtime.devices import device_guard, resolve
from tiops._runtime.places import DeviceLike
from tiops._tensor import host
from tiops._tensor.tensor import Tensor
from tiops._transforms.autograd.leaves import to_tensor
from tiops.testing._ulp import ulp_error


def is_number(item: object) -> bool:
    """Return whether an input is a Python number, which is passed to a function as it is."""
    return type(item) in (bool, int, float, complex)


def as_arrays(op: str, inputs: Sequence[Any]) -> list[Any]:
    if not isinstance(inputs, list | tuple):
        raise TypeError(f"{op}: inputs must be a list with an item for each argument, such as [x]")
    return [item if is_number(item) else host.as_array(op, item) for item in inputs]


def widen(item: Any) -> Any:
    return item if is_number(item) else host.converted(item, _dtypes.widest(item.dtype))


def run(function: Callable[..., Tensor], arrays: Sequence[Any], device: str) -> NDArray[Any]:
    with device_guard(device):
        return function(*(item if is_number(item) else to_tensor(item) for item in arrays)).numpy()


def name_of(function: Callable[..., Any]) -> str:
    return str(getattr(function, "__name__", "function"))


def worst_within(
    name: str, errors: NDArray[np.float64], bound: float, arrays: Sequence[Any], actual: NDArray[Any], expected: Any
) -> float:
    """Return the largest error, or raise AssertionError and show the worst element."""
    worst = float(errors.max(initial=0.0))
    if worst <= bound:
        return worst
    at = tuple(map(int, np.unravel_index(errors.argmax(), errors.shape)))
    try:
        shown = f"inputs {', '.join(str(np.broadcast_to(item, actual.shape)[at]) for item in arrays)}, "
    except ValueError:  # not an elementwise function
        shown = ""
    raise AssertionError(
        f"{name}: {int((errors > bound).sum())} of {errors.size} {actual.dtype} results are over {bound:g} ULP. "
        f"The worst is {worst:.3g} ULP, at {list(at)}: {shown}got {actual[at]!s}, expected {expected[at]!s}"
    )


def check_output(
    function: Callable[..., Tensor],
    reference: Callable[..., Any],
    inputs: Sequence[Any],
    *,
    max_ulp: float = 4.0,
    device: DeviceLike | None = None,
) -> float:
    """Raise AssertionError unless `function(*inputs)` is within `max_ulp` of `reference(*inputs)` everywhere.

    The function gets the inputs as tensors on a device, and the reference as NumPy arrays, with floats widened
    to float64. Python numbers are passed to both as they are. Returns the largest error, as `ulp_error` counts it.
    """
    arrays = as_arrays("check_output", inputs)
    actual = run(function, arrays, resolve("check_output", device))
    with np.errstate(all="ignore"):
        expected = np.asarray(reference(*map(widen, arrays)))
    if actual.shape != expected.shape:
        raise AssertionError(f"{name_of(function)}: got shape {actual.shape}, expected {expected.shape}")
    return worst_within(name_of(function), ulp_error(actual, expected), max_ulp, arrays, actual, expected)
