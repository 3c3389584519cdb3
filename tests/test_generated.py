"""Files that scripts write are up to date."""

import hashlib

import pytest
from helpers import ROOT, run_python

import tiops

pytestmark = pytest.mark.cpu_only


@pytest.mark.parametrize("platform", ["linux", "darwin", "win32"])
def test_the_bitcode_is_built_from_its_source(platform):
    source = ROOT / "tiops" / "_runtime" / "codegen" / "intrinsics.ll"
    stamp = hashlib.sha256(source.read_text().encode()).hexdigest().encode()
    assert stamp in source.with_name(f"intrinsics-{platform}.bc").read_bytes(), "run `make bitcode`"


def test_the_reference_lists_todays_functions():
    source = "import write_reference as w; print(w.render() == w.PAGE.read_text(encoding='utf-8'))"
    assert run_python("-c", source, PYTHONPATH=str(ROOT / "scripts")).stdout == "True\n", "run `make reference`"


def test_the_reference_gives_arange_its_gradient():
    assert tiops.grad(lambda start, step: tiops.arange(start, 4, step).sum(), (0, 1))(0.5, 1.0) == (4, 6)
    lines = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8").splitlines()
    assert "| yes |" in next(line for line in lines if line.startswith("| `arange("))


FITS = ROOT / "scripts" / "fits"


@pytest.mark.full
@pytest.mark.parametrize("name", sorted(p.relative_to(FITS).with_suffix("").as_posix() for p in FITS.rglob("*.py")))
def test_the_coefficients_are_the_fitted_ones(name):
    source = f"import fit_coefficients; print(fit_coefficients.render({name!r}), end='')"
    fitted = run_python("-c", source, PYTHONPATH=str(ROOT / "scripts")).stdout
    assert fitted == (ROOT / "tiops" / "_math" / "coefficients" / f"{name}.py").read_text()
