"""Working memory for a CPU kernel."""

from typing import Any

from tiops._backends.cpu.schedule import CpuWalk
from tiops._dtypes import DType
from tiops._runtime.codegen import intrinsics
from tiops._scalar.formats import format_of
from tiops._scalar.values import Int, Value


class Reals:
    """An array of real numbers of 4 or 8 bytes, in memory that no other thread uses."""

    def __init__(self, address: Int, dtype: DType) -> None:
        self._address, self._format = address, format_of(dtype)

    def __getitem__(self, at: Int) -> Any:
        stored = self._format
        return stored.decode([Int(intrinsics.recall(stored.word_bits, self._address.expr, at.expr), stored.word)])

    def __setitem__(self, at: Int, value: Value) -> None:
        intrinsics.keep(self._format.word_bits, self._address.expr, at.expr, self._format.encode(value)[0].expr)


class Scratch(Reals):
    """One in the thread's own memory."""

    def __init__(self, walk: CpuWalk, dtype: DType, size: int) -> None:
        address, offset = walk.reserve(size * dtype.itemsize)
        super().__init__(address + offset, dtype)
