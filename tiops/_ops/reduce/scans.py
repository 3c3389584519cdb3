"""Running sums and products, products, and differences."""

import math
from typing import Any

from tiops import _dtypes, _shapes
from tiops._dispatch import literals, promotion
from tiops._dispatch.apply import apply, as_tensor, promote_device
from tiops._dispatch.inputs import as_input
from tiops._dispatch.kinds.reduction import Reduction
from tiops._dispatch.kinds.scan import Scan
from tiops._dispatch.op import spec_of
from tiops._dtypes import DType, DTypeLike
from tiops._math.reduce.accumulators import LargestPath, Product, Recurrence, Sum
from tiops._ops.create.conversion import asarray
from tiops._ops.create.filled import full
from tiops._ops.elementwise import rounding
from tiops._ops.elementwise.comparison import where
from tiops._ops.elementwise.logarithm import log2
from tiops._ops.elementwise.parts import adjoint
from tiops._ops.elementwise.rules import ldexp
from tiops._ops.inspection import result_type
from tiops._ops.reduce.sums import reduce_with, sum_dtype, unreduced
from tiops._ops.shape.joining import concat
from tiops._ops.shape.views import flip, moveaxis, reshape, sliced
from tiops._shapes import AxisLike
from tiops._tensor.tensor import Tensor, TensorLike


def _border(x: Tensor, axis: int, value: TensorLike, dtype: DType | None) -> Tensor:
    return full((*x.shape[:axis], 1, *x.shape[axis + 1 :]), value, dtype, device=x.device)


def _delayed(x: Tensor, axis: int, first: int) -> Tensor:
    """Move the elements one place along an axis: a number comes first, and the last is dropped."""
    return sliced(concat([_border(x, axis, first, x.dtype), x], axis), {axis: slice(-1)})


def _gathered(g: Tensor, a: Tensor, axis: int) -> Tensor:
    """Return `s` with `s[k] = g[k] + conj(a[k + 1]) * s[k + 1]`: the gradient that reaches step k of a recurrence."""
    factors = _delayed(flip(adjoint(a), axis), axis, 1)
    return flip(apply(RECURRENCE, factors, flip(g, axis), axis=axis, dtype=g.dtype), axis)


# Gives `h[k] = a[k] * h[k - 1] + b[k]`. A product's derivatives of every order are these, so none divides by a factor.
RECURRENCE: Scan = Scan(
    name="recurrence",
    inputs=("a", "b"),
    accumulator=Recurrence,
    gradients={
        "a": lambda g, a, out, axis: _gathered(g, a, axis) * adjoint(_delayed(out, axis, 0)),
        "b": lambda g, a, axis: _gathered(g, a, axis),
    },
)


_LARGEST_PATH = Scan(name="largest_path", inputs=("a", "b"), accumulator=LargestPath)


def _log_size(x: Tensor) -> Tensor:
    """Return `log2(abs(x))` off the tape, with 0 for what is not finite."""
    size = abs(x.detach())
    return log2(where(size < math.inf, size, 1))


def _balanced(x: Tensor, axis: int) -> tuple[Tensor, Tensor, Tensor]:
    """Scale factors by powers of two so that, but for zeros, their running product stays near 1.

    Return them, and the exponents that the running product lacks before each one and after it.
    """
    after = rounding.round(cumulative_sum(where(x == 0, 0, _log_size(x)), axis))
    before = _delayed(after, axis, 0)
    return ldexp(x, before - after), before, after


def _product_before(x: Tensor, axis: int) -> Tensor:
    return _delayed(cumulative_prod(x, axis), axis, 1)


def _prod_gradient(g: Tensor, x: Tensor, axes: tuple[int, ...], keepdims: bool) -> Tensor:
    kept = x.ndim - len(axes)
    moved = moveaxis(x, axes, range(kept, x.ndim))
    rows, before, after = _balanced(reshape(moved, (*moved.shape[:kept], math.prod(moved.shape[kept:]))), kept)
    others = _product_before(rows, kept) * flip(_product_before(flip(rows, kept), kept), kept)
    exponent = (sliced(after, {kept: slice(-1, None)}) - after) + before
    others, exponent = (moveaxis(reshape(item, moved.shape), range(kept, x.ndim), axes) for item in (others, exponent))
    return ldexp(unreduced(g, x.shape, axes, keepdims) * adjoint(others), exponent)


def _cumprod_gradient(g: Tensor, x: Tensor, axis: int) -> Tensor:
    """The product before each factor, times what is gathered after it. Each is held as an exponent and the rest."""
    factors, before, _ = _balanced(x, axis)
    steps, sizes = _delayed(flip(_log_size(x), axis), axis, 0), flip(_log_size(g), axis)
    exponent = flip(apply(_LARGEST_PATH, steps, sizes, axis=axis, dtype=sizes.dtype), axis)
    exponent = rounding.round(where(exponent > -math.inf, exponent, 0))
    gathered = _gathered(ldexp(g, -exponent), ldexp(x, exponent - _delayed(exponent, axis, 0)), axis)
    return ldexp(gathered * adjoint(_product_before(factors, axis)), exponent + before)


