"""`x[mask]` in a graph, which cannot know how many elements that has.

It stands for all of x and the mask. Elementwise ops work on all the elements, and a reduction or an assignment selects.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np

from tiops import _dtypes, _shapes
from tiops._compiler.graph import Var
from tiops._dispatch.apply import Deferred, apply
from tiops._dispatch.inputs import as_input
from tiops._dispatch.kinds.elementwise import COPY, Elementwise
from tiops._dispatch.kinds.reduction import Reduction
from tiops._dispatch.op import Op
from tiops._errors import TraceError, user_line
from tiops._ops.create.conversion import astype
from tiops._ops.elementwise.checks import checked
from tiops._ops.elementwise.comparison import where
from tiops._ops.reduce import extremes, sums
from tiops._ops.shape.views import broadcast_to, reshape
from tiops._tensor.placeholder import Placeholder
from tiops._tensor.tensor import Layout, Tensor, view

_REDUCTIONS = ("sum", "prod", "mean", "max", "min", "any", "all")


def _var_of(x: Any) -> Any:
    """Under vmap, a tensor stands for another."""
    return _var_of(x._buffer.var) if isinstance(x, Tensor) else x  # type: ignore[union-attr]


def _computes_alike(x: Var, y: Var) -> bool:
    """Return whether two variables are sure to be equal, as the masks in `a[a > 0] = f(a[a > 0])` are."""
    stack, seen = [(x, y)], set()
    while stack:
        x, y = pair = stack.pop()
        if x != y and pair not in seen:
            if x.node.op is None or x.position != y.position or x.node.key(()) != y.node.key(()):
                return False
            seen.add(pair)
            stack += zip(x.node.inputs, y.node.inputs, strict=True)
    return True


def _as_it_is_now(x: Tensor) -> Tensor:
    """Return a tensor that later updates of x do not reach. A graph's values never change, so it needs no copy."""
    copy = apply(COPY, x)
    buffer: Any = copy._buffer
    if not isinstance(buffer.var, Var):
        return copy
    (var,) = buffer.var.node.inputs
    return view(Placeholder(buffer.owner, var), var.layout)


class _Count:
    """The size of the axis that a mask leaves. Any use of it is an error."""

    def __init__(self, mask: Tensor) -> None:
        self.mask, self._line = _as_it_is_now(mask), user_line()

    def unreadable(self) -> str:
        here = "" if (line := user_line()) == self._line else f", but it is needed {line}"
        return (
            f"index: the shape of x[mask] depends on the values, which jit does not know, {self._line}{here}. It can "
            f"take elementwise ops, {', '.join(_REDUCTIONS)}, var and std, and be assigned under the same mask; "
            "otherwise keep the shape with tiops.where(mask, x, y), or index outside the graph"
        )

    def name_of(self, var: Any) -> None:
        return None

    def refuse(self, *others: object) -> NoReturn:
        raise TraceError(self.unreadable())

    __index__ = __bool__ = __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __neg__ = refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __mod__ = __rmod__ = refuse
    __truediv__ = __rtruediv__ = __floordiv__ = __rfloordiv__ = __divmod__ = __pow__ = refuse
    __hash__ = object.__hash__
    name = "jit"

    def __repr__(self) -> str:
        return "?"


