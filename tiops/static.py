"""Static mode, as in Paddle: build a Program from variables, then run it with an Executor."""

from tiops._static.executor import Executor
from tiops._static.mode import default_main_program, default_startup_program, program_guard
from tiops._static.program import Program
from tiops._static.variables import data, gradients

__all__ = [
    "Executor",
    "Program",
    "data",
    "default_main_program",
    "default_startup_program",
    "gradients",
    "program_guard",
]
