"""The large blocks of the host's memory that were last lent to tensors. One that is idle serves the next of its size.

malloc gives such a block back to the system, which then clears each page again at its first use. That takes longer
than most ops do. No code runs here when a tensor dies, since Python would swallow a Ctrl-C that landed in it.
"""

import traceback
import weakref
from collections.abc import Callable
from contextvars import ContextVar
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from tiops._errors import out_of_memory
from tiops._runtime.memory.limits import limits_of
from tiops._runtime.process.locks import brief
from tiops._runtime.process.settings import Setting

T = TypeVar("T")

LEAST_BYTES = 1 << 20
MOST_BYTES = min(512 << 20, limits_of("cpu").memory // 16)
_MOST_BLOCKS = 64


class _Loan(NamedTuple):
    block: NDArray[np.uint8]
    # An array, and not its buffer: the collector clears references to a buffer that a finaliser may still use.
    user: "weakref.ref[NDArray[np.uint8]]"


_loans: dict[int, _Loan] = {}  # by id, oldest first
_is_short = ContextVar("is_short", default=False)  # of memory, so that no block is kept


def cached() -> int:
    return sum(block.nbytes for block, user in _loans.copy().values() if user() is None)


def empty() -> None:
    _loans.clear()


def _lent(block: NDArray[np.uint8], nbytes: int) -> NDArray[np.uint8]:
    array = block[:nbytes]
    loan = _Loan(block, weakref.ref(array))
    _loans[id(loan)] = loan
    return array


def reused(nbytes: int) -> NDArray[np.uint8] | None:
    """Return the idle block that was lent last, of those that waste at most a fifth of themselves."""
    for key, (block, user) in reversed(_loans.copy().items()):
        if nbytes <= block.nbytes <= nbytes + nbytes // 4 and user() is None and _loans.pop(key, None) is not None:
            return _lent(block, nbytes)
    return None


def fresh(nbytes: int) -> NDArray[np.uint8]:
    if nbytes > MOST_BYTES or _is_short.get():
        return np.empty(nbytes, np.uint8)
    with brief:
        loans = _loans.copy()
        total = nbytes + sum(loan.block.nbytes for loan in loans.values())
        while total > MOST_BYTES or len(loans) >= _MOST_BLOCKS:
            _loans.pop(oldest := next(iter(loans)), None)
            total -= loans.pop(oldest).block.nbytes
        return _lent(np.empty(nbytes, np.uint8), nbytes)


def retry(op: str, error: MemoryError, call: Callable[[], T]) -> T:
    """Repeat a call that ran out of memory, if idle blocks may be why. Or else raise, with the op's name."""
    if _is_short.get() or not cached():
        raise out_of_memory(op, error) from None
    traceback.clear_frames(error.__traceback__)  # which hold what the call had made so far
    empty()
    with Setting(_is_short, True):
        return call()
