"""How each kind of op runs on a whole batch. A batched tensor has its examples along axis 0."""

import math
from collections.abc import Mapping, Sequence
from functools import singledispatch
from typing import Any, NamedTuple

from tiops import _dtypes
from tiops._compiler.primitives import STORE, Update
from tiops._dispatch.apply import MOVE, apply_all
from tiops._dispatch.kinds.array import LibraryCall
from tiops._dispatch.kinds.elementwise import Elementwise
from tiops._dispatch.kinds.gather import Gather, Remap, Scatter
from tiops._dispatch.kinds.reduction import Reduction
from tiops._dispatch.kinds.scan import Scan
from tiops._dispatch.kinds.view import Embed, View
from tiops._dispatch.op import Op
from tiops._errors import TraceError
from tiops._ops.create.filled import positions
from tiops._ops.index.gather_scatter import ScatterInto
from tiops._ops.index.positions import locate
from tiops._ops.linalg.lapack import in_columns
from tiops._ops.linalg.matmul import MATMUL, matmul
from tiops._ops.nn.convolution import Convolution
from tiops._ops.nn.pooling import WindowOp
from tiops._ops.reduce.convolution import Correlation
from tiops._ops.reduce.sums import LAST_AXES
from tiops._ops.shape.joining import Concat
from tiops._ops.shape.views import BROADCAST, PERMUTE, RESHAPE, broadcast_to, expand_dims, moveaxis, reshape
from tiops._ops.sort.argsort import Sort
from tiops._ops.sort.search import SEARCH
from tiops._shapes import Shape, resized
from tiops._tensor.tensor import Tensor


class Operand(NamedTuple):
    value: Any  # a number, unless it is batched or its op takes only tensors
    is_batched: bool

    @property
    def shape(self) -> Shape:
        """That of one example."""
        return self.value.shape[self.is_batched :]  # type: ignore[no-any-return]

    def aligned(self, rank: int) -> Any:
        """Return the value so that it broadcasts with a batch whose examples have a rank."""
        missing = rank - len(self.shape) if self.is_batched else 0
        return expand_dims(self.value, range(1, 1 + missing)) if missing > 0 else self.value

    def stacked(self, size: int) -> Tensor:
        """Return the value with a batch axis, along which a shared one repeats."""
        return self.value if self.is_batched else broadcast_to(self.value, (size, *self.shape))


class BatchedCall(NamedTuple):
    op: Op
    operands: Sequence[Operand]
    params: dict[str, Any]
    device: str
    size: int
    shape: Shape  # of one example's first result

    def on(self, *inputs: Any, **changed: Any) -> Sequence[Tensor]:
        """Apply the op to other inputs, with some other params."""
        return apply_all(self.op, *inputs, device=self.device, **{**self.params, **changed})


def _shifted(op: Op, params: Mapping[str, Any], size: int) -> dict[str, Any]:
    """Return an op's params for tensors that have one more axis in front, which it leaves alone."""
    shifted = dict(params)
    for name, value in params.items():
        if name == "axis":
            shifted[name] = value + 1
        elif name == "axes":
            shifted[name] = (0,) * (op is PERMUTE) + tuple(axis + 1 for axis in value)
        elif name == "to" and op is not MOVE:
            shifted[name] = size, *value
        elif name == "spans":
            shifted[name] = (0, 1, size), *value
        elif name == "moves":
            shifted[name] = tuple(move._replace(axis=move.axis + 1) for move in value)
        elif name == "arguments":
            shifted[name] = tuple(_shifted(params["view"], dict(value), size).items())
    return shifted


def moved(x: Tensor, source: int, destination: int) -> Tensor:
    return x if source == destination else moveaxis(x, source, destination)


@singledispatch
def batch(op: Op, call: BatchedCall) -> Sequence[Tensor]:
    """Return the results of a call for all the examples. One that they share may lack the batch axis."""
    raise TraceError(f"vmap: {op.name} has no batching rule; call it in a Python loop, and stack the results")


@batch.register
def _elementwise(op: Elementwise, call: BatchedCall) -> Sequence[Tensor]:
    inputs = [x.aligned(len(call.shape)) for x in call.operands]
    gives_shape = "shape" in call.params or not any(x.is_batched for x in call.operands)
    return call.on(*inputs, shape=(call.size, *call.shape)) if gives_shape else call.on(*inputs)


def _along_axes(op: Op, call: BatchedCall) -> Sequence[Tensor]:
    """Serve an op that names its axes, or works on the last ones."""
    return call.on(*(x.stacked(call.size) for x in call.operands), **_shifted(op, call.params, call.size))


for _kind in Correlation, Reduction, Scan, Sort, Concat, Remap, Embed, WindowOp, type(MOVE):
    batch.register(_kind, _along_axes)


@batch.register
def _view(op: View, call: BatchedCall) -> Sequence[Tensor]:
    (x,) = call.operands
    if op is LAST_AXES or op is RESHAPE:
        return [reshape(x.value, (call.size, *call.shape))]
    return call.on(x.aligned(len(call.shape)) if op is BROADCAST else x.value, **_shifted(op, call.params, call.size))


@batch.register(type(SEARCH))
def _search(op: Op, call: BatchedCall) -> Sequence[Tensor]:
    rows, values = call.operands
    return call.on(rows.value, values.value) if rows.value.ndim == 1 else _along_axes(op, call)


