import dataclasses

import numpy as np
import pytest
from helpers import run_python

import tiops
from tiops._cli import main
from tiops.testing import ulp_error
from tiops.testing._table import ROWS


def test_info(device, capsys):
    assert main(["info"]) == 0
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["default", device] in lines
    assert ["taichi", "1.7.4"] in lines


@pytest.mark.full_on_gpu
def test_check_needs_only_the_installed_package(device):
    source = f"""
import runpy, sys
sys.modules.update(dict.fromkeys(["mpmath", "pytest", "hypothesis", "sklearn", "torch"]))
sys.argv[1:] = ["check", "erf", "--device", "{device}", "--dtype", "bfloat16"]
runpy.run_module("tiops", run_name="__main__")
"""
    done = run_python("-c", source, TIOPS_DEVICE=None)
    assert f"tiops on '{device}'" in done.stdout
    assert "bfloat16" in done.stdout
    assert " 0 failures" in done.stdout
    assert "100%" in done.stderr


@pytest.mark.parametrize(
    "wrong", [{"reference": np.exp2}, {"call": lambda x: tiops.exp(x.detach())}, {"call": lambda x: 1 / 0}]
)
def test_check_fails_on_a_wrong_value_a_wrong_gradient_or_a_crash(monkeypatch, capsys, wrong):
    monkeypatch.setitem(ROWS, "exp", dataclasses.replace(ROWS["exp"], **wrong))
    assert main(["check", "exp", "abs", "--dtype", "float32"]) == 1
    assert "FAILED exp float32" in capsys.readouterr().out


def test_check_prints_a_row_before_it_starts_on_the_next(monkeypatch, capsys):
    printed = []

    def watched(x):
        printed.append(capsys.readouterr().out)
        return tiops.exp(x)

    monkeypatch.setitem(ROWS, "exp", dataclasses.replace(ROWS["exp"], call=watched))
    assert main(["check", "abs", "exp", "--dtype", "float32"]) == 0
    assert printed[0].splitlines()[-1].split()[:2] == ["abs", "float32"]


def test_sweep_finds_the_worst_error_of_a_range(capsys):
    x = np.arange(*np.float32([1, 1.03125]).view(np.uint32) + [0, 1], dtype=np.uint32).view(np.float32)
    errors = ulp_error(tiops.exp(x), np.exp(x.astype(float)))
    assert main(["sweep", "exp", "--low=1", "--high=1.03125"]) == 0
    printed = capsys.readouterr()
    assert "262,145 float32 inputs" in printed.out
    assert f"worst error {errors.max():.4f} ULP, at {x[errors.argmax()]!s} " in printed.out
    assert "100%" in printed.err


@pytest.mark.parametrize(
    ("limits", "count"),
    [
        (["--low=-3e-45", "--high=1e-45"], 5),
        (["--low=0", "--high=0"], 2),
        (["--low=-1.0000002", "--high=-1"], 3),
        (["--low=3.4028235e38"], 2),
        (["--high=-1e99"], 1),
    ],
)
def test_sweep_takes_both_ends_and_both_zeros(limits, count, capsys):
    assert main(["sweep", "sqrt", *limits]) == 0
    assert f": {count} float32 inputs\nno error is over 0.5 ULP" in capsys.readouterr().out


@pytest.mark.parametrize(("wrong", "worst"), [(1 + 2**-21, "4.0000"), (np.nan, "inf"), (np.inf, "inf")])
def test_sweep_fails_on_one_wrong_result(monkeypatch, capsys, wrong, worst):
    row = dataclasses.replace(ROWS["abs"], call=lambda x: tiops.where(x == 1, wrong, x))
    monkeypatch.setitem(ROWS, "abs", row)
    assert main(["sweep", "abs", "--low=0.99", "--high=1.01"]) == 1
    printed = capsys.readouterr().out
    assert f"worst error {worst} ULP, at 1.0 (0x3f800000)" in printed
    assert "over the bound of 0.5 ULP: 1\n" in printed


def test_sweep_fails_on_a_zero_of_the_wrong_sign(monkeypatch, capsys):
    monkeypatch.setitem(ROWS, "abs", dataclasses.replace(ROWS["abs"], call=tiops.positive))
    assert main(["sweep", "abs", "--low=0", "--high=0"]) == 1
    assert "got -0.0, expected 0.0" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["check", "expp"], "unknown op expp"),
        (["check", "--device", "tpu"], "Present: cpu"),
        (["sweep", "pow"], "pow is not an op of one float"),
        (["sweep", "exp", "--low=2", "--high=1"], "no number lies between"),
        (["sweep", "exp", "--low=nan"], "no number lies between"),
        ([], "COMMAND"),
    ],
)
def test_bad_arguments(arguments, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    assert message in capsys.readouterr().err
