"""Random ops: elementwise ops whose scalar function also gets the generator's state and the element's index."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from tiops import _dtypes
from tiops._backends.cpu.retries import plan_retries
from tiops._backends.map import plan_long_map
from tiops._backends.walk import Launch, Operand
from tiops._compiler.graph import ScalarType, Spec
from tiops._dispatch.kinds.elementwise import Elementwise, function_of
from tiops._dispatch.op import Plan, Signature
from tiops._dispatch.stream import stream_of
from tiops._dtypes import DType
from tiops._math.random.rejection import first_accepted
from tiops._runtime.process.locks import once
from tiops._scalar.formats import format_of
from tiops._scalar.values import Int, Value
from tiops._tensor.tensor import Layout

_STATE = (_dtypes.uint64,) * 2


@dataclass(frozen=True, eq=False, kw_only=True)
class Draw(Elementwise):
    """`scalar` takes the seed, the block offset, the index, the inputs and the output's Format.

    The param `generator`, if there is one, is the Stream to draw from.
    """

    def infer(self, specs: Sequence[Spec], *, generator: object = None, **params: Any) -> Signature:
        stream_of(self.name, generator)
        return super().infer(specs, **params)

    def split(self, params: Mapping[str, Any]) -> tuple[Callable[[], tuple[int, int]], dict[str, Any]]:
        """Return what takes a call's seed and block offset from its generator, and the params of `keyed`."""
        rest = dict(params)
        return stream_of(self.name, rest.pop("generator", None))._advance, rest

    @once
    def keyed(self) -> "KeyedDraw":
        return self._as(KeyedDraw)

    def _as(self, kind: type["KeyedDraw"]) -> "KeyedDraw":
        own = {field.name: getattr(self, field.name) for field in fields(self)}
        return replace(kind(**own), inputs=("seed", "offset", *self.inputs))

    def plan(self, device: str, specs: Sequence[Spec], signature: Signature, **params: Any) -> Plan:
        specs, (advance, params) = [*map(ScalarType, _STATE), *specs], self.split(params)
        run = self.keyed.plan(device, specs, self.keyed.infer(specs, **params), **params)
        return lambda inputs: run((*advance(), *inputs))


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


@dataclass(frozen=True, eq=False, kw_only=True)
class Rejection(Draw):
    """`scalar` is one attempt, as in `_math/random/rejection.py`. Its inputs are given in their own 64-bit dtypes."""

    scalar: Mapping[str, Callable[..., Any]]

    @once
    def keyed(self) -> KeyedDraw:
        return self._as(_KeyedRejection)


@dataclass(frozen=True, eq=False, kw_only=True)
class _KeyedRejection(KeyedDraw):
    """The CPU has a schedule for it, and on a GPU its kernel is too long to compile again for each neighbour."""

    stands_alone = True

    def trace(self, index: Int, values: list[Value], dtypes: Sequence[DType], dtype: DType) -> Value:
        seed, offset, *inputs = values
        attempt: Any = self.function_for(dtype)
        return first_accepted(lambda number: attempt(seed, offset, number, *inputs), index, format_of(dtype).zero())

    def _launch(self, operands: Sequence[Operand], dtypes: tuple[DType, ...], out: Layout) -> Launch:
        device, dtype, shape, strides = out
        if device == "cpu":
            attempt: Any = self.function_for(dtype)
            return plan_retries(attempt, shape, operands, Operand(dtype, strides))
        function = function_of(self, tuple([o.dtype for o in operands]), range(len(operands)), dtypes, dtype, dtype)
        return plan_long_map(device, function, shape, operands, [Operand(dtype, strides)])
