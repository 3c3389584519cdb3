"""Tells whether a GPU ran all that it was given. Taichi never asks Metal or Vulkan.

Heartbeats are numbered. Each writes its number into one word on the GPU, but only if the word holds that of the one
before. So after a command buffer with a heartbeat is dropped, the word stays behind for good.
"""

from typing import Any

from tiops._runtime.bindings import ti
from tiops._runtime.codegen import ir
from tiops._runtime.codegen.compiler import Compiled, compile_kernel
from tiops._runtime.codegen.ir import Template
from tiops._runtime.engine import Engine
from tiops._runtime.gpu_call import GpuCall

PEEK_WORDS = 16
_ANY = 2**32 - 1


class Heartbeat:
    """The part of a kernel that beats. Its parameters come first."""

    PARAMETERS = 4

    def __init__(self) -> None:
        self._word = ir.array_parameter("u32")
        self._least, self._span, self._number = (ir.scalar_parameter("u32") for _ in range(3))

    def beat(self) -> ir.Expr:
        """Return the word's new value."""
        word = ir.element(self._word, ir.constant(0, "i32"))
        value = ir.variable(word)
        ir.assign_if(ir.compute("cmp_le", ir.compute("sub", value, self._least), self._span), value, self._number)
        ir.assign(word, value)
        return value


class _Beat:
    @ir.traced
    def run(self) -> None:
        heartbeat = Heartbeat()
        ir.end_parameters()
        heartbeat.beat()


class _Peek:
    @ir.traced
    def run(self) -> None:
        heartbeat, array = Heartbeat(), ir.array_parameter("u32")
        first, last = ir.scalar_parameter("i32"), ir.scalar_parameter("i32")
        ir.end_parameters()
        places = (ir.compute("add", first, ir.constant(step, "i32")) for step in range(PEEK_WORDS))
        places = (ir.compute("select", ir.compute("cmp_lt", place, last), place, last) for place in places)
        words = [ir.variable(ir.element(array, place)) for place in places]
        self._results = [heartbeat.beat(), *words]

    @ir.traced
    def result(self, at: int) -> ir.Expr:
        return self._results[at]


@ti.kernel
def beat(work: Template):  # type: ignore[no-untyped-def]
    work.run()


@ti.kernel
def peek(work: Template) -> ti.types.vector(1 + PEEK_WORDS, ti.u32):  # type: ignore[valid-type]
    work.run()
    return ti.Vector([work.result(at) for at in ti.static(range(1 + PEEK_WORDS))])


def _compiled(engine: Engine, kernel: Any, work: object) -> Compiled:
    return engine.cached(kernel, lambda: compile_kernel(engine, kernel, work))


class Monitor:
    """The host's side of an engine's heartbeats."""

    def __init__(self, engine: Engine) -> None:
        self.word = engine.program().create_ndarray(ti.u32, [4])
        self.number = 0x9E3779B9  # of the last heartbeat; far from anything that stale memory is likely to hold
        self.launched: int | None = None  # the last that surely was, or None to start a new chain
        self.beat = MonitoredCall(self, engine, _compiled(engine, beat, _Beat()))
        self._peek = MonitoredCall(self, engine, _compiled(engine, peek, _Peek()), 1 + PEEK_WORDS)

    def peek(self, ndarray: Any, first: int, count: int) -> list[int]:
        """Wait for the GPU, and return its word and then a few of an array's.

        Taichi returns numbers through memory that the host can see: one wait, where an array takes two.
        """
        at, call = Heartbeat.PARAMETERS, self._peek
        call.results = 1 + count
        call.set_array(at, ndarray)
        call.set_number(at + 1, first)
        call.set_number(at + 2, first + max(count - 1, 0))
        return call.launch() or []


class MonitoredCall(GpuCall):
    """A call of a kernel that has a Heartbeat."""

    def __init__(self, monitor: Monitor, engine: Engine, compiled: Compiled, results: int = 0) -> None:
        super().__init__(engine, compiled, results)
        self._monitor = monitor
        self.set_array(0, monitor.word)

    def launch(self) -> list[int] | None:
        # After a Ctrl-C in here, nobody knows whether that heartbeat was launched. So the next accepts both.
        monitor = self._monitor
        self.set_number(1, monitor.launched or 0)
        self.set_number(2, _ANY if monitor.launched is None else (monitor.number - monitor.launched) & _ANY)
        monitor.number = (monitor.number + 1) & _ANY
        self.set_number(3, monitor.number)
        results = super().launch()
        monitor.launched = monitor.number
        return results
