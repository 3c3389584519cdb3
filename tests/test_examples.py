"""Each example checks its own answer against a reference, and exits with 1 if it is wrong."""

import os
import re
import subprocess
import sys

import pytest
from helpers import ROOT, run_python

SOURCES = {path.stem: path.read_text() for path in ROOT.glob("docs/examples/*.py") if path.stem != "pretrained"}
EXAMPLES = sorted(SOURCES)
PRETRAINED = [name for name in EXAMPLES if re.search(r"(?m)^(from|import) pretrained\b", SOURCES[name])]
QUICK_ON_A_GPU = {"custom_op", "mandelbrot"}  # the others make many launches, which software Vulkan is slow at
SLOW = {"black_scholes", "dask_job", "sklearn_pipeline", "stirred_dye", "turbulence"}  # quick tests cover what they use
SLOW.update(PRETRAINED)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(
            name, marks=[pytest.mark.full_on_gpu] * (name not in QUICK_ON_A_GPU) + [pytest.mark.full] * (name in SLOW)
        )
        for name in EXAMPLES
        if name != "ten_ops"
    ],
)
def test_an_example_gets_its_answer_on_the_device(name, device, tmp_path):
    if name in ("sklearn_pipeline", "generate_text") and sys.version_info < (3, 11):
        pytest.skip("it needs Python 3.11")
    if name == "fine_tune" and device == "vulkan":
        pytest.skip("it would take software Vulkan half an hour; test_fine_tune.py takes a few of its steps")
    picture = [tmp_path / "picture.png"] if (ROOT / f"docs/pictures/{name}.png").exists() and device == "cpu" else []
    assert f"'{device}'" in run_python(f"docs/examples/{name}.py", *picture).stdout
    assert all(path.read_bytes().startswith(b"\x89PNG") for path in picture)


@pytest.mark.full
@pytest.mark.cpu_only
@pytest.mark.parametrize("name", PRETRAINED)
def test_offline_an_example_says_what_it_lacks(name, tmp_path):
    variables = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    command = [sys.executable, ROOT / f"docs/examples/{name}.py"]
    done = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "Could not download" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.full
@pytest.mark.cpu_only
def test_the_table_of_ten_ops():
    assert len(re.findall(r"(?m)^\w+ .* (?:ULP|sd) .*x$", run_python("docs/examples/ten_ops.py").stdout)) == 10


@pytest.mark.cpu_only
@pytest.mark.parametrize("name", EXAMPLES)
def test_the_docs_list_an_example(name):
    assert f"(examples/{name}.py)" in (ROOT / "docs/examples.md").read_text()
