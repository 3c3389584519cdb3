"""Values that are a few boxes, in each of which they are a plain strided view: rolls, pads and joins."""

import itertools
import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tiops import _shapes
from tiops._compiler.graph import Node, Var
from tiops._compiler.primitives import Primitive, constant, owner_of
from tiops._shapes import Shape, Strides
from tiops._tensor import host


def dot(x: Iterable[int], y: Iterable[int]) -> int:
    return sum(map(operator.mul, x, y))


class Piece(NamedTuple):
    """A box of a value, which is not empty, and the view that has its elements."""

    start: Shape
    shape: Shape
    source: Any  # a variable that is no view, and may be a number; inside an op, its position among the inputs
    skip: int  # elements from the source's first to the box's
    strides: Strides

    @staticmethod
    def of(var: Var, shape: Shape | None = None) -> "Piece":
        """Return all of a window or of a whole variable, broadcast to a shape."""
        _, dtype, own, strides = var.layout
        shape, skip = own if shape is None else shape, getattr(var.node.op, "skip", 0) // dtype.itemsize
        return Piece((0,) * len(shape), shape, owner_of(var), skip, _shapes.broadcast_strides(own, strides, shape))

    def repeating(self, source: Var, skip: int = 0) -> "Piece":
        """Return the same box, with one element all over it."""
        return Piece(self.start, self.shape, source, skip, (0,) * len(self.shape))


class Joiner(Primitive, ABC):
    """Its dense result is pieces of its inputs, and constants."""

    @abstractmethod
    def pieces(self, node: Node) -> list[Piece] | None:
        """Return the pieces of a result that is not empty, or None if they would be too many to list."""


def padded(node: Node, margins: Iterable[tuple[int, int, Sequence[bytes]]]) -> list[Piece]:
    """Return a node's input among constants. For each axis in turn: where the input starts, and the two constants."""
    (x,), (device, dtype, to, _) = node.inputs, node.layout
    inner, found = Piece.of(x), list[Piece]()
    start, shape = inner.start, inner.shape
    for axis, before, constants in margins:
        inner, end = inner._replace(start=_shapes.resized(inner.start, axis, before)), before + shape[axis]
        found = [piece._replace(start=_shapes.resized(piece.start, axis, before)) for piece in found]
        for first, size, bits in zip((0, end), (before, to[axis] - end), constants, strict=True):
            # On the CPU it is in memory, so that the same kernel serves every piece.
            number = np.frombuffer(bits, dtype)
            source = constant(
                host.from_array(node.op.name, number, device, copy=True) if device == "cpu" else number[0]
            )
            box = _shapes.resized(start, axis, first), _shapes.resized(shape, axis, size)
            found.append(Piece(*box, source, 0, (0,) * len(to)))
        shape = _shapes.resized(shape, axis, to[axis])
    return [piece for piece in (inner, *found) if 0 not in piece.shape]


def in_runs(x: Var, runs: Mapping[int, Sequence[tuple[int, int, int]]]) -> list[Piece]:
    """Return x with some axes rearranged into runs, of which each is x's first index, a step and a count."""
    whole, found = Piece.of(x), []
    axes = [runs.get(axis, [(0, 1, size)]) for axis, size in enumerate(whole.shape)]
    starts = [[0, *itertools.accumulate(count for _, _, count in own[:-1])] for own in axes]
    for start, chosen in zip(itertools.product(*starts), itertools.product(*axes), strict=True):
        firsts, steps, shape = zip(*chosen, strict=True)
        strides = tuple(map(operator.mul, steps, whole.strides))
        found.append(Piece(start, shape, whole.source, whole.skip + dot(firsts, whole.strides), strides))
    return found


def _coordinates(position: int, shape: Shape) -> list[int]:
    return [position // stride % size for size, stride in zip(shape, _shapes.contiguous_strides(shape), strict=True)]


def through(outer: Piece, inners: Iterable[Piece]) -> list[Piece] | None:
    """Return a piece of a dense source as pieces of what the source itself is made of.

    That is None unless each step of the piece is a fixed step in the source's coordinates, and they are cut into boxes.
    """
    shape = outer.source.layout.shape
    origin = _coordinates(outer.skip, shape)
    steps = [
        [*map(operator.sub, _coordinates(outer.skip + stride * (size > 1), shape), origin)]
        for size, stride in zip(outer.shape, outer.strides, strict=True)
    ]
    columns = [tuple(step[axis] for step in steps) for axis in range(len(shape))]
    reaches = [_shapes.reach(outer.shape, column) for column in columns]
    if any(not -at <= low <= high < size - at for at, (low, high), size in zip(origin, reaches, shape, strict=True)):
        return None
    found = []
    for inner in inners:
        firsts, stops = [0] * len(steps), [*outer.shape]
        starts = [*map(operator.sub, inner.start, origin)]
        for start, size, (low, high), column in zip(starts, inner.shape, reaches, columns, strict=True):
            if high < start or low >= (end := start + size):
                break
            if low < start or high >= end:
                (axis, step), *others = (pair for pair in enumerate(column) if pair[1])
                if others:
                    return None
                first, stop = (-(-start // step), -(-end // step)) if step > 0 else (end // step + 1, start // step + 1)
                firsts[axis], stops[axis] = max(firsts[axis], first), min(stops[axis], stop)
        else:
            sizes = tuple(max(stop - first, 0) for first, stop in zip(firsts, stops, strict=True))
            strides = tuple(dot(step, inner.strides) for step in steps)
            skip = inner.skip - dot(starts, inner.strides) + dot(firsts, strides)
            if math.prod(sizes):
                found.append(Piece(tuple(map(operator.add, outer.start, firsts)), sizes, inner.source, skip, strides))
    return found
