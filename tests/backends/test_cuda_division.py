"""On CUDA, LLVM would turn two divisions by one value into products with its reciprocal.

Under fast math it does the same for a CPU. So CUDA's scalar code is written out as C++ for clang, and needs no GPU.
"""

import ctypes

import numpy as np
import pytest
from helpers import assert_same
from metal.compiler import compile_with_fast_math

from tiops._runtime.codegen import ir
from tiops._scalar import target
from tiops._scalar.formats import float_from_bits
from tiops._scalar.hardware import GuardedFloat, HardwareFloat
from tiops._scalar.values import Int

pytestmark = pytest.mark.vulkan_only  # as all tests that need clang

SIGNS = {"div": "/", "bit_and": "&", "bit_or": "|", "bit_xor": "^"}
SOURCE = """
typedef unsigned u32; typedef unsigned long u64; typedef long i64; typedef double f64;
extern "C" void divide_both(u32 zero, u64* rows, int count) {{
    for (u64* row = rows; count--; row += 3) {{
        u64 a = row[0], b = row[1], d = row[2];
        row[0] = {};
        row[1] = {};
    }}
}}
"""
# The dividends and their divisor. The last has no finite reciprocal.
ROWS = np.vstack([np.random.default_rng(0).uniform(1, 2, (1000, 3)), [1e-310, 2e-310, 1e-310]])
EXPECTED = ROWS[:, :2] / ROWS[:, 2:]


def quotients(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(target, "_current", target.Target("cuda", zero="zero"))
        patch.setattr(ir, "compute", lambda operation, x, y: f"({x} {SIGNS[operation]} {y})")
        patch.setattr(ir, "cast", lambda x, type_: f"{type_}({x})")
        patch.setattr(ir, "bit_cast", lambda x, type_: f"__builtin_bit_cast({type_}, {x})")
        a, b, d = (float_from_bits(Int(name, "u64")) for name in "abd")
        source = SOURCE.format((a / d).bits.expr, (b / d).bits.expr)
    rows = ROWS.copy()
    compile_with_fast_math(source).divide_both(0, ctypes.c_void_p(rows.ctypes.data), len(rows))
    return rows[:, :2]


def test_two_quotients_share_no_reciprocal(monkeypatch):
    assert_same(quotients(monkeypatch), EXPECTED)


def test_a_divisor_that_is_not_pinned_is_caught(monkeypatch):
    monkeypatch.setattr(GuardedFloat, "rough_divide", HardwareFloat.__truediv__)
    found = quotients(monkeypatch)
    assert (found != EXPECTED).mean() > 0.1
    assert np.isinf(found[-1]).all()
