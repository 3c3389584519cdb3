"""Random ops: elementwise ops whose scalar function also gets the generator's state and the element's index."""

import secrets
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from numpy.typing import NDArray

from tiops import _dtypes
from tiops._core.elementwise import Elementwise
from tiops._core.op import Plan, ScalarType, Signature, Spec
from tiops._dtypes import DType
from tiops._math.formats import format_of
from tiops._math.values import Int, Value

_WORDS_A_CALL = 12  # what PaddlePaddle's CUDA kernels reserve
_STATE = (_dtypes.uint64,) * 2


class Generator:
    """A Philox key, and how many words of each element's stream earlier calls have used."""

    def __init__(self, seed: int) -> None:
        self._lock = threading.Lock()
        self.reset(seed)

    def reset(self, seed: int) -> None:
        with self._lock:
            self._seed, self._offset = seed, 0

    def advance(self) -> tuple[int, int]:
        """Return the seed and the block offset for one call."""
        with self._lock:
            offset = self._offset
            self._offset += _WORDS_A_CALL
            return self._seed, offset // 4


generator = Generator(secrets.randbits(64))


@dataclass(frozen=True, eq=False, kw_only=True)
class Draw(Elementwise):
    """`scalar` takes the seed, the block offset, the index, the inputs and the output's Format.

    `reference` takes the seed, the block offset, the output's shape, the inputs and the output's dtype.
    """

    @cached_property
    def keyed(self) -> "KeyedDraw":
        return KeyedDraw(name=self.name, scalar=self.scalar, reference=self.reference, promote=self.promote)

    def plan(self, device: str, specs: Sequence[Spec], signature: Signature, **params: Any) -> Plan:
        specs = [*map(ScalarType, _STATE), *specs]
        run = self.keyed.plan(device, specs, self.keyed.infer(specs, **params), **params)
        return lambda inputs: run((*generator.advance(), *inputs))


@dataclass(frozen=True, eq=False, kw_only=True)
class KeyedDraw(Elementwise):
    """A draw as a pure function, whose first two inputs are the seed and the block offset."""

    indexed = True

    def infer(self, specs: Sequence[Spec], **params: Any) -> Signature:
        signature = super().infer(specs[len(_STATE) :], **params)
        return signature._replace(dtypes=_STATE + signature.dtypes)

    def trace(self, index: Int, values: list[Value], dtypes: Sequence[DType], dtype: DType) -> Value:
        seed, offset, *inputs = values
        return self.function_for(dtype)(seed, offset, index, *inputs, format_of(dtype))

    def evaluate(self, arrays: list[NDArray[Any]], signature: Signature) -> Any:
        seed, offset, *inputs = arrays
        return self.reference(int(seed), int(offset), signature.shape, *inputs, signature.dtype)
