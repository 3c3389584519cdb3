"""Moves the index maps of slices, rolls, pads, joins and gathers into the kernels that use their results.

A map goes on through a cheap computed value, down to stored tensors: `roll(a * b)` becomes `roll(a) * roll(b)`. A join
that must be stored has its parts written straight into it. The nodes that are passed through stay in the graph, where
they serve any user for which this fails, and are otherwise dead.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

from tiops import _dtypes, _shapes
from tiops._compiler.fusion import INLINED, is_broadcast, load_of
from tiops._compiler.graph import Graph, Node, Var
from tiops._compiler.group import Load
from tiops._compiler.loads import SELECT, Gatherer, Mapped, Piecewise
from tiops._compiler.pieces import Joiner, Piece, dot, through
from tiops._compiler.primitives import (
    COPY,
    STORE,
    Alias,
    Pointwise,
    Primitive,
    Reducer,
    Update,
    Window,
    constant,
    densely,
    is_step,
    may_fault,
    owner_of,
)
from tiops._compiler.updates import may_overlap
from tiops._tensor.tensor import Layout

_MOST_NODES = 48  # that one value is computed by again
_MOST_PIECES, _MOST_SOURCES = 27, 8  # of one load; a padded volume has 27
_MOST_STORED_PIECES, _MOST_STORED_SOURCES = 9, 4  # of a join that a GPU stores in one launch
_MOST_LISTED = 128  # pieces of a join, of which a slice may have few
# To store an element and load it back costs about as much as so many operations.
_STORE_ON_CPU, _STORE_ON_GPU = 12, 64
_TRUE, _FALSE = constant(True), constant(False)


@dataclass(frozen=True, eq=False)
class Empty(Primitive):
    """A new tensor, which stores will fill."""

    name: str


def _is_kernel(node: Node) -> bool:
    return is_step(node) and 0 not in node.layout.shape and not node.op.stands_alone


def _is_worth(device: str, operations: float) -> bool:
    return operations <= (_STORE_ON_CPU if device == "cpu" else _STORE_ON_GPU)


def _sources(pieces: Iterable[Piece]) -> list[Var]:
    return [*dict.fromkeys(piece.source for piece in pieces)]


def _only(pieces: Sequence[Piece], source: Var, *, own: bool) -> list[Piece]:
    """Return just a source's own pieces, or just the others. What is left out repeats an element that is not."""
    kept = next(piece for piece in pieces if (piece.source == source) == own)
    return [piece if (piece.source == source) == own else piece.repeating(kept.source, kept.skip) for piece in pieces]


