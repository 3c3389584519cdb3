"""Imports Taichi without its banner, and configures it. Every other module takes Taichi from here."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

__all__ = ["ASTTransformerContext", "core", "environment", "impl", "kernel_impl", "misc", "quiet", "replaced", "ti"]


@contextmanager
def environment(changes: Mapping[str, str | None]) -> Iterator[None]:
    """Set environment variables, or unset them with None, for the length of a block."""

    def update(values: Mapping[str, str | None]) -> None:
        for name, value in values.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value

    before = {name: os.environ.get(name) for name in changes}
    update(changes)
    try:
        yield
    finally:
        update(before)


with environment({"ENABLE_TAICHI_HEADER_PRINT": "0"}):
    import taichi as ti
    from taichi._lib import core
    from taichi.lang import impl, kernel_impl, misc
    from taichi.lang.ast.ast_transformer_utils import ASTTransformerContext


# What every tiops kernel needs of the compiler.
COMPILER_OPTIONS = {
    "fast_math": False,
    # Taichi's own optimiser merges the constants 0.0 and -0.0, rewrites x + 0, and takes time that grows
    # faster than the kernel. LLVM or spirv-opt optimises every kernel afterwards in any case.
    "advanced_optimization": False,
    "cache_loop_invariant_global_vars": False,
    # The CPU kernels divide their own work, so this pass would only add code around it.
    "make_cpu_multithreading_loop": False,
    "real_matrix_scalarize": True,
    "check_out_of_bound": False,
    "debug": False,
}


@contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    """Give one of Taichi's modules, classes or objects another attribute for the length of a block."""
    before = vars(owner).get(name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        if before is None:
            delattr(owner, name)
        else:
            setattr(owner, name, before)


@contextmanager
def quiet() -> Iterator[None]:
    """Keep Taichi from logging, where a failure is an answer that tiops deals with."""
    levels = (ti.TRACE, ti.DEBUG, ti.INFO, ti.WARN, ti.ERROR)
    level = next(filter(ti.is_logging_effective, levels), ti.CRITICAL)
    ti.set_logging_level(ti.CRITICAL)
    try:
        yield
    finally:
        ti.set_logging_level(level)
