"""What the compiler knows of an op. It fuses the `Pointwise` and the `Reducer`s, and sees through an `Alias`."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from tiops._backends.reduce import Fold
from tiops._backends.walk import Epilogue, Launch
from tiops._compiler.graph import Node, Var, spec_of_number
from tiops._dtypes import DType, kind
from tiops._errors import TraceError
from tiops._runtime.memory.limits import check_fits
from tiops._runtime.process.locks import once
from tiops._scalar.values import Int, Value
from tiops._shapes import Shape
from tiops._tensor.copies import dense_copy, strided_copy, write
from tiops._tensor.tensor import Layout, Tensor, view


class Primitive:
    name: str
    multiple_results = False  # if so, its functions return a sequence
    stands_alone: ClassVar[bool] = False  # whether it joins no group, though its kind could

    def plan_node(self, node: Node) -> Callable[..., Any]:
        """Return a function from a node's inputs to its result, for a node that joins no kernel."""
        raise NotImplementedError(f"{self.name} exists only inside kernels")

    def check_room(self, device: str, results: Iterable[tuple[DType, Shape]]) -> None:
        """Raise unless a device can hold a call's results."""
        for dtype, shape in () if isinstance(self, Alias | Update) else results:
            check_fits(self.name, device, dtype, math.prod(shape))

    def plan_launch(self, node: Node) -> Callable[..., object] | None:
        """Return a launch that takes the places of the inputs and the results, if the op can run without Tensors."""
        return None

    def with_epilogue(self, node: Node) -> Callable[[Epilogue], Launch] | None:
        """Return what plans the op's launch, if its kernel can go on to pointwise ops on the result."""
        return None


class Pointwise(Primitive, ABC):
    """Computes each element of its result from that element of each input."""

    indexed: ClassVar[bool] = False  # whether `trace` uses the element's index
    is_rounded: ClassVar[bool] = False  # whether `trace` gives its result as a load would
    in_fours = False  # whether four neighbouring elements share most of their work
    may_fault = ""  # the kinds of result for which it may meet a bad value
    fills = False  # whether, given just a number, it costs less to repeat than to store

    @abstractmethod
    def trace(self, index: Int, values: list[Any], dtypes: Sequence[DType], dtype: DType) -> Any:
        """Append the op to the kernel being traced. The values have been converted to `dtypes`."""


def may_fault(node: Node) -> bool:
    """Return whether a node is pointwise, and may meet a bad value."""
    return isinstance(node.op, Pointwise) and kind(node.result.dtype) in node.op.may_fault


class Stage(NamedTuple):
    """One reduction's part in one pass."""

    fold: Fold
    dtypes: tuple[DType, ...]  # of the parts of a partial result
    scalars: Sequence[tuple[DType, bytes]] = ()


class Reducer(Primitive, ABC):
    """Folds away the axes in its param `axes`."""

    counts: ClassVar[bool] = False  # whether a term comes with its position, in C order over the axes
    merges = False  # whether a pass hands on whole states, rather than finished results

    @abstractmethod
    def stage(self, stored: tuple[DType | None, ...], dtype: DType, count: int, *, first: bool, last: bool) -> Stage:
        """Return how a pass folds `stored` values, toward a result in `dtype` that has `count` terms in all."""


class Alias(Primitive, ABC):
    """Its result is a view of its input's memory."""

    pointwise: Pointwise | None = None  # gives the same values, so that a kernel need not store the input

    @abstractmethod
    def offset(self, node: Node) -> int:
        """Return how many bytes after its input's first element the view has its own."""


@dataclass(frozen=True)
class Window(Alias):
    """Any view of a variable that is not one. Simplifying turns each chain of views into this."""

    skip: int
    name = "window"

    def offset(self, node: Node) -> int:
        return self.skip

    def plan_node(self, node: Node) -> Callable[..., Any]:
        layout, skip = node.layout, self.skip
        return lambda x: view(x._buffer, layout, x._offset + skip)