class _Inlining:
    def __init__(self, graph: Graph) -> None:
        self._stored = set(map(owner_of, graph.outputs))  # whatever their other users do
        self._reads: dict[Var, dict[Hashable, int]] = defaultdict(dict)  # the elements that each different read takes
        self._moved: set[Var] = set()  # those with a read that is not in place
        self._users: dict[Var, set[Node]] = defaultdict(set)
        for node in graph.nodes:
            if not isinstance(node.op, Alias):
                self._note_reads(node)
        # The rest is of the new graph.
        self._costs: dict[Var, Load] = {}  # beyond a load's, of the values that are not stored
        self._pieces: dict[Var, list[Piece]] = {}  # of the joins among those
        self._costly: set[Var] = set()  # pointwise values that their users' kernels hold, but that no map goes through
        self._overwritten: set[Var] = set()
        self._known: dict[Hashable, Var] = {}
        self._name = ""  # of the last join, for profiles

    def _note_reads(self, node: Node) -> None:
        joins, reduces = isinstance(node.op, Joiner), isinstance(node.op, Reducer)
        fuses = (joins or reduces or isinstance(node.op, Pointwise) or node.op is STORE) and _is_kernel(node)
        for slot, var in enumerate(node.inputs):
            if not var.is_tensor or not isinstance((owner := owner_of(var)).node.op, Pointwise | Joiner):
                continue
            if not fuses or (node.op is STORE and slot < 2) or (reduces and isinstance(owner.node.op, Joiner)):
                self._stored.add(owner)
                continue
            is_spread = isinstance(node.op, Pointwise) or (joins and len(node.inputs) == 1)
            size = math.prod((node if is_spread else var).layout.shape)
            key, reads = (node, slot) if joins else var, self._reads[owner]
            reads[key] = max(reads.get(key, 0), size)
            self._users[owner].add(node)
            if joins or (var != owner and not is_broadcast(var.node)):
                self._moved.add(owner)

    def is_needed(self, graph: Graph) -> bool:
        return bool(self._moved - self._stored) or any(isinstance(n.op, Joiner | Gatherer) for n in graph.nodes)

    def rule(self, node: Node, inputs: list[Var]) -> list[Var]:
        op = node.op
        if isinstance(op, Window):
            return [self._shared(node.on(inputs))]
        if isinstance(op, Alias) or not _is_kernel(node):
            new = node.on(inputs)
        elif isinstance(op, Joiner):
            return [self._join(node, node.on(inputs))]
        elif isinstance(op, Gatherer) and 0 not in inputs[0].layout.shape:
            new = self._take(node.on(inputs))
        elif isinstance(op, Pointwise | Reducer):
            new = node.on([*map(self._inlined, inputs)])
            if isinstance(op, Pointwise) and node.result not in self._stored:
                self._weigh(node, new)
        elif op is STORE:
            root, target, values = *inputs[:2], self._inlined(inputs[2])
            new = node.on(
                [root, target, densely(COPY, values, values).result if may_overlap(values, target) else values]
            )
        else:
            new = node.on(inputs)
        if isinstance(op, Update):
            self._overwritten.add(inputs[0])
        return new.results

    def _shared(self, node: Node) -> Var:
        return self._known.setdefault(node.key(node.inputs), node.result)

    def _cost(self, node: Node | None, sources: Iterable[Var]) -> Load | None:
        """Return what a value adds to a kernel, or None if it must be computed just once."""
        cost = Load() if node is None else load_of(node)
        for number, source in enumerate(dict.fromkeys(sources)):
            if source in self._costly:
                return None
            cost = cost.plus(self._costs.get(owner_of(source), Load())).plus(Load(0, bool(node and number)))
        return cost if cost.nodes <= _MOST_NODES else None

    def _repeats(self, old: Node) -> float:
        """Return how often an element is read after the first time."""
        return sum(self._reads[old.result].values()) / math.prod(old.layout.shape) - 1

    def _weigh(self, old: Node, new: Node) -> None:
        op, is_moved = new.op, old.result in self._moved
        is_plain = not (op.indexed or op.multiple_results or may_fault(new))
        cost = self._cost(new, new.tensors) if is_plain else None
        repeats = self._repeats(old) if is_moved else len(self._users[old.result]) > 1
        if cost is not None and _is_worth(new.device, cost.operations * repeats):
            self._costs[new.result] = cost
        elif not is_moved or self._repeats(old) <= 0:
            self._costly.add(new.result)

    def _take(self, node: Node) -> Node:
        (x, at), (take, later) = node.inputs, node.op.as_take(node)
        spread = Piece.of(at)._replace(
            shape=(*at.layout.shape, *[1] * later), strides=(*at.layout.strides, *[0] * later)
        )
        at = self._window(spread, at.layout) if later and at.layout.shape else at
        new = Node(take, [x, at], node.specs, node.dtypes, INLINED, node.device)
        self._costly.add(new.result)
        return new

    def _join(self, old: Node, new: Node) -> Var:
        if (parts := new.op.pieces(new)) is None:
            return new.result
        self._name, pieces = new.op.name, self._opened(parts, new.layout, _MOST_LISTED)
        sources, device = _sources(pieces), new.device
        cost, waste = self._cost_of_pieces(pieces), self._waste(pieces, new)
        fits = old.result not in self._stored and len(pieces) <= _MOST_LISTED and len(sources) <= _MOST_SOURCES
        if fits and cost is not None and _is_worth(device, cost.operations * self._repeats(old) + waste):
            self._costs[new.result], self._pieces[new.result] = cost, pieces
            return new.result
        if device == "cpu":
            return self._written(new, parts)
        is_one_launch = len(new.inputs) == 1  # as it is
        fits = len(pieces) <= _MOST_STORED_PIECES and len(sources) <= _MOST_STORED_SOURCES and _is_worth(device, waste)
        if fits and (is_one_launch or self._costly.isdisjoint(sources)) and (value := self._read(pieces, new.layout)):
            return densely(COPY, value, new.result).result
        return new.result if is_one_launch else self._written(new, parts)

    def _cost_of_pieces(self, pieces: Sequence[Piece]) -> Load | None:
        """A costly source is stored."""
        return self._cost(None, (source for source in _sources(pieces) if source not in self._costly))

    def _waste(self, pieces: Sequence[Piece], join: Node) -> float:
        """Return the operations an element that are in vain, since a GPU computes each source at all elements."""
        costs = {source: self._costs.get(source, Load()).operations for source in _sources(pieces)}
        needed = sum(costs[piece.source] * math.prod(piece.shape) for piece in pieces) / math.prod(join.layout.shape)
        return sum(costs.values()) - needed if join.device != "cpu" else 0

    def _written(self, join: Node, parts: Iterable[Piece]) -> Var:
        """Return a join as stores, each of which the kernel that computes its part can make."""
        layout = join.layout
        root = Node(Empty(join.op.name), [], join.specs, device=join.device).result
        for part in parts:
            place = Piece(part.start, part.shape, root, dot(part.start, layout.strides), layout.strides)
            values = self._window(part, layout)
            source, shape = part.source, part.source.layout.shape
            if source.dtype is layout.dtype and not part.skip and math.prod(shape) == math.prod(part.shape):
                own, to = (_shapes.reshaped_strides(part.shape, x.strides, shape) for x in (part, place))
                if to is not None and own is not None and Piece.of(source).strides == _moving(shape, own):
                    values, place = source, place._replace(shape=shape, strides=to)  # as `stack` has its parts
            inputs = [root, self._window(place, layout), self._inlined(values)]
            root = Node(STORE, inputs, join.specs, device=join.device).result
        return root

    def _inlined(self, var: Var) -> Var:
        """Return what a kernel takes in place of a variable."""
        if not var.is_tensor or (owner := owner_of(var)) not in self._costs or 0 in var.layout.shape:
            return var
        if owner not in self._pieces and (var == owner or is_broadcast(var.node)):
            return var
        self._name = owner.node.op.name if owner in self._pieces else self._name
        return self._read([Piece.of(var)], var.layout) or var

    def _opened(self, pieces: Sequence[Piece], like: Layout, most: int) -> list[Piece]:
        """Return pieces in which those of a join are its own."""
        found: list[Piece] = []
        for piece in pieces:
            inners = self._pieces.get(piece.source) if piece.source.dtype is like.dtype else None
            inners = inners and through(piece, inners)
            found += inners if inners and self._overwritten.isdisjoint(_sources(inners)) else [piece]
        return found if len(found) <= most and len(_sources(found)) <= _MOST_SOURCES else [*pieces]

    def _read(self, pieces: Sequence[Piece], like: Layout) -> Var | None:
        """Return the value that has some pieces, unless an update has changed one of them by now."""
        pieces = self._opened(pieces, like, _MOST_PIECES)
        return self._chosen(pieces, like) if self._overwritten.isdisjoint(_sources(pieces)) else None

    def _chosen(self, pieces: Sequence[Piece], like: Layout) -> Var:
        """Select among the sources that are computed, and a load of the others."""
        sources = _sources(pieces)
        # The CPU launches one kernel on each piece, so they must be computed alike.
        for source in sources if len(sources) == 1 or like.device != "cpu" else ():
            if (value := self._computed(source, _only(pieces, source, own=True), like)) is None:
                continue
            if len(sources) == 1:
                return value
            flags = [piece.repeating(_TRUE if piece.source == source else _FALSE) for piece in pieces]
            rest = self._chosen(_only(pieces, source, own=False), like)
            inputs = [self._loaded(flags, like._replace(dtype=_dtypes.bool_)), value, rest]
            return self._call(SELECT, inputs, (_dtypes.bool_, like.dtype, like.dtype), like)
        return self._loaded(pieces, like)

    def _computed(self, source: Var, pieces: Sequence[Piece], like: Layout) -> Var | None:
        """Return pieces of a cheap value as its op on pieces of its inputs."""
        if source not in self._costs or source in self._pieces or source.dtype is not like.dtype:
            return None
        node, inputs = source.node, []
        for var in node.inputs:
            value: Var | None = var
            if var.is_tensor:
                inner = [Piece.of(var, source.layout.shape)]
                found = [part for piece in pieces for part in through(piece, inner) or ()]
                value = self._read(found, like._replace(dtype=var.dtype)) if len(found) == len(pieces) else None
            if value is None:
                return None
            inputs.append(value)
        return self._call(node.op, inputs, node.dtypes, like)

    def _window(self, piece: Piece, like: Layout) -> Var:
        source: Var = piece.source
        layout = Layout(like.device, like.dtype, piece.shape, piece.strides)
        if not piece.skip and layout[:3] == source.layout[:3] and Piece.of(source).strides == _moving(*layout[2:]):
            return source
        return self._shared(Node(Window(piece.skip * like.dtype.itemsize), [source], [layout]))

    def _loaded(self, pieces: Sequence[Piece], like: Layout) -> Var:
        if len(pieces) == 1 and pieces[0].source.is_tensor:
            return self._window(pieces[0], like)
        sources = _sources(pieces)
        op = Piecewise(tuple(piece._replace(source=sources.index(piece.source)) for piece in pieces), self._name)
        var = self._call(op, sources, (like.dtype,) * len(sources), like)
        if (cost := self._cost_of_pieces(pieces)) is not None:
            self._costs[var], self._pieces[var] = cost, [*pieces]
        return var

    def _call(self, op: Pointwise, inputs: Sequence[Var], dtypes: tuple[_dtypes.DType, ...], like: Layout) -> Var:
        var = self._shared(Node(op, inputs, [Layout.dense(*like[:3])], dtypes, INLINED, like.device))
        if not isinstance(op, Mapped) and (cost := self._cost(var.node, var.node.tensors)) is not None:
            self._costs[var] = cost
        return var


def _moving(shape: _shapes.Shape, strides: _shapes.Strides) -> _shapes.Strides:
    return _shapes.broadcast_strides(shape, strides, shape)


def with_index_maps(graph: Graph) -> Graph:
    """Take a simplified graph whose updates run in place."""
    inlining = _Inlining(graph)
    return graph.rewritten(inlining.rule) if inlining.is_needed(graph) else graph
