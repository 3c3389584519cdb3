"""What a Program lists."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn

from tiops import _trees
from tiops._autograd.nodes import Source, source_of
from tiops._core.placeholder import Placeholder
from tiops._core.tensor import Layout, Tensor
from tiops._errors import TraceError
from tiops._graph.graph import in_order
from tiops._shapes import FreeSize
from tiops._symbols import Symbol

# What a feed's free size is taken to be, in turn, to find which of a result's sizes depend on it.
STAND_INS = (5040, 10080, 1, 2)


class Size(FreeSize):
    """Arithmetic on free sizes, or one of them itself: an `axis` of a `variable`, or else a number that it holds."""

    __slots__ = ("axis", "most", "stand_ins", "variable")

    variable: Variable
    axis: int | None
    stand_ins: tuple[int, ...]  # what it is when the feeds' free sizes are each of STAND_INS
    most: int | None  # the largest that it can be, if that is known

    @staticmethod
    def of(variable: Variable, axis: int | None, stand_ins: Iterable[Any], most: int | None) -> Size:
        stand_ins = tuple(stand_ins)
        size = Size(type(stand_ins[0])(2 + (variable.step.index + (axis or 0)) % 29))  # so a difference is seldom 0
        size.variable, size.axis, size.stand_ins, size.most = variable, axis, stand_ins, most
        return size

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
        value = tensor._buffer.node if isinstance(tensor._buffer, Placeholder) else tensor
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


def _terms(size: Size) -> list[Size]:
    return in_order([size], lambda term: [item for item in term.operands if isinstance(item, Size)])


def sizes_in(item: object) -> list[Size]:
    """Return the free sizes from which an argument is computed."""
    return [term for term in _terms(item) if term.function is None] if isinstance(item, Size) else []


def constants_in(size: Size) -> list[Any]:
    return [item for term in _terms(size) for item in term.operands if not isinstance(item, Size)]


def evaluate(item: Any, value_of: Callable[[Size], Any]) -> Any:
    """Return the value of arithmetic on free sizes, and anything else as it is."""
    if not isinstance(item, Size):
        return item
    values: dict[int, Any] = {}
    for term in _terms(item):
        operands = (values.get(id(operand), operand) for operand in term.operands)
        values[id(term)] = value_of(term) if term.function is None else term.function(*operands)
    return values[id(item)]
