"""Rates as functions of the number of steps taken, with the arguments of PyTorch's schedulers.

Each formula is written once, in NumPy's ufuncs, which take a number, a traced one and a tensor alike.
"""

import math
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np

from tiops import _dtypes
from tiops._dispatch.symbols import compute, example_of
from tiops._ops.create.conversion import astype
from tiops._optim.arguments import Rate, rate, setting
from tiops._tensor.tensor import Tensor

_numpy: Any = np


def _taken(op: str, step: Any) -> Any:
    """A negative count is 0, so that `step - n` delays a schedule."""
    if isinstance(step, Tensor) and step.dtype.kind in "iu":
        return _numpy.maximum(step, 0)
    if isinstance(example_of(step), Real):
        return compute(_floored, step)
    found = f"a tensor of {step.dtype}" if isinstance(step, Tensor) else f"a {type(step).__name__}"
    raise TypeError(f"{op}: step must be a number or an integer tensor, such as state['step'], got {found}")


def _floored(step: float) -> float:
    return max(float(step), 0.0)


def _length(op: str, name: str, steps: Any, least: int = 1) -> int:
    if not isinstance(steps, Integral):
        raise TypeError(f"{op}: {name} must be an integer, got {steps!r}")
    if steps < least:
        raise ValueError(f"{op}: {name} must be at least {least}, got {steps}")
    return int(steps)


def _float(count: Any) -> Any:
    return astype(count, _dtypes.widened(_dtypes.default)) if isinstance(count, Tensor) else count


def _result(lr: Any) -> Rate:
    """A NumPy float64 would make float64 of the tensors that it meets."""
    return lr if isinstance(lr, Tensor) else compute(float, lr)


def _plain(ufunc: np.ufunc, *operands: Any) -> Any:
    return _result(ufunc(*operands))


def _logarithm(gamma: float) -> float:
    return math.log(gamma) if gamma else -1e30  # finite, so that the power 0 is 1


def _decayed(op: str, lr: Rate, gamma: float, count: Any) -> Rate:
    """Rounding gamma to float32 would cost a digit for each digit of the count."""
    factor = _plain(np.exp, _float(count) * compute(_logarithm, setting(op, "gamma", gamma)))
    return rate(op, "lr", lr) * factor  # type: ignore[no-any-return]


def _between(start: Any, end: Any, step: Any, length: Any, is_cosine: bool = False) -> Any:
    """Go from one value to another in some steps, and stay there. Each has its own weight, so a tiny one is exact."""
    step = _plain(np.minimum, _plain(np.maximum, _float(step), 0.0), length)
    shares = [(length - step) / length, step / length]
    if is_cosine:
        shares = [_plain(np.sin, share * (math.pi / 2)) ** 2 for share in shares]
    return start * shares[0] + end * shares[1]


def step_lr(step: int | Tensor, lr: Rate, step_size: int, gamma: float = 0.1) -> Rate:
    """Return `lr`, multiplied by `gamma` after every `step_size` steps."""
    return _decayed("step_lr", lr, gamma, _taken("step_lr", step) // _length("step_lr", "step_size", step_size))


def multi_step_lr(step: int | Tensor, lr: Rate, milestones: Iterable[int], gamma: float = 0.1) -> Rate:
    """Return `lr`, multiplied by `gamma` at each of the `milestones`."""
    taken = _taken("multi_step_lr", step)
    passed = sum((taken >= _length("multi_step_lr", "a milestone", at, 0) for at in milestones), taken * 0)
    return _decayed("multi_step_lr", lr, gamma, passed)


def exponential_lr(step: int | Tensor, lr: Rate, gamma: float) -> Rate:
    """Return `lr * gamma**step`."""
    return _decayed("exponential_lr", lr, gamma, _taken("exponential_lr", step))


def linear_lr(
    step: int | Tensor, lr: Rate, start_factor: float = 1 / 3, end_factor: float = 1.0, total_iters: int = 5
) -> Rate:
    """Return `lr` times a factor that goes in a line from `start_factor` to `end_factor` in `total_iters` steps."""
    op = "linear_lr"
    start, end = setting(op, "start_factor", start_factor), setting(op, "end_factor", end_factor)
    return _result(rate(op, "lr", lr) * _between(start, end, _taken(op, step), _length(op, "total_iters", total_iters)))


def warmup_lr(step: int | Tensor, lr: Rate, warmup_steps: int) -> Rate:
    """Return `lr * min((step + 1) / warmup_steps, 1)`. `lr` may come from another schedule."""
    op = "warmup_lr"
    length = max(_length(op, "warmup_steps", warmup_steps, 0), 1)
    return _result(rate(op, "lr", lr) * _between(0.0, 1.0, _taken(op, step) + 1, length))


def cosine_lr(step: int | Tensor, lr: Rate, T_max: int, eta_min: float = 0.0) -> Rate:
    """Return a rate that falls from `lr` to `eta_min` along half a cosine in `T_max` steps, and stays there."""
    op = "cosine_lr"
    ends = rate(op, "lr", lr), setting(op, "eta_min", eta_min)
    return _result(_between(*ends, _taken(op, step), _length(op, "T_max", T_max), is_cosine=True))


def one_cycle_lr(
    step: int | Tensor,
    max_lr: Rate,
    total_steps: int,
    pct_start: float = 0.3,
    anneal_strategy: str = "cos",
    div_factor: float = 25.0,
    final_div_factor: float = 1e4,
) -> Rate:
    """Return a rate that rises from `max_lr / div_factor` to `max_lr`, and then falls far below its start.

    The rise takes the share `pct_start` of the steps, and the last rate is the first over `final_div_factor`.
    `anneal_strategy` is "cos" or "linear".
    """
    op = "one_cycle_lr"
    if anneal_strategy not in ("cos", "linear"):
        raise ValueError(f"{op}: anneal_strategy must be 'cos' or 'linear', got {anneal_strategy!r}")
    total, taken, is_cosine = _length(op, "total_steps", total_steps, 2), _taken(op, step), anneal_strategy == "cos"
    peak = setting(op, "pct_start", pct_start, below=1) * total - 1
    start = _reciprocal("div_factor", div_factor)
    end = start * _reciprocal("final_div_factor", final_div_factor)
    # Each phase is 1 throughout the other.
    fall = _between(1.0, end, _float(taken) - peak, total - 1 - peak, is_cosine)
    rise = _between(1.0, start, peak - _float(taken), _plain(np.maximum, peak, 1e-30), is_cosine)
    return _result(rate(op, "max_lr", max_lr) * rise * fall)


def _reciprocal(name: str, divisor: float) -> Any:
    def checked(value: float) -> float:
        if not value:
            raise ValueError(f"one_cycle_lr: {name} must be positive, got {value}")
        return 1 / value

    return compute(checked, setting("one_cycle_lr", name, divisor))
