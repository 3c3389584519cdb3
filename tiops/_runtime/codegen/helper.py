"""The process in which Taichi compiles kernels. It is a script, and the only module that imports Taichi.

A Taichi program compiles for one device alone, a process has one program, and that may be the user's own. So each
device has a process like this. It reads traces (`ir.py`) from its input until that closes, and answers each with an
object file for the CPU, or with an archive for Taichi's C library.
"""

import ctypes
import io
import json
import marshal
import os
import signal
import sys
import tempfile
import threading
import traceback
import zipfile
from functools import cache
from pathlib import Path
from typing import Any

import taichi as ti
from taichi._lib import core
from taichi.lang import impl

_IDLE_SECONDS = 60  # after which it gives back its memory, and a GPU's
_WORDS_A_PARAMETER = 32  # the C library takes 64 arguments, and none longer than this
_DECORATE, _BINDING = 4 << 16 | 71, 33  # SPIR-V's OpDecorate in four words, and the decoration
_NOWHERE = core.DebugInfo("")

_OPTIONS = {
    "enable_fallback": False,
    "offline_cache": False,
    "num_compile_threads": 1,  # a kernel is one task
    "cpu_max_num_threads": 1,  # and none runs here
    "fast_math": False,
    # Taichi's own optimiser merges the constants 0.0 and -0.0, rewrites x + 0, and takes time that grows
    # faster than the kernel. LLVM or spirv-opt optimises every kernel afterwards in any case.
    "advanced_optimization": False,
    "cache_loop_invariant_global_vars": False,
}

# Vulkan kernels are compiled with Metal's capabilities, so that both run the same SPIR-V.
_METAL_CAPABILITIES = [
    f"spirv_has_{name}"
    for name in (
        *("int8", "int16", "int64", "float16"),
        *("subgroup_basic", "subgroup_vote", "subgroup_ballot", "subgroup_arithmetic"),
    )
]


