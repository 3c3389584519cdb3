"""Compiles Metal source for the CPU, with the fast math that Apple's compiler applies."""

import ctypes
import re
from functools import cache
from pathlib import Path

from metal import tools

_HERE = Path(__file__).parent
# Without -nostdlib, a library that was built with fast math turns on flush-to-zero in the process that loads it.
_FLAGS = ("-x", "c++", "-std=c++17", "-O2", "-march=native", "-w", "-nostdinc", "-nostdlib", "-fPIC", "-shared")
_FAST_MATH = ("-ffast-math", "-ffp-contract=fast", "-fdenormal-fp-math=preserve-sign")

_FLOAT_LITERAL = r"(?<![\w.])(\d+\.\d+(?:e[-+]?\d+)?|\d+e[-+]?\d+)f?"
_BUILTIN_PARAMETERS = {"thread_position_in_grid": "uint3(id, 0, 0)", "threadgroups_per_grid": "uint3(groups, 1, 1)"}


@cache
def _machine():
    """Return the predefined macros, which name the version of clang and the features of this CPU."""
    return tools.run("clang", "-march=native", "-dM", "-E", "-")


def _build(source, *flags):
    def make(path):
        tools.run("clang", *_FLAGS, *flags, "-", "-o", path, stdin=source.encode())

    return str(tools.cached(".so", (source, _FLAGS, flags, _machine()), make))


@cache
def gpu():
    """Return the library that dispatches threads, and in which the kernels find their inexact builtins."""
    source = "".join((_HERE / name).read_text() for name in ("gpu.cpp", "threads.cpp"))
    library = ctypes.CDLL(_build(source), ctypes.RTLD_GLOBAL)
    library.metal_dispatch.restype = ctypes.c_bool
    return library


def _as_cpp(msl):
    signature = re.search(r"kernel void main0\((.*)\)", msl)[1]
    passed = [
        f"*({kind}*)buffers[{slot}]" if slot else _BUILTIN_PARAMETERS[attribute]
        for kind, attribute, slot in re.findall(r"(\w+)&? \w+ \[\[(\w+)(?:\((\d+)\))?\]\]", signature)
    ]
    body = re.sub(r"#include .*", "", msl)
    body = re.sub(_FLOAT_LITERAL, r"float(\1f)", body)  # Metal has no double
    body = re.sub(r"as_type<(\w+)>\(", r"__builtin_bit_cast(\1, ", body)
    body = re.sub(r"threadgroup \w+ (\w+)\[\d+\];", r"\g<0> metal_spoil(\1, sizeof \1);", body)
    entry = f'extern "C" void run_thread(void** buffers, uint id, uint groups) {{ main0({", ".join(passed)}); }}'
    return "\n".join([(_HERE / "language.h").read_text(), body, entry])


def check_syntax(msl):
    """Raise ToolError if Metal source does not compile. SPIRV-Cross can write C++ that does not parse."""
    source = _as_cpp(msl)

    def make(path):
        tools.run("clang", *_FLAGS, "-fsyntax-only", "-", stdin=source.encode())
        path.touch()

    tools.cached(".ok", (source, _FLAGS, _machine()), make)


def compile_with_fast_math(source):
    """Return the library that C++ source makes."""
    return ctypes.CDLL(_build(source, *_FAST_MATH))


def compile_kernel(msl):
    """Return the C function that runs one thread of a kernel."""
    gpu()
    return compile_with_fast_math(_as_cpp(msl)).run_thread