class Update(Primitive, ABC):
    """Takes a root, a view of it, and what to write there. Gives the root's next version, with the same strides.

    It runs in place: `updates.py` sees to it that nothing reads the old version afterwards.
    """

    @abstractmethod
    def run(self, target: Tensor, *inputs: Tensor) -> None:
        """Write to a view, which overlaps no input."""

    @abstractmethod
    def result_for(self, target: Tensor, *inputs: Tensor) -> Tensor:
        """Return what `run` would leave in the view, by way of ops that have gradients."""

    def plan_launch(self, node: Node) -> Callable[..., object] | None:
        """Return a launch that takes the places of what to write, and then that of the view."""
        return None

    def plan_node(self, node: Node) -> Callable[..., Any]:
        return lambda root, target, *inputs: self.run(target, *inputs)


class _Store(Update):
    name = "update"

    def run(self, target: Tensor, *inputs: Tensor) -> None:
        write(target, *inputs)

    def result_for(self, target: Tensor, *inputs: Tensor) -> Tensor:
        return inputs[0]


class _Clone(Primitive):
    name = "copy"

    def plan_node(self, node: Node) -> Callable[..., Any]:
        return strided_copy


class _Copy(Pointwise):
    name = "copy"

    def trace(self, index: Int, values: list[Any], dtypes: Sequence[DType], dtype: DType) -> Value:
        return values[0].apart(0)  # type: ignore[no-any-return]

    def plan_node(self, node: Node) -> Callable[..., Any]:
        return dense_copy


COPY, CLONE, STORE = _Copy(), _Clone(), _Store()


def densely(op: Pointwise, var: Var, like: Var) -> Node:
    return Node(op, [var], [Layout.dense(*like.layout[:3])], (var.dtype,), device=var.layout.device)


class Constant(Primitive):
    """A number, or a tensor from outside the graph."""

    name = "constant"

    def __init__(self, value: Any) -> None:
        self.value = value

    @once
    def _key(self) -> object:
        """Tell numbers apart by type and bits, since 1 == 1.0 and 0.0 == -0.0."""
        value = self.value
        if isinstance(value, Tensor):
            return id(value)
        return type(value), value if isinstance(value, int | str) else np.asarray(value).tobytes()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constant) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)


def constant(value: Any) -> Var:
    return Node(Constant(value), (), [value._layout if isinstance(value, Tensor) else spec_of_number(value)]).result


@dataclass(frozen=True)
class PythonCall(Primitive):
    """Arithmetic between numbers, which Python does at each run. So it rounds as it does without a graph."""

    function: Callable[..., Any]
    kind: type  # of the result
    name = "python"

    def plan_node(self, node: Node) -> Callable[..., Any]:
        function, kind = self.function, self.kind

        def run(*operands: Any) -> Any:
            number = function(*operands)
            if type(number) is not kind and complex in (type(number), kind):  # as for a root of a negative float
                raise TraceError(
                    f"jit: arithmetic on a float argument gave a {type(number).__name__}, but a {kind.__name__} when "
                    "it was traced; use np.power or np.sqrt, whose type does not depend on the sign, or pass a complex "
                    "number"
                )
            return number

        return run


def is_step(node: Node) -> bool:
    """Return whether a node makes tensors when its graph runs."""
    return type(node.specs[0]) is Layout and node.op is not None and not isinstance(node.op, Constant)


def owner_of(var: Var) -> Var:
    """Return the variable whose memory a variable has."""
    while isinstance(var.node.op, Alias):
        var = var.node.inputs[0]
    return var


def base_at_start(node: Node) -> Var | None:
    """Return the input of a view that starts at the same element."""
    if not isinstance(node.op, Alias) or node.op.offset(node) or node.inputs[0].dtype is not node.layout.dtype:
        return None
    return node.inputs[0]


def reads_of(node: Node) -> list[Var]:
    """Return the tensors whose elements a node reads."""
    return node.tensors[2 * isinstance(node.op, Update) :]
