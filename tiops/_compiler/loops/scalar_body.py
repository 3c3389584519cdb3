"""A loop's body as one scalar function, so that a thread can run many steps by itself.

If the body is pointwise, each thread takes one element of its shape. Or if it is small, one thread takes them all, and
then views, updates, joins and short reductions only say which scalar goes where.
"""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tiops import _shapes
from tiops._backends.gather import checked
from tiops._backends.reduce import Fold
from tiops._backends.steps import Element
from tiops._compiler.fusion import is_broadcast, load_of
from tiops._compiler.graph import Graph, Node, ScalarType, Var
from tiops._compiler.group import Load
from tiops._compiler.loads import Gatherer, Take
from tiops._compiler.loops.steps import Loop
from tiops._compiler.pieces import Joiner
from tiops._compiler.primitives import STORE, Alias, Constant, Pointwise, Reducer, is_step, owner_of
from tiops._compiler.scalar_function import scalar_input, scalar_node
from tiops._dtypes import DType
from tiops._math.reduce.accumulators import MOST_TERMS
from tiops._scalar.values import Int, Value, select
from tiops._shapes import Shape, Strides
from tiops._tensor import host

_MOST_UNROLLED = 64  # elements of one value
_MOST_NODES, _MOST_OPERATIONS = 1000, 12_000  # for the time to compile it


class Unfit(Exception):
    """The body cannot be such a function."""


@dataclass(frozen=True)
class _Position(Pointwise):
    """The index of an element that is unrolled."""

    position: int
    name = "position"
    is_rounded = True

    def trace(self, index: Int, values: list[Any], dtypes: Sequence[DType], dtype: DType) -> Value:
        return index.constant(self.position)


@dataclass(frozen=True)
class _Folded(Pointwise):
    """A reduction of one pass. Its inputs are the terms, and then the fold's scalars."""

    name: str
    fold: Fold

    def trace(self, index: Int, values: list[Any], dtypes: Sequence[DType], dtype: DType) -> Value:
        state, count = self.fold.start(), len(values) - self.fold.arity.scalars
        for term in values[:count]:
            state = self.fold.step(state, [term])
        return self.fold.finish(state, values[count:])[0]


@dataclass(frozen=True)
class _Lookup(Pointwise):
    """Takes a function that loads from a tensor, and a position in the axes of that which a gather indexes."""

    take: Take
    skip: int
    is_rounded = True

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.take.name

    def trace(self, index: Int, values: list[Any], dtypes: Sequence[DType], dtype: DType) -> Any:
        (load, position), shift = values, index.constant(self.skip)
        if self.take.may_fault:
            wrapped, valid = checked(position, index.constant(self.take.sizes[0]))
            position = select(valid, wrapped, 0)
        rest = position.to(index.type).at_least(0)
        for size, step in zip(self.take.sizes[:0:-1], self.take.steps[:0:-1], strict=True):
            rest, coordinate = divmod(rest, index.constant(size))
            shift += coordinate * step
        return load(shift + rest * self.take.steps[0])


def _skip(var: Var) -> int:
    if var.dtype != owner_of(var).dtype:
        raise Unfit
    return int(getattr(var.node.op, "skip", 0)) // var.dtype.itemsize


