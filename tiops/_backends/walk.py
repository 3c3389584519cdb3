"""What the CPU and GPU schedules have in common: each walks the elements of some views of one shape."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

from tiops._dtypes import DType, uint8
from tiops._runtime.codegen import ir
from tiops._scalar import target
from tiops._scalar.formats import format_of
from tiops._scalar.target import Fault
from tiops._scalar.values import Int, Value
from tiops._shapes import Shape, Strides, merge_axes

SCALAR_BYTES = 16  # the widest dtype

# Runs a kernel. It takes one argument an operand: `Buffer.at(offset)` for a view, the bytes of a scalar, or the
# integer from which a counter starts.
Launch: TypeAlias = Callable[..., None]


class ScalarFunction(Protocol):
    """Maps an element's position and its inputs to its outputs. Equal functions share a compiled kernel."""

    def __call__(self, index: Int, inputs: Sequence[Value]) -> Sequence[Value]: ...

    def __hash__(self) -> int: ...


class Operand(NamedTuple):
    dtype: DType | None  # None for a counter, which has no memory: it yields the offset of its element
    strides: Strides | None  # over the walk's shape; None for a scalar, which is passed by value

    @property
    def itemsize(self) -> int:
        return 1 if self.dtype is None else self.dtype.itemsize


class Epilogue(NamedTuple):
    """What a kernel stores in place of its result. The function takes an element of that, and then of each input."""

    function: ScalarFunction
    inputs: Sequence[Operand]  # with one stride, over the result in C order
    outputs: Sequence[DType]  # which are dense


def shifted(argument: Any, skip: int) -> Any:
    """Return the launch argument of a view or a counter that starts some bytes further on."""
    if not skip:
        return argument
    return argument + skip if isinstance(argument, int) else (argument[0], argument[1] + skip)


class Job(NamedTuple):
    """One use of a kernel. Only `work`, the dtypes and the class of each layout decide what is compiled."""

    work: Hashable  # the kernel's second template: what to do at each element
    shape: Shape
    operands: Sequence[Operand]  # inputs, then outputs
    numbers: Sequence[int] = ()  # run-time integers that `work` reads with `Walk.number`
    cost: int = 1  # elements read for each one of the walk
    together: int = 1  # neighbouring elements that the work takes at each step, of dense views
    staged: Sequence[int] = ()  # inputs to transpose first, where the last two axes are a tile; only on the CPU
    lanes: int = 1  # threads that work together on each element; only in `workgroup.plan_groups`
    rank: int = 1  # the fewest axes that a GPU kernel is built for, so that a long one is built less often
    any_strides: bool = False  # whether one CPU kernel serves all strides, since no run of it is vectorised
    updated: tuple[int, ...] = ()  # outputs of 8-byte words that the work reads back; one CPU thread goes in order
    operations: int = 0  # of a GPU thread, if `cost` times the whole kernel's would be far too many

    def merged(self) -> tuple[Shape, list[Operand]]:
        """Return the shape and the operands with as few axes as the views allow."""
        if self.staged or (len(self.shape) == 1 and self.shape[0] > 1):
            return self.shape, [*self.operands]
        shape, merged = merge_axes(self.shape, [o.strides for o in self.operands if o.strides is not None])
        strides = iter(merged)
        return shape, [Operand(o.dtype, None if o.strides is None else next(strides)) for o in self.operands]


class Walk(ABC):
    """A kernel's first template. It gives the work the operands at the current element, as the kernel is traced."""

    target: target.Target

    def __init__(self, dtypes: Sequence[DType | None], numbers: int) -> None:
        self.formats = [format_of(uint8 if dtype is None else dtype) for dtype in dtypes]
        self.counters = {slot for slot, dtype in enumerate(dtypes) if dtype is None}
        self.number_count = numbers
        self.written: set[int] = set()
        self._reported = 0

    @abstractmethod
    def index(self) -> Int:
        """Return the current element's position in C order."""

    @abstractmethod
    def number(self, which: int) -> Int:
        """Return one of the job's `numbers`, in the type of `index`."""

    @abstractmethod
    def position(self, slot: int, shift: Int | None) -> Int:
        """Return a counter's value, in the type of `index`."""

    @abstractmethod
    def _read(self, slot: int, shift: Int | None) -> list[Int]: ...

    @abstractmethod
    def _write(self, slot: int, words: list[Int], shift: Int | None) -> None: ...

    @abstractmethod
    def _report(self, code: int, fault: ir.Expr) -> None: ...

    def load(self, slot: int, shift: Int | None = None) -> Value:
        """Return an operand's current element, or the one that is `shift` elements further on in memory."""
        if slot in self.counters:
            return self.position(slot, shift)
        return self.formats[slot].decode(self._read(slot, shift))

    def load_index(self, slot: int, shift: Int | None = None) -> Int:
        """Load an integer, in the type of `index`."""
        value = self.load(slot, shift)
        assert isinstance(value, Int)
        return value.to(self.index().type)

    def store(self, slot: int, value: Value, shift: Int | None = None) -> None:
        self.written.add(slot)
        self._write(slot, self.formats[slot].encode(value), shift)

    def report_faults(self) -> None:
        """Report the faults that were traced since the last report. It must be in the same block as they are."""
        for fault, message in self.target.faults[self._reported :]:
            self._report(self.messages().index(message), fault)
        self._reported = len(self.target.faults)

    def messages(self) -> list[Fault]:
        return list(dict.fromkeys(message for _, message in self.target.faults))
