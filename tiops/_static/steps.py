"""What a Program lists."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn

from tiops import _trees
from tiops._compiler.graph import Graph, Node, spec_of_number
from tiops._compiler.primitives import Constant, Primitive
from tiops._dispatch.symbols import Symbol
from tiops._errors import TraceError
from tiops._shapes import FreeSize
from tiops._tensor.placeholder import Placeholder
from tiops._tensor.tensor import Layout, Tensor
from tiops._transforms.autograd.nodes import Source, source_of

# What a feed's free size is taken to be, in turn, to find which of a result's sizes depend on it.
STAND_INS = (5040, 10080, 1, 2)


@dataclass(eq=False)
class Free(Primitive):
    """A free size: an `axis` of a `variable`, or else a number that it holds."""

    variable: Variable
    axis: int | None
    stand_ins: tuple[int, ...]  # what it is when the feeds' free sizes are each of STAND_INS
    most: int | None  # the largest that it can be, if that is known


class Size(Symbol, FreeSize):
    """Arithmetic on free sizes, or one of them itself."""

    __slots__ = ()

    @staticmethod
    def free(variable: Variable, axis: int | None, stand_ins: Iterable[Any], most: int | None) -> Size:
        free = Free(variable, axis, tuple(stand_ins), most)
        example = type(free.stand_ins[0])(2 + (variable.step.index + (axis or 0)) % 29)  # so a difference is seldom 0
        return Size(example, Node(free, (), [spec_of_number(example)]).result)

    def __eq__(self, other: object) -> Any:
        """As in Paddle, where a free size is -1. Against a real size there is no answer yet."""
        unknown = other is None or isinstance(other, Size) or (type(other) is int and other == -1)
        return True if unknown and type(self.example) is int else super().__eq__(other)

    def __ne__(self, other: object) -> Any:
        return False if self.__eq__(other) is True else super().__ne__(other)

    __hash__ = Symbol.__hash__

    def _unknown(self, *arguments: object, **options: object) -> NoReturn:
        raise TraceError(
            "a free size (-1) of a static variable has no value until an Executor runs its Program; use it in "
            "arithmetic, in shapes and as an operand, or give static.data a fixed size"
        )

    def __repr__(self) -> str:
        return "-1" if type(self.example) is int else f"<{type(self.example).__name__} from a free size>"


@dataclass(eq=False, repr=False)
class Variable:
    """One result of a step."""

    name: str
    step: Step
    layout: Layout = field(init=False)
    source: Source | None = None  # the node that stands for the step on the tape, if the result is tracked


@dataclass(frozen=True, eq=False)
class Use:
    """A tensor as it was when a step got it. Later it may be updated in place, or have its gradient stopped."""

    value: Variable | Tensor
    source: Source | None

    @staticmethod
    def of(tensor: Tensor) -> Use:
        value = tensor._buffer.var if isinstance(tensor._buffer, Placeholder) else tensor
        return Use(value, source_of(tensor) if tensor._tracked else None)

    @property
    def layout(self) -> Layout:
        return self.value.layout if isinstance(self.value, Variable) else self.value._layout

    def __repr__(self) -> str:
        return self.value.name if isinstance(self.value, Variable) else f"constant({type_of(self.layout)})"


@dataclass(frozen=True, eq=False)
class OnTape:
    """A place on the tape, as a step's argument."""

    source: Source
    layout: Layout


class Arguments(NamedTuple):
    leaves: list[Any]
    structure: _trees.Structure  # of a pair: the positional arguments and the keywords

    def mapped(self, function: Callable[[Any], Any]) -> Any:
        return _trees.unflatten(self.structure, (map_leaf(function, leaf) for leaf in self.leaves))

    def parts(self) -> Iterator[Any]:
        for leaf in self.leaves:
            yield from (leaf.start, leaf.stop, leaf.step) if type(leaf) is slice else (leaf,)


@dataclass(eq=False, repr=False)
class Step:
    """A call of an op or of a function. A feed has no function."""

    name: str
    function: Callable[..., Any] | None
    arguments: Arguments
    recording: bool
    effects: list[Callable[[], Any]]  # what a run does even if it does not need the step: a draw takes its offset
    index: int = 0
    count: int = 0  # of the leaves of what it returns
    results: dict[int, Variable] = field(default_factory=dict)  # by position among the leaves of what it returns
    shown: str | None = None  # in place of the arguments

    def __str__(self) -> str:
        positional, keywords = self.arguments.mapped(lambda leaf: leaf)
        named = (f"{key}={value}" for key, value in keywords.items() if value is not None)
        shown = ", ".join([*map(str, positional), *named]) if self.shown is None else self.shown
        results = ", ".join(f"{result.name}: {type_of(result.layout)}" for result in self.results.values())
        return f"{results} = {self.name}({shown})"


def type_of(layout: Layout) -> str:
    return f"{layout.dtype}{list(layout.shape)}"


def map_leaf(function: Callable[[Any], Any], leaf: Any) -> Any:
    return slice(*map(function, (leaf.start, leaf.stop, leaf.step))) if type(leaf) is slice else function(leaf)


def _ops_in(item: object, kind: type) -> list[Any]:
    nodes = Graph((), [item.var]).nodes if isinstance(item, Size) else ()
    return [node.op for node in nodes if isinstance(node.op, kind)]


def sizes_in(item: object) -> list[Free]:
    """Return the free sizes from which an argument is computed."""
    return _ops_in(item, Free)


def constants_in(size: Size) -> list[Any]:
    return [constant.value for constant in _ops_in(size, Constant)]


def evaluate(item: Any, value_of: Callable[[Free], Any]) -> Any:
    """Return the value of arithmetic on free sizes, and anything else as it is."""

    def call(node: Node, operands: list[Any]) -> list[Any]:
        op = node.op
        return [value_of(op) if isinstance(op, Free) else op.function(*operands) if operands else op.value]

    return Graph((), [item.var]).evaluate((), call)[0] if isinstance(item, Size) else item