class ScalarBody(ABC):
    """Takes a simplified body. The function's inputs are the state and then the `loads`."""

    shape: Shape  # over which the threads are spread

    def __init__(self, loop: Loop, body: Graph) -> None:
        self._loop, self._slots = loop, {var: slot for slot, var in enumerate(body.inputs)}
        self.load = Load()
        # After the first, which is the number of steps: a dtype, and a number or else an input's slot and its strides.
        self.operands: dict[tuple[DType, bytes | int, Strides | None], int] = {}
        self.loads: dict[Element, Var] = {}
        self._memory: dict[Var, dict[int, Var]] = {}  # the scalars of the carry and of what is computed, by offset
        self.firsts: dict[Element, Var] = {}
        for slot, var in enumerate(body.inputs[: loop.carries]):
            operand = self._operand(var.dtype, slot, self.strides(*var.layout[2:]))
            self._memory[var] = {
                at: scalar_input(var.dtype) for at in self.offsets(var.layout.shape, var.layout.strides)
            }
            self.firsts |= {Element(operand, at): scalar for at, scalar in self._memory[var].items()}
        for node in body.nodes:
            if is_step(node) and not isinstance(node.op, Alias):
                self._memory[node.result] = self._computed(node)
        self.results = [self._elements(var, var.layout.shape) for var in body.outputs]
        self.graph = Graph([*self.firsts.values(), *self.loads.values()], itertools.chain(*self.results))

    @abstractmethod
    def strides(self, shape: Shape, strides: Strides) -> Strides:
        """Return how a view moves from thread to thread."""

    @abstractmethod
    def offsets(self, shape: Shape, strides: Strides) -> list[int]:
        """Return where one thread's elements of a view are, in C order."""

    @abstractmethod
    def _held(self, var: Var, shape: Shape) -> list[Var]:
        """As `_elements`, for a view of what is in locals."""

    @abstractmethod
    def _index(self, node: Node, position: int) -> list[Var]:
        """Return the further input of an op that uses its element's index, unless the thread's own index is that."""

    def _operand(self, dtype: DType, source: bytes | int, strides: Strides | None) -> int:
        return self.operands.setdefault((dtype, source, strides), 1 + len(self.operands))

    def _loaded(self, dtype: DType, source: bytes | int, strides: Strides | None, shift: int | None = 0) -> Var:
        return self.loads.setdefault(Element(self._operand(dtype, source, strides), shift), scalar_input(dtype))

    def _number(self, op: str, var: Var, dtype: DType) -> Var:
        is_known = isinstance(var.node.op, Constant)
        return self._loaded(
            dtype, host.scalar_bytes(op, var.node.op.value, dtype) if is_known else self._slots[var], None
        )

    def _elements(self, var: Var, shape: Shape) -> list[Var]:
        """Return one thread's elements of a tensor that is broadcast to a shape."""
        if 0 in shape:
            raise Unfit
        if (owner := owner_of(var)) in self._memory:
            return self._held(var, shape)
        own = _shapes.broadcast_strides(*var.layout[2:], shape)
        slot, strides, skip = self._slots[owner], self.strides(shape, own), _skip(var)
        return [self._loaded(var.dtype, slot, strides, skip + at) for at in self.offsets(shape, own)]

    def _add(self, op: Pointwise, inputs: Sequence[Var], dtypes: tuple[DType, ...], dtype: DType, load: Load) -> Var:
        self.load = self.load.plus(load)
        if self.load.nodes > _MOST_NODES or self.load.operations > _MOST_OPERATIONS:
            raise Unfit
        return scalar_node(op, inputs, dtypes, dtype).result

    def _computed(self, node: Node) -> dict[int, Var]:
        _, dtype, shape, strides = node.layout
        offsets = self.offsets(shape, strides)
        if isinstance(node.op, Gatherer):
            return dict(zip(offsets, self._gathered(node), strict=True))
        if not isinstance(node.op, Pointwise) or 0 in shape:
            raise Unfit
        columns = [
            self._elements(var, shape) if var.is_tensor else [self._number(node.op.name, var, wanted)] * len(offsets)
            for var, wanted in zip(node.inputs, node.dtypes, strict=True)
        ]
        load, found = load_of(node), {}
        for at, offset in enumerate(offsets):
            inputs = [*(column[at] for column in columns), *(self._index(node, at) if node.op.indexed else ())]
            found[offset] = self._add(node.op, inputs, node.dtypes, dtype, load)
        return found

    def _gathered(self, node: Node) -> list[Var]:
        """Only what never changes can be read at a position that does."""
        (x, at), (take, _), shape = node.inputs, node.op.as_take(node), node.layout.shape
        slot = self._slots.get(owner_of(x), -1)
        if slot < self._loop.carries + self._loop.rows or at.layout.shape or 0 in x.layout.shape:
            raise Unfit
        inputs = self._loaded(x.dtype, slot, self.strides(shape, take.strides), None), *self._elements(at, ())
        lookups = (_Lookup(take, _skip(x) + skip) for skip in self.offsets(shape, take.strides))
        return [self._add(op, inputs, (x.dtype, at.dtype), x.dtype, Load(1, 16)) for op in lookups]


