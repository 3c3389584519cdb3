"""Makes ops of LAPACK's routines, with one output or several."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.linalg import LinAlgError
from numpy.typing import NDArray

from tiops import _dtypes
from tiops._compiler.graph import Spec
from tiops._dispatch import interpreters, promotion
from tiops._dispatch.apply import apply, as_tensor
from tiops._dispatch.kinds.elementwise import ASTYPE
from tiops._dispatch.kinds.library import LibraryCall
from tiops._dispatch.op import Op, Plan, Rule, Signature
from tiops._dtypes import DType
from tiops._ops.create.conversion import astype
from tiops._ops.create.filled import positions, zeros
from tiops._ops.shape.joining import concat
from tiops._shapes import Shape
from tiops._tensor.tensor import Layout, Tensor, TensorLike, view

Array: TypeAlias = NDArray[Any]


def check_matrices(op: str, x: Tensor, *, square: bool = False) -> Tensor:
    if x.ndim < 2 or (square and x.shape[-2] != x.shape[-1]):
        raise LinAlgError(f"{op}: needs {'square ' * square}matrices in the last two axes, got shape {x.shape}")
    return x


def as_floats(op: str, *tensors: Tensor) -> tuple[list[Tensor], DType]:
    """Return tensors in a dtype that LAPACK has, and the dtype that they promote to, which is that of the results."""
    _, dtype = promotion.inexact(op, [tensor.dtype for tensor in tensors])
    return [astype(tensor, _dtypes.widened(dtype), copy=False) for tensor in tensors], dtype


def as_matrices(op: str, x: TensorLike, *, square: bool = False) -> tuple[Tensor, DType]:
    (tensor,), dtype = as_floats(op, check_matrices(op, as_tensor(op, x), square=square))
    return tensor, dtype


def narrowed(result: Tensor, dtype: DType) -> Tensor:
    """Round a real result to `dtype`, if that is a 16-bit float."""
    return astype(result, dtype) if dtype.itemsize == 2 and result.dtype.kind == "f" else result


def is_differentiated(x: Tensor) -> bool:
    return x._tracked and interpreters.is_recording()


def finite(array: Array) -> Array:
    """Guard an iterative routine, which may otherwise print to the terminal or never return."""
    if not np.isfinite(array).all():
        raise LinAlgError("the input has an infinity or a NaN")
    return array


def routine(
    name: str,
    function: Callable[..., Any],
    result: Callable[..., tuple[DType, Shape]] = lambda x, *_: (x.dtype, x.shape),
    **gradients: Rule | None,
) -> LibraryCall:
    """Return the op of a NumPy function. It has an input for each of `gradients`, whose layouts `result` takes."""

    def named(*arrays: Array) -> Any:
        try:
            return function(*arrays)
        except LinAlgError as error:
            message = str(error)
            raise LinAlgError(f"{name}: {message[:1].lower()}{message[1:]}") from None

    def rule(name: str, *specs: Layout) -> Signature:
        return Signature(tuple(spec.dtype for spec in specs), *result(*specs))

    return LibraryCall(name=name, inputs=tuple(gradients), gradients=gradients, rule=rule, function=named)


@dataclass(frozen=True, eq=False, kw_only=True)
class Unpack(Op):
    """Copies one output out of the flat `packed`, from `start` on. The input `x` is there for the gradient."""

    def infer(self, specs: Sequence[Spec], **params: Any) -> Signature:
        packed, x = specs
        assert isinstance(packed, Layout)
        assert isinstance(x, Layout)
        return Signature((packed.dtype, x.dtype), params["dtype"], params["to"])

    def plan(self, device: str, specs: Sequence[Spec], signature: Signature, **params: Any) -> Plan:
        part = Layout.dense(device, signature.dtypes[0], signature.shape)
        skip = params["start"] * part.dtype.itemsize
        copy = ASTYPE.plan(device, [part], signature._replace(dtypes=(signature.dtype,)))
        return lambda inputs: copy([view(inputs[0]._buffer, part, inputs[0]._offset + skip)])


class Decomposition:
    """A routine with several outputs. It runs once, into one flat tensor that is not on the tape.

    Each output is then an op of its own, so one that a loss does not use adds nothing to the gradient. Its rule takes
    `g`, the matrices, and all the outputs.
    """

    def __init__(
        self,
        name: str,
        function: Callable[..., Sequence[Array]],
        outputs: Callable[[DType, int, int], Sequence[tuple[DType, Shape]]],  # for one m by n matrix
        rules: Sequence[Rule],
        settings: Sequence[str] = (),  # further inputs of the function, which have no gradient
    ) -> None:
        self._function, self._outputs = function, outputs
        self._packing = routine(name, self._pack, self._packed, x=None, **dict.fromkeys(settings))
        self._unpackings = [
            Unpack(name=name, inputs=("packed", "x"), gradients={"packed": None, "x": partial(self._pull, rule)})
            for rule in rules
        ]

    def __call__(self, x: Tensor, *settings: Tensor) -> list[Tensor]:
        return self._unpack(apply(self._packing, x, *settings), x)

    def _layouts(self, x: Layout) -> list[tuple[DType, Shape]]:
        return [(dtype, x.shape[:-2] + shape) for dtype, shape in self._outputs(x.dtype, *x.shape[-2:])]

    def _pack(self, *arrays: Array) -> Array:
        return np.concatenate([np.ravel(output) for output in self._function(*arrays)])

    def _packed(self, x: Layout, *settings: Layout) -> tuple[DType, Shape]:
        dtypes, shapes = zip(*self._layouts(x), strict=True)
        return _dtypes.promote(self._packing.name, dtypes), (sum(map(math.prod, shapes)),)

    def _unpack(self, packed: Tensor, x: Tensor) -> list[Tensor]:
        layouts = self._layouts(x._layout)
        starts = itertools.accumulate((math.prod(shape) for _, shape in layouts), initial=0)
        return [
            apply(op, packed, x, start=start, dtype=dtype, to=shape)
            for op, start, (dtype, shape) in zip(self._unpackings, starts, layouts, strict=False)
        ]

    def _pull(self, rule: Rule, g: Tensor, packed: Tensor, x: Tensor) -> Tensor:
        return rule(g, x, *self._unpack(packed, x))


class JointDecomposition(Decomposition):
    """A decomposition with one rule for all of its outputs, for terms that are finite only once they are added up.

    The rule takes the outputs, their gradients, and for each whether the loss is made from it at all. For that, the
    flat tensor ends with a spare element for each output, to which the output passes a gradient of 1.
    """

    def __init__(
        self,
        name: str,
        function: Callable[..., Sequence[Array]],
        outputs: Callable[[DType, int, int], Sequence[tuple[DType, Shape]]],
        rule: Callable[[list[Tensor], list[Tensor], Tensor], Tensor],
    ) -> None:
        self._arguments = name, function, outputs
        self._count = count = len(outputs(_dtypes.float32, 1, 1))
        self._function, self._outputs, self._rule = lambda x: [*function(x), np.zeros(count, np.int8)], outputs, rule
        self._packing = routine(name, self._pack, self._packed, x=self._pull_all)
        self._unpackings = [
            Unpack(name=name, inputs=("packed", "x"), gradients={"packed": partial(self._embed, at), "x": None})
            for at in range(count)
        ]

    def with_rule(self, rule: Callable[..., Tensor]) -> "JointDecomposition":
        return JointDecomposition(*self._arguments, rule)

    def followed_by(self, step: Callable[..., Sequence[Array]]) -> "JointDecomposition":
        name, function, outputs = self._arguments
        return JointDecomposition(name, lambda x: step(*function(x)), outputs, self._rule)

    def _packed(self, x: Layout, *settings: Layout) -> tuple[DType, Shape]:
        dtype, (size,) = super()._packed(x)
        return dtype, (size + self._count,)

    def _embed(self, which: int, g: Tensor, shape: Shape, start: int) -> Tensor:
        before, after = (zeros(n, g.dtype, device=g.device) for n in (start, shape[0] - self._count - start - g.size))
        return concat([before, g.ravel(), after, positions(self._count, _dtypes.int32, g.device) == which])

    def _pull_all(self, g: Tensor, x: Tensor, out: Tensor) -> Tensor:
        gradients, start = [], 0
        for dtype, shape in self._layouts(x._layout):
            part = g[start : (start := start + math.prod(shape))].reshape(shape)
            gradients.append(part if dtype.kind == "c" else part.real)
        return self._rule(self._unpack(out, x), gradients, g[start:] != 0)
