import dataclasses

import numpy as np
import pytest
from helpers import run_python

import tiops
from tiops._cli import main
from tiops.testing._table import ROWS


def test_info(device, capsys):
    assert main(["info"]) == 0
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["default", device] in lines
    assert ["taichi", "1.7.4"] in lines


def test_check_needs_only_the_installed_package(device):
    source = f"""
import runpy, sys
sys.modules.update(dict.fromkeys(["mpmath", "pytest", "hypothesis", "sklearn", "torch"]))
sys.argv[1:] = ["check", "erf", "pow", "--device", "{device}"]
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


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["check", "expp"], "unknown op expp"), (["check", "--device", "tpu"], "Present: cpu"), ([], "COMMAND")],
)
def test_bad_arguments(arguments, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    assert message in capsys.readouterr().err