class ElementEach(ScalarBody):
    def __init__(self, loop: Loop, body: Graph) -> None:
        steps = (node.result for node in body.nodes if is_step(node) and not isinstance(node.op, Alias))
        try:
            self.shape = _shapes.broadcast("scan", [var.layout.shape for var in (*steps, *body.outputs)])
        except ValueError:
            raise Unfit from None
        if 0 in self.shape:
            raise Unfit
        super().__init__(loop, body)

    def strides(self, shape: Shape, strides: Strides) -> Strides:
        return _shapes.broadcast_strides(shape, strides, self.shape)

    def offsets(self, shape: Shape, strides: Strides) -> list[int]:
        return [0]

    def _held(self, var: Var, shape: Shape) -> list[Var]:
        owner = owner_of(var)
        if var != owner and (_skip(var) or not (math.prod(owner.layout.shape) == 1 or is_broadcast(var.node))):
            raise Unfit
        return [self._memory[owner][0]]

    def _index(self, node: Node, position: int) -> list[Var]:
        if (size := math.prod(node.layout.shape)) not in (1, math.prod(self.shape)):
            raise Unfit
        return [] if size > 1 else [Node(_Position(0), (), [ScalarType(int)]).result]


class Unrolled(ScalarBody):
    shape = ()

    def strides(self, shape: Shape, strides: Strides) -> Strides:
        return ()

    def offsets(self, shape: Shape, strides: Strides) -> list[int]:
        if not 0 < math.prod(shape) <= _MOST_UNROLLED:
            raise Unfit
        return [int(np.dot(index, strides)) for index in np.ndindex(shape)]

    def _held(self, var: Var, shape: Shape) -> list[Var]:
        memory, skip = self._memory[owner_of(var)], _skip(var)
        return [memory[skip + at] for at in self.offsets(shape, _shapes.broadcast_strides(*var.layout[2:], shape))]

    def _index(self, node: Node, position: int) -> list[Var]:
        return [Node(_Position(position), (), [ScalarType(int)]).result]

    def _placed(self, var: Var, scalars: Sequence[Var]) -> dict[int, Var]:
        return {_skip(var) + at: scalar for at, scalar in zip(self.offsets(*var.layout[2:]), scalars, strict=True)}

    def _computed(self, node: Node) -> dict[int, Var]:
        if node.op is STORE:
            root, target, values = node.inputs
            old, new = self._elements(root, root.layout.shape), self._elements(values, target.layout.shape)
            return self._placed(root, old) | self._placed(target, new)
        if isinstance(node.op, Reducer):
            return self._placed(node.result, self._reduced(node))
        if isinstance(node.op, Joiner):
            return self._joined(node)
        return super()._computed(node)

    def _reduced(self, node: Node) -> list[Var]:
        """It has the eager bits if that takes one pass, which is over a few terms along axes that are neighbours."""
        (x,), axes, dtype = node.inputs, node.params["axes"], node.layout.dtype
        shape, count = x.layout.shape, math.prod(x.layout.shape[axis] for axis in axes)
        runs = [reduced for reduced, _ in itertools.groupby(at in axes for at, size in enumerate(shape) if size > 1)]
        if sum(runs) > 1 or count > MOST_TERMS or node.op.counts:
            raise Unfit
        terms, stage = self._elements(x, shape), node.op.stage((x.dtype,), dtype, count, first=True, last=True)
        scalars = [self._loaded(kind, number, None) for kind, number in stage.scalars]
        rows = np.moveaxis(np.arange(len(terms)).reshape(shape), axes, range(-len(axes), 0)).reshape(-1, count)
        op, load = _Folded(node.op.name, stage.fold), Load().plus(load_of(node), count)
        inputs = ([*map(terms.__getitem__, row), *scalars] for row in rows.tolist())
        return [self._add(op, row, tuple(var.dtype for var in row), dtype, load) for row in inputs]

    def _joined(self, node: Node) -> dict[int, Var]:
        (_, dtype, shape, strides), found = node.layout, {}
        self.offsets(shape, strides)
        if (pieces := node.op.pieces(node)) is None:
            raise Unfit
        for start, size, source, skip, steps in pieces:
            first = int(np.dot(start, strides))
            for to, at in zip(self.offsets(size, strides), self.offsets(size, steps), strict=True):
                found[first + to] = self._at(source, skip + at, dtype)
        return found

    def _at(self, source: Var, offset: int, dtype: DType) -> Var:
        if isinstance(source.node.op, Constant):  # a pad's, which may be a tensor of one element
            value = source.node.op.value
            return self._loaded(dtype, np.asarray(host.to_array(value) if source.is_tensor else value).tobytes(), None)
        if source.dtype != dtype:
            raise Unfit
        return (
            self._memory[source][offset]
            if source in self._memory
            else self._loaded(dtype, self._slots[source], (), offset)
        )