class Masked(Deferred):
    """`whole` has the mask's axes, and then `later` more, in place of the one whose size is unknown."""

    __slots__ = ("later", "whole")
    owner: _Count

    def __init__(self, count: _Count, whole: Tensor, later: int) -> None:
        super().__init__(count, None)
        self.whole, self.later = whole, later

    @property
    def _axes(self) -> range:
        return range(self.whole.ndim - self.later - self.owner.mask.ndim, self.whole.ndim - self.later)

    def tensor(self) -> Tensor:
        device, dtype, shape, _ = self.whole._layout
        sizes: Any = *shape[: self._axes.start], self.owner, *shape[self._axes.stop :]
        out = view(self, Layout(device, dtype, sizes, sizes))
        out._tracked = self.whole._tracked
        return out

    @property
    def _mask(self) -> Tensor:
        return reshape(self.owner.mask, (*self.owner.mask.shape, *[1] * self.later))

    def select(self, chosen: Any, others: Any) -> Tensor:
        return where(self._mask, chosen, others)

    def spread(self, item: Any) -> Any:
        """Return an operand as it is at all the mask's elements."""
        if not isinstance(item, Tensor):
            return item
        if isinstance(other := item._buffer, Masked):
            own, its = self.owner.mask, other.owner.mask
            if (self.later, own.shape) != (other.later, its.shape) or not _computes_alike(_var_of(own), _var_of(its)):
                other.owner.refuse()
            return other.whole if item._tracked else other.whole.detach()
        if (axis := item.ndim - self.later - 1) >= 0:
            if item.shape[axis] != 1:
                self.owner.refuse()
            item = reshape(item, (*item.shape[:axis], *[1] * self.owner.mask.ndim, *item.shape[axis + 1 :]))
        # An element that is not chosen may have a NaN for its gradient, which must stop here.
        return self.select(item, True) if item._tracked else item

    def apply(self, op: Op, inputs: Sequence[Any], params: dict[str, Any]) -> Tensor:
        operands = [self.spread(as_input(op.name, item, self.whole._layout.device)) for item in inputs]
        if isinstance(op, Reduction) and op.name in _REDUCTIONS:
            return self.reduced(
                partial(_reduced, op, dtype=params["dtype"]), operands[0], params["axes"], params["keepdims"]
            )
        if not isinstance(op, Elementwise) or "shape" in params:
            self.owner.refuse()
        if op.may_fault:  # no op refuses ones
            operands = [self.select(item, True) if isinstance(item, Tensor) else item for item in operands]
        return Masked(self.owner, apply(op, *operands, **params), self.later).tensor()

    def reduced(self, reduce: Callable[..., Tensor], x: Tensor, axes: tuple[int, ...], keepdims: bool) -> Tensor:
        """Reduce a `spread` operand. The function takes that, `axes`, `keepdims`, and a mask `chosen` or None."""
        own = self._axes
        others = tuple(axis if axis < own.start else axis + len(own) - 1 for axis in axes if axis != own.start)
        if own.start not in axes:
            later = self.later - (not keepdims) * sum(axis >= own.stop for axis in others)
            return Masked(self.owner, reduce(x, axes=others, keepdims=keepdims, chosen=None), later).tensor()
        folded = tuple(sorted((*own, *others)))
        out = reduce(x, axes=folded, keepdims=False, chosen=broadcast_to(self._mask, x.shape))
        kept = [1 if axis in folded else size for axis, size in enumerate(x.shape) if axis not in own[1:]]
        return reshape(out, kept) if keepdims else out


def _reduced(op: Reduction, x: Tensor, *, chosen: Tensor | None, **params: Any) -> Tensor:
    if chosen is None:
        return apply(op, x, **params)
    axes, dtype = params["axes"], op.infer([x._layout], **params).dtype
    if op.averages:
        total = sums.sum(where(chosen, x, False), axes, _dtypes.widened(dtype))
        return astype(total / astype(sums.sum(chosen, axes), total.dtype), dtype, copy=False)
    neutral = bool(op.empty) if op.empty is not None else _extreme(x.dtype, highest=op is extremes.MIN)
    out = apply(op, where(chosen, x, neutral), **params)
    if op.empty is not None:
        return out
    return checked(op.name, f"the mask is all False, and there is no {op.name} of no elements", chosen.any(axes), out)


def _extreme(dtype: _dtypes.DType, *, highest: bool) -> Any:
    if dtype.kind in "iu":
        return np.iinfo(dtype).max if highest else np.iinfo(dtype).min
    return highest if dtype.kind == "b" else math.inf if highest else -math.inf


def masked(x: Tensor, mask: Tensor, axis: int) -> Tensor:
    """Return the elements that a mask chooses along x's axes from `axis` on."""
    found = Masked(_Count(mask), x, x.ndim - axis - mask.ndim)
    found.whole = found.select(x, True) if x._tracked else _as_it_is_now(x)
    return found.tensor()


def assigned(x: Tensor, mask: Tensor, axis: int, values: Tensor) -> Tensor:
    """Return x as it is after some masked values are assigned under a mask."""
    place = Masked(_Count(mask), x, x.ndim - axis - mask.ndim)
    whole = place.spread(values)
    if not _shapes.broadcasts_to(whole.shape, x.shape):
        shape = place.tensor().shape
        raise ValueError(
            f"assignment: values of shape {values.shape} do not broadcast to the shape {shape} that is indexed"
        )
    return place.select(whole, x)
