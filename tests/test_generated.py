"""Files that scripts write are up to date."""

import hashlib

import pytest
from helpers import ROOT, run_python

pytestmark = pytest.mark.cpu_only


@pytest.mark.parametrize("platform", ["linux", "darwin", "win32"])
def test_the_bitcode_is_built_from_its_source(platform):
    source = ROOT / "tiops" / "_runtime" / "intrinsics.ll"
    stamp = hashlib.sha256(source.read_text().encode()).hexdigest().encode()
    assert stamp in source.with_name(f"intrinsics-{platform}.bc").read_bytes(), "run `make bitcode`"


def test_the_reference_lists_todays_functions():
    source = "import write_reference as w; print(w.render() == w.PAGE.read_text(encoding='utf-8'))"
    assert run_python("-c", source, PYTHONPATH=str(ROOT / "scripts")).stdout == "True\n", "run `make reference`"


@pytest.mark.full
@pytest.mark.parametrize("name", sorted(path.stem for path in ROOT.glob("scripts/fits/*.py")))
def test_the_coefficients_are_the_fitted_ones(name):
    source = f"import fit_coefficients; print(fit_coefficients.render({name!r}), end='')"
    fitted = run_python("-c", source, PYTHONPATH=str(ROOT / "scripts")).stdout
    assert fitted == (ROOT / "tiops" / "_math" / "coefficients" / f"{name}.py").read_text()
