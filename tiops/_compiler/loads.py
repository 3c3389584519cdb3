"""The ops by which a kernel loads other elements than the one that it computes."""

import math
import operator
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from tiops import _shapes
from tiops._compiler.graph import Node, Var
from tiops._compiler.pieces import Piece
from tiops._compiler.primitives import Pointwise, Primitive
from tiops._dtypes import DType
from tiops._scalar.values import Int, select
from tiops._shapes import Shape, Strides


@dataclass(frozen=True)
class Exact(Pointwise):
    """A scalar function that only chooses values or computes positions, so has nothing to round."""

    function: Callable[..., Any]
    name: str = "select"
    is_rounded = True

    def trace(self, index: Int, values: list[Any], dtypes: Sequence[DType], dtype: DType) -> Any:
        return self.function(*values)


SELECT = Exact(select)


class Mapped(Pointwise):
    """Loads from stored tensors by an index map, which `lowering.py` spells out. It shares no reduction's kernel."""

    def trace(self, index: Int, values: list[Any], dtypes: Sequence[DType], dtype: DType) -> Any:
        raise NotImplementedError(f"{self.name} is not a scalar function")


@dataclass(frozen=True)
class Piecewise(Mapped):
    pieces: tuple[Piece, ...]
    name: str


@dataclass(frozen=True)
class Take(Mapped):
    """Takes a tensor, and positions in C order over some of its axes, which have `sizes` and `steps`."""

    strides: Strides  # the tensor's, over the result's shape
    sizes: Shape
    steps: Strides
    name: str = "gather"
    may_fault: str = ""  # if so, it takes indices along one axis, and checks them


class Gatherer(Primitive, ABC):
    """Takes a tensor and positions in it."""

    @abstractmethod
    def as_take(self, node: Node) -> tuple[Take, int]:
        """Return the op that does the same in a kernel, and how many of the result's axes follow the positions'."""


def mapped_inputs(node: Node) -> Sequence[Var]:
    return node.tensors if isinstance(node.op, Piecewise) else node.inputs[: isinstance(node.op, Take)]


def count_arrays(nodes: Iterable[Node]) -> int:
    """Return how many buffers a GPU kernel binds for the index maps among its nodes."""
    return len(
        {(var, node.layout.dtype, getattr(node.op, "strides", ())) for node in nodes for var in mapped_inputs(node)}
    )


def most_boxes(nodes: Iterable[Node]) -> int:
    """Bound the number of `boxes` for a kernel's nodes."""
    pieces = (piece for node in nodes if isinstance(node.op, Piecewise) for piece in node.op.pieces)
    cuts = {cut for piece in pieces for cut in enumerate(reversed(piece.start)) if cut[1]}
    return math.prod(count + 1 for count in Counter(axis for axis, _ in cuts).values())


def broadcast_pieces(node: Node, shape: Shape) -> tuple[Piece, ...]:
    """Return a node's pieces in the shape of its kernel."""
    own = (1,) * (added := len(shape) - len(node.layout.shape)) + node.layout.shape
    return tuple(
        piece._replace(
            start=(0,) * added + piece.start,
            shape=tuple(n if m > 1 else to for n, m, to in zip((1,) * added + piece.shape, own, shape, strict=True)),
            strides=_shapes.broadcast_strides(piece.shape, piece.strides, shape),
        )
        for piece in node.op.pieces
    )


class Box(NamedTuple):
    start: Shape
    shape: Shape
    pieces: tuple[Piece, ...]  # of each value, the one that it lies in


@lru_cache(256)
def boxes(shape: Shape, values: tuple[tuple[Piece, ...], ...]) -> list[Box]:
    """Cut a shape into the parts in which each of some values is one strided view."""

    def common(box: Box, piece: Piece) -> Box:
        start = tuple(map(max, box.start, piece.start))
        ends = map(min, map(operator.add, box.start, box.shape), map(operator.add, piece.start, piece.shape))
        return Box(start, tuple(map(operator.sub, ends, start)), (*box.pieces, piece))

    found = [Box((0,) * len(shape), shape, ())]
    for pieces in values:
        found = [part for box in found for piece in pieces if min((part := common(box, piece)).shape, default=1) > 0]
    return found
