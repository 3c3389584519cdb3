"""Kernels keep to their budgets on an Apple GPU, as Mesa's compiler for the M1 counts them. See bench/apple."""

import pytest
from apple.cases import CASES
from apple.compile import compiled
from apple.disassembly import kernels_in
from apple.estimate import faults
from helpers import ROOT, run_python

pytestmark = pytest.mark.vulkan_only


def selected(request):
    """Return the cases that this run takes of the requesting fixture's test. One process serves them all."""
    items = (item for item in request.session.items if request.fixturename in getattr(item, "fixturenames", ()))
    return [item.callspec.params["name"] for item in items]


@pytest.fixture(scope="module")
def machine_code(request):
    return compiled(selected(request))


@pytest.fixture(scope="module")
def rare_paths_taken(request):
    lines = run_python("-m", "apple.ordinary", *selected(request), PYTHONPATH=f"{ROOT / 'bench'}:{ROOT}").stdout
    return dict(line.split(": ", 1) for line in lines.splitlines())


@pytest.mark.full
@pytest.mark.parametrize("name", CASES)
def test_a_kernel_keeps_to_its_budget(name, machine_code):
    assert not faults(CASES[name], machine_code[name])


@pytest.mark.full
@pytest.mark.parametrize("name", CASES)
def test_ordinary_data_takes_no_rare_path(name, rare_paths_taken):
    assert rare_paths_taken.get(name) is None


def counted(*steps, turns=None):
    """Count a listing whose instructions are 10 bytes apart, inside Taichi's loop, which adds 3."""
    steps = ["while r1, u8, 1, slt", *steps, f"jmp_any -{10 * len(steps) + 10}", "stop"]
    lines = [f"{10 * at:x}: 00 {step}" for at, step in enumerate(steps)]
    (kernel,) = kernels_in("\n".join([*lines, "CS shader: 9 gprs"]))
    return sum(times for _, times in kernel.usual_path(turns)) - 3


def test_a_count_hides_no_loop():
    assert counted("while r2, 7, 1, slt", "fadd r3", "jmp_any -20") == 21
    endless = "while r2, r4, 1, slt", "fadd r3", "jmp_any -20"
    assert counted(*endless, turns=5) == 15
    assert counted(*endless, *endless, turns=(5, 2)) == 21
    with pytest.raises(ValueError, match="give its turns"):
        counted(*endless)


def test_a_count_skips_only_rare_paths_that_are_jumped_over():
    rare = "if 0.0, 0.0, 1, feq", "fadd r3", "while r5, 173, 1, ieq", "jmp_any -20", "pop_exec 1"
    assert counted("if r3, 0, 1, ieq", "jmp_none 60", *rare, "pop_exec 1") == 3
    assert counted("if r3, 0, 1, ieq", *rare, "pop_exec 1") == 7
    assert counted("if r3, 0, 1, ieq", "jmp_none 30", "fadd r3", "fadd r3", "pop_exec 1") == 5
