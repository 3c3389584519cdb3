"""What tiops remembers of a kernel's source changes neither Taichi's errors nor Taichi itself."""

import pytest

from tiops._runtime import engine
from tiops._runtime.bindings import ASTTransformerContext, kernel_impl, ti
from tiops._runtime.codegen.compiler import trace_kernel
from tiops._runtime.codegen.ir import Template


@ti.kernel
def faulty(work: Template):
    work.missing()


def taichi_s_functions():
    return kernel_impl.getsourcelines, kernel_impl._inside_class, ASTTransformerContext.get_pos_info


def test_each_failed_trace_quotes_its_line_and_restores_taichi():
    before = taichi_s_functions()
    for work in (1, 2):
        with pytest.raises(ti.TaichiCompilationError, match=r"in faulty:\n\s*work\.missing\(\)\n\s*\^+"):
            trace_kernel(engine.current(), faulty, work)
    assert taichi_s_functions() == before
    assert all(function.__module__.startswith("taichi") for function in before)