class Replay:
    """Appends a trace to the kernel that Taichi is building. It has a method for each kind of code."""

    def __init__(self, bitcode: str, words: int, arrays: list[str], body: list[Any]) -> None:
        self._bitcode, self._words, self._array_types, self._body = bitcode, words, arrays, body
        self._names: dict[int, Any] = {}
        self.lanes = 0
        if body[0][0] == "grid":
            [(_, self._index, self._bound, self.lanes, self._body)] = body

    def declare(self) -> None:
        """A `@ti.kernel` has a fixed list of parameters, and refuses a tuple of arrays. So these are added to it."""
        kernel, self._config = impl.get_runtime().compiling_callable, impl.current_cfg()
        self._builder = kernel.ast_builder()
        for first in range(0, self._words, _WORDS_A_PARAMETER):
            fields = [(ti.u32, f"word{at}") for at in range(first, self._words)[:_WORDS_A_PARAMETER]]
            kernel.insert_scalar_param(core.get_type_factory_instance().get_struct_type(fields), "words")
        self._arrays = [kernel.insert_ndarray_param(getattr(ti, name), 1, "array", False) for name in self._array_types]
        kernel.finalize_params()

    def count(self) -> Any:
        return impl.Expr(core.get_external_tensor_shape_along_axis(self._value(self._bound), 0, _NOWHERE))

    def run(self, index: Any) -> None:
        if self.lanes:
            self._names[self._index] = index.ptr
        self._run(self._body)
        self._body = []  # Taichi keeps a kernel's templates

    declare._is_taichi_function = count._is_taichi_function = run._is_taichi_function = False  # type: ignore[attr-defined]

    def _value(self, code: Any) -> Any:
        expression = getattr(self, code[0])(*code[1:])
        expression.type_check(self._config)
        return expression

    def _group(self, *codes: Any) -> Any:
        group = core.ExprGroup()
        for code in codes:
            group.push_back(self._value(code))
        return group

    def _run(self, body: list[Any]) -> None:
        for kind, *parts in body:
            getattr(self, kind)(*parts)

    # Expressions

    def name(self, name: int) -> Any:
        return self._names[name]

    def word(self, at: int) -> Any:
        slot = divmod(at, _WORDS_A_PARAMETER)
        return core.make_arg_load_expr(slot, ti.u32, False, create_load=True, arg_depth=0, dbg_info=_NOWHERE)

    def two_words(self, at: int) -> Any:
        low, high = (("cast", "u64", ("word", place)) for place in (at, at + 1))
        return self.compute("bit_or", low, ("compute", "bit_shl", high, ("constant", "u64", 32)))

    def array(self, at: int) -> Any:
        dtype = getattr(ti, self._array_types[at])
        return core.make_external_tensor_expr(dtype, 1, self._arrays[at], False, 0, core.BoundaryMode.UNSAFE)

    def constant(self, type_: str, value: int) -> Any:
        if type_ == "u1":
            return core.make_const_expr_bool(ti.u1, value)
        bits = int(type_[1:])
        value &= (1 << bits) - 1
        if value >> (bits - 1) and (type_[0] == "i" or bits == 64):  # Taichi takes a C int64
            value -= 1 << bits
        return core.make_const_expr_int(getattr(ti, type_), value)

    def read(self, place: Any) -> Any:
        return self._value(place)

    def compute(self, operation: str, *operands: Any) -> Any:
        return getattr(core, f"expr_{operation}")(*map(self._value, operands))

    def cast(self, type_: str, operand: Any) -> Any:
        return core.value_cast(self._value(operand), getattr(ti, type_))

    def bit_cast(self, type_: str, operand: Any) -> Any:
        return core.bits_cast(self._value(operand), getattr(ti, type_))

    def element(self, array: Any, index: Any) -> Any:
        return self._builder.expr_subscript(self._value(array), self._group(index), _NOWHERE)

    def internal(self, operation: str) -> Any:
        return core.insert_internal_func_call(getattr(core.InternalOp, operation), self._group())

    # Statements

    def variable(self, name: int, value: Any) -> None:
        self._names[name] = self._builder.expr_var(self._value(value), _NOWHERE)

    def shared_array(self, name: int, type_: str, size: int) -> None:
        self._names[name] = self._builder.expr_alloca_shared_array([size], getattr(ti, type_), _NOWHERE)

    def assign(self, place: Any, value: Any) -> None:
        self._builder.expr_assign(self._value(place), self._value(value), _NOWHERE)

    def barrier(self) -> None:
        self.variable(-1, ("internal", "block_barrier" if self._config.arch == ti.cuda else "workgroupBarrier"))

    def call(self, name: str, *arguments: Any) -> None:
        inputs, outputs = self._group(*arguments), self._group()
        self._builder.insert_external_func_call(0, "", self._bitcode, name, inputs, outputs, _NOWHERE)

    def when(self, condition: Any, body: list[Any]) -> None:
        self._builder.begin_frontend_if(self._value(condition), _NOWHERE)
        self._builder.begin_frontend_if_true()
        self._run(body)
        self._builder.pop_scope()
        self._builder.begin_frontend_if_false()  # Taichi crashes on an `if` without an `else`
        self._builder.pop_scope()

    def loop(self, name: int, count: Any, body: list[Any]) -> None:
        self._names[name] = counter = self._builder.make_id_expr("")
        self._builder.begin_frontend_range_for(
            counter, self._value(("constant", "i32", 0)), self._value(count), _NOWHERE
        )
        self._run(body)
        self._builder.end_frontend_range_for()

    def forever(self, body: list[Any]) -> None:
        self._builder.begin_frontend_while(self._value(("constant", "u1", True)), _NOWHERE)
        self._run(body)
        self._builder.pop_scope()

    def leave_loop(self) -> None:
        self._builder.insert_break_stmt(_NOWHERE)


