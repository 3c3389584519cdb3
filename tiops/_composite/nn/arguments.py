"""Reads the arguments that many layers and losses share."""

import math
from numbers import Real
from typing import Any

from tiops import _dtypes, _shapes
from tiops._composite.parts import as_float, beside, widened_dtype
from tiops._dispatch.symbols import Symbol, compute, example_of
from tiops._dtypes import DType
from tiops._errors import TraceError
from tiops._ops.create.conversion import astype
from tiops._shapes import Shape
from tiops._tensor.tensor import Tensor, TensorLike
from tiops._transforms.autograd import escapes


def number(
    op: str, name: str, value: Any, least: float = -math.inf, most: float = math.inf, *, strictly: bool = False
) -> Any:
    """Return a real number as a float. If it is traced, each run checks it."""

    def checked(value: float) -> float:
        if most < math.inf and not least <= value <= most:
            raise ValueError(f"{op}: {name} must be in [{least:g}, {most:g}], got {value}")
        if not (value > least if strictly else value >= least):
            wanted = "a number" if least == -math.inf else f"{'over' if strictly else 'at least'} {least:g}"
            raise ValueError(f"{op}: {name} must be {wanted}, got {value}")
        return float(value)

    escapes.check(f"{op}: {name}", value, "pass a number", on_tape=True)
    if not isinstance(example_of(value), Real) and getattr(value, "shape", None) != ():
        raise TypeError(f"{op}: {name} must be a real number, not {type(value).__name__}")
    return compute(checked, value)


def norm_order(op: str, name: str, value: float) -> str:
    """Return a norm's order as text. It chooses a formula, and `jit` would make a float a run-time argument."""
    if isinstance(order := number(op, name, value), Symbol):
        raise TraceError(f"{op}: {name} cannot be a traced float; pass an int, or close over it")
    return repr(order)


def one_axis(op: str, dim: int, ndim: int) -> tuple[int, ...]:
    """As in PyTorch, a 0-d tensor takes 0 and -1, which name no axis."""
    return (_shapes.parse_axis(op, dim, max(ndim, 1)),)[:ndim]


def real_beside(op: str, name: str, item: TensorLike, model: Tensor) -> Tensor:
    tensor = beside(op, item, model)
    if tensor.dtype.kind == "c":
        raise TypeError(f"{op}: {name} must be real, got {tensor.dtype}")
    return tensor


def of_shape(op: str, name: str, item: TensorLike | None, shape: Shape, model: Tensor) -> Any:
    """Return an optional argument as a tensor."""
    tensor = None if item is None else real_beside(op, name, item, model)
    if tensor is not None and tensor.shape != shape:
        raise ValueError(f"{op}: {name} must have shape {shape}, got {tensor.shape}")
    return tensor


def reals(op: str, **given: TensorLike | None) -> list[Any]:
    """Return a float tensor, and then the others that are not None as real ones."""
    (_, first), *others = given.items()
    x = as_float(op, first)  # type: ignore[arg-type]
    return [x, *(None if item is None else real_beside(op, name, item, x) for name, item in others)]


def in_common(*items: Any) -> tuple[list[Any], DType]:
    """Return some arguments with their tensors in the dtype to compute in, and the floats' common one."""
    floats = [item.dtype for item in items if isinstance(item, Tensor) and _dtypes.is_inexact(item.dtype)]
    work = widened_dtype(dtype := _dtypes.promote("in_common", floats))
    return [astype(item, work, copy=False) if isinstance(item, Tensor) else item for item in items], dtype


def reduction_of(op: str, reduction: str, size_average: bool | None, reduce: bool | None, *more: str) -> str:
    """PyTorch's two deprecated flags win over the name."""
    if size_average is not None or reduce is not None:
        return (
            "none" if reduce is not None and not reduce else "mean" if size_average is None or size_average else "sum"
        )
    if reduction not in (names := (*more, "mean", "sum", "none")):
        raise ValueError(f"{op}: reduction must be {', '.join(map(repr, names[:-1]))} or 'none', got {reduction!r}")
    return reduction