CUMULATIVE_SUM = Scan(
    name="cumulative_sum",
    accumulator=Sum,
    gradients={"x": lambda g, axis: flip(cumulative_sum(flip(g, axis), axis), axis)},
)
CUMULATIVE_PROD = Scan(
    name="cumulative_prod",
    accumulator=Product,
    gradients={"x": _cumprod_gradient},
)
PROD = Reduction(
    name="prod",
    accumulator=Product,
    empty=1,
    dtype_rule=sum_dtype,
    kinds="iufc",
    merges=True,
    gradients={"x": _prod_gradient},
)


def prod(x: TensorLike, /, axis: AxisLike = None, dtype: DTypeLike | None = None, *, keepdims: bool = False) -> Tensor:
    """Return the product over some axes, or all of them.

    Dtypes are as for `sum`. A float product overflows or underflows only if the result does.
    """
    return reduce_with(PROD, x, axis, dtype, keepdims)


def _scan(name: str, op: Scan, x: Tensor, axis: int | None, dtype: DTypeLike | None, initial: int | None) -> Tensor:
    if axis is None or not x.ndim:
        x = reshape(x, x.size)
    at = _shapes.parse_axis(name, 0 if axis is None else axis, x.ndim)
    out = apply(op, x, axis=at, dtype=sum_dtype(x.dtype) if dtype is None else _dtypes.parse(name, dtype))
    return out if initial is None else concat([_border(out, at, initial, out.dtype), out], at)


def _along(op: Scan, x: TensorLike, axis: int | None, dtype: DTypeLike | None, initial: int | None) -> Tensor:
    tensor = as_tensor(op.name, x, dtype)
    if axis is None and tensor.ndim > 1:
        raise ValueError(f"{op.name}: a tensor of shape {tensor.shape} needs an axis")
    return _scan(op.name, op, tensor, axis, dtype, initial)


def cumulative_sum(
    x: TensorLike, /, axis: int | None = None, dtype: DTypeLike | None = None, *, include_initial: bool = False
) -> Tensor:
    """Return the running sum along an axis, which a vector need not name. `include_initial` puts a 0 first.

    Dtypes are as for `sum`. Float sums are compensated, so the error does not grow along the axis.
    """
    return _along(CUMULATIVE_SUM, x, axis, dtype, 0 if include_initial else None)


def cumulative_prod(
    x: TensorLike, /, axis: int | None = None, dtype: DTypeLike | None = None, *, include_initial: bool = False
) -> Tensor:
    """Return the running product along an axis, which a vector need not name. `include_initial` puts a 1 first.

    Dtypes are as for `sum`. An element that overflows or underflows does not spoil those after it.
    """
    return _along(CUMULATIVE_PROD, x, axis, dtype, 1 if include_initial else None)


def cumsum(x: TensorLike, /, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """Return `cumulative_sum` along an axis, or of the flattened tensor."""
    return _scan("cumsum", CUMULATIVE_SUM, as_tensor("cumsum", x, dtype), axis, dtype, None)


def cumprod(x: TensorLike, /, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """Return `cumulative_prod` along an axis, or of the flattened tensor."""
    return _scan("cumprod", CUMULATIVE_PROD, as_tensor("cumprod", x, dtype), axis, dtype, None)


def diff(
    x: TensorLike, /, n: int = 1, axis: int = -1, prepend: TensorLike | None = None, append: TensorLike | None = None
) -> Tensor:
    """Return the differences of neighbours along an axis, taken n times. For bools, whether they differ.

    `prepend` and `append` are first joined to x along the axis; a number stands for one element there.
    """
    tensor, (order,) = as_tensor("diff", x), _shapes.integers("diff", "n", n)
    at = _shapes.parse_axis("diff", axis, tensor.ndim)
    if order < 0:
        raise ValueError(f"diff: n must not be negative, got {order}")

    types = [literals.type_of("diff", item) for item in (tensor, prepend, append) if item is not None]
    (working, *_), dtype = promotion.difference("diff", types)

    def end(given: Any) -> list[Any]:
        if given is None:
            return []
        item: Any = as_input(
            "diff", literals.with_arrays("diff", [given], working)[0], tensor._layout.device, copy=True
        )
        return [item.astype(working, copy=False) if spec_of(item).shape else _border(tensor, at, item, working)]

    if prepend is not None or append is not None:
        tensor = promote_device(tensor, prepend, append)
        tensor = concat([*end(prepend), tensor, *end(append)], at)
    for _ in range(min(order, tensor.shape[at])):
        later, earlier = sliced(tensor, {at: slice(1, None)}), sliced(tensor, {at: slice(-1)})
        tensor = later != earlier if tensor.dtype.kind == "b" else later - earlier
    return tensor.astype(dtype, copy=False)


def ediff1d(ary: TensorLike, to_end: TensorLike | None = None, to_begin: TensorLike | None = None) -> Tensor:
    """Return the differences of neighbours in C order, between any values that are given for the two ends."""
    steps = diff(reshape(promote_device(as_tensor("ediff1d", ary), to_end, to_begin), -1))

    def end(values: TensorLike | None) -> list[Tensor]:
        if values is None:
            return []
        _dtypes.check_cast("ediff1d", result_type(values), steps.dtype, "same_kind")
        return [asarray(values, steps.dtype, device=steps.device)]

    return steps if to_end is None and to_begin is None else concat([*end(to_begin), steps, *end(to_end)], None)
