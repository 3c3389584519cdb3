"""Random ops: elementwise ops whose scalar function also gets the generator's state and the element's index."""

import secrets
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from tiops import _dtypes
from tiops._core.elementwise import Elementwise
from tiops._core.op import Plan, ScalarType, Signature, Spec
from tiops._dtypes import DType
from tiops._math.formats import format_of
from tiops._math.values import Int, Value

_WORDS_A_CALL = 12  # what PaddlePaddle's CUDA kernels reserve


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

    def plan(self, device: str, specs: Sequence[Spec], signature: Signature, **params: Any) -> Plan:
        state = (_dtypes.uint64,) * 2
        keyed = signature._replace(dtypes=state + signature.dtypes)
        run = super().plan(device, [*map(ScalarType, state), *specs], keyed, **params)
        return lambda inputs: run((*generator.advance(), *inputs))

    def trace(self, index: Int, values: list[Value], dtypes: Sequence[DType], dtype: DType) -> Value:
        seed, offset, *inputs = values
        return self.function_for(dtype)(seed, offset, index, *inputs, format_of(dtype))

    def evaluate(self, arrays: list[NDArray[Any]], signature: Signature) -> Any:
        seed, offset, *inputs = arrays
        return self.reference(int(seed), int(offset), signature.shape, *inputs, signature.dtype)
