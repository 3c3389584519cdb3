"""A fixed share of the fuzzer's work, and proof that it finds faults. `make fuzz` runs it for as long as you like."""

import math

import numpy as np
import pytest
from fuzz.check import check
from fuzz.generate import programs
from fuzz.program import Fault, Program, Step
from fuzz.shrink import shrink
from helpers import assert_same, case, launches

from tiops._dispatch import interpreters
from tiops._ops.elementwise import arithmetic

QUICK = [292, 297, 299]


@pytest.mark.parametrize(
    "seed", [case(seed, quick=seed in QUICK) for seed in [*QUICK, *range(0, 640, 80), *range(16, 320, 80)]]
)
def test_random_programs(seed):
    before = launches()
    for program in programs(seed):
        try:
            check(program)
        except Fault as fault:
            smallest, found = shrink(program, fault)
            pytest.fail(f"{found}\n\n{smallest}", pytrace=False)
    assert launches() > before


SAMPLE = Program(
    steps=(
        Step("input", "xp.to_tensor(sample(seed, 'float32', (n, m), special))", name="x0"),
        Step("map", "{0} * {1}", ("x0", "x0"), "multiply", "v1"),
        Step("view", "{0}.T", ("v1",), name="v2"),
        Step("view", "{0}[::-1]", ("v2",), name="v3"),
        Step("write", "{0}[:]", ("v2", "v3")),
        Step("view", "{0}[1:]", ("v1",), name="v4"),
    ),
    results=("v3", "v4"),
    sizes=(5, 7, 3),
    gradient="jit(vjp)",
)


def caught():
    with pytest.raises(Fault) as raised:
        check(SAMPLE)
    return shrink(SAMPLE, raised.value)


@pytest.mark.cpu_only
def test_a_missed_overlap_is_found_and_shrunk(monkeypatch):
    check(SAMPLE)
    monkeypatch.setattr(interpreters, "overlaps", lambda x, y: False)
    smallest, fault = caught()
    assert fault.kind == "memory"
    assert [step.kind for step in smallest.steps] == ["input", "map", "view", "write"]
    assert math.prod(smallest.sizes) == 2


@pytest.mark.cpu_only
def test_a_gradient_that_is_off_by_a_thousandth_is_found(monkeypatch):
    monkeypatch.setitem(arithmetic.MULTIPLY.gradients, "y", lambda g, x: g * x * 1.001)
    smallest, fault = caught()
    assert fault.kind == "gradient"
    assert [step.kind for step in smallest.steps] == ["input", "map"]


@pytest.mark.cpu_only
def test_a_seed_gives_the_same_programs_and_they_print_as_scripts():
    assert programs(QUICK[0]) == programs(QUICK[0])
    script = {}
    exec(str(SAMPLE), script)
    assert_same(script["program"](script["x0"])[1], np.square(script["x0"].numpy())[1:, ::-1])
