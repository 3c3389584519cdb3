"""A GPU kernel with its arguments, which are kept, since setting one costs a fifth of a launch."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiops._runtime.codegen.compiler import Compiled, our_options
from tiops._runtime.engine import Engine


class GpuCall:
    """Use it under the lock, while its engine runs. The kernel's parameter decides the type of an array's words."""

    def __init__(self, engine: Engine, compiled: Compiled, results: int = 0) -> None:
        self.engine, self.compiled, self.results = engine, compiled, results
        self.numbers: dict[int, int] = {}  # by position: each scalar, and an array's length where that bounds a loop
        self.arrays: dict[int, Any] = {}
        self._context = compiled.definition.make_launch_context()

    def set_number(self, at: int, number: int) -> None:
        self.numbers[at] = number
        self._context.set_arg_int((at,), number)

    def set_array(self, at: int, ndarray: Any, length: int | None = None) -> None:
        self.arrays[at] = ndarray
        self._context.set_arg_ndarray((at,), ndarray)
        if length is not None:
            self.numbers[at] = length
            self._context.set_struct_arg_int((at, 0, 0), length)

    def set_host_array(self, at: int, array: NDArray[Any]) -> None:
        """Each launch copies it to the GPU, or waits and copies it back if the kernel writes it."""
        self.arrays[at] = array
        self._context.set_arg_external_array_with_shape((at,), array.ctypes.data, array.nbytes, (array.size,), 0)

    def launch(self) -> list[int] | None:
        """Hand the kernel to Taichi. If it returns a vector, wait for its first `results` words."""
        engine, context = self.engine, self._context
        if engine.device == "cuda":
            context = self._launch_on_cuda()
        else:
            engine.runtime.prog.launch_kernel(self.compiled.code, context)
        return [context.get_struct_ret_uint((0, at)) for at in range(self.results)] if self.results else None

    def _launch_on_cuda(self) -> Any:
        """CUDA's launcher leaves a context pointing at the GPU's memory, so each launch takes a copy."""
        copy = GpuCall(self.engine, self.compiled)
        for at in self.numbers.keys() - self.arrays.keys():
            copy.set_number(at, self.numbers[at])
        for at, array in self.arrays.items():
            if isinstance(array, np.ndarray):
                copy.set_host_array(at, array)
            else:
                copy.set_array(at, array, self.numbers.get(at))
        with our_options(self.engine):  # the PTX is made at the first launch, with the options of that moment
            self.engine.runtime.prog.launch_kernel(self.compiled.code, copy._context)
        if self.results:
            self.engine.program().synchronize()
        return copy._context
