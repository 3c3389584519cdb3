"""Compiles an instance of a `@ti.kernel` once, for launches that skip Taichi's slow Python wrapper."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from tiops._runtime.bindings import COMPILER_OPTIONS, replaced, ti
from tiops._runtime.codegen.frontend import remembering_source
from tiops._runtime.engine import Engine, lock
from tiops._runtime.process import fenv, interrupts

# Vulkan kernels are compiled with Metal's capabilities, so that both run the same SPIR-V.
_METAL_CAPABILITIES = [
    f"spirv_has_{name}"
    for name in (
        *("int8", "int16", "int64", "float16"),
        *("subgroup_basic", "subgroup_vote", "subgroup_ballot", "subgroup_arithmetic"),
    )
]


class Compiled(NamedTuple):
    definition: Any  # Taichi's Kernel
    code: Any  # Taichi's CompiledKernelData


@contextmanager
def our_options(engine: Engine) -> Iterator[None]:
    """Apply the options for one block only, since the user's own kernels may share the program."""
    config, runtime = engine.runtime.prog.config(), engine.runtime
    # The user's cache would outlive a change in what Taichi's key leaves out.
    options = COMPILER_OPTIONS if engine.link else {**COMPILER_OPTIONS, "offline_cache": False}
    before = {name: getattr(config, name) for name in options}
    try:
        for name, value in options.items():
            setattr(config, name, value)
        # `materialize` would finish the user's fields, or raise if one is half declared.
        with replaced(runtime, "default_ip", ti.i32), replaced(runtime, "materialize", lambda: None):
            yield
    finally:
        for name, value in before.items():
            setattr(config, name, value)


def _metal_module(engine: Engine, definition: Any) -> Any:
    module = engine.runtime.prog.make_aot_module_builder(ti.vulkan, _METAL_CAPABILITIES)
    module.add("kernel", definition)
    return module


def trace_kernel(engine: Engine, kernel: Any, *templates: object) -> Any:
    """Run the body of a kernel whose declared parameters are all templates, and return its definition."""
    with lock, interrupts.deferred(), our_options(engine), fenv.preserved(), remembering_source():
        return kernel._primal.compiled_kernels[kernel._primal.ensure_compiled(*templates)]


def compile_kernel(engine: Engine, kernel: Any, *templates: object) -> Compiled:
    with lock, our_options(engine), fenv.preserved():
        definition = trace_kernel(engine, kernel, *templates)
        try:
            return _load_or_compile(engine, definition)
        except ValueError:  # a cached kernel whose header gives an absurd size; a checksum finds all other damage
            if engine.link is None or engine.inherited:
                raise
            with engine.link.cut():
                return _load_or_compile(engine, definition)


def _load_or_compile(engine: Engine, definition: Any) -> Compiled:
    program = engine.runtime.prog
    if engine.device == "vulkan":
        _metal_module(engine, definition)  # the capabilities of a kernel's first compile stay with it
    return Compiled(definition, program.compile_kernel(program.config(), program.get_device_caps(), definition))


def save_spirv(engine: Engine, compiled: Compiled, folder: str) -> None:
    """Write a Vulkan kernel's SPIR-V, and the metadata that describes its dispatches, into a folder."""
    with lock, our_options(engine):
        _metal_module(engine, compiled.definition).dump(folder, "")