@batch.register
def _library(op: LibraryCall, call: BatchedCall) -> Sequence[Tensor]:
    if len(call.operands) == 1:
        return _along_axes(op, call)
    first, last = call.operands
    if op.inputs[-1] == "b" and first.value.ndim == 2:  # one matrix solves for all the examples, as more columns
        return [in_columns(lambda b: call.on(first.value, b)[0], last.value, 2)]
    stack = max(len(x.shape) for x in call.operands) - 2  # each is a stack of matrices, or of tolerances
    ranks = (stack if name == "rtol" else stack + 2 for name in op.inputs)
    return call.on(*(Operand(x.stacked(call.size), True).aligned(n) for x, n in zip(call.operands, ranks, strict=True)))


def _by_rows(rows: Tensor, matrix: Tensor) -> Tensor:
    return matmul(reshape(rows, (math.prod(rows.shape[:-1]), rows.shape[-1])), matrix)


@batch.register(type(MATMUL))
def _matmul(op: Op, call: BatchedCall) -> Sequence[Tensor]:
    """A shared matrix meets all the examples in one product, and so does its gradient."""
    x, y = call.operands
    if not y.is_batched and len(y.shape) <= 2:
        product = _by_rows(x.value, y.value)
    elif not x.is_batched and len(x.shape) <= 2 and (len(y.shape) == 1 or y.shape[-1] == 1):
        product = _by_rows(y.value if len(y.shape) == 1 else y.value.mT, x.value.T)
    else:
        x = x if len(x.shape) > 1 else x._replace(value=expand_dims(x.value, -2))
        y = y if len(y.shape) > 1 else y._replace(value=expand_dims(y.value, -1))
        left, right = (item.aligned(max(len(x.shape), len(y.shape))) for item in (x, y))
        product = left * right if x.shape[-1] == 1 else matmul(left, right)  # as in each example's gradient of a layer
    return [reshape(product, (call.size, *call.shape))]


@batch.register
def _convolution(op: Convolution, call: BatchedCall) -> Sequence[Tensor]:
    """The batch joins the one axis that just the batched operands share with the result."""
    *given, made = op.letters
    pairs = [*zip(call.operands, given, strict=True)]
    [letter] = (one for one in made if all(x.is_batched == (one in word) for x, word in pairs))

    def joined(x: Operand, at: int) -> Tensor:
        return reshape(moved(x.value, 0, at), resized(x.shape, at, call.size * x.shape[at]))

    (out,) = call.on(*(joined(x, word.index(letter)) if x.is_batched else x.value for x, word in pairs))
    at = made.index(letter)
    return [moved(reshape(out, (*call.shape[:at], call.size, *call.shape[at:])), at, 0)]


def _selected(at: Operand, shape: Shape, params: Mapping[str, Any], size: int) -> tuple[Tensor, int, dict[str, int]]:
    """Return positions in a batch of tensors of a shape, where its batch axis must be, and the axes that they index.

    If each example has its own positions, the batch axis is one more of those that are indexed.
    """
    start, stop = params["start"], params["stop"]
    if not at.is_batched:
        return at.value, 0, {"start": start + 1, "stop": stop + 1}
    count = math.prod(shape[start:stop])
    dtype = _dtypes.int32 if size * count < 2**31 else _dtypes.int64
    firsts = positions((size, *[1] * len(at.shape)), dtype, at.value.device) * count
    return firsts + at.value, start, {"start": start, "stop": stop + 1}


def _written(values: Operand, at: Operand, shape: Shape, params: Mapping[str, Any], axis: int) -> Tensor:
    """Return values that broadcast to what `_selected` chooses."""
    rank = len(shape) + len(at.shape) - (params["stop"] - params["start"])
    values = values if values.is_batched else Operand(expand_dims(values.value), True)
    return moved(values.aligned(rank), 0, axis)


@batch.register
def _gather(op: Gather, call: BatchedCall) -> Sequence[Tensor]:
    (x, at), params = call.operands, dict(call.params)
    start = params["start"]
    if not x.is_batched:  # examples may choose the same element
        return [moved(call.on(x.value, at.value, **dict.fromkeys(params.keys() & {"distinct"}, False))[0], start, 0)]
    if at.is_batched and "checked_as" in params:
        chosen = locate(params.pop("checked_as"), x.value, start + 1, [at.value])
        at, call = Operand(chosen.at, True), call._replace(params={**params, "distinct": False})
    chosen_at, axis, axes = _selected(at, x.shape, params, call.size)
    return [moved(call.on(moved(x.value, 0, axis), chosen_at, **axes)[0], axis, 0)]


@batch.register
def _scatter(op: Scatter, call: BatchedCall) -> Sequence[Tensor]:
    (*onto, at, values), shape = call.operands, call.shape
    chosen_at, axis, axes = _selected(at, shape, call.params, call.size)
    if onto:
        written = _written(values, at, shape, call.params, axis)
        (out,) = call.on(moved(onto[0].stacked(call.size), 0, axis), chosen_at, written, **axes)
    else:
        to = *shape[:axis], call.size, *shape[axis:]
        (out,) = call.on(chosen_at, moved(values.stacked(call.size), 0, axis), to=to, **axes)
    return [moved(out, axis, 0)]


def batch_update(op: Update, target: Tensor, operands: Sequence[Operand]) -> tuple[Update, list[Tensor]]:
    """Return the update of a batched target, and that one's target and inputs."""
    if op is STORE:
        return op, [target, operands[0].stacked(len(target))]
    assert isinstance(op, ScatterInto)
    (at, values), shape, params = operands, target.shape[1:], vars(op)
    chosen_at, axis, axes = _selected(at, shape, params, len(target))
    inputs = [moved(target, 0, axis), chosen_at, _written(values, at, shape, params, axis)]
    return ScatterInto(**axes, distinct=op.distinct), inputs
