"""Runs ops with their Metal source in place of the Vulkan driver. The rest of tiops works as it always does."""

import ctypes
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np

import tiops
from metal import compiler, source
from tiops._backends.gpu import faults
from tiops._runtime import engine as engines
from tiops._runtime.gpu_call import GpuCall
from tiops._runtime.process.locks import lock
from tiops._runtime.queue import queue_of
from tiops.testing._values import run
from tiops.testing._verify import judge

# Which way the inexact builtins err. Errors that all lean one way may cancel, so the last mixes them.
TOWARD_ZERO, AWAY_FROM_ZERO, EITHER_WAY = LEANS = -1, 1, 0

# From Taichi's enumerations of buffers and of primitive types.
_ARGUMENTS, _RESULTS, _ARRAY = 2, 3, 5
_WIDE_TYPES = {6: "i64", 11: "u64"}


class _Program:
    def __init__(self, engine, compiled):
        kernel = source.export(engine, compiled)
        (module,), (self._task,) = kernel.modules, kernel.tasks
        self._run_thread = compiler.compile_kernel(source.translate(module))
        self._fields = kernel.arguments["args_type_"]["content"]["elements_"]
        self._size, self._result_size = kernel.arguments["args_bytes_"], kernel.arguments["rets_bytes_"]

    def dispatch(self, numbers, arrays, lean):
        """Run the kernel, given each argument's value or length, and the memory of the arrays by position.

        Return the words that it returns.
        """
        packed = np.zeros(self._size, np.uint8)
        for position, field in enumerate(self._fields):
            number = numbers.get(position, 0)
            size = 8 if field["type"]["content"].get("type") in _WIDE_TYPES else 4
            packed[field["offset"] :][:size] = list((number % 256**size).to_bytes(size, "little"))
        results = np.zeros(max(self._result_size // 4, 1), np.uint32)
        buffers = (ctypes.c_void_p * source.BUFFER_SLOTS)()
        own = {_ARGUMENTS: packed, _RESULTS: results}
        for bind in self._task["buffer_binds"]:
            kind, position = bind["buffer"]["type"], bind["buffer"]["root_id"][0]
            buffers[bind["binding"]] = {**own, _ARRAY: arrays.get(position)}[kind].ctypes.data
        block = self._task["advisory_num_threads_per_group"]
        groups = -(-self._task["advisory_total_num_threads"] // block)
        compiler.gpu().metal_lean(lean)
        together = compiler.gpu().metal_dispatch(self._run_thread, buffers, groups, block, lean == AWAY_FROM_ZERO)
        assert together, "the threads of a group did not come to the same barriers"
        return results.tolist()


_programs = {}
engines.on_stop.append(_programs.clear)


class _Device:
    def __init__(self, lean):
        self.lean = lean
        self.computed = False
        self._memory = {}  # stands in for each Taichi ndarray

    def _memory_of(self, ndarray):
        key = ndarray, ndarray.nelement()
        if key not in self._memory:
            self._memory[key] = np.full(ndarray.nelement(), 0xA5A5A5A5, np.uint32)
        return self._memory[key]

    def launch(self, call):
        arrays = {
            at: item if isinstance(item, np.ndarray) else self._memory_of(item) for at, item in call.arrays.items()
        }
        numbers = {**{at: array.size for at, array in arrays.items()}, **call.numbers}
        self.computed |= all(item is not call.engine.queue.monitor.word for item in call.arrays.values())
        if call.compiled not in _programs:
            _programs[call.compiled] = _Program(call.engine, call.compiled)
        return _programs[call.compiled].dispatch(numbers, arrays, self.lean)[: call.results]


@contextmanager
def as_metal(lean=EITHER_WAY):
    """Run the block's kernels as Metal source. Its tensors must be made and read inside it."""
    device, queue = _Device(lean), queue_of(engines.engine_for("vulkan"))
    with lock:  # keeps out the thread that commits
        queue.wait()
        try:
            own_flags = patch.object(faults, "_local", faults._Local())  # which lie in the stand-in's memory
            with patch.object(GpuCall, "launch", lambda call: device.launch(call)), own_flags:
                queue.monitor.launched = None  # the heartbeats' word moves to the stand-in's memory, and then back
                yield
                tiops.synchronize()  # reads the fault flag while its memory exists
        finally:
            queue.monitor.launched = None
    assert device.computed, "no kernel ran"


def judge_as_metal(row, arrays):
    """Return an op's largest error as Metal source, or raise AssertionError if it is over the row's bound."""
    results = {}
    for lean in LEANS:
        with as_metal(lean):
            result = run(row.op, arrays, "vulkan")
        results[result.tobytes()] = result  # they are mostly the same, and the references are slow
    return max(judge(row, arrays, lambda *_, result=result: result, on_gpu=True) for result in results.values())
