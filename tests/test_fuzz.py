"""A fixed share of the fuzzer's work, and proof that it finds faults. `make fuzz` runs it for as long as you like."""

import pytest
from fuzz.check import check
from fuzz.generate import programs
from fuzz.program import Fault
from fuzz.shrink import shrink
from helpers import case, launches

from tiops._ops import arithmetic, updates

QUICK = [292, 294]


@pytest.mark.parametrize("seed", [case(seed, quick=seed in QUICK) for seed in [*QUICK, *range(0, 640, 16)]])
def test_random_programs(seed):
    before = launches()
    for program in programs(seed):
        try:
            check(program)
        except Fault as fault:
            smallest, found = shrink(program, fault)
            pytest.fail(f"{found}\n\n{smallest}", pytrace=False)
    assert launches() > before


def caught(seed):
    program = programs(seed)[0]
    with pytest.raises(Fault) as raised:
        check(program)
    return shrink(program, raised.value)


@pytest.mark.cpu_only
def test_a_missed_overlap_is_found_and_shrunk(monkeypatch):
    monkeypatch.setattr(updates, "overlaps", lambda x, y: False)
    smallest, fault = caught(294)
    assert fault.kind == "memory"
    assert [step.kind for step in smallest.steps] == ["input", "move", "view", "write"]


@pytest.mark.cpu_only
def test_a_gradient_that_is_off_by_a_thousandth_is_found(monkeypatch):
    monkeypatch.setitem(arithmetic.MULTIPLY.gradients, "y", lambda g, x: g * x * 1.001)
    assert caught(292)[1].kind == "gradient"


@pytest.mark.cpu_only
def test_a_program_prints_as_a_script(capsys):
    program = programs(292)[0]
    assert program == programs(292)[0]
    exec(str(program), {})
    eager, fused, _ = capsys.readouterr().out.split("]\n")[:3]
    assert eager == fused
    assert eager.count("Tensor(") == len(program.results)
