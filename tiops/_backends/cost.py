"""How much a scalar function adds to a kernel. It is traced to find out, which is far quicker than to compile it."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from tiops._backends.walk import ScalarFunction
from tiops._dtypes import DType
from tiops._runtime.bindings import ti
from tiops._runtime.codegen import ir
from tiops._runtime.codegen.compiler import trace_kernel
from tiops._runtime.codegen.ir import Template
from tiops._runtime.engine import engine_for
from tiops._scalar import target
from tiops._scalar.formats import format_of
from tiops._scalar.values import Int


class Cost(NamedTuple):
    operations: int
    iterations: int  # of loops, at most, for one element


class _Probe:
    cost: Cost

    def __init__(self, device: str, function: ScalarFunction, dtypes: Sequence[DType]) -> None:
        self._device, self._function, self._dtypes = device, function, dtypes

    @ir.traced
    def run(self) -> None:
        unknown = Int(ir.scalar_parameter("u32"), "u32")
        ir.end_parameters()
        current, before = target.begin(target.Target(self._device, zero=unknown.expr)), ir.operation_count()
        formats = map(format_of, self._dtypes)
        inputs = [stored.decode([unknown.to(stored.word)] * stored.word_count) for stored in formats]
        for result in self._function(unknown.signed(), inputs):
            result.parts()  # a float64 is rounded only when something asks
        self.cost = Cost(ir.operation_count() - before, current.iterations)


@ti.kernel
def probe(work: Template):  # type: ignore[no-untyped-def]
    for _ in range(1):  # Taichi takes the outermost loop for the parallel one
        work.run()


@lru_cache(maxsize=4096)
def cost_of(device: str, function: ScalarFunction, dtypes: tuple[DType, ...]) -> Cost:
    trace_kernel(engine_for(device), probe, work := _Probe(device, function, dtypes))
    return work.cost
