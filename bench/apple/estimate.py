"""An elementwise kernel's cost, and whether it keeps to its budget."""

from typing import NamedTuple

from apple.case import CACHE_BYTES, Case
from apple.compile import Compiled

CYCLES_A_BYTE = 5308 / 400  # an M1 Max issues 5,308 G lane-cycles a second, and moves 400 GB


class Estimate(NamedTuple):
    instructions: float  # an element, on the usual path
    cycles: float
    registers: int
    size: int  # bytes of code, rare paths included
    bandwidth: float  # the share of it that so many cycles allow


def estimate(case: Case, code: Compiled) -> Estimate:
    (kernel,) = code.kernels
    path = list(kernel.usual_path(case.turns))
    instructions = sum(times for _, times in path) / code.elements
    cycles = max(instructions, sum(step.slow_cycles * times for step, times in path) / code.elements)
    bandwidth = min(CYCLES_A_BYTE * code.bytes_moved / cycles, 1.0)
    return Estimate(instructions, cycles, kernel.registers, kernel.size, bandwidth)


def faults(case: Case, code: Compiled) -> list[str]:
    """Return the ways in which a kernel breaks its budget."""
    found = estimate(case, code)
    checks = {
        f"{found.instructions:g} instructions": case.budget is not None and found.instructions > case.budget,
        f"{found.size} bytes of code": case.fits_cache and found.size > CACHE_BYTES,
        "spills": code.kernels[0].spills and not case.may_spill,
    }
    return [text for text, failed in checks.items() if failed]