@ti.kernel
def parallel(replay: ti.template()):  # type: ignore[no-untyped-def, valid-type]
    replay.declare()
    ti.loop_config(block_dim=replay.lanes)
    for index in range(replay.count()):
        replay.run(index)


@ti.kernel
def serial(replay: ti.template()):  # type: ignore[no-untyped-def, valid-type]
    replay.declare()
    while True:  # or Taichi would take the trace's outermost loops for parallel ones
        replay.run(None)
        break


@cache
def _target_machine() -> Any:
    from llvmlite import binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features().flatten()
    if llvm.get_default_triple().startswith("x86"):
        # To save registers, the scheduler would put a loop's vectors one after another, and each would wait alone.
        llvm.set_option("", "-enable-misched=false")
        features += ",-avx512f" if os.environ.get("TIOPS_NO_AVX512") else ""
    return llvm.Target.from_default_triple().create_target_machine(llvm.get_host_cpu_name(), features, opt=3, jit=True)


def _object_file(source: str, symbol: str) -> bytes:
    """Taichi optimises a CPU kernel, but turns it into machine code only in the process that runs it."""
    from llvmlite import binding as llvm

    machine = _target_machine()
    module = llvm.parse_assembly(source)
    [task] = (function for function in module.functions if function.name.endswith("_serial"))
    task.name = symbol
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    return machine.emit_object(module)  # type: ignore[no-any-return]


def _unbind_dead_buffers(folder: str) -> None:
    """spirv-opt removes a buffer whose loads it finds dead. Taichi would still bind it, and then refuse the launch."""
    metadata = json.loads((path := Path(folder, "metadata.json")).read_text())
    for task in metadata["kernels"][0]["tasks_attribs"]:
        words, at, bindings = memoryview(Path(folder, f"{task['name']}.spv").read_bytes()).cast("I"), 5, set()
        while at < len(words):
            if words[at] == _DECORATE and words[at + 2] == _BINDING:
                bindings.add(words[at + 3])
            at += words[at] >> 16
        task["buffer_binds"] = [bind for bind in task["buffer_binds"] if bind["binding"] in bindings]
    path.write_text(json.dumps(metadata, separators=(",", ":")))


def _compile(device: str, replay: Replay, symbol: str) -> bytes:
    kernel = (parallel if replay.lanes else serial)._primal
    capabilities = _METAL_CAPABILITIES if device in ("mps", "vulkan") else []
    # `ti.aot.Module` would do this, but a program can make only one.
    module = impl.get_runtime().prog.make_aot_module_builder(impl.current_cfg().arch, capabilities)
    module.add("kernel", kernel.compiled_kernels[kernel.ensure_compiled(replay)])
    with tempfile.TemporaryDirectory() as folder:
        module.dump(folder, "")
        if device == "cpu":
            return _object_file(Path(folder, "kernel.ll").read_text(), symbol)
        if device == "vulkan":
            _unbind_dead_buffers(folder)
        with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
            for path in Path(folder).iterdir():
                archive.writestr(zipfile.ZipInfo(path.name), path.read_bytes(), zipfile.ZIP_DEFLATED, 1)
        return stream.getvalue()


def main(device: str, bitcode: str, driver: str = "") -> None:
    if driver:
        ctypes.CDLL(driver)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    answers = os.dup(1)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # where Taichi greets
    os.write(answers, b"\nready\n")
    ti.init(ti.metal if device == "mps" else getattr(ti, device), **_OPTIONS)
    while True:
        (idle := threading.Timer(_IDLE_SECONDS, os._exit, [0])).start()
        symbol, trace = marshal.load(sys.stdin.buffer)
        idle.cancel()
        try:
            answer: bytes | str = _compile(device, Replay(bitcode, *marshal.loads(trace)), symbol)
        except Exception:
            answer = traceback.format_exc()
        with open(answers, "wb", closefd=False) as stream:
            marshal.dump(answer, stream)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except (EOFError, BrokenPipeError):  # the parent has ended
        os._exit(0)
